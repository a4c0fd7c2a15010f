"""Sufficient statistics of the within transformation, in two passes over the rows.

Dummies are never densified: their Gram matrix is the counts minus the part between levels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import get_block_length, iter_slices
from slopelab.data.rows import Rows
from slopelab.features.feature_map import FeatureMap
from slopelab.features.levels import EliminatedTerm, LevelMeans
from slopelab.features.sufficient_statistics import (
    MAX_ABSOLUTE_VALUE,
    SufficientStatistics,
    factorise_gram,
    make_invalid_value_error,
)
from slopelab.features.terms import Term

ABSORBED_TOLERANCE = 1e-10  # a smaller fraction of a variable's variation within levels is 0
MEAN_ROUNDING = 8 * np.finfo(float).eps


class SplitBlock(NamedTuple):
    """A block of rows, with the features that are pure dummies in sparse form."""

    row_slice: slice
    codes: Array
    weights: Array | None
    numeric: Array  # of shape (n_numeric + 1, n_rows): the other features, then y
    numeric_indices: list[int]  # among the features and y
    # For each term of pure dummies, the index of the row's nonzero feature. If it has none, that is
    # the index after y, for which every accumulator has a spare entry.
    dummy_indices: list[Array]

    def apply_weights(self, values: Array) -> Array:
        """Multiply per-row `values` by the weights, if there are any."""
        return values if self.weights is None else values * self.weights

    def add_sums(self, totals: Array, codes: Array, multipliers: Array | None) -> None:
        """Add Σ multiplier·variable by code to `totals`, of shape (variables + 1, codes)."""
        for j, values in zip(self.numeric_indices, self.numeric, strict=True):
            np.add.at(totals[j], codes, values if multipliers is None else values * multipliers)
        for indices in self.dummy_indices:
            cells = indices * totals.shape[1]
            cells += codes
            np.add.at(totals.ravel(), cells, 1.0 if multipliers is None else multipliers)


def iter_split_blocks(
    feature_map: FeatureMap, input_index: int, rows: Rows, shift: Array
) -> Iterator[SplitBlock]:
    """Yield the blocks of `rows`, with `shift` subtracted from the numeric features and y."""
    is_pure_dummy = _find_pure_dummies(feature_map)
    numeric_indices = np.flatnonzero(~is_pure_dummy).tolist()
    numeric_terms, tables = [], []
    for k, (term, features) in enumerate(
        zip(feature_map.terms, feature_map.term_slices, strict=True)
    ):
        if features.stop > features.start and is_pure_dummy[features.start]:
            table = _tabulate_dummies(feature_map, term, features)
            tables.append(([factor.input_index for factor in term.factors], table))
        else:
            numeric_terms.append(k)
    numeric_map, numeric_shift = feature_map.select_terms(numeric_terms), shift[~is_pure_dummy]
    for row_slice in iter_slices(len(rows), get_block_length(len(numeric_indices))):
        block = rows.load_rows(row_slice)
        numeric = np.empty((len(numeric_indices), len(block)))
        np.subtract(numeric_map.transform(block.x), numeric_shift[:-1, None], out=numeric[:-1])
        np.subtract(block.y, numeric_shift[-1], out=numeric[-1])
        dummy_indices = [
            table[tuple(block.x[j].astype(np.intp) for j in input_indices)]
            for input_indices, table in tables
        ]
        codes = np.asarray(block.x[input_index]).astype(np.intp)
        yield SplitBlock(row_slice, codes, block.weights, numeric, numeric_indices, dummy_indices)


def _tabulate_dummies(feature_map: FeatureMap, term: Term, features: slice) -> Array:
    """Return `SplitBlock.dummy_indices` for each combination of the levels of `term`."""
    level_counts = [len(feature_map.inputs[factor.input_index].levels) for factor in term.factors]
    table = np.full(level_counts, len(feature_map.feature_names) + 1)
    dummy_codes = [
        np.flatnonzero(np.arange(count) != factor.reference)
        for factor, count in zip(term.factors, level_counts, strict=True)
    ]
    indices = np.arange(features.start, features.stop)
    table[np.ix_(*dummy_codes)] = indices.reshape([len(codes) for codes in dummy_codes])
    return table


@np.errstate(all="ignore")
def compute_within_statistics(
    term: EliminatedTerm, rows: Rows
) -> tuple[LevelMeans, SufficientStatistics]:
    """Compute the level means of `rows`, and the statistics of the rows centred within levels."""
    feature_map, first_row = term.remaining_map, rows.load_rows(slice(1))
    is_pure_dummy = _find_pure_dummies(feature_map)
    shift = np.append(feature_map.transform(first_row.x)[:, 0], first_row.y) * ~is_pure_dummy
    level_weights = np.zeros(len(term.input.levels))
    level_means = np.zeros((len(shift) + 1, len(level_weights)))
    for block in iter_split_blocks(feature_map, term.input_index, rows, shift):
        np.add.at(level_weights, block.codes, 1.0 if block.weights is None else block.weights)
        block.add_sums(level_means, block.codes, block.weights)
    is_observed, total_weight = level_weights > 0, float(level_weights.sum())
    level_means = level_means[:-1]
    level_means /= np.where(is_observed, level_weights, 1)
    fractions = level_weights / total_weight
    mean = level_means @ fractions

    gram = np.zeros((len(shift) + 1, len(shift) + 1))
    for block in iter_split_blocks(feature_map, term.input_index, rows, shift):
        _add_block_gram(gram, block, level_means)
    gram = gram[:-1, :-1] / total_weight
    dummy_means = level_means[is_pure_dummy]
    gram[np.ix_(is_pure_dummy, is_pure_dummy)] -= dummy_means * fractions @ dummy_means.T
    between = np.sqrt(np.einsum("jl,jl,l->j", level_means, level_means, fractions))
    if not (np.sqrt(np.abs(gram.diagonal())) + between + np.abs(shift)).max() < MAX_ABSOLUTE_VALUE:
        raise make_invalid_value_error(rows)

    tolerances = ABSORBED_TOLERANCE * between + MEAN_ROUNDING * np.abs(shift) + 1e-300
    # A dummy's variance is a difference, so its rounding error is not squared.
    is_absorbed = gram.diagonal() <= np.where(is_pure_dummy, tolerances * between, tolerances**2)
    gram[is_absorbed] = gram[:, is_absorbed] = 0.0
    level_means -= mean[:, None]
    level_means[:, ~is_observed] = 0.0
    means = LevelMeans(
        term.input_index, fractions, shift + mean, level_means, tolerances * is_absorbed
    )

    factor = np.zeros((len(shift) + 1, len(shift) + 1))
    factor[0, 0] = 1.0
    factor[1:, 1:] = gram
    cholesky_factor = factorise_gram(factor, is_sparse=feature_map.is_sparse(rows.x))
    if cholesky_factor is None:
        factor[1:, 1:] = _factorise_by_qr(feature_map, means, rows) / total_weight**0.5
    else:
        factor = cholesky_factor
    factor[0, 1:] = mean
    return means, SufficientStatistics(len(rows), shift, factor, total_weight)


def _find_pure_dummies(feature_map: FeatureMap) -> Array:
    """Return a mask of the features, and then y, that have no numeric factor."""
    mask = np.zeros(len(feature_map.feature_names) + 1, bool)
    for term, features in zip(feature_map.terms, feature_map.term_slices, strict=True):
        mask[features] = all(feature_map.inputs[j].levels for j in term.input_indices)
    return mask


def _add_block_gram(gram: Array, block: SplitBlock, level_means: Array) -> None:
    """Add the block's products. A pair of dummies is not centred; any other pair is."""
    centred, indices = block.numeric, block.numeric_indices
    for j, values in zip(indices, centred, strict=True):
        values -= level_means[j].take(block.codes)
    weighted = block.apply_weights(centred)
    gram[np.ix_(indices, indices)] += weighted @ centred.T
    size = len(gram)
    for k, dummies in enumerate(block.dummy_indices):
        for j, values in zip(indices, weighted, strict=True):
            sums = np.bincount(dummies, values, size)
            gram[j] += sums
            gram[:, j] += sums
        gram.ravel()[:: size + 1] += np.bincount(dummies, block.weights, size)
        for others in block.dummy_indices[:k]:
            for cells in (dummies * size + others, others * size + dummies):
                np.add.at(gram.ravel(), cells, 1.0 if block.weights is None else block.weights)


def _factorise_by_qr(feature_map: FeatureMap, means: LevelMeans, rows: Rows) -> Array:
    """Return R of the centred features and y, for a Gram matrix that is ill-conditioned."""
    factor = np.zeros((len(means.centre), len(means.centre)))
    for block in rows.iter_blocks(len(factor)):
        codes = means.get_codes(block.x)
        features = means.centre_features(feature_map.transform(block.x), codes)
        centred = np.vstack([features, means.centre_response(block.y, codes)])
        centred -= means.centre[:, None]
        if block.weights is not None:
            centred *= np.sqrt(block.weights)
        factor = np.asarray(np.linalg.qr(np.hstack([centred, factor.T]).T, mode="r"))
    return factor
