"""The Markdown comparison of two versions of an entry."""

import numpy as np
import pandas as pd
import pytest

import slopelab
from slopelab.pipeline.compare import format_experiment
from slopelab.pipeline.revisions import ExperimentSnapshot


def make_rows(row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    x, noise, error = rng.normal(size=(3, 400))
    rows = {"x": x, "noise": noise, "y": 20 + 2 * x + error, "event": (2 * x + error > 0) * 1}
    return pd.DataFrame(rows | {"shop": list("ab") * 200})[:row_count]


def compare_results(old, new, old_settings=None, new_settings=None):
    old_snapshot = ExperimentSnapshot(old_settings or {}, old.run.metrics)
    new_snapshot = ExperimentSnapshot(new_settings or {}, new.run.metrics)
    return "\n".join(format_experiment(old_snapshot, new_snapshot))


def test_compare_judges_a_classifier_by_its_log_loss():
    old, new = (slopelab.fit(f"event ~ {x}", make_rows(), loss="logistic") for x in ("noise", "x"))
    change = old.metrics["validation_loss"] - new.metrics["validation_loss"]
    expected = f"The validation log loss fell by {change:.3g}, which is **larger than** the noise"
    assert expected in compare_results(old, new)


def test_compare_judges_different_losses_by_squared_error():
    old, new = (slopelab.fit("y ~ x", make_rows(), target=target) for target in ("raw", "log"))
    text = compare_results(old, new, {"target": "raw"}, {"target": "log"})
    assert "The validation cost" in text


@pytest.mark.slow
def test_compare_usually_ties_an_irrelevant_input():
    texts = [
        compare_results(*(slopelab.fit(formula, rows) for formula in ("y ~ x", "y ~ x + noise")))
        for rows in (make_rows(seed=seed) for seed in range(10))
    ]
    assert sum("**within** the noise between folds" in text for text in texts) >= 9


def test_compare_reports_new_rows_in_a_grouped_entry():
    old, new = (slopelab.fit("y ~ x", make_rows(count), by="shop") for count in (300, 400))
    text = compare_results(old, new)
    assert "| train rows | 300 | 400 |" in text
    assert "The rows differ" in text


def test_compare_tests_a_grouped_entry():
    old, new = (slopelab.fit(f"y ~ {x}", make_rows(), by="shop") for x in ("x", "noise"))
    assert "**larger than** the noise" in compare_results(old, new)


def test_compare_judges_a_forecaster_by_its_backtest():
    rows = make_rows(80).assign(date=pd.date_range("2024-01-01", periods=80))
    rows.loc[72:, "y"] = np.nan  # the future values of x
    old, new = (slopelab.fit(formula, rows, horizon=8) for formula in ("y ~ date", "y ~ date + x"))
    assert "The backtest MAE fell by" in compare_results(old, new)
