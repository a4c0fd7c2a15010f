"""Residuals on the scale on which a model was fitted."""

from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.rows import Rows
from slopelab.models.linear_model import LinearModel
from slopelab.models.losses.base import LinkLoss

RELATIVE_ROUNDING_ERROR = 1e-14  # a residual below this fraction of the response is set to 0


class Residuals(NamedTuple):
    """The linear predictor η and the residual of each row, which is NaN where undefined."""

    eta: Array
    values: Array


@np.errstate(all="ignore")
def compute_residuals(model: LinearModel, loss: LinkLoss, rows: Rows) -> Residuals:
    """Return Pearson residuals if `loss` has a link, or else the transformed y minus η."""
    eta = model.compute_linear_predictor(rows.x)
    transform = model.response_transform
    scale: Array | float
    if loss.has_nonlinear_link:
        observed, fitted = rows.y, transform.invert_clipped(eta)
        weights = 1.0 if rows.weights is None else rows.weights
        scale = np.sqrt(weights / loss.family.unit_variance(fitted))
    else:
        observed, fitted, scale = transform.forward(rows.y), eta, 1.0
    errors = observed - fitted
    # A plot would magnify the rounding errors of an exact fit into an apparent pattern.
    resolution = RELATIVE_ROUNDING_ERROR * np.abs(observed[np.isfinite(observed)]).max(initial=0)
    values = np.where(np.abs(errors) <= resolution, 0.0, errors * scale)
    return Residuals(eta, np.where(np.isfinite(values), values, np.nan))
