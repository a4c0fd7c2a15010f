"""Joint tests, intervals for the mean and nested fixed effects, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab.errors import SlopelabError


def make_frame(seed=0, row_count=120):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    y = 5 + x + rng.normal(size=row_count)
    indices = np.arange(row_count)
    category = np.array(["a", "b", "c"])[indices % 3]
    return pd.DataFrame({"x": x, "y": y, "event": 1 * (y > 5), "g": category, "id": indices // 5})


def get_joint_test(formula, frame, **options):
    return slopelab.fit(formula, frame, **options).metrics["joint_tests"][0]


def test_mean_interval_matches_statsmodels():
    frame = make_frame()
    expected = smf.ols("y ~ x + g", frame).fit().get_prediction(frame).conf_int(alpha=0.1)
    actual = slopelab.fit("y ~ x + g", frame).predict_interval(frame, 0.9, kind="mean")
    assert np.transpose(actual) == approx(expected)


@pytest.mark.parametrize("kind", ["mean", "observation"])
def test_probability_interval_matches_statsmodels(kind):
    frame = make_frame()
    reference = smf.glm("event ~ x", frame, family=sm.families.Binomial()).fit()
    actual = slopelab.fit("event ~ x", frame, loss="logistic").predict_interval(frame, kind=kind)
    assert np.transpose(actual) == approx(reference.get_prediction(frame).conf_int(), abs=1e-5)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + g - 1"])
def test_stored_covariance_matches_statsmodels_hc3(formula):
    frame = make_frame()
    expected = smf.ols(formula, frame).fit(cov_type="HC3").get_prediction(frame).se_mean
    result = slopelab.fit(formula, frame, errors="robust")
    features = result.model.feature_map.transform(result.read_inputs(frame))
    assert result.model.uncertainty.covariance.compute_eta_errors(features)[0] == approx(expected)


def test_mean_interval_of_penalised_fit_raises_with_reason():
    result = slopelab.fit("y ~ x", make_frame(), penalty="ridge")
    with pytest.raises(SlopelabError, match="since a penalty"):
        result.predict_interval(make_frame(), kind="mean")


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([{}, {"errors": "robust"}, {"cluster": "id"}]))
def test_joint_test_does_not_depend_on_coding(seed, options):
    frame = make_frame(seed)
    expected = get_joint_test("y ~ g + x", frame, **options)["p_value"]
    actual = get_joint_test("y ~ g + x - 1", frame, **options)["p_value"]
    assert actual == approx(expected, rel=1e-4)


def test_joint_test_with_too_few_clusters_gives_reason():
    frame = make_frame().assign(id=np.arange(120) // 40, g=list("abcdefgh") * 15)
    assert "too few" in get_joint_test("y ~ g", frame, cluster="id")["reason"]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("ids_per_cluster", [1, 2])
def test_nested_fixed_effects_match_first_differences(monkeypatch, ids_per_cluster, is_weighted):
    monkeypatch.setattr("slopelab.inference.clusters.MAX_CR2_CELLS", 0)
    ids = np.arange(120) // 2
    frame = make_frame().assign(id=ids, site=ids // ids_per_cluster, w=1 + is_weighted * ids % 3)
    differences = frame.groupby("id")[["x", "y"]].diff().dropna().join(frame[["site", "w"]])
    expected = smf.wls("y ~ x - 1", differences, weights=differences["w"]).fit(
        cov_type="cluster", cov_kwds={"groups": differences["site"]}
    )
    result = slopelab.fit("y ~ x + C(id)", frame, cluster="site", weights="w")
    assert result.standard_errors[1] == approx(expected.bse["x"], rel=0.01)


def test_penalised_probability_interval_allows_for_clusters():
    frame = make_frame()
    repeated = frame.loc[frame.index.repeat(9)].assign(row=lambda rows: rows.index)
    options = {"loss": "logistic", "penalty": {"name": "ridge", "strength": 1e-3}}
    results = (
        slopelab.fit("event ~ x", frame, **options),
        slopelab.fit("event ~ x", repeated, cluster="row", **options),
    )
    expected, actual = (np.ptp(result.predict_interval(frame)[-2:], axis=0) for result in results)
    assert actual.mean() == approx(expected.mean(), rel=0.25)
