"""Charts by descent step: each coefficient, and the cost at one or several learning rates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopelab.descent.trace import History, Trace
from slopelab.experiment.descent_analysis import AlphaChoice
from slopelab.experiment.training_record import TrainingRecord
from slopelab.features.response import ResponseTransform
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries
from slopelab.reporting.text.convergence import (
    describe_step_rule,
    explain_training,
    format_step_count,
)
from slopelab.reporting.text.numbers import format_number
from slopelab.reporting.text.run_summary import format_theta_name

MAX_THETA_CHARTS = 6
MAX_MARKED_STEPS = 39
MAX_COMPARISON_POINTS = 200
ALPHA_COLORS = {"small": "test", "auto": "forecast", "large": "fit"}


def format_cost_label(record: TrainingRecord) -> str:
    """Return the cost axis title, which names the response transform if there is one."""
    transform = ResponseTransform(record.settings["target"])
    if transform.is_identity:
        return "cost J"
    return f"cost J, of {transform.format_label(record.metadata.target_name)}"


def build_cost_axis(histories: Sequence[History], label: str = "cost J") -> Axis:
    """Return a logarithmic axis that spans the converging curves and clips the diverging ones."""
    high = 30 * max(history.costs[0] for history in histories)
    high = min(high, 2 * np.max([history.costs.max() for history in histories]))
    low = max(min(history.costs.min() for history in histories), high * 1e-40)
    return Axis(label, "log", (float(low / 2), float(high))) if high else Axis(label)


def build_cost_chart(record: TrainingRecord) -> Chart:
    """Plot the cost by step."""
    trace, history = record.trace, record.trace.history
    series = [ChartSeries("line", history.steps, history.costs, size=2.3)]
    if len(history.steps) <= MAX_MARKED_STEPS:
        series.append(ChartSeries("points", history.steps, history.costs, size=6))
    is_log = history.costs.max() > style.MAX_LINEAR_COST_RATIO * history.costs.min() > 0
    return Chart(
        "Cost by step",
        explain_training(record),
        _build_step_axis(trace.iterations, f"step, {describe_step_rule(trace)}"),
        Axis(format_cost_label(record), "log" if is_log else "linear"),
        series,
    )


def build_theta_charts(record: TrainingRecord) -> list[Chart]:
    """Plot the first coefficients by step, in separate charts since their units differ."""
    steps = record.trace.history.steps
    names = ["intercept", *record.feature_map.feature_names]
    step_axis = _build_step_axis(record.trace.iterations)
    charts = []
    for j, values in enumerate(record.compute_theta_history().T[:MAX_THETA_CHARTS]):
        symbol = format_theta_name(j)
        alt = f"{symbol} goes from {format_number(values[0])} to {format_number(values[-1])}."
        series = [ChartSeries("line" if len(steps) > 1 else "points", steps, values)]
        charts.append(Chart(f"{symbol}: {names[j]}", alt, step_axis, Axis(""), series, height=170))
    return charts


def build_alpha_chart(
    record: TrainingRecord, alternatives: dict[AlphaChoice, Trace]
) -> Chart | None:
    """Plot the recorded cost with `alternatives` at other learning rates, if there are any."""
    if not alternatives:
        return None
    traces = [*alternatives.values(), record.trace]
    names = [f"α = {format_number(trace.alpha, 3)} {_describe_outcome(trace)}" for trace in traces]
    names[-1] = f"this run: {names[-1]}"
    histories = [trace.history.subsample_steps(MAX_COMPARISON_POINTS) for trace in traces]
    colors = [*(ALPHA_COLORS[choice] for choice in alternatives), "train"]
    series = [
        ChartSeries("line", history.steps, history.costs, name, color, size=1.8, clippable=True)
        for history, name, color in zip(histories, names, colors, strict=True)
    ]
    series[-1] = replace(series[-1], size=3)
    return Chart(
        "This α beside others",
        f"Cost by step. {'; '.join(names)}.",
        Axis("step", "log1p"),
        build_cost_axis(histories, format_cost_label(record)),
        series,
        "The same optimizer from the same start. Each curve is named for what it really did.",
    )


def _build_step_axis(last_step: int, label: str = "step") -> Axis:
    return Axis(label, "log1p" if last_step > style.MAX_LINEAR_STEPS else "linear", integer=True)


def _describe_outcome(trace: Trace) -> str:
    if trace.status == "diverged":
        return "diverges"
    verb = "converges in" if trace.status == "converged" else "has not arrived after"
    return f"{verb} {format_step_count(trace.iterations)}"
