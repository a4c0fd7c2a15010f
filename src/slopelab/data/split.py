"""The train/test split."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array, format_value
from slopelab.data.blocks import count_codes, is_sorted, iter_slices, map_blocks
from slopelab.data.dataset import Dataset
from slopelab.data.rows import Rows
from slopelab.data.spool import Spool
from slopelab.errors import SlopelabError

MAX_SHUFFLED_ROWS = 2**24  # a larger shuffle would not fit in the memory budget


class TrainTestSplit(NamedTuple):
    """Training rows, and test rows if any are held out."""

    train: Rows
    test: Rows | None


def split_dataset(dataset: Dataset, split_point: str | float | None) -> TrainTestSplit:
    """Hold out the rows from a date onwards, or a fraction of the rows.

    A fraction takes the latest rows if they have dates, and a seeded random sample otherwise.
    """
    if split_point is None:
        return TrainTestSplit(dataset.rows, dataset.test)
    if dataset.test is not None:
        raise SlopelabError(f"{dataset.metadata.title} has test rows of its own; omit split.")
    rows = dataset.rows.sort_by_date()
    dates = rows.dates
    if isinstance(split_point, str):
        if dates is None:
            raise SlopelabError(
                f"split={split_point} needs a date column; give a fraction such as 0.2."
            )
        train_size = rows.count_rows_before(np.datetime64(split_point))
    else:
        train_size = len(rows) - max(1, round(split_point * len(rows)))
        if dates is not None:
            # Rows with the same date stay together.
            train_size = rows.count_rows_before(dates[train_size])
    if not 2 <= train_size < len(rows):
        date_range = ""
        if dates is not None:
            date_range = f", from {format_value(dates[0])} to {format_value(dates[-1])}"
        raise SlopelabError(
            f"split={split_point} leaves {train_size} rows to train on and "
            f"{len(rows) - train_size} to test. Choose a split that leaves at least 2 and 1 of "
            f"the {len(rows)} rows{date_range}."
        )
    if dates is not None:
        return TrainTestSplit(rows.take(slice(train_size)), rows.take(slice(train_size, None)))
    is_train = _draw_train_mask(train_size, len(rows))
    train = rows.filter_by_mask(is_train)
    return TrainTestSplit(train, rows.filter_by_mask(map_blocks(np.logical_not, is_train)))


def _draw_train_mask(train_size: int, row_count: int) -> Array:
    """Return a random mask of `train_size` rows, stratified by chunks of MAX_SHUFFLED_ROWS."""
    rng = np.random.default_rng(0)
    spool = Spool()
    for chunk in iter_slices(row_count, MAX_SHUFFLED_ROWS):
        chunk_train_size = (
            train_size * chunk.stop // row_count - train_size * chunk.start // row_count
        )
        spool.append(0, rng.permutation(chunk.stop - chunk.start) < chunk_train_size)
    return spool.pop_column(0)


class GroupPartition(NamedTuple):
    """Rows that are stably sorted by group, with each group's first index and row count."""

    rows: Rows
    starts: Array
    row_counts: Array

    @staticmethod
    def from_rows(rows: Rows, group_count: int) -> GroupPartition:
        """Partition `rows` by their group codes, which are below `group_count`."""
        codes = rows.get_group_codes()
        row_counts = count_codes(codes, group_count)
        sorted_rows = rows if is_sorted(codes) else rows.sort_by_key(Rows.get_group_codes)
        starts = row_counts.cumsum() - row_counts
        return GroupPartition(replace(sorted_rows, group_codes=None), starts, row_counts)

    def get_rows(self, code: int) -> Rows:
        """Return the rows of the group `code`."""
        start = int(self.starts[code])
        return self.rows.take(slice(start, start + int(self.row_counts[code])))
