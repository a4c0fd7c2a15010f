"""A sweep's ranked trials, as a table and as text."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Any

from ruamel.yaml import YAML

from slopelab.config.run_config import escape_interpolation, get_single_run_overrides
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.evaluation.paired_test import PairedTest
from slopelab.evaluation.score_comparison import ScoreName, compare_scores
from slopelab.reporting.text.convergence import explain_training, format_step_count
from slopelab.reporting.text.numbers import format_number
from slopelab.reporting.text.phrases import format_count
from slopelab.settings.components import is_plugin
from slopelab.settings.serialization import format_config_value, unflatten_config
from slopelab.storage.documents import to_builtins
from slopelab.sweep.ranking import TIE_TOLERANCE, sort_ranking_keys
from slopelab.sweep.trials import Trial, TrialGroup, TrialOutcome, select_ranking_metric

MAX_YAML_LINE_WIDTH = 10**6  # disables wrapping
MAX_NAMED_TRIALS = 5
MAX_RELATIVE_EXCESS = 0.5  # of the winner's score; a larger one may tie only by its variance
TEST_COLUMNS = "difference", "margin"  # of a trial's score from the winner's


@dataclass(frozen=True)
class Leaderboard:
    """The trials of a group that did not fail, best first."""

    trial_group: TrialGroup
    ranked_trials: list[tuple[Trial, TrialOutcome]]
    metric_name: str  # the validation metric that ranks them: "loss" or "cost"

    @property
    def winner(self) -> Trial | None:
        """The best trial, if it converged and was validated."""
        if not self.ranked_trials:
            return None
        trial, outcome = self.ranked_trials[0]
        return trial if outcome.cost_key.is_eligible else None

    @cached_property
    def score_name(self) -> ScoreName:
        """The score that ranks first: the forecaster's if it is served, or the regression's."""
        if self.ranked_trials and self.ranked_trials[0][1].cost_key.backtest_mae is not None:
            return "backtest_mae"
        return "validation_loss" if self.metric_name == "loss" else "validation_cost"

    @property
    def score_label(self) -> str:
        """`score_name` as it is written in a sentence."""
        return self.score_name.replace("_", " ").replace("mae", "MAE")

    @cached_property
    def paired_tests(self) -> dict[str, PairedTest]:
        """The test against the winner of each trial that can win, by identity."""
        tests = {}
        for trial, outcome in self.ranked_trials:
            test = compare_scores(self.ranked_trials[0][1].scores, outcome.scores, self.score_name)
            if test and outcome.cost_key.is_eligible:
                tests[trial.metadata.identity] = test
        return tests

    @cached_property
    def simplest(self) -> Trial | None:
        """The least complex trial within noise of the winner; among equals, the best."""
        candidates = [
            (trial, outcome)
            for trial, outcome in self.ranked_trials
            if self.is_within_noise(trial) and not self._is_unstable(trial)
        ]
        return min(candidates, key=lambda entry: entry[1].complexity)[0] if candidates else None

    @cached_property
    def _max_stable_difference(self) -> float:
        worse = [test.difference for test in self.paired_tests.values() if test.verdict == "worse"]
        key = self.ranked_trials[0][1].get_ranking_key(self.metric_name)
        score = (key.score if key.backtest_mae is None else key.backtest_mae) or 0
        return max(min(worse, default=math.inf), MAX_RELATIVE_EXCESS * abs(score))

    def _is_unstable(self, trial: Trial) -> bool:
        """Return whether `trial` scores far above the winner, and above a significantly worse one.

        Such a trial ties only because a few large losses widen its margin.
        """
        return self.paired_tests[trial.metadata.identity].difference > self._max_stable_difference

    def is_within_noise(self, trial: Trial) -> bool | None:
        """Return whether `trial` is indistinguishable from the winner, or None if it cannot win."""
        if not (trial.outcome and trial.outcome.cost_key.is_eligible):
            return None
        test = self.paired_tests.get(trial.metadata.identity)
        return test is not None and test.verdict != "worse"

    def describe_winner(self, quote: Callable[[str], str] = str) -> str:
        """Return a sentence that names the winner and its score, or says why there is none.

        `quote` is applied to text that comes from the user.
        """
        keys = [outcome.get_ranking_key(self.metric_name) for _, outcome in self.ranked_trials]
        if self.winner is None:
            if any(key.status == "converged" for key in keys):
                return "There is no winner: there are too few training rows to validate on."
            return f"There is no winner: no run converged.{self._describe_nearest_trial()}"

        best_key = keys[0]
        name = self.trial_group.format_trial_name(self.winner.config)
        sentence = f"Winner: {quote(name) if name else 'the only run'}, with "
        if best_key.backtest_mae is not None:
            sentence += f"backtest MAE {format_number(best_key.backtest_mae)} and "
        sentence += (
            f"validation {self.metric_name} "
            f"{format_number(best_key.score)} in {format_step_count(best_key.iterations)}"
        )
        tie_count = sum(
            key.is_eligible and key.has_same_backtest(best_key) and key.is_tied_with(best_key)
            for key in keys
        )
        if tie_count > 1:
            sentence += (
                f"; {tie_count:,} runs tie on {self.metric_name}, and none takes fewer steps"
            )
        return f"{sentence}."

    def describe_noise(self, quote: Callable[[str], str] = str) -> list[str]:
        """Return sentences on the winner's lead, the trials within noise, and their simplest."""

        def format_name(trial: Trial) -> str:
            return quote(self.trial_group.format_trial_name(trial.config))

        rivals = [
            (trial, test)
            for trial, _ in self.ranked_trials[1:]
            if (test := self.paired_tests.get(trial.metadata.identity))
        ]
        if not (rivals and self.simplest):
            return []
        sentences = []
        for trial, test in rivals:
            if not test.is_negligible:
                margin = f" ± {format_number(test.margin, 2)} (95%)"
                if math.isinf(test.margin):
                    margin = ", with too few folds to estimate its noise"
                sentences.append(
                    f"Its lead in {self.score_label} over {format_name(trial)} is "
                    f"{format_number(test.difference, 2)}{margin}."
                )
                break
        tied_trials = [trial for trial, _ in rivals if self.is_within_noise(trial)]
        if not tied_trials:
            return [*sentences, "No other run is within noise of the winner."]
        names = "; ".join(map(format_name, tied_trials[:MAX_NAMED_TRIALS]))
        if len(tied_trials) > MAX_NAMED_TRIALS:
            names += f"; and {format_count(len(tied_trials) - MAX_NAMED_TRIALS, 'other')}"
        sentences.append(f"Within noise of the winner: {names}.")
        candidates = "these"
        if unstable_count := sum(map(self._is_unstable, tied_trials)):
            reason = "only through a wide margin, with a much higher score"
            if unstable_count == len(tied_trials):
                return [*sentences, f"Each ties {reason}."]
            verb = "ties" if unstable_count == 1 else "tie"
            sentences.append(f"{unstable_count} of these {verb} {reason}.")
            candidates = "the others"
        if self.simplest is self.winner:
            return [*sentences, f"None of {candidates} is simpler than the winner."]
        return [*sentences, f"The simplest of {candidates} is {format_name(self.simplest)}."]

    def collect_diagnostics(self) -> list[Diagnostic]:
        """Return the diagnostics of the dataset, the encodings and the winner's validation."""
        diagnostics = list(self.trial_group.dataset.metadata.collect_diagnostics())
        for names in self._find_equivalent_encodings():
            diagnostics.append(make_diagnostic("equivalent_encodings", encodings=names))
        # With a horizon the forecaster is served, and the regression's baselines do not apply.
        validation = self.ranked_trials[0][1].scores.validation if self.winner else None
        if validation and self.score_name != "backtest_mae":
            diagnostics.append(validation.compare_with_baselines())
        return diagnostics

    def format_params_entry(self) -> str | None:
        """Return the params.yaml entry that reproduces the winner, under an unused name."""
        winner = self.winner
        if winner is None:
            return None
        source = winner.config.source
        settings: dict[str, Any] = {} if is_plugin(type(source)) else {"dataset": source.name}
        settings |= to_builtins(get_single_run_overrides(winner.config))
        dataset_config = winner.metadata.config["dataset"]  # its paths are project-relative
        for key in settings.keys() & {"dataset.path", "dataset.test"}:
            settings[key] = escape_interpolation(dataset_config[key.removeprefix("dataset.")])

        yaml = YAML(pure=True)
        yaml.default_flow_style = True
        yaml.width = MAX_YAML_LINE_WIDTH
        stream = io.StringIO()
        yaml.dump(unflatten_config(settings), stream)
        return f"  {self._select_entry_name()}: {stream.getvalue().strip()}"

    def build_table(self) -> list[list[Any]]:
        """Return the header and a row for each trial, with None for a missing value."""
        swept_keys = self.trial_group.swept_keys
        metric_names = dict.fromkeys((self.metric_name, "cost"))
        score_names = [
            f"{rows}_{name}" for name in metric_names for rows in ("train", "validation")
        ]
        result_names = ["status", "steps", *score_names, "within_noise", *TEST_COLUMNS, "distance"]
        if self.score_name == "backtest_mae":
            result_names.insert(2, "backtest_mae")
        rows: list[list[Any]] = [["rank", *swept_keys, *result_names]]
        for rank, (trial, outcome) in enumerate(self.ranked_trials, 1):
            key = outcome.cost_key
            overrides = trial.config.overrides
            values = [
                format_config_value(overrides[name]) if name in overrides else None
                for name in swept_keys
            ]
            test = self.paired_tests.get(trial.metadata.identity)
            results = {name: getattr(outcome.scores, name) for name in score_names} | {
                "status": key.status,
                "steps": key.iterations,
                "backtest_mae": key.backtest_mae,
                "within_noise": self.is_within_noise(trial),
                "difference": test.difference if test else None,
                "margin": test.margin if test and not test.is_negligible else None,
                "distance": key.distance,
            }
            rows.append(
                [rank if key.is_eligible else None, *values, *map(results.get, result_names)]
            )
        return rows

    def format_text_table(self) -> list[list[str]]:
        """Return `build_table` with formatted cells, and without the columns that only CSV has."""
        table = self.build_table()
        omitted_names = [*TEST_COLUMNS]
        if self.metric_name == "loss":
            omitted_names += ["train_cost", "validation_cost"]
        indices = [index for index, name in enumerate(table[0]) if name not in omitted_names]
        return [[format_cell(row[index]) for index in indices] for row in table]

    def _select_entry_name(self) -> str:
        params_path = self.trial_group.root / "params.yaml"
        content = params_path.read_bytes() if params_path.exists() else b""
        names = chain(["winner"], (f"winner{number}" for number in count(2)))
        return next(name for name in names if f"{name}:".encode() not in content)

    def _describe_nearest_trial(self) -> str:
        if not self.ranked_trials:
            return ""
        record = self.ranked_trials[0][0].directory.load_training_record()
        return f" The nearest: {explain_training(record)}"

    def _find_equivalent_encodings(self) -> list[list[str]]:
        """Return the sets of encodings that reach the same training and validation costs."""
        clusters: list[tuple[Any, TrialOutcome, set[str]]] = []
        for trial, outcome in self.ranked_trials:
            if not (outcome.cost_key.is_eligible and outcome.encoding):
                continue
            feature_settings = trial.config.settings.features
            structure = feature_settings.degree, feature_settings.intercept
            for cluster_structure, cluster_outcome, names in clusters:
                if structure == cluster_structure and _has_same_costs(outcome, cluster_outcome):
                    names.add(outcome.encoding)
                    break
            else:
                clusters.append((structure, outcome, {outcome.encoding}))
        name_sets = dict.fromkeys(tuple(sorted(names)) for *_, names in clusters if len(names) > 1)
        return [list(names) for names in name_sets]


def rank_trials(group: TrialGroup) -> Leaderboard:
    """Rank the group's finished trials by their backtest and validation scores."""
    finished = [(trial, trial.outcome) for trial in group.trials.values() if trial.outcome]
    metric_name = select_ranking_metric(outcome for _, outcome in finished)
    order = sort_ranking_keys([outcome.get_ranking_key(metric_name) for _, outcome in finished])
    return Leaderboard(group, [finished[index] for index in order], metric_name)


def _has_same_costs(first: TrialOutcome, second: TrialOutcome) -> bool:
    has_same_train_cost = math.isclose(
        first.scores.train_cost or 0, second.scores.train_cost or 0, rel_tol=TIE_TOLERANCE
    )
    return has_same_train_cost and first.cost_key.is_tied_with(second.cost_key)


def format_cell(cell: str | float | None) -> str:
    """Format a table's cell: text, a boolean, a count, a score or a missing value."""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, str):
        return cell
    return format_number(cell, 15 if type(cell) is int else 6)
