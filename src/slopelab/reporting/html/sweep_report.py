"""The HTML report of a sweep."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slopelab.descent.trace import History
from slopelab.reporting.html.page import write_page
from slopelab.reporting.html.tables import HtmlTable, Hyperlink
from slopelab.reporting.plots.score_charts import build_score_charts
from slopelab.reporting.plots.sweep_charts import (
    PlottedTrial,
    build_cost_curves_chart,
    build_iterations_chart,
    build_status_chart,
)
from slopelab.storage.sweeps import MODEL_TABLE_FILE

__all__ = ["PlottedTrial", "write_sweep_report"]


def write_sweep_report(
    path: Path,
    trials: Sequence[PlottedTrial],
    curves: Sequence[tuple[PlottedTrial, History]],
    ranking: Sequence[Sequence[str]],
    *,
    metric_name: str = "cost",
    links: Sequence[tuple[str | None, str | None, str]] = (),
    sweep_url: str | None = None,
    varies_model: bool = True,
    varies_descent: bool = True,
    model_rows: Sequence[Sequence[str]] = (),
    model_caption: str = "",
    model_legend: Sequence[str] = (),
    noise_sentences: Sequence[str] = (),
    **context: Any,
) -> None:
    """Write a sweep's report to `path`.

    Parameters
    ----------
    trials, curves : sequence
        The trials, and the histories of all or a sample of them, in rank order.
    ranking : sequence of sequence of str
        A header row, followed by one row per trial.
    links : sequence of tuple
        Each trial's MLflow run ID, MLflow URL, and directory relative to `path`.
    sweep_url : str, optional
        URL of the sweep in MLflow.
    varies_model, varies_descent : bool
        Whether a swept setting changes the converged model, and whether one changes only the
        descent. The sections on what was varied come first.
    model_rows : sequence of sequence of str
        The models side by side, starting with a header row. `model_caption` describes them, and
        `model_legend` names them if the header does not.
    noise_sentences : sequence of str
        The sentences on the trials within noise of the winner.
    **context
        The other variables of sweep.html: `title`, `headline`, `notes`, `params_entry`,
        `command` and `data_hash`.
    """
    headers = list(ranking[0])
    rows: list[list[str | Hyperlink]] = [list(row) for row in ranking[1:]]
    if links:
        headers += ["run", "files"]
        for row, (run_id, url, directory) in zip(rows, links, strict=True):
            row.append(Hyperlink.from_url(run_id or "", url) or "-")
            row.append(Hyperlink.from_path("directory", directory))
    model_table = None
    if model_rows:
        model_table = HtmlTable(
            "Models side by side", model_rows[0], model_rows[1:], sortable=False
        )
    write_page(
        path,
        "sweep.html",
        score_charts=build_score_charts(trials, metric_name),
        status_chart=build_status_chart(trials) if varies_descent else None,
        iterations_chart=build_iterations_chart(trials) if varies_descent else None,
        cost_chart=build_cost_curves_chart(curves, len(rows)),
        ranking=HtmlTable("Ranking", headers, rows),
        sweep_link=Hyperlink.from_url("Open the sweep in MLflow", sweep_url),
        varies_model=varies_model,
        varies_descent=varies_descent,
        has_backtest=any(trial.backtest_mae is not None for trial in trials),
        model_table=model_table,
        model_table_file=MODEL_TABLE_FILE,
        model_caption=model_caption,
        model_legend=model_legend,
        noise_sentences=noise_sentences,
        **context,
    )
