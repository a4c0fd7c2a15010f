"""The HTML page of `slopelab evaluate`."""

from pathlib import Path

from slopelab.evaluation.drift import MIN_STABILITY_INDEX
from slopelab.evaluation.model_scores import Evaluation
from slopelab.reporting.html.page import write_page
from slopelab.reporting.html.tables import HtmlTable
from slopelab.reporting.plots import evaluation_charts
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.reporting.text.evaluation import (
    describe_results,
    format_evaluation_title,
    format_score_table,
)
from slopelab.reporting.text.numbers import format_number

MAX_TABLE_ROWS = 1000


def write_evaluation_report(path: Path, evaluation: Evaluation, command: str) -> None:
    """Write the verdicts, the scores, the errors by date and by group, and the drift."""
    header, *rows = format_score_table(evaluation)
    write_page(
        path,
        "evaluation.html",
        title=format_evaluation_title(evaluation),
        results=describe_results(evaluation),
        scores=HtmlTable("Scores", header, rows, sortable=False),
        notes=format_diagnostics(evaluation.diagnostics),
        difference_chart=evaluation_charts.build_difference_chart(evaluation),
        time_chart=evaluation_charts.build_time_chart(evaluation),
        group_chart=evaluation_charts.build_group_chart(evaluation),
        group_table=_build_group_table(evaluation),
        drift_table=_build_drift_table(evaluation),
        min_stability_index=MIN_STABILITY_INDEX,
        command=command,
    )


def _build_group_table(evaluation: Evaluation) -> HtmlTable | None:
    breakdown = evaluation.by_group
    if breakdown is None:
        return None
    names = [f"{evaluation.error_name} of {scores.name}" for scores in evaluation.scores]
    rows = [
        [str(label), f"{row_count:,.0f}", *(format_number(error, 4) for error in errors)]
        for label, row_count, errors in zip(
            breakdown.keys[:MAX_TABLE_ROWS], breakdown.row_counts, breakdown.errors.T, strict=False
        )
    ]
    return HtmlTable("Error by group", [breakdown.column_name, "rows", *names], rows)


def _build_drift_table(evaluation: Evaluation) -> HtmlTable | None:
    drifts = [(drift, scores.name) for scores in evaluation.scores for drift in scores.drifts]
    drifts.sort(key=lambda item: (not item[0].has_drifted, -item[0].stability_index))
    rows = [
        [drift.name, "yes" if drift.has_drifted else "no", f"{drift.stability_index:.2f}", name]
        for drift, name in drifts[:MAX_TABLE_ROWS]
    ]
    return HtmlTable("Drift", ["input", "drifted", "PSI", "model"], rows) if rows else None
