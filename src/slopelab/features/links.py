"""Link functions g, which map the mean μ of the response to the linear predictor η = g(μ)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array

MAX_FINITE_EXPONENT = 700


@dataclass(frozen=True)
class Link:
    """An increasing link function. Each callable maps an array to an array of the same shape.

    Attributes
    ----------
    link : callable
        η = g(μ).
    inverse : callable
        μ = g⁻¹(η), for any real η.
    inverse_derivative : callable
        dμ/dη as a function of η.
    """

    link: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    inverse_derivative: Callable[[Array], Array]


def _compute_logit(probability: Array) -> Array:
    return np.log(probability) - np.log1p(-probability)


def _compute_sigmoid(eta: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-eta, MAX_FINITE_EXPONENT)))


def _compute_sigmoid_derivative(eta: Array) -> Array:
    odds = np.exp(-np.abs(eta))
    return odds / (1 + odds) ** 2


IDENTITY = Link(lambda mean: mean, lambda eta: eta, np.ones_like)

# "raw" also declares that a loss depends on η − y alone.
LINKS = {
    "raw": IDENTITY,
    "identity": IDENTITY,
    "log": Link(np.log, np.exp, np.exp),
    "logit": Link(_compute_logit, _compute_sigmoid, _compute_sigmoid_derivative),
    "log1p": Link(np.log1p, np.expm1, np.exp),
    "sqrt": Link(np.sqrt, lambda eta: np.maximum(eta, 0) ** 2, lambda eta: 2 * np.maximum(eta, 0)),
}
