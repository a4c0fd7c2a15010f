"""Detection of total rows, which hold the sum or the mean of other rows.

A label such as "Total" only makes a row a candidate. The row is dropped if its numbers match an
aggregate of other rows more closely than chance explains. Evidence is -log of the probability that
a data row would match as closely.
"""

from collections.abc import Sequence

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.blocks import find_first_valid_index, iter_block_slices, iter_column_blocks
from slopelab.readers.arrow import ArrowArray, find_matches
from slopelab.readers.cells import MixedCells, ParsedColumn, cast_to_text
from slopelab.readers.patterns import TOTAL_PATTERN

# A label belongs to the group of the first pattern that it matches. Each group is tested jointly.
LABEL_GROUP_PATTERNS = (
    r"(?i)^\W*(average|avg|mean)",
    r"(?i)^\W*grand",
    r"(?i)^\W*all\W*$",
    r"^\W*\w+\W*$",
    ".",
)
MIN_EVIDENCE = -np.log(1e-3)
MISMATCH_PENALTY = np.log(10)  # about one column in ten, such as a rate, neither sums nor averages
RESOLUTION_SAMPLE_SIZE = 1000
SUM_RELATIVE_TOLERANCE = 0.01
STUDENT_T3_PEAK_DENSITY = 0.37

# The scopes of data rows that a candidate may aggregate.
RUN_ABOVE, RUN_BELOW, SECTION, TABLE = range(4)
SCOPES_BY_SIDE = ([RUN_ABOVE, SECTION, TABLE], [RUN_BELOW, TABLE])


class TotalLabels:
    """An accumulator of the rows whose labels match `TOTAL_PATTERN`.

    Attributes
    ----------
    rows_by_group : list of list of arrays
        For each of `LABEL_GROUP_PATTERNS`, the matching row indices of each block.
    is_last_row_unlabelled : bool
        Whether the last row lacks a label in a column in which the first row has one.
    """

    def __init__(self) -> None:
        self.rows_by_group = [[np.empty(0, int)] for _ in LABEL_GROUP_PATTERNS]
        self.is_last_row_unlabelled = False
        self._first_labels: list[str | None] = []

    def add_block(self, start: int, columns: Sequence[ArrowArray | MixedCells]) -> None:
        """Search the label `columns` of a block whose first row has the index `start`."""
        columns = [cells.text if isinstance(cells, MixedCells) else cells for cells in columns]
        for cells in filter(_may_contain_total_label, columns):
            self._add_matches(start, cast_to_text(cells))
        if columns and len(columns[0]):
            self._first_labels = self._first_labels or [_get_label(cells, 0) for cells in columns]
            self.is_last_row_unlabelled = any(
                first_label and not _get_label(cells, -1)
                for first_label, cells in zip(self._first_labels, columns, strict=True)
            )

    def _add_matches(self, start: int, text: ArrowArray) -> None:
        unassigned = find_matches(text, TOTAL_PATTERN)
        for group_rows, pattern in zip(self.rows_by_group, LABEL_GROUP_PATTERNS, strict=True):
            if not len(unassigned):
                return
            is_in_group = np.isin(unassigned, find_matches(text, pattern))
            group_rows.append(start + unassigned[is_in_group])
            unassigned = unassigned[~is_in_group]


def _get_label(cells: ArrowArray, row: int) -> str | None:
    value = cells[row].as_py()
    return None if value is None else str(value)


def _may_contain_total_label(cells: ArrowArray) -> bool:
    """Return False if a search of the dictionary, faster than one of the rows, finds no label."""
    if not str(cells.type).startswith("dictionary"):
        return True
    if "int" in str(cells.type.value_type):
        return False
    return any(
        len(find_matches(cast_to_text(chunk.dictionary), TOTAL_PATTERN)) for chunk in cells.chunks
    )


def find_total_rows(labels: TotalLabels, columns: Sequence[ParsedColumn]) -> tuple[Array, Array]:
    """Return the indices of the total rows, and of suspected totals with insufficient evidence."""
    value_columns = [column.values for column in columns if not column.labels]
    numeric_columns = [values for values in value_columns if not is_datetime(values)]
    # Rows with a label in a column of numbers or dates.
    inline_rows = np.array([row for column in columns for row in column.total_row_indices], int)
    groups = [np.unique(np.concatenate(rows)) for rows in (*labels.rows_by_group, [inline_rows])]
    candidates = np.unique(np.concatenate(groups))
    if not numeric_columns:
        return candidates[:0], candidates
    totals = _confirm_candidates(numeric_columns, candidates, groups)

    last_row = len(numeric_columns[0]) - 1
    is_last_labelled = last_row in candidates
    is_last_distinct = labels.is_last_row_unlabelled or is_last_labelled
    has_dates = len(numeric_columns) < len(value_columns)
    if (is_last_labelled or not has_dates) and _is_last_row_sum(numeric_columns, is_last_distinct):
        evidence, _ = _compute_evidence(numeric_columns, np.array([last_row]), np.array([True]))
        if evidence.max() >= MIN_EVIDENCE and (
            is_last_distinct or not _is_last_row_doubled(numeric_columns)
        ):
            totals = np.union1d(totals, [last_row])
        candidates = np.union1d(candidates, [last_row])

    suspected = np.setdiff1d(candidates, totals)
    mean_rows = groups[0]
    if len(mean_rows) > 2:  # then "average" is a level of a category
        suspected = np.setdiff1d(suspected, np.setdiff1d(mean_rows, inline_rows))
    return totals, suspected


