"""Diagnostics of a forecast: its backtest, its assumptions, its effects and its failed groups."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import compute_min_max
from slopelab.diagnostics import MAX_LISTED_VALUES, Diagnostic, make_diagnostic
from slopelab.forecasting.backtest import BacktestScores
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.effects import ExogenousEffect

WARNING_ERROR_RATIO = 1.03  # to the better naive forecast's mean absolute error
MIN_COVERAGE_DEFICIT = 0.15
MISSING_FRACTION_THRESHOLD = 0.2  # of the periods; holidays account for less
MAX_LISTED_HOLIDAYS = 8


def diagnose_backtest(forecast: DatasetForecast) -> list[Diagnostic]:
    """Return warnings on the pooled backtest and, unless every group passed, the groups' counts."""
    diagnostics = diagnose_backtest_scores(forecast.compute_backtest_scores(), forecast.level)
    if not forecast.group_column:
        return diagnostics
    warnings_by_code = diagnose_group_backtests(forecast)
    failed_codes = [code for code, warnings in warnings_by_code.items() if warnings]
    short_count = len(forecast.forecasts.profiles) - len(warnings_by_code)
    if failed_codes or short_count:
        diagnostics.append(
            make_diagnostic(
                "group_backtest_counts",
                passed_count=len(warnings_by_code) - len(failed_codes),
                failed_count=len(failed_codes),
                short_count=short_count,
                groups=_get_group_labels(forecast, failed_codes),
            )
        )
    return diagnostics


def diagnose_group_backtests(forecast: DatasetForecast) -> dict[int, list[Diagnostic]]:
    """Return the warnings of each backtested group by code. A group without any passed."""
    backtests = forecast.backtests
    columns = backtests.mae, backtests.last_value_mae, backtests.last_season_mae, backtests.coverage
    scores = np.where(np.isnan(columns), None, columns).T.tolist()  # type: ignore[call-overload]
    point_counts = backtests.point_counts.tolist()
    return {
        code: diagnose_backtest_scores(
            BacktestScores(forecast.horizon, point_counts[code], *scores[code]), forecast.level
        )
        for code in forecast.forecasts.profiles
        if point_counts[code]
    }


def diagnose_backtest_scores(scores: BacktestScores, level: float) -> list[Diagnostic]:
    """Warn if a naive forecast has a lower error, or if the coverage is far below `level`."""
    if scores.mae is None or scores.coverage is None:
        return []
    diagnostics = []
    naive_maes = {"value": scores.last_value_mae, "season": scores.last_season_mae}
    baseline_mae, baseline = min((mae, name) for name, mae in naive_maes.items() if mae is not None)
    # The second condition exempts a series that both methods forecast to within rounding error.
    if scores.mae > WARNING_ERROR_RATIO * baseline_mae and (
        baseline_mae > 0 or scores.coverage < 1
    ):
        diagnostics.append(
            make_diagnostic(
                "backtest_lost", baseline=baseline, baseline_mae=baseline_mae, mae=scores.mae
            )
        )
    sampling_margin = 2 * math.sqrt(level * (1 - level) / scores.points)
    if scores.coverage < level - max(MIN_COVERAGE_DEFICIT, sampling_margin):
        diagnostics.append(
            make_diagnostic("low_backtest_coverage", level=level, coverage=scores.coverage)
        )
    return diagnostics


def diagnose_failures(forecast: DatasetForecast) -> list[Diagnostic]:
    """Return a diagnostic for each group that has no forecast."""
    return [
        make_diagnostic(
            "group_not_forecast", column=forecast.group_column, group=label, cause=cause
        )
        for label, cause in forecast.failures.items()
    ]


def diagnose_assumptions(forecast: DatasetForecast) -> list[Diagnostic]:
    """Report how the forecast treats gaps, regressors and anomalies, and where it starts."""
    return [
        *_diagnose_missing_periods(forecast),
        *_diagnose_start_dates(forecast),
        *_diagnose_regressors(forecast),
        *_merge_exogenous_diagnostics(forecast),
        *_diagnose_calendar(forecast),
        *_diagnose_anomalies(forecast),
    ]


def diagnose_effects(forecast: DatasetForecast) -> list[Diagnostic]:
    """Return the main exogenous effects; for groups, the median of each."""
    return summarise_effects(forecast.forecasts.effects.values())


def diagnose_effect(effect: ExogenousEffect, *, is_group_median: bool = False) -> Diagnostic:
    """Return the diagnostic that reports one effect."""
    return make_diagnostic("exogenous_effect", **vars(effect), is_group_median=is_group_median)


def summarise_effects(group_effects: Collection[Sequence[ExogenousEffect]]) -> list[Diagnostic]:
    """Report each regressor's median effect over the groups, and the largest calendar effects."""
    effects_by_term = defaultdict(list)
    for effects in group_effects:
        occurrences: Counter[str] = Counter()
        for effect in effects:
            occurrences[effect.name] += 1
            effects_by_term[effect.name, occurrences[effect.name]].append(effect)
    medians = [
        _select_median_effect(effects)
        for effects in effects_by_term.values()
        if 2 * len(effects) >= len(group_effects)
    ]
    holidays = [effect for effect in medians if effect.kind == "holiday"]
    significant_holidays = [effect for effect in holidays if effect.is_clear]
    significant_holidays.sort(key=lambda effect: -abs(effect.size or 0))
    non_holidays = [
        effect
        for effect in medians
        if effect.kind != "holiday" and (effect.is_clear or effect.kind != "day")
    ]
    diagnostics = [
        diagnose_effect(effect, is_group_median=len(group_effects) > 1)
        for effect in non_holidays + significant_holidays[:MAX_LISTED_HOLIDAYS]
    ]
    if holidays and not significant_holidays:
        diagnostics.append(Diagnostic("no_holiday_effect"))
    return diagnostics


