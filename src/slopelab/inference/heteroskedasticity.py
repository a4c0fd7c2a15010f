"""A test for heteroskedasticity, and heteroskedasticity-consistent (HC3) standard errors."""

from collections.abc import Iterator
from functools import cached_property
from statistics import NormalDist

import numpy as np

from slopelab.data.arrays import Array, RowSelection
from slopelab.data.batch import as_column, get_uniform, to_scalar
from slopelab.data.rows import Rows
from slopelab.features.design import Design
from slopelab.inference.covariance import (
    Covariance,
    Variances,
    WaldReference,
    estimate_wishart_degrees,
)
from slopelab.inference.temporal.standard_errors import TemporalCovariance

HC3_METHOD = "robust to uneven scatter (HC3)"  # stored in models and shown to learners
MIN_SAMPLE_ROWS = 500
MAX_SAMPLE_ROWS = 4000
MAX_SAMPLE_CELLS = 500_000
MIN_TEST_ROWS = 10
SIGNIFICANCE_LEVEL = 0.005
MAX_LEVERAGE = 1 - 1e-8  # above it, the fit interpolates the row whatever its y
SCALE_ITERATIONS = 6
# An HC3 variance this many times the classical one counts even if the test does not reject.
MIN_VARIANCE_RATIO = 1.5
MAX_SERIAL_INFLATION = 2  # above it, serial correlation makes smaller ratios unreliable


def is_heteroskedastic(design: Design, rows: Rows, eta: Array | None = None) -> bool:
    """Return whether √|residual| is correlated with the leverage, the fitted value or a feature.

    This is a Glejser-type test with a Bonferroni correction. The root is nearly normal, so the test
    keeps its size with skewed inputs and heavy tails. `eta` has the fitted values, of shape
    (rows,); by default they are those of least squares.
    """
    feature_map = design.feature_map
    indices = _make_sample_indices(len(rows), len(feature_map.feature_names))
    sample = rows.load_rows(indices)
    features, response = design.transform_features(sample.x), design.transform_response(sample)
    z = design.axes.build_whitener().transform(features)
    fitted = np.vecmat(design.axes.whitened_ols_coefficients, z) if eta is None else eta[indices]
    weights = 1.0 if sample.weights is None else sample.weights / _compute_means(sample.weights)
    squared_distances = _compute_squared_norms(z)
    leverage = squared_distances * weights / len(rows) + design.compute_absorbed_leverage(sample)
    has_residual = get_uniform(leverage < MAX_LEVERAGE, 1)
    has_few_rows = has_residual.sum() < MIN_TEST_ROWS or len(rows) < z.shape[-2] + MIN_TEST_ROWS
    if has_few_rows or design.axes.is_exact_fit:
        return False

    if feature_map.is_sparse(sample.x):
        features = features[~feature_map.is_dummy]
    squared_residuals = (response - fitted) ** 2 * weights / (1 - leverage.clip(max=MAX_LEVERAGE))
    if design.absorbed_count:
        fitted = fitted + (sample.y - response)
    regressors = np.concatenate(
        [squared_distances[..., None, :], fitted[..., None, :], features], axis=-2
    )
    if not has_residual.all():
        squared_residuals = squared_residuals[..., has_residual]
        regressors = regressors[..., has_residual]
    root_residuals = np.sqrt(np.sqrt(squared_residuals))
    cap = 1.5 * _compute_quantile(root_residuals, 0.8)
    correlations = np.matvec(_normalise(regressors), _normalise(np.minimum(root_residuals, cap)))
    z_scores = np.abs(correlations) * np.sqrt(root_residuals.shape[-1])
    critical_value = -NormalDist().inv_cdf(SIGNIFICANCE_LEVEL / 2 / regressors.shape[-2])
    return to_scalar(z_scores.max(axis=-1) > critical_value)


