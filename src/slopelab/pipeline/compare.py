"""A Markdown comparison of the pipeline's results with those of a git revision."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slopelab.evaluation.metrics import Metrics
from slopelab.evaluation.score_comparison import ScoreName, compare_scores
from slopelab.pipeline.revisions import (
    ExperimentSnapshot,
    load_experiments,
    load_revision_experiments,
)
from slopelab.reporting.text.markdown import format_code_span
from slopelab.reporting.text.numbers import format_number
from slopelab.settings.serialization import format_config_value

SIGNIFICANT_DIGITS = 7


def format_revision_comparison(root: Path, revision: str) -> str:
    """Return Markdown that compares each experiment in the workspace with `revision`."""
    old_experiments = load_revision_experiments(root, revision)
    new_experiments = load_experiments(root)
    lines = [f"## slopelab: changes since {_format_code_span(revision)}"]
    for name in new_experiments | old_experiments:
        lines += ["", f"### {_format_code_span(name)}", ""]
        lines += format_experiment(old_experiments.get(name), new_experiments.get(name))
    return "\n".join(lines)


def format_experiment(old: ExperimentSnapshot | None, new: ExperimentSnapshot | None) -> list[str]:
    """Return the lines of Markdown that compare two versions of an entry."""
    if new is None:
        return ["Removed."]
    if old is None:
        return ["New.", "", *_format_results(None, new)]
    rows = _list_changed_settings(old.settings, new.settings)
    lines = _format_table("setting", rows) if rows else ["No setting changed."]
    return [*lines, "", *_format_results(old, new)]


def _list_changed_settings(old: dict[str, Any], new: dict[str, Any]) -> list[list[str]]:
    rows = []
    for key in new | old:
        if old.get(key) != new.get(key):
            cells = key, format_config_value(old.get(key)), format_config_value(new.get(key))
            rows.append([_format_code_span(cell) for cell in cells])
    return rows


def _format_results(
    old_experiment: ExperimentSnapshot | None, new_experiment: ExperimentSnapshot
) -> list[str]:
    old, new = old_experiment.metrics if old_experiment else None, new_experiment.metrics
    if new is None:
        return ["It has no results yet: run `dvc repro`."]
    # Format version 1 stored θ without coefficient names.
    use_names = all(metrics.coefficients or not metrics.theta for metrics in (old, new) if metrics)
    old_values = _collect_values(old, use_names) if old else {}
    new_values = _collect_values(new, use_names)
    if old_experiment and old and old_values == new_values and old.status == new.status:
        message = "The results are the same."
        if old_experiment.settings != new_experiment.settings:
            message += " If the settings should have changed them, run `dvc repro`."
        return [message]
    rows = [["status", str(old.status) if old else "-", str(new.status)]]
    for key in new_values | old_values:
        values = old_values.get(key), new_values.get(key)
        rows.append([key, *(format_number(value, SIGNIFICANT_DIGITS) for value in values)])
    lines = _format_table("result", rows)
    if old_experiment and old:
        has_same_loss = _get_loss_settings(old_experiment) == _get_loss_settings(new_experiment)
        lines += ["", _describe_significance(old, new, has_same_loss)]
    return lines


def _collect_values(metrics: Metrics, use_names: bool) -> dict[str, float | None]:
    """Return the compared values by row label. θ is labelled by name or by index."""
    values: dict[str, float | None] = {"train rows": metrics.row_counts.train}
    if metrics.row_counts.test:
        values["test rows"] = metrics.row_counts.test
    if metrics.groups:
        values["groups"] = len(metrics.groups)
    values["steps"] = metrics.iterations
    names = [_format_code_span(coefficient.name) for coefficient in metrics.coefficients or []]
    for j, theta_j in enumerate(metrics.theta or []):
        values[f"θ {names[j]}" if use_names else f"θ{j}"] = theta_j
    values |= {
        "train cost": metrics.train_cost,
        "validation cost": metrics.validation_cost,
        "test cost": metrics.test_cost,
    }
    loss_name = _get_loss_name(metrics)
    optional_values = {
        f"validation {loss_name}": metrics.validation_loss if loss_name else None,
        f"test {loss_name}": metrics.test_loss if loss_name else None,
        "test AUC": metrics.test.auc if metrics.test else None,
        "backtest MAE": metrics.backtest.mae if metrics.backtest else None,
    }
    return values | {key: value for key, value in optional_values.items() if value is not None}


def _get_loss_name(metrics: Metrics) -> str | None:
    """Return the name of the model's own validation loss, or None if that is the cost."""
    validation = metrics.validation
    if validation is None or validation.loss is None:
        return None
    if validation.loss_baselines:
        # The name of a plug-in's loss is the user's text.
        return re.sub(r"[^\w -]", "", validation.loss_baselines.name)
    return None if math.isclose(validation.loss, validation.cost) else "loss"  # as of log y