def _select_median_effect(effects: list[ExogenousEffect]) -> ExogenousEffect:
    """Return the median of the effects in the more common unit, relative or absolute."""
    estimated = [effect for effect in effects if effect.size is not None] or effects
    is_share = 2 * sum(effect.is_share for effect in estimated) >= len(estimated)
    comparable = [effect for effect in estimated if effect.is_share == is_share]
    comparable.sort(key=lambda effect: effect.size or 0)
    return comparable[len(comparable) // 2]


def _diagnose_missing_periods(forecast: DatasetForecast) -> list[Diagnostic]:
    period_count = forecast.forecasts.total_period_count
    missing_count = period_count - forecast.forecasts.observed_period_count
    if missing_count <= MISSING_FRACTION_THRESHOLD * period_count:
        return []
    return [
        make_diagnostic("missing_periods", missing_count=missing_count, period_count=period_count)
    ]


def _diagnose_start_dates(forecast: DatasetForecast) -> list[Diagnostic]:
    forecasts, diagnostics = forecast.forecasts, []
    starts = forecasts.dates[:: forecast.horizon]
    # Dates within half a period count as equal, since the day of the month may vary.
    is_early = starts + (starts - forecasts.last_dates) // 2 < starts.max()
    if is_early.any():
        codes = forecasts.group_codes[:: forecast.horizon][is_early]
        groups = _get_group_labels(forecast, codes)
        diagnostics.append(
            make_diagnostic("series_ended_early", series_count=len(codes), groups=groups)
        )
    time_index = forecast.rows.input_names.index(forecast.time_column)
    start = forecast.restore_time_format(starts).min()
    end_times = [
        compute_min_max(rows.x[time_index])[1]
        for rows in forecast.future_rows
        if not np.isnan(rows.y[-1])
    ]
    if end_times and max(end_times) >= start:
        diagnostics.append(
            make_diagnostic("forecast_within_data", start=start, data_end=max(end_times))
        )
    return diagnostics


def _diagnose_regressors(forecast: DatasetForecast) -> list[Diagnostic]:
    forecasts = forecast.forecasts
    included = []
    excluded: dict[str, list[str] | None] = dict.fromkeys(forecast.excluded_inputs)
    for name in dict.fromkeys(regressor.name for regressor in forecast.exogenous.regressors):
        codes = [code for code, names in forecasts.excluded_regressors.items() if name in names]
        is_included = len(codes) < len(forecasts.profiles)
        if is_included:
            included.append(name)
        if codes:
            excluded[name] = _get_group_labels(forecast, codes) if is_included else None
    diagnostics = []
    if included:
        diagnostics.append(make_diagnostic("regressors_known", regressors=included))
    if excluded:
        diagnostics.append(make_diagnostic("regressors_excluded", regressors=excluded))
    return diagnostics


def _merge_exogenous_diagnostics(forecast: DatasetForecast) -> list[Diagnostic]:
    """Return the first diagnostic on each regressor or convention, and the groups that have one."""
    occurrences: dict[tuple[str, str | None], dict[int, Diagnostic]] = defaultdict(dict)
    for code, diagnostics in forecast.forecasts.exogenous_diagnostics.items():
        for diagnostic in diagnostics:
            parameters = diagnostic.parameters
            subject = diagnostic.code, parameters.get("name", parameters.get("day"))
            occurrences[subject][code] = diagnostic
    merged = []
    for diagnostics_by_code in occurrences.values():
        first = next(iter(diagnostics_by_code.values()))
        codes = list(diagnostics_by_code)
        groups = _get_group_labels(forecast, codes) if forecast.group_column else []
        merged.append(make_diagnostic(first.code, **first.parameters, groups=groups))
    return merged


def _diagnose_calendar(forecast: DatasetForecast) -> list[Diagnostic]:
    """Report the years and the regional holidays that the holiday calendar lacks."""
    calendar, diagnostics = forecast.exogenous.holidays, []
    if calendar is None:
        return []
    span = np.array([np.nanmin(forecast.dates), forecast.forecasts.dates.max()])
    if years := calendar.list_uncovered_years(span):
        diagnostics.append(
            make_diagnostic("calendar_years_uncovered", calendar=calendar.code, years=years)
        )
    included, omitted = calendar.list_regional_holidays()
    if included or omitted:
        diagnostics.append(
            make_diagnostic(
                "regional_holidays",
                calendar=calendar.code,
                included=included,
                omitted=omitted[:MAX_LISTED_VALUES],
                subdivisions=calendar.subdivisions[:MAX_LISTED_VALUES],
            )
        )
    return diagnostics


def _diagnose_anomalies(forecast: DatasetForecast) -> list[Diagnostic]:
    dates_by_kind, codes_by_kind = defaultdict(list), defaultdict(list)
    for code, anomalies in forecast.forecasts.anomalies.items():
        for anomaly in anomalies:
            dates_by_kind[anomaly.kind].append(anomaly.date)
            codes_by_kind[anomaly.kind].append(code)
    return [
        make_diagnostic(
            "anomalies",
            kind=kind,
            dates=dates[:MAX_LISTED_VALUES],
            groups=_get_group_labels(forecast, codes_by_kind[kind]),
        )
        for kind, dates in dates_by_kind.items()
    ]


def _get_group_labels(forecast: DatasetForecast, codes: Array | list[int]) -> list[str]:
    return [forecast.get_group_label(code) for code in codes[:MAX_LISTED_VALUES]]
