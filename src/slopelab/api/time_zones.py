"""Preservation of a pandas column's time zone or period type in a forecast."""

from dataclasses import replace
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.column_format import ColumnFormat, find_offset_changes

LOOKAHEAD_HALF_HOURS = 2 * 24 * 800


def add_zone_transitions(column_format: ColumnFormat, dates: Array, column: Any) -> ColumnFormat:
    """Return `column_format` with the past and future UTC offset changes of the column's zone.

    `column` is the caller's Series or None, and `dates` holds its parsed values.
    """
    import pandas as pd

    zone = getattr(getattr(column, "dtype", None), "tz", None)
    if zone is None or column_format.utc_offset is None:
        return column_format
    last_instant = dates.max().astype("M8[h]") - np.timedelta64(column_format.utc_offset, "m")
    instants = pd.date_range(last_instant, periods=LOOKAHEAD_HALF_HOURS, freq="30min", tz="UTC")
    future_times = instants.tz_convert(zone).tz_localize(None).to_numpy()
    future_offsets = future_times - instants.tz_localize(None).to_numpy()
    column = column.dropna()
    past_times = column.dt.tz_localize(None).to_numpy()
    past_offsets = past_times - column.dt.tz_convert(None).to_numpy()
    offset_changes = find_offset_changes(
        [(past_times, past_offsets), (future_times, future_offsets)], column_format.utc_offset
    )
    return replace(column_format, offset_changes=offset_changes)


def restore_date_type(column: Any, dates: Any, utc_offset: int | None) -> Any:
    """Convert naive `dates` to the time zone or period type of the Series `column`.

    `utc_offset` is that of `dates` in minutes, or None if they are local times.
    """
    import pandas as pd

    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.PeriodDtype):
        return pd.DatetimeIndex(dates).to_period(column.dt.freq)
    zone = getattr(dtype, "tz", None)
    if zone is None:
        return dates
    if utc_offset is None:
        return pd.DatetimeIndex(dates).tz_localize(
            zone, ambiguous=True, nonexistent="shift_forward"
        )
    return pd.DatetimeIndex(dates - np.timedelta64(utc_offset, "m"), tz="UTC").tz_convert(zone)
