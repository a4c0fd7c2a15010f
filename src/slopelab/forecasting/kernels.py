"""Gaussian-process kernels, as variograms: γ(lag) = Var(y[t + lag] − y[t]) / 2, up to a scale.

`kernels.csv` holds the hyperparameters of each kernel. `inference.temporal` builds the covariance
of a regression's errors from the same components.
"""

import csv
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from slopelab.data.arrays import Array
from slopelab.forecasting.window import WindowLayout

# In periods. At this length scale, adjacent phases of a season are almost independent.
MIN_PERIODIC_LENGTH_SCALE = 0.35


@cache
def load_kernel_table(family: str) -> dict[str, Array]:
    """Return each hyperparameter of a family's kernels, as an array of shape (n_kernels, 1)."""
    text = files("slopelab.forecasting").joinpath("kernels.csv").read_text()
    rows = [row for row in csv.DictReader(text.splitlines()) if row["family"] == family]
    names = [name for name in rows[0] if name != "family"]
    return {name: np.array([[float(row[name] or 0)] for row in rows]) for name in names}


@cache
def get_kernel_parameters(family: str, kernel_index: int) -> Mapping[str, float]:
    """Return the hyperparameters of one kernel in a family's table."""
    return {name: column[kernel_index, 0] for name, column in load_kernel_table(family).items()}


def evaluate_variogram(lags: Array, parameters: Mapping[str, float], layout: WindowLayout) -> Array:
    """Evaluate one kernel's variogram at `lags` of any shape. Omitted `parameters` are 0."""
    kernel_table = {
        name: np.array([[parameters.get(name, 0.0)]]) for name in load_kernel_table(layout.family)
    }
    unique_lags, inverse = factorize_lags(lags)
    components = compute_variogram_components(kernel_table, layout, unique_lags)
    return np.sum(components, axis=0)[0][inverse]


def factorize_lags(lags: Array) -> tuple[Array, Array]:
    """Return sorted unique values that include all of `lags`, and each lag's index among them."""
    if lags.max() < lags.size:
        return np.arange(lags.max() + 1), lags
    return np.unique(lags, return_inverse=True)


def compute_variogram_components(
    kernel_table: dict[str, Array], layout: WindowLayout, lags: Array
) -> list[Array]:
    """Return the variograms of the trend, each season and the noise, each (n_kernels, n_lags)."""
    lags = lags.astype(float)
    damping_scale = np.maximum(kernel_table["damped_trend_length_scale"], 1)
    exponential_scale = np.maximum(kernel_table["exponential_length_scale"], 1)
    matern_scale = np.maximum(kernel_table["matern32_length_scale"], 1)
    # A damped trend is an integrated Ornstein–Uhlenbeck process.
    damped_lags = lags + damping_scale * np.expm1(-lags / damping_scale)
    trend = (
        kernel_table["random_walk"] * lags / 2
        + kernel_table["linear"] * lags**2 / 2
        + kernel_table["damped_trend"] * damping_scale * damped_lags
        + kernel_table["exponential"] * exponential_variogram(lags, exponential_scale)
        + kernel_table["matern32"] * matern32_variogram(lags, matern_scale)
    )
    seasons = []
    for name, season_length in layout.seasons:
        variogram = periodic_variogram(
            lags, season_length, kernel_table[f"{name}_decay"], kernel_table[f"{name}_length_scale"]
        )
        seasons.append(kernel_table[f"{name}_periodic"] * variogram)
    return [trend, *seasons, kernel_table["white_noise"] * (lags > 0)]


def exponential_variogram(lags: Array | float, length_scale: Array | float) -> Array:
    """Compute the exponential (Ornstein–Uhlenbeck) variogram, γ = 1 − e^(−lag/ℓ)."""
    return -np.expm1(-lags / length_scale)


def matern32_variogram(lags: Array, length_scale: Array) -> Array:
    """Compute the Matérn 3/2 variogram, γ = 1 − (1 + u)e^(−u) with u = lag/ℓ."""
    correction = lags / length_scale * np.exp(-lags / length_scale)
    return exponential_variogram(lags, length_scale) - correction


def periodic_variogram(
    lags: Array, season_length: float, decay: Array, length_scale: Array
) -> Array:
    """Compute the variogram of a zero-mean, locally periodic kernel.

    Parameters
    ----------
    lags, season_length
        In periods.
    decay
        The exponential decay rate of the correlation, per cycle.
    length_scale
        The width of the correlation's peaks, in cycles. With 0, `season_length` is rounded to
        an integer, so that a year is 52 weeks and not 52.18.
    """
    from scipy.special import i0e

    min_length_scale = MIN_PERIODIC_LENGTH_SCALE / season_length
    concentration = 1 / (2 * np.pi * np.maximum(length_scale, min_length_scale)) ** 2
    cycles = lags / np.where(length_scale > 0, season_length, round(season_length))
    correlation = np.exp(np.maximum(concentration * (np.cos(2 * np.pi * cycles) - 1), -50))
    # The mean over a cycle belongs to the level.
    mean = i0e(concentration)
    return 1 - mean - (correlation - mean) * np.exp(-decay * cycles)
