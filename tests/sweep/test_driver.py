"""Grid sweeps through `slopelab run -m`."""

import csv
import shutil
from collections import Counter
from pathlib import Path

import pytest
import yaml
from pytest import approx

from tests.support import (
    REPOSITORY_ROOT,
    run_shell,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]

README_GRID = "-m", "alpha=0.01,0.1,1,3", "encoding=timestamp,elapsed,periodic"


def get_training_file_mtimes():
    """Return the modification time of each trial's training.json."""
    return {path: path.stat().st_mtime_ns for path in Path("runs").glob("*/*/training.json")}


def test_run_sweep_ranks_by_validation_and_matches_single_runs(run_untracked):
    output = run_untracked(*README_GRID)
    runs = output.json
    assert output.code == 0
    assert output.err.count("Using the shipped copy") == 1
    assert [run["status"] for run in runs] == ["converged"] * 9 + ["diverged"] * 3
    assert [run["winner"] for run in runs] == [True] + [False] * 11
    assert runs[0]["settings"] == {"alpha": 1, "encoding": "timestamp"}
    # periodic has the lower test cost, which must not count.
    assert runs[8]["test_cost"] < runs[0]["test_cost"]
    assert runs[8]["iterations"] == approx(150_000, rel=0.01)
    single = run_untracked("alpha=0.01", "encoding=periodic").json
    assert all(runs[8][key] == single[key] for key in single if key != "model")
    with next(Path("runs").glob("*/ranking.csv")).open() as file:
        assert [int(row["steps"]) for row in csv.DictReader(file)] == [
            run["iterations"] for run in runs
        ]


def test_summary_names_equivalent_encodings_and_winner_entry(run_cli):
    out = run_cli("run", "tracking=none", "report=false", *README_GRID).out
    assert "equivalent on this data: elapsed, timestamp." in out
    (entry,) = [line for line in out.splitlines() if line.startswith("  winner:")]
    assert yaml.safe_load(entry) == {
        "winner": {"dataset": "aapl", "alpha": 1, "encoding": "timestamp"}
    }
    unconverged_output = run_cli("run", "tracking=none", "-m", "alpha=1e-9,3")
    assert unconverged_output.code == 0
    assert "no run converged" in unconverged_output.out


def test_run_sweep_expands_hydra_grammar_and_ranks_datasets_separately(run_untracked):
    runs = run_untracked("-m", "dataset=toy,book", "encoding=glob(e*)", "degree=range(1,3)").json
    assert Counter(run["dataset"] for run in runs) == {"toy": 2, "book": 4}
    assert [run["dataset"] for run in runs if run["winner"]] == ["toy", "book"]
    assert (
        len(run_untracked("-m", "init=[1,0],[2,0],ones", "optimizer=glob(*,exclude=sgd)").json) == 9
    )


def test_run_sweep_lists_failures_and_continues(run_untracked):
    output = run_untracked("-m", "dataset=toy,yahoo", "init=zeros,[1]")
    assert len(output.json) == 1
    assert "3 of the runs failed" in output.error
    assert "init=[1]: init needs 2" in output.err
    assert "init=zeros: Yahoo" in output.err


def test_run_sweep_executes_only_uncached_trials(run_cli, mlflow_store):
    def run_sweep(alphas):
        return run_cli("run", "--json", "-m", "rows.csv", "report=false", f"alpha={alphas}").json

    Path("rows.csv").write_text("x,y\n1,2\n2,4\n3,7\n4,7\n")
    first = run_sweep("0.1,0.5")
    initial_mtimes, wider = get_training_file_mtimes(), run_sweep("0.1,0.5,0.01")
    assert len(get_training_file_mtimes()) == 3
    assert get_training_file_mtimes().items() > initial_mtimes.items()
    assert wider[:2] == first
    parent, _ = mlflow_store.search_runs(kind="sweep parent")
    assert {
        run.data.tags["mlflow.parentRunId"] for run in mlflow_store.search_runs(kind="sweep")
    } == {parent.info.run_id}

    mlflow_store.client.set_terminated(wider[2]["run_id"], "RUNNING")  # as a kill leaves it
    assert run_sweep("0.01")[0]["run_id"] != wider[2]["run_id"]
    assert len(mlflow_store.search_runs(kind="sweep")) == 3
    Path("rows.csv").write_text("x,y\n1,2\n2,4\n3,7\n4,8\n")
    run_sweep("0.1")
    assert len(get_training_file_mtimes()) == 4
    shutil.copytree(REPOSITORY_ROOT / "src/slopelab", "edited/slopelab")
    shutil.copytree(REPOSITORY_ROOT / "conf", "conf")
    Path("edited/slopelab/new.py").touch()
    run_shell(
        "slopelab run -m rows.csv report=false alpha=0.1 tracking=none",
        PYTHONPATH="edited",
    )
    assert len(get_training_file_mtimes()) == 5
