"""The lines of a run's summary that the terminal and the report share."""

import math

from slopelab.data.dataset import DatasetMetadata
from slopelab.descent.hints import has_exact_stability_limit
from slopelab.diagnostics import Diagnostic
from slopelab.evaluation.cross_validation import ValidationResult
from slopelab.evaluation.metrics import Metrics, PointForecast, Scores
from slopelab.experiment.runs import Run
from slopelab.experiment.training_record import TrainingRecord
from slopelab.features.terms import Term
from slopelab.forecasting.backtest import BacktestScores
from slopelab.inference.coefficients import Coefficient
from slopelab.models.linear_model import LinearModel
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.residual import SQUARED
from slopelab.reporting.text.numbers import MAX_DIGITS, format_number, format_p_value
from slopelab.reporting.text.phrases import format_count

MAX_EQUATION_TERMS = 8
EQUATION_GROUPING_THRESHOLD = 10_000  # smaller coefficients read better without separators
COEFFICIENT_DIGITS = 7
FORECASTER_ADVICE = "For the future, use the forecaster. The line describes the past as a whole."
COEFFICIENT_HEADER = "estimate", "standard error", "95% interval", "p-value"
SUBSCRIPT_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")

type LabelledLine = tuple[str, str]


def format_theta_name(j: int) -> str:
    """Return the symbol of coefficient `j`, such as θ₁."""
    return "θ" + str(j).translate(SUBSCRIPT_DIGITS)


def format_title(metadata: DatasetMetadata) -> str:
    """Return the data set's title, followed by its name."""
    return f"{metadata.title} (dataset {metadata.name})"


def format_equation(record: TrainingRecord, theta: list[float], model: LinearModel) -> str:
    """Return the fit in the original units, such as `Close = -5272.046 + 0.3514194·days`."""
    feature_map, transform = model.feature_map, model.response_transform
    has_cancellation = any(map(_is_prone_to_cancellation, feature_map.terms))
    digits = MAX_DIGITS if has_cancellation else COEFFICIENT_DIGITS
    terms = []
    slopes, names = theta[1:], feature_map.feature_names
    if term := model.eliminated_term:
        slopes = slopes[: term.feature_slice.start] + slopes[term.feature_slice.stop :]
        names = term.remaining_map.feature_names
    for slope, name in zip(slopes, names, strict=True):
        if slope or len(theta) <= MAX_EQUATION_TERMS:  # a lasso's zeros would displace the rest
            magnitude = format_number(abs(slope), digits, EQUATION_GROUPING_THRESHOLD)
            terms.append(f" {'-' if slope < 0 else '+'} {magnitude}·{name}")
    response = transform.format_label(record.metadata.target_name)
    intercept = format_number(theta[0], digits, EQUATION_GROUPING_THRESHOLD)
    equation = f"{response} = {intercept}{''.join(terms[:MAX_EQUATION_TERMS])}"
    if len(terms) > MAX_EQUATION_TERMS:
        equation += " + …"
    if term:
        equation += f" + the effect of {term.input.name}"
    if feature_map.offset_terms:
        equation += " + the offset"
    if origin := getattr(feature_map.date_encoding, "origin", None):
        equation += f", with days counted from {origin}"
    return equation


def format_coefficient_cells(coefficient: Coefficient) -> list[str]:
    """Return the cells under `COEFFICIENT_HEADER`."""
    estimate, standard_error = coefficient.estimate, coefficient.standard_error
    # A relatively narrow interval needs more digits for its bounds to differ.
    t_statistic = abs(estimate) / standard_error if standard_error else 0
    digits = min(max(5, math.ceil(math.log10(t_statistic + 1)) + 2), MAX_DIGITS)
    lower = format_number(coefficient.lower, digits)
    upper = format_number(coefficient.upper, digits)
    interval = f"{lower} to {upper}"
    if lower == upper:  # an exact fit, whose further digits show only where the descent stopped
        interval, digits = "exact", COEFFICIENT_DIGITS
    return [
        format_number(estimate, max(COEFFICIENT_DIGITS, digits)),
        format_number(standard_error, 3),
        "-" if coefficient.lower is None else interval,
        format_p_value(coefficient.p_value),
    ]


def format_coefficient_footer(run: Run) -> str:
    """Name the standard errors' method, and give the adjusted R² if it is defined."""
    metrics, transform = run.metrics, run.prepared_data.response_transform
    footer = f"Standard errors: {metrics.standard_error_method}."
    if metrics.adjusted_r2 is not None:
        response = transform.format_label(run.training_record.metadata.target_name)
        label = "Adjusted R²" if transform.is_identity else f"Adjusted R² of {response}"
        footer += f" {label}: {format_number(metrics.adjusted_r2, 4)}."
    return footer


def format_key_metrics(run: Run) -> list[LabelledLine]:
    """Return the lines on the rows, the descent, the penalty and the scores."""
    record, metrics = run.training_record, run.metrics
    counts = metrics.row_counts
    r2_label = "R²"
    if not run.prepared_data.response_transform.is_identity:
        r2_label += f" in {record.metadata.target_name}'s own units"
    lines = [
        ("rows", f"{counts.train:,} train, {counts.test:,} test, {counts.dropped:,} dropped"),
        ("descent", _format_descent(record)),
    ]
    if metrics.penalty_strength:
        lines.append(("penalty", _format_penalty(record, metrics)))
    if quantile := record.settings["loss"].get("quantile"):
        lines.append(("quantile", f"the line has {100 * quantile:g}% of the rows below it"))
    return [*lines, *_format_score_lines(metrics, run.descent_settings.loss, r2_label)]


