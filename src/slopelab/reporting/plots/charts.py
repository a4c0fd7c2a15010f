"""Declarative chart specifications, rendered as SVG in the HTML report or by Matplotlib.

The field names of `Axis` and `ChartSeries` are the JSON keys that `html/scripts/charts/` reads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from slopelab.data.arrays import Array, is_datetime

JSON_INFINITY = 1e308  # JSON has no infinity
MAX_UNROUNDED_POINTS = 50


@dataclass(frozen=True)
class Axis:
    """One axis of a chart.

    Attributes
    ----------
    label : str
        Axis title.
    scale : {"linear", "log", "log1p"}
        "log1p" is logarithmic but includes 0. Datetime coordinates always give a date axis.
    range : tuple of float, optional
        Axis limits. By default they span the series.
    integer : bool
        Whether ticks are restricted to integers.
    hidden : bool
        Whether to omit the title, ticks and grid lines.
    padding : float
        Margin at each end of the default range, as a fraction of its span.
    levels : sequence of str
        Tick labels for the coordinates 0, 1, 2, … of a categorical axis.
    """

    label: str
    scale: Literal["linear", "log", "log1p"] = "linear"
    range: tuple[float, float] | None = None
    integer: bool = False
    hidden: bool = False
    padding: float = 0.05
    levels: Sequence[str] = ()


@dataclass(frozen=True)
class ChartSeries:
    """A set of points and the marks that represent them.

    Attributes
    ----------
    kind : {"points", "line", "band", "text"}
        Mark type.
    x, y : ndarray of shape (n_points,)
        Coordinates; `y` is the lower bound of a band. NaN leaves a gap, and an infinite bound
        extends to the edge of the plot.
    name : str
        Legend entry. An unnamed series has none.
    color : str
        Key of `style.PALETTE`.
    upper : ndarray of shape (n_points,), optional
        Upper bound of a band.
    size : float, optional
        Line width or marker diameter, in pixels.
    labels : sequence of str
        Text that is drawn at each point.
    tooltips : sequence of str
        One tooltip per point, or one for all points. The default shows the coordinates.
    hoverable : bool
        Whether the series has tooltips.
    gaps : sequence of int
        Indices of the points at which a line starts a new segment.
    clippable : bool
        Whether the series extends the y range only by a bounded amount. Beyond that it is
        clipped, and an arrow gives its extreme value.
    """

    kind: Literal["points", "line", "band", "text"]
    x: Array
    y: Array
    name: str = ""
    color: str = "train"
    upper: Array | None = None
    size: float | None = None
    shape: Literal["circle", "square", "diamond", "triangle", "cross", "bar", "ring"] = "circle"
    dashed: bool = False
    opacity: float = 1.0
    labels: Sequence[str] = ()
    tooltips: Sequence[str] = ()
    hoverable: bool = True
    gaps: Sequence[int] = ()
    clippable: bool = False


@dataclass(frozen=True)
class Chart:
    """A chart specification. `alt` is its text alternative, and `height` is in pixels.

    If it is `aggregable`, its series are complete and sorted by date, and the page may draw their
    means over days, weeks or years where the lines would be too dense to read.
    """

    title: str
    alt: str
    x: Axis
    y: Axis
    series: Sequence[ChartSeries]
    caption: str = ""
    height: int = 300
    legend: bool = True
    aggregable: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable axes and series that the page's script draws."""
        return {
            "x": _serialize_axis(self.x, [series.x for series in self.series]),
            "y": _serialize_axis(self.y, [series.y for series in self.series]),
            "series": [self._serialize_series(series) for series in self.series],
            "legend": self.legend,
            "aggregable": self.aggregable,
        }

    def _serialize_series(self, series: ChartSeries) -> dict[str, Any]:
        return vars(series) | {
            "x": serialize_coordinates(series.x, self.x),
            "y": serialize_coordinates(series.y, self.y),
            "upper": None if series.upper is None else serialize_coordinates(series.upper, self.y),
        }


def _serialize_axis(axis: Axis, coordinates: Sequence[Array]) -> dict[str, Any]:
    has_dates = any(is_datetime(values) for values in coordinates)
    return vars(axis) | {"scale": "date" if has_dates else axis.scale}


def interleave_segments(starts: Array, ends: Array) -> Array:
    """Return one coordinate of disjoint line segments: start, end, NaN, start, end, NaN, …"""
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()


def serialize_coordinates(values: Array, axis: Axis) -> list[float]:
    """Convert dates to Unix milliseconds, and round a long numeric series to save space.

    Rounding applies on a linear axis only, and keeps seven digits of the interdecile range.
    """
    if is_datetime(values):
        return ((values - np.datetime64(0, "s")) / np.timedelta64(1, "ms")).tolist()
    values = np.clip(values.astype(float), -JSON_INFINITY, JSON_INFINITY)
    is_finite = np.abs(values) < 1e290
    finite = values[is_finite]
    if (
        axis.scale == "linear"
        and finite.size > MAX_UNROUNDED_POINTS
        and np.abs(finite).max() < 1e15
    ):
        interdecile_range = float(np.ptp(np.quantile(finite, [0.1, 0.9])))
        if interdecile_range > 1e-15:
            values[is_finite] = finite.round(6 - math.floor(math.log10(interdecile_range)))
    return values.tolist()
