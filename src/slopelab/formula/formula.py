"""A parsed formula: its target, its terms, and the columns that they refer to."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

import numpy as np

from slopelab.data.categories import encode_with_levels
from slopelab.data.names import match_name
from slopelab.errors import SlopelabError
from slopelab.formula.expansion import Expansion, expand_terms
from slopelab.formula.parser import parse_sides
from slopelab.formula.spans import Span
from slopelab.formula.variables import Variable, is_variable, read_variable

MAX_LENGTH = 5000
MAX_LISTED_LEVELS = 12
TARGET_FUNCTIONS = None, "log", "log1p", "sqrt"
ADD_COLUMN_HINT = "add the result to the data as a column"
WILDCARD_COLUMN = "`"  # a placeholder for the columns that only `.` refers to; it is no valid name


class Formula:
    """A formula whose syntax and structure are valid. Its names are not yet bound to columns."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.splitlines())
        if len(text) > MAX_LENGTH or "~" not in text:
            raise SlopelabError(
                f"A formula has a ~, as in 'y ~ a + b', and up to {MAX_LENGTH:,} characters."
            )
        left, self._right = parse_sides(self.text)
        if not is_variable(left):
            raise left.span.make_error(
                f"Give one column to predict, left of the ~. For arithmetic, {ADD_COLUMN_HINT}."
            )
        self.target = target = read_variable(left)
        if not target.is_elementary:
            raise target.span.make_error(
                "Left of the ~, use a column or its log, log1p or sqrt. "
                f"For arithmetic, {ADD_COLUMN_HINT}."
            )
        if target.function not in TARGET_FUNCTIONS or target.power != 1 or target.is_offset:
            raise target.span.make_error("Left of the ~, use a column or its log, log1p or sqrt.")
        expansion = self._expand_right_side([WILDCARD_COLUMN], {})
        self.mentioned = [target, *_list_column_references(expansion.variables)]
        self.has_intercept = () in expansion.terms
        self.has_wildcard = any(
            variable.column == WILDCARD_COLUMN for term in expansion.terms for variable in term
        )
        self._subtracted_names = {
            variable.column for variable in _list_column_references(expansion.subtracted)
        }

    @property
    def right_span(self) -> Span:
        """The span of the right-hand side."""
        return self._right.span

    def list_inputs(self, columns: Mapping[str, str]) -> list[Variable]:
        """Return one use of each named column in the terms, and a second if it is also in C()."""
        terms = self._expand_right_side(
            [*self._list_named_columns(columns), WILDCARD_COLUMN], columns
        ).terms
        inputs: dict[tuple[str, bool], Variable] = {}
        for term in terms:
            for variable in _list_column_references(term):
                if variable.column != WILDCARD_COLUMN:
                    inputs.setdefault((variable.column, variable.is_category), variable)
        return sorted(
            inputs.values(), key=lambda variable: (variable.span.text != ".", variable.span.start)
        )

    def expand_terms(self, input_names: Sequence[str]) -> Expansion:
        """Expand a formula from `pin_names` over the columns that were read for it."""
        names = {variable.column for variable in self.mentioned[1:]} - self._subtracted_names
        columns = {
            name: input_names[index]
            for name in names
            for index in match_name(name, input_names)[:1]
        }
        offsets = {variable.column for variable in self.list_inputs(columns) if variable.is_offset}
        # `.` includes the named columns that were not read, as it did when they were selected.
        candidates = dict.fromkeys([*input_names, *self._list_named_columns(columns)])
        return self._expand_right_side(
            [name for name in candidates if name not in offsets], columns
        )

    def bind_to_table(
        self, table_names: Sequence[str], find_name: Callable[[str], str | None]
    ) -> dict[str, str]:
        """Map each name in the text to the column that `find_name` returns, or raise an error."""
        columns: dict[str, str] = {}
        for variable in self.mentioned:
            name = variable.column
            try:
                column = columns.get(name) or find_name(name)
            except SlopelabError as error:
                raise variable.name_span.make_error(str(error)) from None
            if column is None:
                similar = get_close_matches(name, table_names, n=1)
                hint = (
                    f"Did you mean {similar[0]!r}?"
                    if similar
                    else f"Use {', '.join(table_names[:20])}."
                )
                raise variable.span.make_error(f"There is no column {name!r}. {hint}")
            columns[name] = column
        return columns

    def pin_names(self, columns: Mapping[str, str]) -> str:
        """Return the text from which `expand_terms` recovers `columns` without the table.

        A subtracted column need not be an input, so in `. - T` only the exact spelling tells
        whether the input `t` is meant. Other names keep their spelling, which labels the features.
        """
        text = self.text
        for variable in reversed(self.mentioned):
            name, column = variable.column, columns[variable.column]
            needs_exact_name = name in self._subtracted_names or not match_name(name, [column])
            if name != column and needs_exact_name:
                _, start, end = variable.name_span
                text = f"{text[:start]}`{column}`{text[end:]}"
        return text

    def order_outcomes(self, levels: tuple[str, ...]) -> tuple[str, ...]:
        """Return the target's two levels, with the one that `ref` names first."""
        if self.target.reference is None or find_reference_index(self.target, levels) == 0:
            return levels
        return levels[::-1]

    def _expand_right_side(
        self, wildcard_columns: Sequence[str], columns: Mapping[str, str]
    ) -> Expansion:
        """Expand the right-hand side. `columns` maps the names in the text to column names."""
        expansion = expand_terms(
            self._right, wildcard_columns, lambda variable: variable.rename_columns(columns)
        )
        for term in expansion.terms:
            offsets = [variable for variable in term if variable.is_offset]
            if offsets and len(term) > 1:
                raise offsets[0].span.make_error(
                    "An offset cannot be part of an interaction. Add it with +."
                )
        return expansion

    def _list_named_columns(self, columns: Mapping[str, str]) -> list[str]:
        names = (variable.column for variable in self.mentioned[1:] if not variable.is_offset)
        return list(dict.fromkeys(columns.get(name, name) for name in names))


def _list_column_references(variables: Sequence[Variable]) -> list[Variable]:
    return [reference for variable in variables for reference in variable.column_references]


def find_reference_index(variable: Variable, levels: Sequence[str]) -> int:
    """Return the index in `levels` of the variable's `ref`, or raise an error."""
    try:
        return int(
            encode_with_levels(levels, np.zeros(1), [str(variable.reference)], variable.column)[0]
        )
    except SlopelabError:
        listed = ", ".join(levels[:MAX_LISTED_LEVELS])
        if len(levels) > MAX_LISTED_LEVELS:
            listed += ", …"
        raise variable.span.make_error(
            f"ref={variable.reference!r} is not a level of {variable.column}. Use one of: {listed}."
        ) from None


@lru_cache(maxsize=64)
def parse_formula(text: str) -> Formula:
    """Parse `text`, or raise an error that points at the invalid span. The result is cached."""
    return Formula(text)
