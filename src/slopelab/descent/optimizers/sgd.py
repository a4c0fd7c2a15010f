"""Mini-batch stochastic gradient descent with a growing batch size."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.memory import check_available_memory, check_memory_for_rows
from slopelab.descent.objective import Objective
from slopelab.descent.optimizers.base import AUTO_ALPHA_FRACTION, Optimizer
from slopelab.descent.optimizers.batch import BatchGradientDescent
from slopelab.descent.textbook import update
from slopelab.settings.validation import (
    declare_setting,
    make_integer_constraint,
    make_number_constraint,
)


@dataclass(frozen=True)
class StochasticGradientDescent(Optimizer):
    """θ ← θ − α · (1/b) · Σ (h(x) − y) · x over b rows, reshuffled each epoch.

    With fixed b and α, gradient noise prevents convergence. So b is multiplied by `growth` after
    each epoch, and the method becomes batch gradient descent once b reaches the row count.
    """

    name: str = "sgd"
    batch_size: int = declare_setting(32, make_integer_constraint(1, 10**9))
    growth: float = declare_setting(
        2.0, make_number_constraint("a number from 1 to 100", lambda value: 1 <= value <= 100)
    )

    def steps(self, objective: Objective, theta: Array, alpha: float, seed: int) -> Iterator[Array]:
        """Yield θ after each mini-batch, then after each full-batch step."""
        rows = objective.rows
        if not rows.is_in_memory:  # mini-batches need random access
            check_memory_for_rows(
                len(rows), len(rows.input_names) + 1, "optimizer=sgd", extra_column_count=2
            )
            objective.design_blocks.rows = rows.load_rows(slice(None))
        for batches in self.iter_epochs(len(objective.rows), seed):
            theta = yield from self.iter_epoch_steps(batches, objective, theta, alpha)
        yield from BatchGradientDescent().steps(objective, theta, alpha, seed)

    def iter_epoch_steps(
        self, batches: Array, objective: Objective, theta: Array, alpha: float
    ) -> Generator[Array, None, Array]:
        """Yield θ after each of `batches`, and return the final θ."""
        for batch in batches:
            gradient = objective.gradient(theta, batch)
            theta = objective.apply_proximal(update(theta, alpha, gradient), alpha)
            yield theta
        return theta

    def iter_epochs(self, row_count: int, seed: int) -> Iterator[Array]:
        """Yield row indices of shape (n_batches, b) for each epoch while b < `row_count`."""
        check_available_memory(16 * row_count, "optimizer=sgd")
        rng = np.random.default_rng(seed)
        batch_size = float(self.batch_size)
        while batch_size < row_count:
            # Drop the remainder, because a small last batch would be the noisiest step.
            used_count = row_count - row_count % int(batch_size)
            yield rng.permutation(row_count)[:used_count].reshape(-1, int(batch_size))
            batch_size *= self.growth

    def stable_alpha(self, objective: Objective) -> float:
        """Return batch gradient descent's limit. Small batches can diverge below it."""
        return BatchGradientDescent().stable_alpha(objective)

    def auto_alpha(self, objective: Objective, start: Array) -> float:
        """Return an α that allows for the curvature that the largest row adds to its batch."""
        matrices = map(objective.design.build_matrix, objective.rows.iter_blocks(len(start)))
        max_squared_norm = max(float(np.einsum("ij,ij->i", X, X).max()) for X in matrices)
        batch_size = min(self.batch_size, len(objective.rows))
        row_curvature = objective.loss_curvature * max_squared_norm / batch_size
        return AUTO_ALPHA_FRACTION * 2 / (objective.max_eigenvalue + row_curvature)
