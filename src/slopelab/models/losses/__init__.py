"""Loss functions, with the estimators that depend on the choice of loss."""

from typing import Any

from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.glm import Gamma, Logistic, Poisson
from slopelab.models.losses.huber import Huber
from slopelab.models.losses.quantile import Quantile
from slopelab.models.losses.residual import Squared
from slopelab.settings.validation import resolve_component

LOSSES: dict[str, type[LinkLoss]] = {
    loss_class.name: loss_class
    for loss_class in (Squared, Huber, Quantile, Logistic, Poisson, Gamma)
}


def resolve_loss(choice: Any) -> LinkLoss:
    """Return the LinkLoss for a name, a mapping of settings or an instance."""
    return resolve_component("loss", LinkLoss, LOSSES, choice)
