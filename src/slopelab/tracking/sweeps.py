"""Sweeps in MLflow: one parent run each, and trial runs that overlapping sweeps share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mlflow.entities import Param, RunTag

from slopelab.settings.serialization import format_config_value
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.sweeps import SUMMARY_FILES, SweepRecord, update_run_links
from slopelab.tracking import entities, links
from slopelab.tracking.runs import iter_tagged_runs, log_training_run
from slopelab.tracking.store import TrackingStore, translate_tracking_errors

Tags = Mapping[str, str | None]  # a value of None deletes the tag
CACHED_TAG_PREFIXES = (
    "mlflow.parentRunId",
    "rank",
    "winner",
    "place_in_",
    "within_noise",
    "model_uri",
)
WINNER_METRIC_PREFIXES = (
    "iterations",
    "alpha",
    "train_",
    "validation_",
    "test_",
    "backtest_",
    "forecast_test_",
)


class _CachedRun(NamedTuple):
    run_id: str
    tags: dict[str, str]  # those that start with one of CACHED_TAG_PREFIXES


class SweepTracker:
    """Logs trials and parent runs, with a cache of the runs that MLflow already has.

    `sweep_keys` are the trials' `RunMetadata.sweep_key` values, each of which identifies a dataset
    and a version of the code.
    """

    def __init__(self, store: TrackingStore, *sweep_keys: str) -> None:
        self.store = store
        # Both are keyed by the trial's identity.
        self._finished_runs: dict[str, _CachedRun] = {}
        self._interrupted_run_ids: dict[str, list[str]] = {}
        self._parent_runs: dict[str, Any] = {}
        with translate_tracking_errors(store.uri):
            for sweep_key in sweep_keys:
                for run in iter_tagged_runs(store, sweep=sweep_key):
                    self._cache_run(run)
        self._experiment_url = links.get_experiment_url(store)

    def has_logged_model(self, metadata: RunMetadata) -> bool:
        """Return whether the trial's run has a servable model."""
        run = self._finished_runs.get(metadata.identity)
        return run is not None and "model_uri" in run.tags

    def ensure_trial_run(self, metadata: RunMetadata, directory: RunDirectory, tags: Tags) -> str:
        """Log the trial unless it has a finished run, update its `tags`, and return the run id."""
        client = self.store.client
        with translate_tracking_errors(self.store.uri):
            for interrupted_id in self._interrupted_run_ids.pop(metadata.identity, []):
                client.delete_run(interrupted_id)
            if metadata.identity not in self._finished_runs:
                initial_tags, metrics = entities.drop_empty_tags(tags), directory.load_metrics()
                run_id = log_training_run(self.store, metadata, directory, initial_tags, metrics)
                self._finished_runs[metadata.identity] = _CachedRun(run_id, initial_tags)

            run_id, cached_tags = self._finished_runs[metadata.identity]
            changes = {key: value for key, value in tags.items() if cached_tags.get(key) != value}
            if updates := [RunTag(key, value) for key, value in changes.items() if value]:
                client.log_batch(run_id, tags=updates)
            for key, value in changes.items():
                if value is None:
                    client.delete_tag(run_id, key)
                    del cached_tags[key]
                else:
                    cached_tags[key] = value
            return run_id

    def build_rank_tags(
        self, record: SweepRecord, parent_id: str, rank: int, is_eligible: bool
    ) -> Tags:
        """Return the tags of the trial at the 1-based `rank`. Only an eligible trial can win."""
        is_within_noise = format_config_value(rank in record.ranks_within_noise)
        has_verdict = is_eligible and record.ranks_within_noise  # older records have none
        return {
            "mlflow.parentRunId": parent_id,
            "rank": str(rank) if is_eligible else None,
            "winner": "true" if rank == 1 and record.has_winner else None,
            # Later sweeps overwrite the tags above, but not these. Padding makes a rank sortable.
            links.get_rank_tag(record.key): f"{rank:05}",
            links.get_noise_tag(record.key): is_within_noise if has_verdict else None,
        }

    def ensure_parent_run(self, record: SweepRecord) -> str:
        """Create the sweep's parent run unless it exists, and return its id."""
        if record.key in self._parent_runs:
            return self._parent_runs[record.key].info.run_id
        client = self.store.client
        with translate_tracking_errors(self.store.uri), self.store.acquire_lock():
            run = next(iter_tagged_runs(self.store, parent_of=record.key), None)
            if run is None:
                view_url = links.get_sweep_fragment(record.key, self.store)
                description = f"{record.description}\n\n[Its runs, best first]({view_url})"
                tags = entities.build_provenance_tags(record.command, record.git, record.user) | {
                    "kind": "sweep parent",
                    "parent_of": record.key,
                    "mlflow.note.content": description.strip(),
                }
                run = client.create_run(self.store.experiment_id, tags=tags, run_name=record.name)
            if run.info.status != "FINISHED":
                client.set_terminated(run.info.run_id)
        self._parent_runs[record.key] = run
        return run.info.run_id

    def update_parent_run(
        self, record: SweepRecord, trials: Sequence[RunMetadata], best_run_id: str | None
    ) -> str:
        """Log the swept keys and the winner to the parent run, and return the trials' URL.

        If no trial converged, the parent gets only the params that were not swept.
        """
        client = self.store.client
        parent = self._parent_runs[record.key]
        swept_keys = entities.find_swept_keys(trials)
        params = {"swept": ", ".join(swept_keys)[: entities.MAX_VALUE_LENGTH] or "nothing"}
        tags = {"status": "no winner"}
        scores: dict[str, float] = {}
        step = 0
        with translate_tracking_errors(self.store.uri):
            best_run = client.get_run(best_run_id) if best_run_id else None
            if best_run and record.has_winner:
                params |= best_run.data.params
                tags = {
                    "status": "has a winner",
                    "winner_run_id": best_run.info.run_id,
                    "winner_name": best_run.info.run_name,
                }
                scores = {
                    key: value
                    for key, value in best_run.data.metrics.items()
                    if key.startswith(WINNER_METRIC_PREFIXES)
                }
                step = int(scores["iterations"])
            elif best_run:
                for key, value in best_run.data.params.items():
                    if {key, key.partition(".")[0]}.isdisjoint(swept_keys):
                        params[key] = value

            new_scores = dict(scores.items() - parent.data.metrics.items())
            client.log_batch(
                parent.info.run_id,
                entities.build_step_metrics(new_scores, step),
                [
                    Param(key, value)
                    for key, value in params.items()
                    if key not in parent.data.params
                ],
                [RunTag(key, value) for key, value in tags.items()],
            )
        return links.save_sweep_view(self.store, record.key, swept_keys, trials)

    def get_run_id(self, identity: str) -> str:
        """Return the trial's run id, or "" if it is not logged."""
        run = self._finished_runs.get(identity)
        return run.run_id if run else ""

    def update_links(self, record: SweepRecord, directory: Path) -> None:
        """Point the sweep's ranking.csv and report in `directory` to the current runs."""
        run_ids = [self.get_run_id(identity) for identity in record.trial_identities]
        runs = [(run_id, self.get_run_url(run_id) if run_id else "") for run_id in run_ids]
        update_run_links(directory, runs, self._experiment_url)

    def attach_summary_files(self, record: SweepRecord, directory: Path) -> None:
        """Log the sweep's tables and report as artifacts of its parent run."""
        parent_id = self._parent_runs[record.key].info.run_id
        with translate_tracking_errors(self.store.uri):
            for name in SUMMARY_FILES:
                if (directory / name).exists():
                    self.store.client.log_artifact(parent_id, str(directory / name))

    def get_run_url(self, run_id: str) -> str:
        """Return the URL of a run's page."""
        return f"{self._experiment_url}/runs/{run_id}?workflowType=machine_learning"

    def _cache_run(self, run: Any) -> None:
        """Index `run` by identity. Among duplicates, this project's run takes precedence."""
        tags, run_id = run.data.tags, run.info.run_id
        identity = tags["identity"]
        is_writer = self.store.is_writer_of(run)
        if run.info.status != "FINISHED":
            if is_writer:
                self._interrupted_run_ids.setdefault(identity, []).append(run_id)
        elif is_writer or identity not in self._finished_runs:
            cached_tags = {key: tags[key] for key in tags if key.startswith(CACHED_TAG_PREFIXES)}
            self._finished_runs[identity] = _CachedRun(run_id, cached_tags)
