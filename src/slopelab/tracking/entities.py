"""Converting a run's results to MLflow's params, tags, metrics and dataset inputs."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

from slopelab.data.dataset import DatasetMetadata
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.training_record import TrainingRecord
from slopelab.features.terms import InputColumn
from slopelab.reporting.text.convergence import explain_training
from slopelab.settings.serialization import flatten_config, format_config_value
from slopelab.storage.documents import compute_fingerprint, load_document
from slopelab.storage.models import load_saved_model
from slopelab.storage.provenance import GitState, RunMetadata
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.schema import FORMAT_VERSION

MAX_LOGGED_THETAS = 100  # coefficients with a logged curve; metrics.json has all final values
MAX_VALUE_LENGTH = 5000  # of a param or tag
MAX_DATASET_NAME_LENGTH = 500
BACKTEST_KEYS = "horizon", "points", "mae", "last_value_mae", "last_season_mae", "coverage"
CONFIG_FILE = "config.yaml"


class RunContents(NamedTuple):
    """What a run was trained on, and its descent, which `slopelab forecast` does not have."""

    dataset: DatasetMetadata
    inputs: tuple[InputColumn, ...]
    record: TrainingRecord | None

    @staticmethod
    def load(metadata: RunMetadata, directory: RunDirectory) -> RunContents:
        """Read the run that is stored in `directory`."""
        if metadata.kind != "forecast":
            record = directory.load_training_record()
            return RunContents(record.metadata, record.feature_map.inputs, record)
        dataset = load_document(directory.dataset_file, DatasetMetadata)
        inputs = load_saved_model(directory.model_file).predictor.inputs
        return RunContents(dataset, inputs[len(dataset.group_keys) :], None)


def build_run_tags(
    metadata: RunMetadata, contents: RunContents, results_hash: str
) -> dict[str, str]:
    """Return the tags that identify and describe a training run, omitting empty ones."""
    tags = {
        "kind": metadata.kind,
        "identity": metadata.identity,
        "results_hash": results_hash,
        "config_hash": compute_config_hash(metadata),
        "data_hash": contents.dataset.hash,
        "currency": contents.dataset.currency,
        "format_version": str(FORMAT_VERSION),
        "sweep": metadata.sweep_key,
        "entry": metadata.entry,
        "dvc_experiment": metadata.dvc_experiment,
    }
    if record := contents.record:
        tags |= {
            "status": record.trace.status,
            "solver": record.trace.solver,
            "mlflow.note.content": explain_training(record),
        }
    provenance_tags = build_provenance_tags(metadata.command, metadata.git, metadata.user)
    return drop_empty_tags(tags) | provenance_tags


def build_provenance_tags(command: str, git: GitState, user: str | None) -> dict[str, str]:
    """Return MLflow's standard tags for the user, the command and the git commit."""
    tags = {
        "mlflow.user": user,
        "mlflow.source.name": command[:MAX_VALUE_LENGTH],
        "mlflow.source.git.commit": git.commit,
        "mlflow.source.git.dirty": format_config_value(git.is_dirty) if git.commit else None,
    }
    return drop_empty_tags(tags)


def drop_empty_tags(tags: Mapping[str, str | None]) -> dict[str, str]:
    """Return the tags whose value is neither None nor empty."""
    return {key: value for key, value in tags.items() if value}


def compute_config_hash(metadata: RunMetadata) -> str:
    """Return a short hash of the run's resolved configuration."""
    return compute_fingerprint(metadata.config)[:16]


def build_params(metadata: RunMetadata, contents: RunContents) -> list[Param]:
    """Return a param for each setting that has a value and affected the run."""
    dataset = contents.dataset
    config = flatten_config(metadata.config)
    # The record restores the encoding's settings if the rows have dates.
    settings = {key: value for key, value in config.items() if not key.startswith("encoding")}
    if contents.record:
        settings |= contents.record.flatten_settings()
    settings["dataset"] = config.get("dataset", dataset.name)
    if dataset.name == "file":  # log the columns even if they were inferred
        input_names = dataset.input_names if contents.record else dataset.input_names[:1]
        settings["dataset.x"] = input_names[0] if len(input_names) == 1 else input_names
        settings["dataset.y"] = dataset.target_name
    return [
        Param(key, format_config_value(value)[:MAX_VALUE_LENGTH])
        for key, value in settings.items()
        if value is not None
    ]


def find_swept_keys(trials: Iterable[RunMetadata]) -> list[str]:
    """Return the settings that have more than one value among `trials`."""
    values_by_key: dict[str, set[str]] = defaultdict(set)
    for trial in trials:
        for key, value in flatten_config(trial.config).items():
            values_by_key[key].add(str(value))
    return [key for key, values in values_by_key.items() if len(values) > 1]


