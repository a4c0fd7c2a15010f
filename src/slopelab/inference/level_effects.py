"""The average effect of every eliminated level on the prediction, in time linear in their number.

With F(α) the mean prediction if every row had the intercept α, a level's effect is F(αₗ) − F(αᵣ).
"""

from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_slices
from slopelab.data.rows import Rows
from slopelab.models.level_block import LevelContrasts, find_unidentified_directions
from slopelab.models.linear_model import LinearModel

MAX_SAMPLE_ROWS = 20_000
MAX_SAMPLE_CELLS = 2 * 10**6
GRID_SIZE = 400  # with more distinct intercepts, F is interpolated by a cubic spline
GRID_BLOCK_SIZE = 16


class LevelEffects(NamedTuple):
    """The effects, which are NaN where unidentified, with their gradients."""

    names: list[str]
    estimates: Array
    gradients: LevelContrasts


@np.errstate(over="ignore", invalid="ignore")
def compute_level_effects(model: LinearModel, rows: Rows) -> LevelEffects:
    """Compute the effect of each level of `model.eliminated_term`, from the reference."""
    term, block = model.eliminated_term, model.level_block
    assert term and block
    intercepts, reference = model.level_intercepts, term.base_code
    is_observed = block.means.weight_fractions > 0
    moments = np.zeros((len(block.means.centre) + 1, len(intercepts)))
    if model.response_transform.is_identity:
        moments[0], moments[1] = intercepts, 1.0
    else:
        sample_size = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_CELLS // len(moments), 1000))
        sample = rows.sample_evenly(sample_size)
        for mask in (is_observed, ~is_observed):  # a separated level would stretch the grid
            moments[:, mask] = _interpolate_moments(model, sample, intercepts[mask])
    predictions, derivatives = moments[:2]
    directions = moments[2:] - derivatives * block.means.deviations[:-1]

    codes = np.delete(np.arange(len(intercepts)), reference)
    gradients = LevelContrasts(
        codes,
        derivatives[codes],
        np.full(len(codes), -derivatives[reference]),
        directions[:, codes] - directions[:, [reference]],
    )
    differences = block.means.deviations[:-1, codes] - block.means.deviations[:-1, [reference]]
    is_unidentified = find_unidentified_directions(
        block.means, model.uncertainty.null_space, differences.T
    )
    is_unidentified |= block.find_unseen_levels(codes) | ~is_observed[reference]
    names = [f"{term.input.name}={term.input.levels[code]}" for code in codes.tolist()]
    estimates = np.where(is_unidentified, np.nan, predictions[codes] - predictions[reference])
    return LevelEffects(names, estimates, gradients)


def _interpolate_moments(model: LinearModel, sample: Rows, intercepts: Array) -> Array:
    distinct, indices = np.unique(intercepts, return_inverse=True)
    if len(distinct) <= GRID_SIZE:
        return _compute_moments(model, sample, distinct)[:, indices]
    from scipy.interpolate import CubicSpline

    grid = np.linspace(distinct[0], distinct[-1], GRID_SIZE)
    moments = np.nan_to_num(_compute_moments(model, sample, grid))
    return np.asarray(CubicSpline(grid, moments, axis=1)(intercepts))


def _compute_moments(model: LinearModel, sample: Rows, intercepts: Array) -> Array:
    """Return F, F′ and the gradient of F in the centred features' slopes, at each intercept."""
    term, block, transform = model.eliminated_term, model.level_block, model.response_transform
    assert term and block
    own_intercepts = model.level_intercepts[block.means.get_codes(sample.x)]
    scores = model.compute_linear_predictor(sample.x) - own_intercepts
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    weights = weights / weights.sum()
    features = term.remaining_map.transform(sample.x) - block.means.centre[:-1, None]
    weighted_features = np.vstack([weights, features * weights])
    moments = np.empty((len(weighted_features) + 1, len(intercepts)))
    for columns in iter_slices(len(intercepts), GRID_BLOCK_SIZE):
        eta = intercepts[columns, None] + scores
        moments[0, columns] = transform.inverse(eta) @ weights
        moments[1:, columns] = weighted_features @ transform.link.inverse_derivative(eta).T
    return moments
