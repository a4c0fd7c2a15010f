"""Adaptive search."""

from pathlib import Path

import pytest
from pytest import approx

pytestmark = pytest.mark.slow

SEARCH_ARGUMENTS = (
    "-m",
    "alpha=tag(log,interval(1e-3,5))",
    "optimizer=batch,momentum",
    "encoding=timestamp,periodic",
)


@pytest.mark.parametrize("seed", range(3))
def test_search_finds_optimum_despite_diverged_trials(run_untracked, seed):
    output = run_untracked(*SEARCH_ARGUMENTS, "trials=24", f"seed={seed}")
    best = output.json[0]
    assert output.code == 0
    assert best["winner"]
    assert 12 < len(output.json) <= 24
    assert best["validation_cost"] == approx(3.0406956)
    assert best["iterations"] <= 2


def test_search_is_deterministic_and_resumable(run_untracked):
    def get_trial_settings(runs):
        return {str(run["settings"]) for run in runs}

    first = get_trial_settings(run_untracked(*SEARCH_ARGUMENTS, "trials=6").json)
    longer = run_untracked(*SEARCH_ARGUMENTS, "trials=12")
    assert first < get_trial_settings(longer.json)
    assert f"{len(first)} of" in longer.err
    Path("runs").rename("before")
    assert get_trial_settings(
        run_untracked(*SEARCH_ARGUMENTS, "trials=12", "hydra/launcher=joblib").json
    ) == get_trial_settings(longer.json)
    assert get_trial_settings(run_untracked(*SEARCH_ARGUMENTS, "trials=6", "seed=1").json) != first


def test_joblib_results_equal_serial_results(run_untracked):
    """This reuses the worker processes that the previous test starts."""

    def run_grid(*overrides):
        grid = "alpha=0.5,3", "encoding=timestamp,periodic", "optimizer=batch,sgd"
        # 500 iterations are too few for a worker to load Numba.
        runs = run_untracked("-m", *grid, "stop.max_iterations=500", *overrides).json
        return [run | {"model": None} for run in runs]

    serial_runs = run_grid()
    Path("runs").rename("serial")
    assert len(serial_runs) == 8
    assert run_grid("hydra/launcher=joblib") == serial_runs


def test_search_samples_integers_for_each_dataset(run_untracked):
    runs = run_untracked("-m", "degree=int(interval(1,3))", "dataset=toy,book", "trials=8").json
    assert {run["settings"]["degree"] for run in runs} <= {1, 2, 3}
    assert [run["dataset"] for run in runs if run["winner"]] == ["toy", "book"]


@pytest.mark.parametrize(
    ("space", "trials", "count"),
    [("degree=int(interval(1,4))", 4, 4), ("encoding=glob(*)", 9, 6), ("seed=range(9)", 7, 7)],
)
def test_search_does_not_spend_budget_on_duplicates(run_untracked, space, trials, count):
    assert len(run_untracked("-m", space, f"trials={trials}").json) == count
