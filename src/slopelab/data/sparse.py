"""A SciPy sparse matrix as columns, which are densified only a block at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class SparseColumns(Sequence[Any]):
    """The columns of a CSR matrix, as a sequence."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix  # CSR, with a row for each sample

    def __len__(self) -> int:
        return self.matrix.shape[1]

    def __getitem__(self, column_index: Any) -> Any:
        return _SparseColumn(self.matrix, range(len(self))[column_index])


class _SparseColumn:
    """A lazy view of one column, which `np.asarray` densifies."""

    dtype = np.dtype(float)

    def __init__(self, matrix: Any, column_index: int) -> None:
        self._matrix = matrix
        self._column_index = column_index

    def __len__(self) -> int:
        return self._matrix.shape[0]

    def __getitem__(self, rows: Any) -> Any:
        return np.asarray(self)[rows]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        unit_vector = np.eye(1, self._matrix.shape[1], self._column_index)[0]
        return (self._matrix @ unit_vector).astype(float)
