"""The outcome of a descent and its recorded iterates."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from slopelab.data.arrays import Array

type Status = Literal["converged", "stopped_early", "max_iterations", "diverged"]

MAX_UNTHINNED_STEPS = 10_000
MAX_PLOTTED_COST_RATIO = 10  # relative to the initial cost


@dataclass(frozen=True)
class History:
    """The step number, cost and θ of each recorded iterate. A batch records only its last."""

    steps: Array  # step 0 is the initial θ
    costs: Array
    scaled_thetas: Array  # shape (n_steps, n_coefficients)

    def get_pre_divergence_mask(self) -> Array:
        """Return a mask of the steps before the cost first exceeds the plotted range."""
        return np.logical_and.accumulate(self.costs <= MAX_PLOTTED_COST_RATIO * self.costs[0])

    def subsample_steps(self, size: int) -> History:
        """Return about `size` steps and never fewer: densest at the start, and with the last."""
        step_count = len(self.steps)
        if step_count <= size:
            return self
        geometric_count = size // 2
        # Adding the rank keeps the indices distinct where geometric spacing is below 1.
        geometric_indices = (
            np.geomspace(1, step_count - geometric_count + 1, geometric_count).astype(int)
            - 1
            + np.arange(geometric_count)
        )
        uniform_indices = np.searchsorted(
            self.steps, np.linspace(0, self.steps[-1], size - geometric_count)
        )
        indices = np.union1d(geometric_indices, uniform_indices)
        unused_indices = np.setdiff1d(np.arange(min(step_count, 2 * size)), indices)
        indices = np.union1d(indices, unused_indices[: size - len(indices)])
        return History(self.steps[indices], self.costs[indices], self.scaled_thetas[indices])


@dataclass(frozen=True)
class Trace:
    """The status, step size and history of a completed descent."""

    solver: str  # the name of the optimizer or of the Newton solver
    status: Status
    stop_reason: str  # a field of StopRules, "diverged", "stalled", "separation" or "no_step"
    iterations: int
    alpha: float | None  # None for a Newton solver
    stable_alpha: float | None
    condition_number: float
    distance: float | None  # to the optimum; None after divergence
    steps_needed: float | None  # estimated total at this α to reach the default tolerance
    history: History


class HistoryRecorder:
    """Records every step up to 10⁴, then about 500 per doubling, to bound memory use."""

    def __init__(self) -> None:
        self._chunks: list[tuple[Array, Array, Array]] = []
        self._distance = math.nan

    def record_block(
        self, first_step: int, stop_step: int, iterates: Array, costs: Array, distances: Array
    ) -> None:
        """Record the columns of `iterates` up to `stop_step`. `distances` are squared.

        Unless the descent stops there, the last column is left to the next block, which repeats it.
        """
        end = stop_step - first_step
        if end >= len(costs):
            self._record_steps(first_step, costs[:-1], iterates[:, :-1])
            return
        if not math.isfinite(costs[end]):  # the history contains only finite costs
            end -= 1
        self._record_steps(first_step, costs[: end + 1], iterates[:, : end + 1])
        self._distance = math.sqrt(distances[end])
        if not self._chunks or self._chunks[-1][0][-1] != first_step + end:
            self._chunks.append((np.array([first_step + end]), costs[[end]], iterates.T[[end]]))

    def build_history(self) -> tuple[float, History]:
        """Return the final distance, and the recorded steps, which include the final one."""
        if len(self._chunks) == 1:
            return self._distance, History(*self._chunks[0])
        return self._distance, History(*map(np.concatenate, zip(*self._chunks, strict=True)))

    def _record_steps(self, first_step: int, costs: Array, iterates: Array) -> None:
        """Record consecutive steps from `first_step`, one for each column of `iterates`."""
        steps = np.arange(first_step, first_step + len(costs))
        if first_step + len(costs) > MAX_UNTHINNED_STEPS + 1:
            stride = 1 << (max(first_step, MAX_UNTHINNED_STEPS).bit_length() - 10)
            indices = np.flatnonzero((steps <= MAX_UNTHINNED_STEPS) | (steps & (stride - 1) == 0))
            steps, costs, iterates = steps[indices], costs[indices], iterates[:, indices]
        if len(steps):
            self._chunks.append((steps, costs, iterates.T))


class BatchRecorder:
    """Records only the iterate at which each member of a batch stops."""

    def record_block(
        self, first_step: int, stop_step: Any, iterates: Array, costs: Array, distances: Array
    ) -> None:
        """Record the members whose `stop_step` is a column of `iterates`."""
        member_count, coefficient_count, column_count = iterates.shape
        if not first_step:
            self._costs, self._distances = np.empty((2, member_count))
            self._thetas = np.empty((member_count, coefficient_count))
        self._steps = np.broadcast_to(stop_step, member_count)
        members = np.flatnonzero(
            (self._steps >= first_step) & (self._steps < first_step + column_count)
        )
        columns = self._steps[members] - first_step
        self._costs[members] = costs[members, columns]
        self._distances[members] = np.sqrt(distances[members, columns])
        self._thetas[members] = iterates[members, :, columns]

    def build_history(self) -> tuple[Any, History]:
        """Return each member's final distance, and its history of one step."""
        history = History(self._steps[:, None], self._costs[:, None], self._thetas[:, None])
        return self._distances, history
