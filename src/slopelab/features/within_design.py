"""The design of the features that remain when a category is eliminated."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array, Columns
from slopelab.data.rows import Rows
from slopelab.features.design import Design
from slopelab.features.levels import EliminatedTerm, LevelMeans
from slopelab.features.principal_axes import compute_principal_axes
from slopelab.features.scaling import build_standard_scaling
from slopelab.features.within_statistics import compute_within_statistics


@dataclass(frozen=True)
class WithinDesign(Design):
    """The remaining features and y, with each level's mean moved to the overall mean.

    Least squares on them has the slopes and the residuals of the fit with a dummy for each level.
    Its intercept is the weighted mean of the levels' intercepts. `separation_signs` is −1 or 1 for
    each level whose rows are left out because its intercept is −∞ or ∞.
    """

    term: EliminatedTerm
    means: LevelMeans
    separation_signs: Array | None = None

    def transform_features(self, x: Columns) -> Array:
        """Return the remaining features, centred within levels."""
        return self.means.centre_features(self.feature_map.transform(x), self.means.get_codes(x))

    def transform_response(self, block: Rows) -> Array:
        """Return y, centred within levels."""
        return self.means.centre_response(block.y, self.means.get_codes(block.x))

    def compute_absorbed_leverage(self, block: Rows) -> Array:
        """Return each row's fraction of its level's weight, minus its fraction of the total."""
        excess = self.means.inverse_fractions.take(self.means.get_codes(block.x)) - 1
        weights = 1.0 if block.weights is None else block.weights
        return excess * (weights / self.axes.statistics.total_weight)

    @property
    def absorbed_count(self) -> int:
        """The number of levels that have rows, minus 1 for the intercept."""
        return self.means.observed_count - 1

    @property
    def separated_codes(self) -> Array:
        """The levels whose intercept is infinite."""
        return np.flatnonzero([] if self.separation_signs is None else self.separation_signs)

    @property
    def rank(self) -> int:
        """The rank of the design matrix with a dummy for each level."""
        return len(self.axes.singular_values) + self.means.observed_count


def fit_within_design(term: EliminatedTerm, rows: Rows) -> WithinDesign:
    """Compute the standardised design of `rows` without `term`."""
    means, statistics = compute_within_statistics(term, rows)
    axes = compute_principal_axes(statistics, intercept=True)
    return WithinDesign(term.remaining_map, axes, build_standard_scaling(axes), term, means)
