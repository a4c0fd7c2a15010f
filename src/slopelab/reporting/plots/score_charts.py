"""Charts of a sweep's scores against each swept setting, including validation curves."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import Literal, NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries, interleave_segments
from slopelab.reporting.plots.sweep_charts import PlottedTrial, assign_marker_styles, sort_naturally
from slopelab.reporting.text.numbers import format_number

MAX_CHARTS = 6
MAX_LEVELS = 30
MAX_CONNECTING_LINES = 12
MAX_ERROR_BARS = 60
LOG_AXIS_RATIO = 30  # the max/min ratio of a setting's values from which its axis is logarithmic
MIN_RELATIVE_SPAN = 0.2  # of the score axis, so that a negligible lead looks negligible
MIN_TRAIN_RATIO = 1e-3  # to the best score; an interpolating fit's training score is about 0
AXIS_PADDING = 0.12
# The settings that trade underfitting against overfitting.
COMPLEXITY_KEYS = "degree", "penalty", "penalty.strength", "dataset.formula", "dataset.x"


class _SettingLayout(NamedTuple):
    """The axis of one setting, and the trials that it shows with their coordinates."""

    axis: Axis
    trials: list[PlottedTrial]
    positions: Array
    is_numeric: bool


def build_score_charts(trials: Sequence[PlottedTrial], metric_name: str) -> list[Chart]:
    """Return the charts of the scored `trials`, given in rank order, for each varied setting.

    `metric_name` is "cost" or "loss". A setting in COMPLEXITY_KEYS gets a validation curve. If the
    trials have backtests, those are charted instead for a setting that is not.
    """
    scored_trials = [trial for trial in trials if trial.score is not None]
    backtested_trials = [
        replace(trial, score=trial.backtest_mae)
        for trial in scored_trials
        if trial.backtest_mae is not None
    ]
    if backtested_trials:  # the margins are those of the backtest
        scored_trials = [replace(trial, margin=None) for trial in scored_trials]
    keys = dict.fromkeys(key for trial in scored_trials for key in trial.settings)
    varied_keys = [key for key in keys if len({trial.format_setting(key) for trial in trials}) > 1]
    charts = []
    for key in varied_keys[:MAX_CHARTS]:
        if backtested_trials:
            charts.append(_build_score_chart(backtested_trials, key, "backtest MAE"))
        if key in COMPLEXITY_KEYS:
            charts.append(_build_score_chart(scored_trials, key, metric_name, has_training=True))
        elif not backtested_trials:
            charts.append(_build_score_chart(scored_trials, key, f"validation {metric_name}"))
    if omitted_count := len(trials) - len(scored_trials):
        note = f" Left out: {omitted_count:,} that did not converge."
        return [replace(chart, caption=chart.caption + note) for chart in charts]
    return charts


def _build_score_chart(
    all_trials: list[PlottedTrial], key: str, axis_label: str, has_training: bool = False
) -> Chart:
    setting_axis, trials, positions, is_numeric = _lay_out_setting(all_trials, key)
    score_label = f"validation {axis_label}" if has_training else axis_label
    scores = np.array([trial.score for trial in trials], float)
    train_scores = np.array(
        [trial.train_score if has_training else None for trial in trials], float
    )
    score_axis = _build_score_axis(axis_label, scores, train_scores)
    assert score_axis.range is not None

    series = _build_error_bars(trials, positions, scores, score_axis.range)
    caption = "Lower is better."
    if len(trials) > 1 and len({format_number(trial.score) for trial in trials}) == 1:
        caption = "These all have the same score."
    if series:
        caption += " A run is within noise of the winner if its bar reaches the dashed line."
    if has_training:
        caption += f" A wide gap between training and validation {axis_label} is overfitting."
        train_positions = train_scores.clip(min=score_axis.range[0])
        tooltips = [
            f"{trial.name}: training {axis_label} {format_number(trial.train_score)}"
            for trial in trials
        ]
        if is_numeric:
            series += _build_connecting_lines(trials, key, positions, train_positions)
        series.append(
            ChartSeries(
                "points",
                positions,
                train_positions,
                "training",
                "muted",
                size=9,
                shape="triangle",
                tooltips=tooltips,
            )
        )
    if is_numeric:
        series += _build_connecting_lines(trials, key, positions, scores)
    categories = _categorize_trials(trials, key, "validation" if has_training else "a run")
    series += _build_score_points(trials, categories, positions, scores, score_label)
    if len(trials) < len(all_trials):
        caption += f" These are the best {MAX_LEVELS} values."

    title = f"Training and {score_label}" if has_training else score_label
    title = f"{title[0].upper()}{title[1:]} by {key}"
    alt = f"{title}. The winner, {trials[0].name}, has {score_label} {format_number(scores[0])}."
    if is_numeric:
        return Chart(title, alt, setting_axis, score_axis, series, caption)
    transposed_series = [replace(item, x=item.y, y=item.x) for item in series]
    # Long level names fit only on the y axis.
    return Chart(title, alt, score_axis, setting_axis, transposed_series, caption)


def _lay_out_setting(trials: list[PlottedTrial], key: str) -> _SettingLayout:
    """Return a numeric axis if it can separate the values, and otherwise one of levels."""
    values = [trial.settings.get(key) for trial in trials]
    is_number = [type(value) in (int, float) for value in values]
    if all(is_number):
        positions = np.array(values, float)
        is_log = positions.max() >= LOG_AXIS_RATIO * positions[positions > 0].min(initial=np.inf)
        if not is_log or positions.min() > 0 or len(set(values)) > MAX_LEVELS:
            scale: Literal["linear", "log"] = "log" if is_log and positions.min() > 0 else "linear"
            axis = Axis(key, scale, integer=not (positions % 1).any(), padding=0.08)
            return _SettingLayout(axis, trials, positions, is_numeric=True)
    levels = list(dict.fromkeys(trial.format_setting(key) for trial in trials))[:MAX_LEVELS]
    if any(is_number):
        levels = sort_naturally(levels)
    trials = [trial for trial in trials if trial.format_setting(key) in levels]
    positions = np.array([levels.index(trial.format_setting(key)) for trial in trials], float)
    return _SettingLayout(Axis(key, levels=levels), trials, positions, all(is_number))


def _build_score_axis(label: str, scores: Array, train_scores: Array) -> Axis:
    """Return an axis that spans the scores, and at least MIN_RELATIVE_SPAN of the winner's."""
    values = np.concatenate([scores, train_scores.clip(min=MIN_TRAIN_RATIO * scores.min())])
    values = values[np.isfinite(values)]
    low, high = float(values.min()), float(values.max())
    if high > 10 * low > 0:
        factor = high**AXIS_PADDING / low**AXIS_PADDING
        return Axis(label, "log", (low / factor, high * factor))
    span = (
        max((high - low) * (1 + 2 * AXIS_PADDING), MIN_RELATIVE_SPAN * abs(float(scores[0]))) or 1.0
    )
    return Axis(label, range=((low + high - span) / 2, (low + high + span) / 2))


