"""Charts of a sweep's convergence: status and iteration count by α, and the cost curves."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from slopelab.descent.trace import History, Status
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries
from slopelab.reporting.plots.step_charts import build_cost_axis
from slopelab.reporting.text.convergence import format_step_count
from slopelab.reporting.text.numbers import format_number
from slopelab.settings.serialization import format_config_value

MAX_STATUS_ROWS = 40
MAX_LABELS_PER_ROW = 6
NUMBER_PATTERN = re.compile(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
SHAPE_CYCLE = "circle", "square", "diamond", "triangle"
STATUS_STYLES: dict[Status, dict[str, Any]] = {
    "converged": {"shape": "circle", "color": "train"},
    "stopped_early": {"shape": "triangle", "color": "test"},
    "max_iterations": {"shape": "square", "color": "muted"},
    "diverged": {"shape": "cross", "color": "fit"},
}


@dataclass(frozen=True)
class PlottedTrial:
    """The results of one sweep trial that the charts show.

    `settings` has only the swept keys. `score` is the validation score, or None if the trial
    is not ranked. `margin` is that of the paired test against the winner, and `is_simplest` marks
    the simplest trial within noise of it. Without `has_exact_limit`, `stable_alpha` is a
    conservative bound.
    """

    settings: Mapping[str, Any]
    optimizer: str
    alpha: float | None
    stable_alpha: float | None
    status: Status
    iterations: int
    score: float | None
    train_score: float | None = None
    backtest_mae: float | None = None
    margin: float | None = None
    is_simplest: bool = False
    has_exact_limit: bool = True

    @property
    def name(self) -> str:
        """The display name, which lists the swept settings."""
        return self.format_settings() or "the only run"

    @property
    def row_label(self) -> str:
        """The label that is common to the trials that differ only in α."""
        return self.format_settings(exclude="alpha") or self.optimizer

    @property
    def relative_alpha(self) -> float:
        """The learning rate as a fraction of its stability limit."""
        return (self.alpha or 0) / (self.stable_alpha or 1)

    def format_setting(self, key: str) -> str:
        """Return the value of `key` in command-line syntax, or "-" if the trial has none."""
        return format_config_value(self.settings[key]) if key in self.settings else "-"

    def format_settings(self, exclude: str | None = None) -> str:
        """Return `key=value` for each swept setting other than `exclude`."""
        return " ".join(
            f"{key}={self.format_setting(key)}" for key in self.settings if key != exclude
        )


def sort_naturally(labels: Iterable[str]) -> list[str]:
    """Sort labels with the numbers in them compared by value, so that 2 precedes 10."""

    def get_sort_key(label: str) -> list[Any]:
        parts = NUMBER_PATTERN.split(label)  # text and numbers alternate
        return [float(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(labels, key=get_sort_key)


def assign_marker_styles(categories: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return a color and a shape per category, in sorted order so that charts are consistent."""
    assignments = zip(sort_naturally(set(categories)), cycle(style.COLOR_CYCLE), cycle(SHAPE_CYCLE))
    return {category: {"color": color, "shape": shape} for category, color, shape in assignments}


def build_status_chart(trials: Sequence[PlottedTrial]) -> Chart | None:
    """Plot status against α, with one row per combination of the other settings.

    `trials` are in rank order. Return None if none of them has a learning rate.
    """
    trials = [trial for trial in trials if trial.alpha]
    if not trials:
        return None
    trial_counts = Counter(trial.row_label for trial in trials)
    row_labels = sort_naturally(list(trial_counts)[:MAX_STATUS_ROWS])
    row_indices = {label: index for index, label in enumerate(row_labels)}
    plotted_trials = [trial for trial in trials if trial.row_label in row_indices]
    limits = {trial.row_label: trial.stable_alpha for trial in plotted_trials if trial.stable_alpha}
    has_labels = max(trial_counts.values()) <= MAX_LABELS_PER_ROW
    series = []
    if limits:
        x = np.array(list(limits.values()))
        y = np.array([row_indices[label] for label in limits])
        is_exact = all(trial.has_exact_limit for trial in plotted_trials)
        name = "largest stable α" if is_exact else "conservative bound on α"
        series.append(ChartSeries("points", x, y, name, "fit", size=26, shape="bar"))
    for status, group in _group_by_status(plotted_trials).items():
        is_labelled = has_labels and status != "diverged"
        series.append(
            ChartSeries(
                "points",
                np.array([trial.alpha for trial in group]),
                np.array([row_indices[trial.row_label] for trial in group]),
                status,
                size=13 if has_labels else 8,
                labels=[f"{trial.iterations:,}" for trial in group] if is_labelled else [],
                tooltips=[_format_tooltip(trial) for trial in group],
                **STATUS_STYLES[status],
            )
        )
    caption = "Each row is one choice of the other settings."
    if has_labels:
        caption += " Numbers count the steps."
    if len(trial_counts) > MAX_STATUS_ROWS:
        caption += f" These are the best {MAX_STATUS_ROWS} of {len(trial_counts):,} rows."
    return Chart(
        "Status by α",
        ", ".join(f"{len(group):,} {status}" for status, group in _group_by_status(trials).items()),
        Axis("α", "log"),
        Axis("", levels=row_labels),
        series,
        caption,
        height=70 + 52 * len(row_labels),
    )


