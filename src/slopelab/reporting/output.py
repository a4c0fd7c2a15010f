"""The report and the terminal summary of a finished run."""

import os

from slopelab.data.progress import track_disk_reads
from slopelab.experiment import Run
from slopelab.reporting.text import terminal
from slopelab.storage.run_directory import RunDirectory


def render_run_report(directory: RunDirectory, run: Run, command: str) -> None:
    """Write report.html and the figures. `command` is the command that reproduces the run."""
    from slopelab.reporting.html.run_report import write_report

    with track_disk_reads():
        write_report(directory, run, command)


def print_run_summary(directory: RunDirectory, run: Run) -> None:
    """Print the summary of `run`, with the paths of the files that exist in `directory`."""
    paths = {"model": directory.model_file, "report": directory.report_file}
    if run.settings.forecast.horizon:
        paths["forecasts"] = directory.forecast_file
    links = [(label, os.path.relpath(path)) for label, path in paths.items() if path.exists()]
    if run.settings.forecast.horizon and run.predictor:
        links.append(("", "The saved model is the forecaster."))
    terminal.print_result(terminal.format_run_summary(run, links))
