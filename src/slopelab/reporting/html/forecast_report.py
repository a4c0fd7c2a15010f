"""The HTML report of `slopelab forecast`, and the forecast section of a run's report."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slopelab.diagnostics import Diagnostic
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.diagnostics import (
    diagnose_assumptions,
    diagnose_backtest,
    diagnose_effects,
    diagnose_failures,
)
from slopelab.reporting.html.group_forecasts import GroupForecastPanel
from slopelab.reporting.html.groups import build_groups_section
from slopelab.reporting.html.page import write_page
from slopelab.reporting.html.tables import Hyperlink
from slopelab.reporting.plots.forecast_charts import build_component_charts
from slopelab.reporting.text.diagnostics import format_diagnostic, format_diagnostics
from slopelab.reporting.text.forecasts import (
    describe_series_profile,
    format_forecast_headline,
    rank_groups_by_forecast,
)
from slopelab.reporting.text.run_summary import describe_backtest_scores


def write_forecast_report(
    path: Path,
    forecast: DatasetForecast,
    notes: Sequence[Diagnostic],
    command: str,
    table_path: Path | None,
) -> None:
    """Write the report to `path`. It links to `table_path`, the file of forecast values."""
    metadata = forecast.metadata
    section = build_forecast_section(forecast, path, table_path)
    notes = [note for note in notes if format_diagnostic(note) not in section["caveats"]]
    panels = [GroupForecastPanel(forecast, {})]
    write_page(
        path,
        "forecast.html",
        title=f"Forecast of {metadata.target_name}, from {metadata.title}",
        forecast=section,
        groups=build_groups_section(metadata, panels, rank_groups_by_forecast(forecast)),
        notes=[*notes, *diagnose_failures(forecast)],
        command=command,
        data_hash=metadata.hash,
    )


def build_forecast_section(
    forecast: DatasetForecast, page_path: Path, table_path: Path | None
) -> dict[str, Any]:
    """Return the `forecast` variable of the macros in groups.html."""
    scores = forecast.compute_backtest_scores()
    group_codes = list(forecast.forecasts.profiles)
    component_charts = []
    if len(group_codes) == 1:
        (code,) = group_codes
        component_charts = build_component_charts(forecast, code, forecast.decompose_group(code))
    file_link = None
    if table_path:
        file_link = Hyperlink.from_path(
            table_path.name, os.path.relpath(table_path, page_path.parent)
        )
    return {
        "headline": format_forecast_headline(forecast),
        "warnings": format_diagnostics(diagnose_backtest(forecast)),
        "caveats": format_diagnostics(diagnose_assumptions(forecast)),
        "backtest_summary": describe_backtest_scores(scores, forecast.level),
        "has_backtest": scores.mae is not None,
        "is_grouped": bool(forecast.group_column),
        "failure_count": len(forecast.failures),
        "profile_summary": describe_series_profile(forecast),
        "effects": format_diagnostics(diagnose_effects(forecast)),
        "component_charts": component_charts,
        "file_link": file_link,
        "chart_data": {
            "xLabel": forecast.time_column,
            "yLabel": forecast.metadata.target_name,
            "levelPercent": f"{100 * forecast.level:g}",
            "isYearIndex": forecast.is_year_index,
            "holidays": _list_holidays(forecast),
        },
    }


def _list_holidays(forecast: DatasetForecast) -> dict[str, list[str]]:
    """Return the names of the holidays in the forecast's years, by ISO date."""
    names_by_day = defaultdict(list)
    if calendar := forecast.exogenous.holidays:
        days, names = calendar.list_holidays(np.sort(forecast.forecasts.dates))
        for day, name in zip(days, names.tolist(), strict=True):
            names_by_day[str(day)].append(name)
    return names_by_day
