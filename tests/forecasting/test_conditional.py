import numpy as np
from pytest import approx

from slopelab.forecasting.conditional import GaussianConditioner
from tests.forecasting.simulate import make_noise


def test_gaussian_conditioner_matches_generalised_least_squares():
    def compute_covariance(s, t):
        lag = s[:, None] - t
        random_walk, linear = 0.3 * np.minimum.outer(s, t), 0.02 * np.outer(s, t)
        return (lag == 0) + random_walk + linear + 2 * (lag % 4 == 0)

    lengths, steps = np.array([30, 30, 17, 24]), np.arange(1, 6)
    y = make_noise(4, 30).cumsum(axis=1)  # newest first
    y[1, [1, 2, 9]] = y[3, 20] = np.nan
    y[np.arange(30) >= lengths[:, None]] = np.nan
    conditioner = GaussianConditioner(np.arange(30), -steps, (y - y[:, :1])[:, None], lengths)
    lags = conditioner.lags
    result = conditioner((lags > 0) + 0.3 * lags / 2 + 0.02 * lags**2 / 2 + 2 * (lags % 4 != 0))

    for row, values in enumerate(y):
        observed_lags = np.flatnonzero(~np.isnan(values))
        past, future, values = 40 - observed_lags, 40 + steps, values[observed_lags]
        precision = np.linalg.inv(compute_covariance(past, past))
        cross = compute_covariance(future, past)
        level = (precision @ values).sum() / precision.sum()
        scale = (values - level) @ precision @ (values - level) / (len(past) - 1)
        variance = np.diag(compute_covariance(future, future) - cross @ precision @ cross.T)
        variance = variance + (1 - (cross @ precision).sum(axis=1)) ** 2 / precision.sum()
        log_determinant = np.log(precision.sum()) - np.linalg.slogdet(precision)[1]
        assert result.location[row, 0] + y[row, 0] == approx(
            level + cross @ precision @ (values - level)
        )
        assert result.scale[row, 0] == approx(np.sqrt(scale * variance))
        assert -2 * result.log_likelihood[row, 0] == approx(
            (len(past) - 1) * np.log(scale) + log_determinant
        )
