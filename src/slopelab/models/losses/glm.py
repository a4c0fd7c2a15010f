"""Losses of generalised linear models for proportions, counts and positive amounts."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import compute_min_max, find_first_index
from slopelab.data.rows import Rows
from slopelab.errors import SlopelabError
from slopelab.features.links import MAX_FINITE_EXPONENT
from slopelab.models.families import BinomialFamily, GammaFamily, PoissonFamily
from slopelab.models.losses.base import LinkLoss

SMALLEST_NORMAL = np.finfo(float).tiny
MAX_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Logistic(LinkLoss):
    """Binomial log loss ℓ = log(1 + e^η) − y·η.

    Domain: 0 ≤ y ≤ 1, a binary outcome or a proportion. Link: logit, so the predicted probability
    is p = 1 / (1 + e^−η).
    """

    name: str = "logistic"
    link = "logit"
    family = BinomialFamily()
    score = "log loss"
    null_model_name = "overall share"
    has_known_variance = True

    def loss(self, eta: Array, y: Array) -> Array:
        """Compute ℓ for each row without overflow."""
        return np.log(1 + np.exp(-np.abs(eta))) + (np.maximum(eta, 0) - y * eta)

    def gradient(self, eta: Array, y: Array) -> Array:
        """Compute p − y for each row, without cancellation when p is near 0 or 1."""
        odds = np.exp(-np.minimum(np.abs(eta), MAX_FINITE_EXPONENT))
        is_positive = eta > 0
        return (is_positive - y) + np.copysign(odds / (1 + odds), 0.5 - is_positive)

    def hessian(self, eta: Array, y: Array) -> Array:
        """Compute p(1 − p) for each row."""
        return self.family.link.inverse_derivative(eta)

    @property
    def curvature(self) -> float:
        """The maximum of p(1 − p)."""
        return 0.25

    def check(self, rows: Rows) -> None:
        """Raise SlopelabError unless y is within [0, 1] and has both outcomes."""
        if (row := find_first_index(lambda y: (y < 0) | (y > 1), rows.y)) is not None:
            raise SlopelabError(
                f"loss=logistic requires {rows.target_name} to be 0/1, true/false or two labels, "
                f"or a proportion; got {rows.describe_row(row)}. Divide a count by its trials and "
                f"use them as weights or, for two other numbers, write C({rows.target_name}) in a "
                "formula."
            )
        y_min, y_max = compute_min_max(rows.y)
        if y_max == 0 or y_min == 1:
            raise SlopelabError(
                f"{rows.target_name} has only one class in training. Include rows of both classes."
            )


@dataclass(frozen=True)
class Poisson(LinkLoss):
    """Half the Poisson deviance, ℓ = y·log(y/μ) − (y − μ).

    Domain: y ≥ 0. Link: log, so the predicted mean is μ = e^η.
    """

    name: str = "poisson"
    link = "log"
    family = PoissonFamily()
    score = "half deviance"
    null_model_name = "overall rate"
    has_known_variance = True

    def loss(self, eta: Array, y: Array) -> Array:
        """Compute ℓ for each row, with 0·log 0 = 0."""
        return y * (np.log(np.maximum(y, SMALLEST_NORMAL)) - eta) - (y - np.exp(eta))

    def gradient(self, eta: Array, y: Array) -> Array:
        """Compute μ − y for each row."""
        return np.exp(eta) - y

    def hessian(self, eta: Array, y: Array) -> Array:
        """Compute μ for each row."""
        return np.exp(eta)

    def get_curvature_bound(self, rows: Rows) -> float:
        """Return max(y, 1). ψ′ = μ is unbounded, but a fitted μ rarely exceeds the largest y."""
        return max(float(compute_min_max(rows.y)[1]), 1.0)

    def check(self, rows: Rows) -> None:
        """Raise SlopelabError if any y is negative or every y is 0."""
        if (row := find_first_index(lambda y: y < 0, rows.y)) is not None:
            raise SlopelabError(
                f"loss=poisson requires {rows.target_name} to be non-negative; got "
                f"{rows.describe_row(row)}. Choose another loss."
            )
        if compute_min_max(rows.y)[1] == 0:
            raise SlopelabError(
                f"{rows.target_name} is always 0 in training, so it has no rate to fit."
            )


@dataclass(frozen=True)
class Gamma(LinkLoss):
    """Half the gamma deviance, ℓ = y/μ − 1 − log(y/μ).

    Domain: y > 0. Link: log, so the predicted mean is μ = e^η.
    """

    name: str = "gamma"
    link = "log"
    family = GammaFamily()
    score = "half deviance"
    null_model_name = "overall mean"

    def loss(self, eta: Array, y: Array) -> Array:
        """Compute ℓ for each row."""
        log_ratio = np.log(y) - eta
        return np.expm1(log_ratio) - log_ratio

    def gradient(self, eta: Array, y: Array) -> Array:
        """Compute 1 − y/μ for each row."""
        return 1 - y * np.exp(-eta)

    def hessian(self, eta: Array, y: Array) -> Array:
        """Compute y/μ for each row."""
        return y * np.exp(-eta)

    def get_curvature_bound(self, rows: Rows) -> float:
        """Return max(y)/mean(y), the largest ψ′ = y/μ of the intercept-only fit."""
        y = rows.sample_evenly(MAX_SAMPLE_ROWS).y
        return float(y.max() / y.mean())

    def check(self, rows: Rows) -> None:
        """Raise SlopelabError unless every y is positive."""
        if (row := find_first_index(lambda y: y <= 0, rows.y)) is not None:
            raise SlopelabError(
                f"loss=gamma requires {rows.target_name} to be positive; got "
                f"{rows.describe_row(row)}. Use loss=poisson, which allows 0, or exclude such rows "
                f"with the `where` condition '{rows.target_name}>0'."
            )
