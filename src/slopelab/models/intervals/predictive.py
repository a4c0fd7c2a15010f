"""The distribution of a new observation from a model with a log or logit link."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopelab.data.arrays import Array
from slopelab.models.intervals.student_t import compute_t_critical_value

MAX_ETA_VARIANCE = 1e3  # from this variance of η, an observation has no upper bound
VARIANCE_POWERS = np.linspace(0, 3, 13)
MIN_POWER_DEVIANCE = 10  # the improvement at which the data overrule a family's variance power
MAX_POWER_ROWS = 20_000
MAX_RELATIVE_ETA = 50  # keeps the precisions finite


@dataclass(frozen=True)
class PowerVariance:
    """The variance of a continuous response: Var y / μ² = `dispersion`·e^((p − 2)(η − `centre`)).

    Attributes
    ----------
    power : float
        p, which is 1 for Poisson's variance function and 2 for gamma's.
    centre : float
        The mean training η. Measuring η from it makes the other attributes independent of y's unit.
    dispersion, degrees_of_freedom : float
        The squared coefficient of variation at `centre`, and its degrees of freedom.
    zero_rate : float or None
        −log P(y = 0) at `centre`, as in a Tweedie distribution. None if y was never 0.
    is_nonnegative : bool
        Whether quantiles are those of a gamma distribution instead of a normal one.
    """

    power: float
    centre: float
    dispersion: float
    degrees_of_freedom: float
    zero_rate: float | None
    is_nonnegative: bool

    @staticmethod
    def fit(eta: Array, y: Array, rank: float, default_power: float) -> PowerVariance:
        """Estimate the variance by moments, for a fit with a log link and `rank` coefficients."""
        centre = float(eta.mean())
        relative_eta = (eta - centre).clip(-MAX_RELATIVE_ETA, MAX_RELATIVE_ETA)
        squares = (y * np.exp(-centre - relative_eta) - 1) ** 2
        power = _select_power(relative_eta, squares, default_power)
        precisions = _compute_precisions(power, relative_eta)
        degrees_of_freedom = float(max(len(y) - rank, 1))
        return PowerVariance(
            power,
            centre,
            float(squares @ precisions) / degrees_of_freedom,
            degrees_of_freedom,
            _fit_zero_rate(precisions, float(np.mean(y == 0))),
            bool(y.min() >= 0),
        )

    @np.errstate(over="ignore", invalid="ignore")
    def compute_interval(
        self, eta: Array, eta_variance: Array, level: float
    ) -> tuple[Array, Array]:
        """Return the bounds for a new y, allowing for the estimation of η and of the dispersion."""
        from scipy.special import gammainccinv, gammaincinv, ndtr

        mean = np.exp(eta)
        precisions = _compute_precisions(self.power, eta - self.centre)
        variance = self.dispersion / precisions
        variance = variance + (1 + variance) * np.minimum(eta_variance, MAX_ETA_VARIANCE)
        critical_value = compute_t_critical_value(self.degrees_of_freedom, level)
        is_bounded = eta_variance < MAX_ETA_VARIANCE
        if not self.is_nonnegative:
            half_width = np.where(is_bounded, critical_value * np.sqrt(variance) * mean, np.inf)
            return mean - half_width, mean + half_width
        shape, tail = 1 / np.maximum(variance, 1e-30), ndtr(-critical_value)
        lower = gammaincinv(shape, tail) / shape
        upper = np.maximum(gammainccinv(shape, tail) / shape, 1)
        if self.zero_rate is not None:
            lower[np.exp(-self.zero_rate * precisions) > tail] = 0
        return np.where(lower > 0, lower * mean, 0.0), np.where(is_bounded, upper * mean, np.inf)


@dataclass(frozen=True)
class PredictiveDistribution:
    """The parameters of the interval for a new observation."""

    kind: Literal["probability", "count", "continuous"]
    precision: float  # of η at the mean of the features
    overdispersion: float = 0.0  # a in the variance μ + a·μ² of a count
    power_variance: PowerVariance | None = None  # of a continuous response


def _compute_precisions(power: Array | float, relative_eta: Array) -> Array:
    """Compute e^((2 − p)·`relative_eta`), the inverse of Var y / μ² relative to the centre's."""
    return np.exp((2 - power) * relative_eta.clip(-MAX_RELATIVE_ETA, MAX_RELATIVE_ETA))


def _select_power(relative_eta: Array, squares: Array, default_power: float) -> float:
    """Return `default_power`, unless another has a clearly higher Gaussian pseudo-likelihood."""
    sample = slice(None, None, len(squares) // MAX_POWER_ROWS + 1)
    powers = np.append(default_power, VARIANCE_POWERS)
    centred_eta = relative_eta[sample] - relative_eta[sample].mean()
    precisions = _compute_precisions(powers[:, None], centred_eta)
    deviances = len(centred_eta) * np.log(precisions @ squares[sample] + 1e-300)
    deviances[0] -= MIN_POWER_DEVIANCE
    return float(powers[deviances.argmin()])


def _fit_zero_rate(precisions: Array, zero_fraction: float) -> float | None:
    """Return the c for which e^(−c·`precisions`) averages `zero_fraction`, or None if that is 0."""
    if not 0 < zero_fraction < 1:
        return None
    from scipy.optimize import brentq

    def compute_excess(log_rate: float) -> float:
        return float(np.exp(-np.exp(log_rate) * precisions).mean()) - zero_fraction

    return float(np.exp(brentq(compute_excess, -200, 200)))
