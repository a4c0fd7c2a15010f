"""Parsing of a text column as numbers, with one decimal mark inferred from the whole column."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopelab.data.arrays import Array
from slopelab.readers.arrow import ArrowArray, convert_chunks, find_first_match, find_matches
from slopelab.readers.cells import Dialect
from slopelab.readers.errors import AmbiguousCellError, CellError
from slopelab.readers.patterns import (
    DECIMAL_MARKS,
    THOUSANDS_SEPARATORS,
    UNIT_PATTERN,
    build_number_pattern,
)


def parse_float_literals(text: ArrowArray, dialect: Dialect, decimal: str | None) -> Array | None:
    """Parse `text` with Arrow's fast cast. Return None unless every cell is a float literal."""
    if (decimal or _get_default_decimal_mark(dialect, has_commas=False)) != "point":
        return None
    try:
        text[:1].cast(pa.float64())  # fail early: a failing cast still processes its whole chunk
        return convert_chunks(text, float, lambda chunk: chunk.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def parse_numbers(text: ArrowArray, dialect: Dialect, decimal: str | None) -> tuple[Array, str]:
    """Parse formatted numbers. Return them with their currency or percent sign, or ""."""
    unit_row = find_first_match(text, UNIT_PATTERN)
    unit = "" if unit_row is None else re.findall(UNIT_PATTERN, text[unit_row].as_py())[0]
    decimal = _infer_decimal_mark(text, dialect, decimal, f"(?:{re.escape(unit)})?")
    # Beside 5%, the value 0.05 could mean 5% or 0.05%.
    if unit == "%" and (row := find_first_match(text, "^[^%]*[1-9][^%]*$")) is not None:
        raise CellError(row, "has no % sign, but others in the column do. Use one format")

    grouping_mark = DECIMAL_MARKS["comma" if decimal == "point" else "point"]
    removed_symbols = [unit, grouping_mark, *THOUSANDS_SEPARATORS, ")"]
    replacements = [(symbol, "") for symbol in removed_symbols if symbol]
    replacements += [("(", "-"), ("−", "-"), (",", ".")]
    has_trailing_minus = find_first_match(text, "[−-]$") is not None

    def parse_chunk(chunk: ArrowArray) -> ArrowArray:
        chunk_bytes = bytes(chunk.buffers()[2] or b"")
        for symbol, replacement in replacements:
            if symbol.encode() in chunk_bytes:
                chunk = pc.replace_substring(chunk, symbol, replacement)
        if has_trailing_minus:
            chunk = pc.replace_substring_regex(chunk, "^(.+)-$", r"-\1")
        return chunk.cast(pa.float64())

    return convert_chunks(text, float, parse_chunk), unit


def _infer_decimal_mark(
    text: ArrowArray, dialect: Dialect, requested_mark: str | None, unit_pattern: str
) -> str:
    """Return the mark under which all cells are numbers. Record an unambiguous one in `dialect`."""
    candidates = [requested_mark] if requested_mark else list(DECIMAL_MARKS)
    patterns = {mark: build_number_pattern(mark, unit_pattern) for mark in candidates}
    valid_marks = [
        mark for mark in candidates if find_first_match(text, patterns[mark], invert=True) is None
    ]
    if not valid_marks:
        invalid_rows = [find_matches(text, pattern, invert=True) for pattern in patterns.values()]
        raise CellError(
            int(min(invalid_rows, key=len)[0]),
            "is not a number like the others. Correct it, or name it with --missing",
        )
    if len(valid_marks) == 1:
        dialect.decimal = dialect.decimal or valid_marks[0]
        return valid_marks[0]
    ambiguous_row = find_first_match(text, "[.,]")
    if ambiguous_row is None:
        return valid_marks[0]
    has_commas = find_first_match(text, ",") is not None
    if default_mark := _get_default_decimal_mark(dialect, has_commas):
        return default_mark
    raise AmbiguousCellError(
        ambiguous_row,
        "could have a decimal mark or a thousands separator. Write the numbers like 1234.5, or "
        "give --decimal point or --decimal comma",
    )


def _get_default_decimal_mark(dialect: Dialect, has_commas: bool) -> str | None:
    """Return the mark that `dialect` implies for an ambiguous number such as 1.234, if any."""
    if dialect.decimal == "comma" and dialect.separator == ",":
        return None
    if dialect.decimal:
        return dialect.decimal
    return None if has_commas or dialect.separator == ";" else "point"


def check_finite(numbers: Array) -> None:
    """Raise `CellError` for the first infinite value."""
    is_infinite = np.isinf(numbers)
    if is_infinite.any():
        row = int(is_infinite.argmax())
        raise CellError(row, "is infinite. Correct it, or name it with --missing")
