"""Sentences for one effect: a difference, a percentage, an elasticity, or an odds or rate ratio."""

import math

import numpy as np

from slopelab.inference.coefficients import Coefficient
from slopelab.inference.input_profiles import InputProfile
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.text.numbers import format_number

MAX_APPROXIMATE_DIGITS = 12
MAX_LOG_RATIO = 300  # keeps exp() finite


def format_approximate(value: float, margin: float | None = None, digits: int = 2) -> str:
    """Format to about `digits` digits, ending at the first or second digit of `margin` if given."""
    if margin and value:
        min_digits = _compute_exponent(value) - _compute_exponent(margin) + 1
        digits = max(min(digits, min_digits + 1), min_digits, 2)
        digits = min(digits, MAX_APPROXIMATE_DIGITS)
    return format_number(value, digits)


def format_unit(profile: InputProfile) -> str:
    """Name the step of `profile.unit_size`, such as "year" or "100 units of area"."""
    name = profile.input.name
    if profile.time_unit:
        return profile.time_unit
    if profile.is_log_transformed:
        return f"10% rise in {name}"
    if profile.unit_size == 1:
        return f"unit of {name}"
    return f"{format_number(profile.unit_size)} units of {name}"


def format_event(model: LinearModel) -> str:
    """Name what a logistic model gives the probability of: "y = yes", or a proportion's column."""
    return f"{model.target_name} = {model.event_label}" if model.event_label else model.target_name


def find_exposure(model: LinearModel) -> str | None:
    """Return the name of the input whose logarithm is the whole offset of a log-scale model."""
    feature_map = model.feature_map
    indices = {j for term in feature_map.offset_terms for j in term.input_indices}
    if len(indices) != 1 or not _has_percentage_effects(model):
        return None
    (j,) = indices
    x = [
        bounds.to_array(spec.encoding is not None)
        for spec, bounds in zip(model.inputs, model.input_ranges, strict=True)
    ]
    with np.errstate(over="ignore"):
        is_exposure = np.allclose(np.exp(feature_map.compute_offset(x)), x[j], atol=0)
    return model.inputs[j].name if is_exposure else None


def describe_offset(model: LinearModel) -> str:
    """Return the words, with a leading space, that qualify the response of a model with offsets."""
    if not model.feature_map.offset_terms:
        return ""
    exposure = find_exposure(model)
    return f" per unit of {exposure}" if exposure else " net of the offset"


def describe_prediction(model: LinearModel) -> str:
    """Name the quantity that the model predicts, net of any offset."""
    is_logit = model.response_transform.name == "logit"
    name = describe_response(model) if is_logit else model.target_name
    return name + describe_offset(model)


def describe_response(model: LinearModel) -> str:
    """Name the quantity that the effects apply to, without regard to an offset."""
    if model.response_transform.name == "logit":
        return f"the {'chance of' if model.event_label else 'expected'} {format_event(model)}"
    if _has_percentage_effects(model):
        return model.target_name
    return model.response_transform.format_label(model.target_name)


def describe_effect(
    model: LinearModel,
    profile: InputProfile,
    effect: Coefficient,
    *,
    reference: str | None = None,
    with_interval: bool = False,
    is_sentence_start: bool = True,
) -> str:
    """Describe a change in η: from `reference`, or else per unit, per day or per unit of log x."""
    # This list and those derived from it hold the estimate, then any lower and upper bound.
    changes = [effect.estimate]
    if with_interval and effect.lower is not None:
        changes += [effect.lower, effect.upper or 0.0]
    if profile.is_log_transformed and _has_percentage_effects(model):
        return _describe_elasticity(model, profile, changes)
    is_logit = model.response_transform.name == "logit"
    if reference is None:
        contrast = f"per {format_unit(profile)}"
        changes = [
            _suppress_rounding_error(model, profile, slope * profile.unit_size) for slope in changes
        ]
    else:
        contrast = f"for {effect.name} {'beside' if is_logit else 'than for'} {reference}"
    if is_logit:
        ratio, *bounds = _format_ratios(changes)
        article = "The" if is_sentence_start else "the"
        interval = f"; {_describe_interval(bounds, changes)}" if bounds else ""
        event = format_event(model)
        odds = f"odds of {event}" if model.event_label else f"odds {event}/(1 − {event})"
        return f"{article} {odds} are multiplied by {ratio} {contrast} (the odds ratio{interval})"
    amounts = [_to_display_scale(model, change) for change in changes]
    description = _describe_difference(model, profile, contrast, amounts, reference is not None)
    distribution = model.uncertainty.predictive_distribution
    if distribution and distribution.kind == "count" and changes[0]:
        description += f", a rate ratio of {_format_ratios(changes)[0]}"
    return description


