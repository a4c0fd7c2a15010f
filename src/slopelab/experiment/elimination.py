"""The training step for a design whose largest category is eliminated."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_block_slices
from slopelab.data.rows import Rows
from slopelab.descent.level_fit import (
    find_dense_setting,
    make_level_objective,
    make_level_start,
    solve_level_intercepts,
)
from slopelab.descent.loop import StepCallback, run_descent
from slopelab.descent.objective import Objective
from slopelab.descent.profiled_objective import ProfiledObjective
from slopelab.descent.settings import DescentSettings
from slopelab.descent.trace import Trace
from slopelab.errors import SlopelabError
from slopelab.experiment.incidental_bias import check_incidental_bias
from slopelab.experiment.prepared_data import PreparedData
from slopelab.experiment.settings import ExperimentSettings
from slopelab.features.design import check_dummy_count, fit_design
from slopelab.features.response import get_response_and_offset
from slopelab.features.scaling import Scaling
from slopelab.features.within_design import WithinDesign
from slopelab.inference.effects import FeatureBlocks
from slopelab.models.linear_model import unscale_theta

SOLVER_SUFFIX = " on the Schur complement"


def select_prepared_data(data: PreparedData, settings: ExperimentSettings) -> PreparedData:
    """Return `data`, with a dummy for every level if `settings` rule out their elimination."""
    design, setting = data.design, find_dense_setting(settings.descent)
    if not isinstance(design, WithinDesign) or setting is None:
        return data
    feature_map = design.term.feature_map
    check_dummy_count(feature_map, setting)
    return data.cache.get_or_compute(
        "dense data",
        lambda: PreparedData(
            data.dataset,
            data.split,
            data.response_transform,
            data.transformed_train,
            fit_design(data.transformed_train, settings.features, feature_map),
        ),
    )


def build_level_objective(data: PreparedData, settings: DescentSettings) -> Objective:
    """Build the objective. If the reference level has no finite estimate, another replaces it."""
    assert isinstance(data.design, WithinDesign)
    term = data.design.term
    objective = make_level_objective(data.transformed_train, data.design, settings)
    if objective is None:
        raise SlopelabError(
            f"Every level of {term.input.name} has only one outcome, so the levels predict "
            f"{data.transformed_train.target_name} exactly. Leave {term.input.name} out."
        )
    design = objective.design
    assert isinstance(design, WithinDesign)
    is_estimable = design.means.weight_fractions > 0
    if term.reference is not None and not is_estimable[term.reference]:
        objective.design = replace(design, term=term.with_reference(int(is_estimable.argmax())))
    return objective


def run_level_descent(
    objective: Objective, settings: DescentSettings, progress: StepCallback | None
) -> Trace:
    """Run the descent on the remaining coefficients. θ₀ is the levels' mean intercept."""
    trace = run_descent(objective, make_level_start(objective), settings, progress)
    if isinstance(objective, ProfiledObjective):
        check_incidental_bias(objective, trace.history.scaled_thetas[-1])
        for theta in trace.history.scaled_thetas:
            theta[0] = (
                objective.compute_level_intercepts(theta) @ objective.design.means.weight_fractions
            )
    return replace(trace, solver=trace.solver + SOLVER_SUFFIX)


def expand_levels(objective: Objective, theta: Array) -> tuple[Scaling, Array]:
    """Return a scaling of every feature and the coefficients in it, given the descent's `theta`."""
    design = objective.design
    assert isinstance(design, WithinDesign)
    term, centre = design.term, design.means.centre[:-1]
    slopes, intercepts = (
        design.scaling.unscale_slopes(theta),
        solve_level_intercepts(objective, theta),
    )
    if term.reference is None:
        intercept, dummies, centre = 0.0, intercepts - slopes @ centre, 0 * centre
    else:
        intercept = intercepts[term.reference]
        dummies = intercepts[term.dummy_codes] - intercept
    is_unseen = design.means.weight_fractions == 0
    is_unseen[design.separated_codes] = False
    dummies[is_unseen[term.dummy_codes]] = 0.0
    shift = term.merge_features(centre, np.zeros(len(dummies)))
    coefficients = np.append(intercept, term.merge_features(slopes, dummies))
    return Scaling("none", shift, np.ones(len(shift))), coefficients


def compute_level_offsets(objective: Objective, theta: Array, rows: Rows) -> Array | float:
    """Return what each row's eliminated level adds to Xθ, or 0 if there is no such category."""
    design = objective.design
    if not isinstance(design, WithinDesign):
        return 0.0
    means = design.means
    offsets = solve_level_intercepts(objective, theta) - theta[0]
    offsets += design.scaling.unscale_slopes(theta) @ means.deviations[:-1]
    return offsets[means.get_codes(rows.x)]


def compute_full_thetas(objective: Objective, scaled_thetas: Array) -> Array:
    """Return the whole θ in the features' units, for each row of `scaled_thetas`."""
    assert isinstance(objective.design, WithinDesign)
    feature_map = objective.design.term.feature_map
    return np.array(
        [unscale_theta(feature_map, *expand_levels(objective, theta)) for theta in scaled_thetas]
    )


def evaluate_full_theta(
    data: PreparedData, objective: Objective, theta: ArrayLike
) -> tuple[float, Array]:
    """Return J and ∇J at the whole `theta`, in the features' units, in one pass over the rows."""
    design, loss, theta = objective.design, objective.loss, np.asarray(theta, float)
    assert isinstance(design, WithinDesign)
    term, rows = design.term, data.transformed_train
    feature_count = len(term.feature_map.feature_names)
    if theta.shape != (feature_count + 1,):
        raise SlopelabError(f"theta needs {feature_count + 1:,} numbers; got shape {theta.shape}.")
    inverse_expansion = np.linalg.inv(design.feature_map.build_expansion_matrix())
    remaining, dummies = term.split_features(theta[1:])
    centred = inverse_expansion @ np.append(theta[0], remaining)
    slopes = term.merge_features(centred[1:], dummies)
    cost, gradient = 0.0, np.zeros(feature_count + 1)
    for row_slice in iter_block_slices(len(rows), len(design.feature_map.terms)):
        block = rows.load_rows(row_slice)
        features = FeatureBlocks.from_columns(term.feature_map, list(block.x))
        y, offset = get_response_and_offset(block, loss.link)
        eta = centred[0] + features.combine_features(slopes) + offset
        cost += float(block.compute_weighted_sum(loss.loss(eta, y)))
        psi = loss.gradient(eta, y) * (1.0 if block.weights is None else block.weights)
        gradient += np.append(psi.sum(), features.sum_rows(psi))
    remaining, dummies = term.split_features(gradient[1:])
    remaining = np.append(gradient[0], remaining) @ inverse_expansion
    intercept = remaining[0] * (term.reference is not None)
    gradient = np.append(intercept, term.merge_features(remaining[1:], dummies))
    return cost / rows.sum_weights(), gradient / rows.sum_weights()
