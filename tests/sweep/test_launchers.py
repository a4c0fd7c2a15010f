"""Sweeps on Ray clusters, whose nodes are all on the loopback interface."""

import ipaddress
import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from slopelab.sweep.local_ray import restrict_ray_to_loopback
from tests.support import run_shell, start_background_process, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("preloaded_cli")]

# On the second node, the first worker to reach its second trial blocks until it is killed.
BLOCKING_PLUGIN_SOURCE = """
import os, time
from dataclasses import dataclass
from pathlib import Path
from slopelab.descent.optimizers.batch import BatchGradientDescent

seen_alphas = set()

@dataclass(frozen=True)
class Stalling(BatchGradientDescent):
    def steps(self, objective, theta, alpha, seed):
        seen_alphas.add(alpha)
        pid_file = os.environ.get("PID_FILE")
        if pid_file and len(seen_alphas) > 1 and not Path(pid_file).exists():
            Path(pid_file).write_text(str(os.getpid()))
            time.sleep(600)
        return super().steps(objective, theta, alpha, seed)
"""
# Includes diverged and stochastic trials. 500 iterations are too few for a worker to load Numba.
GRID = "-m", "dataset=toy", "optimizer=stalling,sgd", "alpha=0.7,0.8,1,3", "stop.max_iterations=500"


@pytest.fixture
def cluster_address(tmp_path):
    """Start a two-node Ray cluster on loopback, and yield its address."""
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [*filter(None, [os.getenv("PYTHONPATH")]), str(tmp_path)]
    )
    with restrict_ray_to_loopback(tmp_path):
        cluster = pytest.importorskip("ray.cluster_utils").Cluster(shutdown_at_exit=False)
        node_options = {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
        try:
            # The head runs no jobs, so the worker that is killed is sure to have had some.
            cluster.add_node(num_cpus=0, include_dashboard=False, **node_options)
            os.environ["PID_FILE"] = str(tmp_path / "stalled")
            cluster.add_node(num_cpus=1, **node_options)
            del os.environ["PID_FILE"]
            yield cluster.address
        finally:
            child_processes = psutil.Process().children(recursive=True)
            cluster.shutdown()
            for process in psutil.wait_procs(
                [child for child in child_processes if is_ray_process(child)], timeout=2
            )[1]:
                process.kill()


def is_ray_process(process):
    try:
        return any(
            "/ray/" in argument or argument.startswith("ray::") for argument in process.cmdline()
        )
    except psutil.Error:
        return False


def list_non_loopback_listeners():
    """Return the non-loopback addresses on which any child process listens."""
    child_pids = {child.pid for child in psutil.Process().children(recursive=True)}
    sockets = [
        connection for connection in psutil.net_connections() if connection.pid in child_pids
    ]
    hosts = [
        ipaddress.ip_address(connection.laddr.ip)
        for connection in sockets
        if connection.status == "LISTEN"
    ]
    assert hosts
    return [host for host in hosts if not (getattr(host, "ipv4_mapped", None) or host).is_loopback]


def test_ray_launcher_retries_trials_of_killed_worker(cluster_address, run_untracked, mlflow_store):
    Path("stalling.py").write_text(BLOCKING_PLUGIN_SOURCE)
    Path("extra/optimizer").mkdir(parents=True)
    Path("extra/optimizer/stalling.yaml").write_text("_target_: stalling.Stalling\n")
    argv = "--config-dir=extra", *GRID
    serial = run_untracked(*argv).json
    Path("runs").rename("serial")

    quoted, pid_file = " ".join(f"'{argument}'" for argument in argv), Path("stalled")
    launcher = f"hydra/launcher=ray hydra.launcher.ray.init.address={cluster_address}"
    with start_background_process(
        f"slopelab run --json report=false {quoted} {launcher} >out"
    ) as process:
        wait_until(
            lambda: process.poll() is not None or (pid_file.exists() and pid_file.read_text())
        )
        assert process.poll() is None, process.stdout.read()
        assert not list_non_loopback_listeners()
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        assert process.wait(90) == 0, process.stdout.read()

    runs, run_specific_keys = json.loads(Path("out").read_text()), {"model": None, "run_id": None}
    assert len(runs) == 8
    assert [run | run_specific_keys for run in runs] == [run | run_specific_keys for run in serial]
    logged = {run.info.run_id: run.info.status for run in mlflow_store.search_runs(kind="sweep")}
    assert logged == {run["run_id"]: "FINISHED" for run in runs}


def test_ray_launcher_starts_its_own_cluster_without_an_address(run_untracked):
    pytest.importorskip("ray")
    serial = run_untracked("-m", "alpha=0.5,1").json
    Path("runs").rename("serial")
    command = "slopelab run --json tracking=none report=false -m alpha=0.5,1 hydra/launcher=ray"
    run_shell(f"{command} >out", cold_start=True)
    runs = json.loads(Path("out").read_text())
    assert [run["theta"] for run in runs] == [run["theta"] for run in serial]
