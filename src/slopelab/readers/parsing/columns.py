"""Type inference and parsing of one column of cells as numbers, dates or labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slopelab.data.arrays import DATE_DTYPE, Array, is_datetime
from slopelab.data.blocks import remap_codes
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.readers.arrow import (
    ArrowArray,
    build_string_array,
    convert_chunks,
    find_first_match,
    find_matches,
    map_chunks,
    mask_with_null,
    to_numpy,
)
from slopelab.readers.cells import Dialect, MixedCells, ParsedColumn, cast_to_text
from slopelab.readers.errors import AmbiguousCellError, CellError
from slopelab.readers.parsing.dates import parse_dates, parse_iso_dates
from slopelab.readers.parsing.missing_labels import find_missing_labels
from slopelab.readers.parsing.numbers import check_finite, parse_float_literals, parse_numbers
from slopelab.readers.parsing.range_labels import has_range_labels, parse_range
from slopelab.readers.patterns import (
    MISSING_MARKERS,
    SPACES,
    TOTAL_PATTERN,
    find_valid_decimal_marks,
    is_date,
    is_missing,
    is_value,
)

MAX_RANGE_LABELS = 40
TYPE_SAMPLE_CELLS = 1000
TYPE_SAMPLE_CHUNKS = 20
BOOLEAN_DIGITS = {"true": "1", "false": "0"}
MIN_PLACEHOLDER_DATE = np.datetime64("9999-01-01")
MIN_TABULATED_CELLS = 1000


@dataclass(frozen=True)
class ReadOptions:
    """User overrides for properties of a file that cannot always be detected."""

    missing: tuple[str, ...] = ()  # additional missing-value markers
    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    sheet: str | None = None
    charset: str | None = None

    def __post_init__(self) -> None:
        try:
            if self.charset is not None:
                "".encode(self.charset)  # unlike codecs.lookup, rejects codecs such as base64
        except LookupError, ValueError:
            raise SlopelabError(
                f"Unknown charset {self.charset!r}. Give a name such as utf-8, windows-1251 or "
                "shift_jis."
            ) from None


def parse_cells(
    cells: ArrowArray | MixedCells, column_name: str, dialect: Dialect, options: ReadOptions
) -> ParsedColumn:
    """Parse `cells` as numbers or dates if the majority are, and otherwise as labels."""
    float_type = np.float64
    if isinstance(cells, MixedCells):
        column = _parse_mixed_cells(cells, column_name, dialect, options)
    elif _is_categorical(cells):
        column = parse_labels(cells, options)
    elif pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        column = _convert_timestamps(cells)
    elif _is_unsupported_type(cells.type):
        raise SlopelabError(
            f"column {column_name!r} holds {cells.type}, not numbers or dates. Choose another."
        )
    elif pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        column = ParsedColumn(_convert_to_floats(cells))
        if pa.types.is_floating(cells.type):  # a sentinel is compared at the stored precision
            float_type = np.dtype(f"f{cells.type.byte_width}").type
    else:
        column = _parse_text(cells.cast(pa.string()), column_name, dialect, options)
    if column.labels:
        return column

    values = column.values
    scalar_type = np.datetime64 if is_datetime(values) else float_type
    for sentinel in options.missing:
        if (options.decimal or dialect.decimal) == "comma":
            sentinel = sentinel.replace(",", ".")
        with suppress(ValueError), np.errstate(over="ignore"):  # it may apply to another column
            values[values == scalar_type(sentinel)] = None
    if is_datetime(values):
        _reject_placeholder_dates(values)
    else:
        check_finite(values)
    return column


def _is_unsupported_type(arrow_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_nested(arrow_type)
        or pa.types.is_binary(arrow_type)
        or pa.types.is_temporal(arrow_type)
    )


def _reject_placeholder_dates(dates: Array) -> None:
    is_placeholder = dates >= MIN_PLACEHOLDER_DATE
    if is_placeholder.any():
        row = int(is_placeholder.argmax())
        raise CellError(row, "is a placeholder date. Correct it, or name it with --missing")


def _is_categorical(cells: ArrowArray) -> bool:
    """Return whether `cells` is a dictionary array, even of numbers, except one of date strings."""
    if not pa.types.is_dictionary(cells.type):
        return False
    labels = cast_to_text(cells[:TYPE_SAMPLE_CELLS]).unique().drop_null().to_pylist()
    return not all(is_date(label) and not find_valid_decimal_marks(label) for label in labels)


def parse_labels(
    cells: ArrowArray, options: ReadOptions, levels: Sequence[str] = ()
) -> ParsedColumn:
    """Parse cells of any type as labels. `levels` are the training levels, if any."""
    codes, labels = dictionary_encode(cells)
    return mask_missing_labels(codes, labels, options, levels)


def _convert_to_floats(cells: ArrowArray) -> Array:
    """Return a new array of the numeric `cells`, with NaN for null."""
    if cells.type == pa.int64() and not cells.null_count and getattr(cells, "num_chunks", 0) == 1:
        return to_numpy(cells.chunks[0], np.int64).astype(float)  # without an Arrow copy
    return convert_chunks(cells, float, lambda chunk: chunk.cast(pa.float64(), safe=False))


def compress_labels(cells: ArrowArray | MixedCells) -> ArrowArray | MixedCells:
    """Dictionary-encode integers and strings, so that each distinct label is processed once."""
    if isinstance(cells, MixedCells):
        return cells
    if pa.types.is_signed_integer(cells.type) and len(cells) > MIN_TABULATED_CELLS:
        return _tabulate_integers(cells)
    is_label = pa.types.is_integer(cells.type) or str(cells.type) in ("string", "large_string")
    return _encode_as_one_chunk(cells) if is_label else cells


def _encode_as_one_chunk(cells: ArrowArray) -> ArrowArray:
    """Dictionary-encode `cells`. With several chunks, each would repeat the whole dictionary."""
    return pa.chunked_array([cells.combine_chunks().dictionary_encode()])


def _tabulate_integers(cells: ArrowArray) -> ArrowArray:
    """Dictionary-encode by a lookup table if the range is small, which also sorts the values."""
    low, high = (bound.as_py() for bound in pc.min_max(cells).values())
    if cells.null_count or high - low > 4 * len(cells):
        return _encode_as_one_chunk(cells)
    offsets = convert_chunks(cells, np.int64, lambda chunk: chunk.cast(pa.int64()))
    offsets -= low
    is_present = np.zeros(high - low + 1, bool)
    is_present[offsets] = True
    indices = offsets if is_present.all() else (is_present.cumsum() - 1).take(offsets)
    indices, values = (
        pa.Array.from_buffers(pa.int64(), len(array), [None, pa.py_buffer(array)])
        for array in (indices, np.flatnonzero(is_present) + low)
    )
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, values, safe=False)])


def dictionary_encode(cells: ArrowArray | MixedCells) -> tuple[Array, list[str]]:
    """Return float codes, with NaN for null, and the distinct trimmed labels that they index."""
    encoded = compress_labels(cells)
    if isinstance(encoded, MixedCells) or not pa.types.is_dictionary(encoded.type):
        encoded = cast_to_text(cells).dictionary_encode()
    encoded = encoded.unify_dictionaries()
    if encoded.num_chunks:
        raw_labels = encoded.chunks[0].dictionary.cast(pa.string())
    else:
        raw_labels = build_string_array([])
    if encoded.num_chunks and pa.types.is_integer(encoded.type.value_type):  # none needs trimming
        indices = pa.chunked_array([chunk.indices for chunk in encoded.chunks])
        return _convert_to_floats(indices), raw_labels.to_pylist()
    trimmed = trim_cells(raw_labels).dictionary_encode()
    label_codes = trimmed.indices.cast(pa.float64())
    codes = convert_chunks(encoded, float, lambda chunk: label_codes.take(chunk.indices))
    return codes, trimmed.dictionary.to_pylist()


def trim_cells(text: ArrowArray) -> ArrowArray:
    """Strip whitespace, and the enclosing quotes that Arrow retains after a leading space."""
    whitespace = f"{SPACES}\t\r\n"
    text = pc.utf8_trim(text, whitespace)
    if not pc.starts_with(text, '"').true_count:
        return text
    return pc.utf8_trim(pc.replace_substring_regex(text, '^"([^"]*)"$', r"\1"), whitespace)


def mask_missing_labels(
    codes: Array, labels: list[str], options: ReadOptions, levels: Sequence[str]
) -> ParsedColumn:
    """Return a text column with NaN codes for the labels that denote a missing value.

    New rows may be too few to disambiguate a label such as NA, so the training `levels` decide.
    """
    sentinels = set(map(str.lower, options.missing))
    if sentinels.union(MISSING_MARKERS).isdisjoint(map(str.lower, labels)):
        return ParsedColumn(codes, labels=labels or [""])
    context = [label for label in (*levels, *labels) if label.lower() not in sentinels]
    missing_labels = find_missing_labels(context).difference(levels)
    if levels and "na" not in map(str.lower, levels):
        missing_labels |= {label for label in labels if label.lower() == "na"}
    is_missing_label = [label in missing_labels or label.lower() in sentinels for label in labels]
    if any(is_missing_label):
        codes = remap_codes(np.where(is_missing_label, np.nan, np.arange(len(labels))), codes)
    return ParsedColumn(codes, labels=labels or [""])


def clean_text(text: ArrowArray, sentinels: tuple[str, ...]) -> ArrowArray:
    """Return trimmed `text`, with null for the standard missing-value markers and `sentinels`."""
    markers = "|".join(map(re.escape, (*MISSING_MARKERS, *sentinels)))

    def clean_chunk(start: int, chunk: ArrowArray) -> ArrowArray:
        chunk = trim_cells(chunk)
        is_marker = pc.match_substring_regex(chunk, f"^(?:{markers})$", ignore_case=True)
        if not is_marker.true_count:
            return chunk
        return pc.if_else(is_marker, pa.nulls(len(chunk), pa.string()), chunk)

    return pa.chunked_array(map_chunks(clean_chunk, text), pa.string())


def _parse_text(
    raw_text: ArrowArray,
    column_name: str,
    dialect: Dialect,
    options: ReadOptions,
    has_dates: bool | None = None,
) -> ParsedColumn:
    """Parse text as dates if `has_dates`, or else numbers. If it is None, infer the type."""
    values = None if has_dates else parse_float_literals(raw_text, dialect, options.decimal)
    if values is None and has_dates is not False:
        values = parse_iso_dates(raw_text)
    if values is not None:
        return ParsedColumn(values)

    text = clean_text(raw_text, options.missing)
    if has_dates is None:
        sample = _sample_text(text)
        if 2 * sum(cell.lower() in BOOLEAN_DIGITS for cell in sample) > len(sample):
            return _parse_booleans(text)
        value_cells = [cell for cell in sample if is_value(cell)]
        if 2 * len(value_cells) < len(sample) or _is_range_column(text, sample):
            return parse_labels(raw_text, options)
        number_count = sum(bool(find_valid_decimal_marks(cell)) for cell in value_cells)
        has_dates = 2 * number_count < len(value_cells)
    total_rows = find_matches(text, TOTAL_PATTERN)
    if len(total_rows):
        text = mask_with_null(text, np.isin(np.arange(len(text)), total_rows))
    if has_dates and re.search("(?i)week", column_name):  # then 2022-10 is a week, not a month
        text = pc.replace_substring_regex(text, r"^(\d{4})[-/](\d\d?)$", r"\1W\2")
    try:
        column = _parse_values(text, has_dates, dialect, options)
    except CellError as error:
        if not isinstance(error, AmbiguousCellError) and parse_range(text[error.row].as_py() or ""):
            error.reason = (
                f"is a range, not a {'date' if has_dates else 'number'}. Replace it with one "
                f"value, or write C({column_name}) in a formula to read the column as categories"
            )
        raise
    return replace(column, total_row_indices=total_rows.tolist())


def _sample_text(text: ArrowArray) -> list[str]:
    """Return the first non-null cells of the first chunks."""
    cells_per_chunk = TYPE_SAMPLE_CELLS // TYPE_SAMPLE_CHUNKS
    chunks = text.chunks[:TYPE_SAMPLE_CHUNKS]
    return [cell for chunk in chunks for cell in chunk.drop_null()[:cells_per_chunk].to_pylist()]


def _parse_values(
    text: ArrowArray, has_dates: bool, dialect: Dialect, options: ReadOptions
) -> ParsedColumn:
    if text.null_count == len(text):
        return ParsedColumn(np.full(len(text), None, DATE_DTYPE if has_dates else float))
    if has_dates:
        return parse_dates(text, dialect, options.date_order)
    values, unit = parse_numbers(text, dialect, options.decimal)
    return ParsedColumn(values, diagnostic=Diagnostic("percent_column") if unit == "%" else None)


def _is_range_column(text: ArrowArray, sample: list[str]) -> bool:
    """Return whether `text` holds range labels such as 18-24."""
    # `sample` can only rule that out: a rare level such as 3+ may be absent from it.
    if len(set(sample)) > MAX_RANGE_LABELS:
        return False
    distinct = text.unique().drop_null()
    return len(distinct) <= MAX_RANGE_LABELS and has_range_labels(distinct.to_pylist())


def _parse_booleans(text: ArrowArray) -> ParsedColumn:
    for literal, digit in BOOLEAN_DIGITS.items():
        text = pc.replace_substring_regex(text, f"(?i)^{literal}$", digit)
    invalid_row = find_first_match(text, "[^01]|..")
    if invalid_row is not None:
        raise CellError(invalid_row, "is neither true nor false. Correct it")
    return ParsedColumn(convert_chunks(text, float, lambda chunk: chunk.cast(pa.float64())))


def _parse_mixed_cells(
    cells: MixedCells, column_name: str, dialect: Dialect, options: ReadOptions
) -> ParsedColumn:
    """Parse only the text cells, so that their format cannot change the value of a typed cell."""
    is_typed = ~np.isnan(cells.values)
    if is_typed.all():
        return ParsedColumn(cells.values)
    text = mask_with_null(cells.text, is_typed)
    sample = text.drop_null()[:TYPE_SAMPLE_CELLS].to_pylist()
    labels = [cell for cell in sample if not is_value(cell) and not is_missing(cell)]
    sample_size = min(TYPE_SAMPLE_CELLS, len(is_typed) - cells.text.null_count)
    is_mostly_labels = 2 * len(labels) > sample_size and is_typed.sum() < len(is_typed) / 2
    if is_mostly_labels or _is_range_column(clean_text(cells.text, options.missing), labels):
        return parse_labels(cells.text, options)
    if (row := find_first_match(text, "%")) is not None:
        raise CellError(row, "is text with a % sign, among typed numbers. Use one format")
    column = _parse_text(text, column_name, dialect, options, has_dates=is_datetime(cells.values))
    return replace(column, values=np.where(is_typed, cells.values, column.values))


def _convert_timestamps(cells: ArrowArray) -> ParsedColumn:
    """Convert Arrow dates or timestamps to local times, with UTC offsets if they have a zone."""

    def cast_chunk(chunk: ArrowArray) -> ArrowArray:
        return chunk.cast(pa.timestamp("us"), safe=False)

    times = convert_chunks(cells, DATE_DTYPE, cast_chunk)
    if getattr(cells.type, "tz", None) is None:
        return ParsedColumn(times)
    local_times = convert_chunks(
        cells, DATE_DTYPE, lambda chunk: cast_chunk(pc.local_timestamp(chunk))
    )
    return ParsedColumn(local_times, utc_offsets=local_times - times)
