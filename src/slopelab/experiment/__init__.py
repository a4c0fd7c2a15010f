"""The orchestrator: the steps of an experiment, as functions that return immutable values.

    prepare_data(dataset, settings)       → PreparedData
    train_model(prepared_data, settings)  → TrainedRun
    build_predictor(trained_run)          → LinearModel or GroupedModel
    evaluate_run(trained_run, predictor)  → Run
    select_served_model(run, predictor)   → Model

The DVC stages, `slopelab run`, sweeps and the Python API all call these functions.
"""

from dataclasses import replace

from slopelab.data.dataset import Dataset
from slopelab.data.split import split_dataset
from slopelab.descent.loop import StepCallback
from slopelab.descent.settings import DescentSettings
from slopelab.evaluation.metrics import get_forecast_input
from slopelab.experiment.forecasts import compute_forecast, select_served_model
from slopelab.experiment.group_training import TrainedGroups, train_groups
from slopelab.experiment.groups import GroupedRun, build_grouped_model, evaluate_groups
from slopelab.experiment.held_out import add_held_out_scores, restore_held_out_scores
from slopelab.experiment.model_building import build_linear_model
from slopelab.experiment.prepared_data import (
    PreparedData,
    check_features_vary,
    compute_input_ranges,
    diagnose_data,
    prepare_split,
)
from slopelab.experiment.runs import Run, evaluate_single_run
from slopelab.experiment.settings import ExperimentSettings
from slopelab.experiment.training import (
    MAX_RECORDED_STEPS,
    TrainedRun,
    build_training_record,
    restore_trained_run,
    train_single_run,
)
from slopelab.experiment.training_record import TrainingRecord
from slopelab.experiment.validation import cross_validate
from slopelab.features.design import Design
from slopelab.models.grouped_model import GroupedModel
from slopelab.models.linear_model import LinearModel

__all__ = [
    "GroupedRun",
    "PreparedData",
    "Run",
    "TrainedGroups",
    "TrainedRun",
    "add_held_out_scores",
    "build_predictor",
    "build_training_record",
    "evaluate_run",
    "populate_cache",
    "prepare_data",
    "resolve_settings",
    "resume_run",
    "run_experiment",
    "select_served_model",
    "train_model",
]


def prepare_data(
    dataset: Dataset,
    settings: ExperimentSettings,
    design: Design | None = None,
    *,
    allow_constant_features: bool = False,
) -> PreparedData:
    """Split the dataset and fit the design, unless an earlier stage has stored `design`.

    `allow_constant_features` accepts training rows in which every feature is constant.
    """
    settings = resolve_settings(settings, dataset)
    split = split_dataset(dataset, settings.features.split)
    prepared_data = prepare_split(dataset, split, settings.features, design)
    if not allow_constant_features:
        check_features_vary(prepared_data.design)
    # An impossible forecast raises its error here, before the descent.
    if settings.forecast.forecast is not None:
        get_forecast_input(split.train, settings.forecast)
    if settings.forecast.horizon:
        compute_forecast(prepared_data, settings.forecast, settings.descent.loss)
    return prepared_data


def populate_cache(prepared_data: PreparedData) -> None:
    """Compute the results that trials share, so that copies sent to workers do not repeat them."""
    if prepared_data.dataset.metadata.group_labels:
        return
    default_settings = DescentSettings()
    diagnose_data(prepared_data, default_settings.loss)
    compute_input_ranges(prepared_data)
    cross_validate(prepared_data, default_settings)


def train_model(
    prepared_data: PreparedData,
    settings: ExperimentSettings,
    progress: StepCallback | None = None,
    max_recorded_steps: int = MAX_RECORDED_STEPS,
) -> TrainedRun:
    """Run the descent, once for each group if the dataset has groups."""
    settings = resolve_settings(settings, prepared_data.dataset)
    if prepared_data.dataset.metadata.group_labels:
        return train_groups(prepared_data, settings, max_recorded_steps)
    return train_single_run(prepared_data, settings, progress, max_recorded_steps)


def build_predictor(run: TrainedRun) -> LinearModel | GroupedModel | None:
    """Build the regression model. Return None if every descent diverged."""
    if isinstance(run, TrainedGroups):
        return build_grouped_model(run)
    return build_linear_model(run)


def evaluate_run(run: TrainedRun, predictor: LinearModel | GroupedModel | None = None) -> Run:
    """Score, cross-validate, diagnose and forecast. `predictor` is built if it is not given."""
    if isinstance(run, TrainedGroups):
        assert not isinstance(predictor, LinearModel)
        return evaluate_groups(run, predictor)
    assert not isinstance(predictor, GroupedModel)
    return evaluate_single_run(run, predictor or build_linear_model(run))


def run_experiment(
    dataset: Dataset, settings: ExperimentSettings, progress: StepCallback | None = None
) -> Run:
    """Run every step, from the dataset to the evaluated run."""
    return evaluate_run(train_model(prepare_data(dataset, settings), settings, progress))


def resume_run(
    prepared_data: PreparedData, settings: ExperimentSettings, record: TrainingRecord
) -> Run:
    """Evaluate the descent in `record`. Groups are retrained, since a record holds only one."""
    if prepared_data.dataset.metadata.group_labels:
        run = train_model(prepared_data, settings)
    else:
        settings = resolve_settings(settings, prepared_data.dataset)
        run = restore_trained_run(prepared_data, settings, record)
    restore_held_out_scores(run, record)
    return evaluate_run(run)


def resolve_settings(settings: ExperimentSettings, dataset: Dataset) -> ExperimentSettings:
    """Replace the feature settings that depend on the dataset with their values."""
    features = settings.features.resolve_for_dataset(dataset)
    return settings if features is settings.features else replace(settings, features=features)
