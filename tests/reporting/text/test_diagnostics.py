"""Every diagnostic code has a message for both interfaces, and an entry in the manual."""

import re
from typing import get_args

import pytest

from slopelab.diagnostics import Diagnostic, DiagnosticCode, make_diagnostic
from slopelab.reporting.text.diagnostics import format_diagnostic
from slopelab.reporting.text.diagnostics.registry import FORMATTERS
from tests.support import REPOSITORY_ROOT

CODES = get_args(DiagnosticCode.__value__)
DATES = ["2023-01-02", "2023-01-03"]
ROW = {"values": {"x": 1.5, "kind": "a"}, "line_number": 7}
DUPLICATE_DATES = make_diagnostic("duplicate_dates", message="Two rows share a date.")
EXAMPLE_PARAMETERS = {
    "sheet_selected": {"sheet": "Sales"},
    "files_concatenated": {"file": "parts", "file_count": 3},
    "charset_detected": {"file": "a.csv", "charset": "windows-1252"},
    "header_offset": {"file": "a.csv", "line_number": 4},
    "footnotes_skipped": {"file": "a.csv", "line_number": 40},
    "columns_excluded": {"reasons": {"id": "an id"}},
    "possible_total": {"file": "a.csv", "line_numbers": [13]},
    "missing_inputs": {"file": "", "line_numbers": [2, 3]},
    "rows_dropped": {
        "file": "a.csv",
        "row_count": 1,
        "line_numbers": [5],
        "cause": Diagnostic("missing_value"),
    },
    "missing_value": {},
    "zero_weight": {},
    "total_row": {},
    "condition_failed": {"condition": "shop=harbour"},
    "missing_close": {"dates": DATES},
    "trading_unfinished": {"dates": DATES},
    "percent_column": {"column": "rate"},
    "numeric_dates": {"column": "day", "number": 20230102, "date": DATES[0]},
    "two_digit_years": {"column": "day", "first": DATES[0], "last": DATES[1]},
    "year_as_number": {"column": "year"},
    "possible_dates": {"column": "x", "number": 20230102, "date": DATES[0]},
    "labels_merged": {"column": "city", "spellings": [["Oslo", "oslo"]], "level_count": 1},
    "class_labels": {"column": "y", "event": "yes", "reference": "no"},
    "simulated_fallback": {"directory": "data/external/kaggle"},
    "price_gaps": {"gaps": [DATES]},
    "price_jumps": {"dates": DATES},
    "prices_converted": {"dates": DATES},
    "sentinel_value": {"column": "y", "value": -999, "row_count": 9, "low": 0, "high": 5},
    "identifier_as_number": {"column": "zip"},
    "levels_eliminated": {"column": "firm", "level_count": 1500},
    "separated_levels": {
        "column": "firm",
        "level_count": 2,
        "row_count": 9,
        "levels": ["a", "b"],
        "reference": "c",
    },
    "absorbed_features": {"features": ["size"], "column": "firm"},
    "constant_features": {"features": ["x"]},
    "collinear_features": {"features": ["a", "b"]},
    "nearly_collinear_inputs": {"columns": ["a", "b"], "variance_inflation": 1e7},
    "binary_target": {},
    "short_seasonal_span": {"span_days": 90, "cycle": "yearly"},
    "non_monotonic_encoding": {"encoding": "ordinal"},
    "periodic_encoding": {"encoding": "periodic"},
    "autocorrelation": {"autocorrelation": 0.9},
    "curvature": {"degree": 2, "explained_fraction": 0.5},
    "outliers": {"column": "y", "row_count": 2, "values": [90, 99], "line_numbers": [3, 4]},
    "high_leverage": ROW,
    "influential_row": ROW | {"cooks_distance": 2.5},
    "season_ignored": {"cycle": "yearly"},
    "separation": {
        "separated_count": 5,
        "row_count": 9,
        "includes_intercept": True,
        "features": ["x"],
    },
    "validation_verdict": {
        "is_converged": True,
        "horizon": 12,
        "baselines": ["last value", "mean"],
        "unbeaten_baselines": [],
        "score_name": None,
        "one_step_ratio": 3.0,
    },
    "equivalent_encodings": {"encodings": ["elapsed", "timestamp"]},
    "inestimable_test_rows": ROW | {"row_count": 4},
    "low_test_coverage": {"coverage": 0.5},
    "extrapolation": {"column": "x", "value": 99, "low": 0, "high": 10},
    "constant_features_changed": {"features": ["year"]},
    "inestimable_predictions": {"row_count": 2, "unseen_features": ["kind=c"]},
    "role_column_absent": {"role": "weights", "column": "trials"},
    "unlabelled_rows": {"row_count": 2, "columns": ["y"]},
    "unpredictable_rows": {"models": ["a"], "row_count": 2, "cause": "unseen_level", "column": "x"},
    "losses_differ": {},
    "rows_in_training_period": {"model": "a", "row_count": 2, "last_date": "2024-01-31"},
    "inputs_drifted": {"models": ["a"], "columns": ["x"]},
    "backtest_lost": {"baseline": "season", "baseline_mae": 1.0, "mae": 2.0},
    "low_backtest_coverage": {"level": 0.95, "coverage": 0.5},
    "group_backtest_counts": {
        "passed_count": 7,
        "failed_count": 1,
        "short_count": 1,
        "groups": ["a"],
    },
    "missing_periods": {"missing_count": 30, "period_count": 90},
    "series_ended_early": {"series_count": 1, "groups": ["a"]},
    "forecast_within_data": {"start": 2020, "data_end": 2023},
    "regressors_known": {"regressors": ["price"]},
    "regressors_excluded": {"regressors": {"price": None, "promo": ["a"]}},
    "anomalies": {"kind": "outlier", "dates": DATES, "groups": ["a", "b"]},
    "exogenous_effect": {
        "name": "price",
        "kind": "number",
        "size": -0.1,
        "is_share": True,
        "is_clear": True,
        "reference": "",
        "between": [1, 2],
        "is_group_median": False,
    },
    "no_holiday_effect": {},
    "regressor_out_of_range": {
        "name": "price",
        "value": 9,
        "low": 1,
        "high": 2,
        "groups": ["a", "b"],
    },
    "date_convention": {"day": "last", "is_inferred": True, "groups": []},
    "regional_holidays": {
        "calendar": "GB",
        "included": ["Easter Monday"],
        "omitted": ["Saint Andrew's Day"],
        "subdivisions": ["GB-ENG"],
    },
    "calendar_years_uncovered": {"calendar": "IN", "years": [1999, 2000, 2036]},
    "group_not_fitted": {"column": "shop", "group": "a", "cause": Diagnostic("too_few_rows")},
    "group_not_forecast": {"column": "shop", "group": "a", "cause": DUPLICATE_DATES},
    "diverged": {
        "iterations": 9,
        "alpha": 5.0,
        "stable_alpha": 2.0,
        "is_exact_limit": True,
        "is_cost_decreasing": False,
        "hints": [{"alpha": "auto", "scaling": "auto"}],
    },
    "overfitting": {
        "train_r2": 0.98,
        "held_out_set": "test",
        "held_out_r2": -0.67,
        "degree": 10,
        "overrides": {"penalty": "ridge"},
    },
    "excessive_penalty": {
        "train_r2": 0.2,
        "unpenalised_r2": 0.9,
        "overrides": {"penalty": "ridge", "penalty.strength": "auto"},
    },
    "too_few_rows": {},
    "no_values": {},
    "duplicate_dates": DUPLICATE_DATES.parameters,
    "error": {"message": "Every feature is constant."},
    "legacy_note": {"text": "A stored note."},
}


