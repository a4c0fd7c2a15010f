"""REML error contrasts: linear combinations of the bin means that do not depend on θ.

They do not depend on y either, so groups with the same dates and features share them.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import SharedByBatch
from slopelab.inference.temporal.kernels import TIMELINE_CACHE_SIZE, KernelGrid


class ContrastEigenbasis(NamedTuple):
    """The eigenbasis of CᵀKC, in which the contrasts are independent with variances λ + noise."""

    weights: Array  # (length scales, bins, contrasts)
    projection: Array  # (length scales, bins, contrasts)
    precisions: Array  # (length scales, noise levels, contrasts)
    log_determinant: Array  # (length scales, noise levels)


@dataclass(frozen=True, eq=False)
class ErrorContrasts(SharedByBatch):
    """Contrasts scaled so that white noise is independent, with the variance of a date's mean."""

    kernel_grid: KernelGrid
    weights: Array  # C, of shape (bins, contrasts), applied to the bin means
    projection: Array  # maps the bins' residual sums to the contrasts' values
    fitted_degrees_of_freedom: float  # between-bin degrees of freedom that the regression uses

    @property
    def count(self) -> int:
        """The number of contrasts."""
        return self.weights.shape[1]

    @cached_property
    def eigenbasis(self) -> ContrastEigenbasis:
        """The diagonalisation of the contrasts' covariance under each kernel."""
        covariance, noise = self.kernel_grid.covariance, self.kernel_grid.noise
        eigenvalues, eigenvectors = np.linalg.eigh(self.weights.T @ covariance @ self.weights)
        variances = np.maximum(eigenvalues, 1e-14)[:, None] + noise[..., None]
        return ContrastEigenbasis(
            weights=self.weights @ eigenvectors,
            projection=self.projection @ eigenvectors,
            precisions=1 / variances,
            log_determinant=np.log(variances).sum(axis=2),
        )

    def project_out(self, regressors: Array) -> ErrorContrasts:
        """Return the contrasts that are orthogonal to `regressors`, of shape (bins, k)."""
        basis = np.linalg.qr(self.weights.T @ regressors, "complete").Q[:, regressors.shape[1] :]
        return ErrorContrasts(
            self.kernel_grid,
            self.weights @ basis,
            self.projection @ basis,
            self.fitted_degrees_of_freedom,
        )


def build_residual_contrasts(kernel_grid: KernelGrid, feature_sums: Array) -> ErrorContrasts:
    """Build the contrasts orthogonal to the whitened `feature_sums`, of shape (rank, bins)."""
    return _build_cached_contrasts(kernel_grid, feature_sums.tobytes())


@lru_cache(TIMELINE_CACHE_SIZE)
def _build_cached_contrasts(kernel_grid: KernelGrid, feature_bytes: bytes) -> ErrorContrasts:
    row_counts = kernel_grid.timeline.row_counts
    bin_count = len(row_counts)
    z = np.frombuffer(feature_bytes).reshape(-1, bin_count) / np.sqrt(row_counts)
    annihilator = np.eye(bin_count) - z.T @ z / row_counts.sum()
    eigenvalues, eigenvectors = np.linalg.eigh(annihilator)
    # A direction that the regression fits in part mixes in within-bin variation, which is valid
    # only for white noise. Such directions are dropped too, up to a quarter of the bins.
    thresholds = np.where(np.arange(bin_count) < bin_count // 4, 1 - 1e-6, 0.02)
    is_retained = eigenvalues > thresholds
    factor = np.sqrt(np.outer(row_counts, eigenvalues[is_retained]))
    basis = eigenvectors[:, is_retained] / np.sqrt(kernel_grid.timeline.rows_per_date)
    fitted_degrees = float((1 - eigenvalues).sum())
    return ErrorContrasts(kernel_grid, basis * factor, basis / factor, fitted_degrees)


def build_difference_contrasts(
    kernel_grid: KernelGrid, fitted_degrees_of_freedom: float
) -> ErrorContrasts:
    """Build the contrasts orthogonal to the overall mean. They apply to the bins' sums of y."""
    timeline = kernel_grid.timeline
    basis = np.linalg.svd(np.sqrt(timeline.row_counts)[None]).Vh[1:].T
    weights = basis * np.sqrt(timeline.row_counts / timeline.rows_per_date)[:, None]
    projection = weights / timeline.row_counts[:, None]
    return ErrorContrasts(kernel_grid, weights, projection, fitted_degrees_of_freedom)
