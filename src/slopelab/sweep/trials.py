"""A sweep's trials, and groups of trials whose validation scores are comparable."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from slopelab import experiment
from slopelab.config.run_config import RunConfig
from slopelab.config.run_metadata import build_run_metadata, summarise_overrides
from slopelab.data.dataset import Dataset, hash_rows, hash_targets
from slopelab.errors import SlopelabError
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.training_record import TrainingRecord
from slopelab.reporting.text import terminal
from slopelab.settings.serialization import to_config
from slopelab.storage import documents
from slopelab.storage.project import compute_code_hash
from slopelab.storage.provenance import RunMetadata, read_git_state
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.run_paths import allocate_run_path, get_dataset_short_name
from slopelab.sweep.job import Job, describe_failure
from slopelab.sweep.launchers import JobLauncher
from slopelab.sweep.ranking import RankingKey
from slopelab.sweep.trial_names import format_run_name

RELATIVE_ROUNDING_ERROR = 1e-16
SUMMARY_SCORE_NAMES = (
    "train_cost",
    "validation_cost",
    "train_loss",
    "validation_loss",
    "validation",
    "backtest",
)
# The settings that change the path of the descent or the outputs, but not the converged model.
DESCENT_KEYS = "alpha", "optimizer", "init", "seed", "stop", "scaling", "tracking", "report"


@dataclass(frozen=True, slots=True)
class TrialOutcome:
    """The summary of a finished trial that stays in memory; the full results are on disk."""

    cost_key: RankingKey
    loss_key: RankingKey
    metric_key: str  # identifies the loss, target transform and scale of the validation loss
    alpha: float | None
    stable_alpha: float | None
    condition_number: float
    encoding: str | None
    scores: Metrics  # only the fields that the ranking table and the paired test read
    complexity: tuple[bool, int, float]  # holidays, nonzero coefficients, −penalty strength

    def get_ranking_key(self, metric_name: str) -> RankingKey:
        """Return the key for `metric_name`, which is "loss" or "cost"."""
        return self.loss_key if metric_name == "loss" else self.cost_key

    @property
    def optimal_alpha(self) -> float | None:
        """The learning rate 2/(λmax + λmin), at which batch descent converges fastest."""
        if not self.stable_alpha:
            return None
        return self.stable_alpha / (1 + 1 / self.condition_number)

    @staticmethod
    def from_results(
        record: TrainingRecord, metrics: Metrics, has_holidays: bool = False
    ) -> TrialOutcome:
        """Summarise a trial's training record and metrics."""
        trace, settings = record.trace, record.settings
        # The baselines give the magnitudes that rounding error is proportional to.
        cost_magnitude = loss_magnitude = 0.0
        loss_scale = None
        if validation := metrics.validation:
            cost_magnitude = validation.mean_cost
            loss_magnitude = max(validation.baselines.values())
            if validation.loss_baselines and validation.loss_baselines.scale:
                loss_scale = f"{validation.loss_baselines.scale:.6g}"
        if settings["target"] != "raw":
            loss_magnitude = 1.0

        cost_key = RankingKey(
            trace.status,
            trace.iterations,
            metrics.validation_cost,
            metrics.distance,
            RELATIVE_ROUNDING_ERROR * cost_magnitude,
            metrics.backtest.mae if metrics.backtest else None,
        )
        loss_key = replace(
            cost_key,
            score=metrics.validation_loss,
            absolute_tolerance=RELATIVE_ROUNDING_ERROR * loss_magnitude,
        )
        encoding = record.feature_map.date_encoding
        scores = Metrics(
            metrics.dataset,
            metrics.status,
            metrics.iterations,
            metrics.row_counts,
            **{name: getattr(metrics, name) for name in SUMMARY_SCORE_NAMES},
        )
        fits = metrics.groups or [metrics]
        coefficient_count = sum(value != 0 for fit in fits for value in fit.theta or [])
        strength = sum(fit.penalty_strength or 0.0 for fit in fits)
        return TrialOutcome(
            cost_key,
            loss_key,
            metric_key=str((settings["loss"], settings["target"], loss_scale)),
            alpha=trace.alpha,
            stable_alpha=trace.stable_alpha,
            condition_number=trace.condition_number,
            encoding=encoding.name if encoding else None,
            scores=scores,
            complexity=(has_holidays, coefficient_count, -strength),
        )


