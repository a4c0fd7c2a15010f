"""Cross-validation of a model and of its baselines.

A model gets two scores: its own loss, and the cost (half the mean squared error in y's units),
which is comparable across losses and response transforms.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import as_column, is_batched, to_scalar
from slopelab.data.blocks import iter_block_slices
from slopelab.data.progress import track_progress
from slopelab.data.rows import Rows
from slopelab.data.threads import limit_blas_threads_for_rows
from slopelab.descent.initialization import (
    make_intercept_only_theta,
    make_objective,
    select_auto_scaling,
)
from slopelab.descent.loop import minimise_objective
from slopelab.descent.objective import Objective
from slopelab.descent.settings import DescentSettings
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.evaluation.baselines import compute_last_value, fit_null_model, get_last_value_name
from slopelab.evaluation.folds import Fold, WalkForwardSplit, make_folds, select_splitter
from slopelab.evaluation.validation_blocks import (
    MAX_BLOCK_SCORED_CELLS,
    MAX_BLOCK_SCORED_ROWS,
    BlockScores,
    compute_block_scores,
)
from slopelab.features.design import Design
from slopelab.features.response import (
    MAX_SCORED_EXPONENT,
    ResponseTransform,
    get_response_and_offset,
)
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.residual import SQUARED
from slopelab.models.penalties import NO_PENALTY, Penalty

FOLD_TOLERANCE = 1e-9
MIN_REPORTED_ONE_STEP_RATIO = 1.5


@dataclass(frozen=True)
class LossBaselines:
    """The baselines' validation scores under a loss other than the squared loss."""

    name: str  # of the score, such as "log loss"
    baselines: dict[str, float]
    scale: float | None = None  # of the loss, if it has one


@dataclass(frozen=True)
class ValidationResult:
    """The cross-validated scores of a model, and of its baselines on the same rows.

    Attributes
    ----------
    method : str
        The splitter's name, such as "5-fold" or "walk-forward".
    cost, mean_cost, last_value_cost : float
        The cost of the model, of the training mean, and of the last training value. The last is
        None for undated rows.
    fold_costs, fold_losses : tuple of float
        The model's cost and its own loss in each fold.
    horizon : int or None
        The maximum number of dates that a fold predicts ahead.
    one_step_cost : float or None
        The cost of predicting the previous date's value. None unless each date has one row.
    loss : float or None
        The mean of the model's own loss.
    loss_baselines : LossBaselines or None
        None for the squared loss.
    total_weight : float
        The sum of the validation rows' weights.
    blocks : BlockScores or None
        The scores for the paired test. None for large data and for groups.
    """

    method: str
    cost: float
    mean_cost: float
    last_value_cost: float | None
    fold_costs: tuple[float, ...] = ()
    horizon: int | None = None
    one_step_cost: float | None = None
    loss: float | None = None
    loss_baselines: LossBaselines | None = None
    total_weight: float = 0.0
    fold_losses: tuple[float, ...] = ()
    blocks: BlockScores | None = None

    @property
    def last_value_name(self) -> str:
        """The label of the last-value baseline."""
        return get_last_value_name(self.horizon is not None and self.one_step_cost is None)

    @property
    def score(self) -> float:
        """The model's score that is comparable with `baselines`."""
        return self.loss if self.loss_baselines and self.loss is not None else self.cost

    @property
    def baselines(self) -> dict[str, float]:
        """The score of each baseline, by label."""
        if self.loss_baselines:
            return self.loss_baselines.baselines
        costs = {self.last_value_name: self.last_value_cost, "mean": self.mean_cost}
        return {name: cost for name, cost in costs.items() if cost is not None}

    def compare_with_baselines(self, is_converged: bool = True) -> Diagnostic:
        """Return the verdict on the model. `is_converged` is the status of the run's descent."""
        threshold = self.score * (1 + 1e-12)
        unbeaten = [name for name, score in self.baselines.items() if score <= threshold]
        one_step_ratio = None
        if self.one_step_cost and not self.loss_baselines and "last value" not in unbeaten:
            ratio = self.cost / self.one_step_cost
            one_step_ratio = ratio if ratio > MIN_REPORTED_ONE_STEP_RATIO else None
        return make_diagnostic(
            "validation_verdict",
            is_converged=is_converged,
            horizon=self.horizon,
            baselines=list(self.baselines),
            unbeaten_baselines=unbeaten,
            score_name=self.loss_baselines.name if self.loss_baselines else None,
            one_step_ratio=one_step_ratio,
        )


