"""The least-squares problem of a within design, and the covariances of its slopes and levels.

Each estimate equals that of the problem with a dummy for every level, but takes time and memory
linear in their number. aₗ is the mean response of level l.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import count_codes, map_blocks
from slopelab.data.rows import Rows
from slopelab.features.principal_axes import PrincipalAxes
from slopelab.features.within_design import WithinDesign, fit_within_design
from slopelab.inference.clusters import (
    ClusterCovariance,
)
from slopelab.inference.heteroskedasticity import MAX_LEVERAGE
from slopelab.inference.least_squares import LeastSquaresProblem
from slopelab.inference.level_clusters import LevelClusters
from slopelab.inference.panel_detection import compute_cluster_keys, find_cluster_columns
from slopelab.inference.temporal.time_bins import TimeBins
from slopelab.models.level_block import LevelCovariance


@dataclass
class WithinProblem(LeastSquaresProblem):
    """Least squares with an eliminated category."""

    design: WithinDesign

    @property
    def residual_degrees(self) -> int:
        """The number of rows minus the rank, including the levels."""
        return len(self.rows) - self.design.rank

    @property
    def iid_variance(self) -> float:
        """The classical variance of the mean response."""
        degrees_of_freedom = self.residual_degrees
        return 2 * self.design.axes.ols_half_mse / (degrees_of_freedom or np.nan)

    def with_rows(self, rows: Rows) -> WithinProblem:
        """Return the problem with the same features on other `rows`."""
        design = fit_within_design(self.design.term, rows)
        return WithinProblem(replace(design, scaling=self.design.scaling), rows)

    def build_iid_level_covariance(self, variance: float, degrees: float) -> LevelCovariance:
        """Return the levels' covariance for independent rows whose mean has this `variance`."""
        inverse_fractions = self.design.means.inverse_fractions
        return LevelCovariance(
            variance * inverse_fractions, np.full_like(inverse_fractions, degrees)
        )

    def build_hc3_level_covariance(self) -> LevelCovariance:
        """Return the levels' part of the HC3 sandwich, in one pass over the rows."""
        design, m, hc3 = self.design, len(self.rows), self.hc3_covariance
        assert hc3
        means, whitener = design.means, hc3.whitener
        sums = np.zeros((whitener.rank + 1, len(means.weight_fractions)))
        for block in self.rows.iter_blocks(whitener.rank):
            z, residuals = design.whiten_block(whitener, block)
            leverage = np.vecdot(z.T, z.T) / m + design.compute_absorbed_leverage(block)
            squares = np.square(residuals / (1 - leverage.clip(max=MAX_LEVERAGE)))
            squares[leverage >= MAX_LEVERAGE] = hc3.classical_variance * m
            # z[0] is the root of the weight, so these are the products of z with aₗ's influence.
            z *= z[0] * squares
            codes = means.get_codes(block.x)
            for level_sums, values in zip(sums, [*z, z[0] ** 2], strict=True):
                np.add.at(level_sums, codes, values)
        degrees_of_freedom = 3 * sums[0] ** 2 / (sums[-1] + 1e-300) - 2
        # Each deleted residual of a level is a contrast of the same few rows.
        row_counts = count_codes(self.rows.x[means.input_index], len(degrees_of_freedom))
        degrees_of_freedom = np.where(row_counts > 1, degrees_of_freedom, np.inf)
        return LevelCovariance(
            sums[0] * (means.inverse_fractions / m) ** 2,
            degrees_of_freedom.clip(1, self.residual_degrees),
            whitener.basis @ sums[1:-1] * (means.inverse_fractions / m**2),
        )

    @cached_property
    def clusters(self) -> LevelClusters | None:
        """The clusters: `rows.cluster_codes` or, for dated rows without them, those of a panel."""
        rows, bins = self.rows, self._time_bins
        if not self._has_residuals:
            return None
        if rows.cluster_codes is not None:
            return LevelClusters(self, rows.cluster_codes, [])
        if not bins or not (columns := find_cluster_columns(rows, bins.timeline.date_counts.sum())):
            return None

        def read_keys(*x: Array) -> Array:
            return compute_cluster_keys(Rows((), list(x), "", x[0]), list(range(len(x))))

        blocks = rows.iter_blocks(len(rows.input_names))
        keys = reduce(np.union1d, (np.unique(compute_cluster_keys(b, columns)) for b in blocks))
        inputs = [rows.x[j] for j in columns]
        return LevelClusters(
            self, map_blocks(lambda *x: np.searchsorted(keys, read_keys(*x)), *inputs), columns
        )

    @property
    def _has_residuals(self) -> bool:
        return not self.design.axes.is_exact_fit and self.residual_degrees > 0

    @property
    def _variance_inflation(self) -> float:
        """The factor by which fitting the levels shrinks the residuals' variance."""
        return 1 + self.design.absorbed_count / self.residual_degrees

    @cached_property
    def _time_bins(self) -> TimeBins | None:
        if (bins := super()._time_bins) is None:
            return None
        inflation = self._variance_inflation
        return replace(
            bins,
            residual_sums=bins.residual_sums * inflation**0.5,
            score_sums=bins.score_sums * inflation**0.5,
            between_date_sum_of_squares=bins.between_date_sum_of_squares * inflation,
        )

    @property
    def _time_bin_axes(self) -> PrincipalAxes:
        axes = self.design.axes
        return replace(axes, ols_half_mse=axes.ols_half_mse * self._variance_inflation)

    @cached_property
    def _cluster_covariance(self) -> ClusterCovariance | None:
        return self.clusters.slope_covariance if self.clusters else None
