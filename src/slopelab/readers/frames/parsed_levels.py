"""Category levels that a CSV parser has converted to numbers or booleans, as 01067 to 1067."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from slopelab.errors import SlopelabError
from slopelab.readers.frames.columns import to_arrow_column

NUMBER = re.compile(r"(?ai)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,4})?|inf(inity)?)")
PARSED_TYPES = bool, int, float


@lru_cache(maxsize=16)  # a served model looks up the same levels in every request
def _index_levels(levels: tuple[str, ...], value_type: type) -> dict[Any, list[str]]:
    """Map each value of `value_type` to the `levels` that parse to it."""
    index: dict[Any, list[str]] = defaultdict(list)
    for level in levels:
        if value_type is bool and level.lower() in ("true", "false"):
            index[level.lower() == "true"].append(level)
        elif value_type is not bool and NUMBER.fullmatch(level):
            # Decimal keeps integers above 2**53 distinct.
            index[float(level) if value_type is float else Decimal(level)].append(level)
    return index


def restore_levels(column: Any, name: str, levels: Sequence[str]) -> Any:
    """Return `column` as Arrow cells, with each number or boolean as the level that parses to it.

    Strings are unchanged. A value that several `levels` parse to raises `SlopelabError`.
    """
    cells = to_arrow_column(column, name)
    if not levels:
        return cells

    index_levels = cache(partial(_index_levels, tuple(levels)))

    def find_level(value: Any, default: str | None) -> str | None:
        value_type: type = type(value)
        if value_type not in PARSED_TYPES:
            return default
        matches = index_levels(value_type).get(value, [])
        if len(matches) > 1:
            raise SlopelabError(
                f"{name} is {value}, which is ambiguous: it matches the levels "
                f"{', '.join(map(repr, matches[:5]))}. Pass {name} as strings; to an MLflow "
                "server, send it as JSON."
            )
        return matches[0] if matches else default

    value_type = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if pa.types.is_string(value_type) and getattr(column, "dtype", None) == np.dtype(object):
        # pandas infers types chunk by chunk, so a long column can mix numbers and strings.
        if set(map(type, column)).isdisjoint(PARSED_TYPES):
            return cells
        labels = list(map(find_level, column, cells.to_pylist(), strict=True))
        return pa.chunked_array([labels], pa.string())
    type_checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    if not any(check(value_type) for check in type_checks):
        return cells
    encoded = cells.cast(value_type).combine_chunks().dictionary_encode()
    values, strings = encoded.dictionary, encoded.dictionary.cast(pa.string())
    labels = list(map(find_level, values.to_pylist(), strings.to_pylist(), strict=True))
    return pa.chunked_array([pa.array(labels, pa.string()).take(encoded.indices)])
