"""Cluster-robust covariances of a within design, without densifying its dummies."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import count_codes, iter_block_slices
from slopelab.features.within_statistics import SplitBlock, iter_split_blocks
from slopelab.inference.clusters import (
    MAX_CR2_CELLS,
    ClusterCovariance,
    ClusterKeyReader,
    CR1Covariance,
    CR2Covariance,
    check_cluster_count,
    describe_clusters,
    is_nested,
)
from slopelab.models.level_block import LevelCovariance

if TYPE_CHECKING:
    from slopelab.inference.level_covariance import WithinProblem

MAX_CR2_CLUSTERS = 50  # with more, CR1 is accurate


class LevelClusters:
    """The cluster-robust covariance of the slopes and of the levels.

    A level within one cluster has no residual there, so its rows are treated as independent.

    Parameters
    ----------
    problem : WithinProblem
        The problem, which must have residuals.
    codes : ndarray of shape (n_rows,)
        The cluster of each row, as a non-negative integer.
    columns : list of int
        The inputs that identify the clusters of a detected panel.
    """

    def __init__(self, problem: WithinProblem, codes: Array, columns: list[int]) -> None:
        self._problem, self._codes = problem, codes
        design, rows = problem.design, problem.rows
        self._whitener = design.axes.build_whitener()
        code_count = 1 + max(int(block.max()) for block in self._iter_code_blocks())
        self.sizes = count_codes(codes, code_count)
        self.count = int(np.count_nonzero(self.sizes))
        check_cluster_count(self.count)
        self.method = describe_clusters(self.count, [rows.input_names[j] for j in columns])
        self._is_crossed = self._find_crossed_levels()
        self._sum_scores(code_count)
        self.absorbed = self._compute_nested_term_means()

        nested_count = len(self.absorbed) - bool(len(self.absorbed))
        if not self._is_crossed.any():
            nested_count = design.absorbed_count
        self.residual_degrees = problem.residual_degrees + nested_count
        factor = self.count / (self.count - 1) * (len(rows) - 1) / self.residual_degrees
        self._cr1_scale = factor**0.5

    @cached_property
    def slope_covariance(self) -> ClusterCovariance:
        """CR2 for few clusters, unless another category is nested in them, and otherwise CR1."""
        problem = self._problem
        is_small = self.count * self._whitener.rank**2 <= MAX_CR2_CELLS
        max_clusters = max(MAX_CR2_CLUSTERS, MAX_CR2_CELLS // problem.design.rank**2)
        if is_small and self.count <= max_clusters and not len(self.absorbed):
            return WithinCR2Covariance(problem, self, self._read_codes)
        return WithinCR1Covariance(problem, self, self.whitened_scores * self._cr1_scale)

    def build_level_covariance(self) -> LevelCovariance:
        """Return the covariances of each aₗ."""
        problem = self._problem
        iid = problem.build_iid_level_covariance(problem.iid_variance, problem.residual_degrees)
        if self._level_scores is None:
            return iid
        scores = self._scaled_level_scores
        slope_scores = self.whitened_scores[:, 1:] @ self._whitener.basis.T * self._cr1_scale
        reference_covariances = scores[:, [problem.design.term.base_code]].toarray()[:, 0] @ scores
        cluster_counts = np.bincount(scores.indices, minlength=scores.shape[1])
        return LevelCovariance(
            np.where(self._is_crossed, scores.power(2).sum(axis=0), iid.variances),
            np.where(self._is_crossed, (cluster_counts - 1).clip(min=1), iid.degrees_of_freedom),
            (scores.T @ slope_scores).T,
            reference_covariances,
            float(np.square(scores @ problem.design.means.weight_fractions).sum()),
        )

    def compute_level_variances(self, weights: Array, covariance: LevelCovariance) -> Array:
        """Return the variance of Σ weightₗ·aₗ, for each row of `weights`."""
        variances = weights**2 @ (covariance.variances * ~self._is_crossed)
        if self._level_scores is None:
            return variances
        return variances + np.square(self._scaled_level_scores @ weights.T).sum(axis=0)

    @cached_property
    def _scaled_level_scores(self) -> Any:
        """Each cluster's influence on each aₗ, as a sparse (clusters, levels) array."""
        means = self._problem.design.means
        scores = self._level_scores.copy()
        scores.data *= (means.inverse_fractions * self._is_crossed * self._cr1_scale)[
            scores.indices
        ]
        return scores

    def _read_codes(self, row_slice: slice) -> Array:
        return np.asarray(self._codes[row_slice])

    def _iter_code_blocks(self) -> Iterator[Array]:
        return map(self._read_codes, iter_block_slices(len(self._codes), 1))

    def _iter_blocks(self) -> Iterator[SplitBlock]:
        design = self._problem.design
        shift = design.axes.statistics.shift
        return iter_split_blocks(
            design.feature_map, design.term.input_index, self._problem.rows, shift
        )

    def _find_crossed_levels(self) -> Array:
        """Return a mask of the levels that have rows in several clusters."""
        means, rows = self._problem.design.means, self._problem.rows
        clusters = np.full(len(means.weight_fractions), -1)
        is_crossed = np.zeros(len(clusters), bool)
        for row_slice in iter_block_slices(len(rows), 1):
            levels = np.asarray(rows.x[means.input_index][row_slice]).astype(np.intp)
            codes = self._read_codes(row_slice)
            if (is_new := clusters.take(levels) != codes).any():
                levels, codes = levels[is_new], codes[is_new]
                is_crossed[levels[clusters[levels] >= 0]] = True
                clusters[levels] = codes
                is_crossed[levels[clusters[levels] != codes]] = True
        return is_crossed

    def _sum_scores(self, code_count: int) -> None:
        """Sum w·r·z and w·r over each cluster, and w·r over each of its levels, relative to Σ w."""
        design = self._problem.design
        axes, means = design.axes, design.means
        # Relative to the shift of the blocks, r = y − slopes·features − the level's intercept.
        coefficients = np.append(-self._whitener.basis @ axes.whitened_ols_coefficients[1:], 1)
        mean = axes.statistics.factor[0, 1:]
        intercepts = coefficients @ means.deviations + coefficients @ mean
        sums, residual_sums = np.zeros((len(mean) + 1, code_count)), np.zeros(code_count)
        self._level_scores: Any = None
        for block in self._iter_blocks():
            residuals = coefficients[block.numeric_indices] @ block.numeric
            for indices in block.dummy_indices:
                residuals += np.append(coefficients, 0).take(indices)
            residuals -= intercepts.take(block.codes)
            residuals = block.apply_weights(residuals)
            residuals /= axes.statistics.total_weight
            codes = self._read_codes(block.row_slice)
            block.add_sums(sums, codes, residuals)
            if self._is_crossed.any():
                from scipy.sparse import csr_array

                scores = csr_array((residuals, (codes, block.codes)), (code_count, len(intercepts)))
                self._level_scores = (
                    scores if self._level_scores is None else self._level_scores + scores
                )
        sums = sums[:-1]
        if self._level_scores is not None:
            residual_sums = self._level_scores.sum(axis=1)
            sums -= (self._level_scores @ means.deviations.T).T + np.outer(mean, residual_sums)
        self.whitened_scores = np.vstack([residual_sums, self._whitener.basis.T @ sums[:-1]]).T

    def _compute_nested_term_means(self) -> Array:
        """Return the whitened indicators of the largest remaining category nested in the clusters.

        The result has shape (levels, rank), and no rows if there is no such category.
        """
        design, rows, rank = self._problem.design, self._problem.rows, self._whitener.rank
        inputs = design.feature_map.inputs
        main_effects = [
            term.input_indices[0] for term in design.feature_map.terms if len(term.factors) == 1
        ]
        candidates = [j for j in main_effects if len(inputs[j].levels) >= self.count]
        candidates.sort(key=lambda j: -len(inputs[j].levels))
        nested = (
            j for j in candidates if is_nested(rows, j, len(inputs[j].levels), self._read_codes)
        )
        if (j := next(nested, None)) is None:
            return np.empty((0, rank))
        sums = np.zeros((len(inputs[j].levels), rank))
        for block in rows.iter_blocks(rank):
            z, _ = design.whiten_block(self._whitener, block)
            np.add.at(sums, np.asarray(block.x[j], np.intp), (z * z[0]).T)
        sums = sums[sums[:, 0] > 0]
        return sums / np.sqrt(len(rows) * sums[:, :1])


