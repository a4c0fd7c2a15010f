"""Cross-validation and penalty selection, cached in `PreparedData.cache` by loss and penalty."""

from collections.abc import Hashable
from dataclasses import replace

from slopelab.descent.initialization import (
    make_intercept_only_theta,
    make_objective,
    select_auto_scaling,
)
from slopelab.descent.loop import minimise_objective
from slopelab.descent.settings import DescentSettings
from slopelab.evaluation.cross_validation import FOLD_TOLERANCE, CrossValidator, ValidationResult
from slopelab.evaluation.folds import select_splitter
from slopelab.evaluation.learning_curve import LearningCurve, compute_learning_curve
from slopelab.evaluation.level_validation import LevelCrossValidator
from slopelab.evaluation.penalty_path import PenaltyPath, compute_penalty_path
from slopelab.experiment.prepared_data import PreparedData, sort_train_rows
from slopelab.features.scaling import build_standard_scaling
from slopelab.features.within_design import WithinDesign
from slopelab.models.losses.base import LinkLoss
from slopelab.settings.serialization import to_config

MIN_ROWS_PER_FEATURE = 3  # with fewer, a robust fit could interpolate half of the rows


def cross_validate(data: PreparedData, settings: DescentSettings) -> ValidationResult | None:
    """Cross-validate the loss and penalty. Return None if there are too few rows."""
    loss, penalty = settings.loss, settings.penalty
    return data.cache.get_or_compute(
        _get_validation_key(settings),
        lambda: _build_validator(data).cross_validate(
            loss,
            penalty,
            fit_scoring_loss(data, loss),
            is_group="by" in data.dataset.metadata.role_columns,
        ),
    )


def set_validation(data: PreparedData, settings: DescentSettings, result: ValidationResult) -> None:
    """Cache a stored result of `cross_validate`."""
    data.cache.get_or_compute(_get_validation_key(settings), lambda: result)


def search_penalty_path(data: PreparedData, settings: DescentSettings) -> PenaltyPath | None:
    """Cross-validate a path of penalty strengths. Return None unless the strength is "auto"."""
    loss, penalty = settings.loss, settings.penalty
    if penalty.strength != "auto":
        return None
    return data.cache.get_or_compute(
        ("penalty path", str(to_config(loss)), penalty),
        lambda: compute_penalty_path(
            _build_validator(data), loss, penalty, fit_scoring_loss(data, loss)
        ),
    )


def build_learning_curve(data: PreparedData, settings: DescentSettings) -> LearningCurve | None:
    """Compute the learning curve on the validation folds, or None if that would be slow."""
    if isinstance(data.design, WithinDesign):  # a subset of the rows would lack most levels
        return None
    rows = data.response_transform.transform_rows(sort_train_rows(data), data.design.feature_map)
    splitter = select_splitter(rows, data.dataset.metadata.role_columns.get("cluster"))
    settings = DescentSettings(fit_scoring_loss(data, settings.loss), settings.penalty)
    return compute_learning_curve(splitter, rows, data.design, settings)


def fit_scoring_loss(data: PreparedData, loss: LinkLoss) -> LinkLoss:
    """Return `loss` with a fixed scale, so that scores are comparable across folds and fits."""
    if not loss.needs_scale:
        return loss
    return data.cache.get_or_compute(
        ("scoring loss", str(to_config(loss))), lambda: _fit_loss_scale(data, loss)
    )


def _get_validation_key(settings: DescentSettings) -> Hashable:
    return "validation", str(to_config(settings.loss)), settings.penalty


def _build_validator(data: PreparedData) -> CrossValidator:
    cluster_column = data.dataset.metadata.role_columns.get("cluster")
    validator_class = (
        LevelCrossValidator if isinstance(data.design, WithinDesign) else CrossValidator
    )
    return data.cache.get_or_compute(
        "cross-validator",
        lambda: validator_class(
            data.design, sort_train_rows(data), data.response_transform, cluster_column
        ),
    )


def _fit_loss_scale(data: PreparedData, loss: LinkLoss) -> LinkLoss:
    """Take the scale from the unpenalised fit or, with too few rows, the intercept-only fit."""
    settings, axes, rows = DescentSettings(loss), data.design.axes, data.transformed_train
    design = replace(data.design, scaling=build_standard_scaling(axes))
    has_enough_rows = axes.is_decomposed and len(rows) > MIN_ROWS_PER_FEATURE * len(
        axes.singular_values
    )
    if has_enough_rows:
        design = select_auto_scaling(design, settings)
    objective = make_objective(rows, design, settings)
    theta = make_intercept_only_theta(objective)
    if has_enough_rows:
        theta = minimise_objective(objective, theta, FOLD_TOLERANCE)
    return objective.get_scaled_loss(theta - objective.get_theta_offset())
