"""The moments and principal axes of the features, computed from sufficient statistics."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import get_uniform, to_scalar
from slopelab.features.sufficient_statistics import SufficientStatistics

ROUNDING_TOLERANCE = 100 * np.finfo(float).eps
RANK_TOLERANCE = 1e-7
# Above this size and this ratio of eigenvalues, the SVD is computed from the Gram matrix.
EIGH_MIN_SIZE = 50
EIGH_MIN_RCOND = 1e-4


@dataclass(frozen=True)
class PrincipalAxes:
    """The SVD of the standardised training features, truncated to their numerical rank.

    Attributes
    ----------
    statistics : SufficientStatistics
        The statistics that were decomposed.
    has_intercept : bool
        If False, nothing is centred, so all means are 0.
    mean, standard_deviation : ndarray of shape (n_features,)
        The mean and the root mean square about it, which is 0 for a constant feature.
    directions : ndarray of shape (n_features, rank)
        The right singular vectors, as columns.
    singular_values : ndarray of shape (rank,)
        The standard deviation along each direction.
    projected_factor : ndarray of shape (rank, n_features + 1)
        The centred features and y, projected on the left singular vectors.
    ols_half_mse : float
        Half the mean squared residual of ordinary least squares.
    y_mean, y_standard_deviation : float
        The moments of y.
    """

    statistics: SufficientStatistics
    has_intercept: bool
    mean: Array
    standard_deviation: Array
    directions: Array
    singular_values: Array
    projected_factor: Array
    ols_half_mse: float
    y_mean: float
    y_standard_deviation: float

    def __post_init__(self) -> None:
        if not self.mean.size:  # JSON does not record the shape of an empty matrix
            object.__setattr__(self, "directions", np.zeros((0, 0)))
            object.__setattr__(self, "projected_factor", np.zeros((0, 1)))

    @property
    def is_constant(self) -> Array:
        """A mask of the constant features."""
        return self.standard_deviation == 0

    @property
    def is_decomposed(self) -> bool:
        """Whether the SVD was computed; see `compute_principal_axes`."""
        return self.singular_values.shape[-1] == self.projected_factor.shape[-2]

    @property
    def is_wide(self) -> bool:
        """Whether there are so many features that n_features² matrices should be avoided."""
        return self.mean.shape[-1] > max(self.statistics.row_count, 100)

    @property
    def is_collinear(self) -> Array:
        """A mask of the features that are linear combinations of the others."""
        is_outside_row_space = (self.directions**2).sum(axis=-1) < 1 - 1e-8
        return is_outside_row_space & ~self.is_constant & self.is_decomposed

    @property
    def is_exact_fit(self) -> bool:
        """Whether the least-squares residuals are only rounding error."""
        tolerance = 1e-12 * self.y_standard_deviation + 1e-15 * abs(self.y_mean)
        return get_uniform(self.ols_half_mse <= tolerance**2)

    @property
    def y_offset(self) -> float:
        """A constant to subtract from y to avoid cancellation; 0 unless y's mean dominates."""
        if get_uniform(abs(self.y_mean) > 1e4 * self.y_standard_deviation):
            return to_scalar(self.statistics.shift[..., -1])
        return 0.0

    @property
    def whitened_ols_coefficients(self) -> Array:
        """Zᵀy/m for the whitened features Z, which is also their least-squares solution."""
        slopes = self.projected_factor[..., -1]
        if not self.has_intercept:
            return slopes.copy()
        return np.concatenate([np.asarray(self.y_mean)[..., None], slopes], axis=-1)

    def build_whitener(self) -> Whitener:
        """Return the PCA whitening transform of the features."""
        inverse_deviation = invert_nonzero(self.standard_deviation)
        basis = inverse_deviation[..., None] * self.directions / self.singular_values[..., None, :]
        return Whitener(self.has_intercept, self.mean, basis)


@dataclass(frozen=True)
class Whitener:
    """An affine map from features to coordinates in which the training rows have ZᵀZ/m = I."""

    has_intercept: bool
    mean: Array
    basis: Array

    def __post_init__(self) -> None:
        if not len(self.mean):  # JSON does not record the shape of an empty matrix
            object.__setattr__(self, "basis", np.zeros((0, 0)))

    @property
    def rank(self) -> int:
        """The number of whitened coordinates, including the intercept."""
        return self.basis.shape[-1] + self.has_intercept

    def build_coefficient_map(self, expansion: Array) -> Array:
        """Return the (n_features + 1, rank) matrix that maps whitened coefficients to θ.

        `expansion` is the result of `FeatureMap.build_expansion_matrix`.
        """
        *batch_shape, feature_count, direction_count = self.basis.shape
        matrix = np.zeros((*batch_shape, feature_count + 1, direction_count + 1))
        matrix[..., 0, 0] = 1
        matrix[..., 0, 1:] = np.vecmat(-self.mean, self.basis)
        matrix[..., 1:, 1:] = self.basis
        if not np.array_equal(expansion, np.eye(feature_count + 1)):  # the identity without powers
            matrix = expansion @ matrix
        return matrix if self.has_intercept else matrix[..., 1:]

    def transform(self, features: Array) -> Array:
        """Map `features` of shape (..., n_features, n_rows) to shape (..., rank, n_rows)."""
        first_slope = int(self.has_intercept)
        whitened = np.empty((*self.mean.shape[:-1], self.rank, features.shape[-1]))
        whitened[..., :first_slope, :] = 1.0
        centred, slopes = features - self.mean[..., None], whitened[..., first_slope:, :]
        # With one feature, matmul is several times slower than a product.
        multiply = np.multiply if self.basis.shape[-2:] == (1, 1) else np.matmul
        multiply(self.basis.mT, centred, out=slopes)
        return whitened


