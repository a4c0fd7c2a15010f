"""A sweep's stored record, and the MLflow links in its summary files."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slopelab.storage import atomic
from slopelab.storage.csv_text import format_csv
from slopelab.storage.provenance import GitState

SWEEP_FILE = "sweep.json"
RANKING_FILE = "ranking.csv"
MODEL_TABLE_FILE = "models.csv"
REPORT_FILE = "report.html"
SUMMARY_FILES = RANKING_FILE, MODEL_TABLE_FILE, REPORT_FILE
MODEL_TABLE_HEADER = "coefficient", "statistic"  # the first columns of models.csv
# The other columns of ranking.csv that any release writes, apart from the swept settings.
RESULT_COLUMNS = (
    *("rank", "status", "steps", "distance", "within_noise", "difference", "margin"),
    *("backtest_mae", "train_cost", "validation_cost", "train_loss", "validation_loss"),
)
LINK_COLUMNS = "run_id", "run", "folder"  # the last columns of ranking.csv
# An MLflow experiment's URL, or a run ID.
MLFLOW_REFERENCE_PATTERN = re.compile(
    r'(?P<url>https?://[^"#\s]*#/experiments/\w+)|\b[0-9a-f]{32}\b'
)


@dataclass(frozen=True)
class SweepRecord:
    """The content of sweep.json: a sweep's provenance and the ranking of its trials."""

    key: str  # a hash of its trials and its winner
    name: str
    command: str
    git: GitState
    user: str | None
    trial_identities: list[str]  # best first
    has_winner: bool
    description: str = ""  # Markdown that names the winner and the trials within noise of it
    ranks_within_noise: tuple[int, ...] = ()  # 1-based, including the winner's


def update_run_links(directory: Path, runs: Sequence[tuple[str, str]], experiment_url: str) -> None:
    """Rewrite the MLflow references in the summary files. `runs` are (ID, URL), best first."""
    ranking_path, report_path = directory / RANKING_FILE, directory / REPORT_FILE
    if not ranking_path.exists():
        return
    with ranking_path.open(encoding="utf-8", errors="replace", newline="") as file:
        table = list(csv.reader(file))
    has_expected_shape = len(table) == len(runs) + 1 and len({len(row) for row in table}) == 1
    if not has_expected_shape or tuple(table[0][-3:]) != LINK_COLUMNS:
        return  # the user has edited the file
    header, *rows = table
    if all(tuple(row[-3:-1]) == run for row, run in zip(rows, runs, strict=True)):
        return

    new_run_ids = {}
    for row, (run_id, run_url) in zip(rows, runs, strict=True):
        new_run_ids[row[-3]] = run_id
        row[-3:-1] = run_id, run_url

    def replace_reference(match: re.Match[str]) -> str:
        return experiment_url if match["url"] else new_run_ids.get(match[0], match[0])

    if report_path.exists():
        html = report_path.read_text(encoding="utf-8")
        atomic.write_file(report_path, MLFLOW_REFERENCE_PATTERN.sub(replace_reference, html))
    atomic.write_file(ranking_path, format_csv([header, *rows]))
