"""Terminal output. Results go to standard output, and log messages to standard error."""

import json
import re
import sys
from collections.abc import Sequence

from slopelab.experiment import GroupedRun, Run
from slopelab.experiment.group_slopes import compare_group_slopes
from slopelab.forecasting.diagnostics import diagnose_backtest
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.text import group_slopes, interpretation, run_summary
from slopelab.reporting.text.coefficients import format_coefficient_rows
from slopelab.reporting.text.convergence import explain_training
from slopelab.reporting.text.diagnostics import Interface, format_diagnostics
from slopelab.reporting.text.notes import group_notes
from slopelab.reporting.text.redaction import redact_secrets
from slopelab.reporting.text.run_summary import LabelledLine

MAX_PRINTED_ROWS = 60
# Replaced with spaces, so that a column name cannot inject terminal escape sequences.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def log_message(message: str) -> None:
    """Print to standard error, without secrets or control characters."""
    print(CONTROL_CHARACTERS.sub(" ", redact_secrets(message)), file=sys.stderr)


def print_result(text: str) -> None:
    """Print to standard output, without control characters."""
    print(CONTROL_CHARACTERS.sub(" ", text))


def print_json(document: bytes) -> None:
    """Print UTF-8 JSON with non-ASCII characters escaped, so stdout's encoding cannot alter it."""
    print(re.sub(r"[^\x00-\x7f]+", lambda match: json.dumps(match[0])[1:-1], document.decode()))


def format_run_summary(
    run: Run, links: Sequence[LabelledLine] = (), interface: Interface = "cli"
) -> str:
    """Return the summary of `run`. `links` are pairs of a label and a path."""
    record, metrics = run.training_record, run.metrics
    if isinstance(run, GroupedRun) and metrics.groups:
        fit_lines, table_lines = _format_group_fits(run)
    elif run.model and metrics.theta:
        fit_lines, table_lines = _format_single_fit(run, run.model)
    else:
        fit_lines, table_lines = [], []
    labelled_lines = [
        ("status", explain_training(record)),
        *fit_lines,
        *run_summary.format_key_metrics(run),
        *run_summary.format_point_forecasts(metrics),
        *links,
    ]
    warnings = diagnose_backtest(run.forecast) if metrics.backtest and run.forecast else []
    notes = [note for note in run_summary.collect_run_notes(metrics) if note not in warnings]
    return "\n".join(
        [
            *(f"Warning: {warning}" for warning in format_diagnostics(warnings, interface)),
            run_summary.format_title(record.metadata),
            *(f"  {label:<11} {text}" for label, text in labelled_lines),
            *(f"    {line}" for line in table_lines),
            *(f"  * {note.text}" for note in group_notes(notes, interface)),
        ]
    )


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as lines of left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def _format_single_fit(run: Run, model: LinearModel) -> tuple[list[LabelledLine], list[str]]:
    """Return the equation and the effects, and the lines of the coefficient table."""
    metrics, transform = run.metrics, model.response_transform
    fit_lines = [
        ("fit", run_summary.format_equation(run.training_record, metrics.theta or [], model)),
        ("in words", interpretation.describe_leading_effect(run)),
        *(("", effect) for effect in interpretation.describe_other_effects(run)),
    ]
    header = ["coefficient", *run_summary.COEFFICIENT_HEADER, "meaning"]
    table = [header, *(cells for _, cells in format_coefficient_rows(model, metrics))]
    if transform.is_identity:  # a coefficient in y's units needs no "meaning" column
        table = [row[:-1] for row in table]
    return fit_lines, [
        *_format_truncated_table(table),
        run_summary.format_coefficient_footer(run),
    ]


def _format_group_fits(run: GroupedRun) -> tuple[list[LabelledLine], list[str]]:
    """Return the lines on the groups' slopes, and their table, sorted by the leading slope."""
    group_column = run.training_record.metadata.role_columns["by"]
    group_count = len(run.metrics.groups or [])
    comparisons = group_slopes.label_group_slopes(compare_group_slopes(run))
    leading = comparisons[0]
    fit_lines = [
        ("fit", f"one for each {group_column}, {group_count:,} in all; the slowest is above"),
        ("in words", group_slopes.describe_extreme_slopes(run, leading)),
    ]
    header, *rows = group_slopes.iter_group_table_rows(run, comparisons)
    sorted_rows = [rows[index] for index in leading.table_order]
    table_lines = _format_truncated_table([header, *sorted_rows])
    return fit_lines, [*table_lines, group_slopes.describe_slope_significance(run, leading)]


def _format_truncated_table(table: list[list[str]]) -> list[str]:
    """Return the lines of the header and the first rows, and a count of the omitted rows."""
    lines = format_table(table[: MAX_PRINTED_ROWS + 1]).split("\n")
    omitted_count = len(table) - 1 - MAX_PRINTED_ROWS
    if omitted_count > 0:
        lines.append(f"… and {omitted_count:,} more, in the report and in metrics.json")
    return lines
