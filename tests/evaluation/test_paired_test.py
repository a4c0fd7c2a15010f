"""The paired test, against statsmodels and by seeded simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from slopelab.evaluation.paired_test import compute_paired_test

REPETITION_COUNT = 200
START_DATE = np.datetime64("2024-01-01", "us")


def make_dates(day_indices):
    return START_DATE + day_indices * np.timedelta64(1, "D")


def draw_autoregression(rng, count, rho):
    innovations = rng.normal(size=count)
    innovations[1:] *= np.sqrt(1 - rho**2)  # the first value has the stationary variance
    return lfilter([1], [1, -rho], innovations)


def draw_independent_errors(rng):
    return rng.normal(size=100), {}


def draw_serial_errors(rng):
    return draw_autoregression(rng, 120, 0.8), {"dates": make_dates(np.arange(120))}


def draw_clustered_errors(rng):
    clusters = np.repeat(np.arange(30), np.arange(30) + 2)
    errors = 0.7 * rng.normal(size=30)[clusters] + 0.7 * rng.normal(size=len(clusters))
    return errors, {"clusters": clusters}


def draw_panel_errors(rng):
    day_indices, clusters = np.divmod(np.arange(40 * 20), 20)
    shocks = draw_autoregression(rng, 40, 0.5)[day_indices] + rng.normal(size=20)[clusters]
    errors = 0.5 * shocks + 0.7 * rng.normal(size=len(shocks))
    return errors, {"dates": make_dates(day_indices), "clusters": clusters}


def simulate_verdicts(draw_errors, baseline_bias, candidate_bias):
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(REPETITION_COUNT):
        errors, structure = draw_errors(rng)
        losses = (errors + baseline_bias) ** 2, (errors + candidate_bias) ** 2
        verdicts.append(compute_paired_test(*losses, **structure).verdict)
    return np.array(verdicts)


ERROR_STRUCTURES = pytest.mark.parametrize(
    "draw_errors",
    [draw_independent_errors, draw_serial_errors, draw_clustered_errors, draw_panel_errors],
)


@ERROR_STRUCTURES
def test_paired_test_ties_equally_good_models(draw_errors):
    assert np.mean(simulate_verdicts(draw_errors, 0.5, -0.5) == "tie") >= 0.9


@ERROR_STRUCTURES
def test_paired_test_prefers_an_unbiased_model(draw_errors):
    assert np.mean(simulate_verdicts(draw_errors, 2.0, 0.0) == "better") >= 0.8


@pytest.mark.parametrize(("date_count", "rho"), [(12, 0.8), (30, 0.8), (30, 0.99)])
def test_paired_test_ties_equally_good_models_on_a_short_persistent_series(date_count, rho):
    def draw_errors(rng):
        dates = make_dates(np.arange(date_count))
        return draw_autoregression(rng, date_count, rho), {"dates": dates}

    assert np.mean(simulate_verdicts(draw_errors, 0.5, -0.5) == "tie") >= 0.9


@pytest.mark.parametrize(("date_count", "min_win_rate"), [(12, 0.6), (30, 0.95)])
def test_paired_test_prefers_half_the_error_on_a_short_series(date_count, min_win_rate):
    dates = make_dates(np.arange(date_count))
    errors = abs(np.random.default_rng(0).normal(size=(REPETITION_COUNT, date_count)))
    verdicts = np.array([compute_paired_test(row, row / 2, dates=dates).verdict for row in errors])
    assert np.mean(verdicts == "better") >= min_win_rate


@pytest.mark.parametrize("first_weekday", range(7))
def test_paired_test_does_not_mistake_a_weekly_cycle_for_a_random_walk(first_weekday):
    day_indices = first_weekday + np.arange(21)
    errors = np.sin(2 * np.pi * day_indices / 7)
    test = compute_paired_test((errors + 5) ** 2, (errors + 3) ** 2, dates=make_dates(day_indices))
    assert test.verdict == "better"


def test_paired_test_rejects_a_model_whose_error_grows_over_time():
    day_indices = np.arange(60)
    errors = np.random.default_rng(0).normal(size=60)
    test = compute_paired_test(
        errors**2, (errors + day_indices) ** 2, dates=make_dates(day_indices)
    )
    assert test.verdict == "worse"


def test_paired_test_rejects_a_model_with_large_and_unstable_losses():
    baseline, candidate = np.random.default_rng(0).exponential(size=(2, 30))
    candidate *= np.append(1e6, np.full(29, 10))
    assert compute_paired_test(baseline, candidate).verdict == "worse"


def test_margin_of_independent_rows_matches_scipy():
    baseline, candidate = np.random.default_rng(0).exponential(size=(2, 25))
    lower, upper = stats.ttest_rel(candidate, baseline).confidence_interval()
    assert compute_paired_test(baseline, candidate).margin == pytest.approx((upper - lower) / 2)


def test_margin_of_equal_clusters_matches_statsmodels():
    baseline, candidate = np.random.default_rng(0).exponential(size=(2, 60))
    clusters = np.arange(60) % 12
    fit = sm.OLS(candidate - baseline, np.ones(60)).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    lower, upper = fit.conf_int()[0]
    margin = compute_paired_test(baseline, candidate, clusters=clusters).margin
    assert margin == pytest.approx((upper - lower) / 2)


def test_paired_test_ties_on_rounding_error():
    losses = np.linspace(1, 2, 50)
    assert compute_paired_test(losses, losses * (1 - 1e-12)).verdict == "tie"


@given(seed=st.integers(0, 100), row_count=st.integers(1, 40), date_count=st.integers(1, 40))
def test_margin_is_invariant_to_the_order_of_rows_and_models(seed, row_count, date_count):
    rng = np.random.default_rng(seed)
    baseline, candidate, weights = rng.exponential(size=(3, row_count))
    columns = {
        "weights": weights,
        "dates": make_dates(rng.integers(date_count, size=row_count)),
        "clusters": rng.integers(4, size=row_count),
    }
    order = rng.permutation(row_count)
    shuffled = {name: column[order] for name, column in columns.items()}
    expected = compute_paired_test(baseline, candidate, **columns).margin
    margin = compute_paired_test(candidate[order], baseline[order], **shuffled).margin
    assert margin == pytest.approx(expected)
