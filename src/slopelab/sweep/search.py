"""Adaptive search with Optuna's tree-structured Parzen estimator (TPE)."""

import math
import random
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from slopelab.config.overrides import ParameterGrid
from slopelab.sweep.trials import TrialOutcome

# Independent of the launcher, so that a seed determines the proposals. That is also how a search
# resumes: it proposes the same trials again, and finds their results on disk.
TRIALS_PER_BATCH = 4
# Objective values above the logarithm of any finite cost.
UNCONVERGED_PENALTY = 1e3
DIVERGED_PENALTY = 2e3
FAILED_PENALTY = 3e3
TIE_DECIMALS = 5  # of the log score
RANDOM_DRAWS_PER_TRIAL = 20  # enough to find the last unproposed point of a finite space


class _Observation(NamedTuple):
    objective: float
    params: dict[str, Any]
    outcome: TrialOutcome


class AdaptiveSearch:
    """An ask-and-tell search over the swept keys of `grid` that never repeats a proposal.

    `needs_scale` says that the loss estimates a scale, which makes its values incomparable between
    trials.
    """

    def __init__(self, grid: ParameterGrid, seed: int, needs_scale: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):  # these options are marked experimental
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
        self._study = optuna.create_study(sampler=sampler)
        self._grid = grid
        self._distributions = {key: self._build_distribution(key) for key in grid.swept_keys}
        self._pending_trials: list[optuna.Trial] = []
        self._observations: list[_Observation] = []
        self._alpha_tuned_params: list[dict[str, Any]] = []
        self._proposed_keys: set[str] = set()
        self._random = random.Random(seed)
        # A reported value cannot be revised, so the loss is used only if all trials will share it.
        swept_groups = {key.partition(".")[0] for key in grid.swept_keys}
        has_shared_loss = swept_groups.isdisjoint(("loss", "target")) and not needs_scale
        self._metric_name = "loss" if has_shared_loss else "cost"

    def ask(self, count: int) -> list[dict[str, Any]]:
        """Return the overrides of `count` new trials, or fewer if the space is exhausted."""
        self._enqueue_optimal_alphas(count // 2)
        self._pending_trials = []
        while len(self._pending_trials) < count:
            trial = self._study.ask(self._distributions)
            proposal_key = self._compute_proposal_key(trial.params)
            if proposal_key not in self._proposed_keys:
                self._proposed_keys.add(proposal_key)
                self._pending_trials.append(trial)
                continue
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            new_params = self._sample_unproposed_params()
            if new_params is None:
                break
            self._study.enqueue_trial(new_params)
        return [
            self._grid.first_point | self._decode_params(trial.params)
            for trial in self._pending_trials
        ]

    def tell(self, outcomes: list[TrialOutcome | None]) -> None:
        """Report the outcomes of the last proposals, in order, with None for a failed trial."""
        for trial, outcome in zip(self._pending_trials, outcomes, strict=False):
            objective = _compute_objective(outcome, self._metric_name)
            self._study.tell(trial, objective)
            if outcome:
                self._observations.append(_Observation(objective, trial.params, outcome))

    def _enqueue_optimal_alphas(self, count: int) -> None:
        """Enqueue up to `count` observed trials again, with their theoretically optimal α."""
        interval = self._grid.intervals.get("alpha")
        if interval is None or not self._observations:
            return
        best_objective = min(observation.objective for observation in self._observations)

        def get_priority(observation: _Observation) -> tuple[bool, bool]:
            # First the trials tied with the best, then those that did not converge at their α.
            is_worse = observation.objective > best_objective + 10**-TIE_DECIMALS
            return is_worse, observation.objective < UNCONVERGED_PENALTY

        for _, params, outcome in sorted(self._observations, key=get_priority):
            other_params = {key: value for key, value in params.items() if key != "alpha"}
            if count and outcome.optimal_alpha and other_params not in self._alpha_tuned_params:
                alpha = min(max(outcome.optimal_alpha, interval.low), interval.high)
                self._study.enqueue_trial(other_params | {"alpha": alpha})
                self._alpha_tuned_params.append(other_params)
                count -= 1

    def _sample_unproposed_params(self) -> dict[str, Any] | None:
        for _ in range(RANDOM_DRAWS_PER_TRIAL * len(self._proposed_keys)):
            params = {
                key: self._sample_uniformly(distribution)
                for key, distribution in self._distributions.items()
            }
            if self._compute_proposal_key(params) not in self._proposed_keys:
                return params
        return None

    def _sample_uniformly(self, distribution: Any) -> Any:
        if isinstance(distribution, CategoricalDistribution):
            return self._random.choice(distribution.choices)
        if isinstance(distribution, IntDistribution):
            return self._random.randint(distribution.low, distribution.high)
        return self._random.uniform(distribution.low, distribution.high)

    def _compute_proposal_key(self, params: Mapping[str, Any]) -> str:
        return str(sorted(self._decode_params(params).items()))

    def _build_distribution(self, key: str) -> Any:
        interval = self._grid.intervals.get(key)
        if interval is None:  # over indices, since Optuna rejects a list as a choice
            return CategoricalDistribution(range(len(self._grid.axes[key])))
        if isinstance(interval.low, int) and isinstance(interval.high, int):
            return IntDistribution(interval.low, interval.high, interval.is_log_scale)
        return FloatDistribution(interval.low, interval.high, interval.is_log_scale)

    def _decode_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Convert Optuna's params to override values."""
        overrides = {}
        for key, value in params.items():
            if interval := self._grid.intervals.get(key):
                # Four significant digits are readable, and the same on every machine.
                rounded = float(f"{value:.4g}") if isinstance(value, float) else value
                overrides[key] = min(max(rounded, interval.low), interval.high)
            else:
                overrides[key] = self._grid.axes[key][value]
        return overrides


def _compute_objective(outcome: TrialOutcome | None, metric_name: str) -> float:
    """Return a scalar that orders trials as `sort_ranking_keys` does; lower is better."""
    if outcome is None:
        return FAILED_PENALTY
    key = outcome.get_ranking_key(metric_name)
    if key.is_eligible:
        score = (key.score or 0.0) + key.absolute_tolerance + 1e-300
        objective = round(math.log(score), TIE_DECIMALS) + 1e-7 * math.log1p(key.iterations)
        if key.backtest_mae is None:
            return objective
        return round(math.log(key.backtest_mae + 1e-300), TIE_DECIMALS) + 1e-8 * objective
    if key.distance is not None:
        return UNCONVERGED_PENALTY + math.log(key.distance + 1e-300) / 10
    return DIVERGED_PENALTY + math.log(outcome.alpha or 1)
