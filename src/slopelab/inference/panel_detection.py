"""Detection of panel data: clusters, such as shops, that are observed on repeated dates."""

from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.batch import require_unbatched
from slopelab.data.rows import Rows

MIN_CLUSTERS = 5
MAX_SAMPLE_CELLS = 500_000
MAX_SAMPLE_ROWS = 20_000
MIN_SAMPLE_DATES = 8
MIN_DATE_COVERAGE = 0.4
MIN_COVERAGE_RETENTION = 0.8  # when a further column subdivides the clusters
MIN_PANEL_BALANCE = 0.7


class PanelBalance(NamedTuple):
    """How closely a clustering of dated rows resembles a balanced panel."""

    cell_count: int  # of (cluster, date) cells that have rows
    coverage: float  # the fraction of all cells that have rows
    balance: float  # the fraction of non-empty cells that have their cluster's maximum row count


def find_cluster_columns(rows: Rows, date_count: int) -> list[int]:
    """Return the indices of the inputs that jointly identify the clusters of a panel, if any.

    `date_count` is the number of distinct dates in `rows`. Columns are added greedily.
    """
    columns = [j for j, column in enumerate(rows.x) if not is_datetime(column)]
    if not columns or date_count < 2 or len(rows) < MIN_DATE_COVERAGE * MIN_CLUSTERS * date_count:
        return []
    require_unbatched(rows.y, 1)
    date_codes, x = _sample_dates(rows, date_count)
    codes = {j: _factorize(x[j]) for j in columns}
    marginal = {j: _measure_panel_balance(codes[j], date_codes) for j in columns}
    columns.sort(key=lambda j: -marginal[j].cell_count * marginal[j].coverage * marginal[j].balance)

    selected: list[int] = []
    clusters = np.zeros(len(date_codes), int)
    current = _measure_panel_balance(clusters, date_codes)
    for j in columns:
        if marginal[j].coverage < MIN_DATE_COVERAGE:
            continue
        subdivided = _factorize(clusters * (codes[j].max() + 1) + codes[j])
        candidate = _measure_panel_balance(subdivided, date_codes)
        # A cluster-level input distinguishes more of a date's rows without reducing the coverage.
        min_coverage = MIN_COVERAGE_RETENTION * current.coverage if selected else MIN_DATE_COVERAGE
        if candidate.cell_count > current.cell_count and candidate.coverage >= min_coverage:
            selected.append(j)
            clusters, current = subdivided, candidate
    is_panel = clusters.max() + 1 >= MIN_CLUSTERS and current.balance >= MIN_PANEL_BALANCE
    return sorted(selected) if is_panel else []


def compute_cluster_keys(block: Rows, columns: list[int]) -> Array:
    """Return a sortable key for each row, equal exactly where the inputs in `columns` are."""
    values = np.column_stack([block.x[j] for j in columns]) + 0.0  # normalises −0.0
    if len(columns) == 1:
        return values[:, 0]
    return values.view(f"V{values[0].nbytes}")[:, 0]


def _sample_dates(rows: Rows, date_count: int) -> tuple[Array, list[Array]]:
    """Return the date codes and the input columns of all rows on a sample of the dates."""
    max_rows = min(MAX_SAMPLE_CELLS // len(rows.input_names), MAX_SAMPLE_ROWS)
    sample_size = max(max_rows * date_count // len(rows), MIN_SAMPLE_DATES)
    dates = rows.sample_evenly(len(rows) if sample_size >= date_count else sample_size).dates
    blocks = []
    for block in rows.iter_blocks(len(rows.input_names)):
        assert block.dates is not None and dates is not None
        blocks.append(block.take(np.isin(block.dates, dates)))
    x = [np.concatenate(column) for column in zip(*(block.x for block in blocks), strict=True)]
    date_column = next(column for column in x if is_datetime(column))
    return _factorize(date_column), x


def _factorize(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _measure_panel_balance(clusters: Array, date_codes: Array) -> PanelBalance:
    cluster_count = clusters.max() + 1
    cells, row_counts = np.unique(date_codes * cluster_count + clusters, return_counts=True)
    cell_clusters = cells % cluster_count
    max_row_counts = np.zeros(cluster_count, int)
    np.maximum.at(max_row_counts, cell_clusters, row_counts)
    coverage = len(cells) / (cluster_count * (date_codes.max() + 1))
    balance = np.mean(row_counts == max_row_counts[cell_clusters])
    return PanelBalance(len(cells), float(coverage), float(balance))
