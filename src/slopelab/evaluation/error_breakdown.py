"""The mean error of several models by date or by group, accumulated block by block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import compute_min_max, iter_block_slices

MAX_DATE_BINS = 120


@dataclass(frozen=True)
class ErrorBreakdown:
    """The weighted mean errors, of shape (n_models, n_keys), for each of the dates or labels."""

    column_name: str
    keys: Array
    row_counts: Array
    errors: Array
    is_binned: bool = False  # whether a key is the start of an interval with several dates


def break_down_by_date(
    column_name: str, dates: Array, errors: Sequence[Array], weights: Array
) -> ErrorBreakdown | None:
    """Average `errors` by date, in equal intervals if there are many. None for a single date."""
    first, last = compute_min_max(dates)
    distinct_dates = np.array([first])
    for rows in iter_block_slices(len(dates), 1):
        distinct_dates = np.union1d(distinct_dates, np.asarray(dates[rows]))[: MAX_DATE_BINS + 1]
    if len(distinct_dates) < 2:
        return None
    is_binned = len(distinct_dates) > MAX_DATE_BINS
    starts = distinct_dates
    if is_binned:  # a whole number of the smallest spacing, so that the bins have equal counts
        spacing = np.diff(distinct_dates).min()
        width = ((last - first) // spacing // MAX_DATE_BINS + 1) * spacing
        starts = first + width * np.arange(MAX_DATE_BINS)
    breakdown = _average_by_code(
        column_name,
        lambda rows: starts.searchsorted(np.asarray(dates[rows]), "right") - 1,
        errors,
        weights,
    )
    return replace(breakdown, keys=starts[breakdown.keys], is_binned=is_binned)


def break_down_by_group(
    column_name: str,
    codes: Array,
    format_label: Callable[[int], str],
    errors: Sequence[Array],
    weights: Array,
) -> ErrorBreakdown | None:
    """Average `errors` by code, with the first model's largest first. None for a single group."""
    breakdown = _average_by_code(column_name, lambda rows: np.asarray(codes[rows]), errors, weights)
    if len(breakdown.keys) < 2:
        return None
    order = np.argsort(-breakdown.errors[0], stable=True)
    labels = np.array([format_label(int(code)) for code in breakdown.keys[order]], object)
    return ErrorBreakdown(
        column_name, labels, breakdown.row_counts[order], breakdown.errors[:, order]
    )


def _average_by_code(
    column_name: str, get_codes: Callable[[slice], Array], errors: Sequence[Array], weights: Array
) -> ErrorBreakdown:
    keys, sums = np.empty(0, np.int64), np.empty((2 + len(errors), 0))
    for rows in iter_block_slices(len(weights), 1):
        w = np.asarray(weights[rows])
        summands = [np.ones(len(w)), w, *(w * np.asarray(column[rows]) for column in errors)]
        keys, inverse = np.unique(np.append(keys, get_codes(rows)), return_inverse=True)
        sums = np.array([np.bincount(inverse, row) for row in np.hstack([sums, summands])])
    return ErrorBreakdown(column_name, keys, sums[0], sums[2:] / sums[1])
