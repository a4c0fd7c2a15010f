"""Structural zeros: the periods in which a regressor or a holiday implies y = 0, as in a closure.

No additive or multiplicative effect can represent them, so they are missing values to the model.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.holidays import OBSERVED_SUFFIX
from slopelab.forecasting.series import TimeSeries

MAX_NONZERO_RATIO = 0.1  # of the rate of nonzero values under a condition to the rate otherwise
SIGNIFICANCE_LEVEL = 0.01  # the family-wise error rate of the binomial tests
MIN_REMAINING_VALUES = 2


class ZeroCondition(NamedTuple):
    """A value of a regressor, or a holiday, that may imply y = 0."""

    name: str
    kind: str  # as in `ExogenousEffect`
    mask: Array  # over the history and then the periods to forecast
    regressor_name: str | None = None

    def restrict_bands(self, bands: Array, past_y: Array, level: float) -> Array:
        """Return future `bands`, with 0 and the quantiles of `past_y` where the condition holds."""
        past_mask, future_mask = np.split(self.mask, [len(past_y)])
        lower = np.quantile(past_y[past_mask], (1 - level) / 2, method="lower")
        upper = np.quantile(past_y[past_mask], (1 + level) / 2, method="higher")
        return np.where(future_mask, [[0.0], [min(lower, 0)], [max(upper, 0)]], bands)


def remove_structural_zeros(
    series: TimeSeries, future_periods: Array
) -> tuple[TimeSeries, Array, list[ZeroCondition]]:
    """Return `series` without structural zeros, their future mask, and their causes."""
    has_inputs = series.exogenous.regressors or series.exogenous.holidays
    if not has_inputs or series.y.all():
        return series, np.zeros(len(future_periods), bool), []
    periods = np.append(series.periods, future_periods)
    conditions = _select_conditions(
        series, [*_iter_regressor_conditions(series, periods), *_iter_holidays(series, periods)]
    )
    is_kept = np.ones(len(periods), bool)
    for condition in conditions:
        is_kept &= ~condition.mask
    sources = {condition.regressor_name for condition in conditions}
    constant_regressors = [
        regressor.name
        for regressor in series.get_regressors(periods[is_kept])
        if regressor.name in sources and np.nanmin(regressor.values) == np.nanmax(regressor.values)
    ]
    is_past_kept, is_future_kept = np.split(is_kept, [len(series.y)])
    series = replace(series, periods=series.periods[is_past_kept], y=series.y[is_past_kept])
    return series.drop_regressors(constant_regressors), ~is_future_kept, conditions


def _select_conditions(series: TimeSeries, candidates: list[ZeroCondition]) -> list[ZeroCondition]:
    """Select, most frequent first, the candidates with too many zeros to be chance."""
    from scipy.special import betainc

    is_zero = series.y == 0
    is_remaining = np.ones(len(is_zero), bool)
    periods_per_day = max(series.frequency.season_lengths.get("day", 0), 1)
    selected = []
    for condition in sorted(
        candidates, key=lambda candidate: -candidate.mask[: len(is_zero)].sum()
    ):
        mask = condition.mask[: len(is_zero)]
        inside, outside = is_zero[is_remaining & mask], is_zero[is_remaining & ~mask]
        if not len(inside) or len(outside) < MIN_REMAINING_VALUES:
            continue
        base_rate = (outside.sum() + 0.5) / (len(outside) + 1)
        # The hours of one holiday are not independent trials.
        rows_per_trial = periods_per_day if condition.kind == "holiday" else 1
        zero_count, nonzero_count = np.array([inside.sum(), (~inside).sum()]) / rows_per_trial
        if 1 - inside.mean() <= MAX_NONZERO_RATIO * (1 - outside.mean()):
            p_value = betainc(zero_count, nonzero_count + 1, base_rate)  # the binomial upper tail
            if p_value * len(candidates) < SIGNIFICANCE_LEVEL:
                selected.append(condition)
                is_remaining &= ~mask
    return selected


def _iter_regressor_conditions(series: TimeSeries, periods: Array) -> Iterator[ZeroCondition]:
    """Yield each level of a categorical or binary regressor, and the value 0 of any other."""
    for regressor in series.get_regressors(periods):
        name, values = regressor.name, regressor.values
        past_values = np.unique(values[: len(series.y)])
        past_values = past_values[~np.isnan(past_values)]
        if not regressor.levels and len(past_values) > 2:
            past_values = past_values[past_values == 0]
        for value in past_values:
            if not regressor.levels and value == 1 and past_values[0] == 0:
                yield ZeroCondition(name, "flag", values == value, name)
            else:
                label = regressor.levels[int(value)] if regressor.levels else f"{value:g}"
                yield ZeroCondition(f"{name} = {label}", "level", values == value, name)


def _iter_holidays(series: TimeSeries, periods: Array) -> Iterator[ZeroCondition]:
    """Yield all holidays pooled, and each one, for a daily or intraday series."""
    calendar = series.exogenous.holidays
    if not calendar or series.frequency.season_lengths.get("day", 0) < 1:
        return
    days = series.frequency.to_dates(periods).astype("M8[D]")
    holiday_days, names = calendar.list_holidays(days)
    yield ZeroCondition("every holiday", "holiday", np.isin(days, holiday_days))
    for name in map(str, np.unique(names)):
        if not name.endswith(OBSERVED_SUFFIX):
            yield ZeroCondition(name, "holiday", np.isin(days, holiday_days[names == name]))
