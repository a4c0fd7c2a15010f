"""Regression diagnostics. Each check returns an empty list unless it detects a problem."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import compress, islice
from typing import Any

import numpy as np

from slopelab.data.arrays import ONE_DAY, Array, Columns, is_datetime, take_rows
from slopelab.data.batch import get_uniform, require_unbatched, to_scalar
from slopelab.data.blocks import count_codes, find_first_index, is_constant, iter_block_slices
from slopelab.data.dataset import DatasetMetadata
from slopelab.data.rows import Rows, count_rows
from slopelab.descent.hints import has_exact_stability_limit, suggest_overrides
from slopelab.descent.trace import Trace
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.outliers import diagnose_outliers, diagnose_sentinel_values
from slopelab.features.design import Design
from slopelab.features.encodings import CYCLE_DAYS, Elapsed, Seasonal
from slopelab.features.principal_axes import compute_principal_axes
from slopelab.features.sufficient_statistics import compute_sufficient_statistics
from slopelab.features.term_builder import MAX_FEATURES, fit_feature_map
from slopelab.features.within_design import WithinDesign
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.diagnostics import diagnose_assumptions
from slopelab.forecasting.group_forecasts import SEASON_NAMES
from slopelab.inference.input_summaries import find_nearly_collinear_inputs
from slopelab.models.intervals.temporal import TemporalErrors
from slopelab.models.linear_model import LinearModel
from slopelab.models.protocol import Model

IDENTIFIER_NAME_PATTERN = re.compile(
    r"(?i)(?:.*[ _.-])?(?:s?id|code|zip|fips|state|county|region|district|firm|store|shop)"
)
MAX_IDENTIFIER_DIAGNOSTICS = 3
MAX_INPUT_DIAGNOSTICS = 10
MAX_SAMPLE_ROWS = 20_000
MIN_COVERAGE_ROWS = 30
MAX_COVERAGE_ROWS = 1000
MISCOVERAGE_THRESHOLD = 0.15  # of the 95% prediction intervals
MIN_AUTOCORRELATION = 0.2
MIN_CURVATURE_FRACTION = 0.05  # of the residual sum of squares
MIN_CURVATURE_F_STATISTIC = 10


def diagnose_columns(metadata: DatasetMetadata, design: Design, rows: Rows) -> list[Diagnostic]:
    """Run the checks of the columns and features, which apply to every loss."""
    identifiers = islice(_iter_identifiers(metadata, design, rows), MAX_IDENTIFIER_DIAGNOSTICS)
    return [
        *diagnose_sentinel_values(rows),
        *(make_diagnostic("identifier_as_number", column=name) for name in identifiers),
        *diagnose_features(design),
    ]


def diagnose_features(design: Design) -> list[Diagnostic]:
    """Report the features that are constant, collinear or nearly collinear in the training rows."""
    names, diagnostics = design.feature_map.feature_names, []
    if constant := list(compress(names, design.axes.is_constant)):
        diagnostics.append(
            make_diagnostic("absorbed_features", features=constant, column=design.term.input.name)
            if isinstance(design, WithinDesign)
            else make_diagnostic("constant_features", features=constant)
        )
    if collinear := list(compress(names, design.axes.is_collinear)):
        diagnostics.append(make_diagnostic("collinear_features", features=collinear))
    input_indices, inflation = find_nearly_collinear_inputs(design)
    if columns := [design.feature_map.inputs[j].name for j in input_indices]:
        diagnostics.append(
            make_diagnostic(
                "nearly_collinear_inputs", columns=columns, variance_inflation=inflation
            )
        )
    return diagnostics


def diagnose_fit(design: Design, rows: Rows, errors: TemporalErrors | None) -> list[Diagnostic]:
    """Check the least-squares fit of `design`. Dated rows must be in time order."""
    diagnostics = _diagnose_encoding(design, rows)
    if design.axes.is_exact_fit:
        return diagnostics
    diagnostics += _diagnose_autocorrelation(errors)
    diagnostics += _diagnose_curvature(design, rows, errors, 1) or (
        # The next degree adds nothing to a symmetric curve, such as a cubic or a sine.
        _diagnose_curvature(design, rows, errors, 2) if len(rows.input_names) == 1 else []
    )
    if diagnose_sentinel_values(rows):  # they explain any outliers
        return diagnostics
    outlier_diagnostic = diagnose_outliers(design, rows)
    if outlier_diagnostic:
        # Gross outliers may be the cause of the other findings, so they come first.
        index = 0 if outlier_diagnostic.code == "outliers" else len(diagnostics)
        diagnostics.insert(index, outlier_diagnostic)
    return diagnostics


def diagnose_divergence(trace: Trace, config: Mapping[str, Any]) -> Diagnostic:
    """Return the diagnostic of a descent that diverged under the training settings `config`."""
    costs = trace.history.costs
    return make_diagnostic(
        "diverged",
        iterations=trace.iterations,
        alpha=trace.alpha,
        stable_alpha=trace.stable_alpha,
        is_cost_decreasing=len(costs) > 1 and costs[-1] < costs[-2],
        is_exact_limit=has_exact_stability_limit(config),
        hints=suggest_overrides(trace, config),
    )


def has_binary_target(rows: Rows) -> bool:
    """Return whether y takes exactly the values 0 and 1."""
    non_binary_index = find_first_index(lambda y: (y != 0) & (y != 1), rows.y)
    return non_binary_index is None and not is_constant(rows.y)


def diagnose_series(forecast: DatasetForecast) -> list[Diagnostic]:
    """Check the observed values of a forecast's series, and report its assumptions."""
    observed = forecast.rows.filter_by_mask(~np.isnan(forecast.rows.y))
    sentinels = diagnose_sentinel_values(observed)
    group_effects = forecast.forecasts.effects.values()
    if any(effect.is_structural_zero for effects in group_effects for effect in effects):
        # A closure explains the zeros, so they are not missing values.
        sentinels = [sentinel for sentinel in sentinels if sentinel.parameters["value"] != 0]
    return [*sentinels, *diagnose_assumptions(forecast)]


