"""Logging sweeps to MLflow. A tracking failure is reported at once, and the sweep continues."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from slopelab.config.run_config import RunConfig
from slopelab.errors import SlopelabError
from slopelab.reporting.text import terminal
from slopelab.storage.project import STORE_FILE, get_workspace_root
from slopelab.storage.sweeps import SweepRecord
from slopelab.sweep import logging_tasks
from slopelab.sweep.leaderboard import Leaderboard
from slopelab.sweep.trials import Trial
from slopelab.tracking.journal import disable_write_ahead_log
from slopelab.tracking.process import start_logging_process, translate_process_errors

# With fewer trials, a second worker saves less time than its import of MLflow takes.
MIN_TRIALS_FOR_TWO_WORKERS = 60


class SweepLogger:
    """A context manager that logs a command's trial groups, one after another.

    Worker processes import MLflow while the trials run, and log while this process writes the
    reports. For each group, call `connect`, `start_logging`, `wait_for_runs` and `attach_summary`.
    They do nothing if tracking is disabled or has failed.

    Attributes
    ----------
    has_failed : bool
    sweep_url : str or None
        The URL of the current group's runs, once they are logged.
    """

    def __init__(self, configs: Sequence[RunConfig], trial_count: int) -> None:
        self.has_failed = False
        self.sweep_url: str | None = None
        self._is_enabled = any(config.output.is_tracked for config in configs)
        self._exit_stack = ExitStack()
        self._workers: list[Executor] = []
        self._connections: list[Future[None]] = []
        self._pending_runs: list[tuple[Trial, Callable[[], tuple[str, str]]]] = []
        self._pending_tasks: list[Callable[[], None]] = []
        worker_count = _select_worker_count(configs, trial_count) if self._is_enabled else 0
        if worker_count > 1:  # registered first, so that it runs after the workers have exited
            self._exit_stack.callback(disable_write_ahead_log, get_workspace_root() / STORE_FILE)
        for _ in range(worker_count):
            worker = start_logging_process(logging_tasks.import_tracker)
            self._workers.append(self._exit_stack.enter_context(worker))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def connect(self, sweep_key: str) -> None:
        """Start to open the store and to list the runs of the trial group `sweep_key`."""
        self.sweep_url = None
        if not self._is_enabled:
            return
        with self._disable_on_failure():
            task = partial(logging_tasks.open_tracker, sweep_key, len(self._workers) > 1)
            self._connections = [worker.submit(task) for worker in self._workers]
            if not self._workers:
                task()

    def check_connections(self) -> None:
        """Report a worker's failure to connect, without blocking."""
        with self._disable_on_failure():
            for connection in self._connections:
                if connection.done():
                    connection.result()

    def start_logging(self, leaderboard: Leaderboard, record: SweepRecord) -> None:
        """Submit every tracked trial with its rank, without blocking."""
        if not self._is_enabled:
            return
        with self._disable_on_failure():
            self._pending_runs = []
            for rank, (trial, outcome) in enumerate(leaderboard.ranked_trials, 1):
                if trial.metadata.is_tracked:
                    arguments = trial.metadata, trial.directory, rank, outcome.cost_key.is_eligible
                    get_run = self._submit(rank, logging_tasks.log_trial, record, *arguments)
                    self._pending_runs.append((trial, get_run))

    def wait_for_runs(self, leaderboard: Leaderboard, record: SweepRecord) -> None:
        """Set each trial's `run_id` and `run_url`, complete the parent run, and submit the winner.

        The winner's report must have been written.
        """
        if not self._is_enabled:
            return
        with self._disable_on_failure():
            for connection in self._connections:
                connection.result()
            for trial, get_run in tqdm(
                self._pending_runs, desc="logging", unit="run", leave=False, disable=None
            ):
                trial.run_id, trial.run_url = get_run()
            trials = [trial for trial, _ in leaderboard.ranked_trials]
            get_sweep_url = self._submit(
                0,
                logging_tasks.log_parent,
                record,
                [trial.metadata for trial in trials],
                trials[0].run_id if trials else None,
            )
            self._pending_tasks = []
            if (winner := leaderboard.winner) and winner.run_id:
                task = self._submit(1, logging_tasks.log_winner, winner.run_id, winner.directory)
                self._pending_tasks.append(task)
            self.sweep_url = get_sweep_url()

    def attach_summary(self, record: SweepRecord, directory: Path) -> None:
        """Log the summary files in `directory`, and block until the group is completely logged."""
        if not self._is_enabled:
            return
        with self._disable_on_failure():
            task = self._submit(0, logging_tasks.log_summary, record, directory)
            for wait_for_task in (*self._pending_tasks, task):
                wait_for_task()

    def _submit[T](self, index: int, task: Callable[..., T], *args: Any) -> Callable[[], T]:
        """Return a function that gives the task's result, and runs it if there are no workers."""
        if not self._workers:
            return partial(task, *args)
        return self._workers[index % len(self._workers)].submit(task, *args).result

    @contextmanager
    def _disable_on_failure(self) -> Iterator[None]:
        try:
            with translate_process_errors():
                yield
        except SlopelabError as error:
            terminal.log_message(f"error: {error}")
            self.has_failed = True
            self._is_enabled = False
            self._connections = []
            self._exit_stack.close()


def _select_worker_count(configs: Sequence[RunConfig], trial_count: int) -> int:
    """Return the number of logging processes; with 0, this process logs."""
    # Plug-ins are imported only in this process.
    if os.cpu_count() == 1 or any(config.list_plugins() for config in configs):
        return 0
    if trial_count >= MIN_TRIALS_FOR_TWO_WORKERS:
        return 2
    return 0 if "mlflow" in sys.modules else 1
