"""The paired test of two runs' stored scores."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

from slopelab.evaluation.cross_validation import ValidationResult
from slopelab.evaluation.score_comparison import compare_scores
from slopelab.evaluation.validation_blocks import BlockScores
from slopelab.forecasting.backtest import BacktestScores


def make_validated_metrics(fold_costs, block_costs=None, horizon=None):
    blocks = None
    if block_costs is not None:
        blocks = BlockScores(tuple(block_costs), tuple(block_costs), (1.0,) * len(block_costs))
    validation = ValidationResult(
        "", np.mean(fold_costs), 1.0, None, tuple(fold_costs), horizon, blocks=blocks
    )
    return SimpleNamespace(status="converged", validation=validation)


def simulate_verdicts(candidate_slope, method):
    """Cross-validate one regression on each input of y = x₀ + `candidate_slope`·x₁ + noise."""
    rng = np.random.default_rng(0)
    is_dated = method == "walk-forward"
    verdicts = []
    for _ in range(200):
        # There are 120 validation rows. Walk-forward has as many earlier rows.
        draws = rng.normal(size=(3, 240 if is_dated else 120))
        *x, noise = lfilter([1], [1, -0.5 * is_dated], draws).reshape(3, -1, 24)
        x = np.array(x)
        y = x[0] + candidate_slope * x[1] + noise
        sums = np.array([x * y, x * x]).sum(axis=3)
        totals = sums.cumsum(axis=2) if is_dated else sums.sum(axis=2, keepdims=True)
        products, squares = (totals - sums)[..., -5:]
        costs = (y[-5:] - (products / squares)[..., None] * x[:, -5:]) ** 2 / 2
        runs = [
            make_validated_metrics(
                row_costs.mean(axis=1),
                None if method == "folds" else row_costs.reshape(30, 4).mean(axis=1),
                24 if is_dated else None,
            )
            for row_costs in costs
        ]
        verdicts.append(compare_scores(*runs, "validation_cost").verdict)
    return np.array(verdicts)


METHODS = pytest.mark.parametrize("method", ["folds", "blocks", "walk-forward"])


@METHODS
def test_compare_scores_ties_equally_good_models(method):
    assert np.mean(simulate_verdicts(1.0, method) == "tie") >= 0.9


@METHODS
def test_compare_scores_prefers_the_stronger_input(method):
    assert np.mean(simulate_verdicts(2.0, method) == "better") >= 0.8


def test_compare_scores_uses_the_folds_if_one_run_has_no_blocks():
    baseline = make_validated_metrics([1.0, 1.2, 0.9, 1.1, 0.8])
    fold_costs = [1.1, 1.4, 0.8, 1.3, 0.9]
    candidates = [make_validated_metrics(fold_costs, blocks) for blocks in (None, fold_costs * 6)]
    expected, actual = (compare_scores(baseline, run, "validation_cost") for run in candidates)
    assert actual == expected


def test_compare_scores_uses_the_folds_if_dated_blocks_could_be_a_random_walk():
    costs = np.linspace(1, 2, 30)
    good, bad = (
        make_validated_metrics(blocks.reshape(5, 6).mean(axis=1), blocks, horizon=6)
        for blocks in (costs, 10 * costs + 5)
    )
    assert compare_scores(good, bad, "validation_cost").verdict == "worse"


def test_compare_scores_rejects_a_model_with_large_and_unstable_costs():
    good, bad = map(make_validated_metrics, ([1.0, 1.2, 0.9, 1.1, 0.8], [5e3, 90, 30, 400, 8]))
    assert compare_scores(good, bad, "validation_cost").verdict == "worse"


def test_compare_scores_ties_equally_good_forecasters_on_overlapping_origins():
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(200):  # three windows of 12 periods, 4 apart
        errors = abs(rng.normal(size=(2, 20)))
        maes = np.array([errors[:, start : start + 12].mean(axis=1) for start in (0, 4, 8)]).T
        runs = [
            SimpleNamespace(
                backtest=BacktestScores(12, 36, m.mean(), origin_maes=tuple(m), overlap=5 / 9)
            )
            for m in maes
        ]
        verdicts.append(compare_scores(*runs, "backtest_mae").verdict)
    assert np.mean(np.array(verdicts) == "tie") >= 0.9
