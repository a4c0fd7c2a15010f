"""Selection of the row that best represents a table."""

import numpy as np

from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import Rows


def find_typical_row(rows: Rows) -> int:
    """Return the index of the row whose inputs are nearest to their medians and modes.

    Unlike the medians themselves, an observed row respects the dependencies between the inputs.
    Distances are in quantiles, so units and outliers have no effect. `rows` must be in memory.
    """
    column_formats = rows.column_formats or (ColumnFormat(),) * len(rows.input_names)
    squared_distances = np.zeros(len(rows))
    for column, column_format in zip(rows.x, column_formats, strict=True):
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        if column_format.levels:
            distances = (1 - counts / counts.max()) / 2
        else:
            distances = (counts.cumsum() - counts / 2) / len(rows) - 0.5
        squared_distances += distances[codes] ** 2
    return int(squared_distances.argmin())
