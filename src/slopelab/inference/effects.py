"""Average effects: contrasts of a model's predictions, averaged over the training rows.

A contrast depends only on the fitted function, and not on how its terms are coded. Its gradient
with respect to the coefficients gives its delta-method standard error, and shows whether the
training rows identify it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from slopelab.data.arrays import ONE_DAY, Array
from slopelab.data.batch import require_unbatched
from slopelab.data.rows import Rows
from slopelab.errors import SlopelabError
from slopelab.features.feature_map import FeatureMap
from slopelab.inference.coefficients import Coefficient
from slopelab.models.level_block import find_unidentified_split_contrasts
from slopelab.models.linear_model import LinearModel

MAX_SAMPLE_CELLS = 2 * 10**6
MIN_SAMPLE_ROWS = 1000
MAX_SCANNED_INPUTS = 1000
MAX_STORED_EFFECTS = 40
MAX_LISTED_LEVELS = 9
RELATIVE_STEP = 1e-5  # of the central differences


class InputContrast(NamedTuple):
    """Two counterfactual columns for one input, and the distance between them."""

    name: str
    input_index: int
    before: Array
    after: Array
    step_size: Array | float = 1.0


@dataclass(frozen=True)
class AverageEffects:
    """Average effects, with their gradients with respect to the coefficients."""

    names: list[str]
    estimates: Array  # NaN where the effect is not identified
    gradients: Array  # (effects, 1 + features)
    link_gradients: Array | None = None  # of the effects on η; None if equal to `gradients`


class FeatureBlocks(NamedTuple):
    """Features as the dense and the sparse block of `FeatureMap.transform_split`."""

    dense: Array
    sparse: Any | None
    is_dense: Array

    @staticmethod
    def from_columns(feature_map: FeatureMap, x: list[Array]) -> FeatureBlocks:
        """Compute the features of `x`. The sparse block is None unless there are many dummies."""
        if feature_map.is_sparse(x):
            return FeatureBlocks(*feature_map.transform_split(x))
        features = feature_map.transform(x)
        return FeatureBlocks(features, None, np.ones(len(features), bool))

    def subtract(self, other: FeatureBlocks) -> FeatureBlocks:
        """Return the difference in each row, which avoids the cancellation of two sums."""
        sparse = None if self.sparse is None else self.sparse - other.sparse
        return FeatureBlocks(self.dense - other.dense, sparse, self.is_dense)

    def combine_features(self, slopes: Array) -> Array:
        """Return slopes · features for each row."""
        total = slopes[self.is_dense] @ self.dense
        return total if self.sparse is None else total + self.sparse @ slopes[~self.is_dense]

    def sum_rows(self, weights: Array) -> Array:
        """Return the weighted sum of each feature over the rows."""
        sums = np.empty(len(self.is_dense))
        sums[self.is_dense] = self.dense @ weights
        if self.sparse is not None:
            sums[~self.is_dense] = weights @ self.sparse
        return sums


class ContrastEvaluator:
    """Builds and evaluates the contrasts of one model on an evenly spaced sample of `rows`.

    Attributes
    ----------
    x : list of ndarray
        The sample's input columns.
    weights : ndarray of shape (n_rows,)
        The sample's weights, which sum to 1.
    """

    def __init__(self, model: LinearModel, rows: Rows) -> None:
        self.model = model
        width = len(model.uncertainty_map.feature_names) + 1 + bool(model.level_block)
        sample = rows.sample_evenly(max(MAX_SAMPLE_CELLS // width, MIN_SAMPLE_ROWS))
        self.x = [np.asarray(column) for column in sample.x]
        weights = np.ones(len(sample)) if sample.weights is None else np.asarray(sample.weights)
        self.weights = weights / weights.sum(dtype=float)
        self._input_maps: dict[int, tuple[FeatureMap, Array]] = {}

    def substitute_column(self, j: int, column: Array) -> list[Array]:
        """Return the sample's inputs with `column` in place of input `j`."""
        return [*self.x[:j], column, *self.x[j + 1 :]]

    def build_level_contrast(self, j: int, code: int, reference: int) -> InputContrast:
        """Return the contrast of the level `code` of input `j` with the level `reference`."""
        spec, ones = self.model.inputs[j], np.ones(len(self.weights))
        return InputContrast(f"{spec.name}={spec.levels[code]}", j, reference * ones, code * ones)

    def iter_contrasts(self, j: int, *, per_log: bool = False) -> Iterator[InputContrast]:
        """Yield the contrasts of input `j`.

        They are each level against the reference, one day for a date, 1 against 0 for a binary
        input, one side against the other for a single jump, and otherwise the derivative in x or,
        if `per_log`, in log x. Where that is undefined, an increase of 1 replaces it.
        """
        spec, column = self.model.inputs[j], self.x[j]
        if spec.levels:
            reference = self.model.feature_map.get_reference_code(j)
            for code in range(len(spec.levels)):
                if code != reference:
                    yield self.build_level_contrast(j, code, reference)
            return
        if spec.encoding:
            yield InputContrast(spec.name, j, column, column + ONE_DAY)
            return
        column = column.astype(float)
        if per_log:
            before, after = column * np.exp(-RELATIVE_STEP), column * np.exp(RELATIVE_STEP)
            yield InputContrast(spec.name, j, before, after, 2 * RELATIVE_STEP)
        elif self.is_binary(j):
            yield InputContrast(spec.name, j, np.zeros(len(column)), np.ones(len(column)))
        elif self.is_differentiable(j):
            yield self._build_derivative(j, RELATIVE_STEP)
        else:
            yield self.build_jump_contrast(j) or InputContrast(spec.name, j, column, column + 1)

    def build_jump_contrast(self, j: int) -> InputContrast | None:
        """Return the contrast across the jump, if the numeric input `j` acts only through one.

        It goes from the input's minimum to its largest value on the other side.
        """
        name, column = self.model.inputs[j].name, self.x[j].astype(float)

        def find_changed_rows(constant: Array) -> Array:
            magnitudes = self._compute_magnitudes(InputContrast(name, j, constant, column))
            return magnitudes.combine_features(np.ones(len(magnitudes.is_dense))) > 0

        if not self.model.feature_map.is_discontinuous(j):
            return None
        try:
            before = np.full(len(column), column.min())
            is_changed = find_changed_rows(before)
            after = np.full(len(column), column[is_changed].max(initial=column.min()))
            has_two_sides = is_changed.any() and not find_changed_rows(after)[is_changed].any()
        except SlopelabError:  # a counterfactual row is outside a function's domain
            return None
        return InputContrast(name, j, before, after) if has_two_sides else None

    def is_binary(self, j: int) -> bool:
        """Return whether the numeric input `j` takes exactly the values 0 and 1."""
        column = self.x[j]
        return bool(((column == 0) | (column == 1)).all() and column.min() < column.max())

    def is_differentiable(self, j: int) -> bool:
        """Return whether central differences in the numeric input `j` capture all its features."""
        low, high = self._get_bounds(j)
        if low == high or self.model.feature_map.is_discontinuous(j):
            return False
        if low > 0 or self.model.feature_map.has_single_slope(j):
            return True
        try:  # at a vertical tangent, such as sqrt's at 0, the difference depends on the step
            fine, coarse = (
                self._compute_mean_difference(self._build_derivative(j, step))
                for step in (RELATIVE_STEP, 4 * RELATIVE_STEP)
            )
        except SlopelabError:  # a counterfactual row is outside a function's domain
            return True
        return bool(np.allclose(fine, coarse, 0.01, 0))

    def compute_link_changes(self, contrast: InputContrast) -> Array:
        """Return each row's change in η, net of any offset, per unit of `contrast.step_size`."""
        before, after, indices = self._transform_contrast(contrast)
        changes = after.subtract(before).combine_features(self.model.slopes[indices])
        return changes / contrast.step_size

    def compute_effects(
        self, contrasts: Iterable[InputContrast], *, on_response: bool
    ) -> AverageEffects:
        """Average [f(after) − f(before)]/step_size, where f is the prediction or else η."""
        names, estimates, gradients = [], [], []
        width = len(self.model.slopes) + 1
        is_nonlinear = on_response and not self.model.response_transform.is_identity
        for contrast in contrasts:
            try:
                estimate, gradient = self._evaluate(contrast, on_response)
            except SlopelabError:  # a counterfactual row is outside a function's domain
                estimate, gradient = np.nan, np.zeros((1 + is_nonlinear, width))
            names.append(contrast.name)
            estimates.append(estimate)
            gradients.append(gradient)
        stacked = np.reshape(gradients, (len(names), 1 + is_nonlinear, width))
        matrix, link_matrix = stacked[:, -1], stacked[:, 0] if is_nonlinear else None
        is_valid = np.isfinite(estimates) & np.isfinite(matrix).all(axis=1)
        stacked[~is_valid] = 0.0
        is_valid &= ~find_unidentified_contrasts(self.model, matrix)
        return AverageEffects(names, np.where(is_valid, estimates, np.nan), matrix, link_matrix)

    @np.errstate(over="ignore", invalid="ignore")
    def _evaluate(self, contrast: InputContrast, on_response: bool) -> tuple[float, Array]:
        """Return one average effect, and the gradients of the effects on η and, if other, on f."""
        model, j = self.model, contrast.input_index
        before, after, indices = self._transform_contrast(contrast)
        difference, slopes = after.subtract(before), model.slopes[indices]
        weights = self.weights / contrast.step_size
        change = difference.combine_features(slopes)
        gradients = link_gradient, gradient = np.zeros((2, len(model.slopes) + 1))
        link_gradient[indices + 1] = difference.sum_rows(weights)
        transform = model.response_transform
        if not on_response:
            return float(change @ weights), gradients[:1]

        observed_offset, offset_before, offset_after = (
            model.feature_map.compute_offset(self.substitute_column(j, column))
            for column in (self.x[j], contrast.before, contrast.after)
        )
        change += offset_after - offset_before
        if transform.is_identity:
            return float(change @ weights), gradients[:1]

        observed = FeatureBlocks.from_columns(self._get_input_map(j)[0], self.x)
        eta = self._eta + before.subtract(observed).combine_features(slopes)
        eta += offset_before - observed_offset
        weights_after = weights * transform.link.inverse_derivative(eta + change)
        weight_changes = weights_after - weights * transform.link.inverse_derivative(eta)
        gradient[0] = weight_changes.sum()
        gradient[1:] = self._features.sum_rows(weight_changes)
        gradient[indices + 1] = difference.sum_rows(weights_after) + before.sum_rows(weight_changes)
        response_changes = transform.inverse(eta + change) - transform.inverse(eta)
        return float(response_changes @ weights), gradients

    @cached_property
    def _eta(self) -> Array:
        return self.model.compute_linear_predictor(self.x)

    @cached_property
    def _features(self) -> FeatureBlocks:
        return FeatureBlocks.from_columns(self.model.feature_map, self.x)

    def _get_bounds(self, j: int) -> tuple[float, float]:
        return float(self.x[j].min()), float(self.x[j].max())

    def _build_derivative(self, j: int, relative_step: float) -> InputContrast:
        """Return a central difference that stays within the sample's range."""
        column, (low, high) = self.x[j].astype(float), self._get_bounds(j)
        # A positive input may be in a logarithm, whose curvature is relative to x.
        scale = np.minimum(column, high - low) if low > 0 else high - low
        step = relative_step * scale + 1e-14 * np.abs(column)
        before, after = (column - step).clip(low, high), (column + step).clip(low, high)
        return InputContrast(self.model.inputs[j].name, j, before, after, after - before)

    def _compute_mean_difference(self, contrast: InputContrast) -> Array:
        """Return the mean absolute change per step of each feature that depends on the input."""
        return self._compute_magnitudes(contrast).sum_rows(self.weights / contrast.step_size)

    def _compute_magnitudes(self, contrast: InputContrast) -> FeatureBlocks:
        """Return each row's absolute change in the features that depend on the input."""
        before, after, _ = self._transform_contrast(contrast)
        dense, sparse, is_dense = after.subtract(before)
        return FeatureBlocks(abs(dense), None if sparse is None else abs(sparse), is_dense)

    def _transform_contrast(
        self, contrast: InputContrast
    ) -> tuple[FeatureBlocks, FeatureBlocks, Array]:
        """Return the features that depend on the input, before and after, and their indices."""
        feature_map, indices = self._get_input_map(contrast.input_index)
        before, after = (
            FeatureBlocks.from_columns(
                feature_map, self.substitute_column(contrast.input_index, column)
            )
            for column in (contrast.before, contrast.after)
        )
        return before, after, indices

    def _get_input_map(self, j: int) -> tuple[FeatureMap, Array]:
        """Return the feature map of the terms that depend on input `j`, and their indices."""
        if j not in self._input_maps:
            full = self.model.feature_map
            selected = [k for k, term in enumerate(full.terms) if j in term.input_indices]
            slices = [full.term_slices[k] for k in selected]
            indices = [index for part in slices for index in range(part.start, part.stop)]
            terms = tuple(full.terms[k] for k in selected)
            names = tuple(full.feature_names[index] for index in indices)
            restricted = replace(full, terms=terms, feature_names=names)
            self._input_maps[j] = restricted, np.array(indices, int)
        return self._input_maps[j]