def diagnose_season(design: Design, forecast: DatasetForecast | None) -> list[Diagnostic]:
    """Report a season that the date encoding omits; the error model takes it for a random walk."""
    encoding = design.feature_map.date_encoding
    if forecast is None:
        return []
    seasons = forecast.forecasts.profiles[0].seasons
    if not (seasons and encoding) or encoding.encode(forecast.dates[:1]).waves:
        return []
    return [make_diagnostic("season_ignored", cycle=SEASON_NAMES[seasons[-1]])]


def diagnose_inputs(model: Model, x: Columns) -> list[Diagnostic]:
    """Report prediction inputs that are far from the training rows, or not estimable from them."""
    diagnostics = (
        diagnostic
        for group_model, group_x, _ in model.iter_group_inputs(x)
        for diagnose in (_diagnose_extrapolation, _diagnose_estimability)
        for diagnostic in diagnose(group_model, group_x)
    )
    return list(islice(diagnostics, MAX_INPUT_DIAGNOSTICS))


def diagnose_coverage(model: LinearModel, test: Rows) -> list[Diagnostic]:
    """Report 95% prediction intervals that cover too few of the test rows."""
    if len(test) < MIN_COVERAGE_ROWS or model.response_transform.name == "logit":
        return []
    sample = test.sample_evenly(MAX_COVERAGE_ROWS)
    _, lower, upper = model.predict_with_interval(sample.x)
    miscoverage = to_scalar(np.mean((sample.y < lower) | (sample.y > upper), axis=-1))
    if get_uniform(miscoverage < MISCOVERAGE_THRESHOLD):
        return []
    require_unbatched(miscoverage)
    if model.uncertainty.ols_half_mse < 1e-20 * np.mean(sample.y**2):  # an exact fit
        return []
    return [make_diagnostic("low_test_coverage", coverage=1 - miscoverage)]


def _iter_identifiers(metadata: DatasetMetadata, design: Design, rows: Rows) -> Iterator[str]:
    """Yield the inputs of repeated integers that are the cluster column or named like an ID."""
    for input_column, column in zip(design.feature_map.inputs, rows.x, strict=True):
        name = input_column.name
        is_cluster = name == metadata.role_columns.get("cluster")
        is_numeric = not (input_column.levels or input_column.encoding)
        if not is_numeric or not (is_cluster or IDENTIFIER_NAME_PATTERN.fullmatch(name)):
            continue
        sample = np.asarray(column[:MAX_SAMPLE_ROWS], float)
        values = np.unique(sample)
        if not (values % 1).any() and 2 < len(values) <= len(sample) / 2:
            yield name


def _diagnose_extrapolation(model: LinearModel, x: Columns) -> list[Diagnostic]:
    """Report each input with a value over half the training range's width outside that range."""
    diagnostics = []
    for input_column, input_range, column in zip(model.inputs, model.input_ranges, x, strict=False):
        low, high = input_range.to_array(is_datetime(column))
        margin = (high - low) / 2
        index = find_first_index(partial(_is_outside, low - margin, high + margin), column)
        if high > low and index is not None and not input_column.column_format.levels:
            diagnostics.append(
                make_diagnostic(
                    "extrapolation",
                    column=input_column.name,
                    value=column[index],
                    low=low,
                    high=high,
                )
            )
    return diagnostics


def _is_outside(low: Array, high: Array, values: Array) -> Array:
    return (values < low) | (values > high)


