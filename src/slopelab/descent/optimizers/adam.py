"""The Adam optimizer."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.objective import Objective
from slopelab.descent.optimizers.base import Optimizer
from slopelab.settings.validation import DECAY_RATE, POSITIVE, declare_setting


@dataclass(frozen=True)
class Adam(Optimizer):
    """Kingma and Ba's Adam, on the gradient g over all rows.

    m ← β₁m + (1 − β₁)g and v ← β₂v + (1 − β₂)g², then at step k
    θ ← θ − α · m̂ / (√v̂ + ε), with m̂ = m / (1 − β₁ᵏ) and v̂ = v / (1 − β₂ᵏ).
    """

    name: str = "adam"
    beta1: float = declare_setting(0.9, DECAY_RATE)
    beta2: float = declare_setting(0.999, DECAY_RATE)
    epsilon: float = declare_setting(1e-8, POSITIVE)

    def steps(self, objective: Objective, theta: Array, alpha: float, seed: int) -> Iterator[Array]:
        """Yield θ after each step, starting from m = v = 0."""
        initial_state = np.stack([theta, np.zeros(len(theta)), np.zeros(len(theta))])
        return self.iter_steps_from_state(objective, initial_state, alpha)

    def iter_steps_from_state(
        self, objective: Objective, state: Array, alpha: float
    ) -> Iterator[Array]:
        """Yield θ after each step, updating `state` (rows θ, m and v) in place."""
        theta, m, v = state.copy()
        for k in itertools.count(1):
            g = objective.gradient(theta)
            m = self.beta1 * m + (1 - self.beta1) * g
            v = self.beta2 * v + (1 - self.beta2) * (g * g)
            step_sizes = alpha / (np.sqrt(v / (1 - self.beta2**k)) + self.epsilon)
            theta = objective.apply_proximal(
                theta - step_sizes * m / (1 - self.beta1**k), step_sizes
            )
            state[0], state[1], state[2] = theta, m, v
            yield theta

    def auto_alpha(self, objective: Objective, start: Array) -> float:
        """Return an α in the units of θ, since each step moves a coordinate by about α."""
        max_gradient = float(np.abs(objective.gradient(start)).max())
        return 0.1 * max_gradient / objective.max_eigenvalue or 0.1
