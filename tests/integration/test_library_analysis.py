"""Analyses through the library that combine readers, losses, inference and reporting."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import slopelab
from slopelab.sklearn import GradientDescentRegressor
from tests.cli.helpers import make_homes
from tests.support import REPOSITORY_ROOT


@pytest.fixture
def homes():
    return make_homes()


def test_fit_merges_equivalent_level_spellings():
    towns = ["Le Pr\u00e9", "le  pre\u0301", "Le Pr\u00e9.", "Oslo", "\uff2fslo", "Oslo"]
    assert slopelab.fit(towns, [1, 2, 3, 11, 12, 13]).theta == approx([2, 10])


def test_estimator_with_sparse_input_and_weights_matches_wls(homes):
    model = make_pipeline(OneHotEncoder(), GradientDescentRegressor())
    model.fit(
        homes[["area", "garden"]], homes.price, gradientdescentregressor__sample_weight=homes.w
    )
    reference = smf.wls("price ~ area + garden", homes, weights=homes.w).fit()
    assert model.predict(homes[["area", "garden"]]) == approx(reference.fittedvalues)


@pytest.mark.slow
def test_fit_with_many_levels_matches_within_estimator():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(200, size=20_000), "x": rng.normal(size=20_000)})
    y = frame.shop % 7 + 2 * frame.x + rng.normal(size=len(frame))
    result = slopelab.fit(frame.astype({"shop": "category"}), y)
    x_within, y_within = (
        column - column.groupby(frame.shop).transform("mean") for column in (frame.x, y)
    )
    assert result.theta[-1] == approx(x_within @ y_within / (x_within @ x_within))
    assert result.residuals.groupby(frame.shop).mean().abs().max() < 1e-8


@pytest.mark.slow
def test_fit_result_exposes_index_summary_plots_and_cost(homes):
    homes = homes.set_index("id").rename(columns={"size": "<b>size"})
    result = slopelab.fit(homes[["<b>size", "area"]], homes.price, split=0.2)
    assert result.residuals.index.equals(homes.index)
    assert result.metrics["rows"]["test"] == 48
    assert "area=south" in result.summary()
    assert "<b>" not in result._repr_html_()
    assert [axes.get_ylabel() for axes in result.plot().axes][1:] == [
        "cost J",
        "actual − predicted",
    ]
    assert result.gradient(result.theta) == approx(np.zeros(4), abs=1e-6)
    assert result.cost(result.theta) == approx(result.metrics["train_cost"])
    assert len(slopelab.fit(homes["<b>size"], homes.price, by=homes.area).plot().axes) == 3


def make_zero_inflated_data(nonzero_fraction):
    rng = np.random.default_rng(0)
    income = rng.uniform(20, 120, 500).round()
    spend = (income * 2 + rng.normal(0, 20, 500)).round()
    return income, np.where(rng.random(500) < nonzero_fraction, spend, 0)


def test_huber_matches_rlm_when_most_initial_residuals_are_zero():
    x, y = make_zero_inflated_data(0.4)
    assert np.median(y) == 0
    expected = sm.RLM(y, sm.add_constant(x)).fit().params
    assert slopelab.fit(x, y, loss="huber").theta == approx(expected, rel=1e-4)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_optimization_error_is_not_reported_as_significant(loss):
    result = slopelab.fit(*make_zero_inflated_data(0.1), loss=loss)
    assert result.theta == approx([0, 0], abs=1e-5)
    assert result.coefficients.p_value.isna().all()
    assert "does not change" in result.summary()


def test_panel_baseline_is_last_date_mean():
    sales = pd.read_csv(REPOSITORY_ROOT / "docs/sales.csv", parse_dates=["Month"])
    result = slopelab.fit(sales[["Month", "shop"]], sales.Units, split=0.2)
    assert "last value" not in result.summary()
    assert "last date's mean" in result.summary()


def test_notes_report_unmodelled_seasonality_and_heteroskedasticity():
    rng = np.random.default_rng(0)
    months = pd.date_range("2019", periods=60, freq="MS")
    y = 400 + 4 * np.arange(60) + 50 * np.sin(np.arange(60) * np.pi / 6) + rng.normal(0, 10, 60)
    assert "encoding.cycle=yearly" in str(slopelab.fit(months, y).notes)
    assert "encoding.cycle" not in str(slopelab.fit(months, y, encoding="seasonal").notes)
    x = rng.lognormal(0, 0.8, 400)
    noise = rng.normal(size=400)
    assert "scatter" in slopelab.fit(x, x + 0.3 * x * noise).summary()
    assert "scatter" not in slopelab.fit(x, x + noise).summary()
