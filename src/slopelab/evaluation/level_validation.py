"""Cross-validation of a model with an eliminated category."""

from collections.abc import Iterator

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.descent.level_fit import (
    make_level_objective,
    make_level_start,
    solve_level_intercepts,
)
from slopelab.descent.loop import minimise_objective
from slopelab.descent.settings import DescentSettings
from slopelab.evaluation.baselines import fit_null_model
from slopelab.evaluation.cross_validation import FOLD_TOLERANCE, CrossValidator
from slopelab.evaluation.folds import Fold
from slopelab.features.within_design import WithinDesign, fit_within_design
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.residual import SQUARED
from slopelab.models.penalties import Penalty


class LevelCrossValidator(CrossValidator):
    """Eliminates the category in each fold. A level that a fold lacks gets the mean intercept.

    The centred coefficients of a fitted model are followed by the intercept of each level.
    """

    design: WithinDesign

    def compute_fold_losses(
        self, fold: Fold, coefficients: Array, loss: LinkLoss, *, relative: bool = False
    ) -> Array:
        """Return each model's mean loss on the fold's validation rows, with shape (n_models,)."""
        if loss != SQUARED or not self._has_levels(coefficients):
            return super().compute_fold_losses(fold, coefficients, loss, relative=relative)
        totals = np.zeros(len(coefficients))
        for block, etas in self._iter_linear_predictors(fold, coefficients, self.transformed_rows):
            totals += block.compute_weighted_sum((etas - block.y) ** 2)
        return totals / fold.validation_statistics.total_weight / 2

    def _fit_fold(self, fold: Fold, loss: LinkLoss, penalty: Penalty) -> Array:
        rows = self._splitter.get_training_rows(self.transformed_rows, fold.index)
        design = fit_within_design(self.design.term, rows)
        objective = make_level_objective(rows, design, DescentSettings(loss))
        if objective is None:  # every level is separated
            return self._make_constant_models(np.array([fit_null_model(loss, rows)]))[0]
        theta = minimise_objective(objective, make_level_start(objective), FOLD_TOLERANCE)
        slopes = objective.design.scaling.unscale_slopes(theta)
        intercept = slopes @ (fold.design.axes.mean - objective.design.axes.mean)
        return np.concatenate([[intercept], slopes, solve_level_intercepts(objective, theta)])

    def _iter_linear_predictors(
        self, fold: Fold, coefficients: Array, rows: Rows
    ) -> Iterator[tuple[Rows, Array]]:
        remaining, intercepts = np.hsplit(coefficients, [len(self.design.means.centre)])
        for block, etas in super()._iter_linear_predictors(fold, remaining, rows):
            if intercepts.size:
                etas += intercepts[:, self.design.means.get_codes(block.x)]
            yield block, etas

    def _has_levels(self, coefficients: Array) -> bool:
        return coefficients.shape[1] > len(self.design.means.centre)
