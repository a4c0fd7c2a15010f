"""Sets of overrides as text that can be pasted into a command or a call."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from slopelab.settings.serialization import format_config_value, unflatten_config


def format_hints(hints: Sequence[Mapping[str, Any]], interface: Literal["cli", "python"]) -> str:
    """Return a sentence that offers each of `hints`, or "" if there are none."""
    alternatives = [format_overrides(hint, interface) for hint in hints]
    return f"Use {', or '.join(alternatives)}." if hints else ""


def format_overrides(overrides: Mapping[str, Any], interface: Literal["cli", "python"]) -> str:
    """Return `overrides` as Hydra overrides, or as keyword arguments of `slopelab.fit`."""
    if interface == "python":
        return ", ".join(f"{key}={value!r}" for key, value in unflatten_config(overrides).items())
    text = " ".join(f"{key}={format_config_value(value)}" for key, value in overrides.items())
    # Hydra keeps the options of the replaced optimizer, which the new one would reject.
    return f"{text} (without any optimizer.* option)" if "optimizer" in overrides else text
