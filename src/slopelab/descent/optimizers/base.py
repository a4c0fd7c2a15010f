"""The base class of optimizers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.objective import Objective
from slopelab.settings.components import Component

# With a condition number of 1, a quarter of the stable α halves the error at each batch step.
# That converges quickly and still leaves tens of steps to plot.
AUTO_ALPHA_FRACTION = 0.25


class Optimizer(Component, ABC):
    """Base class of update rules with a learning rate α.

    A subclass implements `steps`, and may override `stable_alpha` and `auto_alpha`. Its dataclass
    fields or constructor keywords are its settings. The caller applies the stopping rules.

    Attributes
    ----------
    name : str
        The name in results. By default, the class name in lower case.

    Examples
    --------
    >>> from itertools import count
    >>> import slopelab
    >>> class InverseTimeDecay(Optimizer):
    ...     def steps(self, objective, theta, alpha, seed):
    ...         for step in count():
    ...             theta = theta - alpha / (1 + step / 100) * objective.gradient(theta)
    ...             yield theta
    >>> result = slopelab.fit([1, 2, 3, 4], [3, 5, 7, 9], optimizer=InverseTimeDecay())
    >>> result.theta.round(6).tolist()
    [1.0, 2.0]
    """

    @abstractmethod
    def steps(self, objective: Objective, theta: Array, alpha: float, seed: int) -> Iterator[Array]:
        """Yield θ after each step, indefinitely.

        Parameters
        ----------
        objective : Objective
            Provides `cost(theta)` and `gradient(theta, batch=None)`.
        theta : ndarray of shape (n_coefficients,)
            The initial θ in scaled coordinates, intercept first. It may be modified in place.
        alpha : float
            The learning rate.
        seed : int
            The seed for any random numbers.

        Yields
        ------
        ndarray of shape (n_coefficients,)
        """

    def stable_alpha(self, objective: Objective) -> float | None:
        """Return the α below which the iteration cannot diverge, or None if none is known."""
        return None

    def auto_alpha(self, objective: Objective, start: Array) -> float:
        """Return the learning rate for alpha=auto, given the initial θ `start`.

        The default is a quarter of `stable_alpha`, or else of batch gradient descent's limit.
        """
        limit = self.stable_alpha(objective)
        return AUTO_ALPHA_FRACTION * (2 / objective.max_eigenvalue if limit is None else limit)


def iter_step_blocks(steps: Iterator[Array], max_block_size: int) -> Iterator[Array]:
    """Group `steps` into growing blocks of shape (n_coefficients, n_steps).

    Each θ is copied, because an optimizer may modify it in place.
    """
    block_size = min(max_block_size, 16)
    while block := [theta.copy() for theta in islice(steps, block_size)]:
        yield np.array(block).T
        block_size = min(max_block_size, 2 * block_size)
