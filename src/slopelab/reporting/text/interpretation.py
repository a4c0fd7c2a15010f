"""Plain-language descriptions of a fit, such as "Close rises about 0.35 per day"."""

from dataclasses import replace

import numpy as np

from slopelab.data.arrays import format_value
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.effect_summaries import InputSummary, summarise_inputs
from slopelab.experiment.runs import Run
from slopelab.inference.coefficients import Coefficient
from slopelab.inference.effects import find_unidentified_contrasts, find_used_inputs, scale_estimate
from slopelab.inference.input_profiles import InputProfile, build_input_profiles
from slopelab.inference.input_summaries import CurveSummary
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.text.effects import (
    describe_change,
    describe_effect,
    describe_offset,
    describe_prediction,
    describe_response,
    find_exposure,
    format_approximate,
    format_unit,
)
from slopelab.reporting.text.numbers import format_with_interval

CURVE_SHAPES: dict[tuple[int, ...], str] = {
    (1, -1): "rises and then falls",
    (-1, 1): "falls and then rises",
}
DATE_FEATURE_DESCRIPTIONS = {
    "timestamp": "milliseconds since 1970",
    "ordinal": "month·10⁶ + day·10⁴ + year",
    "month": "the month, from 1 to 12",
    "day": "the day of the month",
    "year": "the year",
}


def describe_leading_effect(run: Run) -> str:
    """Describe the effect of the model's leading input, or its intercept if it has no terms."""
    model, metrics = run.model, run.metrics
    assert model
    if not model.feature_map.terms:
        text = _describe_intercept(model, metrics)
    elif summaries := summarise_inputs(run):
        text = ". ".join(_describe_input(model, metrics, summaries[0], is_leading=True))
    else:
        return f"The data cannot tell apart what each input does to {model.target_name}."
    if metrics.status == "converged":
        return f"{text}."
    return f"Where the descent stopped, short of the best: {text}."


def describe_other_effects(run: Run) -> list[str]:
    """Describe the average effects of a formula's non-leading inputs that have no single slope."""
    model, metrics = run.model, run.metrics
    assert model
    return [
        ". ".join(_describe_input(model, metrics, summary, is_leading=False)) + "."
        for summary in summarise_inputs(run)[1:]
    ]


def describe_baseline(model: LinearModel) -> str:
    """Return the condition under which a model with no terms predicts its intercept."""
    if not model.feature_map.offset_terms:
        return "overall"
    exposure = find_exposure(model)
    return f"per unit of {exposure}" if exposure else "where the offset is 0"


def describe_coefficients(model: LinearModel, metrics: Metrics) -> list[str]:
    """Describe each element of θ that is by itself an identified effect; give "" for the others."""
    table = metrics.coefficients or []
    descriptions = [""] * len(table)
    is_unidentified = np.zeros(len(table), bool)
    if model.level_block:
        is_unidentified = np.isnan(model.standard_errors) & bool(model.uncertainty.null_space)
    elif model.uncertainty.null_space:
        expansion = model.feature_map.build_expansion_matrix()
        is_unidentified = find_unidentified_contrasts(model, expansion)
    nearly_collinear = {
        name
        for diagnostic in metrics.diagnostics
        if diagnostic.code == "nearly_collinear_inputs"
        for name in diagnostic.parameters["columns"]
    }
    for profile in build_input_profiles(model):
        is_eliminated = model.level_block and model.level_block.means.input_index == profile.index
        if profile.has_interaction or profile.input.name in nearly_collinear or is_eliminated:
            continue
        if profile.levels and profile.factors and profile.factors[0].reference is not None:
            for index in profile.theta_indices:
                descriptions[index] = describe_effect(
                    model, profile, table[index], reference=profile.reference
                )
        elif profile.has_single_slope:
            index = profile.theta_indices[0]
            descriptions[index] = _describe_slope(model, profile, table[index])
    is_omitted = is_unidentified | [_is_divergent(metrics, row) for row in table]
    return ["" if omit else text for text, omit in zip(descriptions, is_omitted, strict=True)]


def _is_divergent(metrics: Metrics, row: Coefficient) -> bool:
    """Return whether separation left `row` without a standard error, as it does if unbounded."""
    return row.standard_error is None and any(
        diagnostic.code == "separation" for diagnostic in metrics.diagnostics
    )


def _describe_intercept(model: LinearModel, metrics: Metrics) -> str:
    """Describe a model with no terms, on the scale of its predictions."""
    row, transform = (metrics.coefficients or [])[0], model.response_transform
    values = transform.inverse(np.array([row.estimate, row.lower, row.upper], float))
    lower, upper = (float(value) if np.isfinite(value) else None for value in values[1:])
    estimate = format_with_interval(float(values[0]), lower, upper, "95% interval")
    response = describe_response(model) if transform.name == "logit" else model.target_name
    return f"With no terms, the fit gives {response} as {estimate} {describe_baseline(model)}"


def _describe_slope(model: LinearModel, profile: InputProfile, row: Coefficient) -> str:
    """Describe the coefficient of an input with a single slope, and how a date is encoded."""
    name, encoding = profile.input.name, profile.input.encoding
    if profile.has_unit_range:
        return describe_effect(model, profile, replace(row, name=f"{name}=1"), reference="0")
    effect = describe_effect(model, profile, scale_estimate(row, profile.trend_rate or 1))
    if not encoding:
        return effect
    if origin := getattr(encoding, "origin", None):
        return f"{name} as days since {origin}: {effect}"
    trend = profile.trends[0]
    return f"{name} as {DATE_FEATURE_DESCRIPTIONS.get(trend, trend)}: {effect}"


