"""The format of a date or text column in training, so that new rows are parsed identically."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

ONE_MINUTE = np.timedelta64(1, "m")
# In microseconds. No time zone changes its UTC offset twice in a week.
MIN_OFFSET_CHANGE_INTERVAL = 7 * 86_400_000_000


@dataclass(frozen=True)
class ColumnFormat:
    """How the values of one column are encoded.

    Attributes
    ----------
    utc_offset
        The fixed UTC offset, in minutes, at which times that had offsets are stored. None means
        wall-clock times, with any offsets ignored.
    numeric_date_format
        The format of dates that were written as numbers, such as "YYYYWW".
    levels
        The labels of a categorical column, whose values are indices into them.
    offset_changes
        Pairs of a stored time, in microseconds, and the minutes by which local time is ahead of
        stored time from then on.
    """

    utc_offset: int | None = None
    numeric_date_format: str | None = None
    levels: tuple[str, ...] = ()
    offset_changes: tuple[tuple[int, int], ...] = field(default=(), compare=False)

    def to_local(self, dates: np.ndarray) -> np.ndarray:
        """Convert stored times to local wall-clock times."""
        if not self.offset_changes:
            return dates
        starts, offset_minutes = np.array(self.offset_changes).T
        index = starts.searchsorted(dates.astype("M8[us]").view(np.int64), "right") - 1
        return dates + offset_minutes[index.clip(min=0)] * ONE_MINUTE

    def from_local(self, local_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return indices into `local_times`, and the corresponding stored times, in time order.

        At a daylight-saving transition, a local time occurs twice or not at all.
        """
        offset_minutes = np.unique([offset for _, offset in self.offset_changes] or [0])
        instants = local_times - offset_minutes[:, None] * ONE_MINUTE
        exists = self.to_local(instants) == local_times
        order = np.argsort(instants[exists], kind="stable")
        return np.nonzero(exists)[1][order], instants[exists][order]


def find_offset_changes(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], utc_offset: int | None
) -> tuple[tuple[int, int], ...]:
    """Return `ColumnFormat.offset_changes`, from blocks of wall-clock times and their UTC offsets.

    The result is empty if the rows mix several time zones.
    """
    if utc_offset is None:
        return ()
    changes = np.empty((2, 0), np.int64)
    for wall_times, offsets in blocks:
        is_valid = ~(np.isnat(wall_times) | np.isnat(offsets))
        instants = convert_to_utc_offset(
            wall_times[is_valid], offsets[is_valid], utc_offset
        ).astype("M8[us]")
        block_changes = np.stack(
            [instants.view(np.int64), offsets[is_valid] // ONE_MINUTE - utc_offset]
        )
        changes = np.hstack([changes, block_changes])
        changes = changes[:, np.argsort(changes[0], kind="stable")]
        changes = changes[:, np.diff(changes[1], prepend=np.inf) != 0]
        if (np.diff(changes[0, 1:]) < MIN_OFFSET_CHANGE_INTERVAL).any():
            return ()
    return tuple(zip(*changes.tolist(), strict=True)) if changes[1].any() else ()


def select_utc_offset(wall_times: np.ndarray, offsets: np.ndarray | None) -> int | None:
    """Return the latest row's UTC offset in minutes, so that forecasts are in local time.

    Return None if there are no offsets, or if all times are midnight and so are dates.
    """
    if offsets is None:
        return None
    is_valid = ~(np.isnat(wall_times) | np.isnat(offsets))
    if not is_valid.any():
        return None
    wall_times, offsets = wall_times[is_valid], offsets[is_valid]
    if (wall_times == wall_times.astype("datetime64[D]")).all():
        return None
    return round(offsets[(wall_times - offsets).argmax()] / ONE_MINUTE)


def convert_to_utc_offset(
    wall_times: np.ndarray, offsets: np.ndarray | None, utc_offset: int | None
) -> np.ndarray:
    """Express the same instants at `utc_offset`. A time without an offset is unchanged."""
    if offsets is None or utc_offset is None:
        return wall_times
    return np.where(np.isnat(offsets), wall_times, wall_times - offsets + utc_offset * ONE_MINUTE)
