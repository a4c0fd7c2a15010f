"""Separation, checked against an independent linear program and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.linalg import null_space
from scipy.optimize import linprog

import slopelab
from slopelab.descent import separation
from tests.descent.problems import (
    FAMILIES,
    make_glm_problem,
)

INFERENCE_COLUMNS = ["standard_error", "lower", "upper", "p_value"]


def find_expected_rows(X, y, loss):
    """Maximise Σt subject to s·Xd ≥ t and 0 ≤ t ≤ 1. The separated rows are those with t = 1."""
    signs = 2 * y - 1 if loss == "logistic" else -1.0 * (y == 0)
    row_count, coefficient_count = X.shape
    solution = linprog(
        np.append(np.zeros(coefficient_count), -np.ones(row_count)),
        A_ub=np.hstack([-signs[:, None] * X, np.eye(row_count)]),
        b_ub=np.zeros(row_count),
        A_eq=np.hstack([X, np.zeros((row_count, row_count))])[signs == 0],
        b_eq=np.zeros(np.sum(signs == 0)),
        bounds=[(None, None)] * coefficient_count + [(0, 1)] * row_count,
    )
    return solution.x[coefficient_count:] > 0.5


def make_sample(loss, seed, row_count):
    """Return X and y with a rare dummy and its interaction. About half of seeds are separated."""
    rng = np.random.default_rng(seed)
    x, dummy = rng.normal(size=row_count), 1.0 * (np.arange(row_count) < 4)
    eta = rng.choice([0.5, 2]) * x + rng.normal(0, 2) * dummy
    is_event = eta > rng.logistic(size=row_count)
    y = 1.0 * (is_event if loss == "logistic" else rng.poisson(np.exp(eta - 1)))
    return np.column_stack([x, dummy, x * dummy]), y


def make_frame(loss):
    """Return a frame in which y is 0 wherever `closed` is 1, and the other rows overlap."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=120), "closed": 1.0 * (np.arange(120) < 15)})
    frame["exposure"], frame["weight"] = rng.uniform(0.5, 2, (2, 120))
    frame["shop"], frame["kind"] = np.tile(["a", "b"], 60), np.tile(["p", "q", "r"], 40)
    is_event = frame.x > rng.logistic(size=120)
    y = is_event if loss == "logistic" else rng.poisson(np.exp(frame.x / 2))
    return frame.assign(y=y * (1 - frame.closed))


@pytest.mark.slow
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    loss=st.sampled_from(list(FAMILIES)),
    seed=st.integers(0, 10**6),
    row_count=st.integers(8, 60),
    is_weighted=st.booleans(),
    options=st.sampled_from(
        [
            {},
            {"scaling": "none"},
            {"stop": {"max_iterations": 2}},
            {"alpha": 0.01, "stop": {"max_iterations": 5}},
            {"optimizer": "adam", "stop": {"max_iterations": 5}},
        ]
    ),
)
def test_fit_detects_separation_like_reference_linear_program(
    loss, seed, row_count, is_weighted, options
):
    X, y = make_sample(loss, seed, row_count)
    assume(np.ptp(y) > 0)
    weights = np.random.default_rng(seed).lognormal(size=row_count) if is_weighted else None
    result = slopelab.fit(X, y, loss=loss, weights=weights, **options)
    expected = find_expected_rows(sm.add_constant(X), y, loss).any()
    assert ("separation" in result.explanation) == expected


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from(list(FAMILIES)), st.integers(0, 10**6), st.integers(8, 60))
def test_standard_errors_are_nan_only_for_divergent_coefficients(loss, seed, row_count):
    X, y = make_sample(loss, seed, row_count)
    assume(np.ptp(y) > 0)
    design = sm.add_constant(X)
    overlapping = design * ~find_expected_rows(design, y, loss)[:, None]
    expected = np.abs(null_space(overlapping)).max(axis=1, initial=0) > 1e-8
    errors = slopelab.fit(X, y, loss=loss).standard_errors
    assert np.isnan(errors).tolist() == expected.tolist()


