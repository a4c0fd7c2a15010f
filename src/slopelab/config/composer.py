"""Composition of conf/ with overrides, through Hydra's compose API."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from slopelab.config.hydra_options import HydraOptions, read_hydra_options
from slopelab.config.run_config import CONFIG_KEYS, RunConfig, parse_config
from slopelab.config.search_path import ConfigSearchPath
from slopelab.errors import SlopelabError
from slopelab.settings.components import TARGET_KEY
from slopelab.settings.validation import make_unknown_name_error

ENTRY_POINT = "slopelab_entry_point"
MAX_ERROR_LENGTH = 400


class _Composition(NamedTuple):
    """Hydra's result for one selection of config group options."""

    values: dict[str, Any]
    hydra_options: HydraOptions


class ConfigComposer:
    """A composer of run configs. Create one with `open_composer`.

    Hydra is slow, so its result is cached for each selection of config group options. Value
    overrides are applied to a copy of that result.

    Attributes
    ----------
    search_path : ConfigSearchPath
        The location of the config files.
    groups : dict of str to list of str
        The options of each config group.
    """

    def __init__(self, search_path: ConfigSearchPath, hydra_overrides: Sequence[str]) -> None:
        self.search_path = search_path
        self.groups = search_path.list_group_options()
        self._hydra_overrides = list(hydra_overrides)
        self._cache: dict[str, _Composition] = {}

    def compose_config(self, overrides: Mapping[str, Any]) -> RunConfig:
        """Compose and validate a run's config. This imports the plug-ins that it names."""
        return parse_config(self.compose_values(overrides), dict(overrides), self.search_path.flags)

    def compose_values(self, overrides: Mapping[str, Any], resolve: bool = True) -> dict[str, Any]:
        """Return the unvalidated nested config, with interpolations expanded if `resolve`."""
        values = copy.deepcopy(self._get_composition(overrides).values)
        for key, value in overrides.items():
            if key not in self.groups or isinstance(value, dict):
                _set_nested_value(values, key, value)
        if resolve and "${" in str(values):
            with translate_config_errors():
                HydraConfig.instance().set_config(self.get_hydra_options(overrides).config)
                return OmegaConf.to_container(OmegaConf.create(values), resolve=True)  # type: ignore[return-value]
        return values

    def get_hydra_options(self, overrides: Mapping[str, Any]) -> HydraOptions:
        """Return the `hydra.*` settings for the group options that `overrides` selects."""
        return self._get_composition(overrides).hydra_options

    def get_group_overrides(self, overrides: Mapping[str, Any]) -> list[str]:
        """Return the override strings that were passed to Hydra to compose `overrides`."""
        hydra_node = self.get_hydra_options(overrides).config.hydra
        return [*hydra_node.overrides.hydra, *hydra_node.overrides.task]

    def _get_composition(self, overrides: Mapping[str, Any]) -> _Composition:
        selection = {}
        for group in self.groups:
            if group not in overrides:
                continue
            value = overrides[group]
            if not isinstance(value, dict):
                selection[group] = value
            elif "name" in value:
                selection[group] = value["name"]
        cache_key = str(selection)
        if cache_key not in self._cache:
            with translate_config_errors():
                self._cache[cache_key] = self._compose(selection)
        return self._cache[cache_key]

    def _compose(self, selection: dict[str, Any]) -> _Composition:
        """Compose with the option that `selection` gives for each config group."""
        arguments = {
            group: f"{group}={self._format_option(group, option)}"
            for group, option in selection.items()
        }
        config = self._call_hydra(arguments)

        # Hydra nests a preset under its group's name unless it declares `# @package _global_`.
        nested_groups = [
            str(key) for key in config if key in self.groups and key not in CONFIG_KEYS
        ]
        if nested_groups:
            for group in nested_groups:
                option = selection.get(group) or config.hydra.runtime.choices[group]
                arguments[f"{group}@"] = f"+{group}@_global_={self._format_option(group, option)}"
                arguments[group] = f"{group}=[]"
            config = self._call_hydra(arguments)
        values = _extract_job_values(config)

        # A preset may select an option with a string value, as params.yaml does: `dataset: toy`.
        string_groups = [group for group in self.groups if isinstance(values.get(group), str)]
        if string_groups:
            for group in string_groups:
                if group not in selection:
                    arguments[group] = f"{group}={self._format_option(group, values[group])}"
            config = self._call_hydra(arguments)
            without_preset = self._call_hydra({group: arguments[group] for group in string_groups})
            group_values = _extract_job_values(without_preset)
            values = _extract_job_values(config)
            values |= {group: group_values[group] for group in string_groups}
        return _Composition(values, read_hydra_options(config, self._hydra_defaults))

    def _call_hydra(self, arguments: dict[str, str]) -> DictConfig:
        """Compose with one override string per group.

        Hydra requires a `+` prefix for a group that the defaults list lacks. It is added here, so
        that users may omit it.
        """
        try:
            overrides = [*arguments.values(), *self._hydra_overrides]
            return compose(ENTRY_POINT, overrides, return_hydra_config=True)
        except HydraException:
            base_config = compose(ENTRY_POINT, self._hydra_overrides, return_hydra_config=True)
            default_groups = base_config.hydra.runtime.choices
            for group, argument in arguments.items():
                if group not in default_groups and not argument.startswith(("+", "~")):
                    return self._call_hydra(arguments | {group: f"+{argument}"})
            raise

    @cached_property
    def _hydra_defaults(self) -> DictConfig:
        return compose(return_hydra_config=True)

    def _format_option(self, group: str, option: Any) -> str:
        """Validate an option of `group`, or a list of presets, and quote it for Hydra."""
        if group not in CONFIG_KEYS and (option is None or isinstance(option, list)):
            return f"[{','.join(self._format_option(group, name) for name in option or [])}]"
        if option not in self.groups[group]:
            if group == "dataset" and "." in str(option):
                raise SlopelabError(f"To fit a file, pass only its path: slopelab run {option}")
            raise make_unknown_name_error(group, str(option), self.groups[group])
        return f"'{option}'"


