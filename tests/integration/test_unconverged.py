"""An unconverged run reports no statistic that holds only at the optimum."""

import numpy as np
import pandas as pd
import pytest

import slopelab

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=90), "kind": ["p", "q", "r"] * 30})
FRAME["shop"] = ["a", "b"] * 45
FRAME["y"] = 1.0 * (FRAME.x > RNG.logistic(size=90))
UNCONVERGED = {"alpha": 0.001, "stop": {"max_iterations": 5}}
LOSSES = ["squared", "huber", "logistic", "poisson"]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("by", [None, "shop"])
def test_metrics_have_no_validation_scores(loss, by):
    metrics = slopelab.fit("y ~ x", data=FRAME, loss=loss, by=by, **UNCONVERGED).metrics
    assert metrics["validation_cost"] is None
    assert metrics["validation_loss"] is None


@pytest.mark.parametrize("loss", LOSSES)
def test_metrics_have_no_p_values(loss):
    metrics = slopelab.fit("y ~ x*kind", data=FRAME, loss=loss, **UNCONVERGED).metrics
    tables = "coefficients", "joint_tests", "average_effects", "probability_effects"
    assert {row["p_value"] for table in tables for row in metrics[table] or []} == {None}


@pytest.mark.slow
def test_sweep_ranking_scores_only_the_converged_trial(run_cli, tmp_path):
    FRAME.to_csv("rows.csv", index=False)
    settings = "alpha=0.001,0.5", "stop.max_iterations=200", "tracking=none"
    run_cli("run", "-m", "rows.csv", "--formula=y ~ x", *settings)
    (path,) = tmp_path.glob("runs/*/ranking.csv")
    ranking = pd.read_csv(path)
    has_score = dict(zip(ranking.status, ranking.validation_cost.notna(), strict=True))
    assert has_score == {"converged": True, "max_iterations": False}
