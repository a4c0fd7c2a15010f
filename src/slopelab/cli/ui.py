"""`slopelab ui`: serve MLflow's UI for the project's tracking store."""

from argparse import Namespace
from dataclasses import replace

from slopelab.errors import SlopelabError
from slopelab.reporting.text import terminal
from slopelab.reporting.text.redaction import strip_credentials
from slopelab.storage import atomic
from slopelab.storage.project import (
    LOOPBACK_ADDRESS,
    UI_PORT_FILE,
    get_workspace_root,
    is_port_free,
    read_ui_port,
)
from slopelab.tracking.links import get_runs_url
from slopelab.tracking.server import run_server
from slopelab.tracking.session import connect_to_store
from slopelab.tracking.store import (
    RETRY_HINT,
    find_experiment,
    find_missing_database,
    get_tracking_uri,
    open_existing_store,
    translate_tracking_errors,
)


def run_command(args: Namespace) -> int:
    """Serve the UI on `args.port` until interrupted, or print a remote server's URL."""
    root = get_workspace_root()
    if find_missing_database(get_tracking_uri(root)):
        connect_to_store()  # creates the database safely, which MLflow's server would not
    store = open_existing_store(root)
    with translate_tracking_errors(store.uri, RETRY_HINT):
        store = replace(store, experiment=find_experiment(store.client))
    if store.is_server:
        terminal.print_result(
            f"{strip_credentials(store.uri)} has its own UI. The runs are at\n{get_runs_url(store)}"
        )
        return 0
    port = args.port or read_ui_port(root)
    if not is_port_free(port):
        raise SlopelabError(f"Port {port} is not free. Choose another with --port.")
    atomic.write_file(root / UI_PORT_FILE, str(port))  # all commands use it in their links
    terminal.print_result(
        f"Starting MLflow's UI; Ctrl-C stops it. The runs are at\n{get_runs_url(store)}"
    )
    run_server(store, LOOPBACK_ADDRESS, port)
    return 0
