"""Forest plots of the groups' slopes and their confidence intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries, interleave_segments
from slopelab.reporting.plots.downsampling import sample_indices
from slopelab.reporting.text.group_slopes import GroupSlopes

LABELS_PER_TAIL = 7
MAX_PLOTTED_SLOPES = 120
MAX_CHART_HEIGHT = 364


def build_slope_charts(slopes: GroupSlopes, labels: Sequence[str]) -> list[Chart]:
    """Return one labelled chart or, for many groups, one of both tails and one of all groups."""
    order = slopes.descending_order
    if not len(order):
        return []
    x_axis = Axis(slopes.title, range=_compute_axis_range(slopes.values[:, order]))
    caption = "Each bar is a 95% interval. One that crosses 0 shows no clear change."
    if slopes.is_imprecise.any():
        caption += " Groups that are too imprecise to rank are only in the table."
    unlabelled_count = len(order) - 2 * LABELS_PER_TAIL
    if unlabelled_count <= LABELS_PER_TAIL:
        height = min(80 + 34 * len(order), MAX_CHART_HEIGHT)
        y_axis = Axis("", levels=[labels[group] for group in order])
        series = _build_forest_series(slopes, labels, order, np.arange(len(order)), size=9)
        return [Chart("From highest to lowest", caption, x_axis, y_axis, series, caption, height)]

    tail_groups = np.append(order[:LABELS_PER_TAIL], order[-LABELS_PER_TAIL:])
    levels = [labels[group] for group in tail_groups]
    levels.insert(LABELS_PER_TAIL, f"… {unlabelled_count:,} more …")
    y = np.delete(np.arange(len(levels)), LABELS_PER_TAIL)
    series = _build_forest_series(slopes, labels, tail_groups, y, size=9)
    tail_chart = Chart(
        "The highest and the lowest", caption, x_axis, Axis("", levels=levels), series, caption
    )

    ranks = sample_indices(len(order), MAX_PLOTTED_SLOPES)
    series = _build_forest_series(slopes, labels, order[ranks], -ranks, size=5)
    title = f"The {len(order):,} ranked groups, in order"
    caption = "Point at one to name it."
    if len(ranks) < len(order):
        caption += " An even sample is drawn."
    y_axis = Axis("", hidden=True)
    overview_chart = Chart(
        title, f"{title}. {caption}", x_axis, y_axis, series, caption, MAX_CHART_HEIGHT
    )
    return [tail_chart, overview_chart]


def _build_forest_series(
    slopes: GroupSlopes, labels: Sequence[str], groups: Array, y: Array, size: float
) -> list[ChartSeries]:
    """Return a zero line, and the estimates and error bars of `groups`, styled by significance."""
    estimates, lower, upper = slopes.values[:, groups]
    y_span = np.array([y.min() - 0.5, y.max() + 0.5])
    series = [ChartSeries("line", np.zeros(2), y_span, color="foreground", size=1, hoverable=False)]
    categories: list[tuple[str, str, Any, Array]] = [
        ("clearly above 0", "train", "circle", lower > 0),
        ("clearly below 0", "fit", "diamond", upper < 0),
        ("not clear", "muted", "square", ~((lower > 0) | (upper < 0))),
    ]
    for name, color, shape, mask in categories:
        if not mask.any():
            continue
        bar_x = interleave_segments(lower[mask], upper[mask])
        bar_y = interleave_segments(y[mask], y[mask])
        tooltips = [f"{labels[group]}: {slopes.describe_slope(group)}" for group in groups[mask]]
        series += [
            ChartSeries(
                "line", bar_x, bar_y, color=color, size=size / 4, opacity=0.7, hoverable=False
            ),
            ChartSeries(
                "points",
                estimates[mask],
                y[mask],
                name,
                color,
                size=size,
                shape=shape,
                tooltips=tooltips,
            ),
        ]
    return series


def _compute_axis_range(values: Array) -> tuple[float, float]:
    """Return a range that spans 0, all estimates and typical intervals, and clips outlying ones.

    `values` has shape (3, n_groups): the estimates, the lower bounds and the upper bounds.
    """
    estimates, lower, upper = values
    low, high = min(estimates.min(), 0), max(estimates.max(), 0)
    widths = upper - lower
    widths = widths[np.isfinite(widths)]
    max_extension = max(high - low, 2 * np.median(widths) if len(widths) else 0) or 1
    low = max(min(np.nanmin(values), 0), low - max_extension)
    high = min(max(np.nanmax(values), 0), high + max_extension)
    margin = (high - low or 1) / 25
    return float(low - margin), float(high + margin)
