"""Conversion of a formula's terms to design terms, with R's treatment coding."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import find_first_index, map_blocks
from slopelab.data.rows import Rows
from slopelab.features.expressions import Expression
from slopelab.features.splines import build_natural_basis, select_knots
from slopelab.features.term_builder import (
    MAX_DUMMIES,
    MAX_PENALISED_FEATURES,
    NamedTerm,
    TermBuilder,
)
from slopelab.features.terms import DOMAINS, Factor, InputColumn, Term
from slopelab.formula import Formula, Variable, find_reference_index

FormulaTerm = tuple[Variable, ...]


class NamedFactor(NamedTuple):
    """A factor, with the name of each feature that it generates."""

    factor: Factor
    names: list[str]


class FormulaTermBuilder:
    """A builder of the terms and offsets of `formula` for the training `rows`."""

    def __init__(
        self, formula: Formula, rows: Rows, term_builder: TermBuilder, degree: int, intercept: bool
    ) -> None:
        self._rows = rows
        self._term_builder = term_builder
        self._degree = degree
        self._input_indices: dict[str, list[int]] = {}
        for index, name in enumerate(rows.input_names):
            self._input_indices.setdefault(name, []).append(index)
        self._spline_factors: dict[tuple[Factor, int], list[Factor]] = {}
        expansion = formula.expand_terms(rows.input_names)
        self._references = self._find_references(expansion.variables)
        self._offsets = [term for term in expansion.terms if term and term[0].is_offset]
        self._terms = [term for term in expansion.terms if not (term and term[0].is_offset)]
        # The terms that lie in the column space of the design. The empty term is the intercept.
        self._spanned = {self._make_key(term) for term in self._terms if term or intercept}
        if not self._spanned:
            raise formula.right_span.make_error(
                "There is no coefficient to fit. Add a term, or keep the intercept."
            )

    def build_offset_terms(self) -> tuple[Term, ...]:
        """Return a term for each `offset()` in the formula."""
        for (variable,) in self._offsets:
            spec = self._get_input(variable)
            if spec.levels or spec.encoding:
                raise variable.span.make_error(
                    f"offset() requires a numeric column, and {spec.name} is not numeric."
                )
        return tuple(
            Term((next(self._iter_factors(variable, is_full_rank=False)).factor,))
            for (variable,) in self._offsets
        )

    def iter_named_terms(self) -> Iterator[NamedTerm]:
        """Yield each term except the intercept, with its feature names. Terms may repeat."""
        for term in self._terms:
            if term:
                yield from self._encode_term(term)

    def _encode_term(self, term: FormulaTerm) -> Iterator[NamedTerm]:
        """Yield the design terms of `term`.

        A categorical variable drops its reference level if the term without that variable is
        spanned already. Otherwise it has full-rank coding: one dummy for each level.
        """
        categorical = [variable for variable in term if self._get_input(variable).levels]
        full_rank = [variable for variable in categorical if not self._is_spanned(term, variable)]
        if full_rank and self._is_spanned(term, *full_rank):
            # The dummies would sum to that spanned term, so an intermediate term is inserted.
            intermediate = _drop_variables(term, full_rank[-1])
            yield from self._encode_term(intermediate)
            self._spanned.add(self._make_key(intermediate))
            full_rank.pop()
        if full_rank:  # their dummies sum to the term without them
            self._spanned.add(self._make_key(_drop_variables(term, *full_rank)))
        if len(term) == 1 and term[0].is_untransformed and not categorical:
            j = self._get_input_index(term[0])
            yield from self._term_builder.iter_input_terms(j, self._degree)
            return
        factors_by_variable = [
            list(self._iter_factors(variable, variable in full_rank)) for variable in term
        ]
        if math.prod(map(len, factors_by_variable)) > MAX_PENALISED_FEATURES:
            raise term[-1].span.make_error(
                f"This term has over {MAX_PENALISED_FEATURES:,} features. Cross fewer columns."
            )
        for named_factors in itertools.product(*factors_by_variable):
            names_by_factor = [named.names for named in named_factors]
            if len(term) > 1 and math.prod(map(len, names_by_factor)) > MAX_DUMMIES:
                raise term[-1].span.make_error(
                    f"This term has over {MAX_DUMMIES:,} levels, which is the limit for an "
                    "interaction. Use `by` for a fit in each level, or merge levels."
                )
            factors = tuple(named.factor for named in named_factors)
            if len(term) == 1:
                yield Term((self._centre_power(term[0], factors[0]),)), names_by_factor[0]
            else:
                yield Term(factors), list(map(":".join, itertools.product(*names_by_factor)))

    def _iter_factors(self, variable: Variable, is_full_rank: bool) -> Iterator[NamedFactor]:
        """Yield the factors of `variable`: one for each date component and spline function."""
        j = self._get_input_index(variable)
        spec = self._term_builder.inputs[j]
        self._check_types(variable)
        if spec.levels:
            reference = None if is_full_rank else self._get_reference_code(variable, j)
            factor = Factor(j, reference=reference)
            yield NamedFactor(factor, factor.format_dummy_names(spec))
        elif spec.encoding:
            yield from self._iter_date_factors(variable, j)
        else:
            expression = self._bind_expression(variable)
            factor = Factor(
                j, power=variable.power, function=variable.function, expression=expression
            )
            self._check_domain(variable, factor)
            is_identity = factor == Factor(j) and variable.is_elementary
            name = spec.name if is_identity else variable.label
            yield from self._iter_basis_factors(variable, factor, name)

    def _iter_date_factors(self, variable: Variable, j: int) -> Iterator[NamedFactor]:
        """Yield a factor for each trend, or its spline. A power omits the periodic components."""
        trends, waves = self._term_builder.get_component_names(j)
        count = variable.spline_degrees_of_freedom
        if count and not trends:
            raise variable.span.make_error(
                f"{variable.label} needs an encoding with a trend. Use encoding=seasonal."
            )
        for component_index, trend in enumerate(trends):
            name = trend if variable.power == 1 else f"{trend}^{variable.power:g}"
            if count:
                name = variable.label if len(trends) == 1 else f"ns({name}, {count})"
            factor = Factor(j, component_index, variable.power)
            yield from self._iter_basis_factors(variable, factor, name)
        if variable.power == 1:
            for component_index, name in enumerate(waves, len(trends)):
                yield NamedFactor(Factor(j, component_index), [name])

    def _iter_basis_factors(
        self, variable: Variable, factor: Factor, name: str
    ) -> Iterator[NamedFactor]:
        """Yield `factor`, or if `variable` is a spline, each basis function of `factor`."""
        count = variable.spline_degrees_of_freedom
        if not count:
            yield NamedFactor(factor, [name])
            return
        if (factor, count) not in self._spline_factors:  # selecting knots sorts the column
            self._spline_factors[factor, count] = self._fit_spline(variable, factor, count)
        for number, basis_factor in enumerate(self._spline_factors[factor, count], 1):
            yield NamedFactor(basis_factor, [f"{name}[{number}]"])

    def _fit_spline(self, variable: Variable, factor: Factor, count: int) -> list[Factor]:
        """Return the `count` basis functions of `factor`, with knots from the training rows."""
        spec = self._term_builder.inputs[factor.input_index]

        def evaluate_block(*columns: Array) -> Array:
            components = (spec.encode_components(x)[factor.component_index] for x in columns)
            return np.asarray(factor.transform(*components), float)

        values = map_blocks(evaluate_block, *(self._rows.x[j] for j in factor.operand_indices))
        knots = select_knots(values, count)
        if knots is None:
            raise variable.span.make_error(
                f"{variable.label} needs at least {count + 1} distinct values in the training "
                "rows. Use a lower df, or factor()."
            )
        return [replace(factor, spline=spline) for spline in build_natural_basis(knots)]

    def _bind_expression(self, variable: Variable) -> Expression | None:
        if not variable.instructions:
            return None
        input_indices = tuple(map(self._get_input_index, variable.operands))
        return Expression(variable.instructions, input_indices, variable.label)

    def _check_types(self, variable: Variable) -> None:
        """Raise an error if `variable` applies a numeric operation to text or dates."""
        rejects_dates = bool(variable.function or variable.instructions)
        rejects_text = rejects_dates or variable.power != 1 or not variable.is_elementary
        for spec in map(self._get_input, variable.column_references):
            if (spec.levels and rejects_text) or (spec.encoding and rejects_dates):
                column_type = "text" if spec.levels else "dates"
                raise variable.span.make_error(
                    f"{variable.label} requires a numeric column, but {spec.name} holds "
                    f"{column_type}."
                )

    def _centre_power(self, variable: Variable, factor: Factor) -> Factor:
        """Centre an integer power, for conditioning, if all lower powers are in the model."""
        if factor.function or not factor.is_elementary or factor.power <= 1 or factor.power % 1:
            return factor
        lower_powers = (replace(variable, power=power) for power in range(1, int(factor.power)))
        if all(self._is_spanned((lower_power,)) for lower_power in lower_powers):
            return self._term_builder.centre_factor(factor)
        return factor

    def _find_references(self, variables: list[Variable]) -> dict[str, str]:
        """Return the reference level that `ref` gives each column. It applies to every use."""
        references: dict[str, str] = {}
        for variable in variables:
            if variable.reference is None or variable.column not in self._input_indices:
                continue
            if levels := self._get_input(variable).levels:
                level = levels[find_reference_index(variable, levels)]
                first_level = references.setdefault(variable.column, level)
                if first_level != level:
                    raise variable.span.make_error(
                        f"{variable.column} already has ref={first_level!r}. "
                        "Give it one reference level."
                    )
        return references

    def _get_reference_code(self, variable: Variable, j: int) -> int:
        if variable.column not in self._references:
            return self._term_builder.find_first_level(j)
        return self._term_builder.inputs[j].levels.index(self._references[variable.column])

    def _check_domain(self, variable: Variable, factor: Factor) -> None:
        """Raise an error if `factor` is undefined in any training row."""
        columns = [self._rows.x[j] for j in factor.operand_indices]
        index = find_first_index(
            lambda *x: factor.find_undefined(factor.transform(*x), *x), *columns
        )
        if index is None:
            return
        domain = DOMAINS.get(factor.function or "", "values at which it is finite")
        alternative = ", or use log1p" if factor.function == "log" else ""
        values = {
            reference.column: column[index]
            for reference, column in zip(variable.column_references, columns, strict=True)
        }
        description = " and ".join(f"{name} is {value:g}" for name, value in values.items())
        raise variable.span.make_error(
            f"{variable.label} needs {domain}, but {description} in a row "
            f"({self._rows.describe_row(index)}). Exclude such rows with a `where` condition"
            f"{alternative}."
        )

    def _get_input_index(self, variable: Variable) -> int:
        """Return the index of the input. A column used with and without C() is two inputs."""
        inputs = self._term_builder.inputs
        return min(
            self._input_indices[variable.column],
            key=lambda index: bool(inputs[index].levels) != variable.is_category,
        )

    def _get_input(self, variable: Variable) -> InputColumn:
        return self._term_builder.inputs[self._get_input_index(variable)]

    def _is_spanned(self, term: FormulaTerm, *dropped: Variable) -> bool:
        """Return whether the design spans `term` without the variables in `dropped`."""
        return self._make_key(_drop_variables(term, *dropped)) in self._spanned

    def _make_key(self, term: FormulaTerm) -> frozenset[tuple[object, ...]]:
        return frozenset(
            (
                self._get_input_index(variable),
                variable.function,
                variable.power,
                self._bind_expression(variable),
                variable.spline_degrees_of_freedom,
            )
            for variable in term
        )


def _drop_variables(term: FormulaTerm, *dropped: Variable) -> FormulaTerm:
    return tuple(variable for variable in term if variable not in dropped)
