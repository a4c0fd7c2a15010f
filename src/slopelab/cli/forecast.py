"""`slopelab forecast`: forecast the time series in a file, with a backtest and a report."""

import os
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slopelab.cli.parser import get_file_options
from slopelab.config.forecast_config import ForecastConfig
from slopelab.config.run_config import OutputSettings, RunConfig
from slopelab.data.arrays import Array, is_datetime
from slopelab.data.dataset import Dataset
from slopelab.data.date_formatting import format_times
from slopelab.data.progress import track_progress
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.diagnostics import diagnose_series
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.forecasts import evaluate_forecast, prepare_forecast
from slopelab.experiment.settings import ExperimentSettings
from slopelab.experiment.training_summary import build_forecast_summary
from slopelab.forecasting.dataset_forecast import DatasetForecast, build_forecast_header
from slopelab.forecasting.diagnostics import (
    diagnose_backtest,
    diagnose_failures,
)
from slopelab.forecasting.series import validate_forecast_request
from slopelab.reporting.text import terminal
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.reporting.text.forecasts import (
    build_effect_records,
    describe_series_profile,
    format_failures,
    format_forecast_summary,
)
from slopelab.reporting.text.notes import group_notes
from slopelab.settings.validation import parse_settings
from slopelab.storage import documents, predictions
from slopelab.storage.project import find_project_root
from slopelab.storage.provenance import read_git_state
from slopelab.storage.run_directory import RunDirectory
from slopelab.storage.run_paths import allocate_run_path
from slopelab.tracking.session import open_tracker


def run_command(args: Namespace) -> int:
    """Forecast, write the model, the table and the report, print a summary, and log the run."""
    validate_forecast_request(args.horizon, args.level)
    overrides = _parse_overrides(args.overrides)
    output_settings = _parse_output_settings(overrides.get("tracking"))
    custom_directory = overrides.get("hydra.run.dir") or None
    config = ForecastConfig.parse(
        {
            "dataset": {"path": args.file, **get_file_options(args)},
            "horizon": args.horizon,
            "level": args.level,
            "regressors": args.regressor,
            "holidays": args.holidays,
        }
    )
    dataset = config.read_dataset(Path())
    if custom_directory:
        RunDirectory(Path(custom_directory)).check_overwritable(
            dataset.metadata, [Path(args.file)], includes_dataset_file=True
        )
    with open_tracker(RunConfig(config.source, ExperimentSettings(), output_settings, {})) as track:
        forecast, metrics = _compute_forecast(dataset, config, args)
        diagnostics = [*dataset.metadata.collect_diagnostics(), *diagnose_series(forecast)]

        root = find_project_root()
        metadata = config.build_metadata(dataset, read_git_state(root), output_settings.is_tracked)
        suffix = f"forecast-{config.compute_input_hash(dataset)[:8]}"
        directory = RunDirectory(
            allocate_run_path(root, dataset.metadata, suffix, custom_directory)
        )
        if custom_directory:  # it may contain a different run's results
            directory.delete_files()
        directory.save_forecaster(
            dataset.metadata, forecast.model, build_forecast_summary(forecast)
        )
        directory.save_metrics(metrics)
        _write_table_and_report(directory, forecast, diagnostics, metadata.command, args.output)
        documents.save_document(directory.metadata_file, metadata)

        if not args.json:
            _print_summary(directory, forecast, diagnostics, args.output)
        for note in group_notes(diagnose_failures(forecast)):
            terminal.log_message(note.text)
        run_id = None
        try:
            if metadata.is_tracked:
                run_id = track(directory, metadata)
        finally:
            if args.json:
                document = _build_json_result(forecast, diagnostics) | {
                    "report": str(directory.report_file),
                    "model": str(directory.model_file),
                    "run_id": run_id,
                }
                terminal.print_json(documents.to_json(document))
    return 0


