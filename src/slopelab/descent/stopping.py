"""Stopping rules, which depend only on θ, J and the distance to the optimum."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import any_member, as_column, is_batched, select, to_scalar
from slopelab.errors import SlopelabError
from slopelab.settings.validation import (
    NULL,
    declare_setting,
    make_integer_constraint,
    make_number_constraint,
)

DEFAULT_TOLERANCE = 1e-10
DEFAULT_MAX_ITERATIONS = 1_000_000
STALL_CHECK_INTERVAL = 1000
DIVERGENCE_RATIO = 1e12  # a cost this many times the initial cost counts as divergence
MAX_COST = 5e304  # leaves a margin below the float64 maximum
THRESHOLD = make_number_constraint("a number from 0 up", lambda value: 0 <= value < math.inf) | NULL


@dataclass(frozen=True)
class StopRules:
    """Thresholds that end a descent. None or 0 disables any but `max_iterations`.

    Attributes
    ----------
    tolerance : float or None
        On the distance to the optimum; see `Objective.evaluate_iterates`.
    cost : float or None
        On J.
    cost_change : float or None
        On the absolute change in J in one step.
    step : float or None
        On the Euclidean norm of the change in the scaled θ in one step.
    max_iterations : int
        The maximum number of steps.
    """

    tolerance: float | None = declare_setting(DEFAULT_TOLERANCE, THRESHOLD)
    cost: float | None = declare_setting(None, THRESHOLD)
    cost_change: float | None = declare_setting(None, THRESHOLD)
    step: float | None = declare_setting(None, THRESHOLD)
    max_iterations: int = declare_setting(
        DEFAULT_MAX_ITERATIONS, make_integer_constraint(0, 10**10)
    )


class StopMonitor:
    """Applies StopRules to consecutive blocks of iterates.

    `extra_steps` steps are taken after the tolerance is met. `can_stall` enables the stall check.

    Attributes
    ----------
    stop_step, stop_reason
        The earliest stop that is known so far, for each member of a batch.
    """

    def __init__(
        self, rules: StopRules, y_scale: float, extra_steps: float, can_stall: bool
    ) -> None:
        self._rules = rules
        self._y_scale = y_scale
        self._extra_steps = extra_steps
        # An explicit max_iterations, or a tolerance of 0, requests every step.
        self._can_stall = (
            can_stall and bool(rules.tolerance) and rules.max_iterations == DEFAULT_MAX_ITERATIONS
        )
        self._min_squared_distance = math.inf
        self._checkpoint = 0, math.inf  # the last stall check's step and minimum squared distance
        self._divergence_threshold = 0.0  # set from the initial cost
        self.stop_step: Any = rules.max_iterations
        self.stop_reason: Any = "max_iterations"

    def update_stop(
        self, first_step: int, iterates: Array, costs: Array, squared_distances: Array
    ) -> None:
        """Advance the stop to the first column of `iterates` that meets a rule, if any does.

        Column 0 is the iterate after `first_step` steps. Of tied rules, divergence has priority.
        """
        rules = self._rules
        if not first_step:
            self._divergence_threshold = self._compute_divergence_threshold(costs[..., 0])
        if rules.tolerance:
            self._check_tolerance(first_step, squared_distances < rules.tolerance**2)
        if self._can_stall and self._has_stalled(first_step, squared_distances):
            last_step = first_step + len(costs) - 1
            self._schedule_stop(last_step < self.stop_step, last_step, "stalled")
        if rules.step:
            step_norms = np.linalg.norm(np.diff(iterates), axis=-2)
            self._check_rule("step", first_step + 1, step_norms < rules.step)
        if rules.cost_change:
            cost_changes = np.abs(np.diff(costs))
            self._check_rule("cost_change", first_step + 1, cost_changes < rules.cost_change)
        if rules.cost:
            self._check_rule("cost", first_step, costs < rules.cost)
        self._check_rule("diverged", first_step, ~(costs < as_column(self._divergence_threshold)))

    def _check_rule(self, reason: str, first_step: int, is_met: Array) -> None:
        """Schedule a stop at the first true column of `is_met`, unless an earlier one is known."""
        if np.count_nonzero(is_met):
            step = first_step + _find_first_true(is_met)
            self._schedule_stop(step <= self.stop_step, step, reason)

    def _check_tolerance(self, first_step: int, is_met: Array) -> None:
        """Schedule a stop `extra_steps` after the first iterate that meets the tolerance."""
        if np.count_nonzero(is_met):
            step = first_step + _find_first_true(is_met)
            last_step = select(step > 0, step + self._extra_steps, 0)
            self._schedule_stop(last_step < self.stop_step, np.ceil(last_step), "tolerance")

    def _schedule_stop(self, is_earlier: Any, step: Any, reason: str) -> None:
        self.stop_step = to_scalar(np.int64(select(is_earlier, step, self.stop_step)))
        self.stop_reason = select(is_earlier, reason, self.stop_reason)

    def _has_stalled(self, step: int, squared_distances: Array) -> bool:
        """Return whether the rate since the last check implies over ten times `max_iterations`."""
        self._min_squared_distance = min(self._min_squared_distance, float(squared_distances.min()))
        previous_step, previous_minimum = self._checkpoint
        if step - previous_step < STALL_CHECK_INTERVAL:
            return False
        self._checkpoint = step, self._min_squared_distance
        exponent = 2 * (step - previous_step) / (10 * DEFAULT_MAX_ITERATIONS)
        return self._min_squared_distance > previous_minimum * DEFAULT_TOLERANCE**exponent

    def _compute_divergence_threshold(self, initial_cost: Array) -> Any:
        if any_member(~(initial_cost < MAX_COST)):
            raise SlopelabError("The initial cost overflows. Use a smaller init, or scaling=auto.")
        reference_cost = np.maximum(initial_cost, self._y_scale**2 / 2 + 1e-300)
        return np.minimum(DIVERGENCE_RATIO * reference_cost, MAX_COST)


def _find_first_true(mask: Array) -> Any:
    """Return the first true column of each member. A member with none, in a batch, has infinity."""
    index = mask.argmax(axis=-1)
    return np.where(mask.any(axis=-1), index, np.inf) if is_batched(index) else int(index)