def find_unidentified_contrasts(model: LinearModel, gradients: Array) -> Array:
    """Return a mask of the rows of `gradients` whose value the fit does not determine.

    A penalty determines the coefficients of collinear features, but not those of constant ones.
    """
    null_space = model.uncertainty.null_space
    if (term := model.eliminated_term) and (block := model.level_block):
        return find_unidentified_split_contrasts(
            term, block.means, null_space, gradients, block.separated_codes
        )
    if not null_space:
        return np.zeros(len(gradients), bool)
    if model.is_penalised:
        null_space = replace(null_space, null_basis=null_space.null_basis[:, :0])
    return null_space.find_unidentified_coefficients(gradients)


def scale_estimate(row: Coefficient, factor: float) -> Coefficient:
    """Return the estimate of `factor` times the quantity in `row`."""
    row = replace(row, estimate=factor * row.estimate)
    if row.standard_error is None or row.lower is None or row.upper is None:
        return row
    lower, upper = sorted([factor * row.lower, factor * row.upper])
    return replace(row, standard_error=abs(factor) * row.standard_error, lower=lower, upper=upper)


def find_used_inputs(feature_map: FeatureMap) -> list[int]:
    """Return the indices of the inputs that occur in a term, which excludes a mere offset."""
    return sorted({j for term in feature_map.terms for j in term.input_indices})


