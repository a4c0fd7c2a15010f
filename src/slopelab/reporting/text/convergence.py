"""Plain-language explanations of how a descent ended."""

from collections.abc import Mapping
from typing import Any

from slopelab.descent.hints import suggest_overrides
from slopelab.descent.trace import Trace
from slopelab.evaluation.diagnostics import diagnose_divergence
from slopelab.experiment.training_record import TrainingRecord
from slopelab.reporting.text.diagnostics import Interface, format_diagnostic
from slopelab.reporting.text.hints import format_hints
from slopelab.reporting.text.numbers import format_number
from slopelab.reporting.text.phrases import format_count

ILL_CONDITIONED_THRESHOLD = 1000  # above this condition number, no α converges quickly
# Fractions of the stability limit, outside which α itself makes the descent slow.
SMALL_ALPHA_FRACTION = 0.1
LARGE_ALPHA_FRACTION = 0.9


def explain_training(record: TrainingRecord, interface: Interface = "cli") -> str:
    """Explain how the recorded descent ended."""
    return explain_descent(record.trace, record.settings, interface)


def explain_descent(trace: Trace, config: Mapping[str, Any], interface: Interface) -> str:
    """Explain how the descent under `config` ended and, if it failed or was slow, what to set."""
    if trace.status == "diverged":
        return format_diagnostic(diagnose_divergence(trace, config), interface)
    sentences = [_describe_outcome(trace)]
    hints = suggest_overrides(trace, config)
    if trace.steps_needed:
        sentences.append(
            f"At α = {format_number(trace.alpha, 3)} it needs about "
            f"{format_number(trace.steps_needed, 2)} steps."
        )
    if any("alpha" in hint or "scaling" in hint for hint in hints):
        sentences.append(_describe_slow_progress(trace))
    return " ".join(filter(None, [*sentences, format_hints(hints, interface)]))


def describe_step_rule(trace: Trace) -> str:
    """Name the fixed step size or, if there is none, the solver."""
    if trace.alpha is None:
        return f"by {trace.solver}"
    return f"at α = {format_number(trace.alpha, 3)}"


def format_step_count(steps: int) -> str:
    """Return a phrase such as "1 step" or "1,200 steps"."""
    return format_count(steps, "step")


def _describe_outcome(trace: Trace) -> str:
    steps, distance = format_step_count(trace.iterations), format_number(trace.distance, 2)
    if trace.status == "converged":
        return f"Converged in {steps} {describe_step_rule(trace)}."
    if trace.stop_reason == "separation":
        return (
            f"Stopped after {steps} because of separation: the inputs predict some outcomes with "
            "certainty, so the cost falls for ever as θ grows, and there is no best fit. Leave out "
            "the input or the level that gives the outcome away, or add a penalty."
        )
    if trace.stop_reason == "stalled":
        outcome = f"Stopped early: progress stalled after {steps} {describe_step_rule(trace)}"
    elif trace.stop_reason == "no_step":
        outcome = f"Stopped early: no further step was found after {steps}"
    elif trace.status == "max_iterations":
        outcome = f"Reached stop.max_iterations after {steps}"
    else:
        outcome = f"Stopped early: stop.{trace.stop_reason} fired after {steps}"
    return f"{outcome}, at distance {distance} from the optimum."


def _describe_slow_progress(trace: Trace) -> str:
    """Name the cause of slow fixed steps, if it is the condition number or α."""
    if not trace.alpha or trace.stop_reason == "separation":
        return ""
    if trace.condition_number > ILL_CONDITIONED_THRESHOLD:
        return (
            f"The condition number is {format_number(trace.condition_number, 2)}, so no α is fast."
        )
    if not trace.stable_alpha:
        return ""
    limit = format_number(trace.stable_alpha, 3)
    if trace.alpha < SMALL_ALPHA_FRACTION * trace.stable_alpha:
        return f"α is too small: any α below {limit} is stable."
    if trace.alpha > LARGE_ALPHA_FRACTION * trace.stable_alpha:
        return "α is so large that the steps overshoot."
    return ""
