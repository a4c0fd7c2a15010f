"""Regression diagnostics are reported exactly where they apply."""

import numpy as np
import pandas as pd
import pytest

from tests.evaluation.samples import DAYS, NOISE, X, get_diagnostic_codes, write_csv


@pytest.mark.parametrize(
    ("x", "y", "settings"),
    [(X, X + NOISE, []), (DAYS, NOISE, []), (X, 3 * X + 1, []), (X, X**2 + NOISE, ["degree=2"])],
)
def test_well_specified_fit_has_no_diagnostics(run_untracked, x, y, settings):
    assert run_untracked(write_csv(x, y), *settings).json["diagnostics"] == []


@pytest.mark.parametrize(
    ("x", "y", "settings", "code", "expected_parameters"),
    [
        (X, X**2 + NOISE, [], "curvature", {"degree": 2}),
        (DAYS, NOISE.cumsum(), [], "autocorrelation", {}),
        (
            np.append(X, 60),
            np.append(X + NOISE, 0),
            [],
            "influential_row",
            {"values": {"x": 60, "y": 0}},
        ),
        (np.append(np.ones(20), 9), NOISE[:21], [], "high_leverage", {"line_number": 22}),
        (DAYS, NOISE, ["encoding=ordinal"], "non_monotonic_encoding", {"encoding": "ordinal"}),
        (X, X + NOISE, ["forecast=99"], "extrapolation", {"value": 99}),
        (
            DAYS[:20],
            NOISE[:20],
            ["encoding=extraction", "forecast=2022-10-05"],
            "constant_features_changed",
            {"features": ["year"]},
        ),
        (DAYS, NOISE + 9 * (DAYS > "2022-03-20"), ["split=0.2"], "low_test_coverage", {}),
    ],
)
def test_misspecified_fit_has_diagnostic(run_untracked, x, y, settings, code, expected_parameters):
    diagnostics = run_untracked(write_csv(x, y), *settings).json["diagnostics"]
    (parameters,) = (record["parameters"] for record in diagnostics if record["code"] == code)
    assert {name: parameters[name] for name in expected_parameters} == expected_parameters


@pytest.mark.parametrize(
    ("index", "expected_codes"),
    list(enumerate([[], ["curvature"], ["influential_row"], ["high_leverage"]])),
)
def test_diagnose_fit_distinguishes_anscombe_quartet(
    run_untracked, reference_directory, index, expected_codes
):
    quartet = pd.read_csv(reference_directory / "anscombe/anscombe.csv").groupby("dataset")
    _, rows = list(quartet)[index]
    assert get_diagnostic_codes(run_untracked(write_csv(rows.x, rows.y)).json) == expected_codes