def _confirm_candidates(columns: Sequence[Array], candidates: Array, groups: list[Array]) -> Array:
    """Eliminate data rows from `candidates`, one label group at a time, until the rest match."""
    mean_rows, inline_rows = groups[0], groups[-1]
    while len(candidates):
        has_number = np.any([~np.isnan(column[candidates]) for column in columns], axis=0)
        evidence, is_match = _compute_evidence(columns, candidates, ~np.isin(candidates, mean_rows))
        # A label in a column of numbers or dates cannot be a level, so any match suffices.
        evidence[is_match & np.isin(candidates, inline_rows)] = np.inf
        # Largest first: the rows of a level named "average" contribute to the real totals.
        for group in sorted(groups, key=len, reverse=True):
            is_in_group = np.isin(candidates, group) & has_number
            is_total = _classify_group(evidence[:, is_in_group], is_match[:, is_in_group])
            data_rows = candidates[is_in_group][~is_total]
            if len(data_rows):
                candidates = np.setdiff1d(candidates, data_rows)
                break
        else:
            return candidates[has_number]
    return candidates


def _classify_group(evidence: Array, is_match: Array) -> Array:
    """Return the mask of a label group's totals. A majority must match on the same side."""
    for side_evidence, side_matches in zip(evidence, is_match, strict=True):
        if 2 * side_matches.sum() > len(side_matches) and side_evidence.sum() >= MIN_EVIDENCE:
            return side_matches
    return np.zeros(is_match.shape[1], bool)


def _compute_evidence(
    columns: Sequence[Array], rows: Array, may_be_sum: Array
) -> tuple[Array, Array]:
    """Test each of the candidate `rows` against the aggregates of the data rows in each scope.

    Returns
    -------
    evidence, is_match : arrays of shape (2, len(rows))
        For a total below the rows that it aggregates, and for a total above them.
    """
    row_count = len(columns[0])
    starts, stops = _get_scope_bounds(rows)
    data_rows_above = rows - np.arange(len(rows))
    is_at_edge = (data_rows_above == row_count - len(rows)) | (data_rows_above == 0)

    column_evidence = []
    mismatch_count = np.zeros(starts.shape)
    for column in columns:
        value = np.asarray(column[rows])
        cumulative = _compute_cumulative_moments(column, rows)
        moments = cumulative[:, stops] - cumulative[:, starts]
        count, nonzero_count, total, shifted_sum, shifted_squares = moments
        size = count.clip(min=1)
        mean = total / size
        std = np.sqrt((shifted_squares / size - (shifted_sum / size) ** 2).clip(min=0))
        sum_error = np.abs(value - total)
        mean_error = np.abs(value - mean)
        # The tolerances allow for rounding of the aggregated values.
        is_sum = (sum_error <= SUM_RELATIVE_TOLERANCE * np.abs(total)) & (count > 0) & may_be_sum
        rounding_error = _infer_rounding_unit(value) * (1 + size**-0.5) / 2
        is_mean = (mean_error <= np.maximum(1e-9 * np.abs(value), rounding_error)) & (count > 1)
        # The middle level of an ordinal category is close to the table's mean anyway.
        is_mean[TABLE] &= is_at_edge
        mismatch_count += ~(is_sum | is_mean | np.isnan(value))

        # A probability is the width of the match times the density of data values there.
        # For a sum, that is Student's t with 3 degrees of freedom, fitted to the whole column.
        resolution = _estimate_resolution(column, rows)
        scale = np.maximum(std[TABLE] * np.sqrt(1 + 2 / size[TABLE]), resolution)
        standardized = (value - mean[TABLE]) / scale
        density = STUDENT_T3_PEAK_DENSITY / scale / np.hypot(1, standardized / 3**0.5) ** 4
        sum_probability = np.maximum(resolution, 2 * sum_error) * density
        # For a mean, the density allows for a level whose values cluster around the mean.
        mean_probability = 3 * np.maximum(resolution, 2 * mean_error) / std.clip(min=resolution)
        _, inverse, repeats = np.unique(value, return_inverse=True, return_counts=True)
        mean_probability **= 1 / repeats[inverse]  # a repeated value is one coincidence
        probability = np.minimum(
            np.where(is_sum & (nonzero_count > 1), sum_probability, 1),
            np.where(is_mean, mean_probability, 1),
        )
        column_evidence.append(-np.log(probability.clip(1e-300, 1)))
    # Columns are correlated, so only the strongest two count as independent.
    evidence = np.sort(column_evidence, axis=0)[-2:].sum(axis=0) - MISMATCH_PENALTY * mismatch_count
    is_match = (mismatch_count == 0) | (evidence > 0)
    # A data row is the first or the last with a probability of 2 / row_count.
    evidence[TABLE, is_at_edge & (evidence[TABLE] > 0)] += np.log(row_count / 2)
    return (
        np.stack([evidence[scopes].max(axis=0) for scopes in SCOPES_BY_SIDE]),
        np.stack([is_match[scopes].any(axis=0) for scopes in SCOPES_BY_SIDE]),
    )


