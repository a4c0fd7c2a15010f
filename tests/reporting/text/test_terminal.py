"""The summary of a run in the terminal."""

import numpy as np

from slopelab.reporting.text.diagnostics import format_diagnostic
from slopelab.reporting.text.interpretation import describe_leading_effect
from slopelab.reporting.text.terminal import format_run_summary
from tests.reporting.text.samples import INDEX, NOISE, fit_columns, make_dates


def test_format_run_summary_includes_leading_effect():
    run = fit_columns({"t": make_dates(720)}, -INDEX + 300 * NOISE)
    assert describe_leading_effect(run) in format_run_summary(run)


def test_format_run_summary_prints_backtest_warning_first_and_once():
    run = fit_columns({"t": make_dates(720)}, NOISE * np.where(INDEX < 108, 1, 100), horizon=12)
    diagnostic = run.metrics.diagnostics[0]
    assert diagnostic.code == "low_backtest_coverage"
    summary, warning = format_run_summary(run), format_diagnostic(diagnostic)
    assert summary.startswith(f"Warning: {warning}")
    assert summary.count(warning) == 1