def select_ranking_metric(outcomes: Iterable[TrialOutcome]) -> str:
    """Return "loss" if all trials share a loss that differs from the cost, and otherwise "cost"."""
    scored = [outcome for outcome in outcomes if outcome.cost_key.score is not None]
    differs_from_cost = any(outcome.loss_key.score != outcome.cost_key.score for outcome in scored)
    is_shared = len({outcome.metric_key for outcome in scored}) == 1
    return "loss" if differs_from_cost and is_shared else "cost"


@dataclass(slots=True)
class Trial:
    """One configuration of a sweep. After it runs, either `outcome` or `failure` is set."""

    config: RunConfig
    metadata: RunMetadata
    directory: RunDirectory
    outcome: TrialOutcome | None = None
    failure: str | None = None
    run_id: str | None = None
    run_url: str | None = None

    def set_outcome(self, record: TrainingRecord, metrics: Metrics) -> None:
        """Summarise the trial's results in `outcome`."""
        forecast_settings = self.config.settings.forecast
        has_holidays = bool(forecast_settings.horizon and forecast_settings.holidays)
        self.outcome = TrialOutcome.from_results(record, metrics, has_holidays)


def acquire_sweep_lock(trials_directory: Path) -> AbstractContextManager[Any]:
    """Lock a directory of trials, so that concurrent commands do not run or log one twice."""
    lock = FileLock(trials_directory / ".lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        terminal.log_message(f"Waiting for another sweep in {trials_directory.name} to finish.")
        return lock.acquire()


def is_descent_key(key: str) -> bool:
    """Return whether the setting `key` leaves the converged model unchanged."""
    return key.partition(".")[0] in DESCENT_KEYS


def compute_source_key(config: RunConfig) -> str:
    """Return a string that is equal for configurations with the same dataset settings."""
    return str(to_config(config.source))


class TrialGroup:
    """Trials that predict the same target on the same rows, and so share one ranking.

    Parameters
    ----------
    root : Path
        The project's root directory.
    datasets : dict of str to Dataset
        Keyed by `compute_source_key`. They differ only in their input columns.
    swept_keys : list of str
        The settings that have more than one value.
    title : str or None
        The prefix of the run names; by default the dataset's name.
    formulas : set of str
        The trials' formulas, whose differences the run names show.
    """

    def __init__(
        self,
        root: Path,
        datasets: dict[str, Dataset],
        swept_keys: list[str],
        title: str | None,
        formulas: set[str],
    ) -> None:
        self.root = root
        self.dataset = next(iter(datasets.values()))
        metadata = self.dataset.metadata
        # MLflow runs are looked up by this key, so it must not depend on which inputs are swept.
        self.key = documents.compute_fingerprint(
            metadata.title, hash_targets(self.dataset), compute_code_hash()
        )[:16]
        self.title = title or get_dataset_short_name(metadata)
        has_dates = self.dataset.rows.dates is not None
        self.swept_keys = [key for key in swept_keys if has_dates or not key.startswith("encoding")]
        self.trials: dict[str, Trial] = {}  # keyed by identity
        self.cached_count = 0
        self._datasets = datasets
        self._formulas = formulas
        self._git_state = read_git_state(root)
        self._directory = allocate_run_path(root, metadata, "points")
        self._prepared_data: dict[str, experiment.PreparedData] = {}

    def acquire_lock(self) -> AbstractContextManager[Any]:
        """Lock the directory of this group's trials."""
        return acquire_sweep_lock(self._directory)

    def add_trial(self, config: RunConfig) -> Trial:
        """Add a trial for `config`, or return the existing one with the same identity.

        Different configurations can be equivalent, such as two encodings on undated rows.
        """
        dataset = self._datasets[compute_source_key(config)]
        settings = experiment.resolve_settings(config.settings, dataset)
        name = format_run_name(self.title, self.get_swept_overrides(config), self._formulas)
        metadata = build_run_metadata(
            "sweep", config, settings, dataset.metadata, self._git_state, name
        )
        identity = metadata.identity
        if settings.forecast.horizon and dataset.future:  # the dataset's hash omits future rows
            identity = documents.compute_fingerprint(identity, hash_rows(dataset.future, None))
        metadata = replace(metadata, identity=identity, sweep_key=self.key)
        trial = Trial(config, metadata, RunDirectory(self._directory / identity[:16]))
        return self.trials.setdefault(identity, trial)

    def get_swept_overrides(self, config: RunConfig) -> dict[str, Any]:
        """Return the values that `config` has for the swept keys."""
        return {key: config.overrides[key] for key in self.swept_keys if key in config.overrides}

    def get_model_overrides(self, config: RunConfig) -> dict[str, Any]:
        """Return the swept overrides of `config` that affect the converged model."""
        overrides = self.get_swept_overrides(config)
        return {key: value for key, value in overrides.items() if not is_descent_key(key)}

    def format_trial_name(self, config: RunConfig) -> str:
        """Return the swept overrides of `config` as "key=value" pairs."""
        return summarise_overrides(self.get_swept_overrides(config))

    def get_prepared_data(self, trial: Trial) -> experiment.PreparedData:
        """Return the trial's prepared data, shared by all trials with the same features."""
        settings = trial.config.settings
        source_key = compute_source_key(trial.config)
        cache_key = str((source_key, to_config(settings.features), settings.forecast))
        if cache_key not in self._prepared_data:
            prepared_data = experiment.prepare_data(self._datasets[source_key], settings)
            experiment.populate_cache(prepared_data)
            self._prepared_data[cache_key] = prepared_data
        return self._prepared_data[cache_key]

    def run_pending_trials(self, launch_jobs: JobLauncher) -> Iterator[Trial]:
        """Yield each pending trial once it has failed, finished, or been loaded from disk."""
        pending = [trial for trial in self.trials.values() if not (trial.outcome or trial.failure)]
        launched, jobs = [], []
        for trial in pending:
            try:
                if not self._load_cached_outcome(trial):
                    jobs.append(Job(self.get_prepared_data(trial), trial.config.settings))
                    launched.append(trial)
                    continue
            except Exception as error:
                trial.failure = describe_failure(error)
            yield trial
        for trial, result in zip(launched, launch_jobs(jobs), strict=True):
            if isinstance(result, str):
                trial.failure = result
            else:
                trial.directory.save_training(
                    result.training_record, result.model, result.training_summary
                )
                trial.directory.save_metrics(result.metrics)
                documents.save_document(trial.directory.metadata_file, trial.metadata)
                trial.set_outcome(result.training_record, result.metrics)
            yield trial

    def _load_cached_outcome(self, trial: Trial) -> bool:
        """Set `trial.outcome` from an earlier sweep's files, and return whether that succeeded."""
        directory = trial.directory
        with suppress(OSError, SlopelabError):  # a missing or corrupt trial is run again
            stored_metadata = documents.load_document(directory.metadata_file, RunMetadata)
            metrics = directory.load_metrics()
            if not metrics.has_model or directory.model_file.exists():
                trial.set_outcome(directory.load_training_record(), metrics)
                trial.metadata = replace(
                    trial.metadata, git=stored_metadata.git, user=stored_metadata.user
                )
                self.cached_count += 1
                if trial.metadata.is_tracked and not stored_metadata.is_tracked:
                    documents.save_document(directory.metadata_file, trial.metadata)
        return trial.outcome is not None
