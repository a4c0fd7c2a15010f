"""The MLflow UI server."""

import os
from contextlib import chdir

from mlflow.cli import server

from slopelab.tracking.store import TrackingStore


def run_server(store: TrackingStore, host: str, port: int) -> None:
    """Serve the UI for `store`, and block until the server is stopped."""
    # The URI can contain credentials, and other users can read a process's arguments.
    os.environ["MLFLOW_BACKEND_STORE_URI"] = store.uri
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["PYTHONWARNINGS"] = "ignore"  # they concern MLflow's dependencies
    options = f"--host {host} --port {port} --workers 1 --no-serve-artifacts".split()
    with chdir(store.root):
        server.main([*options, "--uvicorn-opts=--log-level=error"], standalone_mode=False)
