"""Intervals for a probability or a count, which stay within the support."""

import numpy as np

from slopelab.data.arrays import Array
from slopelab.features.response import ResponseTransform
from slopelab.models.intervals.predictive import MAX_ETA_VARIANCE, PredictiveDistribution
from slopelab.models.intervals.student_t import compute_t_critical_value

MAX_LOG_MEAN = 34  # above this, counts are not exact in float64 and quantiles scale with the mean


def compute_discrete_interval(
    distribution: PredictiveDistribution, eta: Array, leverage: Array, level: float
) -> tuple[Array, Array]:
    """Return a confidence interval for a probability, or a prediction interval for a count.

    `leverage` is ‖z‖² in the whitened coordinates of the working response, so that
    Var η = leverage / `distribution.precision`.
    """
    variance = leverage / distribution.precision
    if distribution.power_variance:
        return distribution.power_variance.compute_interval(eta, variance, level)
    if distribution.kind == "probability":
        half_width = compute_t_critical_value(np.inf, level) * np.sqrt(variance)
        logit = ResponseTransform("logit")
        return logit.inverse(eta - half_width), logit.inverse(eta + half_width)
    from scipy.stats import nbinom

    # A negative binomial with variance μ + a·μ², where a includes the estimation variance of μ.
    clipped_mean = np.exp(eta.clip(-100, MAX_LOG_MEAN))
    inflation = (1 + distribution.overdispersion) * (1 + np.minimum(variance, MAX_ETA_VARIANCE))
    a = (inflation - 1).clip(min=1e-9)
    quantiles = [
        nbinom.ppf(probability, 1 / a, 1 / (1 + a * clipped_mean))
        for probability in (0.5 - level / 2, 0.5 + level / 2)
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        lower, upper = np.nan_to_num(quantiles) * np.exp((eta - MAX_LOG_MEAN).clip(min=0))
    mean = ResponseTransform("log").inverse(eta)
    upper = np.where(variance < MAX_ETA_VARIANCE, np.maximum(upper, mean), np.inf)
    return np.minimum(lower, mean), upper
