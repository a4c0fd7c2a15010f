"""The mapping from input columns to features, defined by a list of terms."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np

from slopelab.data.arrays import Array, Columns
from slopelab.data.batch import SharedByBatch, is_batched
from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import count_rows
from slopelab.data.sparse import SparseColumns
from slopelab.features.encodings import Encoding
from slopelab.features.terms import Factor, InputColumn, Term, TermEntries, TermGroup

SPARSE_DUMMY_THRESHOLD = 30


@dataclass(frozen=True)
class FeatureMap(SharedByBatch):
    """A fitted transformation of input columns into features.

    Attributes
    ----------
    inputs : tuple of InputColumn
        The columns that the terms refer to by index.
    terms : tuple of Term
        The terms, each of which generates one feature or a set of dummies.
    feature_names : tuple of str
        The name of each feature, in the order of `terms`.
    offset_terms : tuple of Term
        The terms whose coefficient is fixed at 1.
    formula : str or None
        The formula that the terms came from. It is never parsed again.
    """

    inputs: tuple[InputColumn, ...]
    terms: tuple[Term, ...]
    feature_names: tuple[str, ...]
    offset_terms: tuple[Term, ...] = ()
    formula: str | None = None

    @property
    def date_encoding(self) -> Encoding | None:
        """The encoding of the first date input, or None without dates."""
        return next((spec.encoding for spec in self.inputs if spec.encoding), None)

    @property
    def column_formats(self) -> list[ColumnFormat]:
        """The format of each input."""
        return [spec.column_format for spec in self.inputs]

    @cached_property
    def degree(self) -> float:
        """The highest power of any factor."""
        return max((factor.power for term in self.terms for factor in term.factors), default=0)

    @cached_property
    def is_centred(self) -> bool:
        """Whether any power is centred, so that θ needs `expand_coefficients`."""
        return any(term.factors[0].is_centred for term in self.terms)

    @cached_property
    def term_slices(self) -> list[slice]:
        """The slice of the features that each term generates."""
        bounds = accumulate((term.count_features(self.inputs) for term in self.terms), initial=0)
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    @cached_property
    def term_groups(self) -> list[TermGroup]:
        """The terms, with the basis functions of each spline merged into one group."""
        groups = []
        pairs = zip(self.terms, self.term_slices, strict=True)
        for _, members in groupby(pairs, lambda pair: pair[0].group_key):
            terms, slices = zip(*members, strict=True)
            name = ":".join(
                factor.expression.text
                if factor.expression
                else self.inputs[factor.input_index].name
                for factor in terms[0].factors
            )
            groups.append(TermGroup(name, terms[0], slice(slices[0].start, slices[-1].stop)))
        return groups

    @cached_property
    def is_dummy(self) -> Array:
        """A mask of the features that involve a level of a categorical input."""
        if not self.terms or not any(spec.levels for spec in self.inputs):
            return np.zeros(len(self.feature_names), bool)
        widths = [term_slice.stop - term_slice.start for term_slice in self.term_slices]
        return np.repeat([term.has_dummies(self.inputs) for term in self.terms], widths)

    def select_terms(self, term_indices: Sequence[int]) -> FeatureMap:
        """Return the feature map of the terms at `term_indices`."""
        terms = tuple(self.terms[k] for k in term_indices)
        names = [name for k in term_indices for name in self.feature_names[self.term_slices[k]]]
        return replace(self, terms=terms, feature_names=tuple(names))

    def get_input_factors(self, j: int) -> list[Factor]:
        """Return the factors, in all terms, that refer to input `j`."""
        return [
            factor for term in self.terms for factor in term.factors if j in factor.operand_indices
        ]

    def get_interacting_inputs(self, j: int) -> list[int]:
        """Return the other inputs that share a term with input `j`."""
        index_sets = (term.input_indices for term in self.terms)
        return sorted({k for indices in index_sets if j in indices for k in indices} - {j})

    def is_discontinuous(self, j: int) -> bool:
        """Return whether input `j` occurs in a comparison, so that the features jump along it."""
        expressions = (factor.expression for factor in self.get_input_factors(j))
        return any(
            j in expression.compared_input_indices for expression in expressions if expression
        )

    def get_reference_code(self, j: int) -> int:
        """Return the code of the reference level of input `j`, or 0 if it has none."""
        references = (factor.reference for factor in self.get_input_factors(j))
        return next((code for code in references if code is not None), 0)

    def has_single_slope(self, j: int) -> bool:
        """Return whether input `j`, or else its log, enters only as a linear main effect."""
        terms = [term for term in self.terms if j in term.input_indices]
        if not all(term.factors[0].is_elementary for term in terms):
            return False
        functions = {term.factors[0].function for term in terms}
        is_linear = all(len(term.factors) == 1 and term.factors[0].power == 1 for term in terms)
        return is_linear and functions in ({None}, {"log"})

    def compute_offset(self, x: Columns) -> Array | float:
        """Return the sum of the offset terms for each row, or 0.0 if there are none."""
        if not self.offset_terms:
            return 0.0
        components = [[column] for column in x]
        return sum(
            term.compute_entries(self.inputs, components).values for term in self.offset_terms
        )

    def transform(self, x: Columns) -> Array:
        """Return the features, of shape (..., n_features, n_rows).

        The result may be a view of `x`, so it must not be modified.
        """
        if isinstance(x, SparseColumns):
            x = x.matrix.toarray().T
        if isinstance(x, np.ndarray) and self._is_identity:
            return x.astype(float, copy=False)
        if len(x) and is_batched(x[0], 1):
            flat_features = self.transform([column.ravel() for column in x])
            return flat_features.reshape(-1, *x[0].shape).swapaxes(0, 1)
        features = np.empty((len(self.feature_names), count_rows(x)))
        for term_slice, (values, dummy_indices) in self.iter_term_entries(x):
            if dummy_indices is None:
                features[term_slice] = values
            else:
                features[term_slice] = 0.0
                features[term_slice.start + dummy_indices, np.arange(len(dummy_indices))] = values
        return features

    def is_sparse(self, x: Columns) -> bool:
        """Return whether most features are 0 in each row, so that `transform_split` is faster."""
        if isinstance(x, SparseColumns):
            return self._is_identity
        return len(self.feature_names) - len(self.terms) > SPARSE_DUMMY_THRESHOLD

    def transform_split(self, x: Columns) -> tuple[Array, Any, Array]:
        """Return the features as a dense and a sparse block.

        Returns
        -------
        dense : ndarray of shape (n_dense, n_rows)
        sparse : sparse array of shape (n_rows, n_features - n_dense)
        is_dense : ndarray of shape (n_features,)
            A mask of the features in `dense`.
        """
        from scipy import sparse

        row_count = count_rows(x)
        if isinstance(x, SparseColumns):
            return np.empty((0, row_count)), x.matrix, np.zeros(len(self.feature_names), bool)
        dense, blocks = [], []
        indptr = np.arange(row_count + 1, dtype=np.int32)
        for term_slice, (values, dummy_indices) in self.iter_term_entries(x):
            if dummy_indices is None:
                dense.append(values)
            else:
                shape = row_count, term_slice.stop - term_slice.start
                blocks.append(sparse.csr_array((values, dummy_indices, indptr), shape, float))
        dummies = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, "csr")
        return np.array(dense, float).reshape(-1, row_count), dummies, ~self.is_dummy

    def compute_linear_combination(self, x: Columns, slopes: Array, origin: Array) -> Array:
        """Return slopes · (features − origin) for each row. `slopes` is (..., n_features)."""
        if not self.is_sparse(x):
            centred = self.transform(x) - origin[..., None]
            return np.vecmat(slopes, centred) if slopes.ndim == origin.ndim else slopes @ centred
        dense, sparse, is_dense = self.transform_split(x)
        dense_sum = slopes[..., is_dense] @ (dense - origin[is_dense, None])
        sparse_slopes = slopes[..., ~is_dense]
        return dense_sum + (sparse @ sparse_slopes.T - sparse_slopes @ origin[~is_dense]).T

    def expand_coefficients(self, coefficients: Array) -> Array:
        """Convert coefficients of centred powers to those of 1, x, x², …, along the last axis."""
        if not self.is_centred:
            return coefficients
        # Dummies are unchanged, and may be too many for a square matrix.
        numeric = [k for k, term in enumerate(self.terms) if not term.has_dummies(self.inputs)]
        is_numeric, expanded = np.append(True, ~self.is_dummy), coefficients.copy()
        matrix = self.select_terms(numeric).build_expansion_matrix()
        expanded[..., is_numeric] = coefficients[..., is_numeric] @ matrix.T
        return expanded

    def build_expansion_matrix(self) -> Array:
        """Return the square matrix that `expand_coefficients` applies, intercept first.

        By the binomial theorem, ((x − c)/r)ᵏ = Σⱼ C(k, j) · (−c/r)ᵏ⁻ʲ · (x/r)ʲ.
        """
        matrix = np.eye(len(self.feature_names) + 1)
        if not self.is_centred:
            return matrix
        coefficient_indices = {
            replace(term.factors[0], centre=0.0, radius=1.0): term_slice.start + 1
            for term, term_slice in zip(self.terms, self.term_slices, strict=True)
            if len(term.factors) == 1
        }
        for term in self.terms:
            factor = term.factors[0]
            if not factor.is_centred:
                continue
            k = int(factor.power)
            inverse_radius = np.float64(1 / factor.radius)
            scaled_shift = -factor.centre * inverse_radius
            raw_powers = [replace(factor, power=j + 1, centre=0.0, radius=1.0) for j in range(k)]
            indices = [0, *(coefficient_indices[raw_power] for raw_power in raw_powers)]
            for j, index in enumerate(indices):
                matrix[index, indices[-1]] = (
                    math.comb(k, j) * scaled_shift ** (k - j) * inverse_radius**j
                )
        return matrix

    @cached_property
    def _is_identity(self) -> bool:
        """Whether the features are the input columns, untransformed and in order."""
        if not len(self.feature_names) == len(self.inputs) == len(self.terms):
            return False
        for j, term in enumerate(self.terms):
            if len(term.factors) != 1 or self.inputs[j].levels:
                return False
            factor = term.factors[0]
            if not factor.is_elementary or (factor.input_index, factor.power, factor.function) != (
                j,
                1,
                None,
            ):
                return False
        return True

    def iter_term_entries(self, x: Columns) -> Iterator[tuple[slice, TermEntries]]:
        """Yield the slice and the entries of each term that has features."""
        components = [
            spec.encode_components(column) for spec, column in zip(self.inputs, x, strict=True)
        ]
        for term, term_slice in zip(self.terms, self.term_slices, strict=True):
            if term_slice.stop > term_slice.start:
                yield term_slice, term.compute_entries(self.inputs, components)
