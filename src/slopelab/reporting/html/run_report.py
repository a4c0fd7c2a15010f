"""The HTML report and the PNG figures of a run."""

from dataclasses import replace
from typing import Any, Literal

from slopelab.diagnostics import Diagnostic
from slopelab.evaluation.calibration import compute_calibration
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment import GroupedRun, Run
from slopelab.experiment.descent_analysis import compare_learning_rates
from slopelab.experiment.group_slopes import compare_group_slopes
from slopelab.experiment.settings import ExperimentSettings
from slopelab.experiment.training_record import TrainingRecord
from slopelab.experiment.validation import build_learning_curve
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.html.forecast_report import build_forecast_section
from slopelab.reporting.html.group_fits import GroupFitPanel
from slopelab.reporting.html.group_forecasts import GroupForecastPanel
from slopelab.reporting.html.groups import GroupPanel, build_groups_section
from slopelab.reporting.html.live_descent import MAX_LIVE_FEATURES, build_live_descent_data
from slopelab.reporting.html.model_section import build_model_section
from slopelab.reporting.html.page import write_page
from slopelab.reporting.html.prediction_form import (
    build_forecaster_card,
    build_prediction_form,
    serialize_model_terms,
)
from slopelab.reporting.html.tables import HtmlTable
from slopelab.reporting.plots.calibration import build_calibration_chart
from slopelab.reporting.plots.charts import Chart
from slopelab.reporting.plots.fit_charts import build_fit_chart, build_residual_chart
from slopelab.reporting.plots.fit_view import FitView, build_fit_view, has_single_input_axis
from slopelab.reporting.plots.learning_curve import build_learning_curve_chart
from slopelab.reporting.plots.matplotlib_renderer import save_png
from slopelab.reporting.plots.path_charts import build_path_charts
from slopelab.reporting.plots.slope_charts import build_slope_charts
from slopelab.reporting.plots.step_charts import (
    build_alpha_chart,
    build_cost_chart,
    build_theta_charts,
)
from slopelab.reporting.text import interpretation, run_summary
from slopelab.reporting.text.coefficients import format_coefficient_rows
from slopelab.reporting.text.convergence import explain_training
from slopelab.reporting.text.diagnostics import format_diagnostic
from slopelab.reporting.text.forecasts import rank_groups_by_forecast
from slopelab.reporting.text.group_slopes import (
    describe_extreme_slopes,
    describe_slope_significance,
    label_group_slopes,
)
from slopelab.reporting.text.numbers import format_with_interval
from slopelab.settings.serialization import format_config_value
from slopelab.storage.run_directory import RunDirectory

MIN_SORTABLE_ROWS = 8


def write_report(directory: RunDirectory, run: Run, command: str) -> None:
    """Write report.html and the figures. A grouped run shows its slowest group's descent."""
    title = run_summary.format_title(run.prepared_data.dataset.metadata)
    if isinstance(run, GroupedRun) and run.runs:
        plotted_run = run.slowest_group[1]
        view = _build_view(plotted_run, run.metrics)
        context = _build_grouped_context(run)
        figure_title = f"{title}, {context['slowest_group']}"
    else:
        plotted_run = run
        view = _build_view(run, run.metrics)
        context = _build_ungrouped_context(run, view)
        figure_title = title
    record, model = plotted_run.training_record, plotted_run.model
    _save_figures(directory, view, record, figure_title)

    forecast_section = None
    if run.settings.forecast.horizon and run.forecast:
        forecast_section = build_forecast_section(
            run.forecast, directory.report_file, directory.forecast_file
        )
    penalty_path = plotted_run.penalty_path
    calibration = compute_calibration(model, plotted_run.prepared_data.split)
    residual_chart = (
        build_calibration_chart(calibration)
        if calibration and calibration.quantity in ("probability", "count")
        else build_residual_chart(view, plotted_run.descent_settings.loss)
    )
    feature_names = record.feature_map.feature_names
    write_page(
        directory.report_file,
        "run.html",
        **context,
        title=title,
        record=record,
        model_section=build_model_section(run),
        has_input_axis=view.has_input_axis,
        training_explanation=explain_training(record),
        forecast=forecast_section,
        notes=_collect_notes(run, forecast_section),
        prediction_form=_build_prediction_section(directory, run, model),
        path_charts=build_path_charts(penalty_path, feature_names) if penalty_path else [],
        learning_curve_chart=None if run.metrics.groups else _build_learning_curve_chart(run),
        focus=_select_focus(run),
        descent=build_live_descent_data(plotted_run, view, command),
        max_live_features=MAX_LIVE_FEATURES,
        alpha_chart=build_alpha_chart(record, compare_learning_rates(plotted_run)),
        residual_chart=residual_chart,
        theta_charts=build_theta_charts(record),
        key_metrics=run_summary.format_key_metrics(run),
        settings={
            key: format_config_value(value) for key, value in record.flatten_settings().items()
        },
        command=command,
    )


def _select_focus(run: Run) -> Literal["descent", "generalisation", "model"]:
    """Return the topic that follows the summary, by the settings that the user changed."""
    settings, defaults = run.settings, ExperimentSettings()
    default_descent = replace(
        defaults.descent, loss=settings.descent.loss, penalty=settings.descent.penalty
    )
    is_descent_changed = (
        settings.descent != default_descent
        or settings.features.scaling != defaults.features.scaling
    )
    if is_descent_changed or run.trace.status != "converged":
        return "descent"
    if settings.features.degree != defaults.features.degree or settings.descent.penalty.strength:
        return "generalisation"
    # The shipped data sets exist to show the descent.
    return "model" if run.prepared_data.dataset.metadata.name == "file" else "descent"


