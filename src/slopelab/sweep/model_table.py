"""A sweep's best distinct models side by side: their scores and coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from slopelab.config.run_metadata import summarise_overrides
from slopelab.evaluation.metrics import Metrics
from slopelab.inference.coefficients import Coefficient
from slopelab.reporting.text.numbers import format_number
from slopelab.storage.sweeps import MODEL_TABLE_HEADER
from slopelab.sweep.leaderboard import Leaderboard, format_cell
from slopelab.sweep.trials import Trial

MAX_MODELS = 8
MAX_HEADER_LENGTH = 28
MAX_DISPLAYED_COEFFICIENTS = 200  # in the report; the CSV has all


@dataclass(frozen=True)
class ModelColumn:
    """The best trial of one model, with its 1-based rank and its metrics."""

    rank: int
    trial: Trial
    metrics: Metrics


@dataclass(frozen=True)
class ModelTable:
    """A regression table with a column for each model, best first."""

    leaderboard: Leaderboard
    columns: list[ModelColumn]
    model_count: int  # including the models beyond MAX_MODELS

    def build_csv_rows(self) -> list[list[Any]]:
        """Return the header, a row for each score, and two rows for each coefficient."""
        rows: list[list[Any]] = [[*MODEL_TABLE_HEADER, *self._list_names()]]
        rows.append([None, "rank", *(column.rank for column in self.columns)])
        rows += [[None, name, *values] for name, values in self._iter_scores()]
        for name, cells in self._align_coefficients().items():
            rows.append([name, "estimate", *(cell and cell.estimate for cell in cells)])
            rows.append([name, "standard_error", *(cell and cell.standard_error for cell in cells)])
        return rows

    def format_text_rows(self) -> list[list[str]]:
        """Return the header and rows for display, with standard errors in parentheses."""
        names = self._list_names()
        if self._has_long_names():
            names = [f"rank {column.rank}" for column in self.columns]
        rows = [["model", *names]]
        rows += [[name, *map(format_cell, values)] for name, values in self._iter_scores()]
        coefficients = list(self._align_coefficients().items())[:MAX_DISPLAYED_COEFFICIENTS]
        return rows + [[name, *map(_format_coefficient, cells)] for name, cells in coefficients]

    def format_legend(self) -> list[str]:
        """Return each model's rank and name, if the names are too long for the header."""
        entries = zip(self.columns, self._list_names(), strict=True)
        legend = [f"rank {column.rank}: {name}" for column, name in entries]
        return legend if self._has_long_names() else []

    def describe_content(self) -> str:
        """Return a caption that explains the cells and says what is omitted."""
        sentences = ["The models that converged, best first."]
        if self.model_count > len(self.columns):
            sentences.append(f"These are {len(self.columns)} of {self.model_count:,} models.")
        if coefficient_count := len(self._align_coefficients()):
            sentences.append("A coefficient's standard error, if it has one, is in parentheses.")
        if coefficient_count > MAX_DISPLAYED_COEFFICIENTS:
            sentences.append(f"The CSV has all {coefficient_count:,} coefficients.")
        return " ".join(sentences)

    def _list_names(self) -> list[str]:
        get_overrides = self.leaderboard.trial_group.get_model_overrides
        return [summarise_overrides(get_overrides(column.trial.config)) for column in self.columns]

    def _has_long_names(self) -> bool:
        return max(map(len, self._list_names())) > MAX_HEADER_LENGTH

    def _iter_scores(self) -> Iterator[tuple[str, list[Any]]]:
        """Yield the name and the values of each score that some model has."""
        has_loss = self.leaderboard.metric_name == "loss"
        scores = [
            {"within_noise": self.leaderboard.is_within_noise(column.trial)}
            | _collect_scores(column.metrics, has_loss)
            for column in self.columns
        ]
        for name in scores[0]:
            values = [model_scores[name] for model_scores in scores]
            if any(value is not None for value in values):
                yield name, values

    def _align_coefficients(self) -> dict[str, list[Coefficient | None]]:
        """Return each coefficient's value in every model, or None where a model lacks it."""
        tables = [
            {coefficient.name: coefficient for coefficient in column.metrics.coefficients or []}
            for column in self.columns
        ]
        names = dict.fromkeys(name for table in sorted(tables, key=len) for name in table)
        return {name: [table.get(name) for table in tables] for name in names}


def build_model_table(leaderboard: Leaderboard) -> ModelTable | None:
    """Tabulate the best MAX_MODELS models, including the simplest within noise of the winner.

    Trials that differ only in their descent fit one model. Return None if there is only one.
    """
    best_trials: dict[str, tuple[int, Trial]] = {}
    for rank, (trial, outcome) in enumerate(leaderboard.ranked_trials, 1):
        if outcome.cost_key.status == "converged":
            overrides = leaderboard.trial_group.get_model_overrides(trial.config)
            best_trials.setdefault(str(overrides), (rank, trial))
    if len(best_trials) < 2:
        return None
    models = list(best_trials.values())
    simplest = [model for model in models[MAX_MODELS:] if model[1] is leaderboard.simplest]
    columns = [
        ModelColumn(rank, trial, trial.directory.load_metrics())
        for rank, trial in models[: MAX_MODELS - len(simplest)] + simplest
    ]
    return ModelTable(leaderboard, columns, len(models))


def _collect_scores(metrics: Metrics, has_loss: bool) -> dict[str, float | None]:
    """Return the scores by name. Losses are comparable only if `has_loss`."""
    train, test = metrics.train, metrics.test
    return {
        "backtest_mae": metrics.backtest.mae if metrics.backtest else None,
        "forecast_test_mae": metrics.forecast_test.mae if metrics.forecast_test else None,
        "train_loss": metrics.train_loss if has_loss else None,
        "validation_loss": metrics.validation_loss if has_loss else None,
        "test_loss": metrics.test_loss if has_loss else None,
        "train_cost": metrics.train_cost,
        "validation_cost": metrics.validation_cost,
        "test_cost": metrics.test_cost,
        "train_rmse": train.rmse if train else None,
        "test_rmse": test.rmse if test else None,
        "train_r2": train.r2 if train else None,
        "adjusted_r2": metrics.adjusted_r2,
        "test_r2": test.r2 if test else None,
        "train_auc": train.auc if train else None,
        "test_auc": test.auc if test else None,
    }


def _format_coefficient(coefficient: Coefficient | None) -> str:
    if coefficient is None:
        return "-"
    estimate = format_number(coefficient.estimate, 4)
    if coefficient.standard_error is None:
        return estimate
    return f"{estimate} ({format_number(coefficient.standard_error, 2)})"
