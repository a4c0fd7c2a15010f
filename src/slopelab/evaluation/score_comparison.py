"""The paired test applied to two runs' stored scores, by block, fold or backtest origin."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from slopelab.evaluation.metrics import Metrics
from slopelab.evaluation.paired_test import (
    MIN_GROSS_RATIO,
    RELATIVE_TOLERANCE,
    PairedTest,
    compute_paired_test,
)

# A score below this fraction of the constant model's is the rounding error of an exact fit.
EXACT_FIT_TOLERANCE = 1e-16

type ScoreName = Literal["validation_cost", "validation_loss", "backtest_mae"]


@dataclass(frozen=True)
class ResampledScore:
    """A score, its value in each block, fold or origin, and the correlation of two of those."""

    value: float
    samples: tuple[float, ...]
    correlation: float
    tolerance: float = 0.0
    weights: tuple[float, ...] = ()  # of the samples; empty if they are equal
    is_serial: bool = False  # whether the samples are consecutive, short periods
    # It is lower than for rows, since a sample is a mean, whose spread is proportional to its size.
    min_gross_ratio: float = 1.5


def compare_scores(
    baseline: Metrics, candidate: Metrics, score_name: ScoreName, *, is_paired: bool = True
) -> PairedTest | None:
    """Test the candidate's score against the baseline's; return None if either has none.

    Pass `is_paired=False` if the runs have different rows. The margin is infinite if there are
    too few folds or origins.
    """

    def test_samples(*, uses_blocks: bool) -> PairedTest | None:
        scores = (_get_score(metrics, score_name, uses_blocks) for metrics in (baseline, candidate))
        return _test_scores(next(scores), next(scores), is_paired)

    if score_name != "backtest_mae" and _have_same_blocks(baseline, candidate):
        test = test_samples(uses_blocks=True)
        # If the errors could be a random walk, the folds still have a separate fit each.
        if test is None or math.isfinite(test.margin):
            return test
    return test_samples(uses_blocks=False)


def _test_scores(
    first: ResampledScore | None, second: ResampledScore | None, is_paired: bool
) -> PairedTest | None:
    if first is None or second is None:
        return None
    difference = second.value - first.value
    tolerance = RELATIVE_TOLERANCE * abs(first.value) + first.tolerance
    if abs(difference) <= tolerance:
        return PairedTest(difference, tolerance, is_negligible=True)
    if is_paired and len(first.samples) == len(second.samples):
        margin = _compute_margin(second, first)
    else:
        # Older formats lack some samples, whose spread is then taken from the other run.
        margin = math.hypot(*map(_compute_margin, (first if first.samples else second, second)))
    return PairedTest(difference, margin)


def _compute_margin(score: ResampledScore, baseline: ResampledScore | None = None) -> float:
    """Return the margin of error of `score` or, given `baseline`, of their difference."""
    samples = np.array(score.samples)
    baseline_samples = np.array(baseline.samples) if baseline else np.zeros(len(samples))
    if len(samples) < 2 or not np.isfinite([samples, baseline_samples]).all():
        return math.inf
    test = compute_paired_test(
        baseline_samples,
        samples,
        weights=np.array(score.weights) if score.weights else None,
        dates=np.arange(len(samples)).astype("datetime64[D]") if score.is_serial else None,
        correlation=score.correlation,
        min_gross_ratio=score.min_gross_ratio,
    )
    if test.is_negligible or not baseline:
        return test.margin
    # The mean of the samples differs a little from the score if their weights are unknown.
    return test.margin * abs((score.value - baseline.value) / test.difference)


def _have_same_blocks(baseline: Metrics, candidate: Metrics) -> bool:
    first, second = (run.validation and run.validation.blocks for run in (baseline, candidate))
    return bool(first and second and first.weights == second.weights)


def _get_score(metrics: Metrics, score_name: ScoreName, uses_blocks: bool) -> ResampledScore | None:
    if score_name == "backtest_mae":
        backtest = metrics.backtest
        if backtest is None or backtest.mae is None:
            return None
        tolerance = math.sqrt(EXACT_FIT_TOLERANCE) * (backtest.last_value_mae or 0.0)
        return ResampledScore(backtest.mae, backtest.origin_maes, backtest.overlap, tolerance)
    validation = metrics.validation
    if validation is None or metrics.status != "converged":
        return None
    blocks = validation.blocks if uses_blocks else None
    if score_name == "validation_cost":
        value, samples = validation.cost, blocks.costs if blocks else validation.fold_costs
        tolerance = EXACT_FIT_TOLERANCE * validation.mean_cost
    elif validation.loss is None:
        return None
    else:
        value, samples = validation.loss, blocks.losses if blocks else validation.fold_losses
        tolerance = EXACT_FIT_TOLERANCE * max(validation.baselines.values())
    # The overlap of k folds multiplies the variance by 1 + k / (k - 1), whatever the sample count.
    fold_count = max(len(validation.fold_costs), 2)
    correlation = fold_count / (fold_count + (fold_count - 1) * max(len(samples), 1))
    weights = blocks.weights if blocks else ()
    score = ResampledScore(value, samples, correlation, tolerance, weights)
    if validation.horizon is None:
        return score
    score = replace(score, min_gross_ratio=MIN_GROSS_RATIO)  # persistent errors often differ more
    # Walk-forward errors are those of true forecasts, and need only the Diebold–Mariano test.
    return replace(score, correlation=0.0, is_serial=True) if blocks else score
