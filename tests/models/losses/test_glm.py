"""The logistic and Poisson losses, compared with statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.metrics import log_loss, roc_auc_score

import slopelab
from tests.descent.problems import (
    FAMILIES,
    make_glm_problem,
)


@pytest.mark.slow
@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("row_count", [40, 400, 60_000])
def test_glm_coefficient_table_matches_statsmodels(loss, row_count):
    X, y = make_glm_problem(loss, row_count, row_count)
    reference = sm.GLM(y, sm.add_constant(X), FAMILIES[loss]).fit(tol=1e-13)
    result = slopelab.fit(X, y, loss=loss, errors="classical")
    expected = np.column_stack(
        [reference.params, reference.bse, reference.conf_int(), reference.pvalues]
    )
    assert result.status == "converged"
    assert result.coefficients.values == approx(expected)
    assert result.metrics["train_loss"] == approx(reference.deviance / 2 / row_count)
    lower, upper = result.predict_interval(X * 3)
    predictions = result.predict(X * 3)
    assert np.all(lower >= 0)
    assert np.all(lower <= predictions)
    assert np.all(predictions <= upper)
    assert loss == "poisson" or upper.max() <= 1


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("optimizer", ["batch", "momentum", "adam", "sgd"])
@pytest.mark.parametrize("alpha", ["auto", 0.05])
def test_glm_converges_with_every_optimizer(loss, optimizer, alpha):
    X, y = make_glm_problem(loss, 0, 100)
    result = slopelab.fit(X, y, loss=loss, optimizer=optimizer, alpha=alpha)
    assert result.status == "converged"
    assert result.theta == approx(slopelab.fit(X, y, loss=loss).theta, rel=1e-5)


def test_poisson_with_offset_matches_exposure_model():
    X, _ = make_glm_problem("poisson", 1)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": X[:, 0] - 7, "years": rng.uniform(1, 30, 400)})
    frame["claims"] = rng.poisson(frame.years * np.exp(frame.a / 2 - 2))
    result = slopelab.fit(
        "claims ~ a + offset(log(years))", frame, loss="poisson", errors="classical"
    )
    design = sm.add_constant(frame.a)
    reference = sm.GLM(frame.claims, design, FAMILIES["poisson"], exposure=frame.years).fit(
        tol=1e-13
    )
    assert result.theta == approx(reference.params)
    assert result.standard_errors == approx(reference.bse)
    assert result.predict(frame) == approx(reference.mu)
    assert "rate ratio" in result.summary()
    assert result.metrics["validation_loss"] == approx(result.metrics["train_loss"], rel=0.05)


@pytest.mark.slow
def test_poisson_intervals_cover_overdispersed_counts():
    rng, is_slope_covered, is_count_covered = np.random.default_rng(0), [], []
    for _ in range(150):
        x = rng.normal(size=600)
        y = rng.poisson(np.exp(1 + x / 2) * rng.gamma(0.7, 1 / 0.7, 600))
        result = slopelab.fit(x[:300], y[:300], loss="poisson")
        is_slope_covered.append(
            result.coefficients.lower.iloc[1] < 0.5 < result.coefficients.upper.iloc[1]
        )
        lower, upper = result.predict_interval(x[300:])
        is_count_covered.append((lower <= y[300:]) & (y[300:] <= upper))
    assert np.mean(is_slope_covered) >= 0.9
    assert 0.94 <= np.mean(is_count_covered) <= 0.99


@pytest.mark.slow
def test_logistic_run_reports_labels_metrics_and_marginal_effects(run_untracked, run_cli):
    X, y = make_glm_problem("logistic", 2)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "bought": np.where(y, "Yes", "no")}).to_csv("a.csv")
    arguments = "a.csv", "--formula=bought ~ a + b"
    report, reference = (
        run_untracked(*arguments, "loss=logistic").json,
        sm.Logit(y, sm.add_constant(X[:, :2])).fit(),
    )
    assert report["theta"] == approx(reference.params)
    assert "'Yes' is the event" in report["notes"][0]
    assert report["train"]["auc"] == approx(roc_auc_score(y, reference.predict()))
    assert report["train_loss"] == approx(log_loss(y, reference.predict()))
    effects, expected_effects = pd.DataFrame(report["probability_effects"]), reference.get_margeff()
    assert effects.estimate.values == approx(expected_effects.margeff)
    assert effects.standard_error.values == approx(expected_effects.margeff_se, rel=1e-5)
    output = run_cli("run", *arguments, "loss=logistic", "tracking=none").out
    assert "odds ratio" in output
    assert "percentage points" in output
    assert "loss=logistic" in str(run_untracked(*arguments).json["notes"])
    assert (
        "0/1, true/false or two labels"
        in run_untracked("a.csv", "--formula=a ~ b", "loss=logistic").error
    )
