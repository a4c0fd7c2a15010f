import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab.forecasting.shrinkage import shrink_coefficients
from tests.forecasting.simulate import join_notes, make_dates, make_noise


def make_price_frame(prices, y):
    """Return a frame whose last row is the one to forecast."""
    y = np.append(y[:-1], np.nan)
    return pd.DataFrame({"t": make_dates("D", len(y)), "y": y, "price": prices})


def test_shrink_coefficients_matches_univariate_posterior_mean():
    beta = shrink_coefficients(np.array([1.0, 3, 1]), np.eye(3), np.array([True, True, False]))
    assert beta == approx([1 / 2, 3 * 9 / 10, 1])


def test_shrink_coefficients_preserves_sum_of_collinear_coefficients():
    covariance = np.array([[1, -0.9999], [-0.9999, 1]])
    assert shrink_coefficients(np.ones(2), covariance, np.ones(2, bool)).sum() == approx(2, 1e-3)


@pytest.mark.slow
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 40), st.sampled_from([5.0, 13.0, 1000.0]))
def test_forecast_does_not_extrapolate_unsupported_effect(seed, discount_count, future_price):
    prices, y = np.full(120, 9.99), 200 + 30 * make_noise(121, seed=seed)
    prices[np.random.default_rng(seed).choice(120, discount_count)] = 9.95
    extrapolated, at_range_limit = (
        slopelab.forecast(make_price_frame(np.append(prices, price), y), 1, regressors="price")
        for price in (future_price, np.clip(future_price, 9.95, 9.99))
    )
    assert extrapolated.forecast[0] == approx(at_range_limit.forecast[0], rel=0.05)


@pytest.mark.parametrize("count", [60, 200])
def test_forecast_extrapolates_supported_effect(count):
    prices = np.append(np.random.default_rng(0).uniform(8, 12, count), 15)
    expected = 400 - 20 * prices
    frame = make_price_frame(prices, expected + 2 * make_noise(count + 1))
    assert slopelab.forecast(frame, 1, regressors="price").forecast[0] == approx(100, rel=0.08)


def test_forecast_reports_groups_outside_training_range():
    frames = [
        make_price_frame(np.append(np.tile([8, 9, 12], 10), price), 50 + make_noise(31))
        for price in (10, 15)
    ]
    frame = pd.concat([frames[0].assign(shop="a"), frames[1].assign(shop="b")])
    notes = join_notes(slopelab.forecast(frame, 1, by="shop", regressors="price"))
    assert "price reaches 15 for b, outside its training range of 8 to 12." in notes
