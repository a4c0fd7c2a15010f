"""A forecast as sentences and as a table, for the terminal, the reports and Python callers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.date_formatting import format_times
from slopelab.diagnostics import Diagnostic
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.diagnostics import diagnose_backtest, diagnose_effect, diagnose_effects
from slopelab.forecasting.group_forecasts import SEASON_NAMES
from slopelab.reporting.text import terminal
from slopelab.reporting.text.diagnostics import Interface, format_diagnostic, format_diagnostics
from slopelab.reporting.text.notes import group_notes
from slopelab.reporting.text.numbers import format_estimates, format_with_interval
from slopelab.reporting.text.run_summary import describe_backtest_scores
from slopelab.reporting.text.terminal import MAX_PRINTED_ROWS


def rank_groups_by_forecast(forecast: DatasetForecast) -> list[int]:
    """Return the group codes, in descending order of their first forecast."""
    return forecast.forecasts.group_codes[_sort_first_rows(forecast)].tolist()


def format_forecast_headline(forecast: DatasetForecast) -> str:
    """State the first and last forecast or, for groups, the highest and lowest first forecast."""
    forecasts, target_name = forecast.forecasts, forecast.metadata.target_name
    highest_row, lowest_row = _sort_first_rows(forecast)[[0, -1]]
    first = _format_forecast_row(forecast, highest_row, f"{100 * forecast.level:g}% interval")
    highest_group = forecast.get_group_label(forecasts.group_codes[highest_row])
    if len(forecasts.profiles) > 1:
        lowest_group = forecast.get_group_label(forecasts.group_codes[lowest_row])
        return (
            f"Of {len(forecasts.profiles):,} groups, {forecast.group_column} = {highest_group} has "
            f"the highest forecast of {target_name}, {first}, and {lowest_group} the lowest, "
            f"{_format_forecast_row(forecast, lowest_row)}."
        )
    group = f" for {forecast.group_column} = {highest_group}" if forecast.group_column else ""
    last = f", and {_format_forecast_row(forecast, -1)}" if forecast.horizon > 1 else ""
    return f"{target_name}{group} is forecast at {first}{last}."


def describe_series_profile(forecast: DatasetForecast) -> str:
    """State the frequency, seasons and scale of the series; for groups, the most common ones."""
    profiles = forecast.forecasts.profiles
    profile, count = Counter(profiles.values()).most_common(1)[0]
    seasons = " and ".join(f"a {SEASON_NAMES[name]} season" for name in profile.seasons)
    scale = "in logs" if profile.is_log_scale else "on its own scale"
    subject = "The series"
    if forecast.group_column:
        subject = f"For {count:,} of {len(profiles):,} groups: the series"
    return (
        f"{subject} is {profile.frequency_name}, has {seasons or 'no clear season'}, and is "
        f"forecast {scale}."
    )


def format_failures(forecast: DatasetForecast, interface: Interface = "cli") -> dict[str, str]:
    """Map the label of each group that has no forecast to the reason."""
    return {
        label: format_diagnostic(cause, interface) for label, cause in forecast.failures.items()
    }


def build_effect_records(forecast: DatasetForecast) -> list[dict[str, object]]:
    """Return every effect as a dict of its group, its fields and its sentence."""
    return [
        {
            "group": forecast.get_group_label(code) or None,
            **vars(effect),
            "text": format_diagnostic(diagnose_effect(effect)),
        }
        for code, effects in forecast.forecasts.effects.items()
        for effect in effects
    ]


def format_forecast_table(forecast: DatasetForecast, limit: int) -> list[list[str]]:
    """Return the header and the cells of the first `limit` rows."""
    columns = forecast.build_columns()
    *keys, _, values, lower, upper = (column[:limit] for column in columns.values())
    times = _format_times(forecast, slice(limit))
    estimates = format_estimates(np.column_stack([values, lower, upper]))
    rows = zip(*keys, times, estimates, strict=True)
    return [list(columns), *([*key_cells, *cells] for *key_cells, cells in rows)]


def format_forecast_summary(
    forecast: DatasetForecast, diagnostics: Sequence[Diagnostic], links: Sequence[tuple[str, str]]
) -> str:
    """Return the output of `slopelab forecast`. `links` are pairs of a label and a path."""
    metadata = forecast.metadata
    lines = [f"Warning: {text}" for text in format_diagnostics(diagnose_backtest(forecast))]
    lines += [
        f"{metadata.target_name} from {metadata.title}, with {100 * forecast.level:g}% intervals",
        terminal.format_table(format_forecast_table(forecast, MAX_PRINTED_ROWS)),
    ]
    omitted_count = len(forecast.forecasts.forecast) - MAX_PRINTED_ROWS
    if omitted_count > 0:
        lines.append(f"… and {omitted_count:,} more rows, in the table below")
    lines += [
        "",
        describe_series_profile(forecast),
        *format_diagnostics(diagnose_effects(forecast)),
        describe_backtest_scores(forecast.compute_backtest_scores(), forecast.level),
        *(f"* {note.text}" for note in group_notes(diagnostics)),
        "",
        terminal.format_table(links),
    ]
    return "\n".join(lines)


def _sort_first_rows(forecast: DatasetForecast) -> Array:
    """Return the index of each group's first row, in descending order of its forecast."""
    first_values = forecast.forecasts.forecast[:: forecast.horizon]
    return (-first_values).argsort(stable=True) * forecast.horizon


def _format_forecast_row(forecast: DatasetForecast, row: int, interval_label: str = "") -> str:
    forecasts = forecast.forecasts
    estimate = format_with_interval(
        forecasts.forecast[row], forecasts.lower[row], forecasts.upper[row], interval_label
    )
    return f"{estimate} for {_format_times(forecast, [row])[0]}"


def _format_times(forecast: DatasetForecast, rows: slice | list[int]) -> list[str]:
    """Format the dates of `rows` in the unit that the series needs, so midnight keeps its time."""
    forecasts = forecast.forecasts
    times = forecast.restore_time_format(forecasts.dates[rows])
    return format_times(times, forecasts.dates, forecasts.last_dates)
