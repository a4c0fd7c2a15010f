"""Families: the distribution of y around its mean, from which a loss's uncertainty follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.features.links import LINKS, Link
from slopelab.models.dispersion import (
    Dispersion,
    aggregate_frequency_table,
    is_count_per_weight,
    is_integer_valued,
    is_overdispersed,
)
from slopelab.models.intervals.predictive import PowerVariance, PredictiveDistribution

MAX_ABSOLUTE_ETA = 300  # keeps the square of e^η finite
MIN_SANDWICH_ROWS = 30  # with fewer overdispersed proportions, a single φ is more reliable
RELATIVE_WEIGHTS_LABEL = "weights read as relative"


class FittedValues(NamedTuple):
    """The linear predictor and the response of the training rows at the final θ."""

    eta: Array
    y: Array
    weights: Array | None
    rank: int  # of the design matrix
    resolution: float  # a smaller residual is rounding error

    @property
    def residual_degrees_of_freedom(self) -> int:
        """The number of rows minus the rank."""
        return len(self.y) - self.rank


class Family(ABC):
    """Base class of families, in which Var y = φ·V(μ)/w for the mean μ and the weight w."""

    link: Link

    @abstractmethod
    def unit_variance(self, mean: Array) -> Array:
        """Compute the variance function V(μ) for each `mean`."""

    def compute_fisher_weights(self, fitted: FittedValues) -> Array:
        """Compute the expected curvature (dμ/dη)²/V(μ) of each row, without sample weights."""
        eta = fitted.eta.clip(-MAX_ABSOLUTE_ETA, MAX_ABSOLUTE_ETA)
        return self.link.inverse_derivative(eta) ** 2 / self.unit_variance(self.link.inverse(eta))

    def is_quasi_likelihood(self, fitted: FittedValues) -> bool:
        """Return whether the loss estimates the mean of y, with `unit_variance` as its variance."""
        return True

    def compute_pearson_dispersion(self, fitted: FittedValues) -> float:
        """Return Σ w·(y − μ)²/V(μ) divided by the residual degrees of freedom."""
        mean = self._compute_mean(fitted)
        squares = (fitted.y - mean) ** 2 / np.maximum(self.unit_variance(mean), 1e-300)
        total = squares.sum() if fitted.weights is None else squares @ fitted.weights
        return float(total) / max(fitted.residual_degrees_of_freedom, 1)

    def estimate_dispersion(self, fitted: FittedValues) -> Dispersion:
        """Return the dispersion that the rows and weights of `fitted` support."""
        if fitted.weights is not None:
            return Dispersion("undefined", label=RELATIVE_WEIGHTS_LABEL)
        return Dispersion(
            "estimated", self.compute_pearson_dispersion(fitted), fitted.residual_degrees_of_freedom
        )

    @abstractmethod
    def fit_predictive_distribution(self, fitted: FittedValues) -> PredictiveDistribution | None:
        """Estimate the distribution of a new y. None selects an interval symmetric in η."""

    def _estimate_precision(self, fitted: FittedValues) -> float:
        """Estimate the inverse variance of η at the mean of the features, for independent rows."""
        weights = 1.0 if fitted.weights is None else fitted.weights
        fisher_weights = weights * self.compute_fisher_weights(fitted)
        information = float(fisher_weights.sum())
        dispersion = self.estimate_dispersion(fitted)
        score_variance = dispersion.value * information
        if dispersion.kind == "undefined":
            slopes = np.maximum(self.link.inverse_derivative(fitted.eta), 1e-100)
            scores = fisher_weights / slopes * (fitted.y - self._compute_mean(fitted))
            inflation = len(scores) / max(fitted.residual_degrees_of_freedom, 1)
            score_variance = float(scores @ scores) * inflation
        return 1 / max(score_variance / max(information, 1e-150) ** 2, 1e-100)

    def _fit_count_distribution(self, fitted: FittedValues) -> PredictiveDistribution:
        """Estimate a in the variance μ + a·μ² from the Pearson residuals, by moments."""
        mean = self._compute_mean(fitted)
        mean_squared_pearson = np.average((fitted.y - mean) ** 2 / mean, weights=fitted.weights)
        overdispersion = max(mean_squared_pearson - 1, 0) / np.average(mean, weights=fitted.weights)
        precision = self._estimate_precision(fitted)
        return PredictiveDistribution("count", precision, float(overdispersion))

    def _fit_continuous_distribution(
        self, fitted: FittedValues, default_power: float
    ) -> PredictiveDistribution:
        # Removing and restoring an offset leaves rounding error in a y of 0.
        y = np.where(np.abs(fitted.y) < 1e-13 * self._compute_mean(fitted), 0.0, fitted.y)
        variance = PowerVariance.fit(fitted.eta, y, fitted.rank, default_power)
        precision = self._estimate_precision(fitted)
        return PredictiveDistribution("continuous", precision, power_variance=variance)

    def _compute_mean(self, fitted: FittedValues) -> Array:
        return self.link.inverse(fitted.eta.clip(-MAX_ABSOLUTE_ETA, MAX_ABSOLUTE_ETA))


class BinomialFamily(Family):
    """A binary outcome or a proportion, with the logit link."""

    link = LINKS["logit"]

    def unit_variance(self, mean: Array) -> Array:
        """Compute μ(1 − μ)."""
        return mean * (1 - mean)

    def compute_fisher_weights(self, fitted: FittedValues) -> Array:
        """Compute μ(1 − μ) from η, which is accurate where μ rounds to 1."""
        return self.link.inverse_derivative(fitted.eta)

    def estimate_dispersion(self, fitted: FittedValues) -> Dispersion:
        """Read the weights as trials only for proportions of counts or a frequency table."""
        y, weights = fitted.y, fitted.weights
        if weights is None or (weights == 1).all():
            if is_integer_valued(y):
                return Dispersion("known", 1.0)
            return Dispersion("undefined", label="proportions without trials")
        if is_integer_valued(weights) and is_count_per_weight(y, weights):
            return self._estimate_trial_dispersion(fitted, is_frequency_table=False)
        if patterns := aggregate_frequency_table(fitted.eta, y, weights):
            aggregated = FittedValues(*patterns, fitted.rank, fitted.resolution)
            return self._estimate_trial_dispersion(aggregated, is_frequency_table=True)
        return Dispersion("undefined", label=RELATIVE_WEIGHTS_LABEL)

    def fit_predictive_distribution(self, fitted: FittedValues) -> PredictiveDistribution:
        """Return the parameters of the confidence interval for the probability."""
        return PredictiveDistribution("probability", self._estimate_precision(fitted))

    def _estimate_trial_dispersion(
        self, fitted: FittedValues, *, is_frequency_table: bool
    ) -> Dispersion:
        label = "weights read as trials"
        value = self.compute_pearson_dispersion(fitted)
        degrees_of_freedom = fitted.residual_degrees_of_freedom
        if not is_overdispersed(value, degrees_of_freedom):
            return Dispersion("known", 1.0, np.inf, label, is_frequency_table)
        label += f", dispersion {value:.3g}"
        if is_frequency_table or degrees_of_freedom < MIN_SANDWICH_ROWS:
            return Dispersion("estimated", value, degrees_of_freedom, label, is_frequency_table)
        # Overdispersion usually grows with the number of trials, which a single φ ignores.
        return Dispersion("undefined", label=label)


class PoissonFamily(Family):
    """A count or another non-negative response, with the log link."""

    link = LINKS["log"]

    def unit_variance(self, mean: Array) -> Array:
        """Return μ."""
        return mean

    def compute_fisher_weights(self, fitted: FittedValues) -> Array:
        """Compute μ."""
        return self._compute_mean(fitted)

    def estimate_dispersion(self, fitted: FittedValues) -> Dispersion:
        """Take φ = 1 only for counts that are not overdispersed; otherwise φ has y's units."""
        y, weights = fitted.y, fitted.weights
        label = ""
        if weights is not None and (weights != 1).any():
            if not is_count_per_weight(y, weights):
                return Dispersion("undefined", label=RELATIVE_WEIGHTS_LABEL)
            label = "weights read as exposure"
        elif not is_integer_valued(y):
            return Dispersion("undefined")
        value = self.compute_pearson_dispersion(fitted)
        if is_overdispersed(value, fitted.residual_degrees_of_freedom):
            return Dispersion("undefined", label=label)
        return Dispersion("known", 1.0, label=label)

    def fit_predictive_distribution(self, fitted: FittedValues) -> PredictiveDistribution:
        """Fit a negative binomial to counts, and a continuous distribution to any other y."""
        if is_integer_valued(fitted.y):
            return self._fit_count_distribution(fitted)
        return self._fit_continuous_distribution(fitted, default_power=1)


