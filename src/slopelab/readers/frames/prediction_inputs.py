"""Conversion of in-memory rows to the inputs that a model was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopelab.data.arrays import Array, Columns, is_datetime
from slopelab.data.names import normalize_name
from slopelab.data.sparse import SparseColumns
from slopelab.errors import SlopelabError
from slopelab.features.terms import InputColumn
from slopelab.readers.frames.arrow import convert_arrow
from slopelab.readers.frames.columns import extract_columns, to_typed_array


def read_model_inputs(
    inputs: Sequence[InputColumn],
    X: Any,
    reference_date: np.datetime64 | None = None,
    *,
    has_formula: bool = False,
) -> Columns:
    """Return the columns of `X` for `inputs`: by name from a DataFrame, else by position.

    `reference_date` is a date of the training rows, which resolves ambiguous dates.
    """
    X = convert_arrow(X)
    if not inputs:  # an intercept-only model uses only the row count
        shape = getattr(X, "shape", ()) or np.atleast_1d(X).shape
        return np.empty((0, shape[0]))
    X = _select_columns(inputs, X, has_formula)
    x = extract_columns(X, "X", [spec.name for spec in inputs]).columns
    if len(x) != len(inputs):
        raise SlopelabError(f"The model needs {len(inputs)} column(s), but X has {len(x)}.")
    if isinstance(x, list) or any(spec.levels or spec.encoding for spec in inputs):
        x = [
            _convert_column(spec, column, reference_date)
            for spec, column in zip(inputs, x, strict=True)
        ]
    arrays = [x.matrix.data] if isinstance(x, SparseColumns) else x
    for spec, array in zip(inputs, arrays, strict=False):
        if not np.isfinite(array).all():
            raise SlopelabError(
                f"{spec.name} holds a missing value, NaN or infinity; drop or fill those rows."
            )
    return x


def _select_columns(inputs: Sequence[InputColumn], X: Any, has_formula: bool) -> Any:
    """Return `X` with its columns in the order of `inputs`."""
    expected = [spec.name for spec in inputs]
    labels = {str(label): label for label in getattr(X, "columns", ())}
    if not labels:
        is_single_row = len(expected) > 1 and not hasattr(X, "tocsr") and np.asarray(X).ndim == 1
        return [list(X)] if is_single_row else X
    if missing_names := set(expected) - labels.keys():  # try the other Unicode forms
        normalized = {normalize_name(name): label for name, label in labels.items()}
        for name in missing_names:
            if (label := normalized.get(normalize_name(name))) is not None:
                labels[name] = label
    # Inputs of a formula that share a name are one column, as in `. + C(area)`.
    distinct_inputs = {(spec.name, bool(spec.levels)) for spec in inputs}
    is_unambiguous = has_formula or len(distinct_inputs) == len(expected)
    if is_unambiguous and labels.keys() >= set(expected):
        return X if list(labels) == expected else X[[labels[name] for name in expected]]
    has_generated_names = expected in (["x"], [f"x{j + 1}" for j in range(len(expected))])
    if labels.keys() & set(expected) or not has_generated_names:
        raise SlopelabError(f"The model needs the columns {expected}, but X has {list(labels)}.")
    return X


def _convert_column(spec: InputColumn, column: Any, reference_date: np.datetime64 | None) -> Array:
    """Return `column` as the numbers, dates or level codes that the input had in training."""
    array = to_typed_array(column)
    if array is not None and not spec.levels and is_datetime(array) == bool(spec.encoding):
        return array
    from slopelab.readers.frames.parsed_levels import restore_levels
    from slopelab.readers.prediction_inputs import parse_input_column

    return parse_input_column(spec, restore_levels(column, spec.name, spec.levels), reference_date)
