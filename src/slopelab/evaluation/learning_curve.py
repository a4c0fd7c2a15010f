"""The learning curve: training and validation loss against the number of training rows."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.descent.initialization import (
    make_intercept_only_theta,
    make_objective,
    select_auto_scaling,
)
from slopelab.descent.loop import minimise_objective
from slopelab.descent.settings import DescentSettings
from slopelab.evaluation.cross_validation import iter_row_losses
from slopelab.evaluation.folds import Splitter
from slopelab.features.design import Design
from slopelab.features.principal_axes import compute_principal_axes
from slopelab.features.scaling import build_standard_scaling
from slopelab.features.sufficient_statistics import compute_sufficient_statistics
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.residual import SQUARED

SIZE_COUNT = 7
MIN_SIZE_COUNT = 3
MIN_ROW_COUNT = 3
FIT_TOLERANCE = 1e-5
MAX_FEATURES = 60
# Limits on rows × features, which keep the fits to about a tenth of a second in all.
MAX_QUADRATIC_CELLS = 300_000
MAX_NONQUADRATIC_CELLS = 30_000
MAX_ROWS_RATIO = 30  # of the largest size to the smallest
MIN_NONQUADRATIC_ROWS_PER_COEFFICIENT = 4  # fewer rows are often separated
MAX_SEPARATED_LOG_LOSS = 1e-4  # only completely separated rows have a lower training loss


@dataclass(frozen=True)
class LearningCurve:
    """The mean loss over the folds, without the penalty, for each of the `row_counts`."""

    row_counts: Array
    train_losses: Array
    validation_losses: Array


def compute_learning_curve(
    splitter: Splitter, rows: Rows, design: Design, settings: DescentSettings
) -> LearningCurve | None:
    """Fit nested random subsets of each fold's training rows, and score its validation rows.

    `rows` has the transformed y, and `settings.loss` a fixed scale. Return None if the fits would
    be slow, or if too few sizes have a finite estimate in every fold.
    """
    loss, coefficient_count = settings.loss, len(design.feature_map.feature_names) + 1
    max_cells = MAX_QUADRATIC_CELLS if loss == SQUARED else MAX_NONQUADRATIC_CELLS
    is_large = coefficient_count > MAX_FEATURES or len(rows) * coefficient_count > max_cells
    if is_large or loss.is_nonsmooth:
        return None
    rows = rows.load_rows(slice(None))
    folds = [
        (splitter.get_training_rows(rows, index), validation_rows)
        for index in range(splitter.partition_count)
        if splitter.get_training_indices(index)
        for validation_rows in splitter.iter_validation_rows(rows, index)
    ]
    max_size = min((len(training_rows) for training_rows, _ in folds), default=0)
    rows_per_coefficient = 1 if loss == SQUARED else MIN_NONQUADRATIC_ROWS_PER_COEFFICIENT
    determined_size = min(rows_per_coefficient * coefficient_count + 2, max_size // 2)
    min_size = max(determined_size, max_size // MAX_ROWS_RATIO, MIN_ROW_COUNT)
    if max_size - min_size + 1 < MIN_SIZE_COUNT:
        return None
    sizes = np.unique(np.geomspace(min_size, max_size, SIZE_COUNT).round().astype(int))
    rng = np.random.default_rng(0)
    losses = []
    for training_rows, validation_rows in folds:
        order = rng.permutation(len(training_rows))
        subsets = [training_rows.take(np.sort(order[:size])) for size in sizes]
        losses.append([_score_fit(subset, validation_rows, design, settings) for subset in subsets])
    mean_losses = np.mean(losses, axis=0)
    is_defined = np.isfinite(mean_losses).all(axis=1)
    if is_defined.sum() < MIN_SIZE_COUNT:
        return None
    return LearningCurve(sizes[is_defined], *mean_losses[is_defined].T)


@np.errstate(all="ignore")
def _score_fit(
    training_rows: Rows, validation_rows: Rows, design: Design, settings: DescentSettings
) -> list[float]:
    """Fit `training_rows`, and return the mean loss on those and on `validation_rows`.

    Both are NaN if the rows are separated, since the losses then depend on where the fit stops.
    """
    statistics = compute_sufficient_statistics(design.feature_map, training_rows)
    axes = compute_principal_axes(statistics, design.axes.has_intercept)
    design = Design(design.feature_map, axes, build_standard_scaling(axes))
    design = select_auto_scaling(design, settings)
    objective = make_objective(training_rows, design, settings)
    theta = minimise_objective(objective, make_intercept_only_theta(objective), FIT_TOLERANCE)
    losses = [
        _compute_mean_loss(settings.loss, design.build_matrix(rows) @ theta, rows)
        for rows in (training_rows, validation_rows)
    ]
    is_separated = settings.loss.link == "logit" and losses[0] < MAX_SEPARATED_LOG_LOSS
    return [np.nan, np.nan] if is_separated else losses


def _compute_mean_loss(loss: LinkLoss, eta: Array, rows: Rows) -> float:
    (row_losses,) = iter_row_losses(rows, eta[None], loss)
    return float(rows.compute_weighted_sum(row_losses) / rows.sum_weights())
