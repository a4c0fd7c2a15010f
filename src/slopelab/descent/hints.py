"""Hints: sets of overrides that make a failed or slow descent converge quickly."""

import math
from collections.abc import Mapping
from typing import Any

from slopelab.descent.initialization import STEPS_PER_CONDITION, WHITENING_STEP_THRESHOLD
from slopelab.descent.stopping import DEFAULT_MAX_ITERATIONS, StopRules
from slopelab.descent.trace import Trace
from slopelab.settings.serialization import flatten_config, to_config

# Above this condition number, scaling=auto whitens the features.
MAX_UNWHITENED_CONDITION = WHITENING_STEP_THRESHOLD / STEPS_PER_CONDITION
MAX_RETAINED_MOMENTUM = 0.99  # above this β, momentum converges slowly at any α
MIN_SLOW_STEPS = 10_000
# With more steps than this, each is so small that rounding error can stall the descent.
MAX_SUGGESTED_STEPS = 3_000_000
STEP_ESTIMATE_MARGIN = 1.5

type Overrides = dict[str, Any]  # by dotted name, such as "stop.max_iterations"


def suggest_overrides(trace: Trace, config: Mapping[str, Any]) -> list[Overrides]:
    """Return alternative sets of overrides, each of which suffices by itself.

    `config` holds the training settings of the descent that `trace` records. The list is empty
    if that descent converged quickly, or if no setting is at fault.
    """
    is_converged = trace.status == "converged"
    if is_converged and not _is_slow(trace):
        return []
    settings = flatten_config(config)
    automatic = _get_automatic_overrides(trace, settings)
    if is_converged:
        return [automatic] if automatic else []

    stop_overrides = _get_stop_overrides(settings)
    if trace.stop_reason == "separation":
        return [{"penalty": "ridge"} | automatic | stop_overrides]
    hints = []
    if automatic or (stop_overrides and not trace.steps_needed):
        hints.append(automatic | stop_overrides)
    if trace.steps_needed and STEP_ESTIMATE_MARGIN * trace.steps_needed < MAX_SUGGESTED_STEPS:
        hints.append(_extend_step_limit(trace.steps_needed, settings, stop_overrides))
    return [hint for hint in hints if hint]


def has_exact_stability_limit(config: Mapping[str, Any]) -> bool:
    """Return whether J is quadratic. Otherwise `Trace.stable_alpha` is a conservative bound."""
    settings = flatten_config(config)
    return settings["loss"] == "squared" and settings["penalty"] in ("none", "ridge")


def _is_slow(trace: Trace) -> bool:
    # Mini-batch steps are many by design, and other stop rules request their steps.
    is_full_batch = trace.solver != "sgd"
    return is_full_batch and trace.stop_reason == "tolerance" and trace.iterations > MIN_SLOW_STEPS


def _get_automatic_overrides(trace: Trace, settings: Mapping[str, Any]) -> Overrides:
    """Return the defaults of those step settings that can prevent or delay convergence."""
    is_quadratic = has_exact_stability_limit(settings)
    defaults = {"alpha": "auto"}
    if trace.condition_number > MAX_UNWHITENED_CONDITION:
        defaults["scaling"] = "auto"
    is_momentum = settings["optimizer"] == "momentum"
    if not (is_quadratic and is_momentum and settings["optimizer.beta"] <= MAX_RETAINED_MOMENTUM):
        defaults["optimizer"] = "batch"
    if not is_quadratic:  # a distant start can overflow or flatten the loss
        defaults["init"] = "zeros"
    return {key: value for key, value in defaults.items() if settings[key] != value}


def _get_stop_overrides(settings: Mapping[str, Any]) -> Overrides:
    """Return the defaults of the stop rules that were changed, except a raised step limit."""
    defaults = flatten_config(to_config(StopRules()), "stop.")
    if settings["stop.max_iterations"] > DEFAULT_MAX_ITERATIONS:
        del defaults["stop.max_iterations"]
    return {key: value for key, value in defaults.items() if settings[key] != value}


def _extend_step_limit(
    steps_needed: float, settings: Mapping[str, Any], stop_overrides: Overrides
) -> Overrides:
    """Return the overrides that let the same descent run for `steps_needed` steps."""
    steps = STEP_ESTIMATE_MARGIN * steps_needed + 10
    unit = 10 ** math.floor(math.log10(steps))
    step_limit = math.ceil(steps / unit) * unit
    overrides = dict(stop_overrides)
    overrides.pop("stop.max_iterations", None)
    if step_limit > settings["stop.max_iterations"]:
        overrides["stop.max_iterations"] = step_limit
    return overrides
