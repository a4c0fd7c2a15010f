"""`slopelab sync`: log to MLflow the results on disk that it lacks."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slopelab.config.run_config import RunConfig
from slopelab.pipeline.plans import RESULTS_DIRECTORY, StagePaths
from slopelab.pipeline.stages import build_pipeline_metadata
from slopelab.reporting.text import terminal
from slopelab.storage import documents
from slopelab.storage.project import find_project_root
from slopelab.storage.provenance import GitState, RunMetadata
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.run_paths import find_result_files, get_dataset_short_name
from slopelab.storage.sweeps import SWEEP_FILE, SweepRecord
from slopelab.sweep.trials import TrialOutcome, acquire_sweep_lock
from slopelab.tracking.runs import attach_results
from slopelab.tracking.session import connect_to_store, track_run
from slopelab.tracking.sweeps import SweepTracker

UNKNOWN_GIT_STATE = GitState(commit=None, is_dirty=False)


class _StoredTrial(NamedTuple):
    metadata: RunMetadata
    directory: RunDirectory


class _StoredSweep(NamedTuple):
    record: SweepRecord
    directory: Path


def run_command(args: Namespace) -> int:
    """Log the tracked results of the pipeline, of single runs and of sweeps."""
    root = find_project_root()
    result_count = _sync_pipeline_results(root) + _sync_standalone_results(root)
    terminal.print_result(f"MLflow holds all {result_count:,} tracked results that are on disk.")
    return 0


def track_pipeline_result(paths: StagePaths, config: RunConfig) -> str:
    """Log an experiment under results/ unless MLflow has it, and return the run ID."""
    directory = paths.run_directory
    metadata = build_pipeline_metadata(paths, config, directory.load_training_record())
    # The pipeline's outputs record neither the user nor the commit that produced them.
    metadata = replace(metadata, git=UNKNOWN_GIT_STATE, user=None, dvc_experiment=None)
    return track_run(
        directory, metadata, is_evaluated=_has_current_metrics(directory), ignore_code_hash=True
    )


def _sync_pipeline_results(root: Path) -> int:
    """Log the tracked experiments under results/, and return their number."""
    result_count = 0
    for training_file in sorted(root.glob(f"{RESULTS_DIRECTORY}/*/training.json")):
        paths = StagePaths(root, training_file.parent.name)
        if not paths.get_plan_path("evaluate").exists():
            continue  # the entry has been removed from params.yaml
        config = paths.load_config()
        if config.output.is_tracked:
            track_pipeline_result(paths, config)
            result_count += 1
    return result_count


def _sync_standalone_results(root: Path) -> int:
    """Log the tracked results of runs, sweeps and forecasts, and return their number."""
    result_count = 0
    # Trials are grouped by parent directory: in stored sweeps, their `sweep_key` may differ.
    trials_by_parent: dict[Path, dict[str, _StoredTrial]] = {}
    for metadata_file in find_result_files(root, "run.json"):
        metadata = documents.load_document(metadata_file, RunMetadata)
        if not metadata.is_tracked:
            continue
        result_count += 1
        directory = RunDirectory(metadata_file.parent)
        if metadata.sweep_key:
            trials = trials_by_parent.setdefault(directory.path.parent, {})
            trials[metadata.identity] = _StoredTrial(metadata, directory)
        else:
            track_run(directory, metadata)

    sweeps = _load_sweeps(root)
    for parent_directory, trials in trials_by_parent.items():
        sweep_keys = {metadata.sweep_key for metadata, _ in trials.values() if metadata.sweep_key}
        related_sweeps = [
            sweep for sweep in sweeps if not trials.keys().isdisjoint(sweep.record.trial_identities)
        ]
        with acquire_sweep_lock(parent_directory):
            tracker = SweepTracker(connect_to_store(), *sorted(sweep_keys))
            _sync_sweeps(tracker, trials, related_sweeps)
    return result_count


def _load_sweeps(root: Path) -> list[_StoredSweep]:
    """Load the sweep records oldest first, so that the latest sweep's ranks take precedence."""
    paths = sorted(find_result_files(root, SWEEP_FILE), key=lambda path: path.stat().st_mtime_ns)
    return [_StoredSweep(documents.load_document(path, SweepRecord), path.parent) for path in paths]


def _sync_sweeps(
    tracker: SweepTracker, trials: dict[str, _StoredTrial], sweeps: list[_StoredSweep]
) -> None:
    """Log `trials`, which are keyed by identity, as child runs of the `sweeps` that ranked them."""
    is_eligible = {identity: _is_eligible(trial.directory) for identity, trial in trials.items()}
    tags: dict[str, dict[str, str | None]] = {identity: {} for identity in trials}
    for record, _ in sweeps:
        parent_id = tracker.ensure_parent_run(record)
        for rank, identity in enumerate(record.trial_identities, 1):
            if identity in trials:
                rank_tags = tracker.build_rank_tags(record, parent_id, rank, is_eligible[identity])
                tags[identity] |= rank_tags

    winners = {record.trial_identities[0] for record, _ in sweeps if record.has_winner}
    for identity, trial in trials.items():
        if not tags[identity]:  # an interrupted sweep has no record, nor does format version 1
            parent_id = tracker.ensure_parent_run(_build_unranked_record(trial))
            tags[identity] = {"mlflow.parentRunId": parent_id}
        run_id = tracker.ensure_trial_run(trial.metadata, trial.directory, tags[identity])
        has_report = trial.directory.report_file.exists()
        if identity in winners or has_report or tracker.has_logged_model(trial.metadata):
            attach_results(tracker.store, run_id, trial.directory)

    for record, directory in sweeps:
        identities = record.trial_identities
        ranked_trials = [trials[identity].metadata for identity in identities if identity in trials]
        tracker.update_parent_run(record, ranked_trials, tracker.get_run_id(identities[0]))
        tracker.update_links(record, directory)
        tracker.attach_summary_files(record, directory)


def _is_eligible(directory: RunDirectory) -> bool:
    """Return whether the trial in `directory` can win a sweep."""
    outcome = TrialOutcome.from_results(directory.load_training_record(), directory.load_metrics())
    return outcome.cost_key.is_eligible


def _build_unranked_record(trial: _StoredTrial) -> SweepRecord:
    dataset_metadata = trial.directory.load_training_record().metadata
    return SweepRecord(
        key=trial.metadata.sweep_key or trial.metadata.identity,
        name=f"sweep: {get_dataset_short_name(dataset_metadata)}",
        command="",
        git=UNKNOWN_GIT_STATE,
        user=None,
        trial_identities=[],
        has_winner=False,
    )


def _has_current_metrics(directory: RunDirectory) -> bool:
    """Return whether metrics.json describes the stored descent rather than an earlier one."""
    if not directory.metrics_file.exists():
        return False
    metrics = directory.load_metrics()
    record = directory.load_training_record()
    if metrics.theta is None or record.trace.status == "diverged":
        return metrics.status == record.trace.status
    expected, actual = record.compute_theta_history()[-1], metrics.theta
    if len(actual) != len(expected):  # the record omits eliminated levels
        estimates = {row.name: row.estimate for row in metrics.coefficients or []}
        names = record.feature_map.feature_names
        expected, actual = expected[1:], [estimates.get(name, np.nan) for name in names]
    return bool(np.allclose(actual, expected, rtol=1e-12, atol=0))
