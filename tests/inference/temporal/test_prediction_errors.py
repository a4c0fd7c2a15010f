"""Prediction intervals for dated rows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import get_sample_data
from pytest import approx

import slopelab
from slopelab.data.arrays import ONE_DAY
from slopelab.forecasting.likelihood import compute_posterior_weights
from slopelab.inference.temporal.kernels import build_kernel_grid
from slopelab.inference.temporal.prediction_errors import tabulate_temporal_errors
from slopelab.inference.temporal.residual_model import fit_residual_model
from tests.inference.simulation import (
    build_time_bins,
    compute_ols_interval,
    simulate_ar1_trend,
    to_dates,
)

DATES = np.datetime64("2020-01-01") + np.arange(270) * ONE_DAY


def compute_winkler_score(lower, upper, y):
    return upper - lower + 40 * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0))


def measure_coverage(days, y, is_test):
    result = slopelab.fit(to_dates(days[~is_test]), y[~is_test])
    lower, upper = result.predict_interval(to_dates(days[is_test]))
    return np.mean((lower <= y[is_test]) & (y[is_test] <= upper))


@pytest.fixture(params=["AAPL", "S&P 500", "GOOG"])
def prices(request):
    if request.param == "GOOG":  # 2004 to 2008, from Matplotlib's sample data
        rows = get_sample_data("goog.npz")["price_data"]
        return rows["date"], rows["close"]
    file, column = {
        "AAPL": ("aapl-yahoo/AAPL_2005_2023.csv", "Close"),
        "S&P 500": ("investing/SP500_Historical_Data.csv", "Price"),
    }[request.param]
    path = request.getfixturevalue("reference_directory") / file
    rows = pd.read_csv(path, parse_dates=["Date"], thousands=",").sort_values("Date")
    return rows["Date"].to_numpy(), rows[column].to_numpy()


def test_tabulate_temporal_errors_matches_dense_kriging():
    rng = np.random.default_rng(0)
    days = np.sort(rng.choice(90, 20, replace=False))
    y = rng.normal(size=20).cumsum()
    bins, design = build_time_bins(to_dates(days), y)
    model = fit_residual_model(bins, design.axes)
    kernel_grid = build_kernel_grid(bins.timeline)
    table = tabulate_temporal_errors(model)

    new_days = table.grid_days + days[-1]
    X, X_new = np.vander(days, 2), np.vander(new_days, 2)
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    kernel_results = []
    for (scale_index, _), noise in np.ndenumerate(kernel_grid.noise):
        length_scale = kernel_grid.length_scales[scale_index]
        K, K_new = (np.exp(-abs(t[:, None] - days) / length_scale) for t in (days, new_days))
        K += noise * np.eye(20)
        precision = np.linalg.inv(K)
        information = X.T @ precision @ X
        gls = np.linalg.solve(information, X.T @ precision)
        scale = residuals @ precision @ (residuals - X @ gls @ residuals) / 18
        deviance = np.linalg.slogdet(K)[1] + np.linalg.slogdet(information)[1] + 18 * np.log(scale)
        W = K_new @ precision + (X_new - K_new @ precision @ X) @ gls
        variance = scale * (1 + noise - 2 * (W * K_new).sum(1) + (W @ K * W).sum(1))
        kernel_results.append((np.exp(-deviance / 2), W @ residuals, variance))
    likelihoods, means, variances = map(np.array, zip(*kernel_results, strict=True))
    prior = np.exp(kernel_grid.log_prior).ravel()
    expected_weights = likelihoods * prior / (likelihoods @ prior)

    weights = compute_posterior_weights(model.likelihoods.log_likelihood, kernel_grid.log_prior)
    assert weights.ravel() == approx(expected_weights, rel=1e-6)
    z = design.axes.build_whitener().transform(design.feature_map.transform([to_dates(new_days)]))
    mean, variance = table.compute_moments(z, table.grid_days)
    assert mean == approx(expected_weights @ means, rel=1e-6, abs=1e-8)
    assert variance == approx(expected_weights @ (variances + (means - mean) ** 2), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_predict_interval_coverage_with_ar1_errors(rho):
    rng = np.random.default_rng(2)
    is_covered, width_ratios, is_slope_covered = [], [], []
    for _ in range(200):
        y = simulate_ar1_trend(rng, rho)
        result = slopelab.fit(DATES[:250], y[:250])
        lower, upper = result.predict_interval(DATES[250:])
        assert (lower + upper) / 2 == approx(result.predict(DATES[250:]))
        assert (np.diff(upper - lower) > 0).all()
        is_covered.append((lower <= y[250:]) & (y[250:] <= upper))
        ols_interval = compute_ols_interval(np.arange(250), y[:250], np.arange(250, 270))
        width_ratios.append((upper - lower) / np.ptp(ols_interval, axis=0))
        is_slope_covered.append(abs(result.theta[1] - 0.1) < 1.96 * result.standard_errors[1])
    print(f"ρ={rho}: coverage {np.mean(is_covered):.1%}, of slope {np.mean(is_slope_covered):.1%}")
    print(f"width over OLS: mean {np.mean(width_ratios):.2f}, max {np.max(width_ratios):.2f}")
    assert 0.91 <= np.mean(is_covered) <= 0.99
    assert np.mean(is_slope_covered) > 0.9
    if rho == 0:
        assert np.max(width_ratios) < 1.2


@pytest.mark.slow
@pytest.mark.parametrize(("train_size", "horizon"), [(15, 6), (60, 10), (250, 20)])
def test_predict_interval_coverage_on_real_prices(prices, train_size, horizon):
    dates, closes = prices
    days = (dates - dates[0]) / np.timedelta64(1, "D")
    coverages, scores = [], []
    for start in range(0, len(closes) - train_size - horizon + 1, 21):
        train = slice(start, start + train_size)
        test = slice(train.stop, train.stop + horizon)
        intervals = (
            slopelab.fit(dates[train], closes[train]).predict_interval(dates[test]),
            compute_ols_interval(days[train], closes[train], days[test]),
        )
        y = closes[test]
        coverages.append([np.mean((lower <= y) & (y <= upper)) for lower, upper in intervals])
        scores.append([compute_winkler_score(*interval, y).mean() for interval in intervals])
    coverage, score = np.mean(coverages, axis=0), np.mean(scores, axis=0)
    print(f"({train_size}, {horizon}): coverage {coverage.round(3)}, Winkler {score.round(1)}")
    assert 0.88 <= coverage[0] <= 0.98
    assert score[0] < score[1]


def test_predict_interval_is_invariant_to_duplicated_rows():
    y = simulate_ar1_trend(np.random.default_rng(3), 0.9)[:250]
    expected = slopelab.fit(DATES[:250], y).predict_interval(DATES[250:])
    actual = slopelab.fit(DATES[:250].repeat(40), y.repeat(40)).predict_interval(DATES[250:])
    assert np.array(actual) == approx(np.array(expected), rel=1e-6)


def test_predict_interval_is_invariant_to_row_order_and_block_size(monkeypatch):
    rng = np.random.default_rng(5)
    dates = DATES[0] + np.sort(rng.integers(900, size=9000)) * ONE_DAY
    y, order = rng.normal(size=9000).cumsum(), rng.permutation(9000)
    new_dates = DATES + 900 * ONE_DAY
    expected = slopelab.fit(dates, y).predict_interval(new_dates)
    monkeypatch.setattr("slopelab.data.blocks.BLOCK_CELLS", 1)
    monkeypatch.setattr("slopelab.inference.temporal.time_bins.SORT_BLOCK_ROWS", 2500)
    actual = slopelab.fit(dates[order], y[order]).predict_interval(new_dates)
    assert np.array(actual) == approx(np.array(expected))


def test_predict_interval_is_invariant_to_date_frequency():
    y = simulate_ar1_trend(np.random.default_rng(6), 1)[:250]
    weekly_dates = DATES[0] + 7 * np.arange(270) * ONE_DAY
    daily = slopelab.fit(DATES[:250], y).predict_interval(DATES[250:])
    weekly = slopelab.fit(weekly_dates[:250], y).predict_interval(weekly_dates[250:])
    assert np.array(weekly) == approx(np.array(daily))


@pytest.mark.slow
def test_predict_interval_coverage_with_repeated_dates_and_a_covariate():
    rng = np.random.default_rng(4)
    X = pd.DataFrame({"day": DATES.repeat(4), "shift": np.tile([0.0, 1, 2, 3], 270)})
    is_covered = []
    for _ in range(60):
        y = simulate_ar1_trend(rng, 0.7).repeat(4) + X["shift"] + rng.normal(0, 2, 1080)
        lower, upper = slopelab.fit(X[:1000], y[:1000]).predict_interval(X[1000:])
        is_covered.append((lower <= y[1000:]) & (y[1000:] <= upper))
    assert 0.92 < np.mean(is_covered) < 0.98


@pytest.mark.slow
@pytest.mark.parametrize(("before", "gap", "after"), [(30, 300, 30), (100, 1000, 3)])
def test_predict_interval_coverage_of_random_walk_inside_gap(before, gap, after):
    rng = np.random.default_rng(3)
    days = np.arange(before + gap + after)
    is_test = (days >= before) & (days < before + gap)
    walks = rng.normal(size=(120, len(days))).cumsum(axis=1)
    coverage = np.mean([measure_coverage(days, y, is_test) for y in walks])
    print(f"gap of {gap} days: coverage {coverage:.1%}")
    assert 0.9 <= coverage <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize(("date_count", "test_day"), [(2, 60), (2, 15), (3, 90), (3, 45)])
def test_predict_interval_coverage_with_few_dates_and_many_rows(date_count, test_day):
    rng = np.random.default_rng(4)
    days = np.append(30 * np.arange(date_count), test_day).repeat(50)
    shocks = rng.normal(0, 3, (200, date_count + 1)).repeat(50, axis=1)
    coverage = np.mean([measure_coverage(days, y, days == test_day) for y in rng.normal(shocks)])
    print(f"{date_count} dates, test day {test_day}: coverage {coverage:.1%}")
    assert coverage >= 0.9


@pytest.mark.slow
def test_predict_interval_width_with_bursts_of_observations():
    dates = to_dates((np.arange(30)[:, None] + np.arange(3) / 1440).ravel())
    noise = np.random.default_rng(5).normal(size=(30, 90))
    widths = [np.ptp(slopelab.fit(dates, y).predict_interval(to_dates([30]))) for y in noise]
    print(f"bursts: mean width {np.mean(widths):.2f}, max {np.max(widths):.2f}")
    assert np.mean(widths) == approx(4, rel=0.1)
    assert max(widths) < 6
