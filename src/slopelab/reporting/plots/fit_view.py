"""The data that the charts of a fit plot, downsampled to a bounded size."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.blocks import compute_min_max, iter_block_slices
from slopelab.data.rows import Rows
from slopelab.evaluation.metrics import PointForecast
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.plots.charts import Axis
from slopelab.reporting.plots.downsampling import (
    downsample_indices,
    find_extreme_rows,
    make_low_discrepancy_sequence,
    normalize_range,
    sample_indices,
)

MAX_PLOTTED_ROWS = 3000
MAX_AXIS_LEVELS = 40
MAX_CURVE_POINTS = 2000
PERIODIC_GRID_SIZE = 20_000  # evaluated to locate the curve's peaks, and then downsampled
APERIODIC_GRID_SIZE = 200


@dataclass(frozen=True)
class PlottedRows:
    """Downsampled rows and their x coordinates."""

    rows: Rows
    x: Array

    @property
    def y(self) -> Array:
        """The response values."""
        return self.rows.y

    @property
    def is_time_series(self) -> bool:
        """Whether x is a long, increasing sequence of dates, whose cycles a line shows best."""
        return len(self.x) > 100 and is_datetime(self.x) and bool((self.x[1:] > self.x[:-1]).all())


@dataclass(frozen=True)
class FitView:
    """The response against the only input or, with several inputs, against the prediction.

    Attributes
    ----------
    model : LinearModel, optional
        None if the descent diverged.
    is_sampled : bool
        Whether `train` or `test` omits rows.
    grid : ndarray of shape (n_points,)
        The x coordinates of the fitted curve.
    band : tuple of ndarray, optional
        The prediction and the lower and upper bounds of its 95% interval, on `grid`.
    forecast : tuple of ndarray, optional
        The x and y coordinates of the model's point forecast.
    """

    x_label: str
    y_label: str
    train: PlottedRows
    test: PlottedRows | None
    model: LinearModel | None
    is_sampled: bool
    grid: Array
    band: tuple[Array, Array, Array] | None
    forecast: tuple[Array, Array] | None
    is_probability: bool

    @property
    def has_input_axis(self) -> bool:
        """Whether the x axis is the model's only input."""
        return has_single_input_axis(self.train.rows)

    @property
    def x_axis(self) -> Axis:
        """The x axis, which is categorical if it shows a categorical input."""
        is_input = self.has_input_axis or self.model is None
        return Axis(self.x_label, levels=get_axis_levels(self.train.rows) if is_input else ())


def has_single_input_axis(rows: Rows) -> bool:
    """Return whether the only input is numeric, a date, or categorical with few levels."""
    return len(rows.input_names) == 1 and len(get_axis_levels(rows)) <= MAX_AXIS_LEVELS


def get_first_input(rows: Rows) -> Array:
    """Return the first input column, or the row numbers from 1 if there are no inputs."""
    return rows.x[0] if rows.input_names else np.arange(1.0, len(rows) + 1)


def get_axis_levels(rows: Rows) -> tuple[str, ...]:
    """Return the levels of the first input, which are empty unless it is categorical."""
    return rows.column_formats[0].levels if rows.column_formats else ()


def build_fit_view(
    train: Rows,
    test: Rows | None,
    model: LinearModel | None,
    forecast: PointForecast | None = None,
    size: int = MAX_PLOTTED_ROWS,
) -> FitView:
    """Return the plot data, with at most `size` rows per split. `model` is None if it diverged."""
    has_input_axis = has_single_input_axis(train)
    has_prediction_axis = model is not None and not has_input_axis

    def build_plotted_rows(rows: Rows) -> PlottedRows:
        rows = select_plotted_rows(rows, model, size)
        if model is not None and has_prediction_axis:
            return PlottedRows(rows, model.predict_unmasked(rows.x))
        return PlottedRows(rows, get_first_input(rows))

    plotted_train = build_plotted_rows(train)
    plotted_test = build_plotted_rows(test) if test else None
    x_values = [plotted.x for plotted in (plotted_train, plotted_test) if plotted]
    forecast_point = None
    if forecast:
        dtype = train.x[0].dtype if is_datetime(train.x[0]) else float
        forecast_point = np.array([forecast.x], dtype), np.array([forecast.value])
        x_values.append(forecast_point[0])
    curve_model = model if has_input_axis else None
    grid = make_prediction_grid(np.concatenate(x_values), curve_model, min(size, MAX_CURVE_POINTS))
    input_name = train.input_names[0] if train.input_names else "row"
    return FitView(
        x_label=f"predicted {train.target_name}" if has_prediction_axis else input_name,
        y_label=train.target_name,
        train=plotted_train,
        test=plotted_test,
        model=model,
        is_sampled=max(len(train), len(test or ())) > size,
        grid=grid,
        band=curve_model.predict_with_interval([grid]) if curve_model else None,
        forecast=forecast_point,
        is_probability=model is not None and model.response_transform.name == "logit",
    )


def select_plotted_rows(rows: Rows, model: LinearModel | None, size: int) -> Rows:
    """Return at most `size` rows: the extremes of y and of the residuals, and a sample."""
    if len(rows) <= size:
        return rows.load_rows(slice(None))
    # A time series needs its whole envelope. In a scatter plot, many extremes overstate the noise.
    is_time_series = len(rows.input_names) == 1 and rows.dates is not None
    bin_count = size // 4 - 1 if is_time_series else 3
    first_input = get_first_input(rows)
    low, high = compute_min_max(first_input)
    response_blocks = (
        (
            normalize_range(np.asarray(first_input[block]), low, high),
            np.asarray(rows.y[block], float),
        )
        for block in iter_block_slices(len(rows), 1)
    )
    indices = np.union1d(
        sample_indices(len(rows), size // 2), find_extreme_rows(response_blocks, bin_count)
    )
    if model:
        residual_blocks = (
            (np.zeros(len(block)), block.y - model.predict_unmasked(block.x))
            for block in rows.iter_blocks(len(model.uncertainty_map.feature_names))
        )
        indices = np.union1d(indices, find_extreme_rows(residual_blocks, 1))
    return rows.load_rows(indices)


def make_prediction_grid(values: Array, model: LinearModel | None, size: int) -> Array:
    """Return at most `size` points that span the input `values` and resolve the model's cycles."""
    if model and model.inputs[0].levels:
        return np.unique(values)
    low, high = values.min(), values.max()
    may_be_periodic = (
        model is not None
        and is_datetime(values)
        and len(model.feature_map.feature_names) > model.feature_map.degree
    )
    grid_size = PERIODIC_GRID_SIZE if may_be_periodic else min(size, APERIODIC_GRID_SIZE)
    grid = low + (high - low) * make_low_discrepancy_sequence(grid_size)
    # Calendar encodings are constant within a day, so a finer grid would draw a step function.
    if is_datetime(values) and (values == values.astype("datetime64[D]")).all():
        grid = np.unique(grid.astype("datetime64[D]")).astype(values.dtype)
    return grid[downsample_indices(grid, model.predict_unmasked([grid]), size)] if model else grid
