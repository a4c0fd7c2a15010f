"""The loss that a saved model is judged by, as data that scores predictions without training."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slopelab.data.arrays import Array
from slopelab.features.response import ResponseTransform
from slopelab.models.losses import resolve_loss
from slopelab.models.losses.base import LinkLoss
from slopelab.settings.components import is_plugin

MAX_PROBABILITY = 1 - 2**-53
MIN_POSITIVE = np.finfo(float).tiny


@dataclass(frozen=True)
class StoredLoss:
    """A built-in loss, or "absolute" for a forecaster's absolute error.

    Attributes
    ----------
    options : dict
        The loss's settings, such as a quantile.
    scale : float or None
        The fixed residual scale of a loss that needs one, as Huber's does.
    response_transform : ResponseTransform
        The link, or the transform of y, on whose scale the loss is evaluated.
    """

    name: str = "squared"
    options: dict[str, Any] = field(default_factory=dict)
    scale: float | None = None
    response_transform: ResponseTransform = ResponseTransform()

    @staticmethod
    def from_loss(loss: LinkLoss, response_transform: ResponseTransform) -> StoredLoss | None:
        """Describe `loss`, whose scale is fixed. Return None for a plug-in, which is code."""
        if is_plugin(type(loss)):
            return None
        options = {key: value for key, value in loss.to_config().items() if key != "name"}
        if loss.scale is not None:
            return StoredLoss(loss.name, {}, float(loss.scale), response_transform)
        return StoredLoss(loss.name, options, None, response_transform)

    @property
    def label(self) -> str:
        """The name of the mean loss in results, such as "log loss"."""
        return "MAE" if self.name == "absolute" else self._resolve_loss().score

    @np.errstate(all="ignore")
    def compute(self, y: Array, predictions: Array) -> Array:
        """Return the loss of each row. It is not finite where y is outside the loss's domain."""
        if self.name == "absolute":
            return np.abs(predictions - y)
        loss, transform = self._resolve_loss(), self.response_transform
        # A prediction that has rounded to the boundary of the link's domain keeps a finite loss.
        if transform.name in ("log", "logit"):
            maximum = MAX_PROBABILITY if transform.name == "logit" else None
            predictions = predictions.clip(MIN_POSITIVE, maximum)
        y = y.astype(float, copy=False)
        target = y if loss.has_nonlinear_link else transform.forward(y)
        return loss.loss(transform.link.link(predictions), target)

    def _resolve_loss(self) -> LinkLoss:
        loss = resolve_loss({"name": self.name, **self.options})
        return loss if self.scale is None else loss.with_scale(self.scale)


ABSOLUTE_ERROR = StoredLoss("absolute")