def compute_response_effects(model: LinearModel, rows: Rows) -> AverageEffects:
    """Compute the effect of every input and level on the prediction, except eliminated ones."""
    evaluator = ContrastEvaluator(model, rows)
    contrasts = (
        contrast
        for j in find_used_inputs(model.uncertainty_map)
        for contrast in evaluator.iter_contrasts(j)
    )
    return evaluator.compute_effects(contrasts, on_response=True)


def compute_average_effects(model: LinearModel, rows: Rows) -> AverageEffects | None:
    """Compute the effects on η of a formula's inputs for which no coefficient is the effect."""
    feature_map = model.feature_map
    if not feature_map.formula:
        return None
    input_indices = [
        j
        for j in find_used_inputs(feature_map)[:MAX_SCANNED_INPUTS]
        if not feature_map.has_single_slope(j)
        or (model.inputs[j].levels and feature_map.get_input_factors(j)[0].reference is None)
    ]
    return _compute_stored_effects(model, rows, input_indices, on_response=False)


def compute_probability_effects(model: LinearModel, rows: Rows) -> AverageEffects | None:
    """Compute each input's effect on the probability. Return None without a logit link."""
    if model.response_transform.name != "logit":
        return None
    input_indices = find_used_inputs(model.feature_map)
    return _compute_stored_effects(model, rows, input_indices, on_response=True)


