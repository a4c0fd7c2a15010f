"""The specification of the columns and rows to read from a table."""

from collections.abc import Callable
from dataclasses import dataclass, field

from slopelab.data.conditions import Condition
from slopelab.formula import Formula
from slopelab.readers.layout.header import ColumnSpec


@dataclass(frozen=True)
class ReadRequest:
    """The columns and rows to read from a table.

    Attributes
    ----------
    x, y
        Names of the inputs and the target. "*" in `x` selects every usable column.
    where
        Conditions that every row must satisfy.
    by
        Group key columns.
    roles
        The columns for the roles "weights" and "cluster".
    formula
        Replaces `x` and `y`.
    selected_columns
        The resolved inputs followed by the target. Replaces `x` and `y`.
    check_size
        Called with the training row count and the input count before the rows are read. It may
        raise.
    is_series
        Whether x must hold dates or years, in which case it can be inferred.
    regressors
        The exogenous inputs of a series, which follow x.
    is_literal
        Disables the detection of numeric dates and of total rows.
    requires_complete_rows
        Whether a missing value raises an error instead of dropping its row.
    """

    x: tuple[str, ...] = ()
    y: str | None = None
    where: tuple[Condition, ...] = ()
    by: tuple[str | ColumnSpec, ...] = ()
    roles: dict[str, str | ColumnSpec] = field(default_factory=dict)
    formula: Formula | None = None
    selected_columns: tuple[ColumnSpec, ...] = ()
    check_size: Callable[[int, int], None] | None = None
    is_series: bool = False
    regressors: tuple[str, ...] = ()
    is_literal: bool = False
    requires_complete_rows: bool = False

    @property
    def required_names(self) -> list[str]:
        """The column names that the table must have, with the target's last."""
        variables = reversed(self.formula.mentioned) if self.formula else ()
        references = (
            *(variable.column for variable in variables),
            *self.x,
            *self.regressors,
            *self.by,
            *self.roles.values(),
            self.y,
        )
        return [name for name in references if isinstance(name, str) and name != "*"]
