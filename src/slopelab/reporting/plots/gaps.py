"""Detection of missing periods, across which a time-series line is not drawn."""

from functools import lru_cache

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array
from slopelab.data.frequency import infer_frequency

# The longest interval that is not a gap, as a multiple of the typical interval.
MAX_REGULAR_RATIO = 1.5
MAX_IRREGULAR_RATIO = 6
MAX_SAMPLED_RATIO = 5  # downsampling alone gives intervals of up to four times their mean


def find_gaps(dates: Array, *, sampled: bool = False) -> tuple[int, ...]:
    """Return the indices of the sorted `dates` that follow a gap.

    Weekends and closed hours are not gaps. Pass `sampled=True` if the dates were downsampled.
    """
    if len(dates) <= 2:
        return ()
    return _find_gaps_cached(dates.astype(DATE_DTYPE, copy=False).tobytes(), sampled)


@lru_cache(maxsize=8)  # groups usually have the same dates
def _find_gaps_cached(date_bytes: bytes, sampled: bool) -> tuple[int, ...]:
    dates = np.frombuffer(date_bytes, DATE_DTYPE)
    intervals: Array = np.diff(dates.view(np.int64))
    if sampled:
        max_interval = MAX_SAMPLED_RATIO * float(intervals.mean())
    else:
        max_ratio = MAX_REGULAR_RATIO
        if intervals.max() > max_ratio * intervals.min() and (frequency := infer_frequency(dates)):
            intervals = np.diff(frequency.to_periods(dates))
            if "uneven" in frequency.name:
                max_ratio = MAX_IRREGULAR_RATIO
        lower_quartile = np.sort(intervals)[len(intervals) // 4]
        max_interval = max_ratio * max(lower_quartile, 1)
    return tuple((np.flatnonzero(intervals > max_interval) + 1).tolist())
