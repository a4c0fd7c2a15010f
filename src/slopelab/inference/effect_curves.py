"""Predictions along each input, averaged over the training rows' other inputs.

The inputs that are linked to it by interactions are not averaged: each either distinguishes the
curves or is fixed at a reference value. Every row's η is then the same curve plus a constant.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slopelab.data.arrays import Array, Columns, is_datetime, take_rows
from slopelab.data.blocks import iter_block_slices
from slopelab.data.rows import Rows, count_rows
from slopelab.errors import SlopelabError
from slopelab.features.principal_axes import compute_column_norms
from slopelab.features.terms import Term
from slopelab.inference.level_curves import LevelPredictionAverager
from slopelab.models.intervals.student_t import compute_t_critical_value
from slopelab.models.linear_model import LinearModel

MAX_SAMPLE_ROWS = 20_000
MAX_SAMPLE_CELLS = 2 * 10**6
MIN_SAMPLE_ROWS = 200
MAX_SCANNED_INPUTS = 1000
MAX_PLOTTED_INPUTS = 24
MAX_CURVES = 12  # for one input
MAX_LEVELS = 1000  # of one input; the most frequent are kept
GRID_SIZE = 80
DATE_GRID_SIZE = 1500  # resolves seasonal cycles
RANKING_QUANTILES = 0.0, 0.5, 1.0  # the inner quantiles of a sparse input are all 0
MODERATOR_QUANTILES = 0.1, 0.5, 0.9

type Assignment = Mapping[int, Any]  # input index -> value, or array of values


@dataclass(frozen=True)
class EffectCurve:
    """Predictions and 95% confidence bounds for one value of the moderators.

    Inestimable predictions and unavailable bounds are NaN.
    """

    moderator_values: Assignment
    predicted: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class InputEffect:
    """The curves of one input, evaluated on `grid`.

    `is_discrete` is true for a categorical or two-valued input. `omitted_curve_count` is the
    number of observed combinations of the moderators' levels beyond `MAX_CURVES`.
    `fixed_values` has the linked inputs that are not moderators.
    """

    input_index: int
    is_discrete: bool
    grid: Array
    curves: list[EffectCurve]
    omitted_curve_count: int
    fixed_values: Assignment


@dataclass(frozen=True)
class EffectCurves:
    """The effect curves of a model.

    Attributes
    ----------
    effects : list of InputEffect
        In input order, or by decreasing range of η if there are more than `MAX_PLOTTED_INPUTS`.
    sample : Rows
        Evenly spaced training rows, with y on the scale of the curves.
    exposure_indices : list of int
        The inputs of an offset under a log link. If there are any, curves and y are rates.
    input_count : int
        The number of inputs that the terms use, including those without curves.
    """

    effects: list[InputEffect]
    sample: Rows
    exposure_indices: list[int]
    input_count: int


class PredictionAverager:
    """Averages the predictions of `model` over the inputs of the rows in `sample`."""

    def __init__(self, model: LinearModel, sample: Rows, reference: Sequence[Any]) -> None:
        self.model, self.reference = model, reference
        feature_map = model.feature_map
        rows = sample.sample_evenly(max(MAX_SAMPLE_CELLS // len(model.theta), MIN_SAMPLE_ROWS))
        weights = np.ones(len(rows)) if rows.weights is None else np.asarray(rows.weights)
        self._weights = weights / weights.sum(dtype=float)
        x = build_inputs(reference, {}, 1)
        # Each row's difference from the reference row, in its features and in its offset.
        self._features = feature_map.transform(rows.x) - feature_map.transform(x)
        offsets = feature_map.compute_offset(rows.x) - feature_map.compute_offset(x)
        self._offsets = np.broadcast_to(offsets, len(rows))
        if model.response_transform.is_identity:  # the mean row has the mean prediction
            self._features = (self._features @ self._weights)[:, None]
            self._offsets, self._weights = self._offsets[None] @ self._weights, np.ones(1)

    def build_function(self, fixed_inputs: set[int]) -> Callable[[Columns], Array]:
        """Return a function that gives the mean prediction and its 95% bounds for rows `x`.

        It takes `fixed_inputs` from `x`, in which every other input must have its reference value.
        The result has shape (3, n_rows), with NaN for what is not identified.
        """
        feature_map = self.model.feature_map
        is_averaged = np.ones(len(self._features), bool)
        for term, term_slice in zip(feature_map.terms, feature_map.term_slices, strict=True):
            is_averaged[term_slice] = fixed_inputs.isdisjoint(term.input_indices)
        shifts = (self.model.slopes * is_averaged) @ self._features
        if fixed_inputs.isdisjoint(find_term_inputs(feature_map.offset_terms)):
            shifts += self._offsets

        def compute_means(x: Columns) -> Array:
            blocks = iter_block_slices(count_rows(x), len(shifts) + len(is_averaged))
            return np.hstack(
                [self._average(take_rows(x, block), shifts, is_averaged) for block in blocks]
            )

        return compute_means

    @np.errstate(all="ignore")
    def _average(self, x: Columns, shifts: Array, is_averaged: Array) -> Array:
        """Average one block. The bounds are the delta method's, on the scale of the link."""
        model, link = self.model, self.model.response_transform.link
        eta = model.compute_linear_predictor(x)[:, None] + shifts
        mean = link.inverse(eta) @ self._weights
        derivatives = (link.inverse_derivative(eta) + 1e-300) * self._weights
        total = derivatives.sum(axis=1)
        # The gradient of the mean is `total` times these features.
        features = model.feature_map.transform(x)
        features = features + is_averaged[:, None] * (self._features @ derivatives.T / total)
        centre = link.link(mean)
        centre = np.where(np.isfinite(centre), centre, eta @ self._weights)  # if the mean rounds
        half_width = _compute_half_width(model, features)
        half_width = half_width * total / (link.inverse_derivative(centre) + 1e-300)
        mean[model.find_inestimable_rows(x)] = np.nan
        if null_space := model.uncertainty.null_space:
            is_unbounded = null_space.find_inestimable_rows(features)
            (half_width if model.is_penalised else mean)[is_unbounded] = np.nan
        return np.array(
            [mean, link.inverse(centre - half_width), link.inverse(centre + half_width)]
        )


