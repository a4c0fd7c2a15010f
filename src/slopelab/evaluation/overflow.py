"""The check that the predictions returned to a caller are within the range of float64."""

import numpy as np

from slopelab.data.arrays import Array, Columns, format_value, take_rows
from slopelab.errors import SlopelabError
from slopelab.models.protocol import Model

MAX_LISTED_INPUTS = 5


def require_no_overflow(model: Model, x: Columns, predictions: Array) -> None:
    """Raise if any of `predictions`, made from the rows of `x`, is infinite. NaN is allowed."""
    indices = np.flatnonzero(np.isinf(predictions))
    if not len(indices):
        return
    row = take_rows(x, indices[:1])
    assignments = []
    for j, column in enumerate(model.inputs[:MAX_LISTED_INPUTS]):
        value = row[j][0]
        text = column.levels[int(value)] if column.levels else format_value(value)
        assignments.append(f"{column.name} = {text}")
    if len(model.inputs) > MAX_LISTED_INPUTS:
        assignments.append("…")
    raise SlopelabError(
        f"The prediction of {model.target_name} overflows float64 at {', '.join(assignments)}. "
        "Check the units of these inputs, or remove the rows far outside the training range."
    )
