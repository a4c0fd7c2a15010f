"""Construction of the default terms: each input, a date's components, and their powers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array, format_value, is_datetime
from slopelab.data.blocks import compute_min_max, iter_column_blocks
from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import Rows
from slopelab.data.sparse import SparseColumns
from slopelab.errors import SlopelabError
from slopelab.features.encodings import Encoding
from slopelab.features.feature_map import FeatureMap
from slopelab.features.levels import find_eliminable_term
from slopelab.features.terms import Factor, InputColumn, Term

MAX_DUMMIES = 2000  # besides those of an eliminated category
MAX_LEVEL_CELLS = 5 * 10**7  # its levels times the other features
# These two limits do not count dummies.
MAX_FEATURES = 1000
MAX_PENALISED_FEATURES = 20_000
MAX_SAMPLE_ROWS = 10_000
MAX_DECIMAL_EXPONENT = 250  # of a power's scale

NamedTerm = tuple[Term, list[str]]  # a term and the names of its features


class TermBuilder:
    """A builder of terms whose origins, centres and reference levels come from `rows`."""

    def __init__(self, rows: Rows, encoding: Encoding, intercept: bool) -> None:
        self._rows = rows
        self._has_intercept = intercept
        column_formats = rows.column_formats or [ColumnFormat()] * len(rows.input_names)
        inputs = []
        for name, x, column_format in zip(rows.input_names, rows.x, column_formats, strict=True):
            date_encoding = None
            if is_datetime(x):
                first_date = format_value(compute_min_max(x)[0])
                date_encoding = encoding.with_default_origin(first_date)
            inputs.append(InputColumn(name, date_encoding, column_format))
        self.inputs = tuple(inputs)

    def build_feature_map(self, named_terms: Iterable[NamedTerm]) -> FeatureMap:
        """Return the feature map of `named_terms`, or raise an error if it is too large."""
        terms, feature_names = [], []
        for term, names in named_terms:
            terms.append(term)
            feature_names += names
        feature_map = FeatureMap(self.inputs, tuple(terms), tuple(feature_names))
        _check_feature_count(feature_map, self._has_intercept)
        return feature_map

    def iter_input_terms(self, j: int, degree: int) -> Iterator[NamedTerm]:
        """Yield the terms of input `j`: its dummies, or its components and their powers."""
        spec = self.inputs[j]
        if spec.levels:
            if not self._has_intercept:
                raise SlopelabError(
                    f"{spec.name} is categorical, and its first level is the reference, which "
                    "needs the intercept. Remove intercept=false."
                )
            factor = Factor(j, reference=self.find_first_level(j))
            yield Term((factor,)), factor.format_dummy_names(spec)
            return
        trends, waves = self.get_component_names(j)
        for component_index, name in enumerate(trends + waves):
            factor = Factor(j, component_index)
            yield Term((factor,)), [name]
            if degree > 1 and component_index < len(trends):
                # On k distinct values, the k-th power is collinear with the lower powers.
                for power in range(2, self._count_distinct_values(factor, degree + 1)):
                    centred = self.centre_factor(Factor(j, component_index, power))
                    yield Term((centred,)), [f"{name}^{power}"]

    def get_component_names(self, j: int) -> tuple[list[str], list[str]]:
        """Return the feature names of the trends and of the waves of input `j`."""
        spec = self.inputs[j]
        if not spec.encoding:
            return [spec.name], []
        prefix = f"{spec.name} " if len(self.inputs) > 1 else ""
        trends, waves = spec.encode(np.asarray(self._rows.x[j][:1]))
        return [prefix + name for name in trends], [prefix + name for name in waves]

    def find_first_level(self, j: int) -> int:
        """Return the lowest level code of input `j` that occurs in the training rows."""
        return int(compute_min_max(self._rows.x[j])[0])

    @np.errstate(all="ignore")
    def centre_factor(self, factor: Factor) -> Factor:
        """Return `factor` with a centre and radius that map a sample of its column into [−1, 1]."""
        values = self._encode_sample(factor)
        # Centring a power adds a constant term, which a fit through the origin must not have.
        centre = float(values.mean(dtype=float)) if self._has_intercept else 0.0
        # Dividing by a power of two is exact.
        radius = 2.0 ** math.frexp(float(np.abs(values - centre).max()))[1]
        if factor.power * abs(math.log10(radius)) > MAX_DECIMAL_EXPONENT:
            name = self.inputs[factor.input_index].name
            raise SlopelabError(
                f"{name}^{factor.power:g} is out of floating-point range. Rescale {name}."
            )
        return replace(factor, centre=centre, radius=radius)

    def _encode_component(self, factor: Factor, column: Array) -> Array:
        return self.inputs[factor.input_index].encode_components(column)[factor.component_index]

    def _encode_sample(self, factor: Factor) -> Array:
        return self._encode_component(factor, self._sample[factor.input_index])

    def _count_distinct_values(self, factor: Factor, max_count: int) -> int:
        """Count distinct values, up to `max_count`. Without an intercept, 0 is always counted."""
        sample = self._encode_sample(factor)
        values = np.unique(sample if self._has_intercept else np.append(sample, 0))
        for block in iter_column_blocks(self._rows.x[factor.input_index]):
            if len(values) >= max_count:
                break
            values = np.union1d(values, self._encode_component(factor, block))
        return min(len(values), max_count)

    @cached_property
    def _sample(self) -> list[Array]:
        """The input columns at evenly spaced rows."""
        x = self._rows.sample_evenly(MAX_SAMPLE_ROWS).x
        return list(x.matrix.toarray().T if isinstance(x, SparseColumns) else x)


def fit_feature_map(rows: Rows, encoding: Encoding, degree: int, intercept: bool) -> FeatureMap:
    """Return the feature map with a main effect for each input, and powers up to `degree`."""
    builder = TermBuilder(rows, encoding, intercept)
    return builder.build_feature_map(
        term for j in range(len(rows.input_names)) for term in builder.iter_input_terms(j, degree)
    )


def _check_feature_count(feature_map: FeatureMap, has_intercept: bool) -> None:
    feature_count = len(feature_map.feature_names)
    dummy_count = int(feature_map.is_dummy.sum())
    other_count, exception = dummy_count, ""
    if dummy_count > MAX_DUMMIES and (term := find_eliminable_term(feature_map, has_intercept)):
        name, level_count = term.input.name, len(term.input.levels)
        other_count, exception = dummy_count - len(term.dummy_codes), f" other than {name}"
        remaining_count = feature_count - len(term.dummy_codes)
        if other_count <= MAX_DUMMIES and level_count * remaining_count > MAX_LEVEL_CELLS:
            raise SlopelabError(
                f"Beside the {level_count:,} levels of {name}, the limit is "
                f"{MAX_LEVEL_CELLS // level_count:,} features; got {remaining_count:,}. Use fewer "
                "terms, or merge levels."
            )
    if (feature_map.terms and not feature_count) or other_count > MAX_DUMMIES:
        raise SlopelabError(
            f"The categorical inputs{exception} have {other_count:,} non-reference levels; "
            f"expected from 1 to {MAX_DUMMIES:,}. Choose other inputs."
        )
    if feature_count - dummy_count > MAX_PENALISED_FEATURES:
        raise SlopelabError(
            f"The design has {feature_count:,} features, and the limit is "
            f"{MAX_PENALISED_FEATURES:,}. Use fewer columns or a lower degree."
        )
