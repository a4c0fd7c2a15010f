"""Summaries of how a fitted model's prediction depends on one input."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.features.design import Design
from slopelab.inference.coefficients import Coefficient
from slopelab.inference.effects import (
    AverageEffects,
    ContrastEvaluator,
    find_unidentified_contrasts,
)
from slopelab.inference.input_profiles import InputProfile, build_input_profiles
from slopelab.models.linear_model import LinearModel

RANKING_GRID_SIZE = 50
CURVE_GRID_SIZE = 2000
INTERACTION_GRID_SIZE = 200
MAX_INTERACTION_ROWS = 500  # over which the curve of an input in a product is averaged
MIN_TURN_FRACTION = 0.01  # of the curve's range, by which an extreme must exceed both ends
MAX_VARIANCE_INFLATION = 1000


@dataclass(frozen=True)
class CurveSummary:
    """The extremes of the mean prediction, net of any offset, over one input's training range."""

    prediction_range: Array  # the minimum and the maximum, on the scale of y
    argmin: np.generic
    argmax: np.generic
    is_constant: bool
    mean_slope: float | None  # of η; None unless the extremes are at the ends of the range
    directions: tuple[int, ...]  # the sign of the slope on each monotonic segment


def select_leading_input(
    model: LinearModel,
    table: list[Coefficient],
    profiles: list[InputProfile],
    avoided_indices: Collection[int] = (),
) -> InputProfile | None:
    """Return the input of a formula's first term, or else the one over which η varies most.

    `table` is the model's coefficient table. The inputs in `avoided_indices` are the last choice.
    Returns None if no input's effect is identified.
    """
    if model.feature_map.formula:
        return profiles[model.feature_map.terms[0].input_indices[0]]
    candidates = [profile for profile in profiles if profile.theta_indices]
    if len(profiles) > 1 and any(row.standard_error is not None for row in table):
        candidates = [
            profile
            for profile in candidates
            if any(table[index].standard_error is not None for index in profile.theta_indices)
        ]
    if not candidates:
        return None
    candidates = [item for item in candidates if item.index not in avoided_indices] or candidates
    grids = [profile.make_grid(RANKING_GRID_SIZE) for profile in profiles]
    feature_map, contributions = model.feature_map, np.zeros((len(profiles), RANKING_GRID_SIZE))
    main_effects = {
        term_slice.start: term.input_indices[0]
        for term, term_slice in zip(feature_map.terms, feature_map.term_slices, strict=True)
    }
    for term_slice, (values, dummy_indices) in feature_map.iter_term_entries(grids):
        slopes = model.slopes[term_slice][0 if dummy_indices is None else dummy_indices]
        contributions[main_effects[term_slice.start]] += slopes * values
    return max(candidates, key=lambda profile: float(np.ptp(contributions[profile.index])))


def find_nearly_collinear_inputs(design: Design) -> tuple[list[int], float]:
    """Return the inputs whose variance inflation factor is extreme, and the largest, to 2 digits.

    Each numeric input is represented by its first main effect, since the collinearity of its own
    powers and products does not make its effect uncertain. Exact collinearity is excluded.
    """
    axes, feature_map = design.axes, design.feature_map
    if axes.singular_values.min(initial=1) ** -2 < MAX_VARIANCE_INFLATION:
        return [], 1.0
    is_excluded = axes.is_constant | axes.is_collinear | feature_map.is_dummy
    features: dict[int, int] = {}
    for term, term_slice in zip(feature_map.terms, feature_map.term_slices, strict=True):
        if len(term.input_indices) == 1 and not is_excluded[term_slice].all():
            features.setdefault(term.input_indices[0], term_slice.start)
    # With nearly as many inputs as rows, every factor is large by chance.
    if not 2 <= len(features) <= axes.statistics.row_count / 2:
        return [], 1.0
    factor = axes.directions[list(features.values())] * axes.singular_values
    directions, singular_values, _ = np.linalg.svd(factor, full_matrices=False)
    inflation = ((directions / singular_values) ** 2).sum(axis=1)
    indices = np.array(list(features))[inflation > MAX_VARIANCE_INFLATION]
    return indices.tolist(), float(f"{inflation.max():.2g}")


def find_extreme_levels(
    evaluator: ContrastEvaluator, profile: InputProfile
) -> tuple[str, str] | None:
    """Return the levels with the lowest and the highest prediction, at equal other inputs.

    Returns None if the order depends on the other inputs or is not identified.
    """
    if profile.has_interaction:
        return None
    codes = np.arange(len(profile.levels), dtype=float)
    eta = _compute_grid_predictor(evaluator, profile, codes, np.zeros(1, int))[:, 0]
    if np.isnan(eta[evaluator.x[profile.index].astype(int)]).any():
        return None
    return profile.levels[np.nanargmin(eta)], profile.levels[np.nanargmax(eta)]


