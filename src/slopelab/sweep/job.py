"""The computation of one trial. It uses neither the disk nor MLflow, so it can run anywhere."""

from dataclasses import dataclass

from slopelab import experiment
from slopelab.errors import SlopelabError
from slopelab.evaluation.metrics import Metrics
from slopelab.evaluation.training_summary import TrainingSummary
from slopelab.experiment.settings import ExperimentSettings
from slopelab.experiment.training_record import TrainingRecord
from slopelab.experiment.training_summary import build_training_summary
from slopelab.models.protocol import Model

# Lower than for a single run, since logging the steps takes most of a sweep's time.
MAX_RECORDED_STEPS = 100


@dataclass(frozen=True)
class Job:
    """The picklable input of one trial."""

    prepared_data: experiment.PreparedData
    settings: ExperimentSettings


@dataclass(frozen=True)
class JobResult:
    """The picklable output of one trial. `model` is None if the descent diverged."""

    training_record: TrainingRecord
    model: Model | None
    metrics: Metrics
    training_summary: TrainingSummary | None


def run_job(job: Job) -> JobResult | str:
    """Train and evaluate. Return an error message on failure, so that other trials continue."""
    try:
        trained_run = experiment.train_model(
            job.prepared_data, job.settings, max_recorded_steps=MAX_RECORDED_STEPS
        )
        run = experiment.evaluate_run(trained_run)
        model = experiment.select_served_model(run, run.predictor)
        summary = build_training_summary(run, model) if model else None
        return JobResult(run.training_record, model, run.metrics, summary)
    except Exception as error:
        return describe_failure(error)


def describe_failure(error: Exception) -> str:
    """Return the message of `error`, prefixed by its type if it is unexpected."""
    return str(error) if isinstance(error, SlopelabError) else f"{type(error).__name__}: {error}"
