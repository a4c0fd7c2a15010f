"""The within transformation, which eliminates a category with many levels from a design.

The levels' block of the Hessian is diagonal. Its Schur complement is the Hessian of the other
features after their level means are subtracted (the Frisch–Waugh–Lovell theorem).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array, Columns
from slopelab.features.feature_map import FeatureMap
from slopelab.features.terms import InputColumn, Term

MIN_ELIMINATED_LEVELS = 101  # with fewer, dense algebra is fast


@dataclass(frozen=True)
class LevelMeans:
    """The weighted means of the remaining features, and then of y, in each level.

    Attributes
    ----------
    input_index : int
        The categorical input.
    weight_fractions : ndarray of shape (n_levels,)
        Each level's fraction of the total weight, which is 0 for a level without rows.
    centre : ndarray of shape (n_features + 1,)
        The means over all rows.
    deviations : ndarray of shape (n_features + 1, n_levels)
        The level means minus `centre`.
    tolerances : ndarray of shape (n_features + 1,)
        The rounding error of a variable that is constant within levels, and 0 for any other.
    """

    input_index: int
    weight_fractions: Array
    centre: Array
    deviations: Array
    tolerances: Array

    @cached_property
    def observed_count(self) -> int:
        """The number of levels that have rows."""
        return int(np.count_nonzero(self.weight_fractions))

    @cached_property
    def inverse_fractions(self) -> Array:
        """1 / `weight_fractions`, with 0 for a level without rows."""
        fractions = self.weight_fractions
        return np.reciprocal(fractions, out=np.zeros(len(fractions)), where=fractions > 0)

    def get_codes(self, x: Columns) -> Array:
        """Return the level of each row of `x`, as an index."""
        return np.asarray(x[self.input_index]).astype(np.intp, copy=False)

    def centre_features(self, features: Array, codes: Array) -> Array:
        """Move each level's mean of `features`, of shape (n_features, n_rows), to `centre`."""
        return self._centre_variables(features, codes, slice(-1))

    def centre_response(self, y: Array, codes: Array) -> Array:
        """Move each level's mean of `y` to `centre`."""
        return self._centre_variables(y[None], codes, slice(-1, None))[0]

    def _centre_variables(self, values: Array, codes: Array, variables: slice) -> Array:
        centred = self.deviations[variables].take(codes, axis=1)
        np.subtract(values, centred, out=centred)
        centre, tolerances = self.centre[variables], self.tolerances[variables]
        for j in np.flatnonzero(tolerances):
            centred[j, np.abs(centred[j] - centre[j]) <= tolerances[j]] = centre[j]
        return centred


@dataclass(frozen=True)
class EliminatedTerm:
    """The main effect of a category, at `term_index` among the terms of `feature_map`."""

    feature_map: FeatureMap
    term_index: int

    @property
    def input_index(self) -> int:
        """The index of the categorical input."""
        return self.feature_map.terms[self.term_index].factors[0].input_index

    @property
    def input(self) -> InputColumn:
        """The categorical input."""
        return self.feature_map.inputs[self.input_index]

    @property
    def reference(self) -> int | None:
        """The code of the level that has no dummy. None if the dummies replace the intercept."""
        return self.feature_map.terms[self.term_index].factors[0].reference

    @property
    def base_code(self) -> int:
        """The level from which effects are measured: the reference, or else the first."""
        return self.reference or 0

    @property
    def feature_slice(self) -> slice:
        """The term's features."""
        return self.feature_map.term_slices[self.term_index]

    @cached_property
    def dummy_codes(self) -> Array:
        """The level code of each of the term's features."""
        codes = np.arange(len(self.input.levels))
        return codes if self.reference is None else np.delete(codes, self.reference)

    @cached_property
    def remaining_map(self) -> FeatureMap:
        """The feature map of the other terms."""
        indices = [k for k in range(len(self.feature_map.terms)) if k != self.term_index]
        return self.feature_map.select_terms(indices)

    def with_reference(self, code: int) -> EliminatedTerm:
        """Return the term with the reference level `code`."""
        feature_map, k, features = self.feature_map, self.term_index, self.feature_slice
        factor = replace(feature_map.terms[k].factors[0], reference=code)
        terms = (*feature_map.terms[:k], Term((factor,)), *feature_map.terms[k + 1 :])
        names = list(feature_map.feature_names)
        names[features] = factor.format_dummy_names(self.input)
        return EliminatedTerm(replace(feature_map, terms=terms, feature_names=tuple(names)), k)

    def merge_features(self, remaining: Array, dummies: Array) -> Array:
        """Arrange values of the `remaining` features and the `dummies` along the last axis."""
        start = self.feature_slice.start
        return np.concatenate([remaining[..., :start], dummies, remaining[..., start:]], axis=-1)

    def split_features(self, values: Array) -> tuple[Array, Array]:
        """Return the `values` of the remaining features and of the dummies, on the last axis."""
        features = self.feature_slice
        remaining = [values[..., : features.start], values[..., features.stop :]]
        return np.concatenate(remaining, axis=-1), values[..., features]


def find_eliminable_term(
    feature_map: FeatureMap, has_intercept: bool, min_levels: int = MIN_ELIMINATED_LEVELS
) -> EliminatedTerm | None:
    """Return the largest category that has at least `min_levels` and occurs in no interaction.

    Its dummies, with the intercept if there is one, must give each level an intercept of its own.
    """
    level_counts = {}
    for k, term in enumerate(feature_map.terms):
        factor = term.factors[0]
        level_count = len(feature_map.inputs[factor.input_index].levels)
        if (
            level_count >= min_levels
            and len(term.factors) == 1
            and len(feature_map.get_input_factors(factor.input_index)) == 1
            and has_intercept == (factor.reference is not None)
        ):
            level_counts[k] = level_count
    if not level_counts:
        return None
    return EliminatedTerm(feature_map, max(level_counts, key=level_counts.__getitem__))
