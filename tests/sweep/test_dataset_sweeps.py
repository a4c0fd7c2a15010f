"""Sweeps over dataset.* keys reuse their MLflow runs when they are widened or reordered."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.support import REPOSITORY_ROOT

SWEPT_VALUES = {
    "formula": ['"price ~ garden"', '"price ~ size"', '"price ~ size + area"'],
    "x": ["garden", "size", "[size,area]"],
    "where": ['"area=north"', '"area=south"', '"garden=1"'],
    "path": ["homes.csv", "copy/homes.csv", "other.csv"],
}


@pytest.fixture
def run_sweep(run_cli, mlflow_store):
    Path("copy").mkdir()
    for path in SWEPT_VALUES["path"]:
        shutil.copy(REPOSITORY_ROOT / "docs/homes.csv", path)

    def run(key, values, *settings):
        defaults = {"path": "homes.csv"} | ({} if key == "formula" else {"x": "size", "y": "price"})
        dataset = defaults | {key: ",".join(values)}
        overrides = [f"dataset.{name}={value}" for name, value in dataset.items()]
        return run_cli("run", "--json", "-m", "dataset=file", *overrides, *settings).json

    return run


def read_run_ids():
    """The run_id column of each sweep's ranking.csv."""
    return {
        path.parent: [row["run_id"] for row in csv.DictReader(path.read_text().splitlines())]
        for path in Path("runs").glob("*/ranking.csv")
    }


@pytest.mark.parametrize("key", SWEPT_VALUES)
def test_widened_and_reordered_sweep_logs_each_point_once(run_sweep, mlflow_store, key):
    values = SWEPT_VALUES[key]
    run_sweep(key, values[:2], "report=false")
    points = run_sweep(key, values[::-1], "report=false")
    logged_ids = {run.info.run_id for run in mlflow_store.search_runs(kind="sweep")}
    assert logged_ids == {point["run_id"] for point in points}
    winner_ids = {run.info.run_id for run in mlflow_store.search_runs(winner="true")}
    assert winner_ids == {point["run_id"] for point in points if point["winner"]}


def test_parent_params_match_the_winner_when_reordering_resolves_a_tie(run_sweep, mlflow_store):
    formulas = ['"price ~ size + garden"', '"price ~ garden + size"']
    run_sweep("formula", formulas, "report=false")
    run_sweep("formula", formulas[::-1], "report=false")
    (winner,) = mlflow_store.search_runs(winner="true")
    parent = mlflow_store.client.get_run(winner.data.tags["mlflow.parentRunId"])
    assert parent.data.params["dataset.formula"] == winner.data.params["dataset.formula"]


def test_sync_keeps_the_run_links_of_a_widened_sweep(run_cli, run_sweep):
    run_sweep("formula", SWEPT_VALUES["formula"][:2], "report=false")
    points = run_sweep("formula", SWEPT_VALUES["formula"])
    expected = read_run_ids()
    assert run_cli("sync").code == 0
    assert read_run_ids() == expected
    (report,) = Path("runs").glob("*-sweep-*/report.html")
    page = report.read_text(encoding="utf-8")
    assert all(f"/runs/{point['run_id']}" in page for point in points)


def test_sync_keeps_the_run_links_of_points_stored_with_different_keys(
    run_cli, run_sweep, mlflow_store
):
    (first, _) = run_sweep("formula", SWEPT_VALUES["formula"][:2], "report=false")
    label_path = Path(first["model"]).with_name("run.json")
    label_path.write_text(json.dumps(json.loads(label_path.read_bytes()) | {"sweep": "0" * 16}))
    mlflow_store.client.set_tag(first["run_id"], "sweep", "0" * 16)
    expected = read_run_ids()
    assert run_cli("sync").code == 0
    assert read_run_ids() == expected


def test_sweep_recomputes_a_point_whose_future_regressor_values_changed(run_untracked):
    def get_forecasts(future_promo):
        rows = [f"2020-01-{day:02},{day % 2},{9 * (day % 2) + day % 5}" for day in range(1, 31)]
        text = "\n".join(["date,promo,y", *rows, f"2020-01-31,{future_promo},"])
        Path("rows.csv").write_text(text)
        points = run_untracked(
            "-m", "rows.csv", "--formula=y ~ date + promo", "horizon=1", "degree=1,2"
        )
        return [point["forecast"]["value"] for point in points.json]

    assert max(get_forecasts(0)) + 5 < min(get_forecasts(1))
