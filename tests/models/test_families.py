"""Families: agreement with statsmodels, the reading of weights, and prediction intervals."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit

import slopelab
from slopelab.errors import SlopelabError
from slopelab.features.links import LINKS
from slopelab.models.families import BinomialFamily, FittedValues, PoissonFamily
from slopelab.plugins import LinkLoss

GAMMA_FAMILY = sm.families.Gamma(sm.families.links.Log())


class GammaPlugin(LinkLoss):
    link = "log"

    def loss(self, eta, y):
        return eta + y * np.exp(-eta)

    def gradient(self, eta, y):
        return 1 - y * np.exp(-eta)


def sample_gamma(row_count, shape=2.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    return x, rng.gamma(shape, np.exp(1 + x / 2) / shape)


def make_fitted_values(eta, y, weights=None):
    weights = None if weights is None else np.asarray(weights, float)
    return FittedValues(np.asarray(eta, float), np.asarray(y, float), weights, 2, 1e-6)


def compute_coverage(result, x, y):
    _, lower, upper = result.model.predict_with_interval((x,))
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("name", LINKS)
def test_link_inverts_its_inverse(name):
    eta = np.linspace(0.1, 3, 7)
    assert LINKS[name].link(LINKS[name].inverse(eta)) == approx(eta)


@pytest.mark.parametrize("name", LINKS)
def test_inverse_derivative_matches_central_difference(name):
    link, eta = LINKS[name], np.linspace(0.1, 3, 7)
    expected = (link.inverse(eta + 1e-6) - link.inverse(eta - 1e-6)) / 2e-6
    assert link.inverse_derivative(eta) == approx(expected)


@pytest.mark.parametrize("loss", ["gamma", GammaPlugin()], ids=["built-in", "plug-in"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_gamma_matches_statsmodels(loss, is_weighted):
    x, y = sample_gamma(200)
    weights = np.linspace(1, 9, 200) if is_weighted else None
    expected = sm.GLM(y, sm.add_constant(x), GAMMA_FAMILY, var_weights=weights).fit(tol=1e-13)
    result = slopelab.fit(x, y, weights=weights, loss=loss, errors="classical")
    assert result.theta == approx(expected.params)
    assert result.model.standard_errors == approx(expected.bse, rel=1e-5)


def test_gamma_rejects_zero():
    with pytest.raises(SlopelabError, match="loss=gamma requires y to be positive"):
        slopelab.fit([1, 2, 3, 4], [1, 0, 2, 3], loss="gamma")


def test_proportions_with_trials_match_statsmodels():
    rng = np.random.default_rng(1)
    x, trials = np.linspace(-3, 3, 12), rng.integers(5, 60, 12)
    successes = rng.binomial(trials, expit(x))
    outcomes = np.column_stack([successes, trials - successes])
    expected = sm.GLM(outcomes, sm.add_constant(x), sm.families.Binomial()).fit(tol=1e-13)
    result = slopelab.fit(
        x, successes / trials, weights=trials, loss="logistic", errors="classical"
    )
    assert result.theta == approx(expected.params)
    assert result.model.standard_errors == approx(expected.bse, rel=1e-5)


@pytest.mark.parametrize(
    ("eta", "y", "weights", "kind"),
    [
        ([-1, 0, 1, 2], [0, 1, 0, 1], None, "known"),
        ([-1, 0, 1, 2], [0.3, 0.5, 0.7, 0.9], [10, 10, 10, 10], "known"),
        ([-1, 0, 1, 2], [0.9, 0.1, 0.9, 0.1], [10, 10, 10, 10], "estimated"),
        ([-1, 0, 1, 2], [0.31, 0.52, 0.73, 0.94], [10, 10, 10, 10], "undefined"),
        ([-1, 0, 1, 2], [0.3, 0.5, 0.7, 0.9], None, "undefined"),
        ([-1, -1, 0, 0, 1, 1], [0, 1, 0, 1, 0, 1], [73, 27, 50, 50, 27, 73], "known"),
        ([-1, 0, 1, 2], [0, 1, 0, 1], [120, 340, 560, 210], "undefined"),
        ([0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 0], [120, 340, 560, 210, 90, 400], "undefined"),
    ],
    ids=[
        "binary",
        "trials",
        "overdispersed trials",
        "fractional successes",
        "no trials",
        "frequency table",
        "survey weights",
        "survey weights with repeated inputs",
    ],
)
def test_binomial_dispersion_depends_on_the_reading_of_weights(eta, y, weights, kind):
    assert BinomialFamily().estimate_dispersion(make_fitted_values(eta, y, weights)).kind == kind


@pytest.mark.parametrize("unit", [1e-12, 0.01, 0.37])
def test_poisson_dispersion_is_undefined_for_non_integer_y(unit):
    y = np.array([1, 2, 4, 9]) * unit
    assert PoissonFamily().estimate_dispersion(make_fitted_values(np.log(y), y)).kind == "undefined"


@pytest.mark.parametrize("loss", ["gamma", "poisson"])
@settings(max_examples=5, derandomize=True, deadline=None)
@given(exponent=st.integers(-9, 9))
def test_prediction_interval_scales_with_the_unit_of_y(loss, exponent):
    x, y = sample_gamma(60)
    unit = 10.0**exponent
    expected = slopelab.fit(x, y, loss=loss).model.predict_with_interval((x,))
    actual = slopelab.fit(x, y * unit, loss=loss).model.predict_with_interval((x,))
    assert np.array(actual) / unit == approx(np.array(expected), rel=1e-4)


@pytest.mark.parametrize("loss", ["gamma", "poisson", GammaPlugin()])
@pytest.mark.parametrize("shape", [0.7, 20])
def test_continuous_prediction_interval_covers_new_rows(loss, shape):
    result = slopelab.fit(*sample_gamma(1000, shape), loss=loss)
    assert 0.92 < compute_coverage(result, *sample_gamma(4000, shape, seed=1)) < 0.975


def test_continuous_prediction_interval_includes_frequent_zeros():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = rng.gamma(3 * rng.poisson(np.exp(x / 2)), 0.1)
    result = slopelab.fit(x[:1000], y[:1000], loss="poisson")
    assert 0.93 < compute_coverage(result, x[1000:], y[1000:]) < 0.98


@pytest.mark.slow
def test_gamma_intervals_survive_serialisation(run_cli):
    x, y = sample_gamma(50)
    np.savetxt("costs.csv", np.column_stack([x, y]), delimiter=",", header="x,y", comments="")
    run_cli("run", "costs.csv", "--formula=y ~ x", "loss=gamma", "tracking=none")
    (path,) = Path().rglob("model.json")
    actual = slopelab.load_model(path).predict_interval(x)
    expected = slopelab.fit(x, y, loss="gamma").predict_interval(x)
    assert np.asarray(actual) == approx(np.asarray(expected))


class LogHuberPlugin(LinkLoss):
    link = "log"

    def loss(self, eta, y):
        psi = self.gradient(eta, y)
        return psi * (eta - np.log(y) - psi / 2)

    def gradient(self, eta, y):
        return (eta - np.log(y)).clip(-0.5, 0.5)


@pytest.mark.parametrize("errors", ["auto", "classical", "robust"])
def test_m_estimator_plugin_has_its_asymptotic_error_and_coverage(errors):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = np.exp(x / 2 + rng.normal(size=4000) / 2)
    result = slopelab.fit(x[:1000], y[:1000], loss=LogHuberPlugin(), errors=errors)
    efficiency = 0.903  # of Huber's estimator at a threshold of one standard deviation
    assert result.model.standard_errors[1] == approx(0.5 / np.sqrt(1000 * efficiency), rel=0.15)
    assert 0.93 < compute_coverage(result, x[1000:], y[1000:]) < 0.97