def _build_learning_curve_chart(run: Run) -> Chart | None:
    settings = run.descent_settings
    curve = build_learning_curve(run.prepared_data, settings) if run.metrics.validation else None
    return build_learning_curve_chart(curve, settings.loss.score) if curve else None


def _build_prediction_section(
    directory: RunDirectory, run: Run, regression: LinearModel | None
) -> dict[str, Any] | None:
    """Return the form of the saved regression, or the card of the saved forecaster."""
    if regression is None:
        return None
    if run.settings.forecast.horizon and run.forecast:
        return build_forecaster_card(directory, run.forecast.model)
    return build_prediction_form(directory, regression, run.prepared_data.split.train)


def _build_view(run: Run, metrics: Metrics) -> FitView:
    train, test = run.prepared_data.split
    # With several inputs the x axis is the prediction, where a forecast's date has no position.
    forecast = metrics.forecast if has_single_input_axis(train) else None
    return build_fit_view(train, test, run.model, forecast)


def _save_figures(
    directory: RunDirectory, view: FitView, record: TrainingRecord, title: str
) -> None:
    save_png(replace(build_fit_chart(view), title=title), directory.fit_figure)
    cost_title = f"{title}: {record.trace.status}"
    save_png(replace(build_cost_chart(record), title=cost_title), directory.cost_figure)


def _collect_notes(run: Run, forecast_section: dict[str, Any] | None) -> list[str | Diagnostic]:
    """Return the run's notes, except those that `forecast_section` already displays."""
    notes: list[str | Diagnostic] = []
    if run.model and not run.metrics.groups:
        notes += interpretation.describe_other_effects(run)
    notes += run_summary.collect_run_notes(run.metrics)
    if forecast_section is None:
        return notes
    displayed = {forecast_section["backtest_summary"]}
    for key in "warnings", "effects", "caveats":
        displayed.update(forecast_section[key])
    return [
        note
        for note in notes
        if (note if isinstance(note, str) else format_diagnostic(note)) not in displayed
    ]


def _build_ungrouped_context(run: Run, view: FitView) -> dict[str, Any]:
    """Return the variables of run.html that describe a single model."""
    model, metrics = run.model, run.metrics
    context: dict[str, Any] = {
        "fit_chart": build_fit_chart(view, metrics.forecaster),
        "forecast_comparison": _compare_forecasts(metrics),
        "coefficient_footer": run_summary.format_coefficient_footer(run),
        **dict.fromkeys(
            ("headline", "equation", "model_terms", "coefficient_table", "groups", "slope_charts")
        ),
    }
    if model:
        context |= {
            "headline": interpretation.describe_leading_effect(run),
            "equation": run_summary.format_equation(
                run.training_record, metrics.theta or [], model
            ),
            "model_terms": serialize_model_terms(model, run.prepared_data.split.train),
            "coefficient_table": _build_coefficient_table(model, metrics),
        }
    if run.settings.forecast.horizon and run.forecast:
        context["groups"] = build_groups_section(
            run.prepared_data.dataset.metadata,
            [GroupForecastPanel(run.forecast, {"": model})],
            rank_groups_by_forecast(run.forecast),
        )
    return context


def _build_grouped_context(run: GroupedRun) -> dict[str, Any]:
    """Return the variables of run.html that compare the groups."""
    metadata = run.prepared_data.dataset.metadata
    slopes = label_group_slopes(compare_group_slopes(run))
    primary_slopes = slopes[0]
    labels = list(run.runs)
    panels: list[GroupPanel] = [GroupFitPanel(run, slopes)]
    if run.settings.forecast.horizon and run.forecast:
        panels.insert(0, GroupForecastPanel(run.forecast, run.models))
        ranked_codes = rank_groups_by_forecast(run.forecast)
    else:
        code_by_label = {label: code for code, label in enumerate(metadata.group_labels)}
        ranked_codes = [code_by_label[labels[index]] for index in primary_slopes.table_order]
    return {
        "headline": describe_extreme_slopes(run, primary_slopes),
        "forecast_comparison": run_summary.FORECASTER_ADVICE,
        "slope_summary": describe_slope_significance(run, primary_slopes),
        "slope_charts": build_slope_charts(primary_slopes, labels),
        "groups": build_groups_section(metadata, panels, ranked_codes),
        "slowest_group": f"{metadata.role_columns['by']} = {run.slowest_group[0]}",
    }


def _compare_forecasts(metrics: Metrics) -> str:
    """Return sentences with the next values of the forecaster and of the regression model."""
    sentences = []
    interval_label = "95% interval"  # on the first sentence only
    for source, forecast in ("forecaster", metrics.forecaster), ("line", metrics.forecast):
        if forecast:
            value = format_with_interval(
                forecast.value, forecast.lower, forecast.upper, interval_label
            )
            sentences.append(f"The {source} gives {value} for {forecast.x}.")
            interval_label = ""
    if metrics.backtest or len(sentences) > 1:
        sentences.append(run_summary.FORECASTER_ADVICE)
    return " ".join(sentences)


def _build_coefficient_table(model: LinearModel, metrics: Metrics) -> HtmlTable:
    rows = [
        [name if j is None else f"{run_summary.format_theta_name(j)} {name}", *cells]
        for j, (name, *cells) in format_coefficient_rows(model, metrics)
    ]
    headers = ["feature", *run_summary.COEFFICIENT_HEADER, "meaning"]
    if not any(row[-1] for row in rows):
        headers, rows = headers[:-1], [row[:-1] for row in rows]
    return HtmlTable("Coefficients", headers, rows, sortable=len(rows) >= MIN_SORTABLE_ROWS)
