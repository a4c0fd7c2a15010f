"""Constraints on settings, and the parsing of mappings into validated dataclasses."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from slopelab.errors import SlopelabError

SETTING_ALIASES = {
    **dict.fromkeys(["lr", "learning_rate"], "alpha"),
    **dict.fromkeys(["max_iterations", "max_iter", "iterations", "steps"], "stop.max_iterations"),
    **dict.fromkeys(["tol", "tolerance"], "stop.tolerance"),
}


class UnknownOptionError(SlopelabError):
    """Raised for a setting that is not declared; `key` is its dotted name."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Constraint:
    """The valid values of a setting, as a description and a predicate. `|` forms a union."""

    description: str
    is_satisfied_by: Callable[[Any], bool]
    # Returns the canonical form, so that alpha=1 and alpha=1.0 are the same run.
    normalise: Callable[[Any], Any] = lambda value: value

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.description} or {other.description}",
            lambda value: self.is_satisfied_by(value) or other.is_satisfied_by(value),
            lambda value: (self if self.is_satisfied_by(value) else other).normalise(value),
        )


def make_choice_constraint(*choices: str) -> Constraint:
    """Return a constraint that accepts one of the strings in `choices`."""
    description = choices[0] if len(choices) == 1 else f"one of {', '.join(choices)}"
    return Constraint(description, lambda value: isinstance(value, str) and value in choices)


def make_number_constraint(
    description: str, predicate: Callable[[float], bool] = math.isfinite
) -> Constraint:
    """Return a constraint that accepts real numbers, but not booleans, that pass `predicate`."""
    return Constraint(
        description,
        lambda value: (
            isinstance(value, Real) and not isinstance(value, bool) and predicate(float(value))
        ),
        float,
    )


def make_integer_constraint(minimum: int, maximum: int) -> Constraint:
    """Return a constraint that accepts integers from `minimum` to `maximum`, inclusive."""
    constraint = make_number_constraint(
        f"an integer from {minimum} to {maximum:,}",
        lambda value: minimum <= value <= maximum and value.is_integer(),
    )
    return replace(constraint, normalise=int)


def make_list_constraint(element: Constraint, description: str) -> Constraint:
    """Return a constraint that accepts sequences whose values all satisfy `element`."""
    return Constraint(
        description,
        lambda value: (
            isinstance(value, list | tuple | np.ndarray)
            and all(map(element.is_satisfied_by, value))
        ),
        lambda value: tuple(map(element.normalise, value)),
    )


def _parse_datetime(value: Any) -> datetime:
    """Parse an ISO 8601 date or time. "YYYY-MM" means the first day of the month."""
    text = str(value)
    return datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)


def _is_date(value: Any) -> bool:
    try:
        return isinstance(value, str | date) and _parse_datetime(value).tzinfo is None
    except ValueError:
        return False


def _format_iso_date(value: Any) -> str:
    return _parse_datetime(value).isoformat().removesuffix("T00:00:00")


NULL = Constraint("null", lambda value: value is None)
BOOLEAN = Constraint("true or false", lambda value: isinstance(value, bool | np.bool_), bool)
STRING = Constraint("text", lambda value: isinstance(value, str | Integral | float), str)
DATE = Constraint("a date such as 2023-06-23", _is_date, _format_iso_date)
NUMBER = make_number_constraint("a number")
POSITIVE = make_number_constraint("a number above 0", lambda value: 0 < value < math.inf)
DECAY_RATE = make_number_constraint("a number from 0 to below 1", lambda value: 0 <= value < 1)
SEED = make_integer_constraint(0, 2**32 - 1)


def declare_setting(default: Any, constraint: Constraint) -> Any:
    """Return a dataclass field that `parse_settings` validates against `constraint`."""
    return field(default=default, metadata={"constraint": constraint})


def declare_section(default: Any, parse: Callable[[Any], Any]) -> Any:
    """Return a dataclass field for nested settings, which `parse` builds from their config."""
    return field(default=default, metadata={"parse": parse})


def get_field_names(settings_class: type) -> list[str]:
    """Return the field names of a dataclass."""
    return [setting.name for setting in fields(settings_class)]


def parse_settings[T](settings_class: type[T], values: Any, prefix: str = "") -> T:
    """Build a settings dataclass from a mapping, rejecting unknown keys and invalid values.

    `prefix` is the dotted path of the section, such as "stop.", for error messages.
    """
    settings_fields = fields(settings_class)  # type: ignore[arg-type]
    declared = {setting.name: setting.metadata for setting in settings_fields if setting.metadata}
    if not isinstance(values, Mapping):
        raise SlopelabError(
            f"{prefix[:-1]} must be a mapping of settings, not {values!r}. "
            f"Choices: {_format_names(declared, prefix)}."
        )
    validated = {}
    for key, value in values.items():
        if key not in declared:
            error = make_unknown_name_error(
                "setting", f"{prefix}{key}", [prefix + name for name in declared]
            )
            raise UnknownOptionError(str(error), f"{prefix}{key}")
        constraint = declared[key].get("constraint")
        if constraint is None:
            validated[key] = declared[key]["parse"](value)
        elif constraint.is_satisfied_by(value):
            validated[key] = constraint.normalise(value)
        else:
            raise SlopelabError(f"{prefix}{key} must be {constraint.description}, not {value!r}.")
    return settings_class(**validated)


def extract_settings[T](settings_class: type[T], config: Mapping[str, Any]) -> T:
    """Build a settings dataclass from its own keys in `config`, ignoring the others."""
    return parse_settings(
        settings_class,
        {key: config[key] for key in get_field_names(settings_class) if key in config},
    )


def resolve_component[T](
    group: str, base_class: Any, registry: Mapping[str, type[T]], choice: Any
) -> T:
    """Return the component for the setting `group`, such as "optimizer".

    `choice` is a name in `registry`, a mapping of `name` and options, or an instance of
    `base_class`, which is returned unchanged.
    """
    if isinstance(choice, base_class):
        return choice
    if not isinstance(choice, str | Mapping) and hasattr(choice, "__dict__"):
        raise SlopelabError(
            f"{group} must be an instance of a subclass of slopelab.plugins.{base_class.__name__}."
        )
    options = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
    name = options.pop("name", None)
    if not isinstance(name, str) or name not in registry:
        raise make_unknown_name_error(group, str(name), registry)
    for key in options.keys() - set(get_field_names(registry[name])):
        owners = [owner for owner in registry if key in get_field_names(registry[owner])]
        if owners:
            message = f"{group}.{key} is for {group}={' or '.join(owners)}, not {name}."
            raise UnknownOptionError(message, f"{group}.{key}")
    return parse_settings(registry[name], options, f"{group}.")


def check_known_keys(keys: Iterable[str], known_keys: list[str]) -> None:
    """Raise an error for the first of `keys` that is not in `known_keys`."""
    for key in keys:
        if key not in known_keys:
            raise make_unknown_name_error("setting", key, known_keys)


def make_unknown_name_error(category: str, name: str, choices: Iterable[str]) -> SlopelabError:
    """Return an error for an unknown `name` of a `category`, which suggests the closest choice."""
    choices = list(choices)
    canonical_name = SETTING_ALIASES.get(name) if category == "setting" else None
    suggestions = [canonical_name] if canonical_name else get_close_matches(name, choices, n=1)
    hint = f" Did you mean {suggestions[0]}?" if suggestions else ""
    return SlopelabError(f"Unknown {category} {name!r}.{hint} Choices: {_format_names(choices)}.")


def _format_names(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(prefix + name for name in names) or "none"
