"""The features that derive from each input, and the unit in which its effect is reported."""

import math
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import ONE_DAY, Array
from slopelab.features.encodings import CYCLE_DAYS
from slopelab.features.terms import Factor, InputColumn
from slopelab.inference.effects import MAX_LISTED_LEVELS
from slopelab.models.linear_model import LinearModel

# For each unit: its length, and the minimum training range that is reported in it, in days.
TIME_UNITS = {
    "year": (365.2425, 700),
    "month": (365.2425 / 12, 120),
    "day": (1, 3),
    "hour": (1 / 24, 3 / 24),
    "minute": (1 / 1440, 3 / 1440),
    "second": (1 / 86_400, 0),
}


@dataclass(frozen=True)
class InputProfile:
    """How a fitted model uses one input."""

    input: InputColumn
    index: int  # among the model's inputs
    bounds: Array  # the minimum and the maximum in the training rows
    theta_indices: list[int]  # of the features that depend on this input alone
    trends: tuple[str, ...]  # the names of its encoding's non-periodic components
    waves: tuple[str, ...]  # the names of its encoding's periodic components
    factors: tuple[Factor, ...]  # every occurrence in a term
    has_interaction: bool

    def has_many_levels(self, has_formula: bool) -> bool:
        """Return whether the input has too many levels to be summarised by one contrast."""
        return len(self.levels) > (2 if has_formula else MAX_LISTED_LEVELS)

    @property
    def is_log_transformed(self) -> bool:
        """Whether the model uses only the input's logarithm."""
        return {(factor.function, factor.is_elementary) for factor in self.factors} == {
            ("log", True)
        }

    @property
    def has_single_slope(self) -> bool:
        """Whether one coefficient gives the effect of the input, or of its logarithm."""
        transforms = {(factor.function, factor.power) for factor in self.factors}
        return (
            transforms in ({(None, 1)}, {("log", 1)})
            and all(factor.is_elementary for factor in self.factors)
            and not self.has_interaction
            and len(self.theta_indices) == len(self.factors)  # x:x is not linear
            and self.is_trend_identified
            and bool(self.trend_rate)
        )

    @property
    def has_unit_range(self) -> bool:
        """Whether the input is a number from 0 to 1, so that one unit compares its two ends."""
        return not (self.levels or self.input.encoding) and self.bounds.tolist() == [0, 1]

    @property
    def step_size(self) -> float:
        """`unit_size`, or 1 for a categorical input."""
        return 1.0 if self.levels else self.unit_size

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels of a categorical input; empty for any other."""
        return self.input.levels

    @property
    def reference(self) -> str:
        """The reference level of a categorical input."""
        codes = (factor.reference for factor in self.factors if factor.reference is not None)
        return self.levels[next(codes, 0)]

    @property
    def range_width(self) -> float:
        """The width of the training range; for dates, in days."""
        return float((self.bounds[1] - self.bounds[0]) / (ONE_DAY if self.input.encoding else 1))

    @property
    def cycle(self) -> str:
        """The name of the period of the encoding's periodic components."""
        return getattr(self.input.encoding, "cycle", "yearly")

    @property
    def is_trend_identified(self) -> bool:
        """Whether there is a trend that is not confounded with less than one seasonal cycle."""
        if not self.trends:
            return False
        return not self.waves or self.range_width >= CYCLE_DAYS.get(self.cycle, 0)

    @property
    def time_unit(self) -> str | None:
        """For dates, the longest of `TIME_UNITS` that suits the training range."""
        if not self.input.encoding:
            return None
        return next(name for name, (_, span) in TIME_UNITS.items() if self.range_width >= span)

    @property
    def unit_size(self) -> float:
        """The step that effects are reported for: in days, in the input's units, or in its log."""
        if self.time_unit:
            return TIME_UNITS[self.time_unit][0]
        if self.is_log_transformed:
            return math.log(1.1)
        if 1 <= self.range_width < 300 or not self.range_width:
            return 1.0
        return 10.0 ** math.floor(math.log10(self.range_width / 3))

    def make_grid(self, count: int) -> Array:
        """Return `count` evenly spaced values over the training range.

        They are rounded to level codes, or to whole days if both bounds are whole days.
        """
        low, high = self.bounds
        values = low + (high - low) * np.linspace(0, 1, count)
        if self.levels:
            return values.round()
        if self.input.encoding and (self.bounds == self.bounds.astype("datetime64[D]")).all():
            return values.astype("datetime64[D]").astype(values.dtype)
        return values

    @property
    def trend_rate(self) -> float | None:
        """The slope of the trend feature per unit, or per day; None unless it is linear."""
        if not self.input.encoding:
            return None if self.levels else 1.0
        if len(self.trends) != 1 or not self.range_width:
            return None
        dates = self.make_grid(50)
        (trend,) = self.input.encode(dates).trends.values()
        rate = float(trend[-1] - trend[0]) / self.range_width
        linear_trend = trend[0] + rate * ((dates - dates[0]) / ONE_DAY)
        is_linear = np.abs(trend - linear_trend).max() < 1e-4 * abs(rate) * self.range_width
        return rate if is_linear else None


def build_input_profiles(model: LinearModel) -> list[InputProfile]:
    """Build a profile for each of `model.inputs`."""
    feature_map = model.feature_map
    theta_indices: list[list[int]] = [[] for _ in model.inputs]
    factors: list[list[Factor]] = [[] for _ in model.inputs]
    interacting_inputs: set[int] = set()
    for term, term_slice in zip(feature_map.terms, feature_map.term_slices, strict=True):
        for factor in term.factors:
            for j in factor.input_indices:
                factors[j].append(factor)
        if len(term.input_indices) == 1:
            theta_indices[term.input_indices[0]] += range(term_slice.start + 1, term_slice.stop + 1)
        else:
            interacting_inputs.update(term.input_indices)

    profiles = []
    for j, (column, input_range) in enumerate(zip(model.inputs, model.input_ranges, strict=True)):
        bounds = input_range.to_array(column.encoding is not None)
        encoded = None if column.levels else column.encode(bounds)
        profile = InputProfile(
            column,
            j,
            bounds,
            theta_indices[j],
            trends=tuple(encoded.trends) if encoded else (),
            waves=tuple(encoded.waves) if encoded else (),
            factors=tuple(factors[j]),
            has_interaction=j in interacting_inputs,
        )
        profiles.append(profile)
    return profiles
