"""The summary that a sweep prints."""

import os

from slopelab.reporting.text import terminal
from slopelab.reporting.text.notes import group_notes
from slopelab.reporting.text.run_summary import format_title
from slopelab.storage.project import get_workspace_root, is_port_free, read_ui_port
from slopelab.storage.sweeps import SUMMARY_FILES
from slopelab.sweep.leaderboard import Leaderboard
from slopelab.sweep.output import SweepOutput

MAX_PRINTED_ROWS = 40


def print_ranking(leaderboard: Leaderboard) -> None:
    """Print the ranking, the winner, the trials within noise of it, and the diagnostics."""
    header, *rows = leaderboard.format_text_table()
    lines = [
        format_title(leaderboard.trial_group.dataset.metadata),
        terminal.format_table([header, *rows[:MAX_PRINTED_ROWS]]),
    ]
    if len(rows) > MAX_PRINTED_ROWS:
        lines.append(f"… and {len(rows) - MAX_PRINTED_ROWS:,} more, in ranking.csv")
    lines += ["", leaderboard.describe_winner(), *leaderboard.describe_noise()]
    lines += [f"* {note.text}" for note in group_notes(leaderboard.collect_diagnostics())]
    if entry := leaderboard.format_params_entry():
        lines += ["To adopt it, add this under experiments in params.yaml:", entry]
    terminal.print_result("\n".join([*lines, ""]))


def print_locations(sweep_output: SweepOutput, url: str | None) -> None:
    """Print a label and a path, command or URL for each of the sweep's results."""
    paths = [sweep_output.directory / name for name in SUMMARY_FILES]
    locations = [[path.stem, os.path.relpath(path)] for path in paths if path.exists()]
    if winner := sweep_output.leaderboard.winner:
        locations.append(["winner", os.path.relpath(winner.directory.path)])
        if winner.run_id:
            locations.append(["register", f"slopelab register {winner.run_id} NAME@champion"])
    if url:
        is_ui_stopped = (
            "//127.0.0.1:" in url
            and is_port_free(read_ui_port(get_workspace_root()))
            and "MLFLOW_TRACKING_URI" not in os.environ
        )
        locations.append(["MLflow", f"{url} (start `slopelab ui` first)" if is_ui_stopped else url])
    terminal.print_result(terminal.format_table(locations))
