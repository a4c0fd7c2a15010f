"""Fixtures for all tests: an isolated environment, the command line, stores and projects."""

import gc
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from slopelab.cli.main import main
from slopelab.config.composer import ConfigComposer
from slopelab.tracking import prepare_environment
from tests import support
from tests.forkserver import start_fork_servers

for name in [name for name in os.environ if name.startswith(("MLFLOW_", "DVC_", "KAGGLE", "RAY_"))]:
    del os.environ[name]
prepare_environment()
os.environ["SLOPELAB_OFFLINE"] = "1"
os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"  # tests delete and move stores
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the tests already use every core
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for role in ("AUTHOR", "COMMITTER"):
    os.environ |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "with_source: `reproduced_project` includes src/")


def pytest_collection_finish():
    """Exclude the imported libraries' objects, which last all session, from garbage collection."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def fork_server():
    with start_fork_servers() as directory:
        yield directory


@pytest.fixture
def preloaded_cli(fork_server, isolated_environment):
    """Run shell commands through the fork server, which does not inherit ulimit or TZ."""
    os.environ["PRELOADED_COMMANDS"] = fork_server


@pytest.fixture(scope="session")
def build_shared_directory(tmp_path_factory):
    """Return a function that populates a directory once for all xdist workers."""
    base_directory = tmp_path_factory.getbasetemp()
    base_directory = (
        base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    )

    def build_directory(name, populate):
        directory, marker = base_directory / name, base_directory / f"{name}.done"
        with FileLock(base_directory / f"{name}.lock"):
            if not marker.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                marker.write_text(str(populate(directory)))
        return directory, marker.read_text()

    return build_directory


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Run each test in an empty directory, and restore the environment afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # a loaded MLflow model adds its own code
    original_environment = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(original_environment)


@pytest.fixture(scope="session")
def composition_cache():
    return {}


@pytest.fixture(autouse=True)
def cached_composition(composition_cache, monkeypatch):
    """Cache compositions of the shipped conf/, which take nine tenths of a small run."""
    compose = ConfigComposer._compose

    def compose_with_cache(composer, choices):
        if (
            composer.search_path.directories != [support.REPOSITORY_ROOT / "conf"]
            or composer._hydra_overrides
        ):
            return compose(composer, choices)
        if (key := str((composer.search_path.name, choices))) not in composition_cache:
            composition_cache[key] = compose(composer, choices)
        return composition_cache[key]

    monkeypatch.setattr(ConfigComposer, "_compose", compose_with_cache)


@pytest.fixture(scope="session")
def reference_directory():
    if not (directory := os.environ.get("SLOPELAB_REFERENCE_DATA")):
        pytest.skip("SLOPELAB_REFERENCE_DATA is not set")
    return Path(directory)


@dataclass
class CommandOutput:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda token: pytest.fail(f"{token} in JSON"))

    @property
    def error(self):
        """The single error line, after checking that the command failed without a traceback."""
        (line,) = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert self.code != 0
        assert "Traceback" not in self.err
        return line


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs the command line in this process."""

    def run_command(*argv):
        capsys.readouterr()
        code = main([str(token) for token in argv])
        return CommandOutput(code, *capsys.readouterr())

    return run_command


@pytest.fixture
def run_untracked(run_cli):
    """Return a function that runs `slopelab run --json` without MLflow or a report."""
    return lambda *argv: run_cli("run", "--json", "tracking=none", "report=false", *argv)


@pytest.fixture(scope="session")
def empty_store(build_shared_directory):
    from slopelab.tracking.store import open_store

    return build_shared_directory("store", open_store)[0] / "mlflow.db"


@pytest.fixture
def mlflow_store(empty_store, tmp_path):
    """Copy an empty store into the test's directory, since creating one takes a second."""
    shutil.copy(empty_store, tmp_path)
    return support.StoreInspector(tmp_path)


@pytest.fixture
def reproduced_checkout(build_shared_directory, fork_server, request):
    """Return a checkout after `dvc repro`, and that command's output. Tests must copy it.

    It has src/ only for a test that is marked `with_source`.
    """
    include_source = request.node.get_closest_marker("with_source") is not None

    def run_pipeline(directory):
        support.create_checkout(directory, include_source=include_source)
        path = os.pathsep.join([fork_server, os.environ["PATH"]])
        output = support.run_shell("dvc repro", directory, PATH=path)
        support.run_shell("git add -A && git commit -qm results", directory)
        return output

    name = "reproduced-with-source" if include_source else "reproduced"
    return build_shared_directory(name, run_pipeline)


@pytest.fixture
def reproduced_project(reproduced_checkout, tmp_path, monkeypatch, request):
    directory = shutil.copytree(
        reproduced_checkout[0], tmp_path / getattr(request, "param", "copied projét a%20b")
    )
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def initialized_project(run_cli, mlflow_store):
    """Run `slopelab init`, whose pipeline has no source to hash, and return the store."""
    assert run_cli("init", ".").code == 0
    return mlflow_store
