"""The DVC stages of one experiment. Each reads its plan and the outputs of earlier stages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from slopelab import experiment
from slopelab.config.run_config import RunConfig, format_reproduction_command
from slopelab.config.run_metadata import build_run_metadata, format_run_suffix
from slopelab.data.dataset import Dataset
from slopelab.data.progress import track_descent_progress
from slopelab.datasets.base import LoadContext
from slopelab.errors import SlopelabError
from slopelab.experiment.training_record import TrainingRecord
from slopelab.experiment.training_summary import build_training_summary
from slopelab.features.design import Design
from slopelab.pipeline.plans import StagePaths
from slopelab.reporting import output
from slopelab.reporting.text import terminal
from slopelab.reporting.text.convergence import explain_training
from slopelab.reporting.text.diagnostics import format_diagnostic
from slopelab.storage import atomic, documents
from slopelab.storage.datasets import load_dataset, save_dataset
from slopelab.storage.models import attach_plugins
from slopelab.storage.overwrite_checks import EMPTY_REPORT
from slopelab.storage.project import get_workspace_root
from slopelab.storage.provenance import RunMetadata, read_git_state
from slopelab.storage.run_directory import EMPTY_FORECAST_CSV, save_evaluation
from slopelab.tracking import TrackingError
from slopelab.tracking.session import open_tracker, track_run

MAX_LISTED_FEATURES = 20


class DivergenceError(SlopelabError):
    """The failure of a `train` stage that diverged and has already written its metrics."""


def run_stage(stage: str, paths: StagePaths) -> None:
    """Run one of `plans.STAGES`. If it fails before evaluation, delete the stale evaluation."""
    stage_functions = {
        "fetch": run_fetch_stage,
        "features": run_features_stage,
        "train": run_train_stage,
        "evaluate": run_evaluate_stage,
    }
    try:
        stage_functions[stage](paths)
    except BaseException as error:
        # DVC will skip `evaluate`, so the previous run's scores would be mistaken for this run's.
        if stage != "evaluate" and not isinstance(error, DivergenceError):
            paths.run_directory.delete_evaluation_files()
        raise


def run_fetch_stage(paths: StagePaths) -> None:
    """Load the dataset from its source, and store it in `paths.raw_directory`."""

    def load_previous_dataset() -> Dataset | None:
        try:
            return load_dataset(paths.raw_directory)
        except OSError, ValueError:
            return None

    config = paths.load_config()
    base_directory = paths.find_root_containing(config.source.local_files())
    context = LoadContext(
        get_workspace_root(),
        base_directory,
        terminal.log_message,
        load_previous_dataset,
        config.settings,
    )
    dataset = config.source.load(context)
    save_dataset(paths.raw_directory, dataset)
    metadata = dataset.metadata
    terminal.print_result(
        f"{metadata.title}: {metadata.row_count:,} rows, hash {metadata.hash[:12]}"
    )
    if metadata.is_simulated_fallback:
        command = _format_refetch_command(paths)
        terminal.print_result(f"Once online, get the real rows with: {command}")


def run_features_stage(paths: StagePaths) -> None:
    """Fit the feature map and the scaling on the training rows, and store the design."""
    dataset = load_dataset(paths.raw_directory)
    design = experiment.prepare_data(dataset, paths.load_config().settings).design
    documents.save_document(paths.features_file, design)
    feature_names = ", ".join(design.feature_map.feature_names[:MAX_LISTED_FEATURES])
    terminal.print_result(f"Features: {feature_names}; scaling {design.scaling.name}")
    for dropped_rows in dataset.metadata.dropped:
        terminal.print_result(format_diagnostic(dropped_rows.to_diagnostic()))


def run_train_stage(paths: StagePaths) -> None:
    """Run the descent, then store and log it. Raise `DivergenceError` if it gives no model."""
    config = paths.load_config()
    prepared_data = _load_prepared_data(paths, config)
    with track_descent_progress(config.settings.descent.stop.max_iterations) as progress:
        run = experiment.train_model(prepared_data, config.settings, progress)
    record = experiment.build_training_record(run)
    predictor = experiment.build_predictor(run)
    served = experiment.select_served_model(run, predictor)
    summary = None
    if served:
        summary = build_training_summary(run, served)
        record = experiment.add_held_out_scores(record, run)
    paths.run_directory.save_training(record, served, summary)
    has_diverged = predictor is None
    if has_diverged:  # DVC will not run `evaluate` after this stage fails
        _write_evaluation(paths, config, experiment.evaluate_run(run))
    if config.output.is_tracked:
        with _warn_on_tracking_error():
            metadata = build_pipeline_metadata(paths, config, record)
            track_run(paths.run_directory, metadata, is_evaluated=has_diverged)
    if has_diverged:
        raise DivergenceError(explain_training(record))
    terminal.print_result(explain_training(record))


def run_evaluate_stage(paths: StagePaths) -> None:
    """Evaluate the stored descent, write the metrics and the report, and log them."""
    config = paths.load_config()
    directory = paths.run_directory
    with _warn_on_tracking_error(), open_tracker(config) as track:
        prepared_data = _load_prepared_data(paths, config)
        run = experiment.resume_run(
            prepared_data, config.settings, directory.load_training_record()
        )
        _write_evaluation(paths, config, run)
        output.print_run_summary(directory, run)
        if run.training_record.metadata.is_simulated_fallback:
            terminal.print_result(f"  * Once online: {_format_refetch_command(paths)}")
        if config.output.is_tracked:
            metadata = build_pipeline_metadata(paths, config, run.training_record)
            track(directory, metadata, ignore_code_hash=True)


def build_pipeline_metadata(
    paths: StagePaths, config: RunConfig, record: TrainingRecord
) -> RunMetadata:
    """Return the run's metadata, named after its params.yaml entry and any DVC experiment."""
    git_state = read_git_state(paths.root)
    metadata = build_run_metadata("pipeline", config, config.settings, record.metadata, git_state)
    fallback_suffix = f" ({record.metadata.name})" if record.metadata.is_simulated_fallback else ""
    name = f"{paths.name}{fallback_suffix}: {format_run_suffix(config, metadata.identity)}"
    dvc_experiment = os.environ.get("DVC_EXP_NAME")
    return replace(
        metadata,
        name=f"{dvc_experiment} · {name}" if dvc_experiment else name,
        command=f"dvc exp apply {dvc_experiment}" if dvc_experiment else "dvc repro",
        entry=paths.name,
        dvc_experiment=dvc_experiment,
    )


