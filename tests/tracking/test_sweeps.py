"""The parent and trial runs of sweeps."""

import csv
from pathlib import Path

import pytest

from tests.support import (
    REPOSITORY_ROOT,
    run_shell,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]


def test_cached_trial_keeps_its_original_git_commit(run_cli, mlflow_store):
    run_shell("git init -q && git commit -q --allow-empty -m a")
    commit = run_shell("git rev-parse HEAD").strip()
    run_cli("run", "report=false", "tracking=none", "-m", "alpha=0.1,1")
    run_shell("git commit -q --allow-empty -m b")
    run_cli("run", "report=false", "-m", "alpha=0.1,1")
    assert {
        run.data.tags["mlflow.source.git.commit"] for run in mlflow_store.search_runs(kind="sweep")
    } == {commit}


def test_sweep_without_winner_logs_no_rank_tags(run_cli, mlflow_store):
    run_cli("run", "-m", "report=false", "alpha=3,4", "dataset=toy")
    assert run_cli("sync").code == 0
    assert [run.data.tags.get("rank") for run in mlflow_store.search_runs(kind="sweep")] == [
        None,
        None,
    ]
    (parent,) = mlflow_store.search_runs(kind="sweep parent")
    assert (parent.data.tags["status"], parent.data.params["dataset"]) == ("no winner", "toy")
    assert not parent.data.params.keys() & {"alpha", "encoding"}  # one is swept, the other unused


def test_widened_sweep_gets_new_parent_and_moves_winner_tag(run_cli, mlflow_store):
    def run_sweep(alphas):
        return run_cli("run", "--json", "-m", "report=false", f"alpha={alphas}").json

    def get_rank_tags():
        tags = {
            run.data.params["alpha"]: run.data.tags
            for run in mlflow_store.search_runs(kind="sweep")
        }
        return {alpha: (tags[alpha]["rank"], tags[alpha].get("winner")) for alpha in tags}

    run_sweep("0.1,0.5")
    assert get_rank_tags() == {"0.5": ("1", "true"), "0.1": ("2", None)}
    wider = run_sweep("0.1,0.5,1")
    assert get_rank_tags() == {"1": ("1", "true"), "0.5": ("2", None), "0.1": ("3", None)}
    rankings = [
        mlflow_store.client.download_artifacts(parent.info.run_id, "ranking.csv")
        for parent in mlflow_store.search_runs(kind="sweep parent")
    ]
    newer, older = (list(csv.DictReader(Path(path).read_text().splitlines())) for path in rankings)
    assert [row["run_id"] for row in newer] == [run["run_id"] for run in wider]
    assert len(older) == 2
    assert all(row["run_id"] in row["run"] for row in newer)
    assert all(Path("runs/any", row["folder"]).resolve().is_dir() for row in newer)

    run_cli("run", "-m", "report=false", "split=0.2,0.4", "alpha=0.2,0.4")
    assert len(mlflow_store.search_runs(kind="sweep parent")) == 4
    assert len(mlflow_store.search_runs(winner="true")) == 3


def test_runs_name_their_distinct_terms_and_parent_names_the_winner(run_cli, mlflow_store):
    formulas = "--formula=price ~ size", "--formula=price ~ size + area"
    run_cli("run", "-m", "report=false", REPOSITORY_ROOT / "docs/homes.csv", *formulas)
    names = {run.info.run_name for run in mlflow_store.search_runs(kind="sweep")}
    assert names == {"homes: price ~ size", "homes +area: price ~ size + area"}
    (parent,) = mlflow_store.search_runs(kind="sweep parent")
    description = parent.data.tags["mlflow.note.content"]
    assert description.startswith("Winner: `dataset.formula=price ~ size + area`")
    assert "within noise of the winner" in description.lower()
