"""Scores on blocks of validation rows, whose spread has more degrees of freedom than the folds'."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows

BLOCK_COUNT = 30
# Larger data is compared on its folds, which have enough power and need no pass over the rows.
MAX_BLOCK_SCORED_ROWS = 20_000
MAX_BLOCK_SCORED_CELLS = 500_000


@dataclass(frozen=True)
class BlockScores:
    """The mean cost, the mean loss and the total weight of each block of validation rows."""

    costs: tuple[float, ...]
    losses: tuple[float, ...]
    weights: tuple[float, ...]


def compute_block_scores(parts: list[Rows], costs: Array, losses: Array) -> BlockScores:
    """Average the rows' `costs` and `losses` by block. `parts` holds those rows, in that order.

    A block is a period of consecutive dates, or else has whole clusters.
    """
    if parts[0].dates is not None:
        ranks = _rank_values([part.dates for part in parts])
        codes = ranks * BLOCK_COUNT // (ranks.max() + 1)
    elif parts[0].cluster_codes is not None:
        codes = _rank_values([part.cluster_codes for part in parts]) % BLOCK_COUNT
    else:
        codes = np.arange(len(costs)) % BLOCK_COUNT
    weights = np.concatenate(
        [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
    )
    sums = np.array([np.bincount(codes, weights * values) for values in (costs, losses, 1.0)])
    sums = sums[:, sums[-1] > 0]
    sums[:-1] /= sums[-1]
    return BlockScores(*map(tuple, sums.tolist()))


def _rank_values(columns: list[Array | None]) -> Array:
    """Return the dense rank of each value in the concatenation of `columns`."""
    values = np.concatenate([np.asarray(column) for column in columns])
    return np.unique(values, return_inverse=True)[1]