def summarise_curve(evaluator: ContrastEvaluator, profile: InputProfile) -> CurveSummary | None:
    """Summarise the prediction along one input, averaged over the rows' other inputs.

    Seasonal terms are removed if the trend is identified. Returns None if the input is constant or
    most of the curve is not estimable.
    """
    inverse, weights = evaluator.model.response_transform.invert_clipped, evaluator.weights
    if profile.has_interaction:
        x = profile.make_grid(INTERACTION_GRID_SIZE)
        rows = np.linspace(0, len(weights) - 1, min(len(weights), MAX_INTERACTION_ROWS)).astype(int)
        curve = inverse(_compute_grid_predictor(evaluator, profile, x, rows)) @ weights[rows]
    else:  # every row's curve has the same shape
        x = profile.make_grid(CURVE_GRID_SIZE)
        curve = _compute_grid_predictor(evaluator, profile, x, np.zeros(1, int))[:, 0]
    is_finite = np.isfinite(curve)
    if is_finite.mean() < 0.5 or not profile.range_width:
        return None
    x, curve = x[is_finite], curve[is_finite]
    height = np.ptp(curve)
    extremes = [int(curve.argmin()), int(curve.argmax())]
    has_extremes_at_ends = abs(curve[-1] - curve[0]) >= (1 - MIN_TURN_FRACTION) * height
    if has_extremes_at_ends:
        extremes = [0, -1] if curve[0] < curve[-1] else [-1, 0]
    eta = _compute_grid_predictor(evaluator, profile, x[extremes], np.arange(len(weights)))
    if not np.isfinite(eta).all():
        return None
    mean_slope = None
    if has_extremes_at_ends and (x[[0, -1]] == profile.bounds).all():
        sign = 1 if extremes[0] == 0 else -1
        mean_slope = float(sign * (eta[1] - eta[0]) @ weights / profile.range_width)
    steps = np.diff(curve)
    signs = np.sign(steps[np.abs(steps) > 1e-9 * height]).astype(int)
    directions = tuple(signs[np.diff(signs, prepend=0) != 0].tolist())
    argmin, argmax = x[extremes]
    return CurveSummary(inverse(eta) @ weights, argmin, argmax, not height, mean_slope, directions)


def _compute_grid_predictor(
    evaluator: ContrastEvaluator, profile: InputProfile, values: Array, row_indices: Array
) -> Array:
    """Return η net of offsets and seasons, of shape (values, rows), or NaN if it is inestimable."""
    model = evaluator.model
    model = replace(model, feature_map=replace(model.feature_map, offset_terms=()))
    x = [np.tile(column[row_indices], len(values)) for column in evaluator.x]
    x[profile.index] = values.repeat(len(row_indices))
    eta = np.where(model.find_inestimable_rows(x), np.nan, model.compute_linear_predictor(x))
    eta = eta.reshape(len(values), len(row_indices))
    if profile.waves and profile.is_trend_identified:
        waves = np.array(list(profile.input.encode(values).waves.values()))
        eta -= (model.theta[profile.theta_indices][-len(waves) :] @ waves)[:, None]
    return eta


def compute_secant_slope(model: LinearModel, input_name: str) -> AverageEffects | None:
    """Compute the slope of η between the ends of an input's training range.

    The other inputs are at the middle of their ranges. Returns None if the input has no trend, or
    if the slope is not identified.
    """
    profiles = build_input_profiles(model)
    profile = next(profile for profile in profiles if profile.input.name == input_name)
    if not (profile.range_width and profile.trends):
        return None
    features = model.feature_map.transform(_build_slice_inputs(profiles, profile, profile.bounds))
    gradient = np.diff(features)[:, 0] / profile.range_width
    if profile.waves:  # the seasonal phase at the two ends is not part of the trend
        gradient[np.array(profile.theta_indices[-len(profile.waves) :], int) - 1] = 0
    slope = float(model.slopes @ gradient)
    gradients = np.append(0, gradient)[None]
    if find_unidentified_contrasts(model, gradients)[0]:
        return None
    return AverageEffects([input_name], np.array([slope]), gradients)


def _build_slice_inputs(
    profiles: list[InputProfile], varied: InputProfile, values: Array
) -> list[Array]:
    """Return input columns with `values` for one input and the midrange for every other."""
    return [
        values if profile is varied else profile.make_grid(3)[1].repeat(len(values))
        for profile in profiles
    ]
