"""Messages on the scoring of saved models on new rows."""

from slopelab.reporting.text.diagnostics.registry import (
    Interface,
    register_formatter,
    register_template,
)
from slopelab.reporting.text.phrases import format_count, format_feature_list

UNPREDICTABLE_CAUSES = {
    "missing_input": "a missing {column}",
    "unseen_level": "a level of {column} that training never saw",
    "undefined_term": "a value for which a term of the formula is undefined",
    "inestimable": "inputs for which training determines no finite prediction",
    "undefined_loss": "a value of {column} for which the loss is undefined",
    "no_forecast": "a date within the history or too far after it, or an unknown group",
}

register_template(
    "role_column_absent",
    "Training took its {role} from {column}, which these rows lack, so the scores ignore it.",
)
register_template(
    "losses_differ",
    "Models with different losses are compared by their cost: half the mean squared error.",
)


@register_formatter("unlabelled_rows")
def _format_unlabelled_rows(_: Interface, row_count: int, columns: list[str]) -> str:
    return f"Left out: {format_count(row_count, 'row')} without {' or '.join(columns)}."


@register_formatter("unpredictable_rows")
def _format_unpredictable_rows(
    _: Interface, models: list[str], row_count: int, cause: str, column: str
) -> str:
    return (
        f"Left out: {format_count(row_count, 'row')} that {' and '.join(models)} cannot score, "
        f"with {UNPREDICTABLE_CAUSES[cause].format(column=column)}."
    )


@register_formatter("rows_in_training_period")
def _format_rows_in_training_period(
    _: Interface, model: str, row_count: int, last_date: str
) -> str:
    return (
        f"The training period of {model}, up to {last_date}, includes "
        f"{format_count(row_count, 'scored row')}. If it was fitted to them, its scores are "
        "too good."
    )


@register_formatter("inputs_drifted")
def _format_inputs_drifted(_: Interface, models: list[str], columns: list[str]) -> str:
    return (
        f"The distribution of {format_feature_list(columns)} has drifted since the training of "
        f"{' and '.join(models)}."
    )
