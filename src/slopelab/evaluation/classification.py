"""ROC curves, the confusion matrix and the decision surface of a logistic model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.data.split import TrainTestSplit
from slopelab.evaluation.metrics import MAX_AUC_ROWS
from slopelab.features.response import ResponseTransform
from slopelab.inference.effect_curves import (
    build_inputs,
    count_combinations,
    find_reference_row,
    find_term_inputs,
    predict_where_defined,
    sample_training_rows,
)
from slopelab.models.linear_model import LinearModel

SURFACE_GRID_SIZE = 60
MAX_SURFACES = 4


@dataclass(frozen=True)
class RocCurve:
    """The rates at each distinct threshold, from (0, 0) to (1, 1), and the area under them."""

    false_positive_rate: Array
    true_positive_rate: Array
    auc: float


@dataclass(frozen=True)
class DecisionSurface:
    """The log-odds on a grid of two numeric inputs, whose zero contour is the decision boundary.

    `log_odds` pairs an assignment of the other inputs with an array of shape (len(y), len(x)).
    """

    input_indices: tuple[int, int]
    x: Array
    y: Array
    log_odds: list[tuple[dict[int, Any], Array]]
    sample: Rows


@dataclass(frozen=True)
class Classification:
    """The performance of a logistic model as a classifier.

    Attributes
    ----------
    roc_curves : dict
        The curve of each of "train" and "test" that contains both classes.
    confusion_matrix : ndarray of shape (2, 2)
        Weighted counts by actual (row) and predicted (column) class, at a threshold of 0.5.
    confusion_split : {"train", "test"}
        The rows that `confusion_matrix` counts: the test rows if there are any.
    surface : DecisionSurface or None
        None unless the terms use exactly two numeric inputs.
    """

    roc_curves: dict[str, RocCurve]
    confusion_matrix: Array
    confusion_split: str
    is_weighted: bool
    surface: DecisionSurface | None


def evaluate_classifier(model: LinearModel, split: TrainTestSplit) -> Classification | None:
    """Evaluate `model` as a classifier. Return None unless it has a logit link."""
    if model.response_transform.name != "logit":
        return None
    subsets = {name: rows for name, rows in zip(("train", "test"), split, strict=True) if rows}
    curves = {name: compute_roc_curve(model, rows) for name, rows in subsets.items()}
    confusion_split = "test" if split.test else "train"
    return Classification(
        {name: curve for name, curve in curves.items() if curve},
        compute_confusion_matrix(model, subsets[confusion_split]),
        confusion_split,
        split.train.weights is not None,
        compute_decision_surface(model, split.train),
    )


def compute_roc_curve(model: LinearModel, rows: Rows) -> RocCurve | None:
    """Compute the weighted ROC curve. Return None if `rows` lacks either class."""
    sample = rows.sample_evenly(MAX_AUC_ROWS)
    ranks = np.unique(-model.compute_linear_predictor(sample.x), return_inverse=True)[1]
    negatives, positives = (
        np.append(0, np.bincount(ranks, weights).cumsum()) for weights in _get_class_weights(sample)
    )
    if not (negatives[-1] and positives[-1]):
        return None
    x, y = negatives / negatives[-1], positives / positives[-1]
    return RocCurve(x, y, float(np.trapezoid(y, x)))


def compute_confusion_matrix(model: LinearModel, rows: Rows) -> Array:
    """Return the weighted counts of all `rows`, indexed by actual and then predicted class."""
    matrix = np.zeros((2, 2))
    for block in rows.iter_blocks(len(model.inputs) + 1):
        is_positive = model.compute_linear_predictor(block.x) > 0
        matrix += [np.bincount(is_positive, weights, 2) for weights in _get_class_weights(block)]
    return matrix


def compute_decision_surface(model: LinearModel, train: Rows) -> DecisionSurface | None:
    """Compute the log-odds over two numeric inputs, for the most frequent levels of the others."""
    input_indices = find_term_inputs([*model.feature_map.terms, *model.feature_map.offset_terms])
    categorical = [j for j in input_indices if model.inputs[j].levels]
    numeric = [j for j in input_indices if j not in categorical]
    if len(numeric) != 2 or any(model.inputs[j].encoding for j in numeric):
        return None
    sample = sample_training_rows(model, train)
    reference = find_reference_row(model, sample)
    ranges = (model.input_ranges[j].to_array(False) for j in numeric)
    x, y = (np.linspace(low, high, SURFACE_GRID_SIZE) for low, high in ranges)
    if x[0] == x[-1] or y[0] == y[-1]:
        return None
    mesh = {j: values.ravel() for j, values in zip(numeric, np.meshgrid(x, y), strict=True)}
    combinations: list[list[Any]] = [[]]
    if categorical:
        columns = [np.asarray(sample.x[j]) for j in categorical]
        combinations = sorted(count_combinations(columns)[0][:MAX_SURFACES].tolist())
    log_odds_model = replace(model, response_transform=ResponseTransform())
    log_odds = []
    for codes in combinations:
        assignment = dict(zip(categorical, codes, strict=True))
        inputs = build_inputs(reference, mesh | assignment, SURFACE_GRID_SIZE**2)
        eta = predict_where_defined(log_odds_model, inputs)
        log_odds.append((assignment, eta.reshape(len(y), len(x))))
    return DecisionSurface((numeric[0], numeric[1]), x, y, log_odds, sample)


def _get_class_weights(rows: Rows) -> tuple[Array, Array]:
    """Return each row's weight as a negative and as a positive. A proportion counts as both."""
    weights = 1.0 if rows.weights is None else rows.weights
    return weights * (1.0 - rows.y), weights * rows.y.astype(float)
