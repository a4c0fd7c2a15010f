"""The model, the tests, the effects and the diagnostics of a run with an eliminated category."""

from dataclasses import replace

import numpy as np

from slopelab.data.arrays import Array
from slopelab.diagnostics import MAX_LISTED_VALUES, Diagnostic, make_diagnostic
from slopelab.experiment.elimination import expand_levels
from slopelab.experiment.prepared_data import build_ols_problem, sort_train_rows
from slopelab.experiment.training import TrainedRun
from slopelab.features.within_design import WithinDesign
from slopelab.inference.coefficients import (
    Coefficient,
    JointTest,
    compute_joint_tests,
    tabulate_estimates,
)
from slopelab.inference.effects import find_used_inputs
from slopelab.inference.estimator import UncertaintyEstimator
from slopelab.inference.level_covariance import WithinProblem
from slopelab.inference.level_effects import compute_level_effects
from slopelab.inference.level_estimator import LevelEstimator
from slopelab.models.level_block import LevelBlock
from slopelab.models.linear_model import LinearModel
from slopelab.models.losses.residual import SQUARED


def build_level_estimator(run: TrainedRun, is_separated: Array | None) -> LevelEstimator:
    """Build the estimator. It is cached, since it holds the passes over the rows."""
    design, loss, method = run.design, run.descent_settings.loss, run.settings.inference.errors
    assert isinstance(design, WithinDesign)

    def build_estimator() -> LevelEstimator:
        problem = build_ols_problem(run.prepared_data)
        if loss != SQUARED or design.term is not getattr(problem.design, "term", None):
            problem = WithinProblem(design, run.objective.rows)
        return LevelEstimator(
            problem,
            run.objective,
            run.scaled_theta,
            method=method,
            is_converged=run.trace.status == "converged",
            is_separated=is_separated,
        )

    key = "level estimator", loss.name, method, run.trace.status, run.scaled_theta.tobytes()
    return run.prepared_data.cache.get_or_compute(key, build_estimator)


def add_levels(run: TrainedRun, estimator: LevelEstimator, model: LinearModel) -> LinearModel:
    """Add the levels to `model`, which has the remaining features."""
    design = run.design
    assert isinstance(design, WithinDesign)
    scaling, coefficients = expand_levels(run.objective, run.scaled_theta)
    return replace(
        model,
        feature_map=design.term.feature_map,
        scaling=scaling,
        scaled_coefficients=coefficients,
        level_block=LevelBlock(
            design.term.term_index, estimator.working_problem.design.means, design.separated_codes
        ),
    )


def add_level_errors(estimator: LevelEstimator, model: LinearModel) -> LinearModel:
    """Add the standard errors of θ, and the covariance for intervals of the mean."""
    assert model.level_block
    covariance = estimator.factorize_covariance(model.uncertainty)
    errors = estimator.estimate_theta_errors()
    return replace(
        model,
        uncertainty=replace(model.uncertainty, robust_errors=errors, covariance=covariance),
        level_block=replace(
            model.level_block, covariance=estimator.level_covariance if covariance else None
        ),
    )


def compute_level_joint_tests(
    run: TrainedRun, estimator: LevelEstimator, model: LinearModel
) -> list[JointTest]:
    """Test the eliminated category, and each other term that has several coefficients."""
    design, term = run.design, model.eliminated_term
    assert term
    remaining_model = replace(
        model,
        feature_map=design.feature_map,
        scaling=design.scaling,
        scaled_coefficients=run.scaled_theta,
        level_block=None,
    )
    start, count = term.feature_slice.start + 1, len(term.dummy_codes)
    tests = [
        replace(test, start_index=test.start_index + count * (test.start_index >= start))
        for test in compute_joint_tests(remaining_model, design, estimator) or []
    ]
    result = estimator.compute_level_p_value(model.level_intercepts)
    p_value, reason = (None, result) if isinstance(result, str) else (result, None)
    tests.append(JointTest(term.input.name, start, count, p_value, reason))
    return sorted(tests, key=lambda test: test.start_index)


def insert_level_effects(
    run: TrainedRun, estimator: UncertaintyEstimator, model: LinearModel, table: list[Coefficient]
) -> list[Coefficient]:
    """Add every eliminated level's effect on the prediction to the other inputs' `table`."""
    assert isinstance(estimator, LevelEstimator) and model.eliminated_term
    names, estimates, gradients = compute_level_effects(model, sort_train_rows(run.prepared_data))
    errors = estimator.estimate_level_errors(gradients)
    values = np.where(np.isnan(estimates), np.nan, errors.mask_missing(len(names)))
    rows = tabulate_estimates(names, estimates, values, errors.degrees_of_freedom)
    start = sum(
        len(model.inputs[j].levels) - 1 if model.inputs[j].levels else 1
        for j in find_used_inputs(model.feature_map)
        if j < model.eliminated_term.input_index
    )
    return [*table[:start], *rows, *table[start:]]


def diagnose_levels(run: TrainedRun) -> list[Diagnostic]:
    """Report the elimination and any separated levels. The result is empty without elimination."""
    design, requested = run.design, run.prepared_data.design
    if not isinstance(design, WithinDesign) or not isinstance(requested, WithinDesign):
        return []
    name, levels = design.term.input.name, design.term.input.levels
    diagnostics = [make_diagnostic("levels_eliminated", column=name, level_count=len(levels))]
    if len(codes := design.separated_codes):
        is_moved = design.term.reference != requested.term.reference
        diagnostics.append(
            make_diagnostic(
                "separated_levels",
                column=name,
                level_count=len(codes),
                row_count=len(run.prepared_data.transformed_train) - len(run.objective.rows),
                levels=[levels[code] for code in codes[:MAX_LISTED_VALUES]],
                reference=levels[design.term.base_code] if is_moved else None,
            )
        )
    return diagnostics