def _describe_input(
    model: LinearModel, metrics: Metrics, summary: InputSummary, *, is_leading: bool
) -> list[str]:
    """Return the sentences on one input: its levels or its curve, and its effects."""
    profile, curve, target = summary.profile, summary.curve, model.target_name
    if summary.is_nearly_collinear:
        return [
            f"The data cannot tell apart what {profile.input.name} does to {target} from the "
            "inputs that are nearly collinear with it"
        ]
    sentences = []
    if summary.extreme_levels:
        sentences.append(_describe_levels(model, metrics, profile, *summary.extreme_levels))
    if curve and (curve.mean_slope is None or not summary.effect):
        sentences.append(_describe_curve(model, profile, curve))
    if summary.effect and _is_divergent(metrics, summary.effect):
        sentences.append(
            f"The effect of {summary.effect.name} on {target} has no finite estimate, since the "
            "outcomes are separated"
        )
    elif summary.effect:
        effect = describe_effect(
            model,
            profile,
            summary.effect,
            reference=summary.reference,
            with_interval=metrics.status == "converged",
            is_sentence_start=not summary.is_average,
        )
        sentences.append(f"On average over the rows, {effect}" if summary.is_average else effect)
    if not sentences:
        if is_leading and profile.has_interaction and profile.has_many_levels(has_formula=True):
            levels = f"{len(profile.levels):,} levels of {profile.input.name}"
            return [f"{target}{describe_offset(model)} has its own fit for each of the {levels}"]
        return [
            f"The data cannot say how {target} changes with {profile.input.name}: its effect is "
            "not identified"
        ]
    if profile.waves and profile.is_trend_identified and not profile.has_interaction:
        sentences[-1] += f", around a {profile.cycle} cycle"
    if (
        model.response_transform.name == "logit"
    ):  # "the chance of" or "the expected" starts the sentence
        sentences[0] = sentences[0][0].upper() + sentences[0][1:]
    if is_leading and len(find_used_inputs(model.feature_map)) > 1:
        sentences[-1] += ", with the other inputs held fixed"
    if summary.probability_effect:
        sentences.append(_describe_probability_effect(summary, summary.probability_effect))
    return sentences


def _describe_levels(
    model: LinearModel, metrics: Metrics, profile: InputProfile, lowest: str, highest: str
) -> str:
    """Describe a categorical input by its joint test and its extreme levels."""
    name, response = profile.input.name, describe_prediction(model)
    levels = f"{len(profile.levels):,} levels of {name}"
    test = next((test for test in metrics.joint_tests or [] if test.name == name), None)
    if test and test.p_value is not None:
        levels += f" (joint test: p = {test.p_value:.2g})"
    if lowest == highest:
        return f"Among the {levels}, {response} does not differ"
    return f"Among the {levels}, {response} is lowest for {lowest} and highest for {highest}"


def _describe_probability_effect(summary: InputSummary, effect: Coefficient) -> str:
    """Describe the mean change in the probability over the finite step that it names."""
    profile = summary.profile
    if summary.reference is not None:
        step = f"{effect.name} in place of {summary.reference}"
    elif profile.is_log_transformed:
        step = f"a {format_unit(profile)}"
    elif profile.time_unit or profile.unit_size == 1:
        step = f"one more {format_unit(profile)}"
    else:
        step = f"a rise of {format_unit(profile)}"
    margin, interval = None, ""
    if effect.lower is not None and effect.upper is not None:
        bounds = 100 * max(effect.lower, -1), 100 * min(effect.upper, 1)
        margin = (bounds[1] - bounds[0]) / 2
        lower, upper = (format_approximate(bound, margin) for bound in bounds)
        interval = f" (95% interval {lower} to {upper})"
    points = format_approximate(100 * effect.estimate, margin)
    return f"On average, {step} changes the probability by {points} percentage points{interval}"


def _describe_curve(model: LinearModel, profile: InputProfile, curve: CurveSummary) -> str:
    """Describe a nonlinear effect by its endpoints, or else by its shape and its extremes."""
    if curve.is_constant:
        return describe_change(model, profile, 0)
    resolution = np.ptp(curve.prediction_range) / 10
    minimum, maximum = (format_approximate(value, resolution) for value in curve.prediction_range)
    has_linear_unit = model.response_transform.name in ("raw", "log")
    if curve.mean_slope is not None and has_linear_unit and not profile.is_log_transformed:
        change = describe_change(model, profile, curve.mean_slope * profile.unit_size)
        first, last = (minimum, maximum) if curve.mean_slope > 0 else (maximum, minimum)
        return f"{change} on average, from {first} to {last}"
    lowest = f"lowest ({minimum}) {_format_location(profile, curve.argmin)}"
    highest = f"highest ({maximum}) {_format_location(profile, curve.argmax)}"
    text = f"{describe_prediction(model)} follows a curve, {lowest} and {highest}"
    shape = CURVE_SHAPES.get(curve.directions) if curve.mean_slope is None else None
    return f"{text}: it {shape}" if shape else text


def _format_location(profile: InputProfile, value: np.generic) -> str:
    if profile.input.encoding:
        date_dtype = "M8[D]" if profile.range_width > 30 else "M8[m]"
        return f"near {format_value(value.astype(date_dtype))}"
    location = format_approximate(value.item(), profile.range_width / 30)
    return f"near {profile.input.name} = {location}"
