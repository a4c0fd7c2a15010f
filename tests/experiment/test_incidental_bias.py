"""The refusal of logistic fits whose levels bias a slope."""

import numpy as np
import pandas as pd
import pytest

import slopelab
from slopelab.errors import SlopelabError

FORMULA = "y ~ a + C(pair)"


def make_binary_panel(level_count, rows_per_level, slope=1.0):
    rng = np.random.default_rng(0)
    pair = np.arange(level_count).repeat(rows_per_level)
    a = rng.normal(size=len(pair))
    eta = slope * a + rng.normal(size=level_count)[pair]
    return pd.DataFrame({"pair": pair, "a": a, "y": rng.binomial(1, 1 / (1 + np.exp(-eta)))})


@pytest.mark.parametrize(
    ("level_count", "rows_per_level", "slope"), [(90, 2, 1), (500, 2, 0), (500, 20, 1)]
)
def test_biased_logistic_fit_is_refused(level_count, rows_per_level, slope):
    frame = make_binary_panel(level_count, rows_per_level, slope)
    with pytest.raises(SlopelabError, match=r"each level of pair.*incidental-parameter"):
        slopelab.fit(FORMULA, frame, loss="logistic")


def test_logistic_fit_with_many_rows_per_level_is_accepted():
    result = slopelab.fit(FORMULA, make_binary_panel(110, 200), loss="logistic")
    assert result.theta[1] == pytest.approx(1, abs=0.06)


def test_trials_count_as_rows():
    frame = make_binary_panel(110, 2)
    frame["y"] = np.random.default_rng(1).binomial(200, 1 / (1 + np.exp(-frame.a))) / 200
    result = slopelab.fit(FORMULA, frame.assign(trials=200), loss="logistic", weights="trials")
    assert result.theta[1] == pytest.approx(1, abs=0.06)


def test_penalised_logistic_fit_is_accepted():
    penalty = {"name": "ridge", "strength": 0.1}
    result = slopelab.fit(FORMULA, make_binary_panel(110, 2), loss="logistic", penalty=penalty)
    assert result.status == "converged"
