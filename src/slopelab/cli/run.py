"""`slopelab run`: one run or a sweep, without DVC."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from slopelab import experiment
from slopelab.cli.parser import get_file_options
from slopelab.cli.run_arguments import (
    prepend_entry_overrides,
    split_overrides,
    validate_mode_overrides,
)
from slopelab.config.composer import ConfigComposer, open_composer, translate_config_errors
from slopelab.config.load_context import build_load_context, list_local_inputs
from slopelab.config.overrides import ParameterGrid, parse_grid
from slopelab.config.run_config import RunConfig
from slopelab.config.run_metadata import build_run_metadata
from slopelab.config.search_path import ConfigSearchPath
from slopelab.data.dataset import Dataset
from slopelab.data.progress import track_descent_progress, track_disk_reads
from slopelab.errors import SlopelabError
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.training_summary import build_training_summary
from slopelab.features.scaling import SCALINGS
from slopelab.reporting import output
from slopelab.reporting.text import terminal
from slopelab.reporting.text.convergence import explain_training
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.storage import documents
from slopelab.storage.project import find_project_root
from slopelab.storage.provenance import read_git_state
from slopelab.storage.run_directory import RunDirectory, build_json_entry, save_evaluation
from slopelab.storage.run_paths import allocate_run_path
from slopelab.tracking.session import open_tracker


def run_command(args: Namespace) -> int:
    """Compose the config, then inspect it, run it or sweep over it."""
    search_path = ConfigSearchPath(find_project_root(), args.config_dir, args.config_name)
    file_options = get_file_options(args)
    if file_options and not args.arguments and args.entry is None:
        raise SlopelabError(f"--{next(iter(file_options))} describes a file. Give the file too.")
    job_overrides, hydra_overrides = split_overrides(args.arguments, file_options)
    if args.resolve and not args.cfg:
        raise SlopelabError("--resolve requires --cfg, as in --cfg job --resolve.")
    with open_composer(search_path, hydra_overrides) as composer:
        glob_options = composer.groups | {"scaling": list(SCALINGS)}
        argument_grid = parse_grid(job_overrides, glob_options)
        if args.entry is not None:
            job_overrides = prepend_entry_overrides(
                composer, args.entry, job_overrides, argument_grid
            )
            argument_grid = parse_grid(job_overrides, glob_options)
        hydra_options = composer.get_hydra_options(argument_grid.first_point)
        if args.cfg or args.info:
            _inspect_config(composer, argument_grid, args)
            return 0
        config_grid = parse_grid(hydra_options.sweep_arguments, glob_options)
        # The command line determines both the order of the keys and their values.
        grid = argument_grid | config_grid | argument_grid
        is_sweep = args.multirun or hydra_options.is_multirun
        validate_mode_overrides(hydra_overrides, is_sweep)
        if not is_sweep:
            _execute_single_run(composer, grid, args.json)
            return 0
        from slopelab.sweep.driver import run_sweep

        command = shlex.join(["slopelab", "run", "-m", *search_path.flags, *job_overrides])
        return run_sweep(composer, grid, command, args.json)


def _inspect_config(composer: ConfigComposer, grid: ParameterGrid, args: Namespace) -> None:
    """Print the output of `--cfg`, or else of `--info`."""
    from slopelab.config.inspection import format_config_yaml, print_hydra_info

    overrides = grid.first_point
    if not args.cfg:
        print_hydra_info(composer, overrides, args.info)
    elif grid.swept_keys:
        raise SlopelabError(f"--cfg shows one run. Set {grid.swept_keys[0]} to one value.")
    else:
        print(format_config_yaml(composer, overrides, args.cfg, args.package, args.resolve), end="")


def _execute_single_run(composer: ConfigComposer, grid: ParameterGrid, as_json: bool) -> None:
    if grid.swept_keys:
        raise SlopelabError(f"{grid.swept_keys[0]} has several values. Add -m to sweep.")
    overrides = grid.first_point
    config = composer.compose_config(overrides)
    if config.output.trials:
        raise SlopelabError("trials is the budget of a search. Add -m, and settings to search.")
    hydra_options = composer.get_hydra_options(overrides)
    with translate_config_errors():
        values = composer.compose_values(overrides)
        custom_directory = hydra_options.get_overridden_value("run.dir", values, overrides)
        run_name = hydra_options.get_overridden_value("job.name", values, overrides)
    dataset = config.source.load(build_load_context(config, config.settings))
    if custom_directory:
        forecast_metadata = dataset.metadata if config.settings.forecast.horizon else None
        directory = RunDirectory(Path(custom_directory))
        directory.check_overwritable(forecast_metadata, list_local_inputs(config))
    with open_tracker(config) as track_run:
        _fit_and_save(config, dataset, custom_directory, run_name, track_run, as_json)


def _fit_and_save(
    config: RunConfig,
    dataset: Dataset,
    custom_directory: str | None,
    run_name: str | None,
    track_run: Callable[..., str],
    as_json: bool,
) -> None:
    """Fit, write the results, and only then log them, so that a tracking error loses nothing."""
    max_iterations = config.settings.descent.stop.max_iterations
    with track_disk_reads(), track_descent_progress(max_iterations) as progress:
        run = experiment.run_experiment(dataset, config.settings, progress)
        record, metrics = run.training_record, run.metrics

    root = find_project_root()
    metadata = build_run_metadata(
        "run", config, run.settings, record.metadata, read_git_state(root), run_name
    )
    path = allocate_run_path(root, record.metadata, metadata.identity[:8], custom_directory)
    directory = RunDirectory(path)
    if custom_directory:  # it may contain a different run's results
        directory.delete_files()
    model = experiment.select_served_model(run, run.predictor)
    directory.save_training(record, model, build_training_summary(run, model) if model else None)
    save_evaluation(directory, run)
    if config.output.report:
        output.render_run_report(directory, run, metadata.command)
    documents.save_document(directory.metadata_file, metadata)

    if not as_json:
        output.print_run_summary(directory, run)
    run_id = None
    try:
        if metadata.is_tracked:
            run_id = track_run(directory, metadata)
    finally:
        if as_json:
            _print_json_result(directory, metrics, run_id)
    if not metrics.has_model:
        raise SlopelabError(explain_training(record))


def _print_json_result(directory: RunDirectory, metrics: Metrics, run_id: str | None) -> None:
    """Print one object, or a list with one per group and the run's own notes on stderr."""
    if not metrics.groups:
        terminal.print_json(documents.to_json(build_json_entry(directory, metrics, run_id)))
        return
    entries = [build_json_entry(directory, group, run_id) for group in metrics.groups]
    terminal.print_json(documents.to_json(entries))
    for note in format_diagnostics(metrics.diagnostics):
        terminal.log_message(note)