class GammaFamily(Family):
    """A positive response with a constant coefficient of variation, with the log link."""

    link = LINKS["log"]

    def unit_variance(self, mean: Array) -> Array:
        """Compute μ²."""
        return mean**2

    def fit_predictive_distribution(self, fitted: FittedValues) -> PredictiveDistribution:
        """Fit a gamma distribution by moments."""
        return self._fit_continuous_distribution(fitted, default_power=2)


@dataclass(frozen=True)
class QuasiFamily(Family):
    """The family that a loss's `gradient` ψ and `hessian` ψ′ imply.

    A quasi-likelihood has ψ = (μ − y)·(dμ/dη)/V(μ). It is affine in y, so the expected curvature
    is ψ′ at y = μ. Any other loss defines an M-estimator, which has no variance function.
    """

    link: Link
    gradient: Callable[[Array, Array], Array]
    hessian: Callable[[Array, Array], Array]

    def unit_variance(self, mean: Array) -> Array:
        """Compute (dμ/dη)²/ψ′(η, μ)."""
        eta = self.link.link(mean)
        return self.link.inverse_derivative(eta) ** 2 / self.hessian(eta, mean)

    def compute_fisher_weights(self, fitted: FittedValues) -> Array:
        """Compute the expected curvature of a quasi-likelihood, or else the observed curvature."""
        y = self._compute_mean(fitted) if self.is_quasi_likelihood(fitted) else fitted.y
        return self.hessian(fitted.eta, y)

    def estimate_dispersion(self, fitted: FittedValues) -> Dispersion:
        """Return Pearson's estimate for a quasi-likelihood. An M-estimator has no dispersion."""
        if self.is_quasi_likelihood(fitted):
            return super().estimate_dispersion(fitted)
        return Dispersion("undefined")

    def fit_predictive_distribution(self, fitted: FittedValues) -> PredictiveDistribution | None:
        """Fit the distribution that suits the link and y, if the loss estimates y's mean."""
        if self.link is LINKS["logit"]:
            return PredictiveDistribution("probability", self._estimate_precision(fitted))
        if self.link is not LINKS["log"] or not self.is_quasi_likelihood(fitted):
            return None
        if is_integer_valued(fitted.y) and abs(fitted.y.min()) < 0.5:
            return self._fit_count_distribution(fitted)
        mean = np.exp(np.median(fitted.eta) + np.array([0.0, 1.0]))
        power = np.diff(np.log(self.unit_variance(mean))).item()  # d log V / d log μ
        return self._fit_continuous_distribution(fitted, power)

    @np.errstate(all="ignore")
    def is_quasi_likelihood(self, fitted: FittedValues) -> bool:
        """Return whether ψ(η, y) = ψ′(η, μ)·(μ − y)/(dμ/dη) on the rows of `fitted`."""
        eta, mean = fitted.eta, self._compute_mean(fitted)
        gradient = self.gradient(eta, fitted.y)
        affine = self.hessian(eta, mean) * (mean - fitted.y) / self.link.inverse_derivative(eta)
        return bool(np.abs(gradient - affine).sum() <= 1e-4 * np.abs(gradient).sum())

    def _compute_mean(self, fitted: FittedValues) -> Array:
        return self.link.inverse(fitted.eta)