class CrossValidator:
    """The folds of one design, for fitting and scoring any loss and penalty.

    Methods take *centred coefficients* of shape (n_models, 1 + n_features). Each row holds the
    linear predictor at the mean of the fold's training features, then the unscaled slopes.

    Parameters
    ----------
    design : Design
        The design of all the training rows.
    rows : Rows
        The training rows, with y untransformed. Dated rows must be in time order.
    response_transform : ResponseTransform
        The transform of y that is fitted.
    cluster_column : str or None
        The name of the column that `rows.cluster_codes` encodes.
    """

    def __init__(
        self,
        design: Design,
        rows: Rows,
        response_transform: ResponseTransform,
        cluster_column: str | None,
    ) -> None:
        self.design = design
        self.rows = rows
        self.response_transform = response_transform
        self.transformed_rows = response_transform.transform_rows(rows, design.feature_map)
        self._splitter = select_splitter(rows, cluster_column)
        self.folds = make_folds(self._splitter, design, self.transformed_rows)

    def cross_validate(
        self, loss: LinkLoss, penalty: Penalty, scoring_loss: LinkLoss, *, is_group: bool = False
    ) -> ValidationResult | None:
        """Fit and score every fold; return None if there are too few rows.

        `scoring_loss` is `loss` with its scale fixed, so that the folds' scores are comparable.
        A group's result has no `blocks`, since groups are pooled by fold.
        """
        if not self.folds or not (penalty.strength or self.design.axes.is_decomposed):
            return None
        fits = []
        with track_progress("validating", len(self.folds), "fold") as advance:
            for fold in self.folds:
                fits.append((fold, self._fit_fold(fold, loss, penalty)[..., None, :]))
                advance(1)
        costs = np.array([self.compute_fold_costs(*fit, loss) for fit in fits])
        losses = np.array([self.compute_fold_losses(*fit, scoring_loss) for fit in fits])
        mean_cost, last_value_cost = self._baseline_costs
        result = ValidationResult(
            method=self._splitter.method,
            cost=to_scalar(self.average_over_folds(costs)[..., 0]),
            mean_cost=mean_cost,
            last_value_cost=None,
            fold_costs=tuple(map(to_scalar, costs[..., 0])),
            fold_losses=tuple(map(to_scalar, losses[..., 0])),
            loss=to_scalar(self.average_over_folds(losses)[..., 0]),
            total_weight=sum(fold.validation_statistics.total_weight for fold in self.folds),
            blocks=None if is_group else self._score_blocks(fits, scoring_loss),
        )
        if isinstance(self._splitter, WalkForwardSplit):
            horizon, one_step_cost = self._compute_horizon_and_one_step_cost(self._splitter)
            result = replace(
                result,
                last_value_cost=last_value_cost,
                horizon=horizon,
                one_step_cost=one_step_cost,
            )
        if loss == SQUARED:
            return result
        baselines = self._compute_loss_baselines(scoring_loss, result.last_value_name)
        return replace(result, loss_baselines=baselines)

    def make_fold_objective(self, fold: Fold, loss: LinkLoss, penalty: Penalty) -> Objective:
        """Return the objective on the fold's training rows."""
        settings = DescentSettings(loss, penalty)
        if loss == SQUARED:  # it reads only the fold's sufficient statistics
            return make_objective(self.transformed_rows, fold.design, settings)
        rows = self._splitter.get_training_rows(self.transformed_rows, fold.index)
        skips_whitening = penalty.l1 or (penalty.l2 and fold.design.axes.is_wide)
        design = (
            fold.design if skips_whitening and not loss.is_nonsmooth else fold.decomposed_design
        )
        return make_objective(rows, select_auto_scaling(design, settings), settings)

    def compute_fold_losses(
        self, fold: Fold, coefficients: Array, loss: LinkLoss, *, relative: bool = False
    ) -> Array:
        """Return each model's mean loss on the fold's validation rows, with shape (n_models,).

        If `relative`, extreme values of y are clipped within the linear region of the loss. That
        subtracts one constant from every score, so that their differences keep their precision.
        """
        statistics = fold.validation_statistics
        if loss == SQUARED:
            return statistics.compute_mean_squared_errors(coefficients, fold.design.axes.mean) / 2
        margin = loss.linear_threshold if relative else np.inf
        totals = np.zeros(len(coefficients))
        for block, etas in self._iter_linear_predictors(fold, coefficients, self.transformed_rows):
            row_losses = iter_row_losses(block, etas, loss, margin)
            totals += list(map(block.compute_weighted_sum, row_losses))
        return totals / statistics.total_weight

    def compute_fold_costs(self, fold: Fold, coefficients: Array, loss: LinkLoss) -> Array:
        """Return half of each model's mean squared validation error, in y's original units."""
        if self.response_transform.compose_with_link(loss.link).is_identity:
            return self.compute_fold_losses(fold, coefficients, SQUARED)
        totals = np.zeros(coefficients.shape[:-1])
        for block, etas in self._iter_linear_predictors(fold, coefficients, self.rows):
            totals += block.compute_weighted_sum(self._compute_errors(block, etas, loss) ** 2).T
        return totals / as_column(fold.validation_statistics.total_weight) / 2

    def average_over_folds(self, fold_scores: Array) -> Array:
        """Average over the first axis, weighting each fold by its validation rows' weight."""
        weights = np.array([fold.validation_statistics.total_weight for fold in self.folds])
        fractions = (weights / weights.sum(axis=0)).T
        if is_batched(fractions, 1):
            return np.vecmat(fractions, fold_scores.swapaxes(0, 1))
        return np.tensordot(fractions, fold_scores, 1)

    def _compute_errors(self, block: Rows, etas: Array, loss: LinkLoss) -> Array:
        """Return each model's errors on the untransformed `block`, in y's original units."""
        transform = self.response_transform.compose_with_link(loss.link)
        offset = self.design.feature_map.compute_offset(block.x)
        return transform.invert_clipped(etas.swapaxes(0, -2) + offset) - block.y

    def _score_blocks(self, fits: list[tuple[Fold, Array]], loss: LinkLoss) -> BlockScores | None:
        """Score each fold's fit row by row. Return None if the data is large."""
        feature_map = self.design.feature_map
        max_row_count = MAX_BLOCK_SCORED_CELLS // (1 + len(feature_map.feature_names))
        if len(self.rows) > min(max_row_count, MAX_BLOCK_SCORED_ROWS):
            return None
        parts: list[Rows] = []
        errors: list[Array] = []
        losses: list[Array] = []
        for fit in fits:
            for block, etas in self._iter_linear_predictors(*fit, self.rows):
                parts.append(block)
                errors.extend(self._compute_errors(block, etas, loss))
                transformed_block = self.response_transform.transform_rows(block, feature_map)
                losses.extend(iter_row_losses(transformed_block, etas, loss))
        return compute_block_scores(parts, np.concatenate(errors) ** 2 / 2, np.concatenate(losses))

    def _fit_fold(self, fold: Fold, loss: LinkLoss, penalty: Penalty) -> Array:
        """Return the centred coefficients that minimise the fold's objective."""
        if loss == SQUARED and not penalty.strength:  # in closed form
            axes = fold.decomposed_design.axes
            slopes = np.matvec(axes.build_whitener().basis, axes.projected_factor[..., -1])
            return np.concatenate([np.asarray(axes.y_mean)[..., None], slopes], axis=-1)
        objective = self.make_fold_objective(
            fold, loss, penalty if penalty.strength else NO_PENALTY
        )
        theta = minimise_objective(objective, make_intercept_only_theta(objective), FOLD_TOLERANCE)
        return to_centred_coefficients(objective, theta)

    def _iter_linear_predictors(
        self, fold: Fold, coefficients: Array, rows: Rows
    ) -> Iterator[tuple[Rows, Array]]:
        """Yield each block of validation rows, with η of shape (n_models, n_block_rows)."""
        feature_map, centre = self.design.feature_map, fold.design.axes.mean
        intercepts, slopes = coefficients[..., :1], coefficients[..., 1:]
        for validation_rows in self._splitter.iter_validation_rows(rows, fold.index):
            for block in validation_rows.iter_blocks(centre.shape[-1] + coefficients.shape[-2]):
                deviations = feature_map.compute_linear_combination(block.x, slopes, centre)
                yield block, intercepts + deviations

    @cached_property
    def _baseline_costs(self) -> list[float]:
        """The costs of predicting the training mean and the last training value."""
        costs = [self._compute_fold_baseline_costs(fold) for fold in self.folds]
        return list(map(to_scalar, self.average_over_folds(np.array(costs)).T))

    def _compute_fold_baseline_costs(self, fold: Fold) -> Array:
        if self.transformed_rows is self.rows:  # the sufficient statistics are in y's units
            statistics = fold.design.axes.statistics
            mean = to_scalar(statistics.shift[..., -1] + statistics.factor[..., 0, -1])
            constants = np.array([mean, self._compute_last_value(fold, self.rows, mean)]).T
            return self.compute_fold_losses(fold, self._make_constant_models(constants), SQUARED)
        mean = self._splitter.get_training_rows(self.rows, fold.index).compute_target_mean()
        constants = np.array([mean, self._compute_last_value(fold, self.rows, mean)])[..., None]
        block_sums = [
            block.compute_weighted_sum((block.y - constants) ** 2)
            for validation_rows in self._splitter.iter_validation_rows(self.rows, fold.index)
            for block in validation_rows.iter_blocks()
        ]
        return (np.sum(block_sums, axis=0) / fold.validation_statistics.total_weight / 2).T

    def _compute_loss_baselines(self, loss: LinkLoss, last_value_name: str) -> LossBaselines:
        fold_losses = []
        for fold in self.folds:
            training_rows = self._splitter.get_training_rows(self.transformed_rows, fold.index)
            intercept = fit_null_model(loss, training_rows)
            last_value = self._compute_last_value(fold, self.transformed_rows, intercept)
            models = self._make_constant_models(np.array([intercept, last_value]))
            fold_losses.append(self.compute_fold_losses(fold, models, loss))
        null_loss, last_value_loss = self.average_over_folds(np.array(fold_losses)).tolist()
        baselines = {}
        # Under a nonlinear link the last value can be 0 or 1, whose loss on one error is infinite.
        if isinstance(self._splitter, WalkForwardSplit) and loss.link == "raw":
            baselines[last_value_name] = last_value_loss
        baselines[loss.null_model_name] = null_loss
        return LossBaselines(loss.score, baselines, loss.scale)

    def _compute_last_value(self, fold: Fold, rows: Rows, default: float) -> float:
        """Return y on the fold's last training date, or `default` for undated rows."""
        if not isinstance(self._splitter, WalkForwardSplit):
            return default
        return compute_last_value(self._splitter.get_training_rows(rows, fold.index))

    def _make_constant_models(self, intercepts: Array) -> Array:
        """Return centred coefficients with these intercepts and zero slopes."""
        coefficients = np.zeros((*intercepts.shape, 1 + len(self.design.feature_map.feature_names)))
        coefficients[..., 0] = intercepts
        return coefficients

    def _compute_horizon_and_one_step_cost(
        self, splitter: WalkForwardSplit
    ) -> tuple[int, float | None]:
        """Return the `horizon` and the `one_step_cost` of `ValidationResult`."""
        horizon, difference_count = 0, 0
        sum_of_squares = 0.0
        has_repeated_dates = False
        with limit_blas_threads_for_rows(self.rows, 1):
            for partition in splitter.slices[1:]:
                date_count = 0
                for block_slice in iter_block_slices(partition.stop - partition.start, 2):
                    # Include the preceding row, to difference the block's first row.
                    start = partition.start + block_slice.start - 1
                    block = self.rows.load_rows(slice(start, partition.start + block_slice.stop))
                    assert block.dates is not None
                    new_date_count = int(np.count_nonzero(block.dates[1:] != block.dates[:-1]))
                    date_count += new_date_count
                    has_repeated_dates |= new_date_count < len(block) - 1
                    differences = np.diff(block.y.astype(float, copy=False))
                    sum_of_squares += to_scalar(np.vecdot(differences, differences))
                    difference_count += len(block) - 1
                horizon = max(horizon, date_count)
        return horizon, None if has_repeated_dates else sum_of_squares / difference_count / 2


def iter_row_losses(
    block: Rows, etas: Array, loss: LinkLoss, margin: float = np.inf
) -> Iterator[Array]:
    """Yield each model's losses on the transformed `block`, with y clipped at `margin` from η."""
    y, offset = get_response_and_offset(block, loss.link)
    etas = etas + offset
    if loss.link == "log":
        etas = etas.clip(max=MAX_SCORED_EXPONENT)
    y = y.clip(etas.min(axis=0) - margin, etas.max(axis=0) + margin)
    return (loss.loss(eta, y) for eta in etas)


def to_centred_coefficients(objective: Objective, theta: Array) -> Array:
    """Convert the objective's scaled θ to the intercept at the mean, then the unscaled slopes."""
    return np.append(theta[0], objective.design.scaling.unscale_slopes(theta))
