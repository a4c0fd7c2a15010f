"""Solvers that run an Optimizer with a fixed learning rate α."""

from collections.abc import Iterator

from slopelab.data.arrays import Array
from slopelab.data.batch import get_uniform
from slopelab.data.blocks import BLOCK_CELLS
from slopelab.descent.objective import STEP_BLOCK_SIZE, Objective
from slopelab.descent.optimizers.base import iter_step_blocks
from slopelab.descent.quadratic.fast_steps import compute_decay_rate, select_fast_steps
from slopelab.descent.quadratic.objective import QuadraticObjective
from slopelab.descent.settings import DescentSettings
from slopelab.descent.solvers.base import Solver


class FixedStepSolver(Solver):
    """Runs `settings.optimizer` on any objective."""

    alpha: float

    def __init__(self, objective: Objective, start: Array, settings: DescentSettings) -> None:
        super().__init__(objective, start)
        self.optimizer = settings.optimizer
        self.seed = settings.seed
        self.name = self.optimizer.name
        self.stable_alpha = self.optimizer.stable_alpha(objective)
        if settings.alpha == "auto":
            self.alpha = self.optimizer.auto_alpha(objective, start)
        else:
            self.alpha = float(settings.alpha)
        self.can_stall = not isinstance(objective, QuadraticObjective)

    def iter_steps(self) -> Iterator[Array]:
        """Yield the optimizer's iterates in blocks."""
        steps = self.optimizer.steps(
            self.objective, self.initial_theta.copy(), self.alpha, self.seed
        )
        # Steps computed after the stopping point are wasted, which matters if each is expensive.
        cell_count = len(self.objective.rows) * len(self.initial_theta)
        is_expensive = self.can_stall and cell_count > BLOCK_CELLS
        return iter_step_blocks(steps, 1 if is_expensive else STEP_BLOCK_SIZE)


class QuadraticFixedStepSolver(FixedStepSolver):
    """Runs an optimizer on a quadratic, where the stability limit and decay rate are exact."""

    objective: QuadraticObjective

    def __init__(self, objective: QuadraticObjective, start: Array, settings: DescentSettings):
        super().__init__(objective, start, settings)
        limit = self.stable_alpha
        self.is_unstable = limit is not None and get_uniform(self.alpha >= limit * (1 - 1e-12))
        self.decay_rate = (
            None if self.is_unstable else compute_decay_rate(self.optimizer, objective, self.alpha)
        )

    def iter_steps(self) -> Iterator[Array]:
        """Yield the optimizer's iterates in blocks, by a fast path if there is one."""
        fast_steps = select_fast_steps(
            self.optimizer, self.objective, self.initial_theta.copy(), self.alpha, self.seed
        )
        return fast_steps or super().iter_steps()
