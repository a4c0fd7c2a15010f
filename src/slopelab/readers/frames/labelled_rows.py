"""Reading of in-memory labelled rows, through the table interface of the file readers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from slopelab.errors import SlopelabError
from slopelab.evaluation.model_scores import LabelledRows
from slopelab.readers.frames.columns import NUMERIC_KINDS, NamedColumns, extract_columns
from slopelab.readers.frames.parsed_levels import restore_levels
from slopelab.readers.frames.tables import FrameTable
from slopelab.readers.labelled_rows import LabelledRowsRequest, read_labelled_table


def read_labelled_frame(data: Any, y: Any, request: LabelledRowsRequest) -> LabelledRows:
    """Read a table, or an array with the first model's inputs. `y` is None, a name or an array."""
    if isinstance(data, Mapping):
        import pandas as pd

        data = pd.DataFrame(data)
    models = [candidate.model for candidate in request.candidates]
    names, source_columns, has_names = extract_columns(data, "X", models[0].input_names)
    if not has_names and y is None:
        raise SlopelabError("data has no column names, so pass the observed target as y.")
    levels = {item.name: item.levels for model in models for item in model.inputs if item.levels}
    columns = [
        _restore_labels(column, name, levels.get(name, ()))
        for name, column in zip(names, source_columns, strict=True)
    ]
    if not (row_count := len(columns[0])):
        raise SlopelabError("data has no rows to score.")
    table = FrameTable(data, NamedColumns(names, columns, has_names), row_count)
    if y is not None:
        request = replace(request, target=table.resolve_column(y, "y"))
    try:
        return read_labelled_table("data", request, table.build_source_table())
    except SlopelabError as error:
        raise SlopelabError(f"data: {error}") from None


def _restore_labels(column: Any, name: str, levels: tuple[str, ...]) -> Any:
    """Densify a sparse column, and convert numbers such as 1067 to the level 01067."""
    if not hasattr(column, "iloc"):
        column = np.asarray(column)
    if levels and column.dtype.kind in NUMERIC_KINDS:
        return restore_levels(column, name, levels).to_pandas()
    return column
