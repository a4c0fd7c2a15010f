"""Detection of gross outliers and sentinel values."""

import numpy as np
import pytest

from tests.evaluation.samples import DAYS, NOISE, X, get_diagnostic_codes, write_csv

FIRST_DATA_LINE = 2


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [12, 30, 203])
@pytest.mark.parametrize("outlier_indices", [[0, 1], [-1, -2], [3, 4, 5]])
@pytest.mark.parametrize("column_index", [0, 1])
def test_diagnose_outliers_finds_masked_outliers(
    run_untracked, row_count, outlier_indices, column_index
):
    x = 1 + np.sort(X[:row_count])
    columns = np.array([x, 25_000 + 9000 * x + 1500 * NOISE[:row_count]])
    columns[column_index, outlier_indices] *= 10
    expected_lines = sorted(np.arange(row_count)[outlier_indices] + FIRST_DATA_LINE)
    diagnostic = run_untracked(write_csv(*columns)).json["diagnostics"][0]
    assert diagnostic["code"] == "outliers"
    assert diagnostic["parameters"]["line_numbers"] == expected_lines


def test_diagnose_outliers_reports_original_lines_after_sort_and_split(run_untracked):
    y = 100 + NOISE
    y[[150, 151]] = 1000, 1100
    diagnostic = run_untracked(write_csv(DAYS[::-1], y), "split=0.2").json["diagnostics"][0]
    assert diagnostic["parameters"]["line_numbers"] == [152, 153]


@pytest.mark.slow
def test_diagnose_outliers_has_no_false_positives(run_untracked):
    rng = np.random.default_rng(1)
    for row_count in (8, 12, 20, 50, 300):
        x = rng.uniform(0, 10, row_count)
        targets = (
            x + rng.normal(size=row_count),
            np.exp(x / 3),
            rng.normal(0, 1 + x),
            rng.poisson(0.5 + x / 3),
            np.arange(row_count) % 7 == 0,
        )
        for y in targets:
            codes = get_diagnostic_codes(run_untracked(write_csv(x, 1.0 * y)).json)
            assert {"outliers", "sentinel_value"}.isdisjoint(codes)


@pytest.mark.parametrize("sentinel", [-200, 9999, 0])
def test_diagnose_sentinel_values_reports_repeated_extreme(run_untracked, sentinel):
    x, y = 50 + X, 70 + NOISE
    x[::9] = y[::9] = sentinel
    metrics = run_untracked(write_csv(x, y)).json
    diagnostic = metrics["diagnostics"][1]
    assert diagnostic["code"] == "sentinel_value"
    assert (
        diagnostic["parameters"].items()
        >= {"column": "y", "value": sentinel, "row_count": 23}.items()
    )
    assert f"--missing={sentinel}" in metrics["notes"][1]
