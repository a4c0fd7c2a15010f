"""The picklable tasks that `SweepLogger` runs, in a worker process or in its own.

Each process has one tracker, which `open_tracker` replaces. MLflow is imported on first use.
"""

import importlib
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from slopelab.storage.project import STORE_FILE, get_workspace_root
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.sweeps import SweepRecord
from slopelab.tracking.journal import enable_write_ahead_log

if TYPE_CHECKING:
    from slopelab.tracking.sweeps import SweepTracker

_tracker: ContextVar[SweepTracker] = ContextVar("tracker")


def import_tracker() -> None:
    """Import MLflow, which takes over a second."""
    importlib.import_module("slopelab.tracking.sweeps")


def open_tracker(sweep_key: str, is_concurrent: bool) -> None:
    """Open the store, and list the existing runs of the trial group `sweep_key`.

    `is_concurrent` says that several processes will log, and gives the embedded store a
    write-ahead log. The caller must disable that once they have exited.
    """
    from slopelab.tracking.store import open_store
    from slopelab.tracking.sweeps import SweepTracker

    store = open_store(get_workspace_root())
    if is_concurrent and store.writer_id is None:
        with store.acquire_lock():
            enable_write_ahead_log(store.root / STORE_FILE)
    _tracker.set(SweepTracker(store, sweep_key))


def log_trial(
    record: SweepRecord,
    metadata: RunMetadata,
    directory: RunDirectory,
    rank: int,
    is_eligible: bool,
) -> tuple[str, str]:
    """Log a trial as a child of the sweep's parent run, and return its run's id and URL."""
    tracker = _tracker.get()
    tags = tracker.build_rank_tags(record, tracker.ensure_parent_run(record), rank, is_eligible)
    run_id = tracker.ensure_trial_run(metadata, directory, tags)
    return run_id, tracker.get_run_url(run_id)


def log_parent(record: SweepRecord, trials: Sequence[RunMetadata], best_run_id: str | None) -> str:
    """Complete the parent run, save the views of the runs table, and return the sweep's URL."""
    from slopelab.tracking.links import save_overview

    tracker = _tracker.get()
    save_overview(tracker.store)
    tracker.ensure_parent_run(record)
    return tracker.update_parent_run(record, trials, best_run_id)


def log_winner(run_id: str, directory: RunDirectory) -> None:
    """Add the report and the servable model to the winner's run."""
    from slopelab.tracking.runs import attach_results

    attach_results(_tracker.get().store, run_id, directory)


def log_summary(record: SweepRecord, directory: Path) -> None:
    """Add the summary files in `directory` to the parent run."""
    _tracker.get().attach_summary_files(record, directory)
