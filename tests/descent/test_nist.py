"""NIST's Statistical Reference Datasets for linear regression, with default settings."""

import re
from fractions import Fraction

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from pytest import approx

import slopelab


def load_nist_dataset(reference_directory, name):
    lines = (reference_directory / "nist-strd" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        [line.split()[1:3] for line in lines[:60] if re.match(r"\s+B\d+\s", line)], float
    )
    data = np.loadtxt(lines[60:])
    return data[:, 1:], data[:, 0], *certified.T


def count_correct_digits(estimate, certified):
    return -np.log10(np.abs(estimate / np.array(certified, float) - 1).max() + 1e-15)


def fit_polynomial_by_qr(x, y, degree):
    z = (x - x.mean()) / x.std()
    q, r = np.linalg.qr(np.vander(z, degree + 1, increasing=True))
    return Polynomial(np.linalg.solve(r, q.T @ y))(Polynomial([-x.mean(), 1]) / x.std()).coef


def fit_polynomial_exactly(x, y, degree):
    """Solve the normal equations by Gauss-Jordan elimination in rational arithmetic."""
    A = np.array([[Fraction(value) ** k for k in range(degree + 1)] for value in x])
    system = np.column_stack([A.T @ A, A.T @ np.array([Fraction(value) for value in y])])
    for i in range(degree + 1):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    return system[:, -1]


@pytest.mark.parametrize(
    ("name", "degree", "required_digits"),
    [
        ("Norris", 1, 12),
        ("NoInt1", 1, 14),
        ("Longley", 1, 13),
        ("Wampler1", 5, 9),
        ("Wampler3", 5, 9),
        ("Filip", 10, 13),
    ],
)
def test_fit_matches_certified_digits(reference_directory, name, degree, required_digits):
    X, y, theta, errors = load_nist_dataset(reference_directory, name)
    result = slopelab.fit(X, y, degree=degree, intercept=name != "NoInt1")
    assert result.status == "converged"
    digit_count = count_correct_digits(result.theta[-len(theta) :], theta)
    print(name, digit_count)
    assert digit_count >= required_digits - 0.5  # the figure in docs/method.md
    assert digit_count >= 9  # the minimum in README.md
    assert result.standard_errors[-len(theta) :] == approx(errors, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize("noise", [100, 10_000], ids=["Wampler4", "Wampler5"])
def test_fit_is_as_accurate_as_qr_on_noisy_wampler_data(reference_directory, noise):
    X, y, theta, _ = load_nist_dataset(reference_directory, "Wampler3")
    x = X[:, 0]
    curve = Polynomial(theta)(x)
    y = curve + noise * (y - curve)
    assert (
        count_correct_digits(slopelab.fit(x, y, degree=5).theta, theta)
        > count_correct_digits(fit_polynomial_by_qr(x, y, 5), theta) - 1
    )


@pytest.mark.parametrize("ratio", [1, 0.1], ids=["Wampler1", "Wampler2"])
def test_fit_is_as_accurate_as_qr_on_exact_polynomials(ratio):
    x, theta = np.arange(21.0), ratio ** np.arange(6.0)
    y = Polynomial(theta)(x).round(5)
    assert (
        count_correct_digits(slopelab.fit(x, y, degree=5).theta, theta)
        > count_correct_digits(fit_polynomial_by_qr(x, y, 5), theta) - 1
    )


def test_fit_without_intercept_matches_noint2():
    assert (
        count_correct_digits(slopelab.fit([4, 5, 6], [3, 4, 4], intercept=False).theta[1], 8 / 11)
        > 14
    )


@pytest.mark.parametrize("seed", range(5))
def test_fit_matches_exact_solution_on_pontius_like_data(seed):
    x = np.tile(150_000.0 * np.arange(1, 21), 2)
    y = (7e-4 + 7.3e-7 * x - 3e-15 * x**2 + np.random.default_rng(seed).normal(0, 2e-4, 40)).round(
        5
    )
    assert (
        count_correct_digits(slopelab.fit(x, y, degree=2).theta, fit_polynomial_exactly(x, y, 2))
        > 11.5
    )
