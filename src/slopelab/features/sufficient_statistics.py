"""Sufficient statistics of least squares, computed in one pass over the rows.

With A = [1, X − shift, y − shift], the cost and its gradient depend on the m rows only through
a triangular R with RᵀR = AᵀA/m. With weights, each row of A is scaled by the root of its weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import any_member, as_column, require_unbatched
from slopelab.data.blocks import get_block_length, iter_column_blocks, iter_slices
from slopelab.data.rows import Rows
from slopelab.data.threads import sum_over_partitions
from slopelab.errors import SlopelabError
from slopelab.features.feature_map import FeatureMap

MAX_ABSOLUTE_VALUE = 1e150  # the cost contains its square, which must not overflow
# Forming AᵀA is several times faster than QR, but loses precision as this eigenvalue nears 0.
CHOLESKY_MIN_EIGENVALUE = 1e-7
# Within both limits QR is fast enough, so Cholesky is not tried.
QR_MAX_ROWS = 4096
QR_MAX_FEATURES = 100
ZERO_EIGENVALUE_TOLERANCE = 1e-12
MEDIAN_SAMPLE_SIZE = 31
SPARSE_BLOCK_ROWS = 2**20


@dataclass(frozen=True)
class SufficientStatistics:
    """The factor R of a set of rows. It has n_features + 2 columns, and R₀₀ is 1."""

    row_count: int
    shift: Array  # an approximate median of each feature, then of y
    factor: Array  # R
    total_weight: float = 0.0  # defaults to `row_count`, for unweighted rows

    def __post_init__(self) -> None:
        if not any_member(self.total_weight):
            object.__setattr__(self, "total_weight", self.row_count)

    @cached_property
    def scatter_matrix(self) -> Array:
        """AᵀA with centred columns. It is cached, since a partition is merged into many folds."""
        centred_factor = self.factor[1:] * np.sqrt(self.total_weight)
        return centred_factor.T @ centred_factor

    def compute_mean_squared_errors(self, coefficients: Array, origin: Array) -> Array:
        """Return the mean of (intercept + slopes·(x − origin) − y)² for each model.

        `coefficients` has shape (..., n_models, n_features + 1), with the intercept first.
        """
        intercepts, slopes = coefficients[..., 0], coefficients[..., 1:]
        offsets = (
            intercepts - self.shift[..., -1:] + np.matvec(slopes, self.shift[..., :-1] - origin)
        )
        residuals = slopes @ self.factor[..., 1:-1].mT - self.factor[..., None, :, -1]
        residuals[..., 0] += offsets
        return np.vecdot(residuals, residuals)


def compute_sufficient_statistics(feature_map: FeatureMap, rows: Rows) -> SufficientStatistics:
    """Compute the statistics of `rows`, or raise an error if any value is not finite."""
    with np.errstate(all="ignore"):
        shift = _estimate_medians(feature_map, rows)
        if feature_map.is_sparse(rows.x):
            _, _, is_dense = feature_map.transform_split(rows.load_rows(slice(1)).x)
            shift[:-1] *= is_dense  # shifting a sparse feature would make it dense
        max_qr_rows = QR_MAX_ROWS if shift.shape[-1] < QR_MAX_FEATURES else 0
        is_tall = len(rows) > max(max_qr_rows, 2 * shift.shape[-1])
        factor = _factorise_by_cholesky(feature_map, rows, shift) if is_tall else None
        if factor is None:
            factor = _factorise_by_qr(feature_map, rows, shift)
    # A NaN or infinity anywhere propagates to the factor, so valid input needs no separate scan.
    if not (np.abs(factor[..., 1:]) + np.abs(shift[..., None, :])).max() < MAX_ABSOLUTE_VALUE:
        require_unbatched(shift, 1)
        raise make_invalid_value_error(rows)
    return SufficientStatistics(len(rows), shift, factor, rows.sum_weights())


def merge_statistics(partitions: Sequence[SufficientStatistics]) -> SufficientStatistics:
    """Return the statistics of the union of disjoint sets of rows."""
    if len(partitions) == 1:
        return partitions[0]
    shift = partitions[0].shift

    def stack_factors(row_slice: slice) -> Array:
        """Stack the leading rows of each weighted factor, all relative to `shift`."""
        stacked = []
        for partition in partitions:
            factor = partition.factor[..., row_slice, :].copy()
            factor[..., 0, 1:] += partition.shift - shift
            stacked.append(factor * as_column(np.sqrt(partition.total_weight), 2))
        return np.concatenate(stacked, axis=-2)

    merged = None
    stacked_row_count = sum(partition.factor.shape[-2] for partition in partitions)
    if stacked_row_count > 2 * shift.shape[-1] >= 2 * QR_MAX_FEATURES:
        means = stack_factors(slice(1))
        gram = means.T @ means
        for partition in partitions:
            gram += partition.scatter_matrix
        merged = factorise_gram(gram, is_sparse=False)
    if merged is None:
        merged = _normalise_factor(_compute_r_factor(stack_factors(slice(None))))
    return SufficientStatistics(
        row_count=sum(partition.row_count for partition in partitions),
        shift=shift,
        factor=merged,
        total_weight=sum(partition.total_weight for partition in partitions),
    )


def _estimate_medians(feature_map: FeatureMap, rows: Rows) -> Array:
    """Return the median of each feature and of y in a small sample of the rows."""
    # The median is an observed value, so a constant column becomes exactly zero.
    sample = rows.load_rows(slice(None, None, len(rows) // MEDIAN_SAMPLE_SIZE + 1))
    values = np.concatenate([feature_map.transform(sample.x), sample.y[..., None, :]], axis=-2)
    values.sort()
    return values[..., len(sample) // 2].copy()


def _factorise_by_qr(feature_map: FeatureMap, rows: Rows, shift: Array) -> Array:
    batch_shape, column_count = shift.shape[:-1], shift.shape[-1] + 1
    # R has no more rows than A, but always one below the means.
    factor = np.zeros((*batch_shape, 2, column_count))
    for block in rows.iter_blocks(column_count):
        # Tall-skinny QR: the previous R, stacked below the block, represents all earlier rows.
        stacked = np.empty((*batch_shape, column_count, len(block) + factor.shape[-2]))
        stacked[..., len(block) :] = factor.mT
        A = stacked[..., : len(block)]
        A[..., 0, :] = 1.0
        np.subtract(feature_map.transform(block.x), shift[..., :-1, None], out=A[..., 1:-1, :])
        np.subtract(block.y, shift[..., -1:], out=A[..., -1, :])
        if block.weights is not None:
            A *= np.sqrt(block.weights)[..., None, :]
        factor = _compute_r_factor(stacked.mT)
    return _normalise_factor(factor)


def _compute_r_factor(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _normalise_factor(factor: Array) -> Array:
    return factor / factor[..., :1, :1]  # R₀₀ is ±√m, from the column of ones


def _factorise_by_cholesky(feature_map: FeatureMap, rows: Rows, shift: Array) -> Array | None:
    """Return R from the Gram matrix, or None if that is too ill-conditioned."""
    is_sparse = feature_map.is_sparse(rows.x)
    if is_sparse:
        gram = sum(
            _compute_sparse_gram(feature_map, rows.load_rows(row_slice), shift)
            for row_slice in iter_slices(len(rows), SPARSE_BLOCK_ROWS)
        )
    else:
        gram = sum_over_partitions(
            lambda partition: _compute_dense_gram(feature_map, partition, shift), rows, len(shift)
        )
    assert isinstance(gram, np.ndarray)
    return factorise_gram(gram, is_sparse)


def factorise_gram(gram: Array, is_sparse: bool) -> Array | None:
    """Return R with RᵀR proportional to `gram`, or None if that is too ill-conditioned."""
    is_nonzero = gram.any(axis=0)
    nonzero_block = ... if is_nonzero.all() else np.ix_(is_nonzero, is_nonzero)
    norms = np.sqrt(gram[nonzero_block].diagonal())
    if not np.all((norms > 1 / MAX_ABSOLUTE_VALUE) & (norms < MAX_ABSOLUTE_VALUE)):
        return None
    correlation = gram[nonzero_block] / np.outer(norms, norms)
    factor = np.zeros_like(gram)
    shifted_correlation = correlation.copy()
    shifted_correlation.flat[:: len(norms) + 1] -= CHOLESKY_MIN_EIGENVALUE
    try:
        # The transposes are the same matrices, in LAPACK's column-major order.
        np.linalg.cholesky(shifted_correlation.T)
        factor[nonzero_block] = np.linalg.cholesky(correlation.T).T * norms
    except np.linalg.LinAlgError:
        if not is_sparse:
            return None
        # Dummies are often exactly collinear, which leaves a clear gap in the spectrum.
        # QR on them would take minutes.
        eigenvalues, eigenvectors = np.linalg.eigh(correlation)
        is_positive = eigenvalues > ZERO_EIGENVALUE_TOLERANCE
        if np.any(is_positive & (eigenvalues < CHOLESKY_MIN_EIGENVALUE)):
            return None
        square_root = (eigenvectors * np.sqrt(eigenvalues * is_positive)).T
        factor[nonzero_block] = _compute_r_factor(square_root) * norms
    return _normalise_factor(factor)


def _compute_sparse_gram(feature_map: FeatureMap, block: Rows, shift: Array) -> Array:
    """Return AᵀA for `block`, without densifying its sparse features."""
    dense, sparse, is_dense = feature_map.transform_split(block.x)
    dense_columns = np.vstack(
        [np.ones(len(block)), dense - shift[:-1][is_dense, None], block.y - shift[-1]]
    )
    weighted_dense = dense_columns if block.weights is None else dense_columns * block.weights
    weighted_sparse = (
        sparse if block.weights is None else sparse.multiply(block.weights[:, None]).tocsr()
    )
    is_dense_column = np.concatenate([[True], is_dense, [True]])
    gram = np.empty((len(is_dense_column),) * 2)
    gram[np.ix_(is_dense_column, is_dense_column)] = weighted_dense @ dense_columns.T
    cross_products = np.stack([sparse.T @ column for column in weighted_dense], 1)
    gram[np.ix_(~is_dense_column, is_dense_column)] = cross_products
    gram[np.ix_(is_dense_column, ~is_dense_column)] = cross_products.T
    if sparse.format == "csr" and np.diff(sparse.indptr).max() == 1:  # at most one nonzero in a row
        sparse_gram = np.diag(
            np.bincount(
                weighted_sparse.indices, weighted_sparse.data * sparse.data, sparse.shape[1]
            )
        )
    else:
        sparse_gram = (sparse.T @ weighted_sparse).toarray()
    gram[np.ix_(~is_dense_column, ~is_dense_column)] = sparse_gram
    return gram


def _compute_dense_gram(feature_map: FeatureMap, rows: Rows, shift: Array) -> Array:
    """Return AᵀA, accumulated over blocks of `rows`."""
    feature_count = len(shift) - 1
    block_length = min(get_block_length(feature_count), len(rows))
    # Buffers laid out like the input make each subtraction one contiguous loop.
    shifted = np.empty_like(feature_map.transform(rows.load_rows(slice(block_length)).x))
    tiled_shift = np.empty_like(shifted)
    tiled_shift[:] = shift[:-1, None]
    ones, shifted_y = np.ones(block_length), np.empty(block_length)
    gram = np.zeros((feature_count + 2, feature_count + 2))
    for block in rows.iter_blocks(feature_count):
        row_count = len(block)
        x = np.subtract(
            feature_map.transform(block.x), tiled_shift[:, :row_count], out=shifted[:, :row_count]
        )
        y = np.subtract(block.y, shift[-1], out=shifted_y[:row_count])
        intercept_column = ones[:row_count]
        if block.weights is not None:
            intercept_column = np.sqrt(block.weights)
            x, y = np.multiply(x, intercept_column, out=x), np.multiply(y, intercept_column, out=y)
        gram[0, 1:-1] += x.dot(intercept_column)
        gram[0, -1] += y.dot(intercept_column)
        gram[1:-1, 1:-1] += x.dot(x.T)
        gram[1:-1, -1] += x.dot(y)
        gram[-1, -1] += y.dot(y)
    gram[0, 0] = rows.sum_weights()
    return np.triu(gram) + np.triu(gram, 1).T


def make_invalid_value_error(rows: Rows) -> SlopelabError:
    """Return an error that locates the first non-finite value, or else reports overflow."""
    for name, column in zip((*rows.input_names, rows.target_name), (*rows.x, rows.y), strict=True):
        is_invalid = np.concatenate([~np.isfinite(block) for block in iter_column_blocks(column)])
        if is_invalid.any():
            index = is_invalid.argmax()
            value = "NaN" if np.isnan(column[index]) else "infinity"
            return SlopelabError(f"{name} holds {value} at index {index}; drop or fill that row.")
    return SlopelabError(f"Values must stay below {MAX_ABSOLUTE_VALUE:g}; use larger units.")
