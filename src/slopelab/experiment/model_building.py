"""The inference step: from a trained run to a model with intervals and standard errors."""

from dataclasses import replace

from slopelab.data.arrays import Array
from slopelab.descent.separation import find_separated_rows
from slopelab.evaluation.diagnostics import has_binary_target
from slopelab.experiment.level_model import add_level_errors, add_levels, build_level_estimator
from slopelab.experiment.prepared_data import build_ols_problem, compute_input_ranges
from slopelab.experiment.training import TrainedRun
from slopelab.experiment.validation import fit_scoring_loss
from slopelab.features.within_design import WithinDesign
from slopelab.inference.coefficients import Coefficient, build_estimate_table, tabulate_estimates
from slopelab.inference.effects import AverageEffects
from slopelab.inference.estimator import UncertaintyEstimator
from slopelab.inference.level_estimator import LevelEstimator
from slopelab.models.linear_model import LinearModel
from slopelab.models.stored_loss import StoredLoss


def build_linear_model(run: TrainedRun) -> LinearModel | None:
    """Build the model with its standard errors. Return None if the descent diverged."""
    if run.trace.status == "diverged":
        return None
    estimator = build_uncertainty_estimator(run)
    return add_standard_errors(run, estimator, build_point_model(run, estimator))


def build_uncertainty_estimator(run: TrainedRun) -> UncertaintyEstimator:
    """Build the estimator of the fit's covariance and prediction uncertainty."""
    if isinstance(run.design, WithinDesign):
        return build_level_estimator(run, _find_separated_rows(run))
    return UncertaintyEstimator(
        build_ols_problem(run.prepared_data),
        run.objective,
        run.scaled_theta,
        method=run.settings.inference.errors,
        is_converged=run.trace.status == "converged",
        is_separated=_find_separated_rows(run),
    )


def build_point_model(run: TrainedRun, estimator: UncertaintyEstimator) -> LinearModel:
    """Build as much of the model as predictions and their intervals require."""
    data, descent = run.prepared_data, run.descent_settings
    model = LinearModel(
        data.transformed_train.target_name,
        run.design.feature_map,
        run.design.scaling,
        run.scaled_theta,
        estimator.estimate_prediction_uncertainty(),
        response_transform=data.response_transform.compose_with_link(descent.loss.link),
        is_penalised=bool(descent.penalty.strength),
        event_label=_find_event_label(run),
    )
    return add_levels(run, estimator, model) if isinstance(estimator, LevelEstimator) else model


def add_standard_errors(
    run: TrainedRun, estimator: UncertaintyEstimator, point_model: LinearModel
) -> LinearModel:
    """Add the standard errors, input ranges and loss, which take further passes over the rows."""
    scoring_loss = fit_scoring_loss(run.prepared_data, run.descent_settings.loss)
    if isinstance(estimator, LevelEstimator):
        model = add_level_errors(estimator, point_model)
    else:
        expansion = point_model.feature_map.build_expansion_matrix()
        uncertainty = replace(
            point_model.uncertainty,
            robust_errors=estimator.estimate_standard_errors(expansion),
            covariance=estimator.factorize_covariance(point_model.uncertainty),
        )
        model = replace(point_model, uncertainty=uncertainty)
    return replace(
        model,
        input_ranges=compute_input_ranges(run.prepared_data),
        loss=StoredLoss.from_loss(scoring_loss, point_model.response_transform),
    )


def build_effect_table(
    run: TrainedRun, model: LinearModel, effects: AverageEffects | None
) -> list[Coefficient] | None:
    """Add delta-method standard errors, intervals and p-values to `effects`."""
    if effects is None:
        return None
    estimator = build_uncertainty_estimator(run)
    if isinstance(estimator, LevelEstimator):
        level_errors = estimator.estimate_contrast_errors(effects.gradients, effects.link_gradients)
        values = level_errors.mask_missing(len(effects.names))
        return tabulate_estimates(
            effects.names, effects.estimates, values, level_errors.degrees_of_freedom
        )
    errors = estimator.estimate_standard_errors(effects.gradients, effects.link_gradients)
    uncertainty = replace(model.uncertainty, robust_errors=errors)
    contrasts = None if model.is_penalised else effects.gradients
    return build_estimate_table(effects.names, effects.estimates, uncertainty, contrasts)


def _find_event_label(run: TrainedRun) -> str | None:
    """Return the label of the class y = 1, or None unless y is a binary outcome."""
    data = run.prepared_data
    if class_labels := data.dataset.metadata.class_labels:
        return class_labels[-1]
    is_logit = run.descent_settings.loss.link == "logit"
    return "1" if is_logit and has_binary_target(data.split.train) else None


def _find_separated_rows(run: TrainedRun) -> Array | None:
    """Return a mask of the separated training rows. The trace stores only whether there are any."""
    if run.trace.stop_reason != "separation":
        return None
    return run.prepared_data.cache.get_or_compute(
        ("separated rows", run.descent_settings.loss.name, run.scaled_theta.tobytes()),
        lambda: find_separated_rows(run.objective, run.scaled_theta),
    )
