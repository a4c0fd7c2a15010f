"""A least-squares problem, with its prediction uncertainty and its covariance estimates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.data.threads import limit_blas_threads_for_rows
from slopelab.features.design import Design
from slopelab.features.null_space import find_null_space
from slopelab.features.principal_axes import PrincipalAxes, compute_principal_axes
from slopelab.features.sufficient_statistics import compute_sufficient_statistics
from slopelab.inference.clusters import ClusterCovariance, PanelCovariance, fit_cluster_covariance
from slopelab.inference.covariance import Covariance
from slopelab.inference.heteroskedasticity import (
    MIN_TEST_ROWS,
    HC3Covariance,
    RescaledCovariance,
    is_heteroskedastic,
)
from slopelab.inference.temporal.prediction_errors import tabulate_temporal_errors
from slopelab.inference.temporal.residual_model import ResidualModel, fit_residual_model
from slopelab.inference.temporal.standard_errors import TemporalCovariance
from slopelab.inference.temporal.time_bins import TimeBins, aggregate_time_bins
from slopelab.models.intervals.uncertainty import Uncertainty
from slopelab.models.losses.base import WorkingResponse


@dataclass
class LeastSquaresProblem:
    """A weighted least-squares problem, which memoises the passes over its rows."""

    design: Design
    rows: Rows

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """The uncertainty of predictions, allowing for serial correlation."""
        axes = self.design.axes
        whitener = axes.build_whitener()
        with limit_blas_threads_for_rows(self.rows, len(self.design.feature_map.feature_names)):
            model = self._residual_model
            temporal_errors = tabulate_temporal_errors(model) if model else None
        return Uncertainty(
            row_count=len(self.rows),
            ols_half_mse=axes.ols_half_mse,
            whitener=whitener,
            optimization_error=np.zeros((*whitener.mean.shape[:-1], whitener.rank)),
            temporal_errors=temporal_errors,
            null_space=find_null_space(axes),
        )

    @cached_property
    def is_heteroskedastic(self) -> bool:
        """Whether the test rejects a constant residual variance."""
        return is_heteroskedastic(self.design, self.rows)

    @cached_property
    def hc3_covariance(self) -> HC3Covariance | None:
        """The HC3 covariance, or None if the fit is exact."""
        return HC3Covariance(self.design, self.rows) if self._has_residuals else None

    def build_dependent_covariance(self, *, is_heteroskedastic: bool | None) -> Covariance | None:
        """Build the covariance for dates, clusters or both. Return None for independent rows.

        `is_heteroskedastic` is None if a row's residual does not estimate its variance.
        """
        clustered, model, hc3 = self._cluster_covariance, self._residual_model, self.hc3_covariance
        if model is None or hc3 is None:
            return clustered
        serial = TemporalCovariance(model, hc3.whitener)
        rescaled: Covariance = serial
        if is_heteroskedastic is not None and hc3.residual_degrees >= MIN_TEST_ROWS:
            rescaled = RescaledCovariance(serial, hc3, is_heteroskedastic=is_heteroskedastic)
        if clustered is None:
            return rescaled
        half_mse = self._time_bin_axes.ols_half_mse
        return PanelCovariance(clustered, serial, rescaled, model.bins, half_mse)

    def with_rows(self, rows: Rows) -> LeastSquaresProblem:
        """Return the problem with the same features on other `rows`."""
        statistics = compute_sufficient_statistics(self.design.feature_map, rows)
        axes = compute_principal_axes(statistics, self.design.axes.has_intercept)
        return LeastSquaresProblem(replace(self.design, axes=axes), rows)

    def with_working_response(
        self, response: WorkingResponse | None, has_link: bool
    ) -> LeastSquaresProblem:
        """Return the problem on the working `response` and weights, or itself if there is none."""
        if response is None:
            return self
        rows = self.rows
        weights = rows.weights if response.weights is None else response.weights
        offset = np.asarray(rows.offset) if has_link and rows.offset is not None else 0.0
        return self.with_rows(replace(rows, y=response.y - offset, weights=weights))

    def find_unidentified(self, contrasts: Array) -> Array:
        """Return a mask of the `contrasts` that the design matrix does not identify."""
        if null_space := find_null_space(self.design.axes):
            return null_space.find_unidentified_coefficients(contrasts)
        return np.zeros(len(contrasts), bool)

    @property
    def _has_residuals(self) -> bool:
        axes = self.design.axes
        return not axes.is_exact_fit and len(self.rows) > axes.build_whitener().rank

    @property
    def _time_bin_axes(self) -> PrincipalAxes:
        """The axes whose residual variance is that of `_time_bins`."""
        return self.design.axes

    @cached_property
    def _time_bins(self) -> TimeBins | None:
        if self.rows.dates is None or not self._has_residuals:
            return None
        return aggregate_time_bins(self.design, self.design.axes.build_whitener(), self.rows)

    @cached_property
    def _residual_model(self) -> ResidualModel | None:
        return fit_residual_model(self._time_bins, self._time_bin_axes) if self._time_bins else None

    @cached_property
    def _cluster_covariance(self) -> ClusterCovariance | None:
        if not self._has_residuals:
            return None
        return fit_cluster_covariance(self.design, self.rows, self._time_bins)
