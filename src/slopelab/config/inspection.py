"""Hydra's `--cfg`, `--info` and `--shell-completion`, which inspect a config without running it."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from slopelab.config.composer import (
    ENTRY_POINT,
    ConfigComposer,
    open_composer,
    translate_config_errors,
)
from slopelab.config.run_config import format_overrides
from slopelab.config.search_path import ConfigSearchPath
from slopelab.errors import SlopelabError

COMPLETION_ARGUMENT_PATTERN = re.compile("(install|uninstall|query)=(bash|zsh|fish)")


def format_config_yaml(
    composer: ConfigComposer,
    overrides: Mapping[str, Any],
    section: str,
    package: str | None,
    resolve: bool,
) -> str:
    """Return the output of `--cfg`.

    `section` is "job", "hydra" or "all". `package` is the dotted key of the node to show, and
    `resolve` expands interpolations.
    """
    composer.compose_config(overrides)  # raises an error if this config could not run
    hydra_node = OmegaConf.to_container(composer.get_hydra_options(overrides).config.hydra)
    job_values = composer.compose_values(overrides, resolve and section == "job")
    config = OmegaConf.create({"hydra": hydra_node} | job_values)
    with translate_config_errors():
        node: Any = OmegaConf.to_container(config, resolve=resolve and section != "job")
    if section == "hydra":
        node = {"hydra": node["hydra"]}
    elif section == "job":
        del node["hydra"]
    if package not in (None, "_global_"):
        for key in package.split("."):
            if not isinstance(node, dict) or key not in node:
                raise SlopelabError(f"The configuration has no package {package}. Check the name.")
            node = node[key]
    return OmegaConf.to_yaml(node) if isinstance(node, dict | list) else f"{node}\n"


def print_hydra_info(composer: ConfigComposer, overrides: Mapping[str, Any], topic: str) -> None:
    """Print the output of `--info TOPIC`."""
    value_overrides = {key: value for key, value in overrides.items() if key not in composer.groups}
    arguments = composer.get_group_overrides(overrides)
    arguments += [f"++{argument}" for argument in format_overrides(value_overrides)]
    with translate_config_errors():
        _get_hydra().show_info(topic, ENTRY_POINT, arguments)


def run_shell_completion(
    search_path: ConfigSearchPath, arguments: Sequence[str], commands: Sequence[str]
) -> None:
    """Print Hydra's completion script, or answer that script's `query=SHELL` for $COMP_LINE."""
    if len(arguments) != 1 or not COMPLETION_ARGUMENT_PATTERN.fullmatch(arguments[0]):
        raise SlopelabError("--shell-completion expects install=bash, install=zsh or install=fish.")
    with open_composer(search_path) as composer:
        if not arguments[0].startswith("query"):
            _get_hydra().shell_completion(ENTRY_POINT, list(arguments))
            return
        _, *tokens, prefix = os.environ.get("COMP_LINE", "slopelab ").split(" ")
        if not tokens:
            candidates = commands
        elif tokens[0] == "run":
            candidates = _list_override_completions(composer, tokens, prefix)
        else:
            candidates = []
        print("\n".join(candidate for candidate in candidates if candidate.startswith(prefix)))


def _list_override_completions(
    composer: ConfigComposer, tokens: Sequence[str], prefix: str
) -> list[str]:
    """Return a group's options after `=`, or else the keys of the config that `tokens` select."""
    key, equals_sign, _ = prefix.partition("=")
    if equals_sign:
        return [f"{key}={option}" for option in composer.groups.get(key.lstrip("+"), ())]
    selection = {}
    for token in tokens:
        group, _, option = token.lstrip("+").partition("=")
        if option in composer.groups.get(group, ()):
            selection[group] = option
    values = composer.compose_values(selection, resolve=False)
    parent_key, dot, _ = key.partition(".")
    if not dot:
        return [f"{name}=" for name in sorted({*values, *composer.groups})]
    if isinstance(values.get(parent_key), dict):
        return [f"{parent_key}.{name}=" for name in values[parent_key]]
    return []


def _get_hydra() -> Any:
    """Return the compose API's instance, since Hydra 1.3's `hydra.main` fails on Python 3.14."""
    return GlobalHydra.instance().hydra
