"""Batch gradient descent."""

from collections.abc import Iterator
from dataclasses import dataclass

from slopelab.data.arrays import Array
from slopelab.descent.objective import Objective
from slopelab.descent.optimizers.base import Optimizer
from slopelab.descent.textbook import update


@dataclass(frozen=True)
class BatchGradientDescent(Optimizer):
    """θ ← θ − α∇J(θ), with the gradient over all rows."""

    name: str = "batch"

    def steps(self, objective: Objective, theta: Array, alpha: float, seed: int) -> Iterator[Array]:
        """Yield θ after each proximal gradient step."""
        while True:
            theta = objective.apply_proximal(update(theta, alpha, objective.gradient(theta)), alpha)
            yield theta

    def stable_alpha(self, objective: Objective) -> float:
        """Return 2 / λ, where λ is the largest eigenvalue of the Hessian."""
        return 2 / objective.max_eigenvalue