def format_point_forecasts(metrics: Metrics) -> list[LabelledLine]:
    """Return the lines on the next value, by the forecaster and by the regression."""
    forecasts = {"forecaster": metrics.forecaster, "on the line": metrics.forecast}
    lines = [
        (label, _format_point_forecast(forecast))
        for label, forecast in forecasts.items()
        if forecast
    ]
    if len(lines) > 1 or metrics.backtest:
        lines.append(("", FORECASTER_ADVICE))
    return lines


def describe_backtest_scores(scores: BacktestScores, level: float = 0.95) -> str:
    """Compare the backtest's error with the naive forecasts', and state its coverage."""
    horizon = f"{format_count(scores.horizon, 'period')} ahead"
    if scores.mae is None:
        return f"There is too little history to backtest {horizon}."
    naive_maes = {
        "the last value": scores.last_value_mae,
        "the last season": scores.last_season_mae,
    }
    baselines = " and ".join(
        f"{format_number(mae, 4)} for {name}" for name, mae in naive_maes.items() if mae is not None
    )
    return (
        f"In a backtest up to {horizon}, the forecaster's mean error is "
        f"{format_number(scores.mae, 4)}, against {baselines}. Its {100 * level:g}% intervals held "
        f"{scores.coverage:.0%} of {scores.points:,} values."
    )


def collect_run_notes(metrics: Metrics) -> list[Diagnostic | str]:
    """Return the validation verdict, the backtest summary and the diagnostics, in that order."""
    notes: list[Diagnostic | str] = []
    if metrics.validation:
        notes.append(metrics.validation.compare_with_baselines(metrics.status == "converged"))
    if metrics.backtest:
        notes.append(describe_backtest_scores(metrics.backtest))
    if (scores := metrics.forecast_test) and scores.mae is not None:
        notes.append(
            f"On {format_count(scores.points, 'test row')} within the horizon, the forecaster's "
            f"mean error is {format_number(scores.mae, 4)}, and its intervals held "
            f"{scores.coverage:.0%}."
        )
    return [*notes, *metrics.diagnostics]


def _is_prone_to_cancellation(term: Term) -> bool:
    """Return whether `term` is a power whose expanded coefficients nearly cancel."""
    factor = term.factors[0]
    return factor.power > 2 or abs(factor.centre) > 10 * factor.radius


def _format_descent(record: TrainingRecord) -> str:
    trace = record.trace
    condition_number = format_number(trace.condition_number, 3)
    text = f"{trace.solver}, scaling {record.scaling.name}, condition number {condition_number}"
    if trace.stable_alpha:
        text += f", stable for α < {format_number(trace.stable_alpha, 3)}"
        if not has_exact_stability_limit(record.settings):
            text += " (a conservative bound)"
    return text


def _format_penalty(record: TrainingRecord, metrics: Metrics) -> str:
    settings = record.settings["penalty"]
    text = f"{settings['name']} of strength {format_number(metrics.penalty_strength)}"
    if metrics.penalty_l1_ratio is not None:
        text += f" and l1_ratio {metrics.penalty_l1_ratio}"
    if settings["strength"] == "auto":
        text += ", chosen by validation"
    return text


def _format_score_lines(metrics: Metrics, loss: LinkLoss, r2_label: str) -> list[LabelledLine]:
    """Return the training, test, baseline and validation scores, each by the fitted `loss`."""
    is_squared = loss == SQUARED
    noun, prefix = ("cost", "") if is_squared else ("loss", f"{loss.score} ")
    lines = []
    for name, scores, cost, mean_loss in (
        ("train", metrics.train, metrics.train_cost, metrics.train_loss),
        ("test", metrics.test, metrics.test_cost, metrics.test_loss),
    ):
        if scores:
            score = prefix + format_number(cost if is_squared else mean_loss)
            lines.append((f"{name} {noun}", f"{score}  ({_format_scores(scores, r2_label)})"))
    if metrics.test and (baseline := metrics.baseline):
        score = format_number(baseline.test_cost if is_squared else baseline.test_loss)
        rule = baseline.rule if is_squared else loss.null_model_name
        lines.append(("baseline", f"{prefix}{score}  (test {noun} of the {rule})"))
    if metrics.validation:
        lines.append(("validation", prefix + _format_validation(metrics, metrics.validation)))
    return lines


def _format_scores(scores: Scores, r2_label: str) -> str:
    details = (
        f"RMSE {format_number(scores.rmse, 4)}, MAE {format_number(scores.mae, 4)}, "
        f"{r2_label} {format_number(scores.r2, 4)}"
    )
    return details if scores.auc is None else f"{details}, AUC {format_number(scores.auc, 3)}"


def _format_validation(metrics: Metrics, validation: ValidationResult) -> str:
    method = validation.method
    if metrics.status != "converged":
        method += ", if converged"
    baselines = ", ".join(
        f"the {name} gives {format_number(score, 4)}"
        for name, score in validation.baselines.items()
    )
    return f"{format_number(validation.score)}  ({method}; predicting {baselines})"


def _format_point_forecast(forecast: PointForecast) -> str:
    text = f"{format_number(forecast.value)} at {forecast.x}"
    if forecast.lower is None:
        return text
    lower, upper = format_number(forecast.lower, 5), format_number(forecast.upper, 5)
    return f"{text}  (95% interval {lower} to {upper})"
