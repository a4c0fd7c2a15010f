"""A sweep's winner, the trials within noise of it, and its params.yaml entry."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx

from slopelab.pipeline.configure import run_configure_stage
from slopelab.pipeline.plans import StagePaths

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "arguments", ["preset=search trials=4", "-m optimizer=momentum optimizer.beta=0.1,0.5"]
)
def test_params_entry_is_nested_and_disables_search(run_cli, arguments):
    out = run_cli("run", "tracking=none", "report=false", *arguments.split()).out
    (entry,) = [line for line in out.splitlines() if line.startswith("  winner:")]
    assert not [key for key in yaml.safe_load(entry)["winner"] if "." in key]
    Path("params.yaml").write_text(f"experiments:\n{entry}\n")
    run_configure_stage(Path.cwd())
    assert StagePaths(Path.cwd(), "winner").load_config().output.trials is None


def write_quadratic_rows():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-1, 1, 150), rng.normal(size=150)
    pd.DataFrame({"x": x, "y": 5 * x**2 + 0.2 * x**3 + noise / 2}).to_csv("rows.csv", index=False)


def test_within_noise_separates_underfitting_from_needless_terms(run_untracked):
    write_quadratic_rows()
    trials = run_untracked("-m", "rows.csv", "degree=1,2,3", "alpha=auto,1e9").json
    by_settings = {tuple(trial["settings"].values()): trial for trial in trials}
    verdicts = [by_settings[degree, "auto"]["within_noise"] for degree in (1, 2, 3)]
    assert verdicts == [False, True, True]
    assert by_settings[2, 1e9]["within_noise"] is None
    assert [trial["settings"]["degree"] for trial in trials if trial["simplest"]] == [2]
    costs = [trial["validation_cost"] for trial in trials[:3]]
    assert costs == sorted(costs)

    ranking = pd.read_csv(next(Path("runs").glob("*/ranking.csv")))
    assert list(ranking.train_cost[:3]) == approx([trial["train_cost"] for trial in trials[:3]])


def test_simplest_skips_a_trial_that_ties_only_by_its_variance(run_untracked):
    rng = np.random.default_rng(1)
    x = np.append(rng.uniform(-1, 1, 99), 1.15)  # the last row is an extrapolation in its fold
    y = np.sin(6 * x) + rng.normal(0, 0.2, 100)
    pd.DataFrame({"x": x, "y": y}).to_csv("rows.csv", index=False)
    trials = run_untracked("-m", "rows.csv", "degree=5,8,9").json
    by_degree = {trial["settings"]["degree"]: trial for trial in trials}
    assert by_degree[8]["validation_cost"] > 10 * by_degree[9]["validation_cost"]
    assert by_degree[9]["simplest"]


def test_simplest_trial_has_the_strongest_penalty_within_noise(run_cli):
    write_quadratic_rows()
    arguments = "rows.csv", "degree=2", "penalty=ridge", "penalty.strength=1e-7,1e-6,100"
    out = run_cli("run", "-m", "tracking=none", "report=false", *arguments).out
    winner = re.search(r"Winner: (\S+),", out)[1]
    simplest = re.search(r"The simplest of these is (\S+)\.", out)
    assert (simplest[1] if simplest else winner) == "penalty.strength=0.000001"


def test_forecast_sweep_ranks_by_backtest_for_each_horizon(run_untracked):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=62)})
    frame["promo"] = rng.integers(2, size=62)
    frame["y"] = (50 + 20 * frame.promo + rng.normal(size=62)).where(frame.index < 60)
    frame.to_csv("rows.csv", index=False)
    formulas = "--formula=y ~ date", "--formula=y ~ date + promo"
    trials = run_untracked("-m", "rows.csv", *formulas, "horizon=1,2").json
    assert [trial["settings"]["horizon"] for trial in trials if trial["winner"]] == [1, 2]
    assert [trial["within_noise"] for trial in trials] == [True, False] * 2
    for path in Path("runs").glob("*/ranking.csv"):
        assert pd.read_csv(path).backtest_mae.is_monotonic_increasing
