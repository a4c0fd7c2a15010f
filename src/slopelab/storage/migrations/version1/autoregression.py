"""Format version 1's AR(1) error model, rebuilt from the stored sufficient statistics.

Released models must keep their predictions, so no constant or operation here may change.
"""

from typing import Any

import numpy as np

from slopelab.data.arrays import Array


def fit_autoregressive_errors(statistics: dict[str, Any], row_count: int) -> dict[str, Any]:
    """Fit e[t] = ρ e[t-1] + noise on a grid of ρ, weighted by restricted likelihood (REML).

    `statistics` is the stored `timeline`: cross-product matrices of the features, with the residual
    in the last row and column. The result has the keys of `AutoregressiveErrorsSchema`.
    """
    date_count = statistics["steps"]
    first_row, last_row, level_products, difference_products, within_products = (
        np.array(statistics[key]) for key in ("first", "last", "levels", "changes", "within")
    )
    rho, prior = _build_rho_grid(date_count)
    r = rho[:, None, None]
    endpoint_products = np.outer(first_row, first_row) + np.outer(last_row, last_row)
    gram = r * difference_products + (1 - r) ** 2 * level_products + r * (1 - r) * endpoint_products
    within_variance = 0.0
    if replicate_count := row_count - date_count:
        within_gram, within_variance = _decompose_within_dates(within_products, replicate_count)
        noise_variance = gram[:, -1, -1] / date_count
        variance_ratio = noise_variance / max(within_variance, 1e-6 * noise_variance.min())
        gram = gram + variance_ratio[:, None, None] * within_gram
    precision, cross_products, total_squares = gram[:, :-1, :-1], gram[:, :-1, -1], gram[:, -1, -1]
    inverse = np.linalg.inv(precision)
    correction = np.einsum("kij,kj->ki", inverse, cross_products)
    degrees_of_freedom = date_count - cross_products.shape[1]
    residual_squares = total_squares - (correction * cross_products).sum(axis=1)
    noise_variance = np.maximum(residual_squares, 1e-12 * total_squares) / degrees_of_freedom

    log_determinant = np.linalg.slogdet(precision).logabsdet
    log_likelihood = (
        np.log1p(-(rho**2)) - log_determinant - degrees_of_freedom * np.log(noise_variance)
    ) / 2
    weight = prior * np.exp(log_likelihood - log_likelihood.max())
    mask = weight > 1e-4 * weight.max()
    mean_squared_change = difference_products[-1, -1] / (date_count - 1)
    recent_ratio = statistics["recent_change"] / mean_squared_change if mean_squared_change else 1.0
    mean_rho = float(weight @ rho / weight.sum())
    return statistics | {
        "rho": rho[mask],
        "weight": weight[mask] / weight[mask].sum(),
        "noise": noise_variance[mask],
        "correction": correction[mask],
        "covariance": (inverse * noise_variance[:, None, None])[mask],
        "volatility": float(1 + 0.75 * (recent_ratio - 1)),
        "row_variance": float(within_variance * replicate_count / row_count),
        "freedom": 1 / (1 / degrees_of_freedom + mean_rho / 20),
    }


def _build_rho_grid(date_count: int) -> tuple[Array, Array]:
    """Return values of ρ from 0 to almost 1 (a random walk), and their prior probabilities."""
    edges = 1 - np.geomspace(1, 0.1 / date_count, 49)
    midpoints = (edges[1:] + edges[:-1]) / 2
    widths = np.diff(edges)
    random_walk_prior = np.interp(date_count, [15, 250], [0.8, 0.55])
    interior_prior = widths / widths.sum() * (1 - 0.1 - random_walk_prior)
    rho = np.concatenate([[0.0], midpoints, [1 - 0.01 / date_count]])
    return rho, np.concatenate([[0.1], interior_prior, [random_walk_prior]])


def _decompose_within_dates(products: Array, replicate_count: int) -> tuple[Array, float]:
    """Return the within-date products that the features explain, and the residual variance."""
    eigenvalues, eigenvectors = np.linalg.eigh(products[:-1, :-1])
    is_nonzero = eigenvalues > 1e-6
    projection = (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T @ products[:-1]
    explained_products = projection.T @ projection
    residual_squares = max(float(products[-1, -1] - explained_products[-1, -1]), 0.0)
    return explained_products, residual_squares / max(replicate_count - int(is_nonzero.sum()), 1)
