"""Parsing of command-line overrides, in Hydra's grammar, into a parameter grid."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, QuotedString
from hydra.errors import HydraException

from slopelab.config.run_config import MAX_TRIALS
from slopelab.errors import SlopelabError


@dataclass(frozen=True)
class SearchInterval:
    """A continuous range of values, from `interval(low, high)`."""

    low: float
    high: float
    is_log_scale: bool


@dataclass(frozen=True)
class ParameterGrid:
    """The Cartesian product of the overrides' values.

    `axes` maps every overridden key to its values. For a key in `intervals`, those are the
    interval's endpoints. In `a | b`, the keys of `b` take precedence.
    """

    axes: dict[str, list[Any]]
    intervals: dict[str, SearchInterval]

    @property
    def swept_keys(self) -> list[str]:
        """The keys that have more than one value."""
        return [key for key, values in self.axes.items() if len(values) > 1]

    @property
    def first_point(self) -> dict[str, Any]:
        """The first value of each key."""
        return {key: values[0] for key, values in self.axes.items()}

    def iter_points(self) -> Iterator[dict[str, Any]]:
        """Return an iterator over all combinations. The last key varies fastest."""
        if math.prod(len(values) for values in self.axes.values()) > MAX_TRIALS:
            raise SlopelabError(
                f"The grid exceeds the limit of {MAX_TRIALS:,} points. Split it into several "
                "sweeps, or search it with trials=N."
            )
        combinations = itertools.product(*self.axes.values())
        return (dict(zip(self.axes, values, strict=True)) for values in combinations)

    def __or__(self, other: ParameterGrid) -> ParameterGrid:
        intervals = {key: value for key, value in self.intervals.items() if key not in other.axes}
        return ParameterGrid(self.axes | other.axes, intervals | other.intervals)


def parse_grid(arguments: Sequence[str], groups: Mapping[str, list[str]]) -> ParameterGrid:
    """Parse `key=value` arguments. `groups` holds the options that `glob(...)` selects from."""
    parser = OverridesParser.create()
    grid = ParameterGrid({}, {})
    for argument in arguments:
        try:
            (override,) = parser.parse_overrides([argument])
            grid |= _convert_override(override, groups)
        except (HydraException, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise SlopelabError(
                f"Cannot read {argument!r}: {cause}. Write key=value, or key=a,b with -m, and "
                "quote a value that contains punctuation."
            ) from None
    return grid


def _convert_override(override: Override, groups: Mapping[str, list[str]]) -> ParameterGrid:
    """Return a grid with one axis."""
    key = override.key_or_group
    value = override.value()
    if override.package is not None:
        raise ValueError("a group cannot be moved to another package")
    if not isinstance(value, IntervalSweep):
        return ParameterGrid({key: _list_values(override, groups)}, {})
    interval = SearchInterval(cast(float, value.start), cast(float, value.end), "log" in value.tags)
    if not interval.low < interval.high or (interval.is_log_scale and interval.low <= 0):
        raise ValueError("interval(low, high) requires low < high, and low > 0 on a log scale")
    return ParameterGrid({key: [value.start, value.end]}, {key: interval})


def _list_values(override: Override, groups: Mapping[str, list[str]]) -> list[Any]:
    if override.is_delete():
        raise ValueError("a setting cannot be deleted")
    if not override.is_sweep_override():
        return [override.value()]
    sweep: Any = override.value()
    is_range = override.is_range_sweep()
    # Check before iterating, since `shuffle` materialises the whole range.
    if is_range and (sweep.step == 0 or (sweep.stop - sweep.start) / sweep.step > MAX_TRIALS):
        raise ValueError(f"the range exceeds the limit of {MAX_TRIALS:,} values")
    values: list[Any]
    if isinstance(sweep, Glob):
        values = sweep.filter(groups.get(override.key_or_group, []))
    else:
        parsed_values = itertools.islice(override.sweep_iterator(), MAX_TRIALS + 1)
        values = [_unwrap_strings(value) for value in parsed_values]
    if is_range:  # round, so that 0.30000000000000004 equals the 0.3 of another grid
        values = [float(f"{value:.12g}") if isinstance(value, float) else value for value in values]
    if not values:
        raise ValueError("the sweep has no values")
    return values


def _unwrap_strings(value: Any) -> Any:
    """Replace each `QuotedString` in a nested value with its text."""
    if isinstance(value, list):
        return [_unwrap_strings(element) for element in value]
    if isinstance(value, dict):
        return {key: _unwrap_strings(child) for key, child in value.items()}
    return value.text if isinstance(value, QuotedString) else value
