"""The locations of a project's files and of the installed package."""

import hashlib
import os
import socket
from functools import cache
from pathlib import Path
from urllib.parse import unquote

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
STORE_FILE = "mlflow.db"
UI_PORT_FILE = f"{STORE_FILE}.port"
LOOPBACK_ADDRESS = "127.0.0.1"
DEFAULT_PORT = 5000
RUNS_DIRECTORY = "runs"
RUNS_MARKER = ".slopelab"  # distinguishes slopelab's runs/ from another tool's
EXTERNAL_DIRECTORY = Path("data/external")
VERSION_FILE = "data/slopelab-version.txt"


def find_project_root() -> Path:
    """Return the nearest ancestor with a pipeline or runs/, or else the working directory."""
    working_directory = Path.cwd()
    for directory in (working_directory, *working_directory.parents):
        is_project = (directory / "dvc.yaml").is_file() and (directory / "params.yaml").is_file()
        if is_project or (directory / RUNS_DIRECTORY / RUNS_MARKER).is_file():
            return directory
    return working_directory


def get_workspace_root() -> Path:
    """Return the original project root, even in the temporary copy of a queued DVC experiment."""
    return Path(os.environ.get("DVC_ROOT") or find_project_root())


def get_sqlite_path(uri: str) -> Path | None:
    """Return the database file of a `sqlite:///` URI, or None for any other URI."""
    scheme, _, path = uri.partition(":///")
    return Path(unquote(path)).resolve() if scheme == "sqlite" else None


def read_ui_port(root: Path) -> int:
    """Return the port on which `slopelab ui` last served this project."""
    try:
        return int((root / UI_PORT_FILE).read_text())
    except OSError, ValueError:
        return DEFAULT_PORT


def is_port_free(port: int) -> bool:
    """Return whether a server can bind `port` on the loopback address."""
    try:
        socket.create_server((LOOPBACK_ADDRESS, port)).close()
    except OSError, OverflowError:
        return False
    return True


def get_template_root() -> Path:
    """Return the root of the template project: package data in a wheel, or else the checkout."""
    packaged_template = PACKAGE_DIRECTORY / "template"
    return packaged_template if packaged_template.is_dir() else PACKAGE_DIRECTORY.parents[1]


def is_offline() -> bool:
    """Return whether $SLOPELAB_OFFLINE disables downloads."""
    return os.environ.get("SLOPELAB_OFFLINE", "").lower() not in ("", "0", "false")


@cache
def compute_code_hash() -> str:
    """Return the SHA-256 of the package's Python files and the forecaster's data files."""
    paths = [*PACKAGE_DIRECTORY.rglob("*.py"), *PACKAGE_DIRECTORY.glob("forecasting/*.csv")]
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(path.relative_to(PACKAGE_DIRECTORY).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()
