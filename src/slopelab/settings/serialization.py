"""Conversion of settings to nested mappings, dotted keys and Hydra override values."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from slopelab.settings.components import Component


def to_config(settings: Any) -> Any:
    """Convert a settings dataclass, recursively, to the mapping that reconstructs it."""
    if isinstance(settings, Component):
        return {key: to_config(value) for key, value in settings.to_config().items()}
    if is_dataclass(settings):
        return {field.name: to_config(getattr(settings, field.name)) for field in fields(settings)}
    return list(settings) if isinstance(settings, tuple) else settings


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return a mapping with dotted keys, such as `stop.cost`; `optimizer.name` is `optimizer`."""
    flat_config: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat_config |= flatten_config(value, f"{prefix}{key}.")
        elif prefix and key == "name":
            flat_config[prefix[:-1]] = value
        else:
            flat_config[f"{prefix}{key}"] = value
    return flat_config


def unflatten_config(flat_config: Mapping[str, Any]) -> dict[str, Any]:
    """Invert `flatten_config`. DVC's `exp run -S` cannot address a key that contains a dot."""
    config: dict[str, Any] = {}
    for key, value in flat_config.items():
        group, dot, option = key.partition(".")
        if dot:
            config.setdefault(group, {})[option] = value
        elif any(other_key.startswith(f"{key}.") for other_key in flat_config):
            options = value if isinstance(value, dict) else {"name": value}
            config.setdefault(key, {}).update(options)
        else:
            config[key] = value
    return config


def format_config_value(value: object) -> str:
    """Format a value in Hydra's syntax. Floats avoid exponents, so that they sort as text."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_config_value, value))}]"
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-") if abs(value) >= 1e-9 else repr(value)
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)
