import numpy as np
import pytest
from scipy import stats

from slopelab.forecasting.mixture_quantiles import apply_linearised_log, compute_mixture_quantile


@pytest.mark.parametrize("probability", [0.005, 0.1, 0.5, 0.975])
def test_compute_mixture_quantile_inverts_exact_cdf(probability):
    rng = np.random.default_rng(0)
    weights, is_log_scale = rng.dirichlet([0.3] * 6, 200), rng.random((200, 6)) < 0.5
    locations, scales = rng.normal(size=(200, 6)), rng.lognormal(-1, 1, (200, 6))
    result = compute_mixture_quantile(
        probability, weights, locations, scales, is_log_scale, np.full((200, 1), 12)
    )[:, None]

    def compute_cdf(y):
        t = (np.where(is_log_scale, apply_linearised_log(y), y) - locations) / scales
        return (weights * stats.t.cdf(t, 12)).sum(axis=1)

    assert (compute_cdf(result - 1e-06) < probability + 0.001).all()
    assert (compute_cdf(result + 1e-06) > probability - 0.001).all()