@pytest.mark.parametrize("loss", FAMILIES)
def test_finite_coefficients_match_statsmodels_on_overlapping_rows(loss):
    frame = make_frame(loss)
    formula = "y ~ x + closed + offset(log(exposure))"
    result = slopelab.fit(formula, data=frame, weights=frame.weight, loss=loss, errors="classical")
    rows = frame[frame.closed == 0]
    reference = sm.GLM(
        rows.y,
        sm.add_constant(rows.x),
        FAMILIES[loss],
        offset=np.log(rows.exposure),
        var_weights=rows.weight,
    ).fit(tol=1e-13)
    expected = np.column_stack(
        [reference.params, reference.bse, reference.conf_int(), reference.pvalues]
    )
    assert result.coefficients.values[:2] == approx(expected, rel=1e-5)
    assert result.coefficients.loc["closed", INFERENCE_COLUMNS].isna().all()


def test_robust_errors_match_fit_to_overlapping_rows():
    frame, options = make_frame("poisson"), {"loss": "poisson", "errors": "robust"}
    result = slopelab.fit("y ~ x + closed", data=frame, **options)
    expected = slopelab.fit("y ~ x", data=frame[frame.closed == 0], **options)
    assert result.coefficients.values[:2] == approx(expected.coefficients.values, rel=1e-5)


def test_joint_test_is_omitted_only_for_term_with_divergent_level():
    frame = make_frame("poisson")
    frame["site"] = np.where(frame.closed, "c", frame.shop)
    metrics = slopelab.fit("y ~ kind + site", data=frame, loss="poisson").metrics
    has_p_value = {test["name"]: test["p_value"] is not None for test in metrics["joint_tests"]}
    assert has_p_value == {"kind": True, "site": False}


def test_separation_is_detected_per_group():
    frame = make_frame("poisson")
    frame.loc[0, "y"] = 2.0
    metrics = slopelab.fit("y ~ x + closed", data=frame, by="shop", loss="poisson").metrics
    assert [group["standard_errors"][2] is None for group in metrics["groups"]] == [False, True]


def test_saved_model_preserves_missing_standard_error(run_untracked, tmp_path):
    make_frame("poisson").to_csv("counts.csv", index=False)
    run_untracked("counts.csv", "--formula=y ~ x + closed", "loss=poisson")
    (path,) = tmp_path.glob("runs/*/model.json")
    errors = slopelab.load_model(path).model.standard_errors
    assert np.isnan(errors).tolist() == [False, False, True]


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic_net"])
def test_automatic_strength_has_lower_bound_under_separation(penalty):
    x = np.append(np.linspace(-2, -1, 15), np.linspace(1, 2, 15))
    result = slopelab.fit(x[:, None], x > 0, loss="logistic", penalty=penalty)
    assert result.metrics["penalty_strength"] == 1e-4


def test_unconverged_fixed_steps_give_no_standard_errors():
    options = {"loss": "logistic", "alpha": 0.01, "stop": {"max_iterations": 20}}
    result = slopelab.fit("y ~ x + closed", data=make_frame("logistic"), **options)
    assert np.isnan(result.standard_errors).all()


def test_gradient_proves_overlap_despite_extreme_predictions(monkeypatch):
    monkeypatch.delattr(separation, "_find_overlapping_rows")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    result = slopelab.fit(X, 10 * X[:, 0] > rng.logistic(size=5000), loss="logistic")
    assert result.status == "converged"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("settings", [{}, {"alpha": 1.0}])
def test_separation_stops_early_unless_penalised(seed, settings):
    loss = "poisson" if seed > 5 else "logistic"
    X, y = make_glm_problem(loss, seed, 30 * (seed + 1))
    if seed % 2 or loss == "poisson":  # quasi-complete separation by one dummy
        X[:, 2] = np.arange(len(y)) < 2 + seed
        y[X[:, 2] == 1] = 0
        settings = dict.fromkeys(settings, 0.1)
    else:
        y = X[:, 0] > 7
    result = slopelab.fit(X, y, loss=loss, **settings)
    assert result.status == "stopped_early"
    assert "separation" in result.summary()
    assert slopelab.fit(X, y, loss=loss, penalty="ridge").status == "converged"
