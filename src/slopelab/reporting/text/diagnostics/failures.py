"""Messages on groups that could not be fitted or forecast, and on the causes."""

from typing import Any

from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    format_cause,
    register_formatter,
    register_template,
)
from slopelab.reporting.text.hints import format_hints
from slopelab.reporting.text.numbers import format_number
from slopelab.reporting.text.phrases import format_count

register_template("too_few_rows", "It has fewer than two training rows.")
register_template("no_values", "It has no values.")
register_template("error", "{message}")
register_template(
    "duplicate_dates",
    "{message} If the rows are of several series, name the column that tells them apart with --by.",
    python="{message} If the rows are of several series, name the column that tells them apart "
    "with by=.",
)


@register_formatter("group_not_fitted")
def _format_group_not_fitted(
    interface: Interface, column: str, group: str, cause: dict[str, Any]
) -> str:
    return f"{column} = {group} is not fitted. {format_cause(cause, interface)}"


@register_formatter("group_not_forecast")
def _format_group_not_forecast(
    interface: Interface, column: str, group: str, cause: dict[str, Any]
) -> str:
    return f"{column} = {group} is not forecast. {format_cause(cause, interface)}"


@register_formatter("diverged")
def _format_diverged(
    interface: Interface,
    iterations: int,
    alpha: float | None,
    stable_alpha: float | None,
    is_exact_limit: bool,
    is_cost_decreasing: bool,
    hints: list[dict[str, Any]],
) -> str:
    sentences = [f"Diverged within {format_count(iterations, 'step')}:"]
    if alpha is None:
        sentences.append("the cost overflowed.")
    else:
        sentences.append(_describe_unstable_alpha(alpha, stable_alpha, is_exact_limit))
    if alpha and is_cost_decreasing:
        sentences.append("J is still falling, but the error in one direction no longer shrinks.")
    advice = format_hints(hints, interface) or "Give the columns smaller units."
    return " ".join([*sentences, advice])


def _describe_unstable_alpha(alpha: float, stable_alpha: float | None, is_exact: bool) -> str:
    setting, limit = f"α = {format_number(alpha, 3)}", format_number(stable_alpha, 3)
    if stable_alpha is None:
        return f"{setting} is too large."
    if not is_exact:
        return f"{setting} is too large. A conservative bound for a stable α is {limit}."
    if alpha < stable_alpha * (1 - 1e-9):
        return (
            f"{setting} is too large for batches this small, though over all rows the largest "
            f"stable α is {limit}."
        )
    return f"{setting}, and the largest stable α is just under {limit}."
