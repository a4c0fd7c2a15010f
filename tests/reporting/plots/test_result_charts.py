"""Tests of the charts that `Result.plot` draws."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import slopelab
from slopelab.reporting.plots.result_charts import build_group_charts, build_result_charts


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "z": rng.normal(size=300)})
    frame["g"] = rng.choice(["a", "b", "c"], 300)
    eta = frame.x / 2 + frame.g.map({"a": 1, "b": 2, "c": 0})
    return frame.assign(
        price=np.exp(eta + rng.normal(0, 0.2, 300)),
        visits=rng.poisson(np.exp(eta)),
        sold=(frame.x**2 + frame.z**2 + rng.logistic(0, 0.3, 300) < 1.5).astype(int),
        shop=[f"s{index % 50}" for index in range(300)],
        date=pd.date_range("2020-01-01", periods=300),
    )


def build_charts(result, kind):
    return build_result_charts(result.trained_run, result.run.model, kind)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber"}, {"loss": "quantile"}, {"penalty": "ridge"}], ids=str
)
def test_effects_plot_has_one_subplot_per_input(frame, options):
    result = slopelab.fit(frame[["x", "g", "date"]], frame.price, **options)
    assert [axes.get_title("left") for axes in result.plot("effects").axes] == ["x", "g", "date"]


def test_category_levels_are_ranked(frame):
    chart = build_charts(slopelab.fit("log(price) ~ g + x", frame), "effects")[0]
    assert chart.y.levels == ["b", "a", "c"]


def test_large_category_shows_both_tails(frame):
    (chart,) = build_charts(slopelab.fit("price ~ shop", frame), "effects")
    means = frame.groupby("shop").price.mean().sort_values(ascending=False)
    assert chart.y.levels == [*means.index[:10], "… 30 more …", *means.index[-10:]]


def test_residuals_of_log_response_are_in_logs(frame):
    (chart,) = build_charts(slopelab.fit("log(price) ~ x + g", frame), "residuals")
    expected = smf.ols("np.log(price) ~ x + g", frame).fit()
    assert chart.x.label == "predicted log(price)"
    assert chart.series[1].x == approx(expected.fittedvalues.to_numpy(), abs=1e-6)
    assert chart.series[1].y == approx(expected.resid.to_numpy(), abs=1e-6)


def test_residuals_under_link_are_pearson(frame):
    (chart,) = build_charts(slopelab.fit("visits ~ x + g", frame, loss="poisson"), "residuals")
    expected = smf.glm("visits ~ x + g", frame, family=sm.families.Poisson()).fit()
    assert chart.series[1].y == approx(expected.resid_pearson.to_numpy(), abs=1e-5)


def test_curved_boundary_has_probability_one_half(frame):
    result = slopelab.fit("sold ~ x + z + I(x^2) + I(z^2)", frame, loss="logistic")
    line = build_charts(result, "boundary")[0].series[-1]
    vertices = pd.DataFrame({"x": line.x, "z": line.y}).dropna()
    assert len(vertices) > 20
    assert np.asarray(result.predict(vertices)) == approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("formula", "loss", "kind", "message"),
    [
        ("price ~ x", "squared", "roc", 'needs loss="logistic"'),
        ("sold ~ x", "logistic", "boundary", "exactly two numeric inputs"),
        ("price ~ 1", "squared", "effects", "needs an input"),
        ("price ~ x", "squared", "pie", "Choose from fit, cost, residuals, effects"),
    ],
)
def test_inapplicable_kind_names_requirement(frame, formula, loss, kind, message):
    with pytest.raises(slopelab.SlopelabError, match=message):
        slopelab.fit(formula, frame, loss=loss).plot(kind)


def test_group_effect_charts_name_the_group_and_the_input(frame):
    groups = slopelab.fit("price ~ x + z", frame, by="g").trained_run
    titles = sorted(chart.title for chart in build_group_charts(groups, "effects"))
    assert titles == [f"{label}: {name}" for label in "abc" for name in "xz"]
