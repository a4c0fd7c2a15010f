"""Calibration curves for predicted probabilities and counts."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.data.split import TrainTestSplit
from slopelab.models.linear_model import LinearModel

MAX_SAMPLE_ROWS = 200_000
MAX_BINS = 10
MIN_BIN_ROWS = 10


@dataclass(frozen=True)
class Calibration:
    """The mean prediction and the mean outcome in quantile bins of the prediction."""

    quantity: str  # what the model predicts, such as "probability"
    curves: dict[str, tuple[Array, Array]]  # for "train" and, if there are test rows, "test"


def compute_calibration(model: LinearModel | None, split: TrainTestSplit) -> Calibration | None:
    """Compute the calibration curves. Return None unless `model` has a predictive distribution."""
    if model is None or (distribution := model.uncertainty.predictive_distribution) is None:
        return None
    subsets = zip(("train", "test"), split, strict=True)
    curves = {name: _compute_curve(model, rows) for name, rows in subsets if rows}
    return Calibration("mean" if distribution.kind == "continuous" else distribution.kind, curves)


def _compute_curve(model: LinearModel, rows: Rows) -> tuple[Array, Array]:
    sample = rows.sample_evenly(MAX_SAMPLE_ROWS)
    predictions = model.predict_unmasked(sample.x)
    bin_count = min(max(len(sample) // MIN_BIN_ROWS, 1), MAX_BINS)
    # Tied predictions share a bin, so the result does not depend on the row order.
    edges = np.quantile(predictions, np.arange(1, bin_count) / bin_count)
    bins = np.unique(np.searchsorted(edges, predictions), return_inverse=True)[1]
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    bin_weights = np.bincount(bins, weights)
    return (
        np.bincount(bins, weights * predictions) / bin_weights,
        np.bincount(bins, weights * sample.y) / bin_weights,
    )
