"""Numba kernels for sequential updates. Each step fills one column of `iterates`.

Numba takes half a second to import, so only a long descent imports this module. Numba's cache is
invalidated only by changes to this file, so the kernels call nothing else in the package.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from slopelab.data.arrays import Array


def _compile_kernel(function: Callable[..., None]) -> Any:
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # no cache directory is writable
        return numba.njit(function, nogil=True, error_model="numpy")


@_compile_kernel
def run_sgd_steps(
    iterates: Array, theta: Array, alpha: float, batch_rows: Array, ridge: Array
) -> None:
    """Run SGD steps, updating `theta` in place.

    `batch_rows` has the rows √w·[x, y] of consecutive batches. `ridge` is the Hessian of the L2
    penalty, or has no rows if there is none.
    """
    coefficient_count, batch_size = len(theta), len(batch_rows) // iterates.shape[1]
    update = np.zeros(coefficient_count)
    row_step_size = alpha / batch_size
    for step in range(iterates.shape[1]):
        for i in range(step * batch_size, (step + 1) * batch_size):
            residual = -batch_rows[i, coefficient_count]
            for j in range(coefficient_count):
                residual += batch_rows[i, j] * theta[j]
            for j in range(coefficient_count):
                update[j] += row_step_size * residual * batch_rows[i, j]
        for j in range(len(ridge)):
            for k in range(coefficient_count):
                update[j] += alpha * ridge[j, k] * theta[k]
        for j in range(coefficient_count):
            theta[j] -= update[j]
            iterates[j, step] = theta[j]
            update[j] = 0.0


@_compile_kernel
def run_adam_steps(
    iterates: Array,
    state: Array,
    completed_steps: int,
    hyperparameters: tuple[float, float, float, float],
    factor: Array,
    target: Array,
) -> None:
    """Run Adam steps with ∇J = Fᵀ(Fθ − t), updating `state` (rows θ, m and v) in place."""
    alpha, beta1, beta2, epsilon = hyperparameters
    theta, m, v = state[0], state[1], state[2]
    g = np.zeros(len(theta))
    for step in range(iterates.shape[1]):
        for i in range(len(target)):
            residual = -target[i]
            for j in range(len(theta)):
                residual += factor[i, j] * theta[j]
            for j in range(len(theta)):
                g[j] += residual * factor[i, j]
        k = float(completed_steps + step + 1)
        m_correction, v_correction = 1 - beta1**k, 1 - beta2**k
        for j in range(len(theta)):
            m[j] = beta1 * m[j] + (1 - beta1) * g[j]
            v[j] = beta2 * v[j] + (1 - beta2) * (g[j] * g[j])
            theta[j] -= alpha / (math.sqrt(v[j] / v_correction) + epsilon) * m[j] / m_correction
            iterates[j, step] = theta[j]
            g[j] = 0.0
