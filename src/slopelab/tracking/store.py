"""Connecting to MLflow's tracking store and its experiment."""

import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException

from slopelab.errors import SlopelabError, iter_error_chain
from slopelab.reporting.text.redaction import redact_secrets
from slopelab.storage import atomic
from slopelab.storage.documents import compute_fingerprint
from slopelab.storage.project import STORE_FILE, get_sqlite_path
from slopelab.storage.provenance import get_current_user
from slopelab.tracking import TrackingError

DEFAULT_EXPERIMENT_NAME = "slopelab"
NOT_FOUND_ERROR_CODES = "RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"
RELOCATABLE_ARTIFACT_URI = "slopelab-artifacts:/runs"  # see artifacts.py
SYNC_HINT = (
    "Results are kept on disk. Once it works, `slopelab sync` logs them; "
    "tracking=none disables MLflow"
)
MAX_ERROR_CHARACTERS = 200
RETRY_HINT = "Check MLFLOW_TRACKING_URI and the server, then try again"


@dataclass(frozen=True)
class TrackingStore:
    """An open tracking store: the project's embedded SQLite database, or a remote one.

    Attributes
    ----------
    uri : str
        The tracking URI, which can contain credentials.
    root : Path
        The project's root directory.
    client : MlflowClient
    experiment : Experiment or None
        None if the store was opened only to read by run id or model URI.
    """

    uri: str
    root: Path
    client: Any
    experiment: Any

    @property
    def experiment_id(self) -> str:
        """The id of the experiment that runs are logged to."""
        return self.experiment.experiment_id

    @property
    def is_server(self) -> bool:
        """Whether the store is an HTTP tracking server."""
        return self.uri.startswith(("http://", "https://"))

    @property
    def writer_id(self) -> str | None:
        """A hash of the host, user and project; None for the embedded store, which is unshared."""
        if self.uri == _get_embedded_uri(self.root):
            return None
        return compute_fingerprint(socket.gethostname(), get_current_user(), str(self.root))[:16]

    def is_writer_of(self, run: Any) -> bool:
        """Return whether this project logged `run`.

        Another writer's unfinished run may be in progress, so it must not be deleted.
        """
        return run.data.tags.get("writer") == self.writer_id

    def get_run(self, run_id: str) -> Any:
        """Return the run with a user-supplied id, or raise `SlopelabError`."""
        try:
            return self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code not in NOT_FOUND_ERROR_CODES:
                raise
            raise SlopelabError(
                f"MLflow has no run {run_id}. Copy its id from `slopelab ui`."
            ) from None

    def acquire_lock(self) -> AbstractContextManager[Any]:
        """Return the lock that makes search-then-create atomic among the project's processes."""
        return _make_file_lock(self.root)


def open_store(root: Path) -> TrackingStore:
    """Open the store for logging, creating it and creating or restoring the experiment."""
    uri = get_tracking_uri(root)
    is_embedded = uri == _get_embedded_uri(root)
    lock = _make_file_lock(root) if is_embedded else nullcontext()
    with translate_tracking_errors(uri), lock:
        if is_embedded and find_missing_database(uri):
            _create_database(root / STORE_FILE)
        client = MlflowClient(uri)
        experiment = _ensure_experiment(client, is_relocatable=is_embedded)
        return TrackingStore(uri, root, client, experiment)


def open_existing_store(root: Path) -> TrackingStore:
    """Open the store without creating or restoring anything."""
    uri = get_tracking_uri(root)
    if database_path := find_missing_database(uri):
        raise SlopelabError(
            f"There is no MLflow store at {database_path}. Run `slopelab sync` to create it from "
            "the results on disk, or set MLFLOW_TRACKING_URI."
        )
    with translate_tracking_errors(uri, RETRY_HINT):
        return TrackingStore(uri, root, MlflowClient(uri), None)


def find_missing_database(uri: str) -> Path | None:
    """Return the path of the SQLite database at `uri` if it is absent or empty."""
    path = get_sqlite_path(uri)
    if path is None or (path.is_file() and path.stat().st_size):
        return None
    return path


