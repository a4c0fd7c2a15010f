"""The effects of exogenous regressors, removed before a series is forecast and restored after."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.forecasting.difference_regression import (
    DifferenceRegression,
    fit_difference_regression,
)
from slopelab.forecasting.exogenous_terms import ReportedEffect, TermGroup, build_term_groups
from slopelab.forecasting.holiday_terms import (
    DateConvention,
    build_holiday_terms,
    list_date_conventions,
)
from slopelab.forecasting.series import TimeSeries
from slopelab.forecasting.shrinkage import compute_extrapolation_weights, shrink_coefficients
from slopelab.forecasting.structural_zeros import ZeroCondition, remove_structural_zeros

CONVENTION_MARGIN = 3  # in log-likelihood: the evidence that decides a date convention
RECENT_ROW_COUNT = 30
MAX_LOG_EFFECT = 5  # beyond the largest effect in the history


@dataclass(frozen=True)
class ExogenousEffect:
    """The effect of one regressor on y. The field names are the keys of the public outputs.

    Attributes
    ----------
    kind
        "number", "flag", "level", "holiday", or "day" for a recurring day.
    size
        In the units of y, unless `is_share`; None if the history does not identify it.
    is_share
        Whether `size` is a relative change, so that 0.18 means 18% more.
    is_clear
        Whether `size` is over two standard errors from 0, or three for a holiday or a day.
    reference
        The reference level of a categorical regressor.
    between
        The two values of a numeric regressor that `size` contrasts.
    """

    name: str
    kind: str
    size: float | None = None
    is_share: bool = False
    is_clear: bool = False
    reference: str = ""
    between: tuple[float, float] | None = None

    @property
    def is_structural_zero(self) -> bool:
        """Whether the effect makes y exactly 0."""
        return self.is_share and self.size == -1


class ExogenousAdjustment(NamedTuple):
    """A series without its exogenous effects, and what is needed to restore them."""

    series: TimeSeries
    future_effect: Array  # the total effect in each period to forecast
    variance: Array  # of `future_effect`
    is_log_scale: bool = False
    effects: tuple[ExogenousEffect, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    zero_conditions: tuple[ZeroCondition, ...] = ()
    original_y: Array | None = None  # None if there are no exogenous terms

    def restore_effects(self, bands: Array, level: float) -> Array:
        """Apply the future effect to `bands`, (3, n_periods), and add its variance to theirs."""
        if self.original_y is None:
            return bands
        forecast = bands[0]
        effect_margins = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(self.variance)
        if self.is_log_scale:
            log_margins = np.outer([-1, 1], effect_margins.clip(max=MAX_LOG_EFFECT))
            effect_margins = forecast * np.expm1(log_margins)
        margins = np.hypot(bands[1:] - forecast, effect_margins)
        bands = forecast + np.stack([0 * forecast, -margins[0], margins[1]])
        if self.is_log_scale:
            bands = bands * np.exp(self.future_effect)
        else:
            bands = bands + self.future_effect
        for condition in self.zero_conditions:
            bands = condition.restrict_bands(bands, self.original_y, level)
        return bands


class ExogenousFit(NamedTuple):
    """The best regression for one set of terms."""

    term_groups: list[TermGroup]
    columns: Array  # (n_terms, n_periods), over the history and then the periods to forecast
    regression: DifferenceRegression
    beta: Array  # the regression's coefficients after shrinkage


def remove_effects(series: TimeSeries, future_periods: Array) -> ExogenousAdjustment:
    """Estimate the effects of regressors, holidays and recurring days, and remove them from y."""
    original_y = series.y
    series, is_structural_zero, conditions = remove_structural_zeros(series, future_periods)
    modelled_periods = future_periods[~is_structural_zero]
    future_effect, variance = np.zeros((2, len(future_periods)))
    effects = [
        ExogenousEffect(condition.name, condition.kind, -1.0, is_share=True, is_clear=True)
        for condition in conditions
    ]
    fit, diagnostics = _select_fit(series, np.append(series.periods, modelled_periods))
    if fit is None and not conditions:
        return ExogenousAdjustment(series, future_effect, variance)
    is_log_scale = fit is not None and fit.regression.is_log_scale
    if fit is not None:
        history_length = len(series.y)
        past_effect = np.einsum("j,jt->t", fit.beta, fit.columns[:, :history_length])
        future_effect[~is_structural_zero], variance[~is_structural_zero] = _predict_effect(
            fit, series.y
        )
        diagnostics += _diagnose_ranges(series, modelled_periods)
        zero_names = {condition.name for condition in conditions}
        effects += [
            effect for effect in _iter_effects(fit, history_length) if effect.name not in zero_names
        ]
        if is_log_scale:
            limit = np.abs(past_effect).max() + MAX_LOG_EFFECT
            future_effect = future_effect.clip(-limit, limit)
        y = series.y * np.exp(-past_effect) if is_log_scale else series.y - past_effect
        series = replace(series, y=y)
    return ExogenousAdjustment(
        series,
        future_effect,
        variance,
        is_log_scale,
        tuple(effects),
        tuple(diagnostics),
        tuple(conditions),
        original_y,
    )


def _select_fit(series: TimeSeries, periods: Array) -> tuple[ExogenousFit | None, list[Diagnostic]]:
    """Fit the terms under each possible date convention, and return the best fit, if any."""
    term_groups = build_term_groups(series, periods)
    if not series.exogenous.holidays:
        return _fit_terms(series, term_groups), []
    fits: dict[DateConvention | None, ExogenousFit] = {}
    for convention in list_date_conventions(series):
        holiday_terms = build_holiday_terms(series, periods, convention)
        if fit := _fit_terms(series, [*term_groups, holiday_terms]):
            fits[convention] = fit
    if len(fits) < 2:
        return next(iter(fits.values()), None), []
    usual, other = fits
    deviances = np.nan_to_num([fits[usual].regression.deviance, fits[other].regression.deviance])
    # Each value is in two differences, which halves the effective sample size.
    log_likelihood_ratio = (deviances[0] - deviances[1]) * len(series.y) / 2
    convention = other if log_likelihood_ratio > CONVENTION_MARGIN else usual
    is_inferred = abs(log_likelihood_ratio) > CONVENTION_MARGIN
    return fits[convention], [
        make_diagnostic("date_convention", day=convention, is_inferred=is_inferred)
    ]


def _fit_terms(series: TimeSeries, term_groups: list[TermGroup]) -> ExogenousFit | None:
    """Return the regression with the lowest deviance, or None if there are no terms."""
    terms = [term for group in term_groups for term in group.terms]
    if not terms:
        return None
    columns = np.array([term.values for term in terms], np.float32)
    is_penalised = np.array([term.is_penalised for term in terms])
    needs_seasonal_lag = np.array([term.needs_seasonal_lag for term in terms])
    regression = fit_difference_regression(series, columns, is_penalised, needs_seasonal_lag)
    is_shrunk = regression.is_identified & ~is_penalised
    beta = shrink_coefficients(regression.beta, regression.covariance, is_shrunk)
    return ExogenousFit(term_groups, columns, regression, beta)


def _iter_term_slices(fit: ExogenousFit) -> Iterator[tuple[TermGroup, slice]]:
    start = 0
    for group in fit.term_groups:
        yield group, slice(start, start + len(group.terms))
        start += len(group.terms)


def _predict_effect(fit: ExogenousFit, y: Array) -> tuple[Array, Array]:
    """Return the total effect in each period after the history `y`, and its variance."""
    past_columns, future_columns = np.hsplit(fit.columns, [len(y)])
    covariance = fit.regression.covariance
    effect = fit.beta @ future_columns
    # The level is estimated at the regressors' recent values, so only deviations add variance.
    recent_means = past_columns[:, -RECENT_ROW_COUNT:].mean(axis=1, keepdims=True, dtype=float)
    deviations = future_columns - recent_means
    y_scale = 1.0 if fit.regression.is_log_scale else float(np.abs(y).mean()) or 1.0
    for group, terms in _iter_term_slices(fit):
        if group.excess is not None:
            excess_effect = fit.beta[terms] @ group.excess
            excess_variance = (group.excess * (covariance[terms, terms] @ group.excess)).sum(axis=0)
            distance = np.abs(group.excess[0]) / (np.ptp(past_columns[terms.start]) or 1)
            effect_weight, error_weight = compute_extrapolation_weights(
                excess_effect, excess_variance.clip(min=0), distance, y_scale
            )
            effect += effect_weight * excess_effect
            deviations[terms] += error_weight * group.excess
    return effect, (deviations * (covariance @ deviations)).sum(axis=0).clip(min=0)


def _diagnose_ranges(series: TimeSeries, future_periods: Array) -> Iterator[Diagnostic]:
    """Report the furthest future value of each numeric regressor outside its training range."""
    for regressor in series.get_regressors(np.append(series.periods, future_periods)):
        history, future = np.split(regressor.values, [len(series.y)])
        if regressor.levels or np.isin(regressor.values, (0, 1)).all():
            continue
        low, high = history.min(), history.max()
        distances = np.nan_to_num(np.maximum(low - future, future - high))
        if distances.max(initial=0) > 0:
            value = future[distances.argmax()]
            yield make_diagnostic(
                "regressor_out_of_range", name=regressor.name, value=value, low=low, high=high
            )


def _iter_effects(fit: ExogenousFit, history_length: int) -> Iterator[ExogenousEffect]:
    """Yield the estimate of each reported effect, as a contrast of the coefficients."""
    regression = fit.regression
    for group, term_slice in _iter_term_slices(fit):
        beta, covariance = fit.beta[term_slice], regression.covariance[term_slice, term_slice]
        for reported in group.reported_effects:
            effect = ExogenousEffect(reported.name, reported.kind, reference=reported.reference)
            # The threshold is higher for calendar days, because many are tested.
            z_threshold = 3 if reported.kind in ("holiday", "day") else 2
            for contrast, between in _iter_contrasts(
                reported, fit.columns[term_slice, :history_length]
            ):
                if contrast[regression.is_identified[term_slice]].any():
                    size = float(contrast @ beta)
                    unshrunk_size = contrast @ regression.beta[term_slice]
                    standard_error = np.sqrt(abs(contrast @ covariance @ contrast))
                    yield replace(
                        effect,
                        size=float(np.expm1(size)) if regression.is_log_scale else size,
                        is_share=regression.is_log_scale,
                        is_clear=bool(abs(unshrunk_size) > z_threshold * standard_error),
                        between=between,
                    )
                elif reported.kind != "holiday" or reported.indicator[history_length:].any():
                    yield effect
                    break


def _iter_contrasts(
    effect: ReportedEffect, past_columns: Array
) -> Iterator[tuple[Array, tuple[float, float] | None]]:
    """Yield each contrast vector of an effect and, for a number, the two values compared."""
    values = effect.indicator[: past_columns.shape[1]]
    if effect.contrast is not None:
        yield np.array([effect.contrast.get(term, 0.0) for term in range(len(past_columns))]), None
        return
    if effect.kind != "number":
        yield past_columns[:, values].sum(axis=1, dtype=float) / max(values.sum(), 1), None
        return
    # From the 5th percentile to the median, and on to the 95th, since the signs may differ.
    order = np.argsort(values)
    rows = order[(np.array([0.05, 0.5, 0.95]) * len(order)).astype(int)]
    rows = rows[np.unique(values[rows], return_index=True)[1]]
    if len(rows) == 1:
        rows = order[[0, -1]]
    elif len(past_columns) == 1:  # a linear effect
        rows = rows[[0, -1]]
    for low, high in pairwise(rows):
        contrast = (past_columns[:, high] - past_columns[:, low]).astype(float)
        yield contrast, (float(values[low]), float(values[high]))
