"""Further computations on a trained run's objective, for the report's view of the descent."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.initialization import make_initial_theta, make_objective
from slopelab.descent.loop import run_descent
from slopelab.descent.quadratic.objective import QuadraticObjective
from slopelab.descent.scaled_penalty import compute_min_norm_subgradient
from slopelab.descent.stopping import StopRules
from slopelab.descent.trace import Trace
from slopelab.errors import SlopelabError
from slopelab.experiment.training import TrainedRun
from slopelab.features.design import Design
from slopelab.features.scaling import SCALINGS, fit_scaling
from slopelab.models.linear_model import unscale_theta

MIN_COMPARISON_STEPS = 30
MAX_COMPARISON_STEPS = 3000
# Approximate budgets, in multiplications: for each comparison descent, and for all the gradients.
MAX_COMPARISON_OPERATIONS = 3e7
MAX_GRADIENT_OPERATIONS = 5e7

type AlphaChoice = Literal["small", "auto", "large"]


@dataclass(frozen=True)
class QuadraticGeometry:
    """A least-squares objective under one scaling, with linear maps between coordinate systems."""

    objective: QuadraticObjective
    minimiser: Array
    initial_theta: Array
    to_standard: Array  # from θ under this scaling to θ under standard scaling
    from_standard: Array
    to_unscaled: Array  # from θ under this scaling to θ in the features' units
    from_unscaled: Array


def compare_learning_rates(run: TrainedRun) -> dict[AlphaChoice, Trace]:
    """Repeat the descent at the automatic α, at a much smaller one and at a much larger one.

    A rate within 10% of the run's is omitted, as is the large one if the run diverged. The result
    is empty if the solver has no α, levels are eliminated, or the descents would be too expensive.
    """
    objective, settings, trace = run.objective, run.settings.descent, run.trace
    initial_theta = trace.history.scaled_thetas[0]
    size = len(initial_theta)
    if isinstance(objective, QuadraticObjective):
        step_count = min(MAX_COMPARISON_STEPS, MAX_COMPARISON_OPERATIONS / size**2)
    else:
        affordable_steps = MAX_COMPARISON_OPERATIONS / 10 / size / len(objective.rows)
        step_count = min(MAX_COMPARISON_STEPS / 6, affordable_steps)
    is_expensive = step_count < MIN_COMPARISON_STEPS or size**3 > MAX_COMPARISON_OPERATIONS
    if is_expensive or trace.alpha is None or run.design.absorbed_count:
        return {}
    centred_theta = initial_theta - objective.get_theta_offset()
    auto_alpha = settings.optimizer.auto_alpha(objective, centred_theta)
    alphas: dict[AlphaChoice, float] = {"small": auto_alpha / 20, "auto": auto_alpha}
    if trace.status != "diverged":
        alphas["large"] = 1.5 * trace.stable_alpha if trace.stable_alpha else 300 * auto_alpha
    stop = StopRules(max_iterations=int(step_count))
    return {
        choice: run_descent(objective, initial_theta, replace(settings, alpha=alpha, stop=stop))
        for choice, alpha in alphas.items()
        if abs(alpha / trace.alpha - 1) > 0.1
    }


def compute_step_gradients(run: TrainedRun, scaled_thetas: Array) -> list[Array] | None:
    """Compute the minimum-norm subgradient at each iterate. Return None if too expensive."""
    objective = run.objective
    is_quadratic = isinstance(objective, QuadraticObjective)
    cost_per_entry = scaled_thetas.shape[1] if is_quadratic else len(objective.rows) + 1000
    if cost_per_entry * scaled_thetas.size >= MAX_GRADIENT_OPERATIONS:
        return None
    thresholds = objective.penalty.thresholds
    with np.errstate(all="ignore"):
        return [
            compute_min_norm_subgradient(theta, objective.gradient(theta), thresholds)
            for theta in scaled_thetas - objective.get_theta_offset()
        ]


def fit_alternative_scalings(run: TrainedRun) -> dict[str, Design]:
    """Return the run's design under each named scaling with which a descent could start."""
    design, rows, settings = run.design, run.prepared_data.transformed_train, run.descent_settings
    designs = {}
    for name in SCALINGS[1:]:
        scaled = replace(design, scaling=fit_scaling(name, design.axes, design.feature_map, rows))
        try:
            with np.errstate(all="ignore"):
                objective = make_objective(rows, scaled, settings)
                theta = make_initial_theta(scaled, settings) - objective.get_theta_offset()
                if objective.max_eigenvalue and objective.cost(theta) < 1e300:
                    designs[name] = scaled
        except SlopelabError, OverflowError:  # training would reject this scaling too
            continue
    return designs


def compute_quadratic_geometry(run: TrainedRun, design: Design) -> QuadraticGeometry:
    """Compute the geometry of an unpenalised least-squares run under the scaling of `design`."""
    axes, scaling, settings = design.axes, design.scaling, run.descent_settings
    objective = QuadraticObjective(
        run.prepared_data.transformed_train, design, settings.loss, settings.penalty
    )
    form = objective.quadratic_form
    assert form
    norms = np.where(design.column_norms, design.column_norms, 1)
    minimiser = np.linalg.lstsq(form.factor / norms, form.target, rcond=1e-15)[0] / norms
    minimiser += objective.get_theta_offset()
    size = len(minimiser)

    to_standard = np.eye(size)
    to_standard[0, 1:] = scaling.scale_features(axes.mean - scaling.shift)
    to_standard[1:, 1:] = scaling.scale_features(np.diag(axes.standard_deviation))
    slope_inverse = np.linalg.pinv(to_standard[1:, 1:] / norms[1:], rcond=1e-15) / norms[1:, None]
    from_standard = np.block(
        [[1, -to_standard[0, 1:] @ slope_inverse], [np.zeros((size - 1, 1)), slope_inverse]]
    )
    unit_vectors = np.eye(size)
    unit_vectors[0, 0] = axes.has_intercept
    with np.errstate(all="ignore"):
        to_unscaled = unscale_theta(design.feature_map, scaling, np.eye(size)).T
        scaled_vectors = [
            make_initial_theta(design, replace(settings, init=tuple(row))) for row in unit_vectors
        ]
    return QuadraticGeometry(
        objective,
        minimiser,
        make_initial_theta(design, settings),
        to_standard,
        from_standard,
        to_unscaled,
        np.transpose(scaled_vectors),
    )
