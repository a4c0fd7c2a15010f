"""Cluster-robust covariance: Bell and McCaffrey's CR2, with Satterthwaite's approximation."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_block_slices
from slopelab.data.rows import Rows
from slopelab.errors import SlopelabError
from slopelab.features.design import Design
from slopelab.inference.covariance import (
    Covariance,
    Variances,
    WaldReference,
    estimate_wishart_degrees,
)
from slopelab.inference.panel_detection import compute_cluster_keys, find_cluster_columns
from slopelab.inference.temporal.time_bins import TimeBins

MAX_CR2_CELLS = 4 * 10**6  # clusters × rank²; CR1 is used above it
MAX_NAMED_COLUMNS = 3
MIN_ABSORBED_LEVERAGE = 1 - 1e-6
MAX_PAIR_CELLS = 4 * 10**6  # (clusters × contrasts)², for the exact degrees of freedom of a test

ClusterKeyReader = Callable[[slice], Array]  # returns the cluster key of each row in the slice


def fit_cluster_covariance(
    design: Design, rows: Rows, bins: TimeBins | None
) -> ClusterCovariance | None:
    """Estimate the cluster-robust covariance. Return None if there are no clusters.

    The clusters are `rows.cluster_codes` or, for dated rows without them, those of a detected
    panel. CR1 replaces CR2 if the clusters' leverage matrices would exceed `MAX_CR2_CELLS`.
    """
    cluster_codes = rows.cluster_codes
    columns: list[int] = []
    if cluster_codes is None:
        if bins:
            columns = find_cluster_columns(rows, bins.timeline.date_counts.sum())
        if not columns:
            return None

    def read_keys(block_slice: slice) -> Array:
        if cluster_codes is None:
            return compute_cluster_keys(rows.load_rows(block_slice), columns)
        return np.asarray(cluster_codes[block_slice])

    rank = design.axes.build_whitener().rank
    block_keys = (np.unique(read_keys(block)) for block in iter_block_slices(len(rows), rank))
    cluster_keys = reduce(np.union1d, block_keys)
    check_cluster_count(len(cluster_keys))
    method = describe_clusters(len(cluster_keys), [rows.input_names[j] for j in columns])
    uses_cr2 = len(cluster_keys) * rank**2 <= MAX_CR2_CELLS
    covariance_class = CR2Covariance if uses_cr2 else CR1Covariance
    return covariance_class(method, design, rows, cluster_keys, read_keys)


def check_cluster_count(cluster_count: int) -> None:
    """Raise SlopelabError unless there are several clusters."""
    if cluster_count < 2:
        raise SlopelabError(
            "Cluster-robust standard errors require at least 2 clusters; the training rows have 1."
        )


def describe_clusters(cluster_count: int, column_names: list[str]) -> str:
    """Return the method's name. `column_names` identify the clusters of a detected panel."""
    method = f"clustered by {cluster_count:,} units"
    if len(column_names) > MAX_NAMED_COLUMNS:
        column_names = [*column_names[:MAX_NAMED_COLUMNS], "…"]
    return f"{method} ({', '.join(column_names)})" if column_names else method


