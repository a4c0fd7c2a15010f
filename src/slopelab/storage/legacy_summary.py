"""The training summary of a model of format versions 1 to 3, from what its files hold."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slopelab.errors import SlopelabError
from slopelab.evaluation.drift import Histogram, build_range_histogram
from slopelab.evaluation.metrics import Metrics
from slopelab.evaluation.training_summary import TrainingLoss, TrainingSummary, select_training_loss
from slopelab.experiment.training_record import TrainingRecord
from slopelab.models.linear_model import LinearModel
from slopelab.models.stored_loss import StoredLoss
from slopelab.storage.models import MODEL_FILE, SavedModel
from slopelab.storage.run_directory import RunDirectory


def add_legacy_summary(saved: SavedModel, path: Path) -> SavedModel:
    """Add a summary, and the loss, from the model and from any run directory that `path` is in."""
    model, histograms = saved.models[0], _build_range_histograms(saved)
    class_labels = (model.event_label,) if model.event_label else ()
    summary = TrainingSummary(_get_least_squares_loss(saved), histograms, {}, class_labels)
    if path.is_dir() or path.name == MODEL_FILE:
        directory = RunDirectory(path if path.is_dir() else path.parent)
        with suppress(SlopelabError, OSError):  # the model does not depend on the other files
            record, metrics = directory.load_training_record(), directory.load_metrics()
            saved = _restore_loss(saved, record, metrics)
            loss = select_training_loss(metrics, saved.predictor.scoring_loss)
            summary = TrainingSummary.from_metadata(record.metadata, loss, histograms)
    return replace(saved, training_summary=summary)


def _restore_loss(saved: SavedModel, record: TrainingRecord, metrics: Metrics) -> SavedModel:
    """Set a quantile or Huber loss, which an older model does not distinguish from the squared."""
    settings, validation = record.flatten_settings(), metrics.validation
    name = settings.get("loss", settings.get("loss.name"))
    scale = validation.loss_baselines.scale if validation and validation.loss_baselines else None
    transform = saved.models[0].response_transform
    if name == "quantile":
        loss = StoredLoss(name, {"quantile": settings["loss.quantile"]}, None, transform)
    elif name == "huber" and scale:
        loss = StoredLoss(name, {}, scale, transform)
    else:
        return saved
    models = tuple(replace(model, loss=loss) for model in saved.models)
    if saved.grouped_model:
        return replace(saved, grouped_model=replace(saved.grouped_model, models=models))
    return replace(saved, model=models[0])


def _get_least_squares_loss(saved: SavedModel) -> TrainingLoss | None:
    """Return the optimum's cost, which a converged fit without a link or a penalty attains."""
    model = saved.model
    if not model or model.is_penalised or saved.status != "converged":
        return None
    if model.scoring_loss.name != "squared":
        return None
    return TrainingLoss(model.uncertainty.ols_half_mse, "training rows")


def _build_range_histograms(saved: SavedModel) -> tuple[Histogram | None, ...]:
    """Describe each numeric input by its range, so that rows outside it count as drift."""
    models: tuple[LinearModel, ...] = saved.models
    row_count = sum(model.uncertainty.row_count for model in models)
    histograms: list[Histogram | None] = [None] * len(saved.predictor.inputs)
    first_index = len(histograms) - len(models[0].inputs)
    for j, model_input in enumerate(models[0].inputs):
        if not (model_input.encoding or model_input.levels):
            low = min(float(model.input_ranges[j].low) for model in models)
            high = max(float(model.input_ranges[j].high) for model in models)
            histograms[first_index + j] = build_range_histogram(low, high, row_count)
    return tuple(histograms)
