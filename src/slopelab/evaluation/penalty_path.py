"""penalty.strength=auto: cross-validation along a regularisation path, from strong to weak.

Each fit is warm-started from the previous one, so it takes only a few steps.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.progress import track_progress
from slopelab.data.quantiles import compute_robust_location_scale
from slopelab.descent.initialization import (
    make_intercept_only_theta,
    make_objective,
    select_auto_scaling,
)
from slopelab.descent.loop import minimise_objective
from slopelab.descent.objective import MAX_SAMPLE_ROWS
from slopelab.descent.separation import find_separated_rows
from slopelab.descent.settings import DescentSettings
from slopelab.errors import SlopelabError
from slopelab.evaluation.baselines import fit_null_model
from slopelab.evaluation.cross_validation import CrossValidator, to_centred_coefficients
from slopelab.evaluation.folds import Fold
from slopelab.features.scaling import build_standard_scaling
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.residual import NORMAL_MAD, SQUARED
from slopelab.models.penalties import Penalty

STRENGTHS_PER_DECADE = 12
NONQUADRATIC_STRENGTHS_PER_DECADE = 4  # fewer, since these losses read the rows at every step
MAX_DECADES = 24
PATH_TOLERANCE = 1e-6  # for selecting the strength; the final fit uses the run's tolerance
EARLY_STOP_LOSS_RATIO = 1.1  # the path may stop once the loss is this multiple of its minimum
# It may also stop after this fraction of the rise from the minimum to the unpenalised fit's loss.
EARLY_STOP_RISE_FRACTION = 0.25
TIE_TOLERANCE = 1e-5  # relative to the minimum loss
MAX_RIDGE_TO_CURVATURE_RATIO = 1000
# Under separation the validation loss can keep falling as the strength tends to 0.
MIN_SEPARATED_STRENGTH = 1e-4


@dataclass(frozen=True)
class PenaltyPath:
    """A cross-validated regularisation path.

    Attributes
    ----------
    strengths : ndarray of shape (n_strengths,)
        The strengths that were fitted, in descending order.
    losses : ndarray of shape (n_strengths,)
        The validation losses.
    slopes : ndarray of shape (n_strengths, n_features)
        The slopes of the standardised features, averaged over the folds.
    best_strength : float
        The selected strength.
    penalty : Penalty
        The penalty with `best_strength`, and with the `l1_ratio` that the search used.
    """

    strengths: Array
    losses: Array
    slopes: Array
    best_strength: float
    penalty: Penalty


def compute_penalty_path(
    validator: CrossValidator, loss: LinkLoss, penalty: Penalty, scoring_loss: LinkLoss
) -> PenaltyPath:
    """Select the strength with the lowest validation loss.

    The path is extended while the minimum is at its weak end, and stops early once it overfits.
    """
    if not validator.folds:
        raise SlopelabError(
            f"penalty.strength=auto cannot cross-validate on {len(validator.rows):,} row(s). "
            "Set penalty.strength to a number."
        )
    penalty = _rescale_l1_ratio(penalty, loss, _estimate_target_scale(validator, loss))
    max_strength, min_strength = _estimate_strength_range(validator, loss, penalty)
    density = STRENGTHS_PER_DECADE if loss == SQUARED else NONQUADRATIC_STRENGTHS_PER_DECADE
    grid = max_strength * 10 ** (-np.arange(MAX_DECADES * density) / density)
    grid = grid.clip(min=_find_strength_lower_bound(validator, loss))
    strengths = np.unique([float(f"{strength:.6g}") for strength in grid])[::-1]
    planned_count = round(density * math.log10(max_strength / min_strength)) + 1
    stride = density // 2
    # Scoring a nonquadratic loss reads the rows, so first fit all the planned strengths.
    initial_count = density if loss == SQUARED else planned_count

    fold_paths = [_FoldPath(validator, fold, loss, penalty) for fold in validator.folds]

    def compute_mean_losses(*, relative: bool) -> Array:
        fold_losses = [path.compute_losses(scoring_loss, relative) for path in fold_paths]
        return validator.average_over_folds(np.array(fold_losses))

    unpenalised_loss = _compute_unpenalised_loss(validator, fold_paths, loss)
    with track_progress("choosing the penalty", None, "fit") as advance:
        count = min(initial_count, len(strengths))
        while True:
            for path in fold_paths:
                path.extend(strengths[:count], advance)
            scores = compute_mean_losses(relative=True)
            best_index = _find_best_index(scores)
            is_overfitted = _is_overfitted(scores, best_index, unpenalised_loss)
            # The minimum counts once `stride` weaker strengths have lost to it.
            required_count = best_index + 1 + stride
            is_complete = count >= required_count and (count >= planned_count or is_overfitted)
            if is_complete or count == len(strengths):
                break
            count = min(
                required_count if required_count > count else count + stride, len(strengths)
            )
    mean_coefficients = np.mean([path.coefficients for path in fold_paths], axis=0)
    best_strength = float(strengths[best_index])
    return PenaltyPath(
        strengths=strengths[:count],
        losses=compute_mean_losses(relative=False),
        slopes=mean_coefficients[:, 1:] * validator.design.axes.standard_deviation,
        best_strength=best_strength,
        penalty=_replace_strength(penalty, best_strength),
    )


class _FoldPath:
    """The warm-started fits of one fold, as centred coefficients."""

    def __init__(
        self, validator: CrossValidator, fold: Fold, loss: LinkLoss, penalty: Penalty
    ) -> None:
        self._validator = validator
        self._fold = fold
        self._penalty = penalty
        self._objective = validator.make_fold_objective(fold, loss, _replace_strength(penalty, 1.0))
        self._thetas: deque[Array] = deque([make_intercept_only_theta(self._objective)], maxlen=2)
        self._is_piecewise_linear = loss == SQUARED and penalty.l1_ratio == 1
        self._losses: dict[bool, list[float]] = {True: [], False: []}  # by `relative`
        self.coefficients: list[Array] = []

    def extend(self, strengths: Array, advance: Callable[[int], None]) -> None:
        """Fit those of `strengths` that have no coefficients yet, and report each to `advance`."""
        values = strengths.tolist()
        for index in range(len(self.coefficients), len(values)):
            penalty = _replace_strength(self._penalty, values[index])
            objective = self._objective.with_penalty(penalty)
            start = self._predict_theta(values[: index + 1])
            theta = minimise_objective(objective, start, PATH_TOLERANCE)
            self._thetas.append(theta)
            self.coefficients.append(to_centred_coefficients(objective, theta))
            advance(1)

    def _predict_theta(self, strengths: list[float]) -> Array:
        """Return the starting point for the last of `strengths`, from the fits of the others.

        A lasso's θ is linear in the strength while its support is unchanged, so extrapolation is
        often exact. A coefficient that would leave its orthant starts at 0.
        """
        theta = self._thetas[-1]
        if not self._is_piecewise_linear or len(strengths) < 3:
            return theta
        previous, current, following = strengths[-3:]
        predicted = theta + (theta - self._thetas[0]) * (
            (following - current) / (current - previous)
        )
        return np.where(predicted * theta > 0, predicted, 0.0)

    def compute_losses(self, loss: LinkLoss, relative: bool) -> Array:
        """Return the validation loss of each fit so far."""
        losses = self._losses[relative and loss != SQUARED]  # squared loss ignores `relative`
        if unscored := self.coefficients[len(losses) :]:
            losses.extend(
                self._validator.compute_fold_losses(
                    self._fold, np.array(unscored), loss, relative=relative
                )
            )
        return np.array(losses)

    def compute_unpenalised_loss(self) -> Array:
        """Return the validation loss at strength 0, which is one Newton step for squared loss."""
        objective = self._objective.with_penalty(_replace_strength(self._penalty, 0.0))
        theta = make_intercept_only_theta(objective)
        shifted_theta = theta - objective.get_theta_offset()
        theta = theta - objective.hessian(shifted_theta).solve(objective.gradient(shifted_theta))
        coefficients = to_centred_coefficients(objective, theta)
        return self._validator.compute_fold_losses(self._fold, coefficients[None], SQUARED)


def _compute_unpenalised_loss(
    validator: CrossValidator, fold_paths: list[_FoldPath], loss: LinkLoss
) -> float:
    """Return the validation loss at the end of the path, or infinity if it has no closed form."""
    if loss != SQUARED or any(fold.design.axes.is_wide for fold in validator.folds):
        return math.inf
    fold_losses = [path.compute_unpenalised_loss() for path in fold_paths]
    return float(validator.average_over_folds(np.array(fold_losses))[0])


def _is_overfitted(losses: Array, best_index: int, unpenalised_loss: float) -> bool:
    """Return whether the loss has risen so far from its minimum that weaker penalties cannot win.

    With many more rows than features, no strength raises it by `EARLY_STOP_LOSS_RATIO`.
    """
    min_loss = losses[best_index]
    threshold = EARLY_STOP_LOSS_RATIO * min_loss
    if unpenalised_loss > losses[-1]:
        rise = EARLY_STOP_RISE_FRACTION * (unpenalised_loss - min_loss)
        threshold = min(threshold, min_loss + rise)
    return bool(threshold < min(losses[-1], losses[0]))


def _replace_strength(penalty: Any, strength: float) -> Penalty:
    return replace(penalty, strength=strength)


def _estimate_target_scale(validator: CrossValidator, loss: LinkLoss) -> float:
    """Return y's standard deviation or, for a robust loss, its outlier-resistant estimate."""
    if loss == SQUARED:
        return validator.design.axes.y_standard_deviation
    sample = validator.transformed_rows.sample_evenly(MAX_SAMPLE_ROWS)
    return compute_robust_location_scale(sample.y.astype(float), sample.weights)[1] / NORMAL_MAD


