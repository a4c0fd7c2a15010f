"""Invariants of every loss and penalty, with and without weights and groups."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import linprog, minimize
from scipy.special import xlogy

import slopelab

LOSSES = {
    "squared": "squared",
    "huber": "huber",
    "quantile": {"name": "quantile", "quantile": 0.7},
    "logistic": "logistic",
    "poisson": "poisson",
}
L1_RATIOS = {"none": 0, "ridge": 0, "lasso": 1, "elastic_net": 0.5}
STRENGTH = 0.05


@dataclass(frozen=True)
class Case:
    loss: str
    penalty: str
    is_weighted: bool
    is_grouped: bool
    seed: int

    def __str__(self):
        labels = [self.loss, self.penalty]
        if self.is_weighted:
            labels.append("weights")
        if self.is_grouped:
            labels.append("by")
        return "-".join(labels)

    def make_rows(self):
        rng = np.random.default_rng(self.seed)
        row_count = int(rng.integers(70, 130))
        rows = pd.DataFrame(
            rng.normal(size=(row_count, 2)) @ [[1, 0.5], [0, 1]], columns=["a", "b"]
        )
        rows["kind"] = rng.choice(["p", "q", "r"], row_count)
        rows["g"], rows["w"] = np.arange(row_count) % 2, rng.integers(1, 4, row_count)
        rows["y"] = 1 + rows.a - 0.5 * rows.b + (rows.kind == "q") + rng.standard_t(4, row_count)
        if self.loss == "logistic":
            rows["y"] = (rows.y + rng.normal(0, 2, row_count) > 1) * 1.0
        if self.loss == "poisson":
            rows["y"] = rng.poisson(np.exp(rows.y.clip(-3, 4) / 2)) * 1.0
        return rows

    def fit(self, rows, strength=STRENGTH, **settings):
        penalty = {"name": self.penalty} | (
            {"strength": strength} if self.penalty != "none" else {}
        )
        result = slopelab.fit(
            rows[["a", "b", "kind"]],
            rows.y,
            weights=rows.w if self.is_weighted else None,
            by=rows.g if self.is_grouped else None,
            loss=LOSSES[self.loss],
            penalty=penalty,
            **settings,
        )
        assert result.status == "converged"
        return result

    def fit_theta(self, rows, **settings):
        return np.array(self.fit(rows, **settings).theta, ndmin=2)


CASES = [
    Case(*options, seed)
    for seed, options in enumerate(product(LOSSES, L1_RATIOS, (False, True), (False, True)))
]


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", list(cases), ids=str)


def assert_same_fit(case, rows, thetas, expected_thetas, strength=STRENGTH):
    """Compare costs, and θ too unless the loss is pinball, whose minimiser need not be unique."""
    if case.loss != "quantile":
        assert thetas == approx(expected_thetas, abs=1e-6)
    for (_, group_rows), theta, expected_theta in zip(
        split_groups(case, rows), thetas, expected_thetas, strict=True
    ):
        cost = ReferenceCost(case, group_rows, theta, strength)
        assert cost(theta) == approx(cost(expected_theta), rel=1e-7)


def split_groups(case, rows):
    return rows.groupby(rows.g if case.is_grouped else np.zeros(len(rows)))


class ReferenceCost:
    """An independent implementation of J. Huber's scale is estimated at `theta`."""

    def __init__(self, case, rows, theta, strength=STRENGTH):
        dummies = [rows.kind == level for level in "qr"]
        self.X, self.y = (
            np.column_stack([np.ones(len(rows)), rows.a, rows.b, *dummies]),
            rows.y.values,
        )
        counts = rows.w.values if case.is_weighted else np.ones(len(rows), int)
        self.w, self.case = counts / counts.sum(), case
        self.scale = np.repeat(self.X, counts, axis=0).std(axis=0)
        self.delta = 1.345 * np.median(np.abs(self.X @ theta - self.y).repeat(counts)) / 0.67448975
        if case.penalty == "none":
            strength = 0.0
        self.l1, self.l2 = (
            strength * L1_RATIOS[case.penalty],
            strength * (1 - L1_RATIOS[case.penalty]),
        )

    def __call__(self, theta):
        v = theta * self.scale
        return (
            self.w @ self.compute_losses(self.X @ theta)
            + self.l1 * abs(v).sum()
            + self.l2 * v @ v / 2
        )

    def compute_losses(self, eta):
        r, d = eta - self.y, self.delta
        return {
            "squared": r * r / 2,
            "huber": np.where(abs(r) < d, r * r / 2, d * (abs(r) - d / 2)),
            "quantile": np.maximum(0.3 * r, -0.7 * r),
            "logistic": np.logaddexp(0, eta) - self.y * eta,
            "poisson": np.exp(eta) - self.y * eta + xlogy(self.y, self.y) - self.y,
        }[self.case.loss]

    def find_minimum(self, start):
        if self.case.loss == "quantile" and not self.l2:
            identity, l1_weights = np.eye(len(self.y)), self.l1 * self.scale
            costs = np.concatenate([l1_weights, l1_weights, 0.7 * self.w, 0.3 * self.w])
            return linprog(
                costs, A_eq=np.hstack([self.X, -self.X, identity, -identity]), b_eq=self.y
            ).fun
        return minimize(self, start + 0.01, method="Nelder-Mead", tol=1e-9).fun


