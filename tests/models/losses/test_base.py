"""The link functions that a plug-in loss may declare."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import slopelab
from slopelab.models.losses.base import LinkLoss

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.uniform(0, 10, 60), "base": RNG.uniform(0, 9, 60)})
FRAME["y"] = 500 + 3 * FRAME.x + FRAME.base + RNG.normal(size=60)


class IdentitySquared(LinkLoss):
    link = "identity"

    def loss(self, eta, y):
        return (eta - y) ** 2 / 2

    def gradient(self, eta, y):
        return eta - y


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + offset(base)", "log(y) ~ x"])
def test_identity_link_predictions_match_squared_loss(formula):
    result = slopelab.fit(formula, data=FRAME, loss=IdentitySquared())
    expected = slopelab.fit(formula, data=FRAME)
    assert np.array(result.predict_with_interval(FRAME)) == approx(
        np.array(expected.predict_with_interval(FRAME))
    )


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + offset(base)", "log(y) ~ x"])
def test_identity_link_metrics_match_squared_loss(formula):
    metrics = slopelab.fit(formula, data=FRAME, loss=IdentitySquared()).metrics
    expected = slopelab.fit(formula, data=FRAME).metrics
    keys = "train_cost", "train_loss", "validation_cost", "validation_loss"
    assert [metrics[key] for key in keys] == approx([expected[key] for key in keys])


def test_identity_link_standard_errors_match_ols():
    result = slopelab.fit("y ~ x", data=FRAME, loss=IdentitySquared(), errors="classical")
    expected = sm.OLS(FRAME.y, sm.add_constant(FRAME.x)).fit().bse.values
    assert result.standard_errors == approx(expected, rel=1e-4)


def test_fit_intercept_only_with_identity_link_returns_mean():
    assert IdentitySquared().fit_intercept_only(FRAME.y.values, None) == approx(FRAME.y.mean())


def test_fit_rejects_unknown_link():
    class Probit(IdentitySquared):
        link = "probit"

    with pytest.raises(slopelab.SlopelabError, match="link='probit'"):
        slopelab.fit("y ~ x", data=FRAME, loss=Probit())