def _build_error_bars(
    trials: list[PlottedTrial], positions: Array, scores: Array, limits: tuple[float, float]
) -> list[ChartSeries]:
    """Return each trial's margin of error against the winner, and a line at the winner's score."""
    margins = np.array([trial.margin for trial in trials], float)
    if len(trials) > MAX_ERROR_BARS or np.isnan(margins).all():
        return []
    bar_x = interleave_segments(positions, positions)
    bar_y = interleave_segments(scores - margins, scores + margins).clip(*limits)
    line_x = np.array([positions.min(), positions.max()])
    return [
        ChartSeries(
            "line", bar_x, bar_y, "95% margin", "train", size=2, opacity=0.4, hoverable=False
        ),
        ChartSeries(
            "line", line_x, scores[[0, 0]], color="foreground", size=1, dashed=True, hoverable=False
        ),
    ]


def _build_score_points(
    trials: list[PlottedTrial], categories: list[str], x: Array, y: Array, score_label: str
) -> list[ChartSeries]:
    """Return the markers of each category, and rings around the winner and the simplest trial."""
    series = []
    styles = assign_marker_styles(categories)
    min_size = 6 if len(trials) > 200 else 9
    for index, (category, marker_style) in enumerate(styles.items()):
        mask = np.array(categories) == category
        tooltips = [
            f"{trial.name}: {score_label} {format_number(trial.score)}"
            for trial in compress(trials, mask)
        ]
        # Categories often tie, so each marker is smaller than those drawn beneath it.
        size = min_size + 4 * (len(styles) - 1 - index)
        series.append(
            ChartSeries(
                "points", x[mask], y[mask], category, size=size, tooltips=tooltips, **marker_style
            )
        )
    rings = [(0, "winner", "foreground")]
    rings += [
        (i, "simplest", "forecast") for i, trial in enumerate(trials) if i and trial.is_simplest
    ]
    return series + [
        ChartSeries(
            "points",
            x[[i]],
            y[[i]],
            name,
            color,
            size=26,
            shape="ring",
            labels=[name],
            hoverable=False,
        )
        for i, name, color in rings
    ]


def _categorize_trials(trials: list[PlottedTrial], key: str, default: str) -> list[str]:
    """Return each trial's legend entry: its optimizer, another setting, or else `default`."""
    other_keys = dict.fromkeys(name for trial in trials for name in trial.settings if name != key)
    candidates = [[trial.optimizer for trial in trials]]
    for name in other_keys:
        candidates.append([f"{name}={trial.format_setting(name)}" for trial in trials])
    for categories in candidates:
        if 1 < len(set(categories)) <= len(style.COLOR_CYCLE):
            return categories
    return [default] * len(trials)


def _build_connecting_lines(
    trials: list[PlottedTrial], key: str, x: Array, y: Array
) -> list[ChartSeries]:
    """Return lines through the trials that differ only in the setting `key`."""
    indices_by_settings = defaultdict(list)
    for index in np.argsort(x):
        indices_by_settings[trials[index].format_settings(exclude=key)].append(index)
    pairs = [pair for indices in indices_by_settings.values() for pair in pairwise(indices)]
    if not pairs or len(indices_by_settings) > MAX_CONNECTING_LINES:
        return []
    starts, ends = np.transpose(pairs)
    line_x = interleave_segments(x[starts], x[ends])
    line_y = interleave_segments(y[starts], y[ends])
    return [ChartSeries("line", line_x, line_y, color="muted", size=1, hoverable=False)]
