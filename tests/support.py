"""Checkouts, processes and MLflow stores for the tests."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
PROJECT_FILES = (
    *("conf", "src", "dvc.yaml", "params.yaml", "data/external/README.md", ".dvc/config"),
    *(
        ".dvc/.gitignore",
        ".dvcignore",
        ".gitignore",
        ".gitattributes",
        "pyproject.toml",
        "README.md",
        "LICENSE",
        ".dvc/plots",
        "data/watch.yaml",
    ),
)


def create_checkout(directory, *, include_source=True):
    """Copy the project into `directory` as a git repository with one commit.

    With `include_source=False`, src/ and the stages' dependencies on it are omitted. DVC then has
    far less to hash and to record, and each stage runs the installed package.
    """
    for name in PROJECT_FILES:
        if name == "src" and not include_source:
            continue
        source, target = REPOSITORY_ROOT / name, directory / name
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    if not include_source:
        pipeline_path = directory / "dvc.yaml"
        pipeline_path.write_text(re.sub(r"(?m)^ +- src/.*\n", "", pipeline_path.read_text()))
    run_shell("git init -q && git add -A && git commit -qm start", directory)
    return directory


def build_environment(cold_start):
    """Return the environment, with the fork server's commands on PATH unless `cold`."""
    path = os.environ["PATH"]
    preloaded_directory = None if cold_start else os.environ.get("PRELOADED_COMMANDS")
    return os.environ | {"PATH": os.pathsep.join(filter(None, [preloaded_directory, path]))}


def run_shell(command, cwd=None, *, should_fail=False, cold_start=False, **environment):
    """Run a shell command, check its exit code against `fails`, and return its output."""
    completed = subprocess.run(
        command,
        shell=True,
        cwd=cwd,
        env=build_environment(cold_start) | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=280,
    )
    assert bool(completed.returncode) == should_fail, completed.stdout
    assert "Traceback" not in completed.stdout, completed.stdout
    return completed.stdout


def parse_executed_stages(output):
    return set(re.findall(r"Running stage '(.+)':", output))


@contextmanager
def start_background_process(command, cwd=None, *, cold_start=False):
    """Yield a process whose whole process group is killed when the block exits."""
    process = subprocess.Popen(
        command,
        shell=True,
        cwd=cwd,
        env=build_environment(cold_start),
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.025)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class StoreInspector:
    """Queries a store at a URI or in a directory, through MLflow's client."""

    def __init__(self, location):
        from mlflow import MlflowClient

        self.uri = (
            location if isinstance(location, str) else f"sqlite:///{quote(str(location))}/mlflow.db"
        )
        self.client = MlflowClient(self.uri)

    def search_runs(self, **tags):
        experiment = self.client.get_experiment_by_name("slopelab")
        query = " and ".join(f"tags.{key} = '{value}'" for key, value in tags.items())
        return self.client.search_runs([experiment.experiment_id], query)

    def find_runs_by_name(self, name):
        """Return the runs whose name, up to any colon, is `name`."""
        return [run for run in self.search_runs() if run.info.run_name.partition(":")[0] == name]

    def get_metric_history(self, run_id, key="cost"):
        return {metric.step: metric.value for metric in self.client.get_metric_history(run_id, key)}

    def list_artifacts(self, run_id):
        return {artifact.path for artifact in self.client.list_artifacts(run_id)}
