"""Charts of the prediction against each input: curves, and ranked intervals for a category."""

from typing import Any

import numpy as np

from slopelab.data.arrays import Array, format_value
from slopelab.inference.effect_curves import Assignment, EffectCurve, EffectCurves, InputEffect
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries, interleave_segments
from slopelab.reporting.plots.downsampling import sample_indices
from slopelab.reporting.text.effects import format_event
from slopelab.reporting.text.numbers import format_number, format_with_interval

MAX_POINTS = 1000  # in one chart
MAX_TOTAL_POINTS = 6000  # in all charts
MAX_LEVELS = 21
MAX_LISTED_REFERENCE_VALUES = 12
CHART_HEIGHT = 260
DODGE_WIDTH = 0.6  # spanned by one level's intervals, in units of the level axis


def build_effect_charts(model: LinearModel, curves: EffectCurves) -> list[Chart]:
    """Return one chart for each of `curves.effects`."""
    response_label = _format_response_label(model, curves)
    return [
        _build_interval_chart(model, effect, response_label)
        if effect.is_discrete
        else _build_curve_chart(model, curves, effect, response_label)
        for effect in curves.effects
    ]


def describe_effect_charts(model: LinearModel, curves: EffectCurves) -> str:
    """Return the caption that the effect charts share."""
    sentences = []
    if curves.input_count > 1:
        sentences.append("Each chart varies one input, and averages over the rows' other inputs.")
    has_intervals = any(
        np.isfinite(curve.lower).any() for effect in curves.effects for curve in effect.curves
    )
    if has_intervals:
        sentences.append("Bands and bars are 95% confidence intervals of the prediction.")
    elif reason := model.explain_missing_mean_interval():
        sentences.append(f"There are no confidence intervals, {reason}.")
    if curves.input_count > 1 and not all(effect.is_discrete for effect in curves.effects):
        sentences.append("Dots are training rows, each with its own values of the other inputs.")
    if len(curves.effects) < curves.input_count:
        sentences.append(
            f"{len(curves.effects)} of {curves.input_count:,} inputs are drawn; the rest have "
            "smaller effects, or effects that the data does not identify."
        )
    return " ".join(sentences)


def format_assignment(model: LinearModel, assignment: Assignment) -> str:
    """Format the values of inputs, as in "age = 42, student = No"."""
    return ", ".join(
        f"{model.inputs[j].name} = {_format_input_value(model, j, value)}"
        for j, value in assignment.items()
    )


def _format_input_value(model: LinearModel, input_index: int, value: Any) -> str:
    if levels := model.inputs[input_index].levels:
        return levels[int(value)]
    if isinstance(value, np.datetime64):
        return format_value(value)
    return format_number(float(value), grouping_threshold=10_000)  # a year has no separator


def _format_response_label(model: LinearModel, curves: EffectCurves) -> str:
    name = model.target_name
    if model.response_transform.name == "logit" and model.event_label:
        return f"P({format_event(model)})"
    exposure = " × ".join(model.inputs[j].name for j in curves.exposure_indices)
    return f"{name} per unit of {exposure}" if exposure else name


def _get_curve_color(effect: InputEffect, curve_index: int) -> str:
    if len(effect.curves) == 1:
        return "fit"
    return style.COLOR_CYCLE[curve_index % len(style.COLOR_CYCLE)]


def _describe_curves(model: LinearModel, effect: InputEffect) -> str:
    """Say which inputs are fixed instead of averaged, and how many curves are omitted."""
    sentences = []
    if len(effect.fixed_values) > MAX_LISTED_REFERENCE_VALUES:
        sentences.append("The inputs that interact with it are fixed at typical values.")
    elif effect.fixed_values:
        sentences.append(f"With {format_assignment(model, effect.fixed_values)}.")
    if effect.omitted_curve_count:
        curve_count = len(effect.curves)
        total_count = curve_count + effect.omitted_curve_count
        sentences.append(f"The {curve_count} most frequent of {total_count:,} groups are drawn.")
    return " ".join(sentences)


