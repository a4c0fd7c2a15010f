"""The entry points for logging a single run. They import MLflow only when called."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from slopelab.config.run_config import RunConfig
from slopelab.storage.project import get_workspace_root
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from slopelab.tracking.store import TrackingStore


def connect_to_store() -> TrackingStore:
    """Open the project's store for logging, and save the default view of its runs."""
    from slopelab.tracking.links import save_overview
    from slopelab.tracking.store import open_store

    store = open_store(get_workspace_root())
    save_overview(store)
    return store


def track_run(
    directory: RunDirectory,
    metadata: RunMetadata,
    *,
    is_evaluated: bool = True,
    ignore_code_hash: bool = False,
) -> str:
    """Log the results in `directory` that MLflow lacks, and return the run id.

    Between the train and evaluate stages there are no scores or report, so only the training is
    logged. See `ensure_training_run` for how an existing run is matched.
    """
    from slopelab.tracking.runs import attach_results, ensure_training_run

    store = connect_to_store()
    metrics = directory.load_metrics() if is_evaluated else None
    run_id = ensure_training_run(
        store, metadata, directory, metrics, ignore_code_hash=ignore_code_hash
    )
    if is_evaluated:
        attach_results(store, run_id, directory)
    return run_id


@contextmanager
def open_tracker(config: RunConfig) -> Iterator[Callable[..., str]]:
    """Yield `track_run`, or a proxy that calls it in a subprocess.

    The subprocess imports MLflow while this process renders the report.
    """
    can_overlap = config.output.is_tracked and config.output.report and os.cpu_count() != 1
    # Plug-ins are imported only in this process.
    if not can_overlap or "mlflow" in sys.modules or config.list_plugins():
        yield track_run
        return
    from slopelab.tracking.process import start_logging_process, translate_process_errors

    with start_logging_process(connect_to_store) as executor, translate_process_errors():

        def track_in_subprocess(*args: Any, **kwargs: Any) -> str:
            return executor.submit(track_run, *args, **kwargs).result()

        yield track_in_subprocess