@contextmanager
def open_composer(
    search_path: ConfigSearchPath, hydra_overrides: Sequence[str] = ()
) -> Iterator[ConfigComposer]:
    """Initialise Hydra and yield a composer.

    `hydra_overrides` are overrides of `hydra.*` settings, which are passed to Hydra unchanged.
    """
    _register_entry_point(search_path)
    # This directory has no configs. `initialize` would scan all loaded modules for its caller.
    with initialize_config_dir(str(Path(__file__).parent), "slopelab", version_base="1.3"):
        for override in hydra_overrides:
            key, _, value = override.lstrip("+").partition("=")
            _validate_hydra_override(key, value, search_path)
        yield ConfigComposer(search_path, hydra_overrides)


@contextmanager
def translate_config_errors() -> Iterator[None]:
    """Convert Hydra, OmegaConf and YAML exceptions to `SlopelabError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = " ".join(str(error).partition("Config search path")[0].split())
        raise SlopelabError(
            f"The configuration cannot be read: {cause[:MAX_ERROR_LENGTH]}"
        ) from None


def _register_entry_point(search_path: ConfigSearchPath) -> None:
    """Store a primary config that only sets the search path and includes the named config."""
    name = search_path.name.removesuffix(".yaml")
    directories = search_path.directories
    if not any((directory / f"{name}.yaml").is_file() for directory in directories):
        names = {path.stem for directory in directories for path in directory.glob("*.yaml")}
        raise make_unknown_name_error("config name", name, sorted(names))
    node = {
        "defaults": [f"{name}@_global_", "_self_"],
        "hydra": {"searchpath": [f"file://{directory}" for directory in directories]},
    }
    ConfigStore.instance().store(name=ENTRY_POINT, node=node)


def _validate_hydra_override(key: str, value: str, search_path: ConfigSearchPath) -> None:
    if key.startswith("hydra.searchpath"):
        raise SlopelabError("hydra.searchpath is not supported. Use --config-dir instead.")
    if key == "hydra/sweeper" and value != "basic":
        raise SlopelabError(
            f"hydra/sweeper={value} is not supported: slopelab has its own sweeper. For an "
            "adaptive search, set trials=N."
        )
    if key == "hydra/launcher":
        launchers = GlobalHydra.instance().config_loader().get_group_options(key)
        for directory in search_path.directories:
            launchers += [path.stem for path in directory.glob(f"{key}/*.yaml")]
        if value not in launchers:
            raise SlopelabError(
                f"No launcher {value!r} is installed, only {', '.join(launchers)}. For joblib or "
                "ray, install slopelab with that extra, as in: pip install '.[joblib]'. Ray needs "
                "Python 3.14."
            )


def _extract_job_values(config: DictConfig) -> dict[str, Any]:
    """Return `config` as built-in containers, without the `hydra` node."""
    keys = [str(key) for key in config if key != "hydra"]
    return OmegaConf.to_container(OmegaConf.masked_copy(config, keys))  # type: ignore[return-value]


def _set_nested_value(config: dict[str, Any], dotted_key: str, value: Any) -> None:
    """Set `dotted_key` in place. A dict `value` is merged into an existing dict."""
    *parent_keys, leaf_key = dotted_key.split(".")
    node = config
    for parent_key in parent_keys:
        node = node.setdefault(parent_key, {})
        if not isinstance(node, dict):
            raise SlopelabError(f"Unknown setting {dotted_key!r}: {parent_key} is a single value.")
    if isinstance(value, dict) and isinstance(node.get(leaf_key), dict):
        value = node[leaf_key] | value
    if leaf_key == TARGET_KEY and TARGET_KEY not in node:
        node.clear()  # these options belong to the built-in component that the plug-in replaces
    node[leaf_key] = value