def _rescale_l1_ratio(penalty: Any, loss: LinkLoss, y_scale: float) -> Penalty:
    """Return the penalty on y that is equivalent to `penalty` on y / `y_scale`.

    Dividing y by s divides the slopes by s, so the L1 term gains a factor s relative to the L2
    term. Under a log or logit link the slopes have no units, and nothing changes.
    """
    l1_ratio = penalty.l1_ratio
    if loss.has_nonlinear_link or not 0 < l1_ratio < 1 or not y_scale:
        return penalty
    l1, l2 = l1_ratio * y_scale, 1 - l1_ratio
    # Six significant digits of the smaller fraction keep the reported value short and exact.
    decimals = 5 - math.floor(math.log10(min(l1, l2) / (l1 + l2)))
    return replace(penalty, l1_ratio=round(float(l1 / (l1 + l2)), decimals))


def _estimate_strength_range(
    validator: CrossValidator, loss: LinkLoss, penalty: Penalty
) -> tuple[float, float]:
    """Return the strength at which all slopes are about 0, and one that has a negligible effect.

    An L1 strength has the units of the loss's gradient, and an L2 strength those of its curvature.
    """
    axes, rows, l1_ratio = validator.design.axes, validator.transformed_rows, penalty.l1_ratio
    design = replace(validator.design, scaling=build_standard_scaling(axes))
    objective = make_objective(rows, design, DescentSettings(loss))
    null_theta = make_intercept_only_theta(objective)
    if loss != SQUARED and axes.has_intercept:
        scaled_loss = objective.get_scaled_loss(null_theta - objective.get_theta_offset())
        null_theta[0] = fit_null_model(scaled_loss, rows)
    shifted_theta = null_theta - objective.get_theta_offset()
    gradient = objective.compute_mean_loss(shifted_theta).gradient

    # Nearly collinear features have directions that only a much weaker penalty leaves unshrunk.
    rank = len(axes.singular_values)
    min_eigenvalue = axes.singular_values[-1] ** 2 if 0 < 2 * rank < len(rows) else 1.0
    base_ratio = 1e-4 if len(rows) > len(axes.mean) else 1e-2
    min_ratio = base_ratio * np.clip(100 * min_eigenvalue, 1e-8, 1)
    ranges = []
    if l1_ratio > 0:
        max_gradient = float(np.abs(gradient[1:]).max(initial=0)) or 1.0
        ranges.append(np.array([1, min_ratio]) * max_gradient / l1_ratio)
    if l1_ratio < 1:
        curvature = objective.compute_mean_curvature(shifted_theta)
        ratios = np.array([MAX_RIDGE_TO_CURVATURE_RATIO, min_ratio])
        ranges.append(ratios * curvature / (1 - l1_ratio))
    max_strength, min_strength = np.min(ranges, axis=0).tolist()
    return max_strength, min_strength


def _find_strength_lower_bound(validator: CrossValidator, loss: LinkLoss) -> float:
    """Return `MIN_SEPARATED_STRENGTH` under separation, and otherwise 0.

    A design that is too wide to fit without a penalty is assumed to be separated.
    """
    if not loss.has_nonlinear_link:
        return 0.0
    design, settings = validator.design, DescentSettings(loss)
    if design.axes.is_wide or not design.axes.is_decomposed:
        return MIN_SEPARATED_STRENGTH
    scaled_design = select_auto_scaling(design, settings)
    objective = make_objective(validator.transformed_rows, scaled_design, settings)
    return 0.0 if find_separated_rows(objective) is None else MIN_SEPARATED_STRENGTH


def _find_best_index(losses: Array) -> int:
    """Return the index of the strongest penalty that ties for the minimum loss.

    The absolute tolerance covers an exact fit, whose smallest losses are rounding errors.
    """
    return int(np.argmax(losses <= losses.min() * (1 + TIE_TOLERANCE) + 1e-20 * losses[0]))
