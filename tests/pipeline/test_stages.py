"""The pipeline's stages, run by DVC."""

import json
import shutil
from pathlib import Path

import pytest
from pytest import approx

from tests.fakes import make_kaggle_files, make_zip_archive, start_fake_kaggle
from tests.support import (
    StoreInspector,
    create_checkout,
    find_free_port,
    parse_executed_stages,
    run_shell,
    start_background_process,
    wait_until,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]

STAGES = "fetch", "features", "train", "evaluate"


def list_stages_from(name, first_stage):
    return {"configure", *(f"{stage}@{name}" for stage in STAGES[STAGES.index(first_stage) :])}


def replace_in_file(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def read_metrics(name, root=Path()):
    return json.loads((root / "results" / name / "metrics.json").read_text())


def run_dvc_repro(arguments=""):
    return parse_executed_stages(run_shell(f"dvc repro {arguments}"))


@pytest.mark.with_source
def test_repro_runs_all_stages_once_and_logs_results(reproduced_checkout, reproduced_project):
    assert parse_executed_stages(reproduced_checkout[1]) == list_stages_from(
        "aapl", "fetch"
    ) | list_stages_from("kaggle", "fetch")
    assert "187.606 at 2023-06-26" in reproduced_checkout[1]
    assert "Warning" not in reproduced_checkout[1]
    assert run_dvc_repro() == set()
    assert run_shell("git status --porcelain") == ""
    assert read_metrics("aapl")["test_cost"] == approx(2.651541061, abs=1e-9)
    assert "2.65154" in run_shell("dvc metrics show")
    assert '"type": "log"' in run_shell("dvc plots show --json")
    assert list(json.loads(Path("results/aapl/scores.json").read_text())) == [
        *("dataset", "status", "iterations", "train_cost", "validation_cost", "test_cost"),
        *("test_rmse", "test_r2", "baseline_test_cost", "forecast_value"),
        *("validation_loss", "test_loss", "theta_0", "theta_1"),
    ]

    store = StoreInspector(reproduced_project)
    (aapl_run,) = store.find_runs_by_name("aapl")
    (simulated_run,) = store.find_runs_by_name("kaggle (simulated)")
    assert len(store.search_runs()) == 2
    assert len(store.get_metric_history(aapl_run.info.run_id, "theta_1")) == 260
    assert aapl_run.data.metrics["forecast"] == approx(187.606057)
    assert "model_uri" in aapl_run.data.tags
    assert aapl_run.data.tags["mlflow.source.git.dirty"] == "false"
    assert simulated_run.data.params["dataset"] == read_metrics("kaggle")["dataset"] == "simulated"
    assert "(dataset simulated)</h1>" in Path("results/kaggle/report.html").read_text()


def test_run_command_matches_pipeline_without_modifying_outputs(reproduced_project, run_untracked):
    run = run_untracked("encoding=timestamp", "alpha=0.1").json
    assert Path(run["model"]).read_bytes() == Path("results/aapl/model.json").read_bytes()
    assert "up to date" in run_shell("dvc status")
    assert run_shell("git status --porcelain") == ""


def test_repro_reruns_only_affected_stages_and_recovers_from_divergence(
    reproduced_project, run_cli
):
    before = read_metrics("aapl")
    replace_in_file("params.yaml", "timestamp, alpha: 0.1", "timestamp, alpha: auto")
    assert run_dvc_repro() == list_stages_from("aapl", "train")
    replace_in_file(
        "params.yaml", "encoding: timestamp, alpha: auto", "encoding: periodic, alpha: auto"
    )
    assert run_dvc_repro() == list_stages_from("aapl", "features")
    assert "2.04306" in run_shell("dvc metrics diff")
    comparison = run_cli("compare").out
    assert "| `encoding` | `timestamp` | `periodic` |" in comparison
    assert "same" in comparison
    assert "| test cost | 2.651541 | 2.043063 |" in comparison
    assert "**within** the noise" in comparison
    assert "no revision" in run_cli("compare", "nowhere").error

    replace_in_file("params.yaml", "alpha: auto", "alpha: 5")
    assert "largest stable α" in run_shell("dvc repro", should_fail=True)
    assert read_metrics("aapl")["status"] == "diverged"
    assert not Path("results/aapl/model.json").exists()
    (diverged,) = StoreInspector(reproduced_project).search_runs(status="diverged")
    assert len(StoreInspector(reproduced_project).get_metric_history(diverged.info.run_id)) > 1

    run_shell("git checkout params.yaml")
    assert run_dvc_repro() <= {"configure", "evaluate@aapl"}
    assert read_metrics("aapl") == before
    Path("mlflow.db").unlink()
    run_shell("slopelab sync")
    assert (
        StoreInspector(reproduced_project).find_runs_by_name("aapl")[0].data.metrics["test_cost"]
        == before["test_cost"]
    )
    assert (
        "mlflow.source.git.commit"
        not in StoreInspector(reproduced_project).find_runs_by_name("aapl")[0].data.tags
    )

    replace_in_file("params.yaml", "alpha: 0.1", "init: [1, 2, 3]")
    assert "init needs 2" in run_shell("dvc repro", should_fail=True)
    assert not Path("results/aapl/metrics.json").exists()


def test_repro_preserves_symlinked_cache_and_tolerates_unreachable_server(
    reproduced_project, run_cli
):
    def read_cache_files():
        return {path: path.read_bytes() for path in Path(".dvc/cache/files").glob("*/*/*")}

    run_shell("dvc config cache.type symlink && dvc checkout --relink")
    before = read_cache_files()
    unreachable_server = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{find_free_port()}"}
    assert Path("results/aapl/report.html").is_symlink()
    replace_in_file("params.yaml", "alpha: 0.1", "alpha: 5")
    assert "largest stable α" in run_shell(
        "dvc repro train@aapl", should_fail=True, **unreachable_server
    )
    assert read_cache_files().items() >= before.items()
    assert read_metrics("aapl")["status"] == "diverged"

    replace_in_file("params.yaml", "alpha: 5", "alpha: 0.5")
    assert "slopelab sync" in run_shell(
        "dvc repro evaluate@aapl", cold_start=True, **unreachable_server
    )
    assert run_cli("sync").code == 0
    newest, _ = StoreInspector(reproduced_project).find_runs_by_name("aapl")
    assert newest.data.params["alpha"] == "0.5"
    assert newest.data.metrics["test_cost"] == read_metrics("aapl")["test_cost"]


@pytest.mark.with_source
def test_repro_reruns_dependents_of_conf_and_source_edits(reproduced_project):
    replace_in_file("conf/config.yaml", "# Every setting", "# Each setting")
    assert run_dvc_repro() == {"configure"}
    replace_in_file("conf/dataset/aapl.yaml", "2023-06-26", "2023-06-27")
    assert "2023-06-27" in run_shell("dvc params diff")
    assert run_dvc_repro() == list_stages_from("aapl", "evaluate")
    replace_in_file(
        "src/slopelab/reporting/html/templates/run.html",
        "A closer look at the run</h2>",
        "The edited fit</h2>",
    )
    replace_in_file("src/slopelab/reporting/plots/style.py", "#0072b2", "#123456")
    assert run_dvc_repro("evaluate@aapl") == {"evaluate@aapl"}
    assert "The edited fit" in Path("results/aapl/report.html").read_text()
    # The new forecast date creates a run, whereas the style change reuses that run.
    forecasts = [
        run.data.metrics["forecast"]
        for run in StoreInspector(reproduced_project).find_runs_by_name("aapl")
    ]
    assert forecasts == approx([187.957476, 187.606057])
    replace_in_file("src/slopelab/descent/loop.py", "import math", "import math  # edited")
    assert "train@kaggle" in run_shell("dvc status")
    assert "fetch@" not in run_shell("dvc status")


def test_repro_reruns_after_data_file_edit(reproduced_project):
    file = Path("data/external/my prices.csv")
    file.write_text("day,price\n2024-01-01,1\n2024-01-02,3\n2024-01-03,5\n2024-01-04,9\n")
    with Path("params.yaml").open("a") as params:
        params.write(
            f"  prices:\n    dataset: {{name: file, path: {file}, y: price}}\n"
            "    split: '2024-01-04'\n"
            "    optimizer: momentum\n    optimizer.beta: 0.5\n    stop: {tolerance: 1e-12}\n"
            "    tracking: none\n    report: false\n"
        )
    assert run_dvc_repro() == list_stages_from("prices", "fetch")
    assert read_metrics("prices")["theta"] == approx([1, 2])
    replace_in_file(file, ",5", ",7")
    assert run_dvc_repro() == list_stages_from("prices", "fetch")
    assert read_metrics("prices")["theta"][1] == approx(3)


def test_forced_fetch_replaces_simulated_fallback(reproduced_checkout, reproduced_project):
    command = "dvc repro --force --downstream fetch@kaggle"
    assert command in reproduced_checkout[1]
    with start_fake_kaggle(make_zip_archive(make_kaggle_files())):
        run_shell(command, SLOPELAB_OFFLINE="", KAGGLE_API_ENVIRONMENT="TEST")
    assert read_metrics("kaggle")["dataset"] == "kaggle"
    # Offline and without the cached download, the previously fetched rows are kept.
    shutil.rmtree("data/downloads")
    assert "Keeping the Kaggle rows" in run_shell("dvc repro --force --single-item fetch@kaggle")
    assert run_dvc_repro() == set()
    assert run_shell("git status --porcelain").split() == [
        "M",
        "dvc.lock",
        "M",
        "results/kaggle/metrics.json",
        "M",
        "results/kaggle/scores.json",
    ]


def test_repro_detects_manually_downloaded_kaggle_files(reproduced_project):
    Path("data/external/kaggle").mkdir()
    for name, content in make_kaggle_files().items():
        Path("data/external/kaggle", name).write_bytes(content)
    assert run_dvc_repro("fetch@aapl features@kaggle") == {
        "configure",
        "fetch@kaggle",
        "features@kaggle",
    }
    assert '"name": "kaggle"' in Path("data/raw/kaggle/dataset.json").read_text()
    assert "external" not in run_shell("git status --porcelain")


# DVC's queue requires an ASCII path.
@pytest.mark.parametrize("reproduced_project", ["ascii"], indirect=True)
@pytest.mark.with_source
def test_dvc_experiments_log_to_workspace_store(reproduced_project):
    run_shell("dvc exp run -S experiments.aapl.alpha=0.3")
    run_shell("dvc exp run --queue -S +experiments.aapl.degree=2 && dvc exp run --run-all")
    store = StoreInspector(reproduced_project)
    newest, *older = store.search_runs(entry="aapl")
    assert newest.info.run_name.startswith(newest.data.tags["dvc_experiment"])
    assert len({run.info.run_name for run in (newest, *older)}) == 3
    assert newest.data.params["degree"] == "2"
    assert [run.data.params["alpha"] for run in older] == ["0.3", "0.1"]
    assert "report.html" in store.list_artifacts(newest.info.run_id)


@pytest.mark.with_source
def test_pull_restores_outputs_without_rerunning(reproduced_project, tmp_path):
    run_shell(f"dvc remote add -d shared '{tmp_path}/remote' && git commit -qam remote && dvc push")
    run_shell(f"git clone -q . '{tmp_path}/second'")
    assert parse_executed_stages(run_shell("dvc pull && dvc repro", tmp_path / "second")) == set()
    assert read_metrics("aapl", tmp_path / "second") == read_metrics("aapl")


def test_repro_gives_identical_outputs_after_kill_in_each_stage(reproduced_checkout, tmp_path):
    root = create_checkout(tmp_path / "clone", include_source=False)
    # Each pattern matches after a stage has started writing and before DVC has recorded it.
    for pattern in (
        "data/settings/aapl",
        "data/raw/aapl/*",
        "data/features/*",
        "mlflow.db",
        "results/*/figures/*",
    ):
        with start_background_process("exec dvc repro", root, cold_start=True) as process:
            wait_until(
                lambda pattern=pattern: any(root.glob(pattern)) or process.poll() is not None
            )
            assert process.poll() is None, process.stdout.read()
        # DVC rewrites its lock file in place, so a kill can leave it empty.
        if (lock := root / ".dvc/tmp/rwlock").exists() and not lock.stat().st_size:
            lock.unlink()
    assert "Warning" not in run_shell("dvc repro --all-pipelines", root / "conf")
    assert (root / "dvc.lock").read_text() == (reproduced_checkout[0] / "dvc.lock").read_text()
    assert sorted(run.info.status for run in StoreInspector(root).search_runs()) == ["FINISHED"] * 2


def test_repro_matches_run_command_with_groups_penalty_and_horizon(
    initialized_project, run_untracked
):
    rows = [
        f"{shop},{2000 + k}-01-01,{k * size + k % 3}\n"
        for shop, size in (("a", 1), ("b", 5))
        for k in range(20)
    ]
    Path("data/external/shops.csv").write_text("shop,Year,Units\n" + "".join(rows))
    settings = "loss: huber, penalty: lasso, penalty.strength: auto, horizon: 3"
    data = "dataset: file, dataset.path: data/external/shops.csv, dataset.x: Year, dataset.y: Units"
    entry = f"{{{data}, dataset.by: shop, {settings}}}"
    Path("params.yaml").write_text(f"experiments:\n  shops: {entry}\n")
    run_dvc_repro()
    arguments = (
        "--x",
        "Year",
        "--y",
        "Units",
        "--by",
        "shop",
        *settings.replace(": ", "=").split(", "),
    )
    expected = run_untracked("data/external/shops.csv", *arguments).json
    actual = read_metrics("shops")["groups"]
    assert [group["theta"] for group in actual] == [group["theta"] for group in expected]
    assert len(Path("results/shops/forecast.csv").read_text().splitlines()) == 1 + 2 * 3
    (run,) = initialized_project.find_runs_by_name("shops")
    assert run.data.metrics["backtest_mae"] == approx(read_metrics("shops")["backtest"]["mae"])
