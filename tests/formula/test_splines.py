"""ns(), against patsy's and SciPy's natural cubic splines."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.interpolate import CubicSpline

import slopelab
from slopelab import SlopelabError
from slopelab.data import spool
from slopelab.features.splines import build_natural_basis, select_knots

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(0.5, 3, (150, 2)), columns=["a", "b"])
FRAME["f"] = RNG.choice(["p", "q"], 150)
FRAME["kids"] = RNG.integers(0, 3, 150)
FRAME["date"] = pd.date_range("2020-01-01", periods=150, freq="7D")
FRAME["y"] = np.sin(3 * FRAME.a) + RNG.normal(0, 0.3, 150)
MIXED_FORMULA = "y ~ ns(log(a), 3)*f + I(a/b > 1) + ns(a + b, 2) + offset(sqrt(a + b))"


def format_patsy_spline(argument, degrees_of_freedom, frame=FRAME):
    knots = np.quantile(frame.eval(argument), np.linspace(0, 1, degrees_of_freedom + 1))
    return f"cr({argument}, knots={knots[1:-1].tolist()}, constraints='center')"


def predict_training_rows(formula, **settings):
    return np.asarray(slopelab.fit(formula, FRAME, **settings).predict(FRAME))


@given(st.integers(1, 8), st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e9]))
@pytest.mark.slow
def test_basis_spans_the_natural_splines(degrees_of_freedom, seed, scale):
    rng = np.random.default_rng(seed)
    knots = scale * np.cumsum(rng.uniform(0.1, 2, degrees_of_freedom + 1))
    reference = CubicSpline(knots, rng.normal(size=len(knots)), bc_type="natural")
    x = np.linspace(knots[0] - scale, knots[-1] + scale, 400)
    clipped = x.clip(knots[0], knots[-1])
    expected = reference(clipped) + reference(clipped, 1) * (x - clipped)
    X = np.column_stack([np.ones(400), *(s.evaluate(x) for s in build_natural_basis(knots))])
    assert X @ np.linalg.lstsq(X, expected)[0] == approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("right_side", "patsy_right_side"),
    [
        ("ns(a, 4) + b", format_patsy_spline("a", 4) + " + b"),
        ("ns(a, df=3)*f", format_patsy_spline("a", 3) + "*f"),
        ("ns(a/b, 3)", format_patsy_spline("a/b", 3)),
        ("ns(a, 2)*ns(b, 3)", format_patsy_spline("a", 2) + "*" + format_patsy_spline("b", 3)),
        ("ns(a, 1)", "a"),
    ],
    ids=range(5),
)
def test_predictions_match_statsmodels(right_side, patsy_right_side):
    expected = smf.ols(f"y ~ {patsy_right_side}", FRAME).fit().fittedvalues.to_numpy()
    assert predict_training_rows(f"y ~ {right_side}") == approx(expected, abs=1e-6)


def test_spline_of_a_date_is_the_spline_of_elapsed_time():
    frame = FRAME.assign(day=7.0 * np.arange(150))
    expected = smf.ols(f"y ~ {format_patsy_spline('day', 4, frame)}", frame).fit().fittedvalues
    assert predict_training_rows("y ~ ns(date, 4)") == approx(expected.to_numpy(), abs=1e-6)


def test_spline_of_a_date_keeps_the_seasonal_components():
    expected = predict_training_rows("y ~ date", encoding="seasonal")
    assert predict_training_rows("y ~ ns(date, 1)", encoding="seasonal") == approx(expected)


def test_knots_ignore_the_test_rows():
    result = slopelab.fit("y ~ ns(a, 2) + date", FRAME, split="2022-01-01")
    knots = result.model.feature_map.terms[0].factors[0].spline.knots
    assert knots == approx(np.quantile(FRAME.a[FRAME.date < "2022-01-01"], [0, 0.5, 1]))


def test_basis_functions_form_one_term_group():
    groups = slopelab.fit("y ~ ns(a, 3)*f", FRAME).model.feature_map.term_groups
    assert [(group.name, group.feature_slice) for group in groups] == [
        ("a", slice(0, 3)),
        ("f", slice(3, 4)),
        ("a:f", slice(4, 7)),
    ]


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("has_ties", [False, True])
def test_knots_are_exact_quantiles(is_on_disk, has_ties, monkeypatch):
    values = np.random.default_rng(0).normal(size=150_000).round(3)
    column = values = values.clip(0) if has_ties else values
    if is_on_disk:
        monkeypatch.setattr(spool, "MAX_BUFFERED_BYTES", 0)
        buffer = spool.Spool()
        buffer.append(0, values)
        column = buffer.pop_column(0)
    expected = np.quantile(np.unique(values) if has_ties else values, np.linspace(0, 1, 8))
    assert select_knots(column, 7) == approx(expected, rel=1e-12)


@pytest.mark.slow
def test_served_model_predicts_as_the_fit_does(run_cli, mlflow_store, monkeypatch):
    FRAME.to_csv("a.csv", index=False)
    run = run_cli("run", "--json", "report=false", "a.csv", "--formula", MIXED_FORMULA).json
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    model = mlflow.pyfunc.load_model(f"runs:/{run['run_id']}/model")
    new_rows = FRAME.assign(a=2 * FRAME.a)
    expected = slopelab.fit(MIXED_FORMULA, FRAME).predict(new_rows)
    assert model.predict(new_rows).prediction.to_numpy() == approx(expected, abs=1e-6)


@pytest.mark.slow
def test_fit_on_disk_matches_the_fit_in_memory(run_untracked, monkeypatch):
    FRAME.to_csv("a.csv", index=False)
    expected = run_untracked("a.csv", "--formula", MIXED_FORMULA).json["theta"]
    monkeypatch.setattr(spool, "MAX_BUFFERED_BYTES", 0)
    assert run_untracked("a.csv", "--formula", MIXED_FORMULA).json["theta"] == approx(expected)


@pytest.mark.parametrize(
    ("right_side", "message"),
    [
        ("ns(a)", "integer df"),
        ("ns(a, 0)", "integer df"),
        ("ns(a, 2.5)", "integer df"),
        ("ns(a, 1e9)", "integer df"),
        ("ns(a, b)", "integer df"),
        ("ns(a, knots=3)", "Unexpected keyword"),
        ("ns(a, 3)^2", "needs a numeric column"),
        ("offset(ns(a, 3))", "cannot be inside"),
        ("ns(f, 3)", "holds text"),
        ("ns(kids, 5)", "at least 6 distinct values"),
        ("ns(a, 99):ns(b, 99):ns(a/b, 99)", "over 20,000 features"),
    ],
)
def test_invalid_spline_is_refused(right_side, message):
    with pytest.raises(SlopelabError, match=message):
        slopelab.fit(f"y ~ {right_side}", FRAME)
