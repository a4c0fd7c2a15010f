"""What a saved model records of its training, for comparison with new rows."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from slopelab.data.dataset import DatasetMetadata
from slopelab.evaluation.drift import Histogram
from slopelab.models.stored_loss import ABSOLUTE_ERROR, StoredLoss

if TYPE_CHECKING:  # loading a model must not import the training code
    from slopelab.evaluation.cross_validation import ValidationResult
    from slopelab.evaluation.metrics import Metrics


@dataclass(frozen=True)
class TrainingLoss:
    """The model's mean loss at training time, and the rows on which it was measured."""

    value: float
    source: Literal["validation", "backtest", "training rows"]


@dataclass(frozen=True)
class TrainingSummary:
    """The training facts that scoring on new rows needs.

    Attributes
    ----------
    histograms : tuple of Histogram or None
        Those of the model's first inputs. A time input has None, since it always moves.
    role_columns : dict of str to str
        The names of the "weights" and "cluster" columns.
    class_labels : tuple of str
        The labels of y = 0 and y = 1. An older model may have only the latter.
    """

    loss: TrainingLoss | None = None
    histograms: tuple[Histogram | None, ...] = ()
    role_columns: dict[str, str] = field(default_factory=dict)
    class_labels: tuple[str, ...] = ()

    @staticmethod
    def from_metadata(
        metadata: DatasetMetadata,
        loss: TrainingLoss | None,
        histograms: tuple[Histogram | None, ...],
    ) -> TrainingSummary:
        """Take the role columns and the class labels from `metadata`."""
        roles = {role: name for role, name in metadata.role_columns.items() if role != "by"}
        return TrainingSummary(loss, histograms, roles, metadata.class_labels)


def select_training_loss(metrics: Metrics, loss: StoredLoss) -> TrainingLoss | None:
    """Return the held-out value of `loss` in `metrics`, or else that on the training rows."""
    if loss == ABSOLUTE_ERROR:
        mae = metrics.backtest.mae if metrics.backtest else None
        return None if mae is None else TrainingLoss(mae, "backtest")
    if metrics.validation and metrics.status == "converged":
        return select_validation_loss(metrics.validation, loss)
    value = metrics.train_cost if loss == StoredLoss() else metrics.train_loss
    return None if value is None else TrainingLoss(value, "training rows")


def select_validation_loss(validation: ValidationResult, loss: StoredLoss) -> TrainingLoss | None:
    """Return the value of `loss`, or None if `validation` measured another, such as a plug-in."""
    if loss == StoredLoss():
        return TrainingLoss(validation.cost, "validation")
    label = validation.loss_baselines.name if validation.loss_baselines else "cost"
    if validation.loss is None or label != loss.label:
        return None
    return TrainingLoss(validation.loss, "validation")
