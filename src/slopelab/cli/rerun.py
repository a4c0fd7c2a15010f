"""`slopelab rerun`: repeat a run from its MLflow record, regardless of the current conf/."""

import math
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopelab import experiment
from slopelab.config.forecast_config import ForecastConfig
from slopelab.config.load_context import build_load_context
from slopelab.config.plugins import import_trusted_plugins
from slopelab.config.run_config import RunConfig, parse_config
from slopelab.data.dataset import Dataset
from slopelab.data.progress import track_descent_progress
from slopelab.errors import SlopelabError
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.forecasts import evaluate_forecast, prepare_forecast
from slopelab.reporting.text import terminal
from slopelab.reporting.text.forecasts import format_forecast_summary
from slopelab.reporting.text.numbers import format_number
from slopelab.settings.components import TARGET_KEY
from slopelab.storage import documents
from slopelab.storage.project import find_project_root, get_workspace_root
from slopelab.tracking.entities import collect_final_metrics, collect_scores
from slopelab.tracking.recorded_runs import RecordedRun, read_recorded_run
from slopelab.tracking.store import open_existing_store

RELATIVE_TOLERANCE = 1e-9
# Relative to the scale of y. Rounding differs between machines, which affects metrics near 0.
ABSOLUTE_TOLERANCE = 1e-12


class Repetition(NamedTuple):
    """The results of a repeated run. `values` are keyed by MLflow's metric names."""

    metrics: Metrics
    values: dict[str, float]
    status: str | None
    y_standard_deviation: float
    summary: str


def run_command(args: Namespace) -> int:
    """Repeat the run `args.run_id`, and fail unless its data and metrics match the record."""
    recorded = read_recorded_run(open_existing_store(get_workspace_root()), args.run_id)
    dataset, repeat = _prepare_repetition(recorded)
    result = {"run_id": args.run_id, "data_matches": dataset.metadata.hash == recorded.data_hash}
    if not result["data_matches"]:
        if args.json:
            terminal.print_json(documents.to_json(result | {"matches": False}))
        raise SlopelabError(
            f"The data of {recorded.name} has changed: its hash was {recorded.data_hash[:12]}, and "
            f"{dataset.metadata.title} now has {dataset.metadata.hash[:12]}. Restore the old data."
        )
    repetition = repeat(dataset)
    metrics = repetition.values
    # At the optimum, `distance` is only rounding error.
    pairs = {
        key: (recorded_value, metrics[key])
        for key, recorded_value in recorded.metrics.items()
        if key in metrics and key != "distance"
    }
    differences = _find_differences(pairs, repetition.y_standard_deviation)
    is_match = not differences and repetition.status == recorded.status
    if args.json:
        result |= {"matches": is_match, "differences": differences}
        terminal.print_json(documents.to_json(documents.to_document(repetition.metrics) | result))
    else:
        terminal.print_result(repetition.summary)
        if is_match:
            terminal.print_result(
                f"The data and all {len(pairs)} numbers match the record of {recorded.name}."
            )
        else:
            terminal.print_result(_format_differences(differences))
    if not is_match:
        raise SlopelabError(
            f"The data matches, but the numbers differ from the record of {recorded.name}. "
            "slopelab or a plug-in has changed since; the run's tags name its commit."
        )
    return 0


def _prepare_repetition(recorded: RecordedRun) -> tuple[Dataset, Callable[[Dataset], Repetition]]:
    """Return the run's dataset as it is now, and the function that repeats the run on it."""
    if recorded.kind == "forecast":
        forecast_config = ForecastConfig.parse(recorded.config)
        dataset = forecast_config.read_dataset(find_project_root())
        return dataset, partial(_repeat_forecast, forecast_config)
    config = _parse_recorded_config(recorded.config)
    return config.source.load(build_load_context(config)), partial(_repeat_run, config)


def _repeat_run(config: RunConfig, dataset: Dataset) -> Repetition:
    with track_descent_progress(config.settings.descent.stop.max_iterations) as progress:
        run = experiment.run_experiment(dataset, config.settings, progress)
    return Repetition(
        run.metrics,
        collect_final_metrics(run.training_record, run.metrics),
        run.trace.status,
        run.design.axes.y_standard_deviation,
        terminal.format_run_summary(run),
    )


def _repeat_forecast(config: ForecastConfig, dataset: Dataset) -> Repetition:
    forecast = prepare_forecast(dataset, config.settings)
    metrics = evaluate_forecast(forecast)
    summary = format_forecast_summary(forecast, (), ())
    return Repetition(
        metrics, collect_scores(metrics), None, float(np.nanstd(forecast.rows.y)), summary
    )


def _parse_recorded_config(values: dict[str, Any]) -> RunConfig:
    """Parse an untrusted config, importing only plug-ins that this project declares."""
    nodes = [value for value in values.values() if isinstance(value, dict)]
    import_trusted_plugins(str(node[TARGET_KEY]) for node in nodes if TARGET_KEY in node)
    return parse_config(values, {})


def _find_differences(
    pairs: dict[str, tuple[float, float]], y_standard_deviation: float
) -> dict[str, dict[str, float]]:
    """Return the (recorded, current) `pairs` that differ by more than rounding error."""
    # Errors are in y's units and costs in their square, whereas θ has no known scale.
    y_tolerance = ABSOLUTE_TOLERANCE * max(y_standard_deviation, y_standard_deviation**2)
    differences = {}
    for key, (recorded, current) in pairs.items():
        tolerance = 0.0 if key.startswith("theta") else y_tolerance
        if not math.isclose(recorded, current, rel_tol=RELATIVE_TOLERANCE, abs_tol=tolerance):
            differences[key] = {"recorded": recorded, "now": current}
    return differences


def _format_differences(differences: dict[str, dict[str, float]]) -> str:
    rows = [
        [key, format_number(values["recorded"], 12), format_number(values["now"], 12)]
        for key, values in differences.items()
    ]
    return terminal.format_table([["", "recorded", "now"], *rows])
