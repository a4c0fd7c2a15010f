"""Rendering of charts with Matplotlib, for PNG files and notebooks."""

import math
import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateFormatter, AutoDateLocator
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from slopelab.data.arrays import is_datetime
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Chart, ChartSeries
from slopelab.reporting.text.numbers import format_number
from slopelab.storage import atomic

COLORS = {name: light for name, (light, _) in style.PALETTE.items()}
RC_PARAMS: Any = {
    "text.parse_math": False,  # a column may be named "$ per m^2"
    "text.color": COLORS["foreground"],
    "axes.edgecolor": COLORS["muted"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.color": COLORS["grid"],
    "date.autoformatter.hour": "%m-%d %H:%M",
    "date.autoformatter.minute": "%H:%M",
    "legend.frameon": False,
}
POINTS_PER_PIXEL = 0.65
MAX_SUBPLOT_COLUMNS = 3
INCHES_PER_LEVEL = 0.22


class NotebookFigure(Figure):
    """A figure that notebooks display without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def save_png(chart: Chart, path: Path) -> None:
    """Write `chart` to `path` atomically, as a PNG that is byte-for-byte reproducible."""
    with rc_context(RC_PARAMS), warnings.catch_warnings(), atomic.replace_file(path) as temporary:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(8, 4.5), dpi=110)
        _draw_chart(figure.add_axes((0.125, 0.12, 0.815, 0.8)), chart)
        figure.savefig(temporary, format="png", metadata={"Software": None})


def render_figure(charts: Sequence[Chart]) -> Figure:
    """Return a figure with one subplot per chart."""
    column_count = min(len(charts), MAX_SUBPLOT_COLUMNS) or 1
    row_count = math.ceil(len(charts) / MAX_SUBPLOT_COLUMNS) or 1
    level_count = max((len(chart.y.levels) for chart in charts), default=0)
    row_inches = max(3, INCHES_PER_LEVEL * level_count)
    size_inches = (7 if column_count == 1 else 14, 1 + row_inches * row_count)
    with rc_context(RC_PARAMS):
        figure = NotebookFigure(size_inches, layout="constrained")
        for index, chart in enumerate(charts, 1):
            _draw_chart(figure.add_subplot(row_count, column_count, index), chart)
    return figure


def _draw_chart(axes: Axes, chart: Chart) -> None:
    for series in chart.series:
        _draw_series(axes, series)
    axes.set_title(chart.title, y=1.01)
    axes.set(xlabel=chart.x.label, ylabel=chart.y.label)
    if is_datetime(chart.series[0].x):
        locator = AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(AutoDateFormatter(locator))
    if chart.x.scale == "log1p":
        axes.set_xscale("symlog", linthresh=1)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_xlim(left=0)
    if chart.y.scale == "log":
        axes.set_yscale("log")
        axes.yaxis.set_minor_locator(NullLocator())  # minor ticks double the rendering time
    for axis, spec in (axes.xaxis, chart.x), (axes.yaxis, chart.y):
        if spec.levels:
            axis.set_ticks(range(len(spec.levels)), spec.levels)
        elif spec.scale == "log" or np.abs(axis.get_view_interval()).max() >= 1e6:
            # Write values in full instead of as multiples of a power of ten.
            axis.set_major_formatter(lambda value, _: format_number(value, 12))
    if chart.y.levels:  # the first level is at the top, as in the report
        axes.set_ylim(len(chart.y.levels) - 0.5, -0.5)
        if not chart.x.levels:
            axes.locator_params("x", nbins=4)  # close estimates have long tick labels
    if chart.legend and sum(bool(series.name) for series in chart.series) > 1:
        axes.legend()


def _draw_series(axes: Axes, series: ChartSeries) -> None:
    options: Any = {
        "color": COLORS[series.color],
        "label": series.name or None,
        "alpha": series.opacity,
    }
    size = (series.size or 2) * POINTS_PER_PIXEL
    if series.upper is not None:
        axes.fill_between(series.x, series.y, series.upper, linewidth=0, **options)
    elif series.kind == "line":
        gap_indices = list(series.gaps)
        x = np.insert(series.x, gap_indices, series.x[gap_indices])
        y = np.insert(series.y.astype(float), gap_indices, np.nan)
        axes.plot(x, y, linewidth=size, linestyle="--" if series.dashed else "-", **options)
    else:
        marker = "D" if series.shape == "diamond" else "o"
        axes.scatter(series.x, series.y, size**2, marker=marker, linewidths=0, zorder=2, **options)
        for text, x, y in zip(series.labels, series.x, series.y, strict=False):
            axes.annotate(text, (x, y), (0, size), textcoords="offset points", ha="center")
