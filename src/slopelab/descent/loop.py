"""The descent loop, which runs a solver until a stopping rule applies and returns a Trace."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import any_member, get_uniform, is_batched, to_scalar
from slopelab.descent.objective import Objective
from slopelab.descent.separation import can_separate, find_separated_rows
from slopelab.descent.settings import DescentSettings
from slopelab.descent.solvers import select_newton_solver, select_solver
from slopelab.descent.solvers.base import Solver
from slopelab.descent.stopping import DEFAULT_TOLERANCE, StopMonitor, StopRules
from slopelab.descent.trace import BatchRecorder, History, HistoryRecorder, Status, Trace

type StepCallback = Callable[[int], None]

CONVERGENCE_DISTANCE = 1e-8  # the largest distance to the optimum for status "converged"
MAX_UNSTABLE_STEPS = 8  # above the stable α divergence is certain; these fill the cost curve
# Step limits under separation, where J has no minimum.
MAX_SEPARATED_STEPS = 1000
SEPARATED_NEWTON_STEPS = 60
REFINEMENT_FACTOR = 1e-7  # alpha=auto reduces the distance by this factor beyond the tolerance


@np.errstate(all="ignore")
def run_descent(
    objective: Objective,
    start: Array,
    settings: DescentSettings,
    progress: StepCallback | None = None,
) -> Trace:
    """Minimise `objective` with the solver that `settings` select, and record the iterates.

    Parameters
    ----------
    objective : Objective
        The function to minimise.
    start : ndarray of shape (..., n_coefficients)
        The initial θ in scaled coordinates, including `objective.y_offset`.
    settings : DescentSettings
        The optimizer, the learning rate and the stopping rules.
    progress : callable, optional
        Called with the number of completed steps after each block of steps.
    """
    theta_offset = objective.get_theta_offset()
    condition_number = objective.condition_number
    solver = select_solver(objective, start - theta_offset, settings)
    # Under separation the tolerance may never be met, so the number of steps is limited.
    if solver.alpha is None and can_separate(objective):
        monitor = _make_stop_monitor(solver, settings, SEPARATED_NEWTON_STEPS)
        stop_reason, distance, history = _run_solver(solver, monitor, progress)
        is_separated = find_separated_rows(objective, history.scaled_thetas[-1]) is not None
        if not is_separated and stop_reason == "max_iterations":  # repeat without that limit
            monitor = _make_stop_monitor(solver, settings)
            stop_reason, distance, history = _run_solver(solver, monitor, progress)
    else:
        is_separated = find_separated_rows(objective) is not None
        max_steps = MAX_SEPARATED_STEPS if is_separated else None
        monitor = _make_stop_monitor(solver, settings, max_steps)
        stop_reason, distance, history = _run_solver(solver, monitor, progress)

    if solver.is_unstable:
        stop_reason = "diverged"
    elif is_separated and stop_reason != "diverged":
        stop_reason = "separation"
    status = _get_status(stop_reason, distance)
    iterations = to_scalar(history.steps[..., -1])
    steps_needed = None
    if (
        solver.decay_rate is not None
        and any_member(solver.decay_rate)
        and status in ("stopped_early", "max_iterations")
    ):
        remaining_steps = np.log(distance / DEFAULT_TOLERANCE) / solver.decay_rate
        steps_needed = to_scalar(iterations + remaining_steps)
    if any_member(objective.y_offset):
        history = replace(history, scaled_thetas=history.scaled_thetas + theta_offset[..., None, :])
    return Trace(
        solver=solver.name,
        status=status,
        stop_reason=stop_reason,
        iterations=iterations,
        alpha=solver.alpha,
        stable_alpha=solver.stable_alpha,
        condition_number=condition_number,
        distance=None if status == "diverged" else distance,
        steps_needed=steps_needed,
        history=history,
    )


@np.errstate(all="ignore")
def minimise_objective(objective: Objective, start: Array, tolerance: float) -> Array:
    """Return the minimiser from a Newton solver, without a history. Used for refits."""
    theta_offset = objective.get_theta_offset()
    return (
        select_newton_solver(objective, start - theta_offset).find_minimum(tolerance) + theta_offset
    )


def _make_stop_monitor(
    solver: Solver, settings: DescentSettings, max_steps: int | None = None
) -> StopMonitor:
    rules = settings.stop
    if max_steps is not None:
        rules = replace(rules, max_iterations=min(rules.max_iterations, max_steps))
    if solver.is_unstable:
        rules = StopRules(0, max_iterations=min(rules.max_iterations, MAX_UNSTABLE_STEPS))
    # A precomputed step count gives the same result on every platform, whereas a tighter
    # tolerance would depend on rounding error.
    is_refined = settings.alpha == "auto" and (rules.tolerance or 0) <= DEFAULT_TOLERANCE
    extra_steps = 0.0
    if is_refined and solver.decay_rate is not None and any_member(solver.decay_rate):
        extra_steps = -math.log(REFINEMENT_FACTOR) / solver.decay_rate
    return StopMonitor(rules, solver.objective.y_scale, extra_steps, solver.can_stall)


def _run_solver(
    solver: Solver, monitor: StopMonitor, progress: StepCallback | None
) -> tuple[str, float, History]:
    """Iterate until `monitor` stops. Return the stop reason, the final distance and the history."""
    theta = solver.initial_theta
    recorder = (BatchRecorder if is_batched(theta, 1) else HistoryRecorder)()
    step_count = 0
    for block in solver.iter_steps():
        # Column 0 is the last iterate of the previous block, so that rules can take differences.
        iterates = np.concatenate([theta[..., None], block], axis=-1)
        costs, squared_distances = solver.evaluate_iterates(iterates)
        monitor.update_stop(step_count, iterates, costs, squared_distances)
        recorder.record_block(step_count, monitor.stop_step, iterates, costs, squared_distances)
        step_count += block.shape[-1]
        if not any_member(monitor.stop_step > step_count):
            stop_reason = get_uniform(monitor.stop_reason)
            break
        theta = iterates[..., -1]
        if progress:
            progress(step_count)
    else:
        stop_reason, iterates = "no_step", theta[:, None]
        recorder.record_block(step_count, step_count, iterates, *solver.evaluate_iterates(iterates))
    distance, history = recorder.build_history()
    return stop_reason, distance, history


def _get_status(stop_reason: str, distance: float) -> Status:
    if stop_reason == "diverged":
        return "diverged"
    if get_uniform(distance <= CONVERGENCE_DISTANCE) and stop_reason != "separation":
        return "converged"
    return "max_iterations" if stop_reason == "max_iterations" else "stopped_early"