def estimate_local_scales(design: Design, rows: Rows, eta: Array) -> Array:
    """Estimate each row's |residual| as a linear function of its whitened features and their norm.

    Uses iteratively reweighted least squares, with the scaled residuals capped against outliers.
    """
    whitener = design.axes.build_whitener()

    def build_regressors(block: Rows) -> Array:
        z = whitener.transform(design.feature_map.transform(block.x))
        return np.vstack([z, np.sqrt(np.vecdot(z.T, z.T))])

    indices = _make_sample_indices(len(rows), 1)
    sample = rows.load_rows(indices)
    regressors = build_regressors(sample)
    absolute_residuals = np.abs(sample.y - eta[indices])
    min_scale = 0.1 * np.quantile(absolute_residuals, 0.7) + 1e-300
    scales = np.full(len(absolute_residuals), 10 * min_scale)
    for _ in range(SCALE_ITERATIONS):
        capped_residuals = np.minimum(absolute_residuals / scales, 5)
        slopes = np.linalg.lstsq((regressors / scales).T, capped_residuals)[0]
        scales = np.maximum(np.maximum(slopes @ regressors, min_scale), scales / 2)
    block_scales = [slopes @ build_regressors(block) for block in rows.iter_blocks(len(regressors))]
    return np.concatenate(block_scales).clip(min=min_scale)


class HC3Covariance(Covariance):
    """The HC3 sandwich Σ aᵢaᵢᵀ, where aᵢ = (XᵀX)⁻¹xᵢ·rᵢ/(1 − hᵢ) is the influence of row i.

    That sum is noisy when a few rows dominate it, so its degrees of freedom are Satterthwaite's.
    """

    method = HC3_METHOD

    def __init__(self, design: Design, rows: Rows) -> None:
        self.whitener = design.axes.build_whitener()
        self.residual_degrees = len(rows) - self.whitener.rank - design.absorbed_count
        self.classical_variance = 2 * design.axes.ols_half_mse / self.residual_degrees
        self._design, self._rows, self.row_count = design, rows, len(rows)

    def compute_matrix(self, directions: Array) -> Array:
        """Compute the covariance matrix of `directions`."""
        variance = as_column(self.classical_variance, 2)
        return variance * directions @ self.relative_matrix @ directions.mT

    def compute_variances(self, directions: Array) -> Variances:
        """Compute the variance of each of `directions`, in one pass over the rows."""
        second_moments, fourth_moments = np.zeros((2, *directions.shape[:-1]))
        for influence in self._iter_influence():
            squares = np.square(directions @ influence)
            second_moments += squares.sum(axis=-1)
            fourth_moments += np.vecdot(squares, squares)
        degrees_of_freedom = 3 * second_moments**2 / (fourth_moments + 1e-300) - 2
        return Variances(
            second_moments * as_column(self.classical_variance),
            np.clip(degrees_of_freedom, 1, self.residual_degrees),
        )

    def compute_wald_reference(self, directions: Array, variances: Variances) -> WaldReference:
        """Approximate the statistic by Hotelling's T²."""
        moments = np.vecdot(directions @ self.relative_matrix, directions).clip(min=1e-30)
        standardised = directions / np.sqrt(moments)[:, None]
        fourth_moment = sum(
            float((np.square(standardised @ influence).sum(axis=0) ** 2).sum())
            for influence in self._iter_influence()
        )
        degrees_of_freedom = estimate_wishart_degrees(fourth_moment, len(directions))
        return WaldReference.from_wishart(
            min(degrees_of_freedom, self.residual_degrees), len(directions)
        )

    @cached_property
    def relative_matrix(self) -> Array:
        """The covariance of the whitened coefficients, divided by `classical_variance`."""
        rank = self.whitener.rank
        matrix = np.zeros((*self.whitener.mean.shape[:-1], rank, rank))
        for influence in self._iter_influence():
            matrix += influence @ influence.mT
        return matrix

    def _iter_influence(self) -> Iterator[Array]:
        """Yield blocks of aᵢ, of shape (rank, rows), in classical standard errors."""
        m = len(self._rows)
        residual_scale = as_column(np.sqrt(self.classical_variance * m))
        for block in self._rows.iter_blocks(self.whitener.rank):
            z, residuals = self._design.whiten_block(self.whitener, block)
            leverage = _compute_squared_norms(z) / m
            leverage += self._design.compute_absorbed_leverage(block)
            deleted_residuals = residuals / residual_scale / (1 - leverage.clip(max=MAX_LEVERAGE))
            # A row with leverage 1 has no residual, so it is assigned one standard deviation.
            multipliers = np.where(leverage < MAX_LEVERAGE, deleted_residuals, 1) / np.sqrt(m)
            yield z * multipliers[..., None, :]