class ClusterCovariance(Covariance):
    """The sandwich over the clusters' scores.

    A cluster with a fixed effect has a mean residual of zero, so in that absorbed direction its
    rows are treated as independent.
    """

    _scores: Array  # (clusters, rank), with the small-sample adjustment
    _absorbed: Array  # (absorbed directions, rank)

    def __init__(
        self, method: str, design: Design, rows: Rows, keys: Array, read_keys: ClusterKeyReader
    ) -> None:
        self.method, self.whitener = method, design.axes.build_whitener()
        m, rank = len(rows), self.whitener.rank
        self._residual_degrees = m - rank
        self._iid_variance = 2 * design.axes.ols_half_mse / (m - rank)
        self._design, self._rows, self._read_keys = design, rows, read_keys
        multiplier_count = len(self._get_multipliers(np.empty((rank, 0)), np.empty(0)))
        sums = np.zeros((1 + multiplier_count, rank, len(keys)))
        sizes, weight_sums, residual_sums = np.zeros((3, len(keys)))
        for block_slice in iter_block_slices(m, rank):
            codes = np.searchsorted(keys, read_keys(block_slice))
            order = np.argsort(codes, kind="stable")
            indices, starts, counts = np.unique(codes[order], return_index=True, return_counts=True)
            block = rows.load_rows(block_slice).take(order)
            z, residuals = design.whiten_block(self.whitener, block)
            weights = self._normalise_weights(block)
            multipliers = [residuals, *self._get_multipliers(z, weights)]
            for accumulator, multiplier in zip(sums, multipliers, strict=True):
                accumulator[:, indices] += np.add.reduceat(z * multiplier, starts, axis=1)
            sizes[indices] += counts
            weight_sums[indices] += np.add.reduceat(weights, starts)
            residual_sums[indices] += np.add.reduceat(residuals, starts)
        self.between_cluster_variance = float(residual_sums**2 @ (1 / sizes)) / m
        self._adjust_scores(sums[0].T / m, sums[1:].T / m, weight_sums)

    def _normalise_weights(self, block: Rows) -> Array:
        """Return the weights of `block`, scaled to a mean of 1 over all rows."""
        if block.weights is None:
            return np.ones(len(block))
        return block.weights * (len(self._rows) / self._design.axes.statistics.total_weight)

    @abstractmethod
    def _get_multipliers(self, z: Array, weights: Array) -> Array:
        """Return the row vectors u for which `_adjust_scores` needs each cluster's Σ zu/m."""

    @abstractmethod
    def _adjust_scores(self, scores: Array, moments: Array, weight_sums: Array) -> None:
        """Set `_scores` and `_absorbed`. `moments` has shape (clusters, rank, multipliers)."""

    @abstractmethod
    def _compute_degrees(self, directions: Array) -> Array | float:
        """Compute the degrees of freedom of the sandwich for each of `directions`."""

    def compute_matrix(self, directions: Array) -> Array:
        """Compute the covariance matrix of `directions`."""
        absorbed = directions @ self._absorbed.T
        matrix = directions @ self._score_gram @ directions.T
        return matrix + self._iid_variance * absorbed @ absorbed.T

    def compute_variances(self, directions: Array) -> Variances:
        """Compute the variances. Satterthwaite's approximation combines their two parts."""
        variance = np.vecdot(directions @ self._score_gram, directions).clip(min=0)
        absorbed_weight = np.square(directions @ self._absorbed.T).sum(axis=1)
        total_variance = variance + self._iid_variance * absorbed_weight + 1e-300
        fraction = variance / total_variance
        inverse_degrees = fraction**2 / self._compute_degrees(directions)
        inverse_degrees += (1 - fraction) ** 2 / self._residual_degrees
        return Variances(total_variance, 1 / inverse_degrees)

    @cached_property
    def _score_gram(self) -> Array:
        return self._scores.T @ self._scores

    def _build_reference(self, wishart_degrees: float, contrast_count: int) -> WaldReference:
        scale, degrees_of_freedom = WaldReference.from_wishart(wishart_degrees, contrast_count)
        return WaldReference(scale, min(degrees_of_freedom, self._residual_degrees))


