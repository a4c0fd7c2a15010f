"""The evaluation step: scores, cross-validation, effects, diagnostics and the forecast."""

from dataclasses import dataclass, replace
from itertools import compress

from slopelab.data.split import TrainTestSplit
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.evaluation.diagnostics import diagnose_season
from slopelab.evaluation.generalisation import diagnose_excessive_penalty, diagnose_overfitting
from slopelab.evaluation.metrics import (
    Metrics,
    add_forecast_metrics,
    build_base_metrics,
    evaluate_model,
    predict_point,
)
from slopelab.experiment.forecasts import compute_default_forecast, compute_forecast
from slopelab.experiment.level_model import compute_level_joint_tests, diagnose_levels
from slopelab.experiment.model_building import build_effect_table, build_uncertainty_estimator
from slopelab.experiment.prepared_data import diagnose_data, sort_train_rows
from slopelab.experiment.training import TrainedRun, build_training_record
from slopelab.experiment.training_record import TrainingRecord
from slopelab.experiment.validation import cross_validate, fit_scoring_loss
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.inference.coefficients import Coefficient, JointTest, compute_joint_tests
from slopelab.inference.effects import compute_average_effects, compute_probability_effects
from slopelab.inference.level_estimator import LevelEstimator
from slopelab.models.grouped_model import GroupedModel
from slopelab.models.linear_model import LinearModel
from slopelab.models.penalties import ElasticNet


@dataclass(frozen=True)
class Run(TrainedRun):
    """An evaluated run: a trained run with everything that is stored or reported.

    Attributes
    ----------
    predictor : LinearModel, GroupedModel or None
        The model that is saved and served. None if the descent diverged.
    forecast : DatasetForecast or None
        The forecaster's result, to the horizon or else for one step, if the rows are a series.
    """

    training_record: TrainingRecord
    predictor: LinearModel | GroupedModel | None
    metrics: Metrics
    forecast: DatasetForecast | None

    @property
    def model(self) -> LinearModel | None:
        """The predictor, if it is a single linear model."""
        return self.predictor if isinstance(self.predictor, LinearModel) else None


def evaluate_single_run(run: TrainedRun, model: LinearModel | None) -> Run:
    """Evaluate a run without groups. `model` is None if the descent diverged."""
    data, loss, settings = run.prepared_data, run.descent_settings.loss, run.settings.forecast
    forecast = None
    if settings.horizon:
        forecast = compute_forecast(data, settings, loss)
    elif model:
        forecast = compute_default_forecast(data, settings, loss)

    scored_forecast = forecast if model else None
    diagnostics = (
        *data.dataset.metadata.collect_diagnostics(),
        *diagnose_levels(run),
        *diagnose_data(data, loss),
        *diagnose_season(run.design, scored_forecast),
    )
    metrics = compute_regression_metrics(run, model, diagnostics)
    metrics = _add_generalisation_diagnostics(metrics, run)
    metrics = add_forecast_metrics(metrics, scored_forecast, settings)
    if model and forecast and metrics.backtest:
        metrics = _add_first_prediction(metrics, model, forecast)
    return build_run(run, model, metrics, forecast)


def build_run(
    run: TrainedRun,
    model: LinearModel | None,
    metrics: Metrics,
    forecast: DatasetForecast | None = None,
) -> Run:
    """Combine a trained run with the results of its evaluation."""
    return Run(
        **run.get_training_fields(),
        training_record=build_training_record(run),
        predictor=model,
        metrics=metrics,
        forecast=forecast,
    )


def compute_regression_metrics(
    run: TrainedRun, model: LinearModel | None, diagnostics: tuple[Diagnostic, ...]
) -> Metrics:
    """Score and cross-validate `model`, and tabulate its coefficients and average effects."""
    data, descent = run.prepared_data, run.descent_settings
    split = TrainTestSplit(sort_train_rows(data), data.split.test)
    metrics = build_base_metrics(data.dataset.metadata, split, run.trace, diagnostics)
    metrics = replace(metrics, penalty_strength=float(descent.penalty.strength) or None)
    if isinstance(descent.penalty, ElasticNet):
        metrics = replace(metrics, penalty_l1_ratio=float(descent.penalty.l1_ratio))
    if model is None:
        return metrics

    scoring_loss = fit_scoring_loss(data, descent.loss)
    validation = cross_validate(data, descent)
    metrics = evaluate_model(metrics, split, model, scoring_loss, validation, run.settings.forecast)
    average_effects = compute_average_effects(model, split.train)
    probability_effects = compute_probability_effects(model, split.train)
    probability_table = build_effect_table(run, model, probability_effects)
    separation = _diagnose_separation(run)
    if probability_table and separation:
        # The delta method would give a probability of 0 or 1 a standard error of 0.
        probability_table = [
            Coefficient(row.name, row.estimate, None, None, None, None) for row in probability_table
        ]
    return replace(
        metrics,
        diagnostics=(*separation, *metrics.diagnostics),
        joint_tests=_test_terms(run, model),
        average_effects=build_effect_table(run, model, average_effects),
        probability_effects=probability_table,
    )


def _add_generalisation_diagnostics(metrics: Metrics, run: TrainedRun) -> Metrics:
    diagnostics = diagnose_overfitting(metrics, run.design, run.settings.descent)
    if run.prepared_data.response_transform.is_identity:
        diagnostics += diagnose_excessive_penalty(metrics, run.design, run.settings.descent)
    # A higher degree remedies neither fault, so `curvature` would contradict their advice.
    others = [item for item in metrics.diagnostics if not diagnostics or item.code != "curvature"]
    return replace(metrics, diagnostics=(*diagnostics, *others))


def _test_terms(run: TrainedRun, model: LinearModel) -> list[JointTest] | None:
    estimator = build_uncertainty_estimator(run)
    if isinstance(estimator, LevelEstimator):
        return compute_level_joint_tests(run, estimator, model)
    return compute_joint_tests(model, run.design, estimator)


def _add_first_prediction(
    metrics: Metrics, model: LinearModel, forecast: DatasetForecast
) -> Metrics:
    """Add the regression's prediction for the first forecast date, if its inputs are known."""
    inputs = forecast.future_inputs
    if not inputs or not metrics.forecaster or metrics.forecast:
        return metrics
    first_row = [column[:1] for column in inputs]
    return replace(metrics, forecast=predict_point(model, first_row, metrics.forecaster.x))


def _diagnose_separation(run: TrainedRun) -> list[Diagnostic]:
    if run.trace.stop_reason != "separation":
        return []
    estimator = build_uncertainty_estimator(run)
    if estimator.is_separated is None:
        return []
    is_divergent = estimator.find_divergent()
    return [
        make_diagnostic(
            "separation",
            separated_count=estimator.is_separated.sum(),
            row_count=len(estimator.is_separated),
            includes_intercept=bool(is_divergent[0] and run.design.axes.has_intercept),
            features=list(compress(run.design.feature_map.feature_names, is_divergent[1:])),
        )
    ]
