"""Point predictions of many groups' models in one pass over the rows."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from slopelab.data.arrays import Array, Columns, take_rows
from slopelab.data.blocks import iter_block_slices
from slopelab.models.linear_model import LinearModel

MAX_FEATURES = 30  # beyond this, a matrix product for each model is faster


class StackedModels:
    """The coefficients of those `models` that differ from the first only in their values.

    Attributes
    ----------
    is_stacked : ndarray of shape (n_models,)
        A mask of these models. It excludes any for which some rows are inestimable.
    """

    def __init__(self, models: Sequence[LinearModel]) -> None:
        self._feature_map = models[0].feature_map
        self._response_transform = models[0].response_transform
        self.is_stacked = np.array([self._is_stackable(model) for model in models])
        stacked = list(compress(models, self.is_stacked))
        self._stack_indices = np.cumsum(self.is_stacked) - 1
        self._intercepts = np.array([model.scaled_coefficients[0] for model in stacked])
        self._slopes = np.array([model.slopes for model in stacked])
        self._shifts = np.array([model.scaling.shift for model in stacked])

    @np.errstate(over="ignore", invalid="ignore")
    def predict(self, x: Columns, model_indices: Array) -> Array:
        """Return `LinearModel.predict` of each row of `x`, by the stacked model at its index."""
        eta = np.empty(len(model_indices))
        for block_slice in iter_block_slices(len(eta), len(self._feature_map.feature_names)):
            block = take_rows(x, block_slice)
            indices = self._stack_indices[model_indices[block_slice]]
            centred = self._feature_map.transform(block).T - self._shifts[indices]
            eta[block_slice] = np.vecdot(centred, self._slopes[indices])
            eta[block_slice] += self._feature_map.compute_offset(block)
            eta[block_slice] += self._intercepts[indices]
        # A NaN in η is the result of inf − inf.
        return np.where(np.isnan(eta), np.inf, self._response_transform.inverse(eta))

    def _is_stackable(self, model: LinearModel) -> bool:
        return (
            0 < len(model.feature_map.feature_names) <= MAX_FEATURES
            and not (model.uncertainty.null_space or model.level_block)
            and model.response_transform == self._response_transform
            and model.feature_map == self._feature_map
        )
