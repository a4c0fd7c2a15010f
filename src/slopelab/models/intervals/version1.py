"""Intervals of models in format version 1. New fits do not use this module."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import ONE_DAY, Array
from slopelab.models.intervals.student_t import compute_biased_half_width

HORIZONS = np.geomspace(1, 1e9, 901)


@dataclass(frozen=True)
class AutoregressiveErrors:
    """A mixture of AR(1) error models, e ← ρe + noise, with one component per value of ρ."""

    date_count: int
    first_date: str
    last_date: str
    spacing_days: float
    # The whitened features, followed by the residual, on the first and the last training date.
    first_endpoint: Array
    last_endpoint: Array
    rho: Array
    weight: Array
    noise: Array
    correction: Array
    covariance: Array
    volatility: float
    row_variance: float
    degrees_of_freedom: float

    def compute_standard_errors(self, coefficient_map: Array, has_intercept: bool) -> Array:
        """Return the standard errors of θ, given the map from whitened coefficients to θ."""
        covariances = self.covariance + self.correction[:, :, None] * self.correction[:, None, :]
        if has_intercept:
            intercept_variance = np.minimum(covariances[:, 0, 0], self.noise * self.date_count / 2)
            covariances[:, 0, :] = covariances[:, :, 0] = 0.0
            covariances[:, 0, 0] = intercept_variance
        covariance = np.tensordot(self.weight, covariances, axes=1)
        return np.sqrt(np.maximum((coefficient_map @ covariance * coefficient_map).sum(axis=1), 0))

    def widen_interval(
        self, half_width: Array, z: Array, bias: Array, dates: Array, level: float
    ) -> Array:
        """Overwrite and return `half_width` for `dates` outside the training range."""
        time_after: Array = dates - np.datetime64(self.last_date)
        time_before: Array = np.datetime64(self.first_date) - dates
        for endpoint, elapsed in (
            (self.last_endpoint, time_after),
            (self.first_endpoint, time_before),
        ):
            horizon = elapsed / ONE_DAY / self.spacing_days
            is_outside = horizon > 0
            if is_outside.any():
                steps = np.maximum(horizon[is_outside], 1)
                endpoint_widths = self._compute_half_width(
                    endpoint[:-1, None], 0.0, endpoint, HORIZONS, level
                )
                margin = np.interp(
                    steps, HORIZONS, np.maximum.accumulate(endpoint_widths) - endpoint_widths
                )
                half_width[is_outside] = (
                    self._compute_half_width(
                        z[:, is_outside], bias[is_outside], endpoint, steps, level
                    )
                    + margin
                )
        return half_width

    def _compute_half_width(
        self, z: Array, bias: Array | float, endpoint: Array, horizon: Array, level: float
    ) -> Array:
        mean, second_moment = np.zeros((2, len(horizon)))
        for rho, weight, noise, correction, covariance in zip(
            self.rho, self.weight, self.noise, self.correction, self.covariance, strict=True
        ):
            decay = np.exp(np.log(max(rho, 1e-300)) * horizon)
            z_innovation = z - endpoint[:-1, None] * decay
            conditional_mean = correction @ z_innovation + decay * endpoint[-1]
            innovation_variance = noise * self.volatility**rho * (1 - decay**2) / (1 - rho**2)
            mean += weight * conditional_mean
            second_moment += weight * (
                conditional_mean**2
                + innovation_variance
                + (covariance @ z_innovation * z_innovation).sum(axis=0)
            )
        variance = np.maximum(second_moment - mean**2, 0) + self.row_variance
        return compute_biased_half_width(mean + bias, variance, self.degrees_of_freedom, level)
