"""The dispersion φ in Var y = φ·V(μ)/w, and the tests of what y and the weights represent."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopelab.data.arrays import Array

COUNT_TOLERANCE = 0.01  # allows for a proportion or a rate that was rounded in a file


@dataclass(frozen=True)
class Dispersion:
    """What the training rows support as the covariance of independent rows under `errors=auto`.

    Attributes
    ----------
    kind : {"known", "estimated", "undefined"}
        If known or estimated, the covariance is `value` times the inverse Fisher information.
        If undefined, no single φ applies, and only a sandwich estimator is valid.
    value : float
        φ, which is 1 if it is known and NaN if it is undefined.
    degrees_of_freedom : float
        Those of an estimated φ.
    label : str
        The interpretation of y and the weights, for the coefficient table. It may be empty.
    is_frequency_table : bool
        Whether each row stands for as many observations as its weight. A sandwich estimator that
        treats each row as one observation then overstates the variance.
    """

    kind: Literal["known", "estimated", "undefined"]
    value: float = np.nan
    degrees_of_freedom: float = np.inf
    label: str = ""
    is_frequency_table: bool = False


def is_overdispersed(dispersion: float, degrees_of_freedom: float) -> bool:
    """Return whether Pearson's `dispersion` exceeds 1 by two standard errors, 2·√(2/df)."""
    return degrees_of_freedom > 0 and bool(dispersion > 1 + 2 * np.sqrt(2 / degrees_of_freedom))


def is_integer_valued(values: Array, tolerance: float = 1e-9) -> bool:
    """Return whether all `values` are within `tolerance` of integers, not all of them 0."""
    integers = np.rint(values)
    return bool((np.abs(values - integers) <= tolerance).all() and integers.any())


def is_count_per_weight(y: Array, weights: Array) -> bool:
    """Return whether `y` is fractional and `y`·`weights` is a count, as for a rate."""
    counts = y * weights
    return (
        not is_integer_valued(y)
        and is_integer_valued(counts, COUNT_TOLERANCE)
        and bool((counts[y > 1e-12] > 0.5).all())  # tiny values are not rounded zeros
    )


def aggregate_frequency_table(
    eta: Array, y: Array, weights: Array
) -> tuple[Array, Array, Array] | None:
    """Return η, the proportion and the trials of each input pattern, or None if not a table.

    Most patterns of a frequency table have one row for each binary outcome, or equally many if
    the model omits one of the table's factors. Rows with equal η share a pattern.
    """
    if not (is_integer_valued(y) and is_integer_valued(weights)):
        return None
    order = np.argsort(eta)
    starts = np.flatnonzero(np.diff(eta[order], prepend=-np.inf) > 1e-11)
    outcome_imbalance = np.add.reduceat(2 * y[order] - 1, starts)
    if np.mean(np.abs(outcome_imbalance) < 0.5) <= 0.5:
        return None
    trials = np.add.reduceat(weights[order], starts)
    return eta[order[starts]], np.add.reduceat((y * weights)[order], starts) / trials, trials