def format_example(code, interface):
    return format_diagnostic(make_diagnostic(code, **EXAMPLE_PARAMETERS[code]), interface)


def test_formatters_cover_exactly_the_declared_codes():
    assert FORMATTERS.keys() == set(CODES)


@pytest.mark.parametrize("interface", ["cli", "python"])
def test_format_diagnostic_returns_message_for_every_code(interface):
    assert [code for code in CODES if not format_example(code, interface)] == []


def test_python_messages_name_no_command_line_option():
    assert [code for code in CODES if "--" in format_example(code, "python")] == []


@pytest.mark.parametrize(
    ("code", "cli_advice", "python_advice"),
    [
        ("possible_total", "with --where.", "with where=."),
        ("identifier_as_number", "C(zip) in a --formula", "C(zip) in a formula"),
        ("charset_detected", "--charset", "encoding="),
        ("group_not_forecast", "with --by.", "with by=."),
    ],
)
def test_format_diagnostic_adapts_advice_to_interface(code, cli_advice, python_advice):
    assert cli_advice in format_example(code, "cli")
    assert python_advice in format_example(code, "python")


def test_format_diagnostic_does_not_interpret_braces_in_parameters():
    message = format_diagnostic(make_diagnostic("percent_column", column="{0}"))
    assert message.startswith("{0} ")


def test_manual_lists_every_code_with_its_parameters():
    page = (REPOSITORY_ROOT / "docs/diagnostics.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$", page)
    documented = {code: re.findall(r"`(\w+)`", parameters) for code, parameters in rows}
    assert documented == {code: list(EXAMPLE_PARAMETERS[code]) for code in CODES}
