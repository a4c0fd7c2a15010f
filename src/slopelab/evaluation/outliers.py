"""Detection of sentinel values, gross outliers and influential rows."""

import math
import re
from typing import Any

import numpy as np

from slopelab.data.arrays import Array, format_value, is_datetime, take_line_numbers
from slopelab.data.blocks import iter_block_slices, iter_column_blocks
from slopelab.data.rows import Rows
from slopelab.data.threads import limit_blas_threads_for_rows
from slopelab.diagnostics import MAX_LISTED_VALUES, Diagnostic, make_diagnostic
from slopelab.features.design import Design

MAX_SAMPLE_ROWS = 2000
MAX_SENTINEL_SAMPLE_ROWS = 20_000
MAX_ROBUST_RANK = 100
MAX_INFLUENCE_OPERATIONS = 10**11  # multiplications
MAX_IDENTIFYING_INPUTS = 3
INLIER_FRACTION = 0.7  # the coverage of least trimmed squares
CONCENTRATION_STEPS = 4
OUTLIER_THRESHOLD = 7  # robust standard deviations
OUTLIER_SIGNIFICANCE = 1e-4
NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal
LEVERAGE_THRESHOLD = 0.99
COOKS_DISTANCE_THRESHOLD = 1.0
SENTINEL_PATTERN = re.compile(r"-?99+(\.9+)?")


def diagnose_sentinel_values(rows: Rows) -> list[Diagnostic]:
    """Report each numeric column in which a value such as -999 appears to encode "missing"."""
    sample = rows.sample_evenly(MAX_SENTINEL_SAMPLE_ROWS)
    names = (*rows.input_names, rows.target_name)
    categorical_names = {
        name
        for name, column_format in zip(names, rows.column_formats, strict=False)
        if column_format.levels
    }
    diagnostics = []
    for name, column, sampled in zip(names, (*rows.x, rows.y), (*sample.x, sample.y), strict=True):
        if is_datetime(column) or name in categorical_names:
            continue
        sampled = np.asarray(sampled)  # a sparse column is a lazy view
        sentinel = _find_sentinel_value(sampled)
        if sentinel is None:
            continue
        regular_values = sampled[sampled != sentinel]
        row_count = sum(np.count_nonzero(block == sentinel) for block in iter_column_blocks(column))
        diagnostics.append(
            make_diagnostic(
                "sentinel_value",
                column=name,
                value=sentinel,
                row_count=row_count,
                low=regular_values.min(),
                high=regular_values.max(),
            )
        )
    return diagnostics


def diagnose_outliers(design: Design, rows: Rows) -> Diagnostic | None:
    """Report the gross outliers or, if they add nothing to it, the most influential row."""
    with limit_blas_threads_for_rows(rows, len(design.feature_map.feature_names)):
        outlier_indices = find_gross_outliers(design, rows)
        influential_index, influence = _find_influential_row(design, rows)
    if not len(outlier_indices) or outlier_indices.tolist() == [influential_index]:
        return influence
    line_numbers = None
    if rows.line_numbers is not None:
        line_numbers = np.sort(take_line_numbers(rows.line_numbers, outlier_indices))
        line_numbers = line_numbers[:MAX_LISTED_VALUES]
    return make_diagnostic(
        "outliers",
        column=rows.target_name,
        row_count=len(outlier_indices),
        values=[rows.y[index] for index in outlier_indices[:MAX_LISTED_VALUES]],
        line_numbers=line_numbers,
    )


def get_row_parameters(rows: Rows, index: int) -> dict[str, Any]:
    """Return the diagnostic parameters that identify a row: its `values` and its `line_number`."""
    values = {}
    for j, name in enumerate(rows.input_names[:MAX_IDENTIFYING_INPUTS]):
        levels = rows.column_formats[j].levels if rows.column_formats else ()
        value = rows.x[j][index]
        values[name] = levels[int(value)] if levels else value
    values[rows.target_name] = rows.y[index]
    line_number = None if rows.line_numbers is None else rows.line_numbers[index]
    return {"values": values, "line_number": line_number}


def find_gross_outliers(design: Design, rows: Rows) -> Array:
    """Return the indices of rows far from a robust fit, even if they mask one another."""
    whitener = design.axes.build_whitener()
    if len(rows) < 2 * whitener.rank + 4 or whitener.rank > MAX_ROBUST_RANK:
        return np.empty(0, int)
    sample = rows.sample_evenly(MAX_SAMPLE_ROWS)
    z = whitener.transform(design.transform_features(sample.x)).T
    y = design.transform_response(sample)
    y_offset = np.median(y) if whitener.has_intercept else 0.0
    y = y - y_offset
    coefficients = _fit_least_trimmed_squares(z, y)
    sample_residuals = np.abs(y - z @ coefficients)
    scale = max(np.median(sample_residuals) / NORMAL_MAD, 1e-9 * design.axes.y_standard_deviation)
    cutoff = OUTLIER_THRESHOLD / 2 * scale

    index_blocks, residual_blocks = [], []
    for block_slice in iter_block_slices(len(rows), whitener.rank):
        block = rows.load_rows(block_slice)
        fitted = coefficients @ whitener.transform(design.transform_features(block.x))
        block_residuals = np.abs(design.transform_response(block) - y_offset - fitted)
        is_candidate = block_residuals > cutoff
        index_blocks.append(block_slice.start + np.flatnonzero(is_candidate))
        residual_blocks.append(block_residuals[is_candidate])
    candidates, residuals = np.concatenate(index_blocks), np.concatenate(residual_blocks)

    # Residuals from a heavy tail or from curvature decay gradually; outliers lie beyond a gap.
    max_outlier_count = int((1 - INLIER_FRACTION) * len(rows))
    descending = np.append(np.sort(residuals)[::-1], cutoff)[: max_outlier_count + 1]
    for gap_index in np.flatnonzero(descending[:-1] > 2 * descending[1:])[::-1]:
        threshold = descending[gap_index]
        if _is_significant_subset(z, y, sample_residuals >= threshold * (1 - 1e-9)):
            return candidates[residuals >= threshold]
    return np.empty(0, int)