def _compute_half_width(model: LinearModel, features: Array) -> Array:
    """Return the half-width of η's 95% interval at `features`, of shape (n_features, n_rows)."""
    uncertainty = model.uncertainty
    if model.explain_missing_mean_interval():
        return np.full(features.shape[1], np.nan)
    distribution = uncertainty.predictive_distribution
    if distribution and model.predicts_probability and not uncertainty.covariance:
        norms = compute_column_norms(uncertainty.whitener.transform(features))
        return compute_t_critical_value(np.inf, 0.95) * norms / np.sqrt(distribution.precision)
    return uncertainty.compute_mean_half_width(features, 0.95)


def compute_effect_curves(model: LinearModel, train: Rows) -> EffectCurves:
    """Compute the curves of at most `MAX_PLOTTED_INPUTS` inputs, omitting unidentified ones."""
    sample = sample_training_rows(model, train)
    feature_map = model.feature_map
    input_indices = find_term_inputs(feature_map.terms)
    if not input_indices:
        return EffectCurves([], sample, [], 0)
    exposure_indices = _find_exposure_inputs(model, sample)
    if exposure_indices:
        sample = replace(sample, y=sample.y / np.exp(feature_map.compute_offset(sample.x)))
        model = replace(model, feature_map=replace(feature_map, offset_terms=()))
    reference = find_reference_row(model, sample)
    selected = input_indices
    if len(selected) > MAX_PLOTTED_INPUTS:
        selected = _rank_inputs(model, sample, reference, selected[:MAX_SCANNED_INPUTS])
    averager_class = LevelPredictionAverager if model.level_block else PredictionAverager
    averager = averager_class(model, sample, reference)
    effects = [_compute_input_effect(averager, sample, j) for j in selected[:MAX_PLOTTED_INPUTS]]
    return EffectCurves(
        [effect for effect in effects if _is_identified(effect)],
        sample,
        exposure_indices,
        len(input_indices),
    )


