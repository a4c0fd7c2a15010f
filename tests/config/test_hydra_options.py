"""The `hydra.*` settings."""

import csv
import json
from pathlib import Path

import pytest
from pytest import approx

from tests.config.helpers import write_file
from tests.support import StoreInspector, run_shell

# An optimizer that creates a file named after its process ID.
PID_OPTIMIZER = """\
import os
from slopelab.descent.optimizers.batch import BatchGradientDescent
class Pid(BatchGradientDescent):
    def steps(self, *args):
        open(f"{os.getpid()}.pid", "w")
        return super().steps(*args)
"""


def list_swept_values(trials):
    return sorted(tuple(trial["settings"].values()) for trial in trials)


@pytest.mark.slow
@pytest.mark.parametrize("package_directive", ["", "# @package _global_\n"])
def test_sweeper_params_define_grid(run_untracked, package_directive):
    params = "hydra: {sweeper: {params: {alpha: '0.1,1', degree: 'range(1,3)'}}}"
    write_file("conf/preset/grid.yaml", package_directive + params)
    trials = run_untracked("-m", "preset=grid").json
    assert list_swept_values(trials) == [(0.1, 1), (0.1, 2), (1, 1), (1, 2)]
    trials = run_untracked("-m", "preset=grid", "degree=1").json
    assert list_swept_values(trials) == [(0.1,), (1,)]
    assert "Add -m" in run_untracked("preset=grid").error


@pytest.mark.slow
def test_multirun_mode_in_preset_needs_no_flag(run_untracked):
    trials = run_untracked("preset=alpha_by_encoding").json
    assert len(trials) == 35
    assert trials[0]["settings"] == {"alpha": 1, "encoding": "timestamp"}


@pytest.mark.slow
def test_launcher_in_defaults_list_runs_trials_in_workers():
    write_file("pid.py", PID_OPTIMIZER)
    write_file("conf/optimizer/pid.yaml", "_target_: pid.Pid")
    write_file("conf/study.yaml", "defaults: [config, {override hydra/launcher: joblib}, _self_]")
    command = "slopelab run -m -cn study optimizer=pid alpha=0.1,1 tracking=none report=false"
    driver_pid = run_shell(f"echo $$; exec {command}").split()[0]
    worker_pids = {path.stem for path in Path().glob("*.pid")}
    assert worker_pids
    assert driver_pid not in worker_pids


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "hydra.job.chdir=true",
        "hydra.verbose=true",
        "+hydra.job.env_set.A=1",
        "hydra/job_logging=stdout",
        "hydra.output_subdir=x",
        "hydra.searchpath=[a]",
        "hydra.sweep.dir=a",
        "-m hydra.sweeper.max_batch_size=2",
        "-m hydra.run.dir=a",
        "-m hydra.sweep.subdir=a",
    ],
)
def test_unsupported_override_is_rejected(run_untracked, arguments):
    assert "hydra." in run_untracked(*arguments.split()).error


@pytest.mark.slow
def test_unsupported_value_in_config_file_is_rejected(run_untracked):
    write_file("conf/preset/a.yaml", "hydra: {job: {chdir: true}}")
    assert "hydra.job.chdir is not supported" in run_untracked("preset=a").error
    assert run_untracked("hydra.job.chdir=false").code == 0


@pytest.mark.slow
def test_custom_output_directories_receive_results_and_are_synced(run_cli, mlflow_store):
    overrides = "alpha=0.5", "hydra.run.dir=out/${alpha}", "hydra.job.name=custom"
    single_run = run_cli("run", "--json", "report=false", *overrides).json
    assert single_run["model"] == str(Path("out/0.5/model.json").absolute())

    overrides = "hydra.sweep.dir=grid", "hydra.sweep.subdir=${hydra.job.override_dirname}"
    assert run_cli("run", "-m", "alpha=0.1,1", *overrides).code == 0
    with Path("grid/ranking.csv").open() as file:
        assert [row["folder"] for row in csv.DictReader(file)] == ["alpha=1", "alpha=0.1"]
    assert json.loads(Path("grid/alpha=0.1/metrics.json").read_text())["iterations"] == approx(259)

    for run in mlflow_store.search_runs():
        mlflow_store.client.delete_run(run.info.run_id)
    assert run_cli("sync").code == 0
    assert len(StoreInspector(Path.cwd()).search_runs()) == 4
    assert mlflow_store.find_runs_by_name("custom")