def is_log_only(feature_map: FeatureMap, j: int) -> bool:
    """Return whether the terms use input `j` only through its logarithm."""
    factors = feature_map.get_input_factors(j)
    return {(factor.function, factor.is_elementary) for factor in factors} == {("log", True)}


def _compute_stored_effects(
    model: LinearModel, rows: Rows, input_indices: Sequence[int], *, on_response: bool
) -> AverageEffects | None:
    """Compute the first identified effects of the inputs that have few levels, for metrics.json."""
    selected = [j for j in input_indices if len(model.inputs[j].levels) <= MAX_LISTED_LEVELS]
    if not selected:
        return None
    require_unbatched(model.scaled_coefficients, 1)
    evaluator = ContrastEvaluator(model, rows)
    contrasts = (
        contrast
        for j in selected
        for contrast in evaluator.iter_contrasts(j, per_log=is_log_only(model.feature_map, j))
    )
    effects = evaluator.compute_effects(
        islice(contrasts, MAX_STORED_EFFECTS), on_response=on_response
    )
    (indices,) = np.isfinite(effects.estimates).nonzero()
    if not len(indices):
        return None
    names = [effects.names[index] for index in indices]
    link_gradients = None if effects.link_gradients is None else effects.link_gradients[indices]
    return AverageEffects(
        names, effects.estimates[indices], effects.gradients[indices], link_gradients
    )
