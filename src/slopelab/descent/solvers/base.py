"""The base class of solvers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.objective import Objective

MAX_STALLED_STEPS = 40  # consecutive steps in which the distance does not halve
LARGE_ROW_COUNT = 50_000  # from this size, warm starts and Hessian reuse save time
WARM_START_STRIDE = 25  # the warm start uses one row in this many
MAX_WARM_START_STEPS = 30
WARM_START_SQUARED_TOLERANCE = 1e-6


class Solver(ABC):
    """Generates the iterates for one objective from one initial θ.

    Attributes
    ----------
    name : str
        The method's name in results.
    alpha : float or None
        The learning rate, or None for a method that has none.
    stable_alpha : float or None
        The α below which the method cannot diverge, if known.
    can_stall : bool
        Whether each step is a pass over the rows, so that slow progress should end the descent.
    is_unstable : bool
        Whether divergence is certain.
    decay_rate : float or None
        The r such that the slowest error mode decays as e^(−r·steps), if known.
    """

    name: str
    alpha: float | None = None
    stable_alpha: float | None = None
    can_stall = False
    is_unstable = False
    decay_rate: float | None = None

    def __init__(self, objective: Objective, start: Array) -> None:
        self.objective, self.initial_theta = objective, start

    @property
    def is_large(self) -> bool:
        """Whether a warm start on a sample of the rows and reuse of the Hessian save time."""
        return len(self.objective.rows) >= LARGE_ROW_COUNT and self.objective.supports_row_sampling

    @abstractmethod
    def iter_steps(self) -> Iterator[Array]:
        """Yield blocks of shape (n_coefficients, n_steps) until no further step is possible."""

    def evaluate_iterates(self, iterates: Array) -> tuple[Array, Array]:
        """Return J and the squared distance for the latest block and the iterate before it."""
        return self.objective.evaluate_iterates(iterates)

    def find_minimum(self, tolerance: float) -> Array:
        """Return the first θ within `tolerance`, or the last if rounding error stalls progress."""
        theta = self.initial_theta
        reference_distance = np.inf
        stalled_steps = 0
        for block in self.iter_steps():
            theta = block[:, -1]
            distance = np.sqrt(self.evaluate_iterates(block)[1][-1])
            if distance < reference_distance / 2:
                reference_distance = distance
                stalled_steps = 0
            else:
                stalled_steps += 1
            if distance < tolerance or stalled_steps > MAX_STALLED_STEPS + len(theta):
                break
        return theta

    def compute_warm_start(self) -> Array | None:
        """Return the fit to a sample of a large training set if it lowers J, or else None.

        It costs about one pass over all rows.
        """
        row_count = len(self.objective.rows)
        # Nonzero initial slopes may already be closer to the optimum.
        if not self.is_large or self.initial_theta[1:].any():
            return None
        sample_objective = self.objective.with_row_sample(row_count // WARM_START_STRIDE)
        sample_solver = type(self)(sample_objective, self.initial_theta)
        for block in islice(sample_solver.iter_steps(), MAX_WARM_START_STEPS):
            if sample_solver.evaluate_iterates(block)[1][0] < WARM_START_SQUARED_TOLERANCE:
                iterates = np.column_stack([self.initial_theta, block])
                initial_cost, warm_cost = self.evaluate_iterates(iterates)[0]
                return block[:, 0] if warm_cost <= initial_cost else None
        return None
