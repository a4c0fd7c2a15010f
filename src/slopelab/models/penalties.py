"""Penalties: strength × (l1_ratio·‖v‖₁ + (1 − l1_ratio)·‖v‖²/2).

v are the slopes on standardised features, so the penalty does not depend on units. The intercept
θ₀ is not penalised.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from slopelab.settings.components import Component
from slopelab.settings.validation import (
    declare_setting,
    make_choice_constraint,
    make_number_constraint,
    resolve_component,
)

STRENGTH = make_number_constraint(
    "a number from 0 up", lambda value: 0 <= value < math.inf
) | make_choice_constraint("auto")


class Penalty(Component):
    """An elastic net penalty. `strength="auto"` must be resolved before `l1` or `l2` is read."""

    strength: float | str = 0.0
    l1_ratio: float = 0.0

    @property
    def l1(self) -> float:
        """The weight of ‖v‖₁."""
        return float(self.strength) * self.l1_ratio

    @property
    def l2(self) -> float:
        """The weight of ‖v‖²/2."""
        return float(self.strength) * (1 - self.l1_ratio)


@dataclass(frozen=True)
class NoPenalty(Penalty):
    """The zero penalty."""

    name: str = "none"


@dataclass(frozen=True)
class Ridge(Penalty):
    """The L2 penalty strength × ‖v‖²/2."""

    name: str = "ridge"
    strength: float | str = declare_setting("auto", STRENGTH)


@dataclass(frozen=True)
class Lasso(Penalty):
    """The L1 penalty strength × ‖v‖₁."""

    name: str = "lasso"
    strength: float | str = declare_setting("auto", STRENGTH)
    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """A mixture of the L1 and L2 penalties, with weight `l1_ratio` on L1."""

    name: str = "elastic_net"
    strength: float | str = declare_setting("auto", STRENGTH)
    l1_ratio: float = declare_setting(
        0.5, make_number_constraint("a number from 0 to 1", lambda value: 0 <= value <= 1)
    )


NO_PENALTY = NoPenalty()
PENALTIES: dict[str, type[Penalty]] = {
    penalty_class.name: penalty_class for penalty_class in (NoPenalty, Ridge, Lasso, ElasticNet)
}


def resolve_penalty(choice: Any) -> Penalty:
    """Return the Penalty for a name, a mapping of settings, an instance or None."""
    return resolve_component("penalty", Penalty, PENALTIES, "none" if choice is None else choice)
