"""Gradient descent with momentum."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.objective import Objective
from slopelab.descent.optimizers.base import Optimizer
from slopelab.settings.validation import DECAY_RATE, declare_setting


@dataclass(frozen=True)
class Momentum(Optimizer):
    """Polyak's heavy ball: v ← βv − α∇J(θ), then θ ← θ + v, from v = 0."""

    name: str = "momentum"
    beta: float = declare_setting(0.9, DECAY_RATE)

    def steps(self, objective: Objective, theta: Array, alpha: float, seed: int) -> Iterator[Array]:
        """Yield θ after each step."""
        v = np.zeros_like(theta)
        while True:
            v = self.beta * v - alpha * objective.gradient(theta)
            unshrunk_theta = theta + v
            theta = objective.apply_proximal(unshrunk_theta, alpha)
            v += theta - unshrunk_theta  # zero without an L1 penalty
            yield theta

    def stable_alpha(self, objective: Objective) -> float:
        """Return 2(1 + β) / λ, where λ is the largest eigenvalue of the Hessian."""
        return 2 * (1 + self.beta) / objective.max_eigenvalue