def compute_column_norms(matrix: Array) -> Array:
    """Return the Euclidean norm of each column, without overflow or underflow of the squares."""
    max_abs = np.abs(matrix).max(axis=-2, initial=0)
    scaled = (matrix * invert_nonzero(max_abs)[..., None, :]).mT
    return max_abs * np.sqrt(np.vecdot(scaled, scaled))


def invert_nonzero(values: Array) -> Array:
    """Return 1/values, with 0 where a value is 0. This drops a constant feature from the fit."""
    return np.reciprocal(values, out=np.zeros(values.shape), where=values != 0)


def compute_singular_values(matrix: Array) -> Array:
    """Return the singular values in descending order, from the Gram matrix where it is accurate."""
    if min(matrix.shape[-2:]) > EIGH_MIN_SIZE:
        gram = matrix @ matrix.T if len(matrix) < len(matrix.T) else matrix.T @ matrix
        eigenvalues = np.linalg.eigvalsh(gram)
        if eigenvalues[0] > EIGH_MIN_RCOND * eigenvalues[-1]:
            return np.sqrt(eigenvalues[::-1])
    return np.linalg.svd(matrix, compute_uv=False)


def _compute_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD. For a large, well-conditioned matrix, `eigh` is three times as fast."""
    if matrix.shape[-2] < matrix.shape[-1]:
        V, singular_values, Ut = np.linalg.svd(matrix.mT, full_matrices=False)
        return Ut.mT, singular_values, V.mT
    if matrix.shape[-2] > EIGH_MIN_SIZE:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
        if eigenvalues[0] > EIGH_MIN_RCOND * eigenvalues[-1]:
            singular_values = np.sqrt(eigenvalues[::-1])
            V = np.ascontiguousarray(eigenvectors[:, ::-1])
            return matrix @ (V / singular_values), singular_values, V.T
    return np.linalg.svd(matrix, full_matrices=False)


def compute_principal_axes(
    statistics: SufficientStatistics, intercept: bool, *, decomposed: bool = True
) -> PrincipalAxes:
    """Standardise the features and compute their SVD.

    With `decomposed=False` the SVD, which a penalised descent does not need, is skipped: there
    are no directions, and `projected_factor` is the centred factor itself.
    """
    means = statistics.shift + statistics.factor[..., 0, 1:]
    factor = statistics.factor[..., 1:, 1:]
    if not intercept:
        factor = np.concatenate([means[..., None, :], factor], axis=-2)
        means = np.zeros_like(means)
    deviations = compute_column_norms(factor)
    if decomposed:
        inverse_deviation = invert_nonzero(deviations[..., :-1])
        U, singular_values, Vt = _compute_svd(factor[..., :-1] * inverse_deviation[..., None, :])
        if (singular_values < RANK_TOLERANCE).any():
            # A direction counts if it exceeds the rounding error of the features that form it.
            relative_magnitudes = 10 + np.abs(means[..., :-1]) * inverse_deviation
            rounding_error = ROUNDING_TOLERANCE * np.matvec(np.abs(Vt), relative_magnitudes)
            is_kept = get_uniform(singular_values > np.minimum(rounding_error, RANK_TOLERANCE), 1)
            U, Vt = U[..., is_kept], Vt[..., is_kept, :]
            singular_values = singular_values[..., is_kept]
        directions = Vt.mT
        projected_factor = U.mT @ factor
        residual = factor[..., -1] - np.matvec(U, projected_factor[..., -1])
        ols_half_mse = to_scalar(np.vecdot(residual, residual)) / 2
    else:
        directions = np.zeros((*means[..., :-1].shape, 0))
        singular_values = means[..., :0]
        projected_factor = factor
        ols_half_mse = 0.0
    return PrincipalAxes(
        statistics,
        intercept,
        mean=means[..., :-1],
        standard_deviation=deviations[..., :-1],
        directions=directions,
        singular_values=singular_values,
        projected_factor=projected_factor,
        ols_half_mse=ols_half_mse,
        y_mean=to_scalar(means[..., -1]),
        y_standard_deviation=to_scalar(deviations[..., -1]),
    )