class RescaledCovariance(Covariance):
    """A homoskedastic `serial` covariance, times each contrast's HC3-to-classical variance ratio.

    Few dates give the test little power, so a large ratio applies even if not `is_heteroskedastic`.
    """

    def __init__(
        self, serial: TemporalCovariance, hc3: HC3Covariance, *, is_heteroskedastic: bool
    ) -> None:
        self.method, self.whitener = serial.method, serial.whitener
        self._serial, self._hc3, self._is_heteroskedastic = serial, hc3, is_heteroskedastic

    def compute_matrix(self, directions: Array) -> Array:
        """Compute the covariance matrix of `directions`."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._hc3.relative_matrix)
        root = eigenvectors * np.sqrt(eigenvalues.clip(min=0))[..., None, :] @ eigenvectors.mT
        return self._serial.compute_matrix(directions @ root)

    def compute_variances(self, directions: Array) -> Variances:
        """Compute the variance of each of `directions`."""
        hc3 = self._hc3
        serial = self._serial.compute_variances(directions)
        robust = hc3.compute_variances(directions)
        # Under a constant variance, HC3 exceeds the classical variance by 1/(1 − mean leverage).
        classical_variance = as_column(hc3.classical_variance)
        ratio = robust.values / classical_variance
        ratio /= hc3.row_count / hc3.residual_degrees
        is_rescaled = ratio > MIN_VARIANCE_RATIO
        if not (self._is_heteroskedastic or is_rescaled.any()):
            return serial
        rescaled = self._serial.compute_variances(directions, ratio.clip(min=1e-30))
        if self._is_heteroskedastic:
            is_rescaled |= rescaled.values < MAX_SERIAL_INFLATION * ratio * classical_variance
        degrees_of_freedom = np.minimum(rescaled.degrees_of_freedom, robust.degrees_of_freedom)
        return Variances(
            np.where(is_rescaled, rescaled.values, serial.values),
            np.where(is_rescaled, degrees_of_freedom, serial.degrees_of_freedom),
        )

    def compute_wald_reference(self, directions: Array, variances: Variances) -> WaldReference:
        """Allow for the noise of the HC3 matrix wherever it may reduce a variance."""
        if not self._is_heteroskedastic:
            return super().compute_wald_reference(directions, variances)
        serial_variances = self._serial.compute_variances(directions)
        serial = self._serial.compute_wald_reference(directions, serial_variances)
        robust = self._hc3.compute_wald_reference(directions, variances)
        return WaldReference(
            robust.scale, min(robust.degrees_of_freedom, serial.degrees_of_freedom)
        )


def _compute_means(values: Array) -> Array:
    """Return the means along the last axis, which is kept."""
    return np.add.reduce(values, axis=-1, keepdims=True) / values.shape[-1]


def _compute_quantile(values: Array, probability: float) -> Array:
    """Return `np.quantile` along the last axis, which is kept. Sorting is several times faster."""
    index, fraction = divmod(probability * (values.shape[-1] - 1), 1)
    neighbours = np.sort(values)[..., int(index) : int(index) + 2]
    return (neighbours @ [1 - fraction, fraction])[..., None]


def _compute_squared_norms(z: Array) -> Array:
    """Return the squared norm of each column of `z`."""
    return np.einsum("...ij,...ij->...j", z, z)


def _normalise(values: Array) -> Array:
    """Centre and scale to unit norm along the last axis. Mere rounding error becomes 0."""
    scaled = values / (np.abs(values).max(axis=-1, keepdims=True) + 1e-300)
    scaled -= _compute_means(scaled)
    norms = np.sqrt(np.vecdot(scaled, scaled))[..., None]
    scaled /= np.where(norms > 1e-12 * np.sqrt(values.shape[-1]), norms, np.inf)
    return scaled


def _make_sample_indices(row_count: int, column_count: int) -> RowSelection:
    """Return evenly spaced row indices, as many as the sample limits allow."""
    max_rows = max(MAX_SAMPLE_CELLS // max(column_count, 1), MIN_SAMPLE_ROWS)
    sample_size = min(row_count, MAX_SAMPLE_ROWS, max_rows)
    if sample_size == row_count:
        return slice(None)
    return np.linspace(0, row_count - 1, sample_size).round().astype(np.intp)