def _diagnose_estimability(model: LinearModel, x: Columns) -> list[Diagnostic]:
    """Report rows with a component in the null space of the training design matrix."""
    null_space, feature_map = model.uncertainty.null_space, model.feature_map
    if model.level_block:
        return _diagnose_level_estimability(model, x)
    if null_space is None:
        return []
    names = feature_map.feature_names
    is_changed = np.zeros(len(names), bool)
    inestimable_count = 0
    for block_slice in iter_block_slices(count_rows(x), len(names)):
        block = [np.asarray(column) for column in take_rows(x, block_slice)]
        is_changed |= null_space.find_changed_constants(feature_map.transform(block)).any(axis=1)
        inestimable_count += int(model.find_inestimable_rows(block).sum())
    diagnostics = []
    if changed := list(compress(names, is_changed & ~feature_map.is_dummy)):
        diagnostics.append(make_diagnostic("constant_features_changed", features=changed))
    if inestimable_count:
        unseen = list(compress(names, is_changed & feature_map.is_dummy))
        diagnostics.append(
            make_diagnostic(
                "inestimable_predictions", row_count=inestimable_count, unseen_features=unseen
            )
        )
    return diagnostics


def _diagnose_level_estimability(model: LinearModel, x: Columns) -> list[Diagnostic]:
    """Report the inestimable rows of a model with an eliminated category, and its unseen levels."""
    block, term = model.level_block, model.eliminated_term
    assert block and term
    if not (row_count := int(model.find_inestimable_rows(x).sum())):
        return []
    (codes,) = count_codes(x[term.input_index], len(term.input.levels)).nonzero()
    unseen_codes = codes[block.find_unseen_levels(codes)]
    unseen = [f"{term.input.name}={term.input.levels[code]}" for code in unseen_codes]
    return [make_diagnostic("inestimable_predictions", row_count=row_count, unseen_features=unseen)]


def _diagnose_encoding(design: Design, rows: Rows) -> list[Diagnostic]:
    """Report a date encoding that cannot represent a trend over these dates."""
    encoding = design.feature_map.date_encoding
    dates = rows.sample_evenly(MAX_SAMPLE_ROWS).dates
    if encoding is None or dates is None:
        return []
    span_days = (dates[-1] - dates[0]) / ONE_DAY
    if isinstance(encoding, Seasonal) and span_days < 0.9 * CYCLE_DAYS[encoding.cycle]:
        return [make_diagnostic("short_seasonal_span", span_days=span_days, cycle=encoding.cycle)]
    trends = list(encoding.encode(dates).trends.values())
    if len(trends) == 1 and (np.diff(trends[0]) < 0).any():
        return [make_diagnostic("non_monotonic_encoding", encoding=encoding.name)]
    if not trends and span_days > 366:
        return [make_diagnostic("periodic_encoding", encoding=encoding.name)]
    return []


def _diagnose_autocorrelation(errors: TemporalErrors | None) -> list[Diagnostic]:
    if errors is None:
        return []
    if errors.autocorrelation < max(MIN_AUTOCORRELATION, 2 / math.sqrt(errors.date_count)):
        return []
    return [make_diagnostic("autocorrelation", autocorrelation=errors.autocorrelation)]


def _diagnose_curvature(
    design: Design, rows: Rows, errors: TemporalErrors | None, added_degree: int
) -> list[Diagnostic]:
    """Run an F test of the fit against the fit whose degree is higher by `added_degree`."""
    sample, feature_map = rows.sample_evenly(MAX_SAMPLE_ROWS), design.feature_map
    is_too_wide = 2 * len(feature_map.feature_names) > MAX_FEATURES or design.absorbed_count
    if feature_map.formula or not design.axes.has_intercept or is_too_wide:
        return []
    encoding = feature_map.date_encoding or Elapsed()
    try:
        extended_map = fit_feature_map(
            sample, encoding, int(feature_map.degree) + added_degree, True
        )
    except SlopelabError:  # the next degree is out of range
        return []
    restricted = compute_principal_axes(compute_sufficient_statistics(feature_map, sample), True)
    extended = compute_principal_axes(compute_sufficient_statistics(extended_map, sample), True)
    added_rank = len(extended.singular_values) - len(restricted.singular_values)
    degrees_of_freedom = float(len(sample) - len(extended.whitened_ols_coefficients))
    if added_rank < 1 or degrees_of_freedom < 4 or restricted.is_exact_fit:
        return []
    if errors:
        # Autocorrelated noise mimics curvature, so use the effective sample size.
        rho = max(errors.autocorrelation, 0.0)
        effective_size = max(errors.date_count * (1 - rho) / (1 + rho), 1)
        degrees_of_freedom = min(degrees_of_freedom, effective_size)
    explained = 1 - extended.ols_half_mse / restricted.ols_half_mse
    if explained < MIN_CURVATURE_FRACTION:
        return []
    if explained / added_rank * degrees_of_freedom < MIN_CURVATURE_F_STATISTIC * (1 - explained):
        return []
    return [make_diagnostic("curvature", degree=extended_map.degree, explained_fraction=explained)]
