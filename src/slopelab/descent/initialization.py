"""Selection of the scaling, the objective and the initial θ of a descent."""

from dataclasses import replace
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import get_uniform
from slopelab.data.rows import Rows
from slopelab.descent.objective import Objective
from slopelab.descent.quadratic.objective import QuadraticObjective
from slopelab.descent.settings import DescentSettings
from slopelab.errors import SlopelabError
from slopelab.features.design import Design
from slopelab.features.scaling import build_whitening_scaling
from slopelab.features.term_builder import MAX_FEATURES
from slopelab.models.losses.residual import SQUARED

# With alpha=auto, batch descent takes about this many steps for each unit of condition number.
STEPS_PER_CONDITION = 80
WHITENING_STEP_THRESHOLD = 1000
MAX_LISTED_FEATURES = 30  # in an error message


def select_auto_scaling(design: Design, settings: DescentSettings) -> Design:
    """Resolve scaling=auto: return `design`, whitened if that saves enough steps.

    Whitening changes the meaning of α, so it applies only with alpha=auto.
    """
    singular_values, penalty = design.axes.singular_values, settings.penalty
    if settings.alpha != "auto" or singular_values.shape[-1] <= 1:
        return design
    if penalty.l1 or (penalty.l2 and design.axes.is_wide):
        return design
    estimated_steps = STEPS_PER_CONDITION * compute_standardised_condition(design)
    max_steps = min(WHITENING_STEP_THRESHOLD, settings.stop.max_iterations)
    is_slow = get_uniform(estimated_steps > max_steps)
    # With any loss but the squared one, each step is a pass over the rows.
    if is_slow or settings.loss != SQUARED:
        return replace(design, scaling=build_whitening_scaling(design.axes, penalty.l2))
    return design


def compute_standardised_condition(design: Design) -> Array:
    """Return the condition number of XᵀX/m under standard scaling, given a nonconstant feature."""
    eigenvalues = design.axes.singular_values**2
    return eigenvalues[..., 0] / np.minimum(eigenvalues[..., -1], 1)


def check_feature_count(design: Design, settings: DescentSettings) -> None:
    """Raise SlopelabError if the design has too many features for the loss and penalty."""
    if not design.axes.is_decomposed and (
        not settings.penalty.strength or settings.loss.is_nonsmooth
    ):
        raise SlopelabError(
            f"The design has {len(design.feature_map.feature_names):,} features, and the limit is "
            f"{MAX_FEATURES:,} without a penalty or with loss=quantile. Use penalty=lasso, or "
            "fewer columns."
        )


def make_objective(rows: Rows, design: Design, settings: DescentSettings) -> Objective:
    """Return the objective for `settings`, which is a QuadraticObjective for squared loss."""
    objective_class = QuadraticObjective if settings.loss == SQUARED else Objective
    return objective_class(rows, design, settings.loss, settings.penalty)


def make_initial_theta(design: Design, settings: DescentSettings) -> Array:
    """Return the θ that `settings.init` specifies, in scaled coordinates."""
    *batch_shape, feature_count = design.scaling.shift.shape
    coefficient_count = feature_count + 1
    if settings.init == "zeros":
        return np.zeros((*batch_shape, coefficient_count))
    is_free = np.insert(~design.axes.is_constant, 0, design.axes.has_intercept, axis=-1)
    if settings.init == "ones":
        return is_free.astype(float)
    if settings.init == "random":
        return np.random.default_rng(settings.seed).standard_normal(coefficient_count) * is_free
    return scale_theta(design, settings.init, "init")


def make_intercept_only_theta(objective: Objective) -> Array:
    """Return a θ with zero slopes and the centre of y as its intercept."""
    design = objective.design
    intercept = objective.y_centre if design.axes.has_intercept else 0.0
    return np.append(intercept, np.zeros(len(design.scaling.shift)))


def scale_theta(design: Design, unscaled_theta: Any, parameter_name: str) -> Array:
    """Convert θ from feature units to scaled coordinates. Errors name `parameter_name`."""
    theta = np.array(unscaled_theta, float)
    scaling, has_intercept = design.scaling, design.axes.has_intercept
    coefficient_count = scaling.shift.shape[-1] + 1
    if theta.shape != (coefficient_count,) or (theta[0] and not has_intercept):
        intercept_text = "the intercept" if has_intercept else "0 for the intercept"
        names = ", ".join(design.feature_map.feature_names[:MAX_LISTED_FEATURES])
        raise SlopelabError(
            f"{parameter_name} needs {coefficient_count} numbers: {intercept_text}, then {names}."
        )
    if design.feature_map.is_centred:
        theta = np.linalg.solve(design.feature_map.build_expansion_matrix(), theta)
    intercept, slopes = theta[0], theta[1:]
    scaled_slopes = slopes * scaling.scale
    if scaling.whitening is not None:
        scaled_slopes = np.matvec(np.linalg.pinv(scaling.whitening, rcond=1e-14), scaled_slopes)
    # The intercept absorbs the contribution of constant features, so predictions are unchanged.
    centre = np.where(design.axes.is_constant, design.axes.mean, scaling.shift)
    return np.insert(scaled_slopes, 0, intercept + centre @ slopes, axis=-1)
