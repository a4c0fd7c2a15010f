"""`slopelab.forecast` and `slopelab.backtest`."""

# String annotations let inspect.signature work without the imports under TYPE_CHECKING.
from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from slopelab.api.time_zones import add_zone_transitions, restore_date_type
from slopelab.api.typing import ColumnSelector, TableLike
from slopelab.data.progress import track_progress
from slopelab.errors import SlopelabError
from slopelab.evaluation.diagnostics import diagnose_series
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.diagnostics import (
    diagnose_backtest,
    diagnose_effects,
)
from slopelab.forecasting.series import validate_forecast_request
from slopelab.readers.frames.arrow import convert_arrow
from slopelab.readers.frames.columns import extract_columns
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.reporting.text.forecasts import (
    build_effect_records,
    describe_series_profile,
    format_failures,
)

if TYPE_CHECKING:
    import pandas as pd


def forecast(
    frame: TableLike,
    horizon: int,
    *,
    x: str | None = None,
    y: str | None = None,
    by: str | list[str] | None = None,
    where: ColumnSelector | None = None,
    regressors: str | Sequence[str] = (),
    holidays: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Forecast one or more time series, with prediction intervals.

    Parameters
    ----------
    frame : table or pandas.Series
        The history, as a pandas, Polars or Arrow table, or a Series indexed by date.
    horizon : int
        The number of periods to forecast.
    x : str, optional
        The name of the date column or index. It is inferred if only one holds dates.
    y : str, optional
        The name of the target column. It is inferred if only one other holds numbers.
    by : str or list of str, optional
        The columns that identify separate series.
    where : str, list of str or array-like of shape (n_rows,), optional
        Conditions such as ``"region=North"``, or a boolean mask, that select rows.
    regressors : str or sequence of str, default=()
        The exogenous columns. Their future values are the final rows, whose `y` is missing.
    holidays : str, optional
        A holiday calendar: a country, a subdivision such as "AU-VIC" or a market such as "NYSE".
    level : float, default=0.95
        The coverage probability of the prediction intervals.

    Returns
    -------
    pandas.DataFrame
        A row for each series and future period, with the `by` columns, the date, ``forecast``,
        ``lower`` and ``upper``. Its ``attrs`` has "found" (the detected structure), "effects" (of
        regressors and holidays), "failed" (the reason for each failed group) and "notes".

    Raises
    ------
    SlopelabError
        If the data or a parameter is invalid.

    Warns
    -----
    UserWarning
        If some groups cannot be forecast.

    Examples
    --------
    >>> import pandas as pd
    >>> import slopelab
    >>> sales = pd.DataFrame({"year": [2020, 2021, 2022, 2023], "units": [5, 5, 5, 5]})
    >>> slopelab.forecast(sales, 1).round(6).to_dict("records")
    [{'year': 2024, 'forecast': 5.0, 'lower': 5.0, 'upper': 5.0}]
    """
    import pandas as pd

    dataset_forecast, data = _prepare_forecast(
        frame, horizon, x, y, by, where, level, regressors, holidays
    )
    series_count = len(dataset_forecast.metadata.group_labels) or 1
    with track_progress("forecasting", series_count, "series") as dataset_forecast.progress:
        columns = dataset_forecast.build_columns()
    names = list(columns)
    group_columns = _build_group_columns(
        dataset_forecast, data, dataset_forecast.forecasts.group_codes
    )
    columns |= dict(zip(names, group_columns.values(), strict=False))
    date_name = names[-4]  # it precedes forecast, lower and upper
    utc_offset = dataset_forecast.rows.column_formats[0].utc_offset
    columns[date_name] = restore_date_type(
        data.get(dataset_forecast.time_column), columns[date_name], utc_offset
    )
    return _attach_diagnostics(pd.DataFrame(columns), dataset_forecast)


def backtest(
    frame: TableLike,
    horizon: int,
    *,
    x: str | None = None,
    y: str | None = None,
    by: str | list[str] | None = None,
    where: ColumnSelector | None = None,
    regressors: str | Sequence[str] = (),
    holidays: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Evaluate `forecast` from rolling origins, against naive baselines.

    Parameters
    ----------
    frame : table or pandas.Series
        The history, as a pandas, Polars or Arrow table, or a Series indexed by date.
    horizon : int
        The number of periods to forecast.
    x : str, optional
        The name of the date column or index. It is inferred if only one holds dates.
    y : str, optional
        The name of the target column. It is inferred if only one other holds numbers.
    by : str or list of str, optional
        The columns that identify separate series.
    where : str, list of str or array-like of shape (n_rows,), optional
        Conditions such as ``"region=North"``, or a boolean mask, that select rows.
    regressors : str or sequence of str, default=()
        The exogenous columns. Their future values are the final rows, whose `y` is missing.
    holidays : str, optional
        A holiday calendar: a country, a subdivision such as "AU-VIC" or a market such as "NYSE".
    level : float, default=0.95
        The coverage probability of the prediction intervals.

    Returns
    -------
    pandas.DataFrame
        A row for each series, with the `by` columns, ``horizon``, ``points`` (the number of
        forecasts scored), the mean absolute errors ``mae``, ``last_value_mae`` and
        ``last_season_mae``, and the intervals' ``coverage``. Its ``attrs`` is as for `forecast`,
        plus "warnings" about poor scores.

    Raises
    ------
    SlopelabError
        If the data or a parameter is invalid.

    Warns
    -----
    UserWarning
        If some groups cannot be forecast.

    Examples
    --------
    >>> import pandas as pd
    >>> import slopelab
    >>> sales = pd.Series(range(60), pd.date_range("2020-01-01", periods=60, freq="MS"))
    >>> scores = slopelab.backtest(sales, 3)
    >>> bool(scores["mae"][0] < scores["last_value_mae"][0])
    True
    """
    import pandas as pd

    dataset_forecast, data = _prepare_forecast(
        frame, horizon, x, y, by, where, level, regressors, holidays
    )
    series_count = len(dataset_forecast.metadata.group_labels) or 1
    with track_progress("backtesting", 2 * series_count, "series") as dataset_forecast.progress:
        dataset_forecast.exogenous = replace(dataset_forecast.exogenous, on_missing="keep")
        codes = list(dataset_forecast.forecasts.profiles)
        table = pd.DataFrame(
            [asdict(dataset_forecast.compute_backtest_scores(code)) for code in codes]
        )
    table = table.drop(columns=["origin_maes", "overlap"])  # only the paired test uses them
    table = table.astype(dict.fromkeys(table.columns[2:], float))
    table = pd.DataFrame(_build_group_columns(dataset_forecast, data, codes) | dict(table.items()))
    table.attrs["warnings"] = format_diagnostics(diagnose_backtest(dataset_forecast), "python")
    return _attach_diagnostics(table, dataset_forecast)


def _prepare_forecast(
    frame: Any,
    horizon: int,
    x: Any,
    y: Any,
    by: Any,
    where: Any,
    level: float,
    regressors: Any,
    holidays: str | None,
) -> tuple[DatasetForecast, Any]:
    """Return the lazily evaluated forecast, and `frame` as the DataFrame that was read."""
    import pandas as pd

    from slopelab.readers.frames.tables import FrameTable

    validate_forecast_request(horizon, level)
    frame = _to_dataframe(frame)
    table = FrameTable(frame, extract_columns(frame, "the frame"), len(frame))
    # A mask is applied by position, since the frame's index may have been reset.
    request = table.build_request(where.array if isinstance(where, pd.Series) else where, by)
    for name in (spec.name for spec in request.by if not isinstance(spec, str)):
        is_missing = frame.get(name, pd.Series()).isna()
        if is_missing.any():
            raise SlopelabError(
                f"{name} has a missing value at index {is_missing.idxmax()}; drop or fill it."
            )
    if regressors is None:
        regressors = ()
    elif isinstance(regressors, str):
        regressors = (regressors,)
    request = replace(
        request,
        x=() if x is None else (str(x),),
        y=None if y is None else str(y),
        is_series=True,
        regressors=tuple(map(str, regressors)),
    )
    dataset = table.read_dataset("the frame", request)
    frame = frame.rename(columns=str)
    rows = dataset.rows
    date_format = add_zone_transitions(
        rows.column_formats[0], rows.x[0], frame.get(rows.input_names[0])
    )
    rows = replace(rows, column_formats=(date_format, *rows.column_formats[1:]))
    future_rows = (dataset.future,) if dataset.future else ()
    dataset_forecast = DatasetForecast(
        dataset.metadata, rows, horizon, level, future_rows=future_rows, holidays=holidays
    )
    return dataset_forecast, frame


def _to_dataframe(data: Any) -> pd.DataFrame:
    """Return `data` as a DataFrame, with an index that may hold the dates moved to a column."""
    import pandas as pd

    frame = convert_arrow(data)
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise SlopelabError(
            "Pass a pandas, Polars or Arrow table, or a pandas Series with dates as its index."
        )
    if frame.empty:
        raise SlopelabError("There are no rows to forecast from. Check the frame.")
    if isinstance(frame, pd.Series):
        frame = frame.to_frame(frame.name or "y")
    has_date_index = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    if not (any(frame.index.names) or has_date_index or frame.shape[1] == 1):
        return frame
    if frame.index.nlevels == 1:
        frame = frame.rename_axis([frame.index.name or "date"])
    return frame.reset_index(drop=not set(frame.index.names).isdisjoint(frame.columns))


def _build_group_columns(
    dataset_forecast: DatasetForecast, frame: Any, codes: Any
) -> dict[str, Any]:
    """Return the `by` columns for the groups in `codes`, with the dtypes of `frame`."""
    import pandas as pd

    columns = {}
    for name, group_labels in dataset_forecast.metadata.group_keys.items():
        row_positions = np.zeros(len(group_labels), int)
        row_positions[dataset_forecast.rows.get_group_codes()] = (
            np.asarray(dataset_forecast.rows.line_numbers) - 1
        )
        values = frame[name].iloc[row_positions]
        if pd.api.types.is_string_dtype(values):
            values = pd.Series(group_labels)
        columns[name] = values.array[codes]
    return columns


def _attach_diagnostics(table: pd.DataFrame, dataset_forecast: DatasetForecast) -> pd.DataFrame:
    """Fill `table.attrs`, warn about failed groups, and return `table`."""
    failures = format_failures(dataset_forecast, "python")
    diagnostics = [
        *dataset_forecast.metadata.collect_diagnostics(),
        *diagnose_effects(dataset_forecast),
        *diagnose_series(dataset_forecast),
    ]
    table.attrs |= {
        "found": describe_series_profile(dataset_forecast),
        "failed": failures,
        "effects": build_effect_records(dataset_forecast),
        "notes": format_diagnostics(diagnostics, "python"),
    }
    if failures:
        reasons = " ".join(f"{label}: {reason}" for label, reason in list(failures.items())[:5])
        warnings.warn(f"{len(failures):,} group(s) have no forecast. {reasons}", stacklevel=3)
    return table
