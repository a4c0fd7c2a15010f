"""The data from which `scripts/descent/` recomputes a descent or replays its stored history."""

import shlex
from dataclasses import replace
from typing import Any

import numpy as np

from slopelab.data.rows import Rows
from slopelab.descent.loop import MAX_UNSTABLE_STEPS
from slopelab.descent.optimizers.batch import BatchGradientDescent
from slopelab.descent.optimizers.momentum import Momentum
from slopelab.descent.quadratic.objective import QuadraticObjective
from slopelab.descent.stopping import DIVERGENCE_RATIO, StopRules
from slopelab.evaluation.residuals import RELATIVE_ROUNDING_ERROR
from slopelab.experiment import Run
from slopelab.experiment.descent_analysis import (
    QuadraticGeometry,
    compute_quadratic_geometry,
    compute_step_gradients,
    fit_alternative_scalings,
)
from slopelab.experiment.elimination import compute_level_offsets
from slopelab.features.design import Design
from slopelab.features.scaling import build_standard_scaling
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, serialize_coordinates
from slopelab.reporting.plots.fit_charts import build_scatter_series
from slopelab.reporting.plots.fit_view import (
    FitView,
    make_prediction_grid,
    select_plotted_rows,
)
from slopelab.reporting.plots.step_charts import format_cost_label
from slopelab.reporting.text.convergence import explain_training
from slopelab.reporting.text.run_summary import format_theta_name
from slopelab.settings.serialization import format_config_value, to_config

MAX_LIVE_FEATURES = 60  # each scaling embeds several square matrices in the page
MAX_MATRIX_SIZE = 40_000  # entries in the embedded history, and in each design matrix
MAX_ANIMATED_ROWS = 1000
MAX_COST_TABLE_ROWS = 12
DEFAULT_STOP_RULES = StopRules()  # these apply once the user changes a setting in the page


def build_live_descent_data(run: Run, view: FitView, command: str) -> dict[str, Any]:
    """Return the `descent` variable of descent.html, which is also embedded as JSON.

    The page computes the steps itself only for unpenalized least squares with batch or momentum
    descent. Otherwise `liveSettings` is None, and the page replays `history`.
    """
    optimizer, trace, design = run.descent_settings.optimizer, run.trace, run.design
    rows = run.prepared_data.transformed_train
    feature_names = ["intercept", *design.feature_map.feature_names]
    has_quadratic_form = (
        _is_least_squares(run) and len(design.feature_map.feature_names) <= MAX_LIVE_FEATURES
    )
    # Compare exact types, since a subclass may override the update rule.
    is_live = has_quadratic_form and type(optimizer) in (BatchGradientDescent, Momentum)
    # A chosen α would apply to a descent on every level, which the page does not have.
    is_live = is_live and not design.absorbed_count
    is_replayed = not is_live or trace.iterations > DEFAULT_STOP_RULES.max_iterations

    quadratic_forms = {}
    plot_design = design
    if has_quadratic_form:
        designs = (fit_alternative_scalings(run) if is_live else {}) | {design.scaling.name: design}
        for name, scaled_design in designs.items():
            quadratic_forms[name] = _serialize_geometry(
                compute_quadratic_geometry(run, scaled_design)
            )
        # The rows are embedded once, standardized, which is accurate under every scaling.
        plot_design = replace(design, scaling=build_standard_scaling(design.axes))

    free_indices = np.flatnonzero([design.axes.has_intercept, *~design.axes.is_constant]).tolist()
    y_magnitude = abs(design.axes.y_mean) + design.axes.y_standard_deviation
    return {
        "featureNames": feature_names,
        "symbols": [format_theta_name(j) for j in range(len(feature_names))],
        "freeIndices": free_indices,
        "planeIndices": _select_plane(run, free_indices),
        "run": {
            "solver": trace.solver,
            "alpha": trace.alpha,
            "beta": optimizer.beta if type(optimizer) is Momentum else 0,
            "scaling": design.scaling.name,
            "stepCount": trace.iterations,
            "status": trace.status,
            "explanation": explain_training(run.training_record),
            "command": command,
            "stopRuleNote": _describe_stop_rule_difference(run),
        },
        "history": _serialize_history(run, with_gradients=not has_quadratic_form)
        if is_replayed
        else None,
        "quadraticForms": quadratic_forms,
        "liveSettings": _build_live_settings(run, command) if is_live else None,
        "fitPlot": _build_fit_plot(run, view, plot_design),
        "hasCostTable": has_quadratic_form
        and len(rows) <= MAX_COST_TABLE_ROWS
        and rows.weights is None,
        "costDescription": _describe_cost(run),
        "costLabel": format_cost_label(run.training_record),
        "roundingError": RELATIVE_ROUNDING_ERROR * y_magnitude,
        "maxLinearSteps": style.MAX_LINEAR_STEPS,
        "maxLinearCostRatio": style.MAX_LINEAR_COST_RATIO,
    }


def _is_least_squares(run: Run) -> bool:
    return (
        isinstance(run.objective, QuadraticObjective) and not run.descent_settings.penalty.strength
    )


def _select_plane(run: Run, free_indices: list[int]) -> list[int]:
    """Return the two coordinates whose range along the path changes the predictions most."""
    history = run.trace.history
    thetas = history.scaled_thetas[history.get_pre_divergence_mask()]
    displacements = np.ptp(thetas, axis=0) * run.design.column_norms
    ranked_indices = sorted(free_indices, key=lambda j: -displacements[j])
    return sorted(ranked_indices[:2])


