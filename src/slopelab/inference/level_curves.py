"""Average predictions, for effect curves, of a model with an eliminated category."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from slopelab.data.arrays import Array, Columns, take_rows
from slopelab.data.blocks import iter_slices
from slopelab.data.rows import Rows, count_rows
from slopelab.models.intervals.quantiles import interpolate_t_quantiles
from slopelab.models.linear_model import LinearModel

MAX_SAMPLE_CELLS = 2 * 10**6
MAX_BLOCK_CELLS = 10**6
MIN_SAMPLE_ROWS = 1000


class LevelPredictionAverager:
    """The `PredictionAverager` that represents each row's level by its code, not by dummies."""

    def __init__(self, model: LinearModel, sample: Rows, reference: Sequence[Any]) -> None:
        assert model.level_block
        self.model, self.reference, self._block = model, reference, model.level_block
        means, feature_map = self._block.means, model.uncertainty_map
        rows = sample.sample_evenly(max(MAX_SAMPLE_CELLS // len(means.centre), MIN_SAMPLE_ROWS))
        weights = np.ones(len(rows)) if rows.weights is None else np.asarray(rows.weights)
        self._weights = weights / weights.sum(dtype=float)
        self._codes = means.get_codes(rows.x)
        self._features = feature_map.transform(rows.x) - means.centre[:-1, None]
        self._offsets = feature_map.compute_offset(rows.x)
        assert model.eliminated_term
        self._slopes, _ = model.eliminated_term.split_features(model.slopes)
        shift, _ = model.eliminated_term.split_features(model.scaling.shift)
        self._intercepts = model.level_intercepts + self._slopes @ (means.centre[:-1] - shift)

    def build_function(self, fixed_inputs: set[int]) -> Callable[[Columns], Array]:
        """Return a function that gives the mean prediction and its 95% bounds for rows `x`.

        It takes `fixed_inputs` from `x`. The result has shape (3, n_rows), with NaN for what is not
        identified.
        """
        average = partial(self._average, fixed_inputs)
        block_length = max(MAX_BLOCK_CELLS // len(self._weights), 1)
        return lambda x: np.hstack(
            [average(take_rows(x, block)) for block in iter_slices(count_rows(x), block_length)]
        )

    @np.errstate(all="ignore")
    def _average(self, fixed_inputs: set[int], x: Columns) -> Array:
        """Average one block. The bounds are the delta method's, on the scale of the link."""
        feature_map, means = self.model.uncertainty_map, self._block.means
        link, is_level_fixed = self.model.response_transform.link, means.input_index in fixed_inputs
        is_averaged = np.ones((len(self._features), 1), bool)
        for term, term_slice in zip(feature_map.terms, feature_map.term_slices, strict=True):
            is_averaged[term_slice] = fixed_inputs.isdisjoint(term.input_indices)
        codes, averaged = means.get_codes(x), self._features * is_averaged
        fixed = (feature_map.transform(x) - means.centre[:-1, None]) * ~is_averaged
        own_eta, sample_eta = self._slopes @ fixed, self._slopes @ averaged
        if any(fixed_inputs.intersection(term.input_indices) for term in feature_map.offset_terms):
            own_eta += feature_map.compute_offset(x)
        else:
            sample_eta += self._offsets
        if is_level_fixed:
            own_eta += self._intercepts[codes]
        else:
            sample_eta += self._intercepts[self._codes]

        eta = own_eta[:, None] + sample_eta
        mean = link.inverse(eta) @ self._weights
        derivatives = (link.inverse_derivative(eta) + 1e-300) * self._weights
        total = derivatives.sum(axis=1)
        fractions = derivatives / total[:, None]
        directions = fixed + averaged @ fractions.T
        if is_level_fixed:
            directions -= means.deviations[:-1, codes]
            mean[self._block.find_unseen_levels(codes)] = np.nan
        else:
            directions -= means.deviations[:-1, self._codes] @ fractions.T
        directions[np.abs(directions) <= means.tolerances[:-1, None]] = 0.0
        if null_space := self.model.uncertainty.null_space:
            is_changed = directions[null_space.standard_deviation == 0].any(axis=0)
            features = directions + means.centre[:-1, None]
            mean[is_changed | null_space.find_inestimable_rows(features)] = np.nan

        centre = link.link(mean)
        centre = np.where(np.isfinite(centre), centre, eta @ self._weights)  # if the mean rounds
        if not self._block.covariance:
            half_width = np.full(len(mean), np.nan)
        elif is_level_fixed:
            features = directions + means.centre[:-1, None]
            half_width = self._block.compute_mean_half_width(
                self.model.uncertainty, x, features, 0.95
            )
            half_width[means.weight_fractions[codes] == 0] = np.nan
        else:
            half_width = self._compute_averaged_half_width(fractions, directions)
        half_width = half_width * total / (link.inverse_derivative(centre) + 1e-300)
        bounds = link.inverse(centre - half_width), link.inverse(centre + half_width)
        return np.array([mean, *bounds])

    def _compute_averaged_half_width(self, fractions: Array, directions: Array) -> Array:
        """Return the half-width of η averaged over the sample's levels with these `fractions`."""
        levels, slopes = self._block.covariance, self.model.uncertainty.covariance
        assert levels and slopes
        order = np.argsort(self._codes, kind="stable")
        codes, starts = np.unique(self._codes[order], return_index=True)
        weights = np.add.reduceat(fractions[:, order], starts, axis=1)
        errors, degrees_of_freedom = slopes.compute_eta_errors(directions + slopes.mean[:, None])
        level_variances = np.maximum(weights**2 @ levels.variances[codes], levels.mean_variance)
        variances = errors**2 + level_variances
        if levels.slope_covariances is not None:
            covariances = levels.slope_covariances[:, codes] @ weights.T
            variances += 2 * (covariances * directions).sum(axis=0)
        quantiles = interpolate_t_quantiles(degrees_of_freedom, 0.95)
        return quantiles * np.sqrt(variances.clip(min=0))
