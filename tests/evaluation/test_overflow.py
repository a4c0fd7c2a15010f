"""A prediction is exact up to the range of float64, and an error beyond it."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.sklearn import GradientDescentRegressor

FRAME = pd.DataFrame({"x": np.arange(20) / 4, "shop": ["a", "b"] * 10})
FRAME["y"] = np.exp(FRAME.x + np.sin(np.arange(20)) / 10).round(3)
EXPONENTIAL_OPTIONS = [{"target": "log"}, {"target": "log1p"}, {"loss": "poisson"}]


@pytest.mark.parametrize("options", EXPONENTIAL_OPTIONS)
def test_predict_is_exact_for_large_exponent(options):
    result = slopelab.fit("y ~ x", data=FRAME, **options)
    prediction, lower, upper = result.predict_with_interval([[500]])
    assert np.log(prediction) == approx(result.theta @ [1, 500])
    assert lower <= prediction <= upper


@pytest.mark.parametrize("method", ["predict", "predict_interval"])
@pytest.mark.parametrize("options", [*EXPONENTIAL_OPTIONS, {}, {"target": "sqrt"}, {"degree": 3}])
def test_predict_raises_on_overflow(options, method):
    result = slopelab.fit(FRAME[["x"]], FRAME.y, **options)
    with pytest.raises(slopelab.SlopelabError, match=r"overflows float64 at x = 1e\+308"):
        getattr(result, method)([[1], [1e308]])


def test_grouped_predict_names_overflowing_group():
    result = slopelab.fit("log(y) ~ x", data=FRAME, by="shop")
    with pytest.raises(slopelab.SlopelabError, match="shop = b, x = 1000"):
        result.predict(pd.DataFrame({"shop": ["a", "b"], "x": [1, 1000]}))


def test_regressor_raises_on_overflow():
    regressor = GradientDescentRegressor(loss="poisson").fit(FRAME[["x"]].values, FRAME.y)
    with pytest.raises(slopelab.SlopelabError, match="overflows float64"):
        regressor.predict([[1000]])


def test_predict_command_reports_overflow(run_cli, run_untracked, tmp_path):
    FRAME.to_csv("growth.csv", index=False)
    run_untracked("growth.csv", "--formula=log(y) ~ x")
    (path,) = tmp_path.glob("runs/*/model.json")
    assert "overflows float64 at x = 1000" in run_cli("predict", path, 1, 1000).error


def test_run_reports_overflow_at_requested_forecast(run_untracked):
    FRAME.to_csv("growth.csv", index=False)
    assert (
        "overflows float64"
        in run_untracked("growth.csv", "--formula=log(y) ~ x", "forecast=1000").error
    )


def test_run_writes_report_when_test_row_overflows(run_cli, tmp_path):
    FRAME.to_csv("train.csv", index=False)
    FRAME.assign(x=FRAME.x * 1000).to_csv("test.csv", index=False)
    run_cli("run", "train.csv", "--test=test.csv", "--formula=log(y) ~ x", "tracking=none")
    assert list(tmp_path.glob("runs/*/report.html"))
