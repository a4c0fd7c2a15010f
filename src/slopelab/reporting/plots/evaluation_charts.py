"""Charts of the models' errors on new rows."""

from itertools import cycle
from typing import Literal

import numpy as np

from slopelab.data.arrays import Array
from slopelab.evaluation.model_scores import Evaluation
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries, interleave_segments
from slopelab.reporting.text.numbers import format_number

MAX_PLOTTED_GROUPS = 20
MARKER_SHAPES: tuple[Literal["circle", "diamond", "square"], ...] = "circle", "diamond", "square"


def build_difference_chart(evaluation: Evaluation) -> Chart | None:
    """Return each later model's difference in loss from the first, with its margin of error."""
    first, *others = evaluation.scores
    tests = [scores.test for scores in others if scores.test]
    differences, margins = np.reshape([(t.difference, t.margin) for t in tests], (-1, 2)).T
    names = {scores.tested_loss_name for scores in others}
    if len(names) != 1 or not np.isfinite(margins).all():
        return None
    positions = np.arange(len(tests), dtype=float)
    interval_x = interleave_segments(differences - margins, differences + margins)
    zero_y = np.array([-0.5, len(tests) - 0.5])
    (name,) = names
    return Chart(
        f"Difference in {name} from {first.name}",
        f"Each model's {name} minus that of {first.name}, with a 95% interval.",
        Axis(f"difference in {name}", padding=0.1),
        Axis("model", levels=[scores.name for scores in others]),
        [
            ChartSeries("line", np.zeros(2), zero_y, color="muted", dashed=True, hoverable=False),
            ChartSeries(
                "line",
                interval_x,
                interleave_segments(positions, positions),
                color="foreground",
                hoverable=False,
            ),
            ChartSeries("points", differences, positions, color="foreground", size=10),
        ],
        "Left of 0 is better. A 95% interval that includes 0 is a tie.",
        height=90 + 30 * len(tests),
        legend=False,
    )


def build_time_chart(evaluation: Evaluation) -> Chart | None:
    """Return each model's error by date, or None if the rows have fewer than two dates."""
    breakdown = evaluation.by_date
    if breakdown is None:
        return None
    series = [
        ChartSeries("line", breakdown.keys, errors, scores.name, color, dashed=bool(index % 2))
        for index, (scores, errors, color) in enumerate(
            zip(evaluation.scores, breakdown.errors, cycle(style.COLOR_CYCLE))
        )
    ]
    name = evaluation.error_name
    return Chart(
        "Error over time",
        f"The {name} of each model by {breakdown.column_name}.",
        Axis(breakdown.column_name, padding=0.02),
        _make_error_axis(name, breakdown.errors),
        series,
        "Each point averages consecutive dates." if breakdown.is_binned else "",
    )


def build_group_chart(evaluation: Evaluation) -> Chart | None:
    """Return each model's error in the groups where the first model's is largest."""
    breakdown = evaluation.by_group
    if breakdown is None:
        return None
    labels = breakdown.keys[:MAX_PLOTTED_GROUPS].tolist()
    errors, name = breakdown.errors[:, :MAX_PLOTTED_GROUPS], evaluation.error_name
    series = [
        ChartSeries(
            "points",
            model_errors,
            np.arange(len(labels)),
            scores.name,
            color,
            size=10,
            shape=shape,
            opacity=0.85,
            tooltips=[
                f"{label}: {name} {format_number(error, 4)}"
                for label, error in zip(labels, model_errors.tolist(), strict=True)
            ],
        )
        for scores, model_errors, color, shape in zip(
            evaluation.scores, errors, cycle(style.COLOR_CYCLE), cycle(MARKER_SHAPES)
        )
    ]
    caption = ""
    if len(breakdown.keys) > len(labels):
        caption = f"The {len(labels)} of {len(breakdown.keys):,} with the largest error."
    return Chart(
        f"Error by {breakdown.column_name}",
        f"The {name} of each model by {breakdown.column_name}. It is largest for {labels[0]}.",
        _make_error_axis(name, errors),
        Axis(breakdown.column_name, levels=labels),
        series,
        caption,
        height=max(90 + 22 * len(labels), 200),
    )


def _make_error_axis(name: str, errors: Array) -> Axis:
    """Start at 0, so that a small difference looks small."""
    return Axis(name, range=(0.0, 1.08 * float(errors.max()) or 1.0))