@pytest.mark.slow
@parametrize_cases(CASES)
def test_converged_cost_matches_reference_solver(case):
    rows = case.make_rows()
    for (_, group_rows), theta in zip(split_groups(case, rows), case.fit_theta(rows), strict=True):
        cost = ReferenceCost(case, group_rows, theta)
        assert cost(theta) <= cost.find_minimum(theta) * (1 + 1e-7)


@pytest.mark.slow
@parametrize_cases(CASES)
@pytest.mark.parametrize("factor", [1e-7, 1e9])
def test_rescaling_input_rescales_only_its_slope(case, factor):
    rows = case.make_rows()
    scaled = case.fit_theta(rows.assign(a=rows.a * factor)) * [1, factor, 1, 1, 1]
    assert_same_fit(case, rows, scaled, case.fit_theta(rows))


@pytest.mark.slow
@parametrize_cases(
    case for case in CASES if not case.is_grouped and case.loss not in ("logistic", "poisson")
)
@pytest.mark.parametrize("factor", [1e-6, 1e9])
def test_rescaling_y_rescales_theta(case, factor):
    rows = case.make_rows()
    fits = [case.fit(frame, "auto") for frame in (rows, rows.assign(y=rows.y * factor))]
    original_metrics, scaled_metrics = (fit.metrics for fit in fits)
    assert fits[1].theta / factor == approx(
        fits[0].theta, abs=0.02 if case.loss == "quantile" else 1e-4
    )
    assert scaled_metrics["standard_error_method"] == original_metrics["standard_error_method"]


@pytest.mark.slow
@parametrize_cases(case for case in CASES if case.is_weighted)
def test_integer_weights_match_repeated_rows(case):
    rows = case.make_rows()
    repeated = replace(case, is_weighted=False).fit_theta(rows.loc[rows.index.repeat(rows.w)])
    assert_same_fit(case, rows, case.fit_theta(rows), repeated)
    with_negligible_rows = pd.concat(
        [rows, rows[:3].assign(y=1, a=9.0, w=1e-12)], ignore_index=True
    )
    assert_same_fit(case, rows, case.fit_theta(with_negligible_rows), repeated)


@pytest.mark.slow
@parametrize_cases(CASES)
def test_fit_is_invariant_to_labels_and_row_order(case):
    rows = case.make_rows()
    renamed = rows.assign(kind=rows.kind.map({"p": "None", "q": "average", "r": "total"}))
    assert case.fit_theta(renamed) == approx(case.fit_theta(rows), abs=1e-12)
    assert_same_fit(
        case, rows, case.fit_theta(rows.sample(frac=1, random_state=0)), case.fit_theta(rows)
    )


@pytest.mark.slow
@parametrize_cases(case for case in CASES if case.loss in ("huber", "quantile"))
def test_robust_fit_is_invariant_to_outlier_magnitude(case):
    rows = case.make_rows()
    strength = STRENGTH if case.is_grouped else "auto"
    moderate, extreme = (
        case.fit(rows.assign(y=rows.y.mask(rows.index == 5, y)), strength) for y in (1e4, 1e15)
    )
    assert np.array(extreme.theta) == approx(np.array(moderate.theta), abs=1e-5)
    assert extreme.coefficients.values == approx(
        moderate.coefficients.values, abs=1e-4, nan_ok=True
    )
    new_rows = rows[["g", "a", "b", "kind"] if case.is_grouped else ["a", "b", "kind"]]
    assert np.array(extreme.predict_interval(new_rows)) == approx(
        np.array(moderate.predict_interval(new_rows)), abs=1e-4
    )


@parametrize_cases(case for case in CASES if not case.is_grouped and case.loss != "quantile")
def test_gradient_matches_finite_differences_of_cost(case):
    result = case.fit(case.make_rows())
    theta, steps = result.theta + 0.3, 1e-6 * np.eye(5)
    differences = [(result.cost(theta + step) - result.cost(theta - step)) / 2e-6 for step in steps]
    assert result.gradient(theta) == approx(differences, abs=1e-6)
    assert result.cost(result.theta) == approx(result.costs[-1])
