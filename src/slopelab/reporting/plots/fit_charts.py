"""Charts of the data with the fitted model, and of the residuals."""

import numpy as np

from slopelab.data.arrays import Array, format_value, is_datetime
from slopelab.evaluation.metrics import PointForecast
from slopelab.evaluation.residuals import compute_residuals
from slopelab.models.losses.base import LinkLoss
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries, interleave_segments
from slopelab.reporting.plots.fit_view import FitView, PlottedRows
from slopelab.reporting.plots.gaps import find_gaps
from slopelab.reporting.text.numbers import format_number

LEVEL_OFFSET = 0.15  # separates a level's error bar from its rows, in units of the x axis


def build_fit_chart(view: FitView, forecast: PointForecast | None = None) -> Chart:
    """Return the chart of the data and the fit. `forecast` is the forecaster's next value."""
    series = [build_scatter_series(rows.x, rows.y, name, view) for name, rows in _get_splits(view)]
    if view.band:
        title = "The data and the fit"
        caption = _describe_band(view, has_gaps=bool(np.isnan(view.band[0]).any()))
        x, (predicted, lower, upper) = view.grid, view.band
        if view.x_axis.levels:
            series += _build_error_bars(x + LEVEL_OFFSET, predicted, lower, upper, "fit", "fit")
        else:
            band = ChartSeries(
                "band",
                x,
                lower,
                "95% interval",
                "fit",
                upper,
                opacity=style.BAND_OPACITY,
                clippable=True,
            )
            line_width = 1.3 if len(x) > 500 else None
            curve = ChartSeries("line", x, predicted, "fit", "fit", size=line_width, clippable=True)
            series = [band, *series, curve]
    elif view.model is not None:
        title = "Actual against predicted"
        if view.is_probability:
            name = "probability"
            caption = "A good fit puts each yes to the right, and each no to the left."
        else:
            name = "perfect prediction"
            caption = "Points near the diagonal are well predicted."
        diagonal = view.grid[[0, -1]]
        series.append(ChartSeries("line", diagonal, diagonal, name, "fit", clippable=True))
    else:
        title = "The data"
        caption = "The descent diverged, so there is no line to draw."
    if view.forecast:
        x, y = view.forecast
        series.append(
            ChartSeries(
                "points", x, y, "on the line", "fit", size=13, shape="diamond", clippable=True
            )
        )
    if forecast and view.has_input_axis and forecast.lower is not None:
        x = np.array([forecast.x], view.grid.dtype)
        y, lower, upper = np.array([[forecast.value], [forecast.lower], [forecast.upper]], float)
        series += _build_error_bars(x, y, lower, upper, "forecaster", "forecast")
    if view.is_sampled:
        caption += " All rows were used; the extremes and a sample of the rest are drawn."
    x, y = view.train.x, view.train.y
    alt = (
        f"{view.y_label}, from {format_number(y.min())} to {format_number(y.max())}, "
        f"against {view.x_label}, from {format_value(x.min())} to {format_value(x.max())}. "
        f"{caption}"
    )
    return Chart(title, alt, view.x_axis, Axis(view.y_label), series, caption, height=340)


def build_residual_chart(view: FitView, loss: LinkLoss) -> Chart | None:
    """Return the residuals on the fitted scale against the only input, or else against η.

    Return None if there is no model.
    """
    if view.model is None:
        return None
    series = []
    for name, plotted in _get_splits(view):
        eta, residuals = compute_residuals(view.model, loss, plotted.rows)
        x = plotted.x if view.has_input_axis else eta
        series.append(build_scatter_series(x, residuals, name, view))
    x = np.concatenate([points.x for points in series])
    x_span = np.array([x.min(), x.max()])
    zero_line = ChartSeries("line", x_span, np.zeros(2), color="fit", size=1.5)
    transform = view.model.response_transform
    response_label = transform.format_label(view.y_label)
    if loss.has_nonlinear_link:
        y_label = "Pearson residual"
    elif transform.is_identity:
        y_label = "actual − predicted"
    else:
        y_label = f"actual − predicted {response_label}"
    low, high = np.fmin.reduce(series[0].y), np.fmax.reduce(series[0].y)
    return Chart(
        "What the fit misses",
        f"Training residuals, from {format_number(low, 3)} to {format_number(high, 3)}.",
        view.x_axis if view.has_input_axis else Axis(f"predicted {response_label}"),
        Axis(y_label),
        [zero_line, *series],
        "A good fit leaves a shapeless cloud around zero. "
        "A bend or a wave is something that the model misses.",
    )


def build_scatter_series(x: Array, y: Array, split: str, view: FitView) -> ChartSeries:
    """Return the rows of `split` ("train" or "test") as points, or as a time-series line."""
    if view.train.is_time_series and is_datetime(x) and len(x) > 1:
        line_width = 2.5 if len(x) < 800 else 1.2
        gaps = find_gaps(x, sampled=view.is_sampled)
        return ChartSeries("line", x, y, split, split, size=line_width, opacity=0.8, gaps=gaps)
    size, opacity = (8, 1) if len(x) < 200 else (4, 0.65)
    return ChartSeries("points", x, y, split, split, size=size, opacity=opacity)


def _describe_band(view: FitView, *, has_gaps: bool) -> str:
    mark = "bar" if view.x_axis.levels else "band"
    if view.is_probability:
        caption = f"The fit is the probability, and the {mark} is its 95% interval."
    else:
        caption = f"The {mark} should hold 95 of 100 new values."
    if has_gaps:
        caption += " The fit has gaps where the data cannot determine it."
    return caption


def _build_error_bars(
    x: Array, y: Array, lower: Array, upper: Array, name: str, color: str
) -> list[ChartSeries]:
    bar_x, bar_y = x.repeat(3), interleave_segments(lower, upper)
    return [
        ChartSeries("line", bar_x, bar_y, color=color, size=2, hoverable=False, clippable=True),
        ChartSeries("points", x, y, name, color, size=12, shape="square", clippable=True),
    ]


def _get_splits(view: FitView) -> list[tuple[str, PlottedRows]]:
    return [(name, rows) for name, rows in (("train", view.train), ("test", view.test)) if rows]