def build_iterations_chart(trials: Sequence[PlottedTrial]) -> Chart | None:
    """Plot the converged trials' iterations against relative α, or return None if α is constant."""
    trials = [trial for trial in trials if trial.status == "converged" and trial.stable_alpha]
    if len({format_number(trial.relative_alpha, 3) for trial in trials}) < 2:
        return None
    trials.sort(key=lambda trial: trial.relative_alpha)
    # With more rows than colors, lines would be illegible, so trials are grouped by optimizer.
    has_lines = len({trial.row_label for trial in trials}) <= len(style.COLOR_CYCLE)
    categories = [trial.row_label if has_lines else trial.optimizer for trial in trials]
    size = 9 if len(trials) < 200 else 4
    series = []
    for category, marker_style in assign_marker_styles(categories).items():
        group = [trial for trial, name in zip(trials, categories, strict=True) if name == category]
        x, y = np.array([(trial.relative_alpha, trial.iterations) for trial in group]).T
        if has_lines:
            series.append(
                ChartSeries("line", x, y, color=marker_style["color"], size=1.2, hoverable=False)
            )
        tooltips = [_format_tooltip(trial) for trial in group]
        series.append(
            ChartSeries("points", x, y, category, size=size, tooltips=tooltips, **marker_style)
        )
    fastest = min(trials, key=lambda trial: trial.iterations)
    fraction = format_number(fastest.relative_alpha, 2)
    is_exact = all(trial.has_exact_limit for trial in trials)
    limit_name = "stable limit" if is_exact else "conservative bound"
    x_range = trials[0].relative_alpha / 1.5, 1.2 * max(trials[-1].relative_alpha, 1.0)
    return Chart(
        "Steps to converge",
        f"The fewest steps were {fastest.iterations:,}, at {fraction} of the {limit_name}.",
        Axis(f"α, as a share of the {limit_name}", "log", x_range),
        Axis("steps", "log1p"),
        series,
        "On a round bowl, batch descent takes the fewest steps at about half the stable limit. "
        "Below that it crawls, above that it overshoots, and at the limit it diverges. "
        "A narrow valley moves the best α closer to the limit."
        if is_exact
        else "Descent converges for any α below the bound, and may do so above it.",
    )


def build_cost_curves_chart(
    curves: Sequence[tuple[PlottedTrial, History]], trial_count: int
) -> Chart:
    """Overlay `curves`, which are in rank order and may be a sample of `trial_count` trials."""
    best_trial = curves[0][0]
    has_winner = best_trial.score is not None
    has_unique_colors = len(curves) <= len(style.COLOR_CYCLE)
    is_by_optimizer = not has_unique_colors and len({trial.optimizer for trial, _ in curves}) > 1
    categories = [trial.optimizer if is_by_optimizer else trial.name for trial, _ in curves]
    styles = assign_marker_styles(categories)
    series = [
        ChartSeries(
            "line",
            history.steps,
            history.costs,
            category if has_unique_colors or is_by_optimizer else "",
            styles[category]["color"],
            size=5 if has_winner and trial is best_trial else 1.6,
            dashed=trial.status == "diverged",
            tooltips=[f"{trial.name}: {trial.status}"],
        )
        for (trial, history), category in zip(curves, categories, strict=True)
    ]
    alt = f"The cost of {len(curves)} runs, by step."
    caption = "Diverged runs are dashed. Point at a curve, or tap it, to name it."
    if has_winner:
        alt += f" The winner is {best_trial.name}."
        caption = f"The winner is the thick line. {caption}"
    if len(curves) < trial_count:
        caption += " An even sample of the runs is drawn."
    cost_axis = build_cost_axis([history for _, history in curves])
    return Chart("Cost curves", alt, Axis("step", "log1p"), cost_axis, series, caption)


def _group_by_status(trials: Sequence[PlottedTrial]) -> dict[Status, list[PlottedTrial]]:
    groups = {
        status: [trial for trial in trials if trial.status == status] for status in STATUS_STYLES
    }
    return {status: group for status, group in groups.items() if group}


def _format_tooltip(trial: PlottedTrial) -> str:
    steps = format_step_count(trial.iterations)
    return f"{trial.row_label}, α = {format_number(trial.alpha, 3)}: {trial.status}, {steps}"
