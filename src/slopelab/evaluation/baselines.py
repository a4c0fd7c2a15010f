"""Baseline predictors that a useful model must beat."""

from slopelab.data.rows import Rows
from slopelab.features.response import get_response_and_offset
from slopelab.models.losses.base import LinkLoss

MAX_SAMPLE_ROWS = 2**20


def fit_null_model(loss: LinkLoss, rows: Rows) -> float:
    """Return the constant linear predictor η that minimises `loss` on a sample of `rows`."""
    sample = rows.sample_evenly(MAX_SAMPLE_ROWS)
    y, offset = get_response_and_offset(sample, loss.link)
    return loss.fit_intercept_only(y, sample.weights, offset)


def compute_last_value(rows: Rows) -> float:
    """Return the mean of y on the last date. `rows` must be in time order."""
    assert rows.dates is not None
    start = rows.count_rows_before(rows.dates[-1])
    return rows.take(slice(start, None)).compute_target_mean()


def get_last_value_name(has_repeated_dates: bool) -> str:
    """Return the label of the last-value baseline.

    Rows that share a date may belong to several series, and their mean is no series' last value.
    """
    return "last date's mean" if has_repeated_dates else "last value"
