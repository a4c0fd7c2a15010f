"""Logging sweeps to MLflow, including interrupted and concurrent ones."""

import os
import shutil
from collections import Counter
from pathlib import Path

import psutil
import pytest
from pytest import approx

from slopelab.sweep import logger, logging_tasks
from tests.support import StoreInspector, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork")]

SWEEP_ARGUMENTS = "run", "--json", "-m", "report=false", "alpha=1"


def test_logger_logs_trial_curves_and_winner_artifacts(run_cli, mlflow_store):
    runs = run_cli("run", "--json", "-m", "alpha=0.001,0.5,1e9").json
    winner, slow, diverged = (mlflow_store.client.get_run(run["run_id"]) for run in runs)
    assert (slow.info.run_name, slow.data.params["alpha"]) == ("aapl alpha=0.001", "0.001")
    curve = mlflow_store.get_metric_history(slow.info.run_id)
    assert len(curve) >= 100
    assert max(curve) == runs[1]["iterations"]
    assert mlflow_store.list_artifacts(slow.info.run_id) == {"model.json", "config.yaml"}
    assert "report.html" in mlflow_store.list_artifacts(winner.info.run_id)
    assert "model_uri" in winner.data.tags
    assert max(mlflow_store.get_metric_history(diverged.info.run_id).values()) == curve[0]
    assert diverged.data.metrics["diverged_cost"] > 1e15
    assert "validation_cost" not in diverged.data.metrics


def test_ranking_is_printed_before_the_first_run_is_logged(
    run_cli, mlflow_store, monkeypatch, capsys
):
    outputs, log_trial = [], logging_tasks.log_trial

    def record_output(*args):
        outputs.append(capsys.readouterr().out)
        return log_trial(*args)

    monkeypatch.setattr(logging_tasks, "log_trial", record_output)
    assert "MLflow" in run_cli("run", "-m", "report=false", "alpha=1,3").out
    assert "Winner: alpha=1" in outputs[0]


@pytest.fixture
def fork_sweep(run_cli, empty_store):
    """Return a function that starts a sweep in a fork, so that a kill interrupts real work."""
    # The forks inherit MLflow's initialisation, but no connection to their own store.
    StoreInspector(empty_store.parent).client.search_experiments()
    shutil.copy(empty_store, "mlflow.db")

    def start_sweep(*overrides):
        if (process_id := os.fork()) == 0:
            exit_code = 1
            try:
                exit_code = run_cli(*SWEEP_ARGUMENTS, *overrides).code
            finally:
                os._exit(exit_code)
        return psutil.Process(process_id)

    return start_sweep


def count_logged_trials():
    return len(list(Path().glob("mlartifacts/runs/*")))


def count_runs_by_seed_and_status():
    runs = StoreInspector(Path.cwd()).search_runs(kind="sweep")
    return Counter((int(run.data.params.get("seed", -1)), run.info.status) for run in runs)


def test_repeated_kills_leave_one_finished_run_per_trial(run_cli, fork_sweep):
    def count_written_results():
        return len(list(Path().glob("runs/*/*/run.json"))) + count_logged_trials()

    # Two kills fall among the 12 descents, and four in the logging.
    for result_count in (1, 6, 13, 15, 17, 19):
        process = fork_sweep("seed=range(12)")
        wait_until(lambda result_count=result_count: count_written_results() >= result_count)
        process.kill()
        process.wait()
    trials = run_cli(*SWEEP_ARGUMENTS, "seed=range(12)").json
    runs = StoreInspector(Path.cwd()).search_runs(kind="sweep")
    assert sorted(run.info.run_id for run in runs) == sorted(trial["run_id"] for trial in trials)
    assert count_runs_by_seed_and_status() == {(seed, "FINISHED"): 1 for seed in range(12)}
    assert [run.data.metrics["cost"] for run in runs] == approx([0.985763762] * 12)


@pytest.mark.skipif(os.cpu_count() == 1, reason="a single core uses no worker")
def test_workers_exit_with_a_killed_sweep_and_it_resumes(run_cli, fork_sweep, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(logger, "MIN_TRIALS_FOR_TWO_WORKERS", 2)
        process = fork_sweep("seed=range(16)")
    wait_until(lambda: count_logged_trials() > 3)
    workers = [child for child in process.children() if "--multiprocessing-fork" in child.cmdline()]
    process.kill()
    process.wait()
    assert len(workers) == 2
    wait_until(lambda: all(map(has_exited, workers)), timeout_seconds=20)

    run_cli(*SWEEP_ARGUMENTS, "seed=range(16)")
    assert count_runs_by_seed_and_status() == {(seed, "FINISHED"): 1 for seed in range(16)}
    assert len(StoreInspector(Path.cwd()).search_runs(kind="sweep parent")) == 1


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_concurrent_sweeps_log_each_trial_once(fork_sweep):
    processes = fork_sweep("seed=range(0,5)"), fork_sweep("seed=range(2,7)")
    assert [process.wait(90) for process in processes] == [0, 0]
    assert count_runs_by_seed_and_status() == {(seed, "FINISHED"): 1 for seed in range(7)}
    assert len(StoreInspector(Path.cwd()).search_runs(kind="sweep parent")) == 2
