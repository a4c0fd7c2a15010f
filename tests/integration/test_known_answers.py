"""Published results, and results that can be verified analytically."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.data.arrays import DATE_DTYPE
from slopelab.features.encodings import resolve_encoding
from tests.support import REPOSITORY_ROOT

TOY_DATA = [5, 6, 7, 8, 9], [30, 40, 50, 60, 70]
LINEAR_OPTIMUM = 0.985763762, 2.651541061, 187.606057  # training cost, test cost, forecast


@pytest.fixture
def real_kaggle(reference_directory):
    Path("data/external").mkdir(parents=True)
    Path("data/external/kaggle").symlink_to(reference_directory / "kaggle-random-linear-regression")


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("timestamp", [1686355200000]),
        ({"name": "elapsed", "origin": "1980-12-12"}, [15520]),
        ("ordinal", [6102023]),
        ("extraction", [6, 10, 2023]),
        ("periodic", approx([0.361714, -0.932289], abs=5e-7)),
        # A Saturday is two sevenths of a week past a Thursday, such as 1 January 1970.
        (
            {"name": "seasonal", "origin": "2023-06-01", "cycle": "weekly", "harmonics": 1},
            approx([9, np.sin(4 * np.pi / 7), np.cos(4 * np.pi / 7)]),
        ),
    ],
)
def test_encoding_matches_known_values(encoding, expected):
    trends, waves = resolve_encoding(encoding).encode(np.array(["2023-06-10"], DATE_DTYPE))
    assert [column[0] for column in (trends | waves).values()] == expected


def test_periodic_encoding_uses_leap_year_length():
    waves = resolve_encoding("periodic").encode(np.array(["2024-12-31"], DATE_DTYPE)).waves
    assert (waves["sin"][0], waves["cos"][0]) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["auto", "standard", "minmax", "whiten"])
@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        *((name, LINEAR_OPTIMUM) for name in ("timestamp", "elapsed", "ordinal", "extraction")),
        ("periodic", (0.971468728, 2.043062512, 188.177967)),
    ],
)
def test_aapl_fit_matches_known_optimum(run_untracked, encoding, scaling, expected):
    run = run_untracked(f"encoding={encoding}", f"scaling={scaling}").json
    assert (run["status"], run["rows"]) == ("converged", {"train": 15, "test": 6, "dropped": 0})
    assert (run["train_cost"], run["test_cost"]) == approx(expected[:2], abs=1e-9)
    assert run["forecast"]["x"] == "2023-06-26"
    assert run["forecast"]["value"] == approx(expected[2], abs=1e-6)
    assert run["baseline"]["test_cost"] == approx(5.380866667, abs=1e-9)


@pytest.mark.parametrize(
    ("encoding", "theta", "limit"),
    [
        ("timestamp", [-6677.021232, 4.0673546e-9], "7.03e-25"),
        ("elapsed", [-5272.046321, 0.35141944], "8.3e-09"),
    ],
)
def test_aapl_theta_and_stable_alpha_match_known_values(run_untracked, encoding, theta, limit):
    assert run_untracked(f"encoding={encoding}", "alpha=0.1").json["theta"] == approx(
        theta, rel=2e-8
    )
    diverged = run_untracked(f"encoding={encoding}", "alpha=0.1", "scaling=none")
    assert limit in diverged.error
    assert "scaling=auto" in diverged.error
    run = diverged.json
    assert run["status"] == "diverged"
    assert run["iterations"] <= 3
    assert [
        run[key] for key in ("theta", "train_cost", "test_cost", "validation_cost", "model")
    ] == [None] * 5
    assert len(list(Path().rglob("model.json"))) == 1  # the first run's


def test_constant_features_have_zero_coefficients_and_are_reported(run_untracked):
    run = run_untracked("encoding=extraction", "init=ones").json
    assert run["theta"][1] == run["theta"][3] == 0
    assert "coefficient 0: month, year" in run["notes"][0]


def test_degree_five_forecast_matches_known_value(run_untracked):
    assert run_untracked("encoding=timestamp", "degree=5").json["forecast"]["value"] == approx(
        220.62, abs=5e-3
    )


def test_book_preset_matches_known_values(run_untracked):
    run = run_untracked("preset=book").json
    assert (run["dataset"], run["test_cost"]) == ("book", None)
    assert run["train_cost"] == approx(0.928854115, abs=1e-9)
    assert run["forecast"]["value"] == approx(187.028637, abs=1e-6)


@pytest.mark.parametrize("scaling", ["none", "standard", "minmax", "whiten"])
@pytest.mark.parametrize(("start", "cost"), [([1, 5], 123), ([3, 11], 451)])
def test_toy_costs_match_known_values(start, cost, scaling):
    result = slopelab.fit(*TOY_DATA, init=start, scaling=scaling)
    assert result.costs[0] == approx(cost)
    assert result.thetas[0] == approx(start)
    assert result.theta == approx([-20, 10])
    assert result.costs[-1] == approx(0, abs=1e-18)


def test_kaggle_fit_matches_known_optimum(run_untracked, real_kaggle):
    run = run_untracked("dataset=kaggle").json
    assert run["rows"] == {"train": 699, "test": 300, "dropped": 1}
    assert "line 215" in run["notes"][0]
    assert run["theta"] == approx([-0.107265464, 1.000656382], abs=1e-9)
    assert (run["train_cost"], run["test_cost"]) == approx((3.933876367, 4.716461096), abs=1e-9)
    assert "0.000599" in run_untracked("dataset=kaggle", "scaling=none", "alpha=6e-4").error


def test_article_preset_matches_published_values(run_untracked, real_kaggle):
    run = run_untracked("preset=article").json
    assert (run["status"], run["iterations"]) == ("stopped_early", 29)
    assert run["theta"] == approx([0.014875209, 0.998818887], abs=1e-9)
    assert (run["train_cost"], run["test_cost"]) == approx((3.935746885, 4.728821098), abs=1e-9)
    assert (4 * run["train_cost"], 4 * run["test_cost"]) == approx((15.742, 18.915), abs=1e-3)


def test_article_preset_stops_early_on_simulated_data(run_untracked):
    run = run_untracked("preset=article").json
    assert (run["dataset"], run["status"]) == ("simulated", "stopped_early")


def test_portland_fit_matches_published_values(reference_directory):
    houses = pd.read_csv(reference_directory / "andrew-ng/ex1data2.txt", header=None)
    size, price = houses[0], houses[2] / 1000
    assert slopelab.fit(size, price).theta == approx([71.270492, 0.13452529], rel=1e-7)
    article = slopelab.fit(size, price, scaling="none", alpha=1e-7, stop={"max_iterations": 20})
    assert article.theta == approx([0.00008, 0.16538], abs=2e-5)
    assert article.predict([3000]) == approx([496.14], abs=0.02)


@pytest.mark.skipif(not os.environ.get("CI"), reason="a checkout's own runs rewrite these files")
@pytest.mark.parametrize(("name", "cost"), [("aapl", LINEAR_OPTIMUM[1]), ("kaggle", 4.716461096)])
def test_committed_metrics_match_real_data(name, cost):
    metrics = json.loads((REPOSITORY_ROOT / "results" / name / "metrics.json").read_text())
    assert (metrics["dataset"], metrics["test_cost"]) == (name, approx(cost, abs=1e-8))
