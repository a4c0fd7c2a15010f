"""The check that a logistic fit has enough rows in each level for its slopes' intervals to hold.

Each level's intercept is estimated from its own rows, and that noise biases the slopes away from 0
(the incidental-parameter problem). benchmarks/incidental_bias.py simulates the two thresholds.
"""

import numpy as np

from slopelab.data.arrays import Array
from slopelab.descent.level_fit import make_level_objective, make_level_start
from slopelab.descent.loop import minimise_objective
from slopelab.descent.profiled_objective import ProfiledObjective
from slopelab.descent.settings import DescentSettings
from slopelab.descent.stopping import DEFAULT_TOLERANCE
from slopelab.errors import SlopelabError
from slopelab.experiment.prepared_data import PreparedData
from slopelab.features.levels import find_eliminable_term
from slopelab.features.within_design import fit_within_design
from slopelab.models.families import FittedValues
from slopelab.models.losses.glm import Logistic

MIN_CHECKED_LEVELS = 20
# Beyond either threshold, a 95% interval covers less than about 90%.
MAX_BIAS_IN_STANDARD_ERRORS = 0.65
MIN_TRIALS_PER_LEVEL = 4


def check_dense_fit_bias(data: PreparedData, settings: DescentSettings) -> None:
    """Apply `check_incidental_bias` before a descent that has a dummy for every level."""
    if type(settings.loss) is not Logistic or settings.penalty.strength:
        return
    design, rows = data.design, data.transformed_train
    term = find_eliminable_term(design.feature_map, design.axes.has_intercept, MIN_CHECKED_LEVELS)
    if term is None or not term.remaining_map.feature_names:
        return
    objective = make_level_objective(
        rows, fit_within_design(term, rows), DescentSettings(settings.loss)
    )
    if isinstance(objective, ProfiledObjective):
        theta = minimise_objective(objective, make_level_start(objective), DEFAULT_TOLERANCE)
        check_incidental_bias(objective, theta)


def check_incidental_bias(objective: ProfiledObjective, theta: Array) -> None:
    """Raise SlopelabError if the levels bias a logistic slope enough to invalidate its interval."""
    design = objective.design
    if type(objective.loss) is not Logistic or design.axes.is_constant.all():
        return
    if design.means.observed_count < MIN_CHECKED_LEVELS:
        return
    ratios, trials_per_level = measure_incidental_bias(objective, theta)
    if ratios.max() <= MAX_BIAS_IN_STANDARD_ERRORS and trials_per_level >= MIN_TRIALS_PER_LEVEL:
        return
    name, feature = design.term.input.name, design.feature_map.feature_names[ratios.argmax()]
    rows_per_level = len(objective.rows) / design.means.observed_count
    raise SlopelabError(
        f"With {rows_per_level:,.3g} rows for each level of {name}, loss=logistic biases the slope "
        f"of {feature} away from 0, and its interval would be invalid (the incidental-parameter "
        f"problem). Use loss=squared, merge levels, or leave out {name} and cluster by it."
    )


def measure_incidental_bias(objective: ProfiledObjective, theta: Array) -> tuple[Array, float]:
    """Return each slope's bias in standard errors, and the effective trials for each level."""
    design = objective.design
    dispersion = _estimate_dispersion(objective, theta)
    bias, covariance = objective.compute_logit_bias(theta)
    transform = design.scaling.unscale_slopes(np.eye(len(theta))[1:])
    variances = (transform * (covariance @ transform)).sum(axis=0)
    ratios = np.abs(bias @ transform) * np.sqrt(dispersion / (variances.clip(min=0) + 1e-300))
    total_weight = design.axes.statistics.total_weight
    return ratios * (variances > 0), total_weight / design.means.observed_count / dispersion


def _estimate_dispersion(objective: ProfiledObjective, theta: Array) -> float:
    """Return the variance of the weighted scores, relative to that of independent trials."""
    solver, weights = objective.level_solver, objective.rows.weights
    if weights is None and np.isin(solver.y, (0, 1)).all():
        return 1.0
    weights = None if weights is None else np.asarray(weights)
    eta = objective.compute_linear_predictor(theta)
    fitted = FittedValues(eta, solver.y, weights, objective.design.rank, 0.0)
    dispersion = objective.loss.family.estimate_dispersion(fitted)
    if dispersion.kind != "undefined":
        return dispersion.value
    solution, scales = objective.solve_levels(theta)[1], 1.0 if weights is None else weights
    squares = np.square(scales * solution.gradients).sum()
    return max(float(squares / (scales * solution.curvatures).sum()), 1e-100)
