"""The contrasts of predictions that a run reports, with their confidence intervals."""

import math
from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import ONE_DAY, format_value
from slopelab.errors import SlopelabError
from slopelab.experiment.level_model import insert_level_effects
from slopelab.experiment.model_building import build_effect_table, build_uncertainty_estimator
from slopelab.experiment.prepared_data import sort_train_rows
from slopelab.experiment.runs import Run
from slopelab.experiment.training import TrainedRun
from slopelab.inference.coefficients import Coefficient
from slopelab.inference.effects import (
    MAX_SCANNED_INPUTS,
    AverageEffects,
    ContrastEvaluator,
    InputContrast,
    compute_response_effects,
    find_unidentified_contrasts,
    scale_estimate,
)
from slopelab.inference.input_profiles import InputProfile, build_input_profiles
from slopelab.inference.input_summaries import (
    CurveSummary,
    find_extreme_levels,
    find_nearly_collinear_inputs,
    select_leading_input,
    summarise_curve,
)
from slopelab.models.linear_model import LinearModel

MAX_OTHER_INPUTS = 6
MAX_PLAUSIBLE_LOG_RATIO = 10
MAX_EFFECT_FEATURES = 5000  # the gradients form a square matrix


@dataclass(frozen=True)
class InputSummary:
    """What the fit says about one input. Each field is None if it is unidentified or inapplicable.

    Attributes
    ----------
    effect : Coefficient
        The mean change in η: from `reference` to the level in its name, or else per unit of the
        input, per day, or per unit of its logarithm.
    is_average : bool
        Whether that change differs between rows.
    reference : str
        The level or the value that `effect` starts from.
    probability_effect : Coefficient
        The mean change in the probability, from `reference` or over one `profile.unit_size`.
    extreme_levels : tuple of str
        The levels with the lowest and the highest prediction.
    is_nearly_collinear : bool
        Whether near collinearity makes the estimate uninformative.
    """

    profile: InputProfile
    effect: Coefficient | None = None
    is_average: bool = False
    reference: str | None = None
    probability_effect: Coefficient | None = None
    curve: CurveSummary | None = None
    extreme_levels: tuple[str, str] | None = None
    is_nearly_collinear: bool = False


def estimate_response_effects(run: TrainedRun, model: LinearModel) -> list[Coefficient]:
    """Estimate the effect of every input and level on the prediction; NaN if not identified."""
    feature_count = len(model.uncertainty_map.feature_names)
    if feature_count > MAX_EFFECT_FEATURES:
        raise SlopelabError(
            f"Effects support up to {MAX_EFFECT_FEATURES:,} features; got {feature_count:,}. Use "
            "the coefficients, or compare predictions."
        )
    effects = compute_response_effects(model, sort_train_rows(run.prepared_data))
    table = _build_response_table(run, model, effects)
    if model.level_block:
        return insert_level_effects(run, build_uncertainty_estimator(run), model, table)
    return table


def summarise_inputs(run: Run) -> list[InputSummary]:
    """Summarise the leading input, then a formula's other inputs that have no single slope.

    The result is empty if the model has no terms or no identified effect.
    """
    key = "input summaries", run.descent_settings.loss.name, run.settings.inference.errors
    return run.prepared_data.cache.get_or_compute(
        (*key, run.metrics.status, run.metrics.penalty_strength, run.scaled_theta.tobytes()),
        lambda: _summarise_inputs(run),
    )


def _summarise_inputs(run: Run) -> list[InputSummary]:
    model = run.model
    assert model
    feature_map = model.feature_map
    if not feature_map.terms:
        return []
    profiles = build_input_profiles(model)
    collinear = set() if model.is_penalised else set(find_nearly_collinear_inputs(run.design)[0])
    leading = select_leading_input(model, run.metrics.coefficients or [], profiles, collinear)
    if leading is None:
        return []
    others = [
        profile
        for profile in (profiles[:MAX_SCANNED_INPUTS] if feature_map.formula else ())
        if profile.factors
        and profile is not leading
        and not feature_map.has_single_slope(profile.index)
        and not profile.has_many_levels(has_formula=False)
    ]
    evaluator = ContrastEvaluator(model, sort_train_rows(run.prepared_data))
    summaries = []
    for profile in [leading, *others[:MAX_OTHER_INPUTS]]:
        try:
            summary = _summarise_input(run, evaluator, profile, profile is leading)
        except SlopelabError:  # a counterfactual row is outside a function's domain
            summary = InputSummary(profile)
        if profile.index in collinear and _is_uninformative(model, summary):
            summary = InputSummary(profile, is_nearly_collinear=True)
        summaries.append(summary)
    return summaries


def _is_uninformative(model: LinearModel, summary: InputSummary) -> bool:
    """Return whether the effect has no certain sign, or is an implausibly large ratio."""
    effect = summary.effect
    if effect is None:
        return False
    change = abs(effect.estimate) * summary.profile.unit_size
    if not model.response_transform.is_identity and change > MAX_PLAUSIBLE_LOG_RATIO:
        return True
    return effect.lower is None or effect.upper is None or effect.lower <= 0 <= effect.upper


def _summarise_input(
    run: Run, evaluator: ContrastEvaluator, profile: InputProfile, is_leading: bool
) -> InputSummary:
    has_formula = bool(evaluator.model.feature_map.formula)
    if profile.levels and profile.has_many_levels(has_formula and is_leading):
        return InputSummary(profile, extreme_levels=find_extreme_levels(evaluator, profile))
    if profile.levels:
        summary, step = _summarise_levels(run, evaluator, profile)
    elif profile.input.encoding:
        summary, step = _summarise_date(run, evaluator, profile)
    else:
        summary, step = _summarise_number(run, evaluator, profile)
    is_logit = evaluator.model.response_transform.name == "logit"
    if step and is_logit and is_leading and (summary.effect or summary.curve):
        effects = evaluator.compute_effects([step], on_response=True)
        (effect,) = _build_response_table(run, evaluator.model, effects)
        if math.isfinite(effect.estimate):
            summary = replace(summary, probability_effect=effect)
    return summary


