"""Models with no terms: `y ~ 1`, and an offset alone."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import slopelab
from slopelab.features.design import Design
from slopelab.storage import documents

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"exposure": RNG.uniform(1, 4, 61), "g": RNG.choice(["p", "q"], 61)})
FRAME["count"] = RNG.poisson(3 * FRAME.exposure)
FRAME["event"] = RNG.integers(0, 2, 61)
FRAME["y"] = RNG.normal(5, 2, 61)


@pytest.fixture(autouse=True)
def write_input_file(isolated_environment):
    FRAME.to_csv("a.csv", index=False)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize(
    ("target", "loss", "family"),
    [
        ("y", "squared", sm.families.Gaussian),
        ("event", "logistic", sm.families.Binomial),
        ("count", "poisson", sm.families.Poisson),
    ],
)
def test_fit_matches_statsmodels(target, loss, family, has_offset):
    formula = f"{target} ~ {'offset(log(exposure))' if has_offset else 1}"
    result = slopelab.fit(formula, FRAME, loss=loss, errors="classical")
    offset = np.log(FRAME.exposure) if has_offset else None
    expected = sm.GLM(FRAME[target], np.ones(len(FRAME)), family(), offset=offset).fit()
    assert result.theta == approx(expected.params)
    assert result.standard_errors == approx(expected.bse, rel=1e-4)
    assert result.predict(FRAME) == approx(expected.fittedvalues)


def test_quantile_loss_fits_the_median():
    assert slopelab.fit("y ~ 1", FRAME, loss="quantile").theta == approx([FRAME.y.median()])


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_penalty_does_not_shrink_the_intercept(penalty):
    assert slopelab.fit("y ~ 1", FRAME, penalty=penalty).theta == approx([FRAME.y.mean()])


@pytest.mark.parametrize(
    "arguments",
    [
        ("y ~ 1", "scaling=whiten"),
        ("y ~ 1", "loss=huber", "split=0.2"),
        ("event ~ 1", "loss=logistic", "--by=g"),
        ("count ~ offset(log(exposure))", "loss=poisson"),
    ],
)
@pytest.mark.slow
def test_run_writes_a_report_and_a_usable_model(run_cli, arguments):
    run = run_cli("run", "--json", "tracking=none", "a.csv", "--formula", *arguments).json
    run = run[0] if isinstance(run, list) else run  # one entry for each group
    assert Path(run["model"]).with_name("report.html").is_file()
    run_cli("predict", run["model"], "--input=a.csv", "--output=out.csv")
    expected = slopelab.load_model(run["model"]).predict(FRAME)
    assert pd.read_csv("out.csv").prediction.to_numpy() == approx(expected)


def test_predict_needs_no_values(run_cli, run_untracked):
    output = run_cli("predict", run_untracked("a.csv", "--formula", "y ~ 1").json["model"]).out
    actual = list(map(float, output.splitlines()[1].split()))
    prediction = sm.OLS(FRAME.y, np.ones(len(FRAME))).fit().get_prediction([1])
    assert actual == approx([FRAME.y.mean(), *prediction.conf_int(obs=True)[0]], rel=1e-2)


@pytest.mark.slow
def test_mlflow_model_predicts_each_row(run_cli, mlflow_store, monkeypatch):
    run = run_cli("run", "--json", "report=false", "a.csv", "--formula", "y ~ 1").json
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    model = mlflow.pyfunc.load_model(f"runs:/{run['run_id']}/model")
    assert model.predict(FRAME).prediction.tolist() == approx([FRAME.y.mean()] * len(FRAME))


def test_stored_design_keeps_its_shapes():
    design = slopelab.fit("y ~ 1", FRAME).run.design
    documents.save_document(Path("design.json"), design)
    assert documents.load_document(Path("design.json"), Design).gram_factor == approx(
        design.gram_factor
    )


@pytest.mark.slow
def test_sweep_ranks_the_intercept_only_model(run_untracked):
    runs = run_untracked("-m", "a.csv", "--formula=count ~ 1", "--formula=count ~ exposure").json
    assert [run["settings"]["dataset.formula"] for run in runs] == ["count ~ exposure", "count ~ 1"]


def test_headline_names_the_exposure():
    result = slopelab.fit("count ~ offset(log(exposure))", FRAME, loss="poisson")
    assert "per unit of exposure" in result.summary()


def test_horizon_is_refused(run_untracked):
    assert "needs a date column" in run_untracked("a.csv", "--formula", "y ~ 1", "horizon=3").error
