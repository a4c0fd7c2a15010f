"""Formatting of a series' dates at one resolution."""

import numpy as np

from slopelab.data.arrays import Array, format_value, is_datetime

DATE_DTYPES = "M8[D]", "M8[m]", "M8[s]", "M8[ms]", "M8[us]", "M8[ns]"


def format_times(times: Array, *other_dates: Array) -> list[str]:
    """Format dates in the coarsest unit that is exact for them and for `other_dates`.

    An intraday series thus keeps its time at midnight. Numbers, such as years, are formatted as is.
    """
    if not is_datetime(times):
        return [format_value(value) for value in times]
    dates = np.concatenate([times, *other_dates])
    dates = dates[~np.isnat(dates)]
    dtype = next(dtype for dtype in DATE_DTYPES if (dates.astype(dtype) == dates).all())
    return np.datetime_as_string(times.astype(dtype)).tolist()