def _build_curve_chart(
    model: LinearModel, curves: EffectCurves, effect: InputEffect, response_label: str
) -> Chart:
    """Return the curves of a numeric or date input, with their bands and the training rows."""
    point_count = min(MAX_POINTS, MAX_TOTAL_POINTS // len(curves.effects))
    rows = curves.sample.take(sample_indices(len(curves.sample), point_count))
    x = np.asarray(rows.x[effect.input_index])
    size, opacity = (6, 0.7) if len(rows) < 200 else (4, 0.35)
    bands, points, lines = [], [], []
    is_unassigned = np.ones(len(rows), bool)
    for index, curve in enumerate(effect.curves):
        color = _get_curve_color(effect, index)
        if curve.moderator_values:
            mask = np.all([rows.x[j] == value for j, value in curve.moderator_values.items()], 0)
            is_unassigned &= ~mask
            points.append(
                ChartSeries("points", x[mask], rows.y[mask], "", color, size=size, opacity=opacity)
            )
        if np.isfinite(curve.lower).any():
            bands.append(
                ChartSeries(
                    "band",
                    effect.grid,
                    curve.lower,
                    color=color,
                    upper=curve.upper,
                    opacity=style.CONFIDENCE_BAND_OPACITY,
                    clippable=True,
                )
            )
        lines.append(
            ChartSeries(
                "line",
                effect.grid,
                curve.predicted,
                format_assignment(model, curve.moderator_values) or "fit",
                color,
                size=1.3 if len(effect.grid) > 500 else None,
                dashed=index >= len(style.COLOR_CYCLE),
                clippable=True,
            )
        )
    color = "train" if len(effect.curves) == 1 else "muted"
    x, y = x[is_unassigned], rows.y[is_unassigned]
    points.insert(0, ChartSeries("points", x, y, color=color, size=size, opacity=opacity))
    name = model.inputs[effect.input_index].name
    predicted = np.concatenate([curve.predicted for curve in effect.curves])
    low, high = format_number(np.nanmin(predicted), 3), format_number(np.nanmax(predicted), 3)
    return Chart(
        name,
        f"Predicted {response_label}, from {low} to {high}, against {name}.",
        Axis(name),
        Axis(response_label),
        [*(series for series in points if len(series.x)), *bands, *lines],
        _describe_curves(model, effect),
        CHART_HEIGHT,
    )


def _build_interval_chart(model: LinearModel, effect: InputEffect, response_label: str) -> Chart:
    """Return the levels' predictions and intervals, from the highest to the lowest."""
    predicted = np.ma.masked_invalid([curve.predicted for curve in effect.curves]).mean(axis=0)
    order = np.argsort(-predicted.filled(np.nan), kind="stable")[: predicted.count()]
    labels = [_format_input_value(model, effect.input_index, value) for value in effect.grid[order]]
    positions = np.arange(len(order))
    captions = [_describe_curves(model, effect)]
    level_count = len(model.inputs[effect.input_index].levels)
    if len(effect.grid) < level_count:
        captions.append(f"The {len(effect.grid):,} most frequent of {level_count:,} are ranked.")
    if missing_count := len(effect.grid) - len(order):
        captions.append(f"The data does not identify {missing_count:,} other level(s).")
    axis_labels = labels
    if len(order) > MAX_LEVELS:
        tail = MAX_LEVELS // 2
        axis_labels = [*labels[:tail], f"… {len(order) - 2 * tail:,} more …", *labels[-tail:]]
        order, labels = np.append(order[:tail], order[-tail:]), labels[:tail] + labels[-tail:]
        positions = np.delete(np.arange(len(axis_labels)), tail)
    series = []
    curve_count = len(effect.curves)
    for index, curve in enumerate(effect.curves):
        y = positions + DODGE_WIDTH * ((index + 0.5) / curve_count - 0.5)
        name = format_assignment(model, curve.moderator_values)
        series += _build_interval_series(effect, index, order, y, labels, name)
    name = model.inputs[effect.input_index].name
    return Chart(
        name,
        f"Predicted {response_label} by {name}: highest for {labels[0]}, lowest for {labels[-1]}.",
        Axis(response_label),
        Axis("", levels=axis_labels),
        series,
        " ".join(filter(None, captions)),
        min(max(CHART_HEIGHT, 64 + 8 * curve_count * len(axis_labels)), 2 * CHART_HEIGHT),
    )


def _build_interval_series(
    effect: InputEffect, curve_index: int, order: Array, y: Array, labels: list[str], name: str
) -> list[ChartSeries]:
    """Return the error bars and estimates of one curve's levels `order`, at the heights `y`."""
    curve, color = effect.curves[curve_index], _get_curve_color(effect, curve_index)
    tooltips = [
        f"{', '.join(filter(None, [label, name]))}: {_format_estimate(curve, index)}"
        for label, index in zip(labels, order, strict=True)
    ]
    bar_x = interleave_segments(curve.lower[order], curve.upper[order])
    return [
        ChartSeries("line", bar_x, interleave_segments(y, y), color=color, size=2, hoverable=False),
        ChartSeries(
            "points",
            curve.predicted[order],
            y,
            name,
            color,
            size=9,
            shape="circle" if curve_index < len(style.COLOR_CYCLE) else "diamond",
            tooltips=tooltips,
        ),
    ]


def _format_estimate(curve: EffectCurve, index: int) -> str:
    if np.isnan(curve.predicted[index]):
        return "not identified"
    bounds = curve.lower[index], curve.upper[index]
    lower, upper = map(float, bounds) if np.isfinite(bounds).all() else (None, None)
    return format_with_interval(float(curve.predicted[index]), lower, upper, "95% interval")