def _describe_cost(run: Run) -> str:
    settings = run.descent_settings
    rows = run.prepared_data.transformed_train
    transform = run.prepared_data.response_transform
    is_weighted = rows.weights is not None
    if _is_least_squares(run) and not is_weighted:
        description = f"J = 1/(2m) · Σ (h(x) − {transform.format_label('y')})²."
    else:
        average = "weighted mean" if is_weighted else "mean"
        penalty = ", plus the penalty" if settings.penalty.strength else ""
        description = f"J is the {average} {settings.loss.name} loss{penalty}."
    if not transform.is_identity:
        description += (
            f" It measures misses in {transform.format_label(rows.target_name)}, "
            f"and the run's costs measure them in {rows.target_name}."
        )
    return description


def _describe_stop_rule_difference(run: Run) -> str | None:
    """Return why the run's step count may differ from the page's at the same α, if it may."""
    if run.descent_settings.stop != DEFAULT_STOP_RULES:
        return "the run had stop rules of its own, and the page uses the default ones"
    if run.descent_settings.alpha == "auto":
        return "alpha=auto goes on past the tolerance, to polish the last digits"
    return None


def _serialize_history(run: Run, *, with_gradients: bool) -> dict[str, Any]:
    """Return the subsampled history. Requested gradients are omitted if they are expensive."""
    coefficient_count = run.trace.history.scaled_thetas.shape[1]
    history = run.trace.history.subsample_steps(MAX_MATRIX_SIZE // coefficient_count)
    serialized = {
        "steps": history.steps.tolist(),
        "costs": history.costs.tolist(),
        "thetas": history.scaled_thetas.tolist(),
    }
    if with_gradients and (gradients := compute_step_gradients(run, history.scaled_thetas)):
        serialized["gradients"] = [gradient.tolist() for gradient in gradients]
    return serialized


def _serialize_geometry(geometry: QuadraticGeometry) -> dict[str, Any]:
    """Return J(θ) = ½‖Fθ − t‖² + minCost under one scaling, and its coordinate transforms."""
    objective, form = geometry.objective, geometry.objective.quadratic_form
    assert form
    return {
        "factor": form.factor.tolist(),
        "target": form.target.tolist(),
        "minCost": form.min_cost,
        "yOffset": objective.y_offset,
        "yScale": objective.y_scale,
        "stableAlpha": BatchGradientDescent().stable_alpha(objective),
        "optimum": geometry.minimiser.tolist(),
        "initialTheta": geometry.initial_theta.tolist(),
        "toStandard": geometry.to_standard.tolist(),
        "fromStandard": geometry.from_standard.tolist(),
        "toOriginal": geometry.to_unscaled.tolist(),
        "fromOriginal": geometry.from_unscaled.tolist(),
    }


def _build_live_settings(run: Run, command: str) -> dict[str, Any]:
    """Return the page's stop rules, and `command` without the settings that the page controls."""
    settings = run.descent_settings
    stop_overrides = {
        f"stop.{key}": value
        for key, value in to_config(DEFAULT_STOP_RULES).items()
        if value != getattr(settings.stop, key)
    }
    replaced_keys = {"alpha", "scaling", "optimizer", "optimizer.beta", "init", *stop_overrides}
    argv = shlex.split(command)
    base_argv = [argument for argument in argv if argument.partition("=")[0] not in replaced_keys]
    base_argv += [f"{key}={format_config_value(value)}" for key, value in stop_overrides.items()]
    return {
        "tolerance": DEFAULT_STOP_RULES.tolerance,
        "maxIterations": DEFAULT_STOP_RULES.max_iterations,
        "maxUnstableSteps": MAX_UNSTABLE_STEPS,
        "divergenceRatio": DIVERGENCE_RATIO,
        "command": shlex.join(base_argv),
        "initArgument": shlex.join(argument for argument in argv if argument.startswith("init=")),
        "optimizer": settings.optimizer.name,
    }


def _build_fit_plot(run: Run, view: FitView, design: Design) -> dict[str, Any]:
    """Return the scatter plot, with the design matrices of its rows and of the fitted curve."""
    transform, loss = run.prepared_data.response_transform, run.descent_settings.loss
    coefficient_count = len(design.feature_map.feature_names) + 1
    max_rows = min(MAX_ANIMATED_ROWS, MAX_MATRIX_SIZE // coefficient_count)
    rows = transform.transform_rows(select_plotted_rows(view.train.rows, None, max_rows))
    y_label = transform.format_label(view.y_label)
    if view.has_input_axis:
        x, x_axis = rows.x[0], view.x_axis
        grid = np.unique(x) if x_axis.levels else make_prediction_grid(x, run.model, max_rows)
        grid_rows = Rows(rows.input_names, [grid], rows.target_name, np.zeros(len(grid)))
        curve = {
            "x": serialize_coordinates(grid, Axis("")),
            **_serialize_design(run, grid_rows, design),
        }
    else:
        x, x_axis = rows.y, Axis(f"actual {y_label}")
        curve = None
    sampled_view = replace(view, is_sampled=len(view.train.x) > max_rows)
    series = build_scatter_series(x, rows.y, "train", sampled_view)
    return {
        **Chart("", "", x_axis, Axis(y_label), [series]).to_dict(),
        **_serialize_design(run, rows, design),
        "actual": rows.y.tolist(),
        "link": loss.link if loss.has_nonlinear_link else "raw",
        "curve": curve,
    }


def _serialize_design(run: Run, rows: Rows, design: Design) -> dict[str, Any]:
    """Return the matrix X and the offset such that η = Xθ + offset for `rows`."""
    offset = np.broadcast_to(design.feature_map.compute_offset(rows.x), len(rows))
    offset = offset + compute_level_offsets(run.objective, run.scaled_theta, rows)
    return {"matrix": design.build_matrix(rows).tolist(), "offset": offset.tolist()}