@contextmanager
def _warn_on_tracking_error() -> Iterator[None]:
    """Print a `TrackingError` as a warning: DVC would discard a failed stage's work and stop."""
    try:
        yield
    except TrackingError as error:
        terminal.log_message(f"warning: {error}")


def _load_prepared_data(paths: StagePaths, config: RunConfig) -> experiment.PreparedData:
    """Combine the stored outputs of the `fetch` and `features` stages."""
    design = documents.load_document(paths.features_file, Design)
    design = replace(design, feature_map=attach_plugins(design.feature_map, config.list_plugins()))
    return experiment.prepare_data(load_dataset(paths.raw_directory), config.settings, design)


def _write_evaluation(paths: StagePaths, config: RunConfig, run: experiment.Run) -> None:
    """Write the outputs of `evaluate`, with placeholders, since DVC requires all to exist."""
    directory = paths.run_directory
    atomic.write_file(directory.forecast_file, EMPTY_FORECAST_CSV)
    save_evaluation(directory, run)
    directory.save_scores(run.metrics)
    if config.output.report:
        command = format_reproduction_command(config, run.training_record.metadata)
        output.render_run_report(directory, run, command)
    else:
        atomic.write_file(directory.report_file, EMPTY_REPORT)
        directory.figures_directory.mkdir(exist_ok=True)


def _format_refetch_command(paths: StagePaths) -> str:
    return f"dvc repro --force --downstream fetch@{paths.name}"
