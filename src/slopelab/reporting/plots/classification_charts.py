"""Charts of a logistic model as a classifier: ROC curve, confusion matrix, decision boundary."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from contourpy import contour_generator

from slopelab.evaluation.classification import Classification, DecisionSurface
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries
from slopelab.reporting.plots.downsampling import sample_indices
from slopelab.reporting.plots.effect_charts import format_assignment
from slopelab.reporting.text.numbers import format_number

MAX_ROC_POINTS = 400
MAX_SCATTER_POINTS = 2000
CELL_HALF_WIDTH = 0.48
BOUNDARY_COLORS = "foreground", "forecast", "other", "test"


def build_classification_charts(
    model: LinearModel, classification: Classification, class_labels: Sequence[str]
) -> dict[str, Chart]:
    """Return those of the charts "roc", "confusion" and "boundary" that apply.

    `class_labels` names y = 0 and y = 1, or is empty for a numeric response.
    """
    labels = class_labels or ("0", "1")
    charts = {}
    if classification.roc_curves:
        charts["roc"] = _build_roc_chart(classification)
    charts["confusion"] = _build_confusion_chart(model, classification, labels)
    if classification.surface:
        charts["boundary"] = _build_boundary_chart(model, classification.surface, labels)
    return charts


def _build_roc_chart(classification: Classification) -> Chart:
    diagonal = np.array([0.0, 1.0])
    series = [ChartSeries("line", diagonal, diagonal, "chance", "muted", size=1, dashed=True)]
    for split, curve in classification.roc_curves.items():
        x, y = curve.false_positive_rate, curve.true_positive_rate
        # x + y is the path length, so a rare class keeps the detail of its steep segment.
        indices = np.searchsorted(x + y, np.linspace(0, 2, MAX_ROC_POINTS))
        indices = np.union1d(indices, (indices - 1).clip(0))
        name = f"{split}, AUC {format_number(curve.auc, 3)}"
        series.append(ChartSeries("line", x[indices], y[indices], name, split))
    return Chart(
        "ROC curve",
        f"ROC curve: {'; '.join(curve.name for curve in series[1:])}.",
        Axis("false positive rate"),
        Axis("true positive rate"),
        series,
        "Each point is one threshold on the probability. Nearer the top left is better.",
    )


def _build_confusion_chart(
    model: LinearModel, classification: Classification, labels: Sequence[str]
) -> Chart:
    matrix = classification.confusion_matrix
    cells, texts, descriptions = [], [], []
    for (actual, predicted), count in np.ndenumerate(matrix):
        fraction = count / (matrix[actual].sum() or 1)
        is_whole = abs(count - round(count)) < 1e-6
        count_text = f"{round(count):,}" if is_whole else format_number(count, 4)
        texts.append(f"{count_text} ({fraction:.1%})")
        descriptions.append(f"actual {labels[actual]}, predicted {labels[predicted]}: {texts[-1]}")
        cells.append(
            ChartSeries(
                "band",
                predicted + np.array([-CELL_HALF_WIDTH, CELL_HALF_WIDTH]),
                np.full(2, actual - CELL_HALF_WIDTH),
                color="train" if actual == predicted else "fit",
                upper=np.full(2, actual + CELL_HALF_WIDTH),
                opacity=0.06 + 0.4 * float(fraction),
            )
        )
    y, x = np.indices((2, 2)).reshape(2, -1)
    counts = ChartSeries(
        "points", x, y, color="foreground", size=0, labels=texts, tooltips=descriptions
    )
    rows = "test rows" if classification.confusion_split == "test" else "training rows"
    return Chart(
        "Confusion matrix",
        "; ".join(descriptions),
        Axis(f"predicted {model.target_name}", levels=labels),
        Axis(f"actual {model.target_name}", levels=labels),
        [*cells, counts],
        f"{'Weighted counts' if classification.is_weighted else 'Counts'} of the {rows} at a "
        "threshold of 0.5, with their share of each actual class.",
    )


def _build_boundary_chart(
    model: LinearModel, surface: DecisionSurface, labels: Sequence[str]
) -> Chart:
    rows = surface.sample.take(sample_indices(len(surface.sample), MAX_SCATTER_POINTS))
    x, y = (np.asarray(rows.x[j]) for j in surface.input_indices)
    size, opacity = (7, 0.9) if len(rows) < 200 else (4, 0.55)
    is_positive = rows.y > 0.5
    shapes: tuple[Literal["circle", "diamond"], ...] = "circle", "diamond"
    series = [
        ChartSeries(
            "points", x[mask], y[mask], label, color, size=size, shape=shape, opacity=opacity
        )
        for label, mask, color, shape in zip(
            (f"{model.target_name} = {label}" for label in labels),
            (~is_positive, is_positive),
            ("train", "fit"),
            shapes,
            strict=True,
        )
    ]
    caption = "The probability does not cross 0.5 in the range of the training rows."
    for (assignment, log_odds), color in zip(surface.log_odds, BOUNDARY_COLORS, strict=False):
        if contours := contour_generator(surface.x, surface.y, log_odds).lines(0):
            lines = map(np.asarray, contours)
            vertices = np.vstack([np.vstack([line, [np.nan, np.nan]]) for line in lines])
            name = format_assignment(model, assignment) or "boundary"
            series.append(ChartSeries("line", vertices[:, 0], vertices[:, 1], name, color))
            caption = "The predicted probability is 0.5 along a line. Dots are training rows."
    x_name, y_name = (model.inputs[j].name for j in surface.input_indices)
    alt = f"{model.target_name} by {x_name} and {y_name}. {caption}"
    return Chart("Decision boundary", alt, Axis(x_name), Axis(y_name), series, caption)
