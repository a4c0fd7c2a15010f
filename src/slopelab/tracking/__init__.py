"""Experiment tracking and the model registry, on MLflow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from slopelab.errors import SlopelabError

DEFAULT_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # the URL can contain credentials
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_UV_AUTO_DETECT": "false",  # otherwise each model gets the user's pyproject.toml
    # By default MLflow retries an unreachable server for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


class TrackingError(SlopelabError):
    """A failure of MLflow. The results on disk are unaffected."""


def prepare_environment() -> None:
    """Set MLflow's environment variables, keeping those that the user has set.

    Call this before importing MLflow, which starts its telemetry at import.
    """
    for name, value in DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Each step reads what the previous one logged, and the async queue drops a metric's model id.
    os.environ["MLFLOW_ENABLE_ASYNC_LOGGING"] = "false"


@contextmanager
def use_default_environment() -> Iterator[None]:
    """Apply `DEFAULT_ENVIRONMENT` within the block only, for a call from a user's own program."""
    # MLflow reads the logging level once, at import, so it would outlast the block.
    names = DEFAULT_ENVIRONMENT.keys() - os.environ.keys() - {"MLFLOW_LOGGING_LEVEL"}
    os.environ.update({name: DEFAULT_ENVIRONMENT[name] for name in names})
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
