"""The objective of a within design, and the coefficients of every feature that follow from it."""

from dataclasses import replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import map_blocks
from slopelab.data.rows import Rows
from slopelab.descent.initialization import make_objective, select_auto_scaling
from slopelab.descent.level_intercepts import LEVEL_SOLVERS, find_separated_levels
from slopelab.descent.objective import Objective
from slopelab.descent.profiled_objective import ProfiledObjective
from slopelab.descent.settings import DescentSettings
from slopelab.features.within_design import WithinDesign, fit_within_design
from slopelab.models.losses.residual import SQUARED

SEPARATED_ETA = 40.0  # the finite stand-in for an infinite intercept; e⁻⁴⁰ is below rounding error


def find_dense_setting(settings: DescentSettings) -> str | None:
    """Return a setting that needs the dummy of every level in the descent, or None if none does."""
    if settings.penalty.strength:
        return f"penalty={settings.penalty.name}"
    if settings.loss != SQUARED and type(settings.loss) not in LEVEL_SOLVERS:
        return f"loss={settings.loss.name}"
    if settings.alpha != "auto":
        return f"alpha={settings.alpha:g}"
    if not settings.is_automatic:
        return f"optimizer={settings.optimizer.name}"
    return None if settings.init == "zeros" else "a given init"


def make_level_objective(
    rows: Rows, design: WithinDesign, settings: DescentSettings
) -> Objective | None:
    """Return the objective on the levels that are not separated, or None if all of them are."""
    signs = find_separated_levels(design.term, rows, settings.loss)
    if signs.any():
        codes = rows.x[design.term.input_index]
        rows = rows.filter_by_mask(map_blocks(lambda x: signs[x.astype(np.intp)] == 0, codes))
        if not len(rows):
            return None
        design = replace(fit_within_design(design.term, rows), separation_signs=signs)
    scaled = select_auto_scaling(design, settings)
    assert isinstance(scaled, WithinDesign)
    if settings.loss == SQUARED:
        return make_objective(rows, scaled, settings)
    return ProfiledObjective(rows, scaled, settings.loss, settings.penalty)


def make_level_start(objective: Objective) -> Array:
    """Return slopes of 0, with the θ₀ that is optimal for least squares at any slopes."""
    axes = objective.design.axes
    intercept = 0.0 if isinstance(objective, ProfiledObjective) else axes.y_mean
    return np.append(intercept, np.zeros(len(axes.mean)))


def solve_level_intercepts(objective: Objective, theta: Array) -> Array:
    """Return each level's optimal η, net of any offset, at the mean of the remaining features.

    A level without rows gets the weighted mean of the others.
    """
    design = objective.design
    assert isinstance(design, WithinDesign)
    means = design.means
    if isinstance(objective, ProfiledObjective):
        intercepts = objective.compute_level_intercepts(theta)
    else:
        intercepts = means.centre[-1] + means.deviations[-1]
    intercepts = intercepts - design.scaling.unscale_slopes(theta) @ means.deviations[:-1]
    intercepts[means.weight_fractions == 0] = intercepts @ means.weight_fractions
    if (signs := design.separation_signs) is None:
        return intercepts
    return intercepts + SEPARATED_ETA * signs
