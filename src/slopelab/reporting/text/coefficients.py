"""The rows of the coefficient table, for the terminal and the report."""

from collections.abc import Iterator, Sequence

from slopelab.evaluation.metrics import Metrics
from slopelab.inference.coefficients import Coefficient, JointTest
from slopelab.inference.effects import MAX_LISTED_LEVELS
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.text.interpretation import describe_coefficients
from slopelab.reporting.text.numbers import format_p_value
from slopelab.reporting.text.run_summary import format_coefficient_cells

type CoefficientRow = tuple[int | None, list[str]]


def format_coefficient_rows(model: LinearModel, metrics: Metrics) -> list[CoefficientRow]:
    """Return each row's index in θ and its cells: the name, the statistics and the meaning.

    A category with many levels is one row, with index None. Slopes shrunk to 0 come last.
    """
    theta = metrics.theta or []

    def is_zeroed(row: CoefficientRow) -> bool:
        index = row[0]
        return model.is_penalised and index is not None and index > 0 and theta[index] == 0

    return sorted(_iter_rows(model, metrics), key=is_zeroed)


def _iter_rows(model: LinearModel, metrics: Metrics) -> Iterator[CoefficientRow]:
    collapsed_tests = {
        test.start_index: test
        for test in metrics.joint_tests or []
        if test.coefficient_count >= MAX_LISTED_LEVELS
    }
    collapsed_indices = {
        j
        for test in collapsed_tests.values()
        for j in range(test.start_index, test.start_index + test.coefficient_count)
    }
    coefficients = metrics.coefficients or []
    meanings = describe_coefficients(model, metrics)
    for j, (coefficient, meaning) in enumerate(zip(coefficients, meanings, strict=True)):
        if test := collapsed_tests.get(j):
            tested = coefficients[j : j + test.coefficient_count]
            yield None, _format_joint_test_cells(test, tested, model.is_penalised)
        elif j not in collapsed_indices:
            yield j, [coefficient.name, *format_coefficient_cells(coefficient), meaning]


def _format_joint_test_cells(
    test: JointTest, coefficients: Sequence[Coefficient], is_penalised: bool
) -> list[str]:
    count = f"{test.coefficient_count:,}"
    if is_penalised:
        nonzero_count = sum(coefficient.estimate != 0 for coefficient in coefficients)
        count = f"{nonzero_count:,} of {count}"
    name, p_value = f"{test.name} ({count} coefficients)", format_p_value(test.p_value)
    note = "metrics.json has each level"
    if test.reason and not is_penalised:
        note = f"no test, {test.reason}; {note}"
    return [name, "-", "-", "joint F test", p_value, note]