def _summarise_levels(
    run: Run, evaluator: ContrastEvaluator, profile: InputProfile
) -> tuple[InputSummary, InputContrast | None]:
    """Return the summary of the level that differs most from the reference, and its contrast."""
    contrasts = list(evaluator.iter_contrasts(profile.index))
    estimates = evaluator.compute_effects(contrasts, on_response=False).estimates
    if np.isnan(estimates).all():
        return InputSummary(profile), None
    contrast = contrasts[np.nanargmax(np.abs(estimates))]
    summary = _summarise_contrast(run, evaluator, profile, contrast)
    return replace(summary, reference=profile.reference), contrast


def _summarise_date(
    run: Run, evaluator: ContrastEvaluator, profile: InputProfile
) -> tuple[InputSummary, InputContrast]:
    """Return the summary of a date's trend, without its seasons, and a step of one time unit."""
    model, j, name = evaluator.model, profile.index, profile.input.name
    duration = np.timedelta64(round(profile.unit_size * (ONE_DAY / np.timedelta64(1, "us"))), "us")
    step = InputContrast(name, j, evaluator.x[j], evaluator.x[j] + duration)
    if profile.has_interaction:
        return _summarise_contrast(run, evaluator, profile, next(evaluator.iter_contrasts(j))), step
    if not profile.has_single_slope:
        return InputSummary(profile, curve=summarise_curve(evaluator, profile)), step
    gradients = np.zeros((1, len(model.slopes) + 1))
    gradients[0, profile.theta_indices[0]] = profile.trend_rate
    is_unidentified = find_unidentified_contrasts(model, gradients)
    estimates = np.where(is_unidentified, np.nan, gradients[:, 1:] @ model.slopes)
    trend = AverageEffects([name], estimates, gradients)
    return InputSummary(profile, _estimate_effect(run, trend, is_constant=True)), step


def _summarise_number(
    run: Run, evaluator: ContrastEvaluator, profile: InputProfile
) -> tuple[InputSummary, InputContrast]:
    """Return the summary of a numeric input, and the finite step that its sentence names."""
    j, name, reference = profile.index, profile.input.name, None
    column, is_binary = evaluator.x[j].astype(float), evaluator.is_binary(j)
    contrast = next(evaluator.iter_contrasts(j, per_log=profile.is_log_transformed))
    if profile.is_log_transformed:
        step = InputContrast(name, j, column, column * math.exp(profile.unit_size))
    elif not is_binary and (evaluator.is_differentiable(j) or not profile.range_width):
        step = InputContrast(name, j, column, column + profile.unit_size)
    else:  # a jump has no slope, so compare its two sides, or else the two ends of the range
        jump = evaluator.build_jump_contrast(j)
        low, high = (jump.before[0], jump.after[0]) if jump else profile.bounds
        before, after = np.full(len(column), low), np.full(len(column), high)
        contrast = step = InputContrast(f"{name}={format_value(high)}", j, before, after)
        reference = format_value(low)
    curve = None if profile.has_single_slope or is_binary else summarise_curve(evaluator, profile)
    if curve and not evaluator.model.feature_map.formula:
        return InputSummary(profile, curve=curve), step
    summary = _summarise_contrast(run, evaluator, profile, contrast)
    return replace(summary, reference=reference, curve=curve), step


def _summarise_contrast(
    run: Run, evaluator: ContrastEvaluator, profile: InputProfile, contrast: InputContrast
) -> InputSummary:
    effects = evaluator.compute_effects([contrast], on_response=False)
    if np.isnan(effects.estimates[0]):
        return InputSummary(profile)
    changes = evaluator.compute_link_changes(contrast)
    is_constant = bool(np.ptp(changes) <= 1e-4 * np.abs(changes).max())
    return InputSummary(profile, _estimate_effect(run, effects, is_constant), not is_constant)


def _build_response_table(
    run: TrainedRun, model: LinearModel, effects: AverageEffects
) -> list[Coefficient]:
    """Add intervals to those effects on the prediction that can have one."""
    estimates = effects.estimates.tolist()
    rows = [
        Coefficient(name, estimate, None, None, None, None)
        for name, estimate in zip(effects.names, estimates, strict=True)
    ]
    if np.isnan(effects.estimates).all():
        return rows
    table = build_effect_table(run, model, effects) or []
    return [
        row if math.isnan(row.estimate) else with_interval
        for row, with_interval in zip(rows, table, strict=True)
    ]


def _estimate_effect(
    run: Run, effects: AverageEffects, is_constant: bool = False
) -> Coefficient | None:
    """Add an interval to one effect. Return None if it is not identified."""
    assert run.model
    (name,), (estimate,), (gradient,) = effects.names, effects.estimates, effects.gradients
    if np.isnan(estimate):
        return None
    (indices,) = gradient.nonzero()
    if is_constant and len(indices) == 1 and run.metrics.coefficients:
        # A multiple of one coefficient needs no further pass over the rows.
        row = run.metrics.coefficients[indices[0]]
        if math.isclose(row.estimate, run.model.slopes[indices[0] - 1], rel_tol=1e-12):
            return replace(scale_estimate(row, float(gradient[indices[0]])), name=name)
    return (build_effect_table(run, run.model, effects) or [])[0]