def get_tracking_uri(root: Path) -> str:
    """Return MLFLOW_TRACKING_URI, or the embedded store's URI if that is unset or equivalent."""
    embedded_uri = _get_embedded_uri(root)
    uri = os.environ.get("MLFLOW_TRACKING_URI") or embedded_uri
    return embedded_uri if get_sqlite_path(uri) == get_sqlite_path(embedded_uri) else uri


def find_experiment(client: Any) -> Any:
    """Return the experiment that MLFLOW_EXPERIMENT_ID or MLFLOW_EXPERIMENT_NAME selects.

    A lookup by name returns a deleted experiment too, and None if there is none.
    """
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME")
    experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")
    if not experiment_id:
        return client.get_experiment_by_name(name or DEFAULT_EXPERIMENT_NAME)
    try:
        experiment = client.get_experiment(experiment_id)
    except MlflowException as error:
        if error.error_code not in NOT_FOUND_ERROR_CODES:
            raise
        experiment = None
    if experiment is None or experiment.lifecycle_stage == "deleted":
        reason = "no such experiment exists, or it was deleted"
    elif name and name != experiment.name:
        reason = f"that is {experiment.name!r}, and MLFLOW_EXPERIMENT_NAME is {name!r}"
    else:
        return experiment
    raise TrackingError(
        f"MLFLOW_EXPERIMENT_ID is {experiment_id}, but {reason}. Correct it or unset it; "
        "`slopelab sync` then logs the results on disk."
    )


@contextmanager
def translate_tracking_errors(uri: str, hint: str = SYNC_HINT) -> Iterator[None]:
    """Convert any library exception to a one-line `TrackingError` that ends with `hint`."""
    try:
        yield
    except SlopelabError:
        raise
    except Exception as error:  # from MLflow, SQLAlchemy, requests or a storage plug-in
        raise TrackingError(
            f"MLflow at {redact_secrets(uri)} failed: {_describe_error(error)}. {hint}."
        ) from None


def _describe_error(error: Exception) -> str:
    if getattr(error, "error_code", None) == "ENDPOINT_NOT_FOUND":
        return "slopelab needs a server of MLflow 3.0 or later, and this is older or is not MLflow"
    for cause in iter_error_chain(error):
        if isinstance(cause, RequestException) and cause.response is None:
            return "it did not answer"
    # MLflow quotes the whole response body, which can be a proxy's HTML page.
    message = re.sub(r"(?is)<(!doctype|html).*", "a web page'", redact_secrets(str(error)))
    first_line = message.strip().partition("\n")[0]
    return first_line[:MAX_ERROR_CHARACTERS].rstrip(".")


def _get_embedded_uri(root: Path) -> str:
    return _format_sqlite_uri(root / STORE_FILE)


def _format_sqlite_uri(path: Path) -> str:
    return "sqlite:///" + path.as_posix().replace("%", "%25").replace("?", "%3F")


def _make_file_lock(root: Path) -> Any:
    return FileLock(root / f"{STORE_FILE}.lock")


def _create_database(path: Path) -> None:
    """Create the database atomically; interrupting MLflow's migrations corrupts it permanently."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        temporary_path = Path(temporary_directory, STORE_FILE)
        MlflowClient(_format_sqlite_uri(temporary_path)).search_experiments()
        # SQLite would replay a deleted database's journal into the new one.
        for suffix in ("journal", "wal", "shm"):
            path.with_name(f"{path.name}-{suffix}").unlink(missing_ok=True)
        atomic.write_file(path, temporary_path.read_bytes())


def _ensure_experiment(client: Any, is_relocatable: bool) -> Any:
    experiment = find_experiment(client)
    if experiment is None:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT_NAME
        artifact_location = RELOCATABLE_ARTIFACT_URI if is_relocatable else None
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            client.create_experiment(name, artifact_location, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another client created it first
                raise
        return find_experiment(client)
    if experiment.lifecycle_stage == "deleted":
        # A deleted experiment's name cannot be reused.
        client.restore_experiment(experiment.experiment_id)
    return experiment