class CR1Covariance(ClusterCovariance):
    """CR1. As in fixest, fixed effects that are nested in the clusters count as one parameter."""

    def _get_multipliers(self, z: Array, weights: Array) -> Array:
        return np.sqrt(weights)[None]

    def _adjust_scores(self, scores: Array, moments: Array, weight_sums: Array) -> None:
        m, cluster_count = len(self._rows), len(weight_sums)
        means = moments[:, :, 0] * np.sqrt(m / weight_sums.clip(min=1e-300))[:, None]
        leverage = np.vecdot(means, means)  # of each cluster's mean
        has_fixed_effect = leverage > MIN_ABSORBED_LEVERAGE
        self._absorbed = means[has_fixed_effect]
        level_means = self._compute_nested_level_means(cluster_count)
        if len(level_means) > len(self._absorbed):
            self._absorbed = level_means
        nested_count = max(len(self._absorbed) - 1, 0)
        factor = cluster_count / (cluster_count - 1) * (m - 1)
        self._scores = scores * np.sqrt(factor / (self._residual_degrees + nested_count))
        self._mean_leverage = np.where(has_fixed_effect, 0.0, leverage)

    def _compute_nested_level_means(self, cluster_count: int) -> Array:
        """Return the whitened indicators of the fixed effects that are finer than the clusters.

        They are the levels of the largest category that is nested in the clusters. The result has
        shape (levels, rank), and no rows if there is no such category.
        """
        design, rows, rank = self._design, self._rows, self.whitener.rank
        level_counts = [len(column.levels) for column in design.feature_map.inputs]
        candidates = [j for j, count in enumerate(level_counts) if cluster_count < count <= rank]
        candidates.sort(key=level_counts.__getitem__, reverse=True)
        nested = (j for j in candidates if is_nested(rows, j, level_counts[j], self._read_keys))
        if (j := next(nested, None)) is None:
            return np.empty((0, rank))
        sums, weight_sums = np.zeros((level_counts[j], rank)), np.zeros(level_counts[j])
        for block in rows.iter_blocks(rank):
            z, _ = design.whiten_block(self.whitener, block)
            codes, weights = np.asarray(block.x[j], np.intp), self._normalise_weights(block)
            np.add.at(sums, codes, (z * np.sqrt(weights)).T)
            np.add.at(weight_sums, codes, weights)
        means = sums / np.sqrt(len(rows) * weight_sums.clip(min=1e-300))[:, None]
        return means[np.vecdot(means, means) > MIN_ABSORBED_LEVERAGE]

    def _compute_degrees(self, directions: Array) -> float:
        return len(self._scores) - 1.0

    def compute_wald_reference(self, directions: Array, variances: Variances) -> WaldReference:
        """Use Hotelling's T², and remove CR1's bias, which accumulates over many contrasts."""
        squares = (1 / variances.values) @ np.square(directions @ self._scores.T)
        count = len(directions)
        degrees_of_freedom = estimate_wishart_degrees(float(squares @ squares), count)
        reference = self._build_reference(degrees_of_freedom, count)
        bias = squares @ (self._mean_leverage / (1 - self._mean_leverage)) / count
        return reference._replace(scale=reference.scale / (1 + bias))


def is_nested(rows: Rows, input_index: int, level_count: int, read_keys: ClusterKeyReader) -> bool:
    """Return whether each level of the categorical input `input_index` is within one cluster."""
    level_keys = np.zeros(level_count, read_keys(slice(1)).dtype)
    is_seen = np.zeros(level_count, bool)
    for block_slice in iter_block_slices(len(rows), 1):
        codes = np.asarray(rows.x[input_index][block_slice]).astype(np.intp)
        keys, is_new = read_keys(block_slice), ~is_seen[codes]
        level_keys[codes[is_new]] = keys[is_new]
        is_seen[codes] = True
        if (level_keys[codes] != keys).any():
            return False
    return True


class CR2Covariance(ClusterCovariance):
    """CR2, which is unbiased for independent rows."""

    def _get_multipliers(self, z: Array, weights: Array) -> Array:
        return z

    def _adjust_scores(self, scores: Array, moments: Array, weight_sums: Array) -> None:
        self._leverage, self._eigenvectors = np.linalg.eigh(moments)
        is_estimable = self._leverage < 1 - 1e-8
        self._adjustment = is_estimable / np.sqrt(np.where(is_estimable, 1 - self._leverage, 1))
        adjusted = np.vecmat(scores, self._eigenvectors) * self._adjustment
        self._scores = np.matvec(self._eigenvectors, adjusted)
        self._absorbed = self._eigenvectors.mT[~is_estimable]

    def _project(self, directions: Array) -> tuple[Array, Array]:
        """Return the adjusted `directions` in each cluster's eigenbasis, and times its leverage."""
        adjusted = directions @ self._eigenvectors * self._adjustment[:, None, :]
        return adjusted, adjusted * self._leverage[:, None, :]

    def _compute_degrees(self, directions: Array) -> Array:
        # With independent rows the estimate is a sum of χ² variables, weighted by the eigenvalues
        # of diag(diagonal) − low_rank·low_rankᵀ.
        adjusted, weighted = self._project(directions)
        diagonal = np.vecdot(adjusted, weighted).T
        low_rank = (weighted @ self._eigenvectors.mT).transpose(1, 0, 2)
        squared_norms = (low_rank**2).sum(axis=2)
        has_few_clusters = len(self._scores) < self.whitener.rank
        gram = low_rank @ low_rank.mT if has_few_clusters else low_rank.mT @ low_rank
        trace = (diagonal - squared_norms).sum(axis=1)
        trace_of_square = (diagonal**2 - 2 * diagonal * squared_norms).sum(axis=1)
        trace_of_square += (gram**2).sum(axis=(1, 2))
        return np.clip(trace**2 / np.maximum(trace_of_square, 1e-300), 1, len(self._scores) - 1)

    def compute_wald_reference(self, directions: Array, variances: Variances) -> WaldReference:
        """Use Hotelling's T², with degrees of freedom that match the estimate's total variance."""
        adjusted, weighted = self._project(directions)
        cluster_count, count = len(adjusted), len(directions)
        # The covariances of the clusters' adjusted scores under independent rows.
        blocks = weighted @ (adjusted - weighted).mT
        if (cluster_count * count) ** 2 <= MAX_PAIR_CELLS:
            low_rank = weighted @ self._eigenvectors.mT
            pairs = -low_rank[:, None] @ low_rank.mT
            np.einsum("ggij->gij", pairs)[:] = blocks
            blocks = pairs
        total_variance = (blocks * blocks.mT).sum() + (np.linalg.trace(blocks) ** 2).sum()
        return self._build_reference(count * (count + 1) / (total_variance + 1e-100), count)