def describe_change(model: LinearModel, profile: InputProfile, change: float) -> str:
    """Describe a `change` in the linear predictor over one `profile.unit_size` of the input."""
    contrast = f"per {format_unit(profile)}"
    return _describe_difference(model, profile, contrast, [_to_display_scale(model, change)])


def _describe_difference(
    model: LinearModel,
    profile: InputProfile,
    contrast: str,
    amounts: list[float],
    is_comparison: bool = False,
) -> str:
    """Describe an estimate as a direction and a magnitude, with bounds signed in that direction."""
    amount, *bounds = amounts
    sign = -1 if amount < 0 else 1
    lower, upper = sorted(sign * bound for bound in bounds or (0, 0))
    interval, margin = "", None
    if upper - lower > 1e-9 * abs(amount):  # an exact fit has no interval
        margin = (upper - lower) / 2
        start, end = _format_amount(model, lower, margin), _format_amount(model, upper, margin)
        if amount < 0 and lower < 0:  # "a fall of -2" is hard to read
            start, end = f"{end} lower", f"{_format_amount(model, -lower, margin)} higher"
        verb = "differ" if is_comparison else "change"
        qualifier = f", so it may not {verb} at all" if lower <= 0 else ""
        interval = f" (95% interval {start} to {end}{qualifier})"
    response = describe_response(model) + describe_offset(model)
    magnitude = _format_amount(model, abs(amount), margin)
    if is_comparison:
        direction = "lower" if amount < 0 else "higher"
        return f"{response} is about {magnitude} {direction} {contrast}{interval}"
    if not amount:
        return f"{response} does not change with {profile.input.name}{interval}"
    direction = "rises" if amount > 0 else "falls"
    return f"{response} {direction} about {magnitude} {contrast}{interval}"


def _describe_elasticity(model: LinearModel, profile: InputProfile, slopes: list[float]) -> str:
    margin = (slopes[2] - slopes[1]) / 2 if len(slopes) > 1 else None
    elasticity, *bounds = (format_approximate(slope, margin) for slope in slopes)
    direction = "rises" if slopes[0] > 0 else "falls"
    interval = f" ({_describe_interval(bounds, slopes)})" if bounds else ""
    percentage = abs(_to_display_scale(model, slopes[0] * math.log(1.01)))
    return (
        f"{describe_prediction(model)} {direction} about "
        f"{format_approximate(percentage, margin)}% per 1% rise in "
        f"{profile.input.name}, an elasticity of {elasticity}{interval}"
    )


def _describe_interval(bounds: list[str], changes: list[float]) -> str:
    """State the formatted `bounds`, and whether the interval in `changes` contains 0."""
    _, lower, upper = changes
    qualifier = ", so there may be no effect at all" if lower <= 0 <= upper else ""
    return f"95% interval {bounds[0]} to {bounds[1]}{qualifier}"


def _suppress_rounding_error(model: LinearModel, profile: InputProfile, change: float) -> float:
    """Return 0 if the change over the input's whole range is within the fit's numerical error."""
    if profile.is_log_transformed:
        return change
    tolerance = max(
        1e-15 * abs(model.scaled_coefficients[0]), 1e-7 * model.uncertainty.ols_half_mse**0.5
    )
    total_change = abs(change) / profile.unit_size * profile.range_width
    return 0.0 if total_change <= tolerance else change


def _has_percentage_effects(model: LinearModel) -> bool:
    return model.response_transform.name == "log"


def _to_display_scale(model: LinearModel, change: float) -> float:
    """Convert a change in log y to a percentage; return any other change as it is."""
    return 100 * (_compute_ratio(change) - 1) if _has_percentage_effects(model) else change


def _format_ratios(log_ratios: list[float]) -> list[str]:
    """Exponentiate and format an estimate and any bounds, to a common precision."""
    ratios = [_compute_ratio(log_ratio) for log_ratio in log_ratios]
    estimate, *bounds = ratios
    if bounds and bounds[0] < estimate:
        margin, digits = estimate - bounds[0], MAX_APPROXIMATE_DIGITS
    else:
        margin, digits = abs(log_ratios[0]) / 10 * min(estimate, 1), 3
    return [format_approximate(ratio, margin, digits) for ratio in ratios]


def _format_amount(model: LinearModel, amount: float, margin: float | None) -> str:
    if _has_percentage_effects(model):
        return f"{format_approximate(amount, margin, 3)}%"
    return format_approximate(amount, margin)


def _compute_ratio(log_ratio: float) -> float:
    return math.exp(min(log_ratio, MAX_LOG_RATIO))


def _compute_exponent(value: float) -> int:
    """Return the decimal exponent of the leading digit of `value`."""
    return math.floor(math.log10(abs(value)))