def build_dataset_input(metadata: RunMetadata, contents: RunContents) -> DatasetInput:
    """Return the run's training dataset with its source, schema and row count."""
    dataset = contents.dataset
    source: dict[str, Any]
    if not metadata.location:
        source_type = "code"
        source = {"tags": {"mlflow.source.name": f"slopelab dataset={dataset.name}"}}
    elif metadata.location.startswith(("http://", "https://")):
        source_type, source = "http", {"url": metadata.location}
    else:
        source_type, source = "local", {"uri": metadata.location}

    column_names = [*dataset.input_names, dataset.target_name]
    column_types = [*map(_get_column_type, contents.inputs), "double"]
    column_specs = [
        {"name": name, "type": column_type, "required": True}
        for name, column_type in zip(column_names, column_types, strict=True)
    ]
    entity = Dataset(
        name=dataset.title[:MAX_DATASET_NAME_LENGTH],
        digest=dataset.hash[:32],  # MLflow's digest would cover only the first 10,000 rows
        source_type=source_type,
        source=json.dumps(source),
        schema=json.dumps({"mlflow_colspec": column_specs}),
        profile=json.dumps({"num_rows": dataset.row_count}),
    )
    return DatasetInput(entity, [InputTag("mlflow.data.context", "training")])


def collect_final_metrics(record: TrainingRecord, metrics: Metrics) -> dict[str, float]:
    """Return the iteration count, α, θ and scores, under their MLflow metric names."""
    values = metrics.theta or []
    if len(values) > len(record.feature_map.feature_names) + 1:  # omit eliminated levels
        values = record.compute_theta_history()[-1].tolist()
    theta = {f"theta_{j}": value for j, value in enumerate(values)}
    return _collect_descent_metrics(record) | theta | collect_scores(metrics)


def build_curve_metrics(record: TrainingRecord, is_sweep_trial: bool) -> list[Metric]:
    """Return the cost and θ at each recorded step, and the final iteration count and α."""
    trace = record.trace
    history = trace.history
    theta_curves = record.compute_theta_history().T[:MAX_LOGGED_THETAS]
    curves = {"cost": history.costs} | {f"theta_{j}": row for j, row in enumerate(theta_curves)}
    if is_sweep_trial and trace.status == "diverged":
        # Trials share charts, and one cost of 1e50 would flatten all other curves.
        is_bounded = history.get_pre_divergence_mask()
        curves = {key: values[is_bounded] for key, values in curves.items()}
        curves["diverged_cost"] = history.costs

    timestamp = _get_timestamp_ms()
    curve_metrics = [
        Metric(key, value, timestamp, step)
        for key, values in curves.items()
        for step, value in zip(history.steps.tolist(), values.tolist(), strict=False)
    ]
    return curve_metrics + build_step_metrics(_collect_descent_metrics(record), trace.iterations)


def collect_scores(metrics: Metrics) -> dict[str, float]:
    """Return the scalar results in `metrics` that have a value, under their MLflow names."""
    values = {
        "train_cost": metrics.train_cost,
        "test_cost": metrics.test_cost,
        "validation_cost": metrics.validation_cost,
        "train_loss": metrics.train_loss,
        "test_loss": metrics.test_loss,
        "validation_loss": metrics.validation_loss,
        "distance": metrics.distance,
    }
    for split_name, scores in (("train", metrics.train), ("test", metrics.test)):
        if scores:
            values[f"{split_name}_rmse"] = scores.rmse
            values[f"{split_name}_mae"] = scores.mae
            values[f"{split_name}_r2"] = scores.r2
            values[f"{split_name}_auc"] = scores.auc
    if metrics.baseline:
        values["baseline_cost"] = metrics.baseline.test_cost
    if metrics.forecast:
        values["forecast"] = metrics.forecast.value
        values["forecast_lower"] = metrics.forecast.lower
        values["forecast_upper"] = metrics.forecast.upper
    if metrics.forecaster:
        values["forecaster_value"] = metrics.forecaster.value
        values["forecaster_lower"] = metrics.forecaster.lower
        values["forecaster_upper"] = metrics.forecaster.upper
    if metrics.backtest:
        values |= {f"backtest_{name}": getattr(metrics.backtest, name) for name in BACKTEST_KEYS}
    if metrics.forecast_test:
        values["forecast_test_mae"] = metrics.forecast_test.mae
        values["forecast_test_coverage"] = metrics.forecast_test.coverage
    values["adjusted_r2"] = metrics.adjusted_r2
    values["penalty_strength"] = metrics.penalty_strength
    values["penalty_l1_ratio"] = metrics.penalty_l1_ratio
    values["groups"] = len(metrics.groups) if metrics.groups else None
    return {key: value for key, value in values.items() if value is not None}


def select_logged_scores(logged_metrics: Mapping[str, float], metrics: Metrics) -> dict[str, float]:
    """Return the entries of `logged_metrics` that are scores, ignoring any that users added."""
    return {key: logged_metrics[key] for key in collect_scores(metrics) if key in logged_metrics}


def build_step_metrics(values: Mapping[str, float], step: int) -> list[Metric]:
    """Return `values` as metrics at `step`."""
    timestamp = _get_timestamp_ms()
    return [Metric(key, value, timestamp, step) for key, value in values.items()]


def _collect_descent_metrics(record: TrainingRecord) -> dict[str, float]:
    """Return the iteration count and α. As a metric, α sorts numerically and can be an axis."""
    values: dict[str, float] = {"iterations": record.trace.iterations}
    if record.trace.alpha is not None:
        values["alpha"] = record.trace.alpha
    return values


def _get_column_type(column: InputColumn) -> str:
    if column.encoding:
        return "datetime"
    return "string" if column.levels else "double"


def _get_timestamp_ms() -> int:
    return time.time_ns() // 1_000_000