class WithinCR1Covariance(CR1Covariance):
    """CR1 of the slopes, from the adjusted `scores` of `clusters`."""

    def __init__(self, problem: WithinProblem, clusters: LevelClusters, scores: Array) -> None:
        self.method, self.whitener = clusters.method, problem.design.axes.build_whitener()
        self._residual_degrees, self._iid_variance = problem.residual_degrees, problem.iid_variance
        is_observed = slice(None) if clusters.sizes.all() else clusters.sizes > 0
        self._scores, self._absorbed = scores[is_observed], clusters.absorbed
        self._mean_leverage = np.zeros(clusters.count)
        residual_means = clusters.whitened_scores[is_observed, 0]
        self.between_cluster_variance = len(problem.rows) * float(
            residual_means**2 @ (1 / clusters.sizes[is_observed])
        )


class WithinCR2Covariance(CR2Covariance):
    """CR2 of the slopes. It is exact for nested levels, and rescaled for those that are crossed."""

    def __init__(
        self, problem: WithinProblem, clusters: LevelClusters, read_codes: ClusterKeyReader
    ) -> None:
        keys = np.flatnonzero(clusters.sizes)
        super().__init__(clusters.method, problem.design, problem.rows, keys, read_codes)
        self._scores *= (self._residual_degrees / clusters.residual_degrees) ** 0.5
        self._residual_degrees, self._iid_variance = problem.residual_degrees, problem.iid_variance
