"""The settings of a descent, their defaults and their valid values."""

from dataclasses import dataclass

from slopelab.data.batch import SharedByBatch
from slopelab.data.memory import check_memory_for_rows
from slopelab.descent.optimizers import resolve_optimizer
from slopelab.descent.optimizers.base import Optimizer
from slopelab.descent.optimizers.batch import BatchGradientDescent
from slopelab.descent.stopping import StopRules
from slopelab.errors import SlopelabError
from slopelab.models.losses import resolve_loss
from slopelab.models.losses.base import LINKS, LinkLoss
from slopelab.models.losses.residual import SQUARED
from slopelab.models.penalties import NO_PENALTY, Penalty, resolve_penalty
from slopelab.settings.validation import (
    NUMBER,
    POSITIVE,
    SEED,
    declare_section,
    declare_setting,
    make_choice_constraint,
    make_list_constraint,
    parse_settings,
)


@dataclass(frozen=True)
class DescentSettings(SharedByBatch):
    """The loss, penalty, optimizer, learning rate, initial θ and stopping rules."""

    loss: LinkLoss = declare_section(SQUARED, resolve_loss)
    penalty: Penalty = declare_section(NO_PENALTY, resolve_penalty)
    optimizer: Optimizer = declare_section(BatchGradientDescent(), resolve_optimizer)
    alpha: float | str = declare_setting("auto", POSITIVE | make_choice_constraint("auto"))
    init: str | tuple[float, ...] = declare_setting(
        "zeros",
        make_choice_constraint("zeros", "ones", "random")
        | make_list_constraint(NUMBER, "a list of numbers"),
    )
    seed: int = declare_setting(0, SEED)
    stop: StopRules = declare_section(
        StopRules(), lambda values: parse_settings(StopRules, values, "stop.")
    )

    def __post_init__(self) -> None:
        if self.loss.link not in LINKS:
            raise SlopelabError(
                f"loss={self.loss.name} has link={self.loss.link!r}, which has no known inverse. "
                f"Set its link to one of: {', '.join(LINKS)}."
            )
        if self.loss.is_nonsmooth and not self.is_automatic:
            raise SlopelabError(
                f"loss={self.loss.name} is not differentiable and requires alpha=auto and "
                f"optimizer=batch; got alpha={self.alpha} and optimizer={self.optimizer.name}."
            )

    def check_memory(self, row_count: int, coefficient_count: int) -> None:
        """Raise InsufficientResourcesError if the descent's per-row arrays exceed free memory."""
        if self.loss != SQUARED:
            column_count = coefficient_count if self.loss.is_nonsmooth else 0
            check_memory_for_rows(row_count, column_count, f"loss={self.loss.name}")
        if self.optimizer.name == "sgd":
            check_memory_for_rows(
                row_count, coefficient_count, "optimizer=sgd", extra_column_count=2
            )

    @property
    def is_automatic(self) -> bool:
        """Whether alpha=auto and optimizer=batch, so that a Newton solver may be selected."""
        return self.alpha == "auto" and type(self.optimizer) is BatchGradientDescent
