"""Nearest-neighbour features of an intraday series: kernel-weighted means over similar past days.

A weekly lag alone gives one Tuesday in seven days. These also use the other days that resemble it.
"""

from collections.abc import Iterator

import numpy as np

from slopelab.data.arrays import Array

PROFILE_CYCLES = 12
PEER_DAY_COUNT, PEER_DAILY_DECAY = 14, 0.75
PEER_BANDWIDTH = 0.25  # as a fraction of the mean squared seasonal difference
ANALOGUE_DAY_COUNT, ANALOGUE_DAILY_DECAY = 28, 0.97
ANALOGUE_BANDWIDTH_RANK = 5  # the neighbour whose distance is the kernel's bandwidth
PROFILE_DISTANCE_WEIGHT = 4


class AnalogueFeatures:
    """The features of one gapless series `y`, whose longest season is `season_length` periods."""

    def __init__(self, y: Array, day_length: int, season_length: int) -> None:
        self.y, self.day_length = y, day_length
        cycle_count = min(len(y) // season_length, PROFILE_CYCLES)
        cycles = y[-cycle_count * season_length :].reshape(cycle_count, -1)
        # The median of each phase, indexed like `y`, modulo `season_length`.
        self.profile = np.roll(np.median(cycles, axis=0), len(y))
        self.bandwidth = PEER_BANDWIDTH * np.mean((y[season_length:] - y[:-season_length]) ** 2)
        self.cumulative_sums = np.append(0, y.cumsum())

    def iter_features(self, origins: Array, steps: Array, baseline: Array) -> Iterator[Array]:
        """Yield the features of the targets `steps` after `origins`, relative to `baseline`."""
        y, day_length = self.y, self.day_length
        targets = origins + steps
        lags = day_length * (-(-steps // day_length) + np.arange(ANALOGUE_DAY_COUNT)[:, None])
        past_origins, past_targets = origins - lags, targets - lags
        profile_gaps = self._compute_profile_gaps(targets, lags)
        past_y = y.take(past_targets, mode="clip")

        # Recent days on which the profile at the target's time of day is similar.
        rows = slice(PEER_DAY_COUNT)
        distances = profile_gaps[rows] ** 2 / (self.bandwidth + 1e-30)
        weights = _compute_weights(distances, past_targets[rows] >= 0, PEER_DAILY_DECAY)
        yield (weights * past_y[rows]).sum(axis=0) - baseline
        yield (weights * (past_y - profile_gaps)[rows]).sum(axis=0) - baseline

        # Days that were also in a similar state at the origin's time of day.
        origin_gaps = self._compute_profile_gaps(origins, lags)
        distances = PROFILE_DISTANCE_WEIGHT * (profile_gaps**2 + origin_gaps**2)
        ends = np.vstack([origins, past_origins]) + 1
        end_sums = self.cumulative_sums.take(ends, mode="clip")
        for width in (1, max(day_length // 4, 2), day_length):
            means = (end_sums - self.cumulative_sums.take(ends - width, mode="clip")) / width
            distances += (means[1:] - means[0]) ** 2
        distances /= (
            np.partition(distances, ANALOGUE_BANDWIDTH_RANK, axis=0)[ANALOGUE_BANDWIDTH_RANK]
            + 1e-30
        )
        is_available = past_origins >= 0
        weights = _compute_weights(distances, is_available, ANALOGUE_DAILY_DECAY)
        yield is_available[0] * ((weights * past_y).sum(axis=0) - baseline)
        yield is_available[0] * (
            y[origins] - (weights * y.take(past_origins, mode="clip")).sum(axis=0)
        )

    def _compute_profile_gaps(self, indices: Array, lags: Array) -> Array:
        """Return the profile `lags` periods before `indices`, minus that at `indices`."""
        season_length = len(self.profile)
        return (
            self.profile[(indices - lags) % season_length] - self.profile[indices % season_length]
        )


def _compute_weights(distances: Array, is_available: Array, daily_decay: float) -> Array:
    """Return Gaussian weights for squared `distances`, (n_days, n_rows), newest day first."""
    weights = np.exp(-np.minimum(distances, 50)) * is_available
    weights *= daily_decay ** np.arange(len(weights))[:, None]
    return weights / (weights.sum(axis=0) + 1e-300)