def sample_training_rows(model: LinearModel, train: Rows) -> Rows:
    """Load evenly spaced rows, at most `MAX_SAMPLE_ROWS` and fewer for a model of many inputs."""
    row_count = MAX_SAMPLE_CELLS // max(len(model.inputs), 1)
    return train.sample_evenly(min(max(row_count, MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS))


def find_term_inputs(terms: Sequence[Term]) -> list[int]:
    """Return the sorted indices of the inputs that `terms` depend on."""
    return sorted({j for term in terms for j in term.input_indices})


def find_reference_row(model: LinearModel, sample: Rows) -> list[Any]:
    """Return each input's median, or mode for a category.

    If that combination is inestimable or undefined, return the row of `sample` with the median η.
    """
    columns = [np.asarray(column) for column in sample.x]
    reference = [
        count_combinations([column])[0][0, 0] if spec.levels else _get_quantiles(column, [0.5])[0]
        for spec, column in zip(model.inputs, columns, strict=True)
    ]
    if columns and np.isnan(predict_where_defined(model, build_inputs(reference, {}, 1))[0]):
        row_index = np.argsort(model.compute_linear_predictor(sample.x))[len(sample) // 2]
        return [column[row_index] for column in columns]
    return reference


def count_combinations(columns: Sequence[Array]) -> tuple[Array, Array]:
    """Return the distinct rows of `columns` and their counts, by decreasing count."""
    combinations, counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return combinations[order], counts[order]


def build_inputs(reference: Sequence[Any], assignment: Assignment, row_count: int) -> list[Array]:
    """Return `row_count` copies of `reference` as columns, with `assignment` overriding it."""
    return [np.full(row_count, assignment.get(j, value)) for j, value in enumerate(reference)]


def predict_where_defined(model: LinearModel, x: Columns) -> Array:
    """Return the predictions, with NaN for a row that is outside a term's domain."""
    return _evaluate_where_defined(model.predict, x, ())


def _evaluate_where_defined(
    function: Callable[[Columns], Any], x: Columns, leading_shape: tuple[int, ...]
) -> Array:
    """Return `function(x)`, of shape (*leading_shape, n_rows), with NaN for rows that it rejects.

    A term such as log(a − b) is defined on the training rows but not on every combination of
    their values. Bisection isolates those rows.
    """
    row_count = count_rows(x)
    try:
        return np.array(function(x))
    except SlopelabError:
        if row_count == 1:
            return np.full((*leading_shape, 1), np.nan)
    halves = slice(row_count // 2), slice(row_count // 2, None)
    blocks = [
        _evaluate_where_defined(function, take_rows(x, half), leading_shape) for half in halves
    ]
    return np.concatenate(blocks, axis=-1)


@np.errstate(all="ignore")
def _find_exposure_inputs(model: LinearModel, sample: Rows) -> list[int]:
    """Return the offset's inputs if the prediction is proportional to their product, else []."""
    feature_map = model.feature_map
    indices = find_term_inputs(feature_map.offset_terms)
    if not indices or model.response_transform.name != "log":
        return []
    if set(indices) & set(find_term_inputs(feature_map.terms)):
        return []
    log_exposure = np.log(np.array([sample.x[j] for j in indices], float)).sum(axis=0)
    return indices if np.allclose(feature_map.compute_offset(sample.x), log_exposure) else []


def _get_quantiles(column: Array, probabilities: Sequence[float]) -> Array:
    """Return order statistics, which are observed values and are defined for dates."""
    return np.sort(column)[(np.array(probabilities) * (len(column) - 1)).round().astype(int)]


def _rank_inputs(
    model: LinearModel, sample: Rows, reference: Sequence[Any], input_indices: list[int]
) -> list[int]:
    """Sort `input_indices` by decreasing range of η over each input's `RANKING_QUANTILES`."""
    point_count = len(RANKING_QUANTILES)
    columns = build_inputs(reference, {}, point_count * len(input_indices))
    for position, j in enumerate(input_indices):
        block = slice(position * point_count, (position + 1) * point_count)
        columns[j][block] = _get_quantiles(np.asarray(sample.x[j]), RANKING_QUANTILES)
    eta = _evaluate_where_defined(model.compute_linear_predictor, columns, ())
    eta = eta.reshape(-1, point_count)
    ranges = np.fmax.reduce(eta, axis=1) - np.fmin.reduce(eta, axis=1)
    return [input_indices[position] for position in np.argsort(-ranges, kind="stable")]


def _compute_input_effect(
    averager: PredictionAverager | LevelPredictionAverager, sample: Rows, input_index: int
) -> InputEffect:
    model, reference = averager.model, averager.reference
    grid, is_discrete = _make_grid(model, sample, input_index)
    assignments, omitted_count = _select_moderator_values(model, sample, input_index)
    moderator_columns = {
        j: np.repeat([assignment[j] for assignment in assignments], len(grid))
        for j in assignments[0]
    }
    varied_columns = moderator_columns | {input_index: np.tile(grid, len(assignments))}
    x = build_inputs(reference, varied_columns, len(grid) * len(assignments))
    linked = _find_linked_inputs(model, input_index)
    values = _evaluate_where_defined(averager.build_function(linked), x, (3,))
    values[:, np.isnan(values[0])] = np.nan
    values[~np.isfinite(values)] = np.nan
    blocks = np.split(values, len(assignments), axis=1)
    curves = [
        EffectCurve(assignment, *block)
        for assignment, block in zip(assignments, blocks, strict=True)
    ]
    fixed_values = {j: reference[j] for j in sorted(linked - varied_columns.keys())}
    return InputEffect(input_index, is_discrete, grid, curves, omitted_count, fixed_values)


def _find_linked_inputs(model: LinearModel, input_index: int) -> set[int]:
    """Return the input and all that a chain of shared terms, or the offset, connects to it."""
    feature_map = model.feature_map
    groups = [term.input_indices for term in feature_map.terms if len(term.input_indices) > 1]
    groups.append(tuple(find_term_inputs(feature_map.offset_terms)))
    linked = {input_index}
    while added := {j for group in groups if not linked.isdisjoint(group) for j in group} - linked:
        linked |= added
    return linked


def _make_grid(model: LinearModel, sample: Rows, input_index: int) -> tuple[Array, bool]:
    """Return sorted values that span the input's training range, and whether it is discrete."""
    column = np.asarray(sample.x[input_index])
    if levels := model.inputs[input_index].levels:
        counts = np.bincount(column.astype(int), minlength=len(levels))
        return np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS]).astype(column.dtype), True
    bounds = model.input_ranges[input_index].to_array(is_datetime(column))
    values = np.union1d(column, bounds.astype(column.dtype))
    if is_datetime(column):
        probabilities = np.linspace(0, 1, min(len(values), DATE_GRID_SIZE)).tolist()
        return _get_quantiles(values, probabilities), False
    if len(values) <= 2:
        return values, True
    if np.ptp(values) < min(GRID_SIZE, 2 * len(values)) and not (values % 1).any():
        return values.astype(float), False  # a small count has no values between its integers
    # Quantiles resolve a skewed input's dense region, and the even grid resolves its tail.
    quantiles = _get_quantiles(column, np.linspace(0, 1, GRID_SIZE // 4).tolist())
    return np.union1d(np.linspace(bounds[0], bounds[1], GRID_SIZE), quantiles), False


def _select_moderator_values(
    model: LinearModel, sample: Rows, input_index: int
) -> tuple[list[dict[int, Any]], int]:
    """Return one assignment of the interacting inputs per curve, and the number omitted.

    Categorical moderators take their observed combinations. Without any, the first numeric
    moderator takes its `MODERATOR_QUANTILES`, or both of its values if it has two.
    """
    moderators = sorted(model.feature_map.get_interacting_inputs(input_index))
    if categorical := [j for j in moderators if model.inputs[j].levels]:
        combinations = count_combinations([np.asarray(sample.x[j]) for j in categorical])[0]
        selected = sorted(combinations[:MAX_CURVES].tolist())
        assignments = [dict(zip(categorical, codes, strict=True)) for codes in selected]
        return assignments, len(combinations) - len(selected)
    if not moderators:
        return [{}], 0
    column = np.asarray(sample.x[moderators[0]])
    values = np.unique(column)
    if len(values) > len(MODERATOR_QUANTILES):
        values = np.unique(_get_quantiles(column, MODERATOR_QUANTILES))
    return [{moderators[0]: value} for value in values], 0


def _is_identified(effect: InputEffect) -> bool:
    """Return whether two points of a curve are estimable; the reference row alone always is."""
    return any(np.isfinite(curve.predicted).sum() > 1 for curve in effect.curves)