def _get_loss_settings(experiment: ExperimentSnapshot) -> dict[str, Any]:
    """Return the settings that determine the loss and its scale, such as log y."""
    settings = experiment.settings
    response = str(settings.get("dataset.formula") or "").partition("~")[0]
    return {key: settings[key] for key in settings if key.split(".")[0] in ("loss", "target")} | {
        "response": "".join(response.split()) if "(" in response else ""
    }


def _describe_significance(old: Metrics, new: Metrics, has_same_loss: bool) -> str:
    """State whether the served model's own loss changed by more than the paired test's margin."""
    score_name: ScoreName = "validation_cost"
    label, unit = "validation cost", "folds"
    if old.backtest or new.backtest:
        if not (old.backtest and new.backtest and old.backtest.horizon == new.backtest.horizon):
            return "No significance test is possible: the served models have different horizons."
        score_name, label, unit = "backtest_mae", "backtest MAE", "forecast origins"
    elif has_same_loss and _get_loss_name(old) and (loss_name := _get_loss_name(new)):
        score_name, label = "validation_loss", f"validation {loss_name}"
    has_same_rows = _has_same_rows(old, new)
    test = compare_scores(old, new, score_name, is_paired=has_same_rows)
    if test is None:
        return "No significance test is possible: it requires two converged, validated runs."
    direction = "fell" if test.difference < 0 else "rose"
    message = f"The {label} {direction} by {format_number(abs(test.difference), 3)}, "
    if test.is_negligible:
        message = f"The {label} is unchanged, so this is within the noise between {unit}."
    elif math.isinf(test.margin):
        message += f"but there are too few {unit} to tell this change from noise."
    else:
        verdict = "**within**" if test.verdict == "tie" else "**larger than**"
        margin = format_number(test.margin, 3)
        message += f"which is {verdict} the noise between {unit} (±{margin} at 95%)."
    if not has_same_loss and score_name == "validation_cost":
        message += " The losses differ, so both models are judged by squared error."
    if not has_same_rows:
        message += (
            " The rows differ too, so the scores are not of the same task: `slopelab evaluate` "
            "scores two models on the same rows."
        )
    return message


def _has_same_rows(old: Metrics, new: Metrics) -> bool:
    """Return whether the row counts agree, as does the score of a baseline that needs only y."""
    if old.backtest and new.backtest:
        baseline_scores = old.backtest.last_value_mae or 0.0, new.backtest.last_value_mae or 0.0
    elif old.validation and new.validation:
        baseline_scores = old.validation.mean_cost, new.validation.mean_cost
    else:
        baseline_scores = 0.0, 0.0
    return old.row_counts == new.row_counts and math.isclose(*baseline_scores)


def _format_table(first_column_name: str, rows: Sequence[Sequence[str]]) -> list[str]:
    header = [first_column_name, "before", "after"]
    delimiter_row = ["---"] * len(header)
    return [f"| {' | '.join(row)} |" for row in (header, delimiter_row, *rows)]


def _format_code_span(text: str) -> str:
    """Escape user-supplied `text` as a Markdown code span that is safe in a table cell."""
    return format_code_span(text).replace("|", r"\|")
