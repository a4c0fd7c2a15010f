"""The design-matrix columns for exogenous regressors and recurring days."""

from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.recurring_days import detect_recurring_days
from slopelab.forecasting.series import Regressor, TimeSeries

MIN_ROWS_FOR_KNOTS = 100
MIN_DAYS_FOR_LAGS, MIN_PERIODS_PER_DAY_FOR_LAGS = 21, 12
LAG_WINDOW_DAYS = (1 / 6, 1)  # the lengths of a regressor's trailing means
MAX_LAGGED_REGRESSORS = 4
FALSE_LABELS = ("false", "no", "n", "off", "none")


class RegressionColumn(NamedTuple):
    """One column of the design matrix."""

    values: Array
    is_penalised: bool = False  # whether its coefficient is shrunk towards 0
    needs_seasonal_lag: bool = False  # whether first differences would confound it with the season


class ReportedEffect(NamedTuple):
    """An effect to report: the sum of a group's terms, averaged over the rows in `indicator`."""

    name: str
    kind: str  # as in `ExogenousEffect`
    indicator: Array  # a mask or, for a numeric regressor, its values
    reference: str = ""
    contrast: dict[int, float] | None = None  # weights by term index, instead of that average


class TermGroup(NamedTuple):
    """The columns of one regressor, of the holidays, or of the recurring days."""

    terms: list[RegressionColumn]
    reported_effects: list[ReportedEffect]
    # For a numeric regressor outside its training range: the part of each term beyond the range.
    excess: Array | None = None


def build_term_groups(series: TimeSeries, periods: Array) -> list[TermGroup]:
    """Build the columns over `periods`: those of `series`, followed by those to forecast."""
    regressors = series.get_regressors(periods)
    term_groups = [_build_regressor_terms(regressor, len(series.y)) for regressor in regressors]
    periods_per_day = series.frequency.season_lengths.get("day", 0)
    if (
        periods_per_day >= MIN_PERIODS_PER_DAY_FOR_LAGS
        and len(series.y) >= MIN_DAYS_FOR_LAGS * periods_per_day
    ):
        # Only a number with many values has a spline, which a flag or a category lacks.
        continuous_regressors = [
            regressor
            for regressor, group in zip(regressors, term_groups, strict=True)
            if not regressor.levels and len(group.terms) > 1
        ]
        term_groups += [
            _build_lag_terms(regressor.values, periods, len(series.y), periods_per_day)
            for regressor in continuous_regressors[:MAX_LAGGED_REGRESSORS]
        ]
    if recurring_days := detect_recurring_days(series, periods):
        terms = [RegressionColumn(mask, is_penalised=True) for _, mask in recurring_days]
        effects = [ReportedEffect(name, "day", mask) for name, mask in recurring_days if name]
        term_groups.append(TermGroup(terms, effects))
    return term_groups


def _build_regressor_terms(regressor: Regressor, history_length: int) -> TermGroup:
    name, values = regressor.name, regressor.values
    history = values[:history_length]
    if regressor.levels:
        return _build_dummy_terms(regressor, history)
    if np.isin(np.nan_to_num(values), (0, 1)).all():
        return TermGroup(
            [RegressionColumn(np.nan_to_num(values))], [ReportedEffect(name, "flag", values == 1)]
        )
    imputed = np.where(np.isnan(values), history[-1], values)
    clipped = imputed.clip(history.min(), history.max())
    linear, *hinges = basis = _evaluate_spline_basis(clipped, history)
    terms = [RegressionColumn(linear)]
    terms += [RegressionColumn(hinge, is_penalised=True) for hinge in hinges]
    excess = None
    if (imputed != clipped).any():
        excess = (_evaluate_spline_basis(imputed, history) - basis)[:, history_length:]
    return TermGroup(terms, [ReportedEffect(name, "number", imputed)], excess)


def _build_lag_terms(
    values: Array, periods: Array, history_length: int, periods_per_day: float
) -> TermGroup:
    """Return a distributed lag: the spline of each trailing mean, minus that of the current value.

    The terms are 0 for a constant regressor, so its reported effect is that of a lasting change.
    """
    history = values[:history_length]
    values = np.where(np.isnan(values), history[-1], values).clip(history.min(), history.max())
    basis = _evaluate_spline_basis(values, history)
    sums = np.append(0, values.cumsum())
    ends = np.arange(1, len(values) + 1)
    terms = []
    for window_days in LAG_WINDOW_DAYS:
        starts = periods.searchsorted(periods - window_days * periods_per_day, "right")
        starts = np.minimum(starts, ends - 1)  # periods repeat at the end of daylight saving
        means = (sums[ends] - sums[starts]) / (ends - starts)
        columns = _evaluate_spline_basis(means, history) - basis
        terms += [RegressionColumn(column, is_penalised=True) for column in columns]
    return TermGroup(terms, [])


def _evaluate_spline_basis(values: Array, history: Array) -> Array:
    """Return a standardised linear term and, for a long `history`, a hinge at each quartile."""
    basis = [values - history.mean()]
    # A linear spline allows a non-monotonic effect, such as that of temperature on demand.
    if len(history) >= MIN_ROWS_FOR_KNOTS:
        knots = np.unique(np.quantile(history, [0.25, 0.5, 0.75]))
        basis += [np.maximum(values - knot, 0) for knot in knots if knot > history.min()]
    return np.array(basis) / (history.std() if np.ptp(history) else np.inf)


def _build_dummy_terms(regressor: Regressor, history: Array) -> TermGroup:
    """Dummy-code a categorical regressor, against a level in FALSE_LABELS or else the mode."""
    values, levels = regressor.values, regressor.levels
    false_codes = [
        code
        for code, level in enumerate(levels)
        if level.lower() in FALSE_LABELS and code in history
    ]
    reference_code = false_codes[0] if false_codes else np.bincount(history.astype(int)).argmax()
    reference = levels[reference_code]
    effects = [
        ReportedEffect(f"{regressor.name} = {levels[code]}", "level", values == code, reference)
        for code in np.unique(values[~np.isnan(values)]).astype(int)
        if code != reference_code
    ]
    return TermGroup([RegressionColumn(effect.indicator) for effect in effects], effects)
