"""The training step: penalty selection, feature scaling and the descent."""

from dataclasses import dataclass, fields, replace
from typing import Any

from slopelab.data.arrays import Array
from slopelab.descent.initialization import (
    check_feature_count,
    make_initial_theta,
    make_objective,
    select_auto_scaling,
)
from slopelab.descent.loop import StepCallback, run_descent
from slopelab.descent.objective import Objective
from slopelab.descent.settings import DescentSettings
from slopelab.descent.trace import Trace
from slopelab.evaluation.penalty_path import PenaltyPath
from slopelab.experiment.elimination import (
    build_level_objective,
    run_level_descent,
    select_prepared_data,
)
from slopelab.experiment.incidental_bias import check_dense_fit_bias
from slopelab.experiment.prepared_data import PreparedData
from slopelab.experiment.settings import ExperimentSettings
from slopelab.experiment.training_record import TrainingRecord
from slopelab.experiment.validation import search_penalty_path
from slopelab.features.design import Design
from slopelab.features.within_design import WithinDesign

MAX_RECORDED_STEPS = 320


@dataclass(frozen=True)
class TrainedRun:
    """A finished descent, with its inputs.

    Attributes
    ----------
    settings : ExperimentSettings
        The requested settings.
    descent_settings : DescentSettings
        `settings.descent`, with the selected value in place of `penalty.strength="auto"`.
    penalty_path : PenaltyPath or None
        The cross-validated path on which that value was selected.
    design : Design
        `prepared_data.design`, with the scaling that the descent used.
    max_recorded_steps : int
        The maximum number of steps of `trace` in the training record.
    """

    prepared_data: PreparedData
    settings: ExperimentSettings
    descent_settings: DescentSettings
    penalty_path: PenaltyPath | None
    design: Design
    objective: Objective
    trace: Trace
    max_recorded_steps: int

    @property
    def scaled_theta(self) -> Array:
        """The last iterate, in the coordinates of the scaled features."""
        return self.trace.history.scaled_thetas[..., -1, :]

    def get_training_fields(self) -> dict[str, Any]:
        """Return the fields of `TrainedRun` by name, for constructing a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(TrainedRun)}


def train_single_run(
    data: PreparedData,
    settings: ExperimentSettings,
    progress: StepCallback | None,
    max_recorded_steps: int,
) -> TrainedRun:
    """Validate the settings against the data, and run one descent on all the training rows."""
    data = select_prepared_data(data, settings)
    loss, design, rows = settings.descent.loss, data.design, data.transformed_train
    loss.check(data.split.train)
    check_feature_count(design, settings.descent)
    data.response_transform.compose_with_link(loss.link)  # raises if both are nonlinear
    descent, path = _select_penalty(data, settings.descent)
    descent.check_memory(len(rows), len(design.feature_map.feature_names) + 1)
    if isinstance(design, WithinDesign):
        objective = build_level_objective(data, descent)
        design, trace = objective.design, run_level_descent(objective, descent, progress)
        return TrainedRun(
            data, settings, descent, path, design, objective, trace, max_recorded_steps
        )
    check_dense_fit_bias(data, descent)
    if settings.features.scaling == "auto":
        design = select_auto_scaling(design, descent)
    objective = make_objective(rows, design, descent)
    trace = run_descent(objective, make_initial_theta(design, descent), descent, progress)
    return TrainedRun(data, settings, descent, path, design, objective, trace, max_recorded_steps)


def restore_trained_run(
    data: PreparedData, settings: ExperimentSettings, record: TrainingRecord
) -> TrainedRun:
    """Rebuild a trained run from its stored `record`, without repeating the descent."""
    data = select_prepared_data(data, settings)
    descent, path = _select_penalty(data, settings.descent)
    design = replace(data.design, scaling=record.scaling)
    if isinstance(design, WithinDesign):
        objective = build_level_objective(data, descent)
        design = objective.design = replace(objective.design, scaling=record.scaling)
    else:
        objective = make_objective(data.transformed_train, design, descent)
    return TrainedRun(
        data, settings, descent, path, design, objective, record.trace, MAX_RECORDED_STEPS
    )


def build_training_record(run: TrainedRun) -> TrainingRecord:
    """Build the storable record of the descent, with its history subsampled."""
    history = run.trace.history.subsample_steps(run.max_recorded_steps)
    return TrainingRecord(
        run.prepared_data.dataset.metadata,
        run.settings.to_training_config(),
        run.design.feature_map,
        run.design.scaling,
        replace(run.trace, history=history),
    )


def _select_penalty(
    data: PreparedData, settings: DescentSettings
) -> tuple[DescentSettings, PenaltyPath | None]:
    path = search_penalty_path(data, settings)
    if path is None:
        return settings, None
    return replace(settings, penalty=path.penalty), path
