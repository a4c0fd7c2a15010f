"""The validated configuration of one run, and its form as command-line overrides."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slopelab.config.plugins import instantiate_plugin
from slopelab.data.dataset import DatasetMetadata
from slopelab.datasets import resolve_source
from slopelab.datasets.base import Source
from slopelab.experiment.settings import SETTING_KEYS, ExperimentSettings
from slopelab.settings.components import TARGET_KEY, is_plugin
from slopelab.settings.serialization import format_config_value
from slopelab.settings.validation import (
    BOOLEAN,
    NULL,
    check_known_keys,
    declare_setting,
    extract_settings,
    get_field_names,
    make_choice_constraint,
    make_integer_constraint,
)
from slopelab.storage.documents import compute_fingerprint
from slopelab.storage.project import compute_code_hash

MAX_TRIALS = 10_000  # per sweep
# Strings that Hydra parses unchanged without quotes: dates, and identifiers other than keywords.
UNQUOTED_VALUE_PATTERN = re.compile(
    r"(?i)\d{4}-\d\d-\d\d|(?!(null|true|false|inf|nan)$)[a-z_/][a-z0-9_./-]*"
)


@dataclass(frozen=True)
class OutputSettings:
    """The settings that do not affect a fitted model."""

    tracking: str = declare_setting("mlflow", make_choice_constraint("mlflow", "none"))
    report: bool = declare_setting(True, BOOLEAN)
    trials: int | None = declare_setting(None, make_integer_constraint(1, MAX_TRIALS) | NULL)

    @property
    def is_tracked(self) -> bool:
        """Whether the run is logged to MLflow."""
        return self.tracking == "mlflow"


@dataclass(frozen=True)
class RunConfig:
    """A run's data source and settings, with the overrides that produced them."""

    source: Source
    settings: ExperimentSettings
    output: OutputSettings
    overrides: dict[str, Any]  # relative to conf/, by dotted key
    flags: tuple[str, ...] = ()  # command-line flags, such as --config-name

    def list_plugins(self) -> list[type]:
        """Return the classes of the components that are plug-ins."""
        descent = self.settings.descent
        components = self.source, self.settings.features.encoding, descent.loss, descent.optimizer
        return [type(component) for component in components if is_plugin(type(component))]


CONFIG_KEYS = ["dataset", *SETTING_KEYS, *get_field_names(OutputSettings)]


def parse_config(
    values: Mapping[str, Any], overrides: dict[str, Any], flags: tuple[str, ...] = ()
) -> RunConfig:
    """Validate a composed config and instantiate its components, including plug-ins."""
    check_known_keys(values, [*CONFIG_KEYS, "preset"])
    instantiated = dict(values)
    for key, value in values.items():
        if isinstance(value, dict) and TARGET_KEY in value:
            instantiated[key] = instantiate_plugin(key, value)
    source = resolve_source(instantiated.get("dataset"))
    output = extract_settings(OutputSettings, instantiated)
    return RunConfig(source, ExperimentSettings.parse(instantiated), output, overrides, flags)


def compute_run_identity(metadata: DatasetMetadata, settings: Mapping[str, Any]) -> str:
    """Hash a run's dataset metadata, its resolved settings and slopelab's source code."""
    return compute_fingerprint(metadata, settings, compute_code_hash())


def drop_output_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return only the overrides that affect numerical results."""
    output_keys = get_field_names(OutputSettings)
    return {key: value for key, value in overrides.items() if key not in output_keys}


def get_single_run_overrides(config: RunConfig) -> dict[str, Any]:
    """Return the overrides that repeat `config` as a single run.

    They include `trials=null` if a preset or a config file would otherwise start a search.
    """
    overrides = drop_output_overrides(config.overrides)
    has_preset = any(key.partition(".")[0] not in CONFIG_KEYS for key in overrides)
    if config.output.trials and (has_preset or "trials" not in config.overrides):
        overrides["trials"] = None
    return overrides


def format_reproduction_command(config: RunConfig, metadata: DatasetMetadata) -> str:
    """Return the `slopelab run` command that repeats the run on the data that it used."""
    overrides = get_single_run_overrides(config)
    if metadata.is_simulated_fallback:
        overrides = {key: value for key, value in overrides.items() if "dataset" not in key}
        overrides["dataset"] = metadata.name
    return shlex.join(["slopelab", "run", *config.flags, *format_overrides(overrides)])


def format_overrides(overrides: Mapping[str, Any]) -> list[str]:
    """Return `key=value` arguments that Hydra parses back to `overrides`."""
    return [f"{key}={format_override_value(value)}" for key, value in overrides.items()]


def format_override_value(value: Any) -> str:
    """Serialise a value in Hydra's override grammar."""
    if isinstance(value, list | tuple):
        return f"[{','.join(format_override_value(element) for element in value)}]"
    if isinstance(value, dict):
        entries = (f"{key}:{format_override_value(child)}" for key, child in value.items())
        return "{" + ",".join(entries) + "}"
    if isinstance(value, str) and not UNQUOTED_VALUE_PATTERN.fullmatch(value):
        # Hydra treats backslashes as escapes only before a quote, including the closing one.
        escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", value).replace('"', r"\"")
        return f'"{escaped}"'
    return format_config_value(value)


def escape_interpolation(value: Any) -> Any:
    """Escape `${` in a string or a list of strings, so that OmegaConf reads it literally."""
    if isinstance(value, list):
        return [escape_interpolation(element) for element in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
