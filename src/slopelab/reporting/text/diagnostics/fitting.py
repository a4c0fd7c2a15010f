"""Messages on the training data, the features and the residuals of a fit."""

from typing import Any

from slopelab.data.arrays import format_value
from slopelab.data.rows import format_line_numbers
from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    register_formatter,
    register_template,
)
from slopelab.reporting.text.hints import format_overrides
from slopelab.reporting.text.numbers import format_number
from slopelab.reporting.text.phrases import DataValue, format_count, format_feature_list, format_row

MAX_LISTED_OUTLIERS = 3
ENCODING_ADVICE = "Try encoding=elapsed or encoding=seasonal."

register_template(
    "levels_eliminated",
    "The {level_count:,} levels of {column} are eliminated: they are solved exactly, and the "
    "descent runs on the other coefficients.",
)
register_template(
    "binary_target",
    "y is a yes or a no, and a straight line can predict outside 0 to 1. For probabilities, use "
    "loss=logistic.",
)
register_template(
    "non_monotonic_encoding",
    "The {encoding} encoding is out of order on this data: some later dates get smaller numbers. "
    + ENCODING_ADVICE,
)
register_template(
    "periodic_encoding",
    "The {encoding} encoding repeats within this data, so it cannot follow a trend. "
    + ENCODING_ADVICE,
)
register_template(
    "autocorrelation",
    "The residuals are correlated ({autocorrelation:.2f} from one date to the next), so the rows "
    "say less than their number suggests. The intervals allow for that.",
)
register_template(
    "curvature",
    "The model underfits, since the data curves: degree={degree:g} would explain "
    "{explained_fraction:.0%} of what this fit misses.",
)
register_template(
    "season_ignored",
    "The series has a {cycle} season, which this line ignores, so its intervals are wider than "
    "they need be. Try encoding=seasonal encoding.cycle={cycle}.",
)


@register_formatter("absorbed_features")
def _format_absorbed_features(interface: Interface, features: list[str], column: str) -> str:
    return (
        f"Constant within each level of {column}, so given coefficient 0: "
        f"{format_feature_list(features)}. The levels' coefficients include their effects."
    )


@register_formatter("separated_levels")
def _format_separated_levels(
    interface: Interface,
    column: str,
    level_count: int,
    row_count: int,
    levels: list[str],
    reference: str | None,
) -> str:
    examples = ", ".join(levels[:3]) + (", …" if level_count > 3 else "")
    text = (
        f"In {format_count(level_count, 'level')} of {column} ({examples}), with "
        f"{format_count(row_count, 'row')}, the outcome never varies, so there is no finite "
        "estimate. The other estimates come from the other rows."
    )
    return text if reference is None else f"{text} The reference level is therefore {reference}."


@register_formatter("overfitting")
def _format_overfitting(
    interface: Interface,
    train_r2: float,
    held_out_set: str,
    held_out_r2: float,
    degree: float,
    overrides: dict[str, Any],
) -> str:
    simplification = "a lower degree" if degree > 1 else "fewer inputs"
    return (
        f"The model overfits: R² is {format_number(train_r2, 2)} on the training rows, and "
        f"{format_number(held_out_r2, 2)} on the {held_out_set} rows. Use "
        f"{format_overrides(overrides, interface)}, {simplification}, or more rows."
    )


@register_formatter("excessive_penalty")
def _format_excessive_penalty(
    interface: Interface, train_r2: float, unpenalised_r2: float, overrides: dict[str, Any]
) -> str:
    return (
        f"The model underfits, since the penalty is too strong: R² is {format_number(train_r2, 2)} "
        f"on the training rows, and without a penalty about {format_number(unpenalised_r2, 2)} is "
        f"expected on new rows. Use {format_overrides(overrides, interface)}."
    )


@register_formatter("sentinel_value")
def _format_sentinel_value(
    interface: Interface, column: str, value: float, row_count: int, low: float, high: float
) -> str:
    sentinel = format_value(value)
    advice = f"give --missing={sentinel}" if interface == "cli" else "replace it with NaN"
    return (
        f"{column} is {sentinel} in {row_count:,} rows, far from its other values "
        f"({format_value(low)} to {format_value(high)}). If that means missing, {advice}."
    )


@register_formatter("identifier_as_number")
def _format_identifier_as_number(interface: Interface, column: str) -> str:
    formula = "--formula" if interface == "cli" else "formula"
    return (
        f"{column} looks like a code, and is fitted as a quantity. For an effect for each of its "
        f"values, write C({column}) in a {formula}."
    )


@register_formatter("constant_features")
def _format_constant_features(_: Interface, features: list[str]) -> str:
    return f"Constant in training, so given coefficient 0: {format_feature_list(features)}."


@register_formatter("collinear_features")
def _format_collinear_features(_: Interface, features: list[str]) -> str:
    return (
        f"Collinear: {format_feature_list(features)}. The data cannot tell these coefficients "
        "apart, so it determines only predictions for rows like its own."
    )


@register_formatter("nearly_collinear_inputs")
def _format_nearly_collinear_inputs(
    _: Interface, columns: list[str], variance_inflation: float
) -> str:
    return (
        f"Nearly collinear: {format_feature_list(columns)} (variance inflation factor "
        f"{format_number(variance_inflation, 2)}). Their separate effects are poorly determined. "
        "To interpret them, drop or combine some of these columns."
    )


@register_formatter("short_seasonal_span")
def _format_short_seasonal_span(_: Interface, span_days: float, cycle: str) -> str:
    return (
        f"The data spans {format_number(span_days, 3)} days, less than one {cycle} cycle, so the "
        "season cannot be told from the trend. Choose a shorter encoding.cycle, or "
        "encoding=elapsed."
    )


@register_formatter("outliers")
def _format_outliers(
    _: Interface, column: str, row_count: int, values: list[float], line_numbers: list[int] | None
) -> str:
    listed = "; ".join(
        f"{column} = {format_value(value)}" for value in values[:MAX_LISTED_OUTLIERS]
    )
    if row_count > MAX_LISTED_OUTLIERS:
        listed += "; …"
    location = "" if line_numbers is None else f"{format_line_numbers(line_numbers)}: "
    subject = "One row lies" if row_count == 1 else f"{row_count:,} rows lie"
    return (
        f"{subject} far from the fit of all the others ({location}{listed}). "
        "Such outliers can decide the result, so check for typing errors."
    )


@register_formatter("high_leverage")
def _format_high_leverage(
    _: Interface, values: dict[str, DataValue], line_number: int | None
) -> str:
    return (
        f"One row decides the fit ({format_row(values, line_number)}): no other row lies near it, "
        "so nothing checks it."
    )


@register_formatter("influential_row")
def _format_influential_row(
    _: Interface, values: dict[str, DataValue], line_number: int | None, cooks_distance: float
) -> str:
    return (
        f"One row pulls the fit hard ({format_row(values, line_number)}; Cook's distance "
        f"{format_number(cooks_distance, 2)}). Check that it is right."
    )


@register_formatter("separation")
def _format_separation(
    _: Interface,
    separated_count: int,
    row_count: int,
    includes_intercept: bool,
    features: list[str],
) -> str:
    names = ["the intercept"] if includes_intercept else []
    if features:
        names.append(format_feature_list(features))
    return (
        f"Separation in {separated_count:,} of {row_count:,} training rows. There is no finite "
        f"estimate, standard error, interval or p-value for: {', '.join(names)}."
    )