def _get_scope_bounds(rows: Array) -> tuple[Array, Array]:
    """Return the start and stop run index of each scope, each of shape (4, len(rows)).

    Run j is the data rows just above `rows[j]`. Two adjacent candidates end a section.
    """
    indices = np.arange(len(rows))
    is_section_end = np.diff(rows, prepend=-2) == 1
    next_section_starts = np.where(is_section_end, indices + 1, 0)
    section_starts = np.maximum.accumulate(np.append(0, next_section_starts)[:-1])
    section_starts = np.where(is_section_end, section_starts, indices)
    starts = np.stack([indices, indices + 1, section_starts, np.zeros_like(indices)])
    stops = np.stack([indices + 1, indices + 2, indices + 1, np.full(len(rows), len(rows) + 1)])
    return starts, stops


def _estimate_resolution(column: Array, rows: Array) -> Array:
    """Return, for each of `rows`, the grid step of the other rows' values.

    A value off that grid gets its own rounding unit, times the probability of being the only such.
    """
    values = np.asarray(column[rows])
    sample = np.delete(column[:RESOLUTION_SAMPLE_SIZE], rows[rows < RESOLUTION_SAMPLE_SIZE])
    sample = sample[np.abs(sample) < 1e9]
    resolution = _infer_rounding_unit(values) / (len(sample) + 1)
    unit = _infer_rounding_unit(sample).min(initial=1)
    if unit > 0:
        step = unit * max(np.gcd.reduce(np.rint(sample / unit).astype(np.int64)), 1)
        resolution[np.abs(values / step - np.rint(values / step)) < 1e-6] = step
    return np.fmax(resolution, 1e-12 * np.abs(values)).clip(min=1e-150)


def _compute_cumulative_moments(column: Array, rows: Array) -> Array:
    """Return cumulative statistics of the runs between `rows`, of shape (5, len(rows) + 2).

    They are the count, the nonzero count, the sum, and the sum and the sum of squares of the values
    minus the first value. That shift avoids cancellation in the variance.
    """
    run_moments = np.zeros((5, len(rows) + 2))
    shift = column[find_first_valid_index(column) or 0]
    for block in iter_block_slices(len(column), 1):
        values = np.array(column[block], float)
        first, last = np.searchsorted(rows, [block.start, block.stop])
        block_rows = rows[first:last] - block.start
        values[block_rows] = np.nan
        terms = [
            ~np.isnan(values),
            np.abs(values) > 0,
            values,
            values - shift,
            (values - shift) ** 2,
        ]
        run_starts = np.append(0, block_rows)
        run_moments[:, first + 1 : last + 2] += np.add.reduceat(np.nan_to_num(terms), run_starts, 1)
    return run_moments.cumsum(axis=1)


def _infer_rounding_unit(values: Array) -> Array:
    """Return the largest of 1, 0.1, …, 1e-9 of which each value is a multiple, or 0."""
    unit = np.zeros(len(values))
    for decimals in range(9, -1, -1):
        unit[values.round(decimals) == values] = 10.0**-decimals
    return unit


def _is_last_row_sum(columns: Sequence[Array], is_last_distinct: bool) -> bool:
    """Return whether the last row is the sum of the others in every column."""

    def ends_with_sum(column: Array) -> bool:
        if column[-1] == 0:
            return False
        total = sum(map(np.nansum, iter_column_blocks(column[:-1])))
        if not np.isclose(column[-1], total, rtol=1e-3, atol=0):
            return False
        blocks = iter_column_blocks(column[:-1])
        return bool(sum(np.count_nonzero(np.abs(block) > 0) for block in blocks) > 1)

    # A short table is tested only if the label distinguishes its last row.
    min_row_count = 3 if is_last_distinct else 6
    return len(columns[0]) >= min_row_count and all(map(ends_with_sum, columns))


def _is_last_row_doubled(columns: Sequence[Array]) -> bool:
    """Detect a doubling series, whose every term is close to the sum of the preceding terms."""
    return all(np.isclose(2 * column[-2], column[-1], rtol=0.25, atol=0) for column in columns)