def _parse_overrides(overrides: list[str]) -> dict[str, str]:
    """Return the value of each KEY=VALUE argument, by key."""
    for override in overrides:
        if not override.startswith(("tracking=", "hydra.run.dir=")):
            raise SlopelabError(
                f"Expected one file, and at most tracking=none and hydra.run.dir=DIRECTORY; got "
                f"{override}. See `slopelab forecast --help`."
            )
    return dict(override.partition("=")[::2] for override in overrides)


def _parse_output_settings(tracking: str | None) -> OutputSettings:
    """Parse the command line's `tracking` or, if it is None, that of the project's conf/."""
    if tracking is not None:
        return parse_settings(OutputSettings, {"tracking": tracking})
    from slopelab.config.composer import open_composer
    from slopelab.config.search_path import ConfigSearchPath

    with open_composer(ConfigSearchPath(find_project_root())) as composer:
        tracking = composer.compose_values({}).get("tracking", OutputSettings().tracking)
    return parse_settings(OutputSettings, {"tracking": tracking})


def _compute_forecast(
    dataset: Dataset, config: ForecastConfig, args: Namespace
) -> tuple[DatasetForecast, Metrics]:
    """Validate `args.output`, then forecast and backtest each series under one progress bar."""
    series_count = max(len(dataset.metadata.group_labels), 1)
    with track_progress("forecasting", 2 * series_count, "series") as advance:
        forecast = prepare_forecast(dataset, config.settings, advance)
        if args.output:
            header = build_forecast_header(dataset.metadata.group_keys, forecast.time_column)
            predictions.check_destination(args.output, header, args.force, [Path(args.file)])
        return forecast, evaluate_forecast(forecast)


def _write_table_and_report(
    directory: RunDirectory,
    forecast: DatasetForecast,
    diagnostics: list[Diagnostic],
    command: str,
    output_path: Path | None,
) -> None:
    from slopelab.reporting.html.forecast_report import write_forecast_report

    table_path = directory.forecast_file
    predictions.write_forecast_csv(table_path, forecast)
    if output_path:
        predictions.write_forecast_csv(output_path, forecast)
        if not predictions.is_standard_output(output_path):
            table_path = output_path
    write_forecast_report(directory.report_file, forecast, diagnostics, command, table_path)


def _print_summary(
    directory: RunDirectory,
    forecast: DatasetForecast,
    diagnostics: list[Diagnostic],
    output_path: Path | None,
) -> None:
    table_path = output_path or directory.forecast_file
    paths = {"table": table_path, "model": directory.model_file, "report": directory.report_file}
    links = [(label, os.path.relpath(path)) for label, path in paths.items()]
    is_table_on_stdout = predictions.is_standard_output(table_path)
    print_text = terminal.log_message if is_table_on_stdout else terminal.print_result
    print_text(format_forecast_summary(forecast, diagnostics, links))


def _build_json_result(forecast: DatasetForecast, diagnostics: list[Diagnostic]) -> dict[str, Any]:
    columns = forecast.build_columns()
    rows = zip(*(_to_json_values(column) for column in columns.values()), strict=True)
    backtest = asdict(forecast.compute_backtest_scores())
    if forecast.group_column:
        backtest["groups"] = [
            {"group": forecast.get_group_label(code)}
            | asdict(forecast.compute_backtest_scores(code))
            for code in forecast.forecasts.profiles
        ]
    warnings = diagnose_backtest(forecast)
    failures = format_failures(forecast)
    return {
        "warnings": format_diagnostics(warnings),
        "forecasts": [dict(zip(columns, row, strict=True)) for row in rows],
        "backtest": backtest,
        "level": forecast.level,
        "found": describe_series_profile(forecast),
        "effects": build_effect_records(forecast),
        "failed": [{"group": label, "reason": reason} for label, reason in failures.items()],
        "notes": format_diagnostics(diagnostics),
        "diagnostics": [*warnings, *diagnostics, *diagnose_failures(forecast)],
    }


def _to_json_values(column: Array) -> list[Any]:
    return format_times(column) if is_datetime(column) else column.tolist()
