"""Notes and warnings as records. `reporting.text.diagnostics` turns them into sentences."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

MAX_LISTED_VALUES = 1000  # in one parameter, for lists that grow with the data

type DiagnosticCode = Literal[
    # Reading a table
    "sheet_selected",
    "files_concatenated",
    "charset_detected",
    "header_offset",
    "footnotes_skipped",
    "columns_excluded",
    "possible_total",
    "missing_inputs",
    "rows_dropped",
    # The causes of rows_dropped
    "missing_value",
    "zero_weight",
    "total_row",
    "condition_failed",
    "missing_close",
    "trading_unfinished",
    # Parsing a column
    "percent_column",
    "numeric_dates",
    "two_digit_years",
    "year_as_number",
    "possible_dates",
    "labels_merged",
    "class_labels",
    # Downloads
    "simulated_fallback",
    "price_gaps",
    "price_jumps",
    "prices_converted",
    # The fit
    "sentinel_value",
    "identifier_as_number",
    "levels_eliminated",
    "separated_levels",
    "absorbed_features",
    "constant_features",
    "collinear_features",
    "nearly_collinear_inputs",
    "binary_target",
    "short_seasonal_span",
    "non_monotonic_encoding",
    "periodic_encoding",
    "autocorrelation",
    "curvature",
    "overfitting",
    "excessive_penalty",
    "outliers",
    "high_leverage",
    "influential_row",
    "season_ignored",
    "separation",
    # Validation and prediction
    "validation_verdict",
    "equivalent_encodings",
    "inestimable_test_rows",
    "low_test_coverage",
    "extrapolation",
    "constant_features_changed",
    "inestimable_predictions",
    # Scoring saved models
    "role_column_absent",
    "unlabelled_rows",
    "unpredictable_rows",
    "losses_differ",
    "rows_in_training_period",
    "inputs_drifted",
    # Forecasting
    "backtest_lost",
    "low_backtest_coverage",
    "group_backtest_counts",
    "missing_periods",
    "series_ended_early",
    "forecast_within_data",
    "regressors_known",
    "regressors_excluded",
    "anomalies",
    "exogenous_effect",
    "no_holiday_effect",
    "regressor_out_of_range",
    "date_convention",
    "regional_holidays",
    "calendar_years_uncovered",
    # Failed groups, and their causes
    "group_not_fitted",
    "group_not_forecast",
    "diverged",
    "too_few_rows",
    "no_values",
    "duplicate_dates",
    "error",
    # A note from format versions 1 to 3
    "legacy_note",
]


@dataclass(frozen=True)
class Diagnostic:
    """A note or a warning about the data, the fit or the forecast.

    Attributes
    ----------
    code : str
        What was detected. docs/diagnostics.md lists the codes.
    parameters : dict
        The details, as JSON values. Dates are ISO 8601 strings, and a nested diagnostic, such as
        a `cause`, is a dict with the keys `code` and `parameters`.
    """

    code: DiagnosticCode
    parameters: dict[str, Any] = field(default_factory=dict)


def make_diagnostic(code: DiagnosticCode, /, **parameters: Any) -> Diagnostic:
    """Return a diagnostic, with NumPy values, tuples and diagnostics converted to JSON values."""
    return Diagnostic(code, _to_json_value(parameters))


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Diagnostic):
        return {"code": value.code, "parameters": value.parameters}
    if isinstance(value, dict):
        return {key: _to_json_value(member) for key, member in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_to_json_value(element) for element in value]
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return value.item() if isinstance(value, np.generic) else value
