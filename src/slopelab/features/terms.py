"""Design terms. A term is a product of factors, and a factor is a function of the inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array
from slopelab.data.column_format import ColumnFormat
from slopelab.errors import SlopelabError
from slopelab.features.encodings import Encoded, Encoding
from slopelab.features.expressions import FUNCTIONS, Expression
from slopelab.features.splines import Spline

DOMAINS = {"log": "values above 0", "log1p": "values above -1", "sqrt": "values of at least 0"}


@dataclass(frozen=True)
class InputColumn:
    """The specification of one input of a model. `encoding` is None unless it holds dates."""

    name: str
    encoding: Encoding | None
    column_format: ColumnFormat = ColumnFormat()

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels of a categorical input; empty for any other."""
        return self.column_format.levels

    def encode(self, column: Array) -> Encoded:
        """Return the components of a date column. Any other column is a single trend."""
        if self.encoding is None:
            return Encoded({self.name: column}, {})
        return self.encoding.encode(column.astype(DATE_DTYPE, copy=False))

    def encode_components(self, column: Array) -> list[Array]:
        """Return the arrays of `encode`, in the order of `Factor.component_index`."""
        trends, waves = self.encode(column)
        return [*trends.values(), *waves.values()]


@dataclass(frozen=True)
class Factor:
    """((function(x) − centre) / radius)^power of one column, or the dummies of a category.

    With `expression`, x is its value, and `input_index` is its first input. With `spline`, that
    basis function is applied last. Centring a power improves its conditioning, and is undone
    when θ is reported.
    """

    input_index: int
    component_index: int = 0  # among a date's trends and waves
    power: float = 1
    centre: float = 0.0
    radius: float = 1.0
    reference: int | None = None  # the code of the level that has no dummy
    function: str | None = None
    expression: Expression | None = None
    spline: Spline | None = None

    @property
    def input_indices(self) -> tuple[int, ...]:
        """The distinct inputs that the factor depends on."""
        return tuple(dict.fromkeys(self.operand_indices))

    @property
    def operand_indices(self) -> tuple[int, ...]:
        """The input of each argument of `transform`. An input may repeat."""
        return self.expression.input_indices if self.expression else (self.input_index,)

    @property
    def is_elementary(self) -> bool:
        """Whether the factor is neither an expression nor a spline."""
        return self.expression is None and self.spline is None

    @property
    def is_centred(self) -> bool:
        """Whether the column is shifted or rescaled before the power is taken."""
        return self.centre != 0 or self.radius != 1

    @np.errstate(all="ignore")
    def transform(self, *columns: Array) -> Array:
        """Evaluate the factor on the columns of `operand_indices`.

        The result is not finite outside the factor's domain.
        """
        column = self.expression.evaluate(columns) if self.expression else columns[0]
        if self.function:
            column = FUNCTIONS[self.function](column, dtype=float)
        if self.is_centred:
            column = (column - self.centre) / self.radius
        if self.power != 1:
            column = column.astype(float) ** self.power
        return self.spline.evaluate(column) if self.spline else column

    @staticmethod
    def find_undefined(values: Array, *columns: Array) -> Array:
        """Return a mask of the rows whose `columns` are finite and whose `values` are not."""
        is_undefined = ~np.isfinite(values)
        for column in columns:
            is_undefined &= np.isfinite(column)
        return is_undefined

    def transform_checked(self, inputs: Sequence[InputColumn], *columns: Array) -> Array:
        """Return `transform(*columns)`, or raise an error for a value outside the domain."""
        if self.function is None and self.power == 1 and self.is_elementary:
            return columns[0]
        values = self.transform(*columns)
        if self.is_centred or not (is_undefined := self.find_undefined(values, *columns)).any():
            return values
        row = [column[is_undefined.argmax()] for column in columns]
        if self.expression:
            label = self.expression.text
            assignments = {
                inputs[j].name: value for j, value in zip(self.operand_indices, row, strict=True)
            }
            location = ", ".join(f"{name} = {value:g}" for name, value in assignments.items())
        else:
            name = inputs[self.input_index].name
            label = f"{self.function}({name})" if self.function else name
            label += "" if self.power == 1 else f"^{self.power:g}"
            location = f"{row[0]:g}"
        raise SlopelabError(f"{label} is undefined at {location}. Remove that row.")

    def get_dummy_levels(self, spec: InputColumn) -> list[str]:
        """Return the levels that have a dummy: all except the reference level."""
        levels = list(spec.levels)
        if self.reference is not None:
            del levels[self.reference]
        return levels

    def count_dummies(self, spec: InputColumn) -> int:
        """Return the number of levels that have a dummy."""
        return len(spec.levels) - (self.reference is not None)

    def format_dummy_names(self, spec: InputColumn) -> list[str]:
        """Return the feature name of each dummy, as `column=level`."""
        return list(map(f"{spec.name}=".__add__, self.get_dummy_levels(spec)))


class TermEntries(NamedTuple):
    """A term's features in sparse form: each row has at most one that is nonzero."""

    values: Array
    dummy_indices: Array | None  # the feature that each value belongs to; None without dummies


@dataclass(frozen=True)
class Term:
    """A main effect, or an interaction of several factors."""

    factors: tuple[Factor, ...]

    @property
    def input_indices(self) -> tuple[int, ...]:
        """The distinct inputs that the term depends on."""
        return tuple(dict.fromkeys(j for factor in self.factors for j in factor.input_indices))

    @property
    def group_key(self) -> tuple[object, ...]:
        """A key that is equal for terms that differ only in a spline's basis function."""
        return tuple(
            (replace(factor, spline=None), factor.spline.knots) if factor.spline else factor
            for factor in self.factors
        )

    def has_dummies(self, inputs: Sequence[InputColumn]) -> bool:
        """Return whether any factor is categorical."""
        return any(inputs[factor.input_index].levels for factor in self.factors)

    def count_features(self, inputs: Sequence[InputColumn]) -> int:
        """Return the number of features that the term generates."""
        return math.prod(
            factor.count_dummies(inputs[factor.input_index])
            for factor in self.factors
            if inputs[factor.input_index].levels
        )

    def compute_entries(
        self, inputs: Sequence[InputColumn], components: Sequence[list[Array]]
    ) -> TermEntries:
        """Evaluate the term. `components` holds the result of each input's `encode_components`."""
        values = dummy_indices = None
        for factor in self.factors:
            spec = inputs[factor.input_index]
            columns = [components[j][factor.component_index] for j in factor.operand_indices]
            if spec.levels:
                column, indices = _encode_dummies(columns[0].astype(np.int32), factor.reference)
                if dummy_indices is None:
                    dummy_indices = indices
                else:
                    dummy_indices = dummy_indices * factor.count_dummies(spec) + indices
            else:
                column = factor.transform_checked(inputs, *columns)
            values = column if values is None else np.multiply(values, column, dtype=float)
        assert values is not None
        return TermEntries(values, dummy_indices)


class TermGroup(NamedTuple):
    """Consecutive terms that are tested jointly: one term, or all basis functions of a spline."""

    name: str
    term: Term  # the first
    feature_slice: slice


def _encode_dummies(codes: Array, reference: int | None) -> tuple[Array, Array]:
    """Return each row's dummy value and dummy index. At the reference level the value is 0."""
    if reference is None:
        return np.ones(len(codes), bool), codes
    return codes != reference, np.maximum(codes - (codes >= reference), 0)
