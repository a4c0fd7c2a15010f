"""Messages on a forecast: its backtest, its assumptions and its regressors' effects."""

import numpy as np

from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    register_formatter,
    register_template,
)
from slopelab.reporting.text.phrases import DataValue, format_count, format_data_value, format_list

MAX_LISTED_NAMES = 5
ANOMALY_TEMPLATES = {
    "outlier": "Set aside as outliers: {}. If they can recur, mark them with a regressor.",
    "level_shift": "The level breaks at {}, and the forecast follows the new one.",
    "outlying_date": "Left out, for lying far from all the other dates: {}. Check the year.",
}

register_template(
    "missing_periods",
    "{missing_count:,} of {period_count:,} periods have no value, and count as unknown. If they "
    "mean 0, add rows that say so.",
)
register_template("no_holiday_effect", "No holiday has a clear effect.")


@register_formatter("backtest_lost")
def _format_backtest_lost(_: Interface, baseline: str, baseline_mae: float, mae: float) -> str:
    return (
        f"The forecast lost its backtest: repeating the last {baseline} erred by "
        f"{_format_positional(baseline_mae, 3)}, and the forecaster by "
        f"{_format_positional(mae, 3)}. Treat it with caution."
    )


@register_formatter("low_backtest_coverage")
def _format_low_backtest_coverage(_: Interface, level: float, coverage: float) -> str:
    return (
        f"In the backtest, the {100 * level:g}% intervals held only {coverage:.0%} of the values. "
        "The true range is likely wider."
    )


@register_formatter("group_backtest_counts")
def _format_group_backtest_counts(
    _: Interface, passed_count: int, failed_count: int, short_count: int, groups: list[str]
) -> str:
    group_count = passed_count + failed_count + short_count
    text = (
        f"Of {format_count(group_count, 'group')}, {passed_count:,} passed the backtest, "
        f"{failed_count:,} failed and {short_count:,} {'was' if short_count == 1 else 'were'} "
        "too short for one."
    )
    return f"{text} Failed: {format_list(groups, MAX_LISTED_NAMES)}." if groups else text


@register_formatter("series_ended_early")
def _format_series_ended_early(_: Interface, series_count: int, groups: list[str]) -> str:
    return (
        f"{series_count:,} series ended early, so their forecasts are for earlier dates than the "
        f"rest: {format_list(groups, MAX_LISTED_NAMES)}."
    )


@register_formatter("forecast_within_data")
def _format_forecast_within_data(_: Interface, start: DataValue, data_end: DataValue) -> str:
    return (
        f"The forecast starts at {format_data_value(start)}, after the training rows, though the "
        f"data goes on to {format_data_value(data_end)}. To forecast the future, drop the split."
    )


@register_formatter("regressors_known")
def _format_regressors_known(_: Interface, regressors: list[str]) -> str:
    return f"The backtest knew the true values of {', '.join(regressors)}, as a forecast may not."


@register_formatter("regressors_excluded")
def _format_regressors_excluded(_: Interface, regressors: dict[str, list[str] | None]) -> str:
    """`regressors` maps each name to the groups that exclude it, or to None if all do."""
    names = [
        name if groups is None else f"{name} (for {format_list(groups, MAX_LISTED_NAMES)})"
        for name, groups in regressors.items()
    ]
    return (
        f"The forecaster left out {format_list(names, MAX_LISTED_NAMES)}. To use an input, give "
        "its value for every date to forecast, in rows whose y is blank."
    )


@register_formatter("regressor_out_of_range")
def _format_regressor_out_of_range(
    _: Interface, *, name: str, value: float, low: float, high: float, groups: list[str]
) -> str:
    """`value`, `low` and `high` are those of the first of `groups`."""
    value_text, low_text, high_text = (_format_positional(x, 7) for x in (value, low, high))
    location = f" for {groups[0]}" if groups else ""
    others = f" It also leaves its range for {format_list(groups[1:], MAX_LISTED_NAMES)}."
    return (
        f"{name} reaches {value_text}{location}, outside its training range of {low_text} to "
        f"{high_text}. Its effect is extrapolated only as far as the data supports."
        + (others if groups[1:] else "")
    )


@register_formatter("date_convention")
def _format_date_convention(_: Interface, day: str, is_inferred: bool, groups: list[str]) -> str:
    location = f" for {format_list(groups, MAX_LISTED_NAMES)}" if groups else ""
    reason = "which fits the holidays better" if is_inferred else "as is usual for such dates"
    return f"Each date is taken as the {day} day of its period{location}, {reason}."


@register_formatter("regional_holidays")
def _format_regional_holidays(
    _: Interface, calendar: str, included: list[str], omitted: list[str], subdivisions: list[str]
) -> str:
    clauses = []
    if included:
        clauses.append(f"includes {format_list(included, 3)}, as most of its subdivisions do")
    if omitted:
        clauses.append(f"omits regional holidays, such as {omitted[0]}")
    return (
        f"The calendar {calendar} {', and '.join(clauses)}. For one region's holidays, give its "
        f"code, such as {subdivisions[0]}."
    )


@register_formatter("calendar_years_uncovered")
def _format_calendar_years_uncovered(_: Interface, calendar: str, years: list[int]) -> str:
    runs = np.split(years, np.flatnonzero(np.diff(years) > 1) + 1)
    spans = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return (
        f"The calendar {calendar} lacks holidays for {' and '.join(spans)}, so they count as "
        "ordinary days. To include them, mark them with a regressor."
    )


@register_formatter("anomalies")
def _format_anomalies(_: Interface, kind: str, dates: list[str], groups: list[str]) -> str:
    labels = [
        f"{date} ({group})" if group else date for date, group in zip(dates, groups, strict=True)
    ]
    return ANOMALY_TEMPLATES[kind].format(format_list(labels, MAX_LISTED_NAMES))


@register_formatter("exogenous_effect")
def _format_exogenous_effect(
    _: Interface,
    *,
    name: str,
    kind: str,
    size: float | None,
    is_share: bool,
    is_clear: bool,
    reference: str,
    between: list[float] | None,
    is_group_median: bool,
) -> str:
    prefix = "In a typical group: " if is_group_median else ""
    if size is None:
        return (
            f"{prefix}{name} is given no effect, since the history never shows it apart from the "
            "season."
        )
    if is_share:
        amount = f"{_format_positional(100 * abs(size), 2)}%"
    else:
        amount = _format_positional(abs(size), 3)
    qualifier = "" if is_clear else ", which could be chance"
    if kind in ("holiday", "day"):
        direction = "higher" if size > 0 else "lower"
        return f"{prefix}{name[0].upper()}{name[1:]} is {amount} {direction}{qualifier}."
    subject = name
    if between:
        low, high = (_format_positional(value, 4) for value in between)
        subject = f"{name} at {high} instead of {low}"
    comparison = f" beside {reference}" if reference else ""
    verb = "adds" if size > 0 else "takes off"
    return f"{prefix}{subject} {verb} about {amount}{comparison}{qualifier}."


def _format_positional(value: float, digits: int) -> str:
    """Round to `digits` significant digits, without an exponent."""
    text = np.format_float_positional(value, digits, fractional=False, trim="-")
    return f"{int(text):,}" if abs(value) >= 10_000 else text
