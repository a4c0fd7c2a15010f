"""Natural cubic splines, in the basis of R's `splines::ns`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_column_blocks
from slopelab.data.rows import Rows
from slopelab.data.spool import Spool

SPLINE_DEGREE = 3


@dataclass(frozen=True)
class Spline:
    """One basis function, in Hermite form. It is linear outside the first and the last knot."""

    knots: tuple[float, ...]
    values: tuple[float, ...]  # at the knots
    slopes: tuple[float, ...]  # at the knots

    def __post_init__(self) -> None:
        """Raise `ValueError` for malformed knots, which only a corrupt file can hold."""
        has_equal_lengths = len(self.knots) == len(self.values) == len(self.slopes) > 1
        if not (has_equal_lengths and _is_increasing(np.array(self.knots))):
            raise ValueError("A spline needs increasing knots, each with a value and a slope")

    def evaluate(self, x: Array) -> Array:
        """Return the function's value at each of `x`."""
        clipped = np.clip(x, self.knots[0], self.knots[-1], dtype=float)
        values, excess = self._interpolant(clipped), x - clipped
        if not excess.any():
            return values
        return values + np.where(excess < 0, self.slopes[0], self.slopes[-1]) * excess

    @cached_property
    def _interpolant(self) -> Any:
        from scipy.interpolate import CubicHermiteSpline

        return CubicHermiteSpline(self.knots, self.values, self.slopes)


def select_knots(column: Array, degrees_of_freedom: int) -> Array | None:
    """Return `degrees_of_freedom` + 1 increasing knots, or None for too few distinct values.

    They are equally spaced quantiles of `column`, which may be on disk. If ties make two equal,
    they are the quantiles of its distinct values.
    """
    values = _sort_column(column)
    knots = _compute_quantiles(values, degrees_of_freedom)
    if _is_increasing(knots):
        return knots
    distinct = _drop_duplicates(values)
    knots = _compute_quantiles(distinct, degrees_of_freedom)
    return knots if len(distinct) > degrees_of_freedom and _is_increasing(knots) else None


def build_natural_basis(knots: Array) -> list[Spline]:
    """Return the len(knots) − 1 basis functions, which are 0 at the first knot."""
    from scipy.interpolate import BSpline

    width = knots[-1] - knots[0]
    unit_knots = (knots - knots[0]) / width
    padded_knots = np.pad(unit_knots, SPLINE_DEGREE, "edge")
    # Omitting the first B-spline removes the intercept from the span.
    coefficients = np.eye(len(knots) + SPLINE_DEGREE - 1)[:, 1:]
    b_splines = BSpline(padded_knots, coefficients, SPLINE_DEGREE)
    # The null space of the second derivatives at the boundary knots.
    null_basis = np.linalg.qr(b_splines([0, 1], nu=2).T + 0.0, "complete").Q[:, 2:]
    values = b_splines(unit_knots) @ null_basis
    slopes = b_splines(unit_knots, nu=1) @ null_basis / width
    return [
        Spline(tuple(knots.tolist()), tuple(knot_values), tuple(knot_slopes))
        for knot_values, knot_slopes in zip(values.T.tolist(), slopes.T.tolist(), strict=True)
    ]


def _sort_column(column: Array) -> Array:
    if isinstance(column, np.ndarray):
        return np.sort(column)
    return Rows((), [], "", column).sort_by_key(lambda rows: rows.y).y


def _drop_duplicates(sorted_values: Array) -> Array:
    spool, previous = Spool(), np.nan
    for block in iter_column_blocks(sorted_values):
        if len(distinct := block[np.diff(block, prepend=previous) != 0]):
            spool.append(0, distinct)
        previous = block[-1]
    return spool.pop_column(0)


def _compute_quantiles(sorted_values: Array, interval_count: int) -> Array:
    """Return the quantiles 0, 1/interval_count, …, 1, by linear interpolation (R's type 7)."""
    last_index = len(sorted_values) - 1
    indices, remainders = np.divmod(np.arange(interval_count + 1) * last_index, interval_count)
    lower = np.array([sorted_values[index] for index in indices.tolist()], float)
    upper = np.array([sorted_values[min(i + 1, last_index)] for i in indices.tolist()], float)
    return lower + (upper - lower) * (remainders / interval_count)


def _is_increasing(values: Array) -> bool:
    return bool((np.diff(values) > 0).all())
