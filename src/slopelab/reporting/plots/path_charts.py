"""Charts of a regularization path: validation loss and coefficients by penalty strength."""

from collections.abc import Sequence

import numpy as np

from slopelab.evaluation.penalty_path import PenaltyPath
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries
from slopelab.reporting.text.numbers import format_number

MAX_PLOTTED_SLOPES = 40
STRENGTH_AXIS = Axis("penalty strength", "log")


def build_path_charts(path: PenaltyPath, feature_names: Sequence[str]) -> list[Chart]:
    """Return the validation curve and the coefficient paths."""
    return [_build_loss_chart(path), _build_coefficient_chart(path, feature_names)]


def _build_loss_chart(path: PenaltyPath) -> Chart:
    is_best = path.strengths == path.best_strength
    series = [
        ChartSeries("line", path.strengths, path.losses, "validation loss"),
        ChartSeries(
            "points", path.strengths[is_best], path.losses[is_best], "chosen", "fit", size=11
        ),
    ]
    caption = f"The strength that validates best is {format_number(path.best_strength, 3)}."
    loss_axis = Axis("loss", "log" if path.losses.all() else "linear")
    return Chart("Validation loss by strength", caption, STRENGTH_AXIS, loss_axis, series, caption)


def _build_coefficient_chart(path: PenaltyPath, feature_names: Sequence[str]) -> Chart:
    order = np.argsort(-np.abs(path.slopes).max(axis=0))[:MAX_PLOTTED_SLOPES]
    colors = style.COLOR_CYCLE[:-1]  # the last color is for the unnamed paths
    series = []
    for rank, j in enumerate(order):
        name, color = (feature_names[j], colors[rank]) if rank < len(colors) else ("", "muted")
        series.append(ChartSeries("line", path.strengths, path.slopes[:, j], name, color, size=1.6))
    x = np.full(2, path.best_strength)
    y = np.array([path.slopes.min(), path.slopes.max()])
    series.append(ChartSeries("line", x, y, color="foreground", dashed=True, size=1))
    caption = "The largest slopes, on standardised features. The dashed line marks the choice."
    return Chart("The slopes by strength", caption, STRENGTH_AXIS, Axis("slope"), series, caption)
