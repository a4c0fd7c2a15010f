"""The directory of one run's results, shared by DVC stages, single runs and sweeps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from slopelab.data.dataset import DatasetMetadata
from slopelab.evaluation.metrics import Metrics
from slopelab.evaluation.training_summary import TrainingSummary
from slopelab.experiment import Run
from slopelab.experiment.training_record import TrainingRecord
from slopelab.forecasting.dataset_forecast import build_forecast_header
from slopelab.models.protocol import Model
from slopelab.settings.serialization import flatten_config
from slopelab.storage import atomic, documents
from slopelab.storage.csv_text import format_csv, read_header
from slopelab.storage.models import MODEL_FILE, SavedModel
from slopelab.storage.overwrite_checks import (
    check_safe_to_overwrite,
    is_generated_figure,
    is_generated_report,
    make_document_check,
)
from slopelab.storage.provenance import RunMetadata

# The dotted keys of metrics.json that scores.json repeats.
SCORE_KEYS = (
    "dataset",
    "status",
    "iterations",
    "train_cost",
    "validation_cost",
    "test_cost",
    "test.rmse",
    "test.r2",
    "baseline.test_cost",
    "forecast.value",
)
# Further keys, which scores.json has only where they apply.
OPTIONAL_SCORE_KEYS = (
    "validation_loss",
    "test_loss",
    "test.auc",
    "backtest.mae",
    "forecast_test.mae",
)
METRICS_FILE = "metrics.json"
EMPTY_FORECAST_CSV = "date,forecast,lower,upper\n"


@dataclass(frozen=True)
class RunDirectory:
    """The paths of a run's result files, with methods to save, load and delete them."""

    path: Path

    @property
    def training_file(self) -> Path:
        """The stored `TrainingRecord`."""
        return self.path / "training.json"

    @property
    def dataset_file(self) -> Path:
        """The stored `DatasetMetadata` of `slopelab forecast`, which has no `TrainingRecord`."""
        return self.path / "dataset.json"

    @property
    def model_file(self) -> Path:
        """The stored `SavedModel`. A diverged run has none."""
        return self.path / MODEL_FILE

    @property
    def metrics_file(self) -> Path:
        """The stored `Metrics`."""
        return self.path / METRICS_FILE

    @property
    def scores_file(self) -> Path:
        """A flat subset of the metrics, for DVC's tables."""
        return self.path / "scores.json"

    @property
    def forecast_file(self) -> Path:
        """The forecast for each period of the horizon."""
        return self.path / "forecast.csv"

    @property
    def metadata_file(self) -> Path:
        """The stored `RunMetadata`, outside DVC only. Written last, it marks a complete run."""
        return self.path / "run.json"

    @property
    def report_file(self) -> Path:
        """The HTML report."""
        return self.path / "report.html"

    @property
    def figures_directory(self) -> Path:
        """The directory of the PNG figures."""
        return self.path / "figures"

    @property
    def fit_figure(self) -> Path:
        """The figure of the data and the fitted model."""
        return self.figures_directory / "fit.png"

    @property
    def cost_figure(self) -> Path:
        """The figure of the cost by iteration."""
        return self.figures_directory / "cost.png"

    @property
    def curve_file(self) -> Path:
        """The cost and θ at each recorded iteration."""
        return self.path / "curve.csv"

    def save_training(
        self, record: TrainingRecord, model: Model | None, summary: TrainingSummary | None = None
    ) -> None:
        """Write the model, the curve and `record`. If `model` is None, delete any previous one."""
        if model is None:
            self.model_file.unlink(missing_ok=True)
        else:
            saved = SavedModel.from_model(model, record.metadata, record.trace.status, summary)
            documents.save_document(self.model_file, saved)
        history = record.trace.history
        thetas = record.compute_theta_history()
        header = _build_curve_header(thetas.shape[1])
        columns = history.steps.tolist(), history.costs.tolist(), *thetas.T.tolist()
        atomic.write_file(self.curve_file, format_csv([header, *zip(*columns, strict=True)]))
        documents.save_document(self.training_file, record)

    def save_forecaster(
        self, metadata: DatasetMetadata, model: Model, summary: TrainingSummary
    ) -> None:
        """Write a model that has no descent, and the metadata of its dataset."""
        saved = SavedModel.from_model(model, metadata, None, summary)
        documents.save_document(self.model_file, saved)
        documents.save_document(self.dataset_file, metadata)

    def save_metrics(self, metrics: Metrics) -> None:
        """Write metrics.json."""
        documents.save_document(self.metrics_file, metrics)

    def save_scores(self, metrics: Metrics) -> None:
        """Write the scores and the first two coefficients to scores.json."""
        document = flatten_config(documents.to_document(replace(metrics, groups=None)))
        optional_keys = [key for key in OPTIONAL_SCORE_KEYS if document.get(key) is not None]
        scores = {key.replace(".", "_"): document.get(key) for key in (*SCORE_KEYS, *optional_keys)}
        theta = {f"theta_{j}": value for j, value in enumerate((metrics.theta or [])[:2])}
        atomic.write_file(self.scores_file, documents.to_json(scores | theta) + b"\n")

    def load_training_record(self) -> TrainingRecord:
        """Read training.json."""
        return documents.load_document(self.training_file, TrainingRecord)

    def load_metrics(self) -> Metrics:
        """Read metrics.json."""
        return documents.load_document(self.metrics_file, Metrics)

    def compute_results_hash(self) -> str:
        """Hash training.json, which identifies one descent, or else the forecaster's model.json."""
        path = self.training_file if self.training_file.exists() else self.model_file
        return documents.compute_file_fingerprint(path)

    def list_artifacts(self) -> list[Path]:
        """Return the existing files that are logged to MLflow as artifacts."""
        paths = self.metrics_file, self.model_file, self.report_file, self.forecast_file
        return [path for path in paths if path.exists()]

    def list_files(self) -> list[Path]:
        """Return all result paths, in the order in which they are written."""
        training_files = self.model_file, self.curve_file, self.training_file
        return [*training_files, *self.list_evaluation_files(), self.metadata_file]

    def list_evaluation_files(self) -> list[Path]:
        """Return the paths that evaluation writes, in order."""
        data_files = self.metrics_file, self.scores_file, self.forecast_file
        return [*data_files, self.fit_figure, self.cost_figure, self.report_file]

    def delete_evaluation_files(self) -> None:
        """Delete the outputs of evaluation, in the same order as `delete_files`."""
        for path in reversed(self.list_evaluation_files()):
            path.unlink(missing_ok=True)

    def delete_files(self) -> None:
        """Delete all result files, in reverse order of writing.

        `check_overwritable` uses earlier files to recognise later ones, so an interrupted deletion
        leaves a directory that still passes it.
        """
        for path in reversed(self.list_files()):
            path.unlink(missing_ok=True)

    def check_overwritable(
        self,
        forecast_metadata: DatasetMetadata | None,
        inputs: Sequence[Path] = (),
        *,
        includes_dataset_file: bool = False,
    ) -> None:
        """Raise `SlopelabError` if a new run would replace anything but a previous run's files.

        `forecast_metadata` describes the new run's dataset if that run will write forecast.csv.
        `inputs` are the files that it reads, which are never replaced. Only `slopelab forecast`
        writes dataset.json, and so sets `includes_dataset_file`.
        """
        checks = {
            self.model_file: make_document_check(SavedModel),
            self.curve_file: _is_curve_file,
            self.training_file: make_document_check(TrainingRecord),
            self.metrics_file: make_document_check(Metrics),
            self.metadata_file: make_document_check(RunMetadata),
            self.scores_file: _is_scores_file,
            self.forecast_file: lambda _: self._has_generated_forecast(forecast_metadata),
            self.fit_figure: is_generated_figure,
            self.cost_figure: is_generated_figure,
            self.report_file: is_generated_report,
        }
        if includes_dataset_file:
            checks[self.dataset_file] = make_document_check(DatasetMetadata)
        check_safe_to_overwrite(checks, inputs)

    def _has_generated_forecast(self, new_metadata: DatasetMetadata | None) -> bool:
        """Return whether forecast.csv has the header that the new or the stored run would write."""
        from slopelab.storage.predictions import is_previous_output

        candidates = [new_metadata] if new_metadata else []
        may_have_horizon = True
        if self.metadata_file.exists():
            run_metadata = documents.load_document(self.metadata_file, RunMetadata)
            may_have_horizon = bool(run_metadata.config.get("horizon"))
            if run_metadata.kind == "forecast" and self.dataset_file.exists():
                candidates.append(documents.load_document(self.dataset_file, DatasetMetadata))
        if may_have_horizon and self.training_file.exists():
            candidates.append(self.load_training_record().metadata)
        for metadata in candidates:
            for time_column in metadata.input_names:
                header = build_forecast_header(metadata.group_keys, time_column)
                if is_previous_output(self.forecast_file, header):
                    return True
        # The pipeline, which alone writes scores.json, leaves a placeholder if there is no horizon.
        return (
            self.scores_file.exists()
            and self.forecast_file.read_bytes() == EMPTY_FORECAST_CSV.encode()
        )


def save_evaluation(directory: RunDirectory, run: Run) -> None:
    """Write the run's metrics, and its forecast if it has a horizon."""
    directory.save_metrics(run.metrics)
    if run.settings.forecast.horizon and run.forecast:
        from slopelab.storage.predictions import write_forecast_csv

        write_forecast_csv(directory.forecast_file, run.forecast)


def build_json_entry(
    directory: RunDirectory, metrics: Metrics, run_id: str | None
) -> dict[str, Any]:
    """Return the object that `--json` prints: `metrics`, the model's path and the MLflow run ID."""
    model_path = str(directory.model_file) if metrics.has_model else None
    return documents.to_document(metrics) | {"model": model_path, "run_id": run_id}


def _build_curve_header(coefficient_count: int) -> list[str]:
    return ["step", "cost", *(f"theta_{j}" for j in range(coefficient_count))]


def _is_curve_file(path: Path) -> bool:
    header = read_header(path)
    return header == _build_curve_header(max(len(header) - 2, 1))


def _is_scores_file(path: Path) -> bool:
    scores = json.loads(path.read_bytes())
    return isinstance(scores, dict) and list(scores)[:4] == list(SCORE_KEYS[:4])