class PanelCovariance(Covariance):
    """The `clustered` covariance, allowing for shocks that are common to all clusters on a date.

    `serial` is the temporal covariance, and `rescaled` also allows for heteroskedasticity.
    """

    def __init__(
        self,
        clustered: ClusterCovariance,
        serial: Covariance,
        rescaled: Covariance,
        bins: TimeBins,
        ols_half_mse: float,
    ) -> None:
        self.method, self.whitener = clustered.method, clustered.whitener
        self._clustered, self._serial, self._rescaled = clustered, serial, rescaled
        row_counts = bins.timeline.row_counts
        self._row_count = m = row_counts.sum()
        self._bin_means = bins.feature_sums / np.sqrt(row_counts * m)
        within_squares = 2 * ols_half_mse * m - bins.residual_sums**2 @ (1 / row_counts)
        self._within_bin_variance = within_squares / max(m - len(row_counts), 1)

    def compute_matrix(self, directions: Array) -> Array:
        """Compute the covariance matrix of `directions`."""
        between = directions @ self._bin_means @ self._bin_means.T
        return self._clustered.compute_matrix(directions) + self._rescaled.compute_matrix(between)

    def compute_variances(self, directions: Array) -> Variances:
        """Compute the variance of each of `directions`."""
        clustered = self._clustered.compute_variances(directions)
        temporal = self._rescaled.compute_variances(directions)
        between_fraction = self._compute_between_fraction(directions)
        # Clustering cannot detect a common shock. A contrast that is identified by variation over
        # time keeps its temporal variance, unless the clusters differ by more than chance explains.
        is_temporal = (between_fraction > 0.5) & ~(clustered.values > 2 * temporal.values)
        # Any other contrast gains the temporal variance that clustering has not counted.
        counted = self._within_bin_variance
        counted = counted - between_fraction * self._clustered.between_cluster_variance
        serial = self._serial.compute_variances(directions).values
        shock_variance = np.maximum(serial - np.maximum(counted / self._row_count, 0), 0)
        # Heteroskedasticity scales the common shocks as it does the rest of the errors.
        shock_variance *= np.maximum(temporal.values / serial, 1)
        return Variances(
            np.where(is_temporal, temporal.values, clustered.values + shock_variance),
            np.where(is_temporal, temporal.degrees_of_freedom, clustered.degrees_of_freedom),
        )

    def compute_wald_reference(self, directions: Array, variances: Variances) -> WaldReference:
        """Use the reference of the temporal covariance if `directions` mostly compare dates."""
        is_temporal = self._compute_between_fraction(directions).mean() > 0.5
        source = self._rescaled if is_temporal else self._clustered
        return source.compute_wald_reference(directions, variances)

    def _compute_between_fraction(self, directions: Array) -> Array:
        return np.square(directions @ self._bin_means).sum(axis=1)
