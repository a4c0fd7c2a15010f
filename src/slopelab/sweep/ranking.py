"""Ranking a sweep's trials by backtest and validation scores. Test scores are never used."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slopelab.descent.trace import Status

TIE_TOLERANCE = 1e-6  # relative, so that ties do not depend on the units of y


@dataclass(frozen=True)
class RankingKey:
    """The values that determine a trial's rank."""

    status: Status
    iterations: int
    score: float | None  # the validation cost or loss
    distance: float | None  # from the optimum
    absolute_tolerance: float  # smaller differences in score are rounding error
    backtest_mae: float | None = None  # of the forecaster, if the trial has a horizon

    @property
    def is_eligible(self) -> bool:
        """Whether the trial can win: it converged and has a validation score."""
        return self.status == "converged" and self.score is not None

    def is_tied_with(self, other: RankingKey) -> bool:
        """Return whether both scores exist and are equal within the tolerances."""
        if self.score is None or other.score is None:
            return False
        return math.isclose(
            self.score, other.score, rel_tol=TIE_TOLERANCE, abs_tol=self.absolute_tolerance
        )

    def has_same_backtest(self, other: RankingKey) -> bool:
        """Return whether the backtest MAEs are equal within TIE_TOLERANCE, or both are None."""
        return math.isclose(
            _replace_none(self.backtest_mae),
            _replace_none(other.backtest_mae),
            rel_tol=TIE_TOLERANCE,
        )


def sort_ranking_keys(keys: Sequence[RankingKey]) -> list[int]:
    """Return the indices of `keys`, best first.

    Eligible trials come first: by backtest MAE, then by score, and then by iteration count, each
    breaking the ties of the last. The others follow by distance from the optimum.
    """
    eligible_indices = [index for index, key in enumerate(keys) if key.is_eligible]
    backtest_tiers = _split_tier(
        keys, eligible_indices, lambda key: key.backtest_mae, RankingKey.has_same_backtest
    )
    tiers = [
        tier
        for indices in backtest_tiers
        for tier in _split_tier(keys, indices, lambda key: key.score, RankingKey.is_tied_with)
    ]
    order = [
        index
        for tier in tiers
        for index in sorted(tier, key=lambda index: (keys[index].iterations, index))
    ]
    other_indices = [index for index, key in enumerate(keys) if not key.is_eligible]
    return order + sorted(other_indices, key=lambda index: _replace_none(keys[index].distance))


def _split_tier(
    keys: Sequence[RankingKey],
    indices: list[int],
    get_value: Callable[[RankingKey], float | None],
    is_tied: Callable[[RankingKey, RankingKey], bool],
) -> list[list[int]]:
    """Sort `indices` by value, into tiers whose keys are tied with the tier's first."""
    tiers: list[list[int]] = []
    for index in sorted(indices, key=lambda index: _replace_none(get_value(keys[index]))):
        if not tiers or not is_tied(keys[index], keys[tiers[-1][0]]):
            tiers.append([])
        tiers[-1].append(index)
    return tiers


def _replace_none(value: float | None) -> float:
    return math.inf if value is None else value
