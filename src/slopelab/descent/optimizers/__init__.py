"""First-order update rules, one per module. `FixedStepSolver` runs them."""

from typing import Any

from slopelab.descent.optimizers.adam import Adam
from slopelab.descent.optimizers.base import Optimizer
from slopelab.descent.optimizers.batch import BatchGradientDescent
from slopelab.descent.optimizers.momentum import Momentum
from slopelab.descent.optimizers.sgd import StochasticGradientDescent
from slopelab.settings.validation import resolve_component

OPTIMIZERS: dict[str, type[Optimizer]] = {
    optimizer_class.name: optimizer_class
    for optimizer_class in (BatchGradientDescent, Momentum, Adam, StochasticGradientDescent)
}


def resolve_optimizer(choice: Any) -> Optimizer:
    """Return the Optimizer for a name, a mapping of settings or an instance."""
    return resolve_component("optimizer", Optimizer, OPTIMIZERS, choice)
