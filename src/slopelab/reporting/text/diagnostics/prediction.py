"""Messages on validation, test rows and predictions."""

from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    register_formatter,
    register_template,
)
from slopelab.reporting.text.numbers import format_number
from slopelab.reporting.text.phrases import DataValue, format_count, format_data_value, format_row

MAX_LISTED_LEVELS = 9

register_template(
    "low_test_coverage",
    "The 95% intervals hold only {coverage:.0%} of the test rows. Trust them less.",
)


@register_formatter("validation_verdict")
def _format_validation_verdict(
    _: Interface,
    is_converged: bool,
    horizon: int | None,
    baselines: list[str],
    unbeaten_baselines: list[str],
    score_name: str | None,
    one_step_ratio: float | None,
) -> str:
    # The folds are fitted to the optimum, so they do not describe an unconverged descent.
    subject = "the model" if is_converged else "a converged model of these features"
    scope = f", up to {format_count(horizon, 'date')} ahead," if horizon else ""
    if unbeaten_baselines:
        outcome = f"does not beat predicting the {' or the '.join(unbeaten_baselines)}"
    else:
        outcome = f"beats predicting the {' and the '.join(baselines)}"
    if score_name:
        outcome += f", by {score_name}"
    if one_step_ratio is not None:
        ratio = format_number(one_step_ratio, 2)
        outcome += f". One date ahead, the last value's cost is {ratio} times lower"
    return f"In validation{scope} {subject} {outcome}."


@register_formatter("equivalent_encodings")
def _format_equivalent_encodings(_: Interface, encodings: list[str]) -> str:
    return f"These encodings are equivalent on this data: {', '.join(encodings)}."


@register_formatter("inestimable_test_rows")
def _format_inestimable_test_rows(
    _: Interface, row_count: int, values: dict[str, DataValue], line_number: int | None
) -> str:
    return (
        f"The training rows cannot determine {row_count:,} of the test rows, such as "
        f"{format_row(values, line_number)}. The test scores leave those out."
    )


@register_formatter("extrapolation")
def _format_extrapolation(
    _: Interface, column: str, value: DataValue, low: DataValue, high: DataValue
) -> str:
    return (
        f"{column} = {format_data_value(value)} is far outside the training range, "
        f"{format_data_value(low)} to {format_data_value(high)}. Nothing shows that the fit holds "
        "there."
    )


@register_formatter("constant_features_changed")
def _format_constant_features_changed(_: Interface, features: list[str]) -> str:
    return (
        f"{', '.join(features)} never varied in training, so the prediction ignores the change "
        "and has no interval."
    )


@register_formatter("inestimable_predictions")
def _format_inestimable_predictions(
    _: Interface, row_count: int, unseen_features: list[str]
) -> str:
    if unseen_features:
        reason = f"no training row has {', '.join(unseen_features[:MAX_LISTED_LEVELS])}"
    else:
        reason = "features that always moved together in training come apart there"
    return (
        f"The data cannot determine {row_count:,} of the predictions, so they have no value: "
        f"{reason}."
    )
