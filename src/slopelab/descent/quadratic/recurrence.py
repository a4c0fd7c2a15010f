"""Many steps of an affine recurrence in a few matrix products.

If s ← Ms + c, and Dₖ is the displacement of s after k steps, then Dₖ₊ⱼ = Dₖ + MᵏDⱼ, so each product
doubles the number of computed steps. Every iterate is computed; the optimum is never used.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import is_batched, select, to_scalar
from slopelab.data.blocks import BLOCK_CELLS
from slopelab.descent.objective import Objective

INITIAL_DOUBLINGS = 6
MAX_DOUBLINGS = 13
BATCH_BLOCK_CELLS = 2**15  # every member computes the steps by which the last block overshoots


def unroll_recurrence(
    state: Array, matrix: Array, compute_increment: Callable[[Array], Array]
) -> Iterator[Array]:
    """Yield blocks of consecutive states, one per column, indefinitely.

    `matrix` is M, and `compute_increment(s)` returns (M − I)s + c.
    """
    powers = [matrix]
    multiply = np.matmul if is_batched(state, 1) else np.ndarray.dot  # `dot` has less overhead
    block_cells = BATCH_BLOCK_CELLS if is_batched(state, 1) else BLOCK_CELLS
    max_doublings = min(MAX_DOUBLINGS, (block_cells // state.size).bit_length())
    doublings = INITIAL_DOUBLINGS
    while True:
        while len(powers) < doublings:
            powers.append(multiply(powers[-1], powers[-1]))
        displacements = np.empty((*state.shape, 2 ** len(powers)))
        # Each block recomputes the increment, so rounding error does not accumulate.
        displacements[..., 0] = compute_increment(state)
        filled_count = 1
        for power in powers:
            last = displacements[..., filled_count - 1 : filled_count]
            displacements[..., filled_count : 2 * filled_count] = (
                multiply(power, displacements[..., :filled_count]) + last
            )
            filled_count *= 2
        states = np.add(displacements, state[..., None], out=displacements)
        state = states[..., -1]
        yield states
        doublings = min(doublings + 1, max_doublings)


def compute_slowest_decay(objective: Objective, alpha: float, beta: float) -> float:
    """Return the smallest decay rate of heavy-ball descent over the Hessian's eigenvalues."""
    return to_scalar(
        np.minimum(
            _compute_mode_decay(alpha * objective.min_eigenvalue, beta),
            _compute_mode_decay(alpha * objective.max_eigenvalue, beta),
        )
    )


def _compute_mode_decay(a: float, beta: float) -> float:
    """Return −log|z| for the larger root z of z² − (1 + β − a)z + β, where a = αλ."""
    # Solving for 1 − |z| avoids cancellation for small a. |z| is symmetric about a = 1 + β.
    a = select(a > 1 + beta, 2 * (1 + beta) - a, a)
    discriminant = (1 - beta + a) ** 2 - 4 * a
    if beta > 0 and discriminant < 0:
        return -math.log(beta) / 2
    contraction = 2 * a / (1 - beta + a + select(discriminant > 0, discriminant, 0.0) ** 0.5)
    return -np.log1p(-select(contraction < 1, contraction, 1 - 1e-16))