def _find_sentinel_value(column: Array) -> float | None:
    """Return the minimum or maximum, if it is repeated and isolated from the other values."""
    values, counts = np.unique(column.astype(float), return_counts=True)
    if len(values) < 6 or max(counts[0], counts[-1]) == 1:
        return None
    for index, other_values in ((0, values[1:]), (-1, values[:-1])):
        value = values[index]
        relative_gap = np.abs(other_values - value).min() / np.ptp(other_values)
        if value < 0 <= other_values[0] or SENTINEL_PATTERN.fullmatch(format_value(value)):
            min_gap = 0.1
        elif counts[index] > 1.5 * np.median(counts):
            min_gap = 1.0
        else:  # a designed level, such as the top dose, is no more frequent than the others
            continue
        if counts[index] > 1 and relative_gap > max(min_gap, 3 / len(other_values)):
            return float(value)
    return None


def _find_influential_row(design: Design, rows: Rows) -> tuple[int | None, Diagnostic | None]:
    """Return the index and diagnostic of a row with leverage near 1 or Cook's distance above 1."""
    whitener, row_count = design.axes.build_whitener(), len(rows)
    rank = whitener.rank
    residual_degrees = row_count - rank - design.absorbed_count
    if residual_degrees < 4 or row_count * rank**2 > MAX_INFLUENCE_OPERATIONS:
        return None, None
    variance = 2 * design.axes.ols_half_mse * row_count / residual_degrees
    max_distance, max_index = COOKS_DISTANCE_THRESHOLD, None
    for block_slice in iter_block_slices(row_count, rank):
        z, residuals = design.whiten_block(whitener, rows.load_rows(block_slice))
        leverage = np.einsum("ij,ij->j", z, z) / row_count
        if leverage.max() > LEVERAGE_THRESHOLD:
            index = block_slice.start + int(leverage.argmax())
            return index, make_diagnostic("high_leverage", **get_row_parameters(rows, index))
        unscaled_distances = (residuals / (1 - leverage)) ** 2 * leverage
        distance = unscaled_distances.max() / (rank * variance)
        if distance > max_distance:
            max_distance = distance
            max_index = block_slice.start + int(unscaled_distances.argmax())
    if max_index is None:
        return None, None
    return max_index, make_diagnostic(
        "influential_row", **get_row_parameters(rows, max_index), cooks_distance=max_distance
    )


def _fit_least_trimmed_squares(z: Array, y: Array) -> Array:
    """Return the best coefficients from Rousseeuw's concentration steps, over four starts."""
    inlier_count = math.ceil(INLIER_FRACTION * len(y))
    x_distances = np.abs(z - np.median(z, axis=0)).max(axis=1)
    y_distances = np.abs(y - np.median(y))
    ols_distances = np.abs(y - z @ np.linalg.lstsq(z, y)[0])
    joint_ranks = np.maximum(x_distances.argsort().argsort(), y_distances.argsort().argsort())
    fits = []
    for distances in (x_distances, y_distances, ols_distances, joint_ranks):
        for _ in range(CONCENTRATION_STEPS):
            inliers = np.argpartition(distances, inlier_count - 1)[:inlier_count]
            coefficients = np.linalg.lstsq(z[inliers], y[inliers])[0]
            distances = np.abs(y - z @ coefficients)
        trimmed_sum = np.square(np.sort(distances)[:inlier_count]).sum()
        fits.append((trimmed_sum, coefficients))
    return min(fits, key=lambda fit: fit[0])[1]


def _is_significant_subset(z: Array, y: Array, is_outlier: Array) -> bool:
    """Run an F test of deleting the masked rows, Bonferroni-corrected over all such subsets."""
    outlier_count, is_inlier = int(is_outlier.sum()), ~is_outlier
    if outlier_count == 0:  # they are too rare to occur in a large sample
        return True
    full_sum = _compute_residual_sum_of_squares(z, y)
    inlier_sum = _compute_residual_sum_of_squares(z[is_inlier], y[is_inlier])
    degrees_of_freedom = is_inlier.sum() - z.shape[1]
    log_subset_count = math.log(math.comb(len(y), outlier_count))
    log_p_value = log_subset_count + degrees_of_freedom / 2 * math.log(
        inlier_sum / full_sum + 1e-30
    )
    # If the inliers are constant, y is an indicator or a count, and its rare values are valid.
    return bool(log_p_value < math.log(OUTLIER_SIGNIFICANCE) and np.ptp(y[is_inlier]) > 0)


def _compute_residual_sum_of_squares(z: Array, y: Array) -> float:
    return float(np.square(y - z @ np.linalg.lstsq(z, y)[0]).sum())
