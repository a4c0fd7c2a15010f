"""The `hydra.*` settings. An unsupported one raises an error instead of being ignored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf

from slopelab.errors import SlopelabError
from slopelab.settings.serialization import format_config_value

SUPPORTED_KEYS = (
    "mode",
    "run.dir",
    "sweep.dir",
    "sweep.subdir",
    "sweeper.params",
    "launcher",
    "job.name",
    "job.config.override_dirname",
)
# Set by Hydra or by the entry point config, not by the user.
DERIVED_KEYS = "runtime", "overrides", "searchpath", "job.override_dirname", "job.config_name"
# Accepted only with these values, which describe what slopelab does anyway.
FIXED_VALUES = {"job.chdir": False, "output_subdir": None}


@dataclass(frozen=True)
class HydraOptions:
    """The validated `hydra.*` settings of one composition."""

    config: DictConfig  # the whole config, since `hydra.*` values may interpolate job settings
    overridden_keys: frozenset[str]  # the supported keys that differ from Hydra's defaults

    @property
    def is_multirun(self) -> bool:
        """Whether `hydra.mode` is MULTIRUN."""
        return getattr(self.config.hydra.mode, "name", "") == "MULTIRUN"

    @property
    def launcher(self) -> str:
        """The selected option of `hydra/launcher`."""
        return self.config.hydra.runtime.choices["hydra/launcher"]

    @property
    def sweep_arguments(self) -> list[str]:
        """`hydra.sweeper.params` as `key=value` override strings."""
        sweeper: Any = OmegaConf.to_container(self.config.hydra.sweeper)
        parameters = sweeper["params"] or {}
        return [f"{key}={format_config_value(value)}" for key, value in parameters.items()]

    def resolve_option(
        self, key: str, values: Mapping[str, Any], overrides: Mapping[str, Any], job_number: int = 0
    ) -> str:
        """Return `hydra.<key>` with its interpolations resolved for one job.

        `values` is the job's composed config. `overrides` gives `hydra.job.override_dirname`, and
        `job_number` gives `hydra.job.num` and `hydra.job.id`.
        """
        config = OmegaConf.create({**values, "hydra": OmegaConf.to_container(self.config.hydra)})
        dirname_format = self.config.hydra.job.config.override_dirname
        job = config.hydra.job
        job.num = job_number
        job.id = str(job_number)
        job.override_dirname = dirname_format.item_sep.join(
            f"{name}{dirname_format.kv_sep}{format_config_value(value)}"
            for name, value in sorted(overrides.items())
            if name not in dirname_format.exclude_keys
        )
        return str(OmegaConf.select(config.hydra, key))

    def get_overridden_value(
        self, key: str, values: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> str | None:
        """Return the resolved `hydra.<key>`, or None if it has Hydra's default value."""
        return self.resolve_option(key, values, overrides) if key in self.overridden_keys else None


def read_hydra_options(config: DictConfig, defaults: DictConfig) -> HydraOptions:
    """Validate each `hydra.*` setting of `config` that differs from `defaults`."""
    values = _flatten_node(OmegaConf.to_container(config.hydra))
    default_values = _flatten_node(OmegaConf.to_container(defaults.hydra))
    overridden_keys = set()
    for key in sorted(values | default_values):
        value = values.get(key)
        if value == default_values.get(key):
            continue
        if matching_keys := [name for name in SUPPORTED_KEYS if f"{key}.".startswith(f"{name}.")]:
            overridden_keys.update(matching_keys)
        elif key.startswith("sweeper"):
            raise SlopelabError(
                f"hydra.{key} is not supported: slopelab has its own sweeper. Define a grid in "
                "hydra.sweeper.params, and set trials=N for an adaptive search."
            )
        elif not key.startswith(DERIVED_KEYS) and (key, value) not in FIXED_VALUES.items():
            supported = ", ".join(f"hydra.{name}" for name in SUPPORTED_KEYS)
            raise SlopelabError(f"hydra.{key} is not supported; remove it. Supported: {supported}.")
    return HydraOptions(config, frozenset(overridden_keys))


def _flatten_node(node: Any, prefix: str = "") -> dict[str, Any]:
    """Map the dotted key of each leaf to its value."""
    if not isinstance(node, dict):
        return {prefix.removesuffix("."): node}
    leaves: dict[str, Any] = {}
    for name, child in node.items():
        leaves |= _flatten_node(child, f"{prefix}{name}.")
    return leaves
