"""Composing the configuration of each trial from a sweep's overrides."""

from collections.abc import Iterable, Mapping
from typing import Any

from omegaconf import OmegaConf

from slopelab.config.composer import ConfigComposer
from slopelab.config.hydra_options import HydraOptions
from slopelab.config.overrides import ParameterGrid
from slopelab.config.run_config import RunConfig
from slopelab.errors import SlopelabError
from slopelab.settings.validation import UnknownOptionError


def compose_trial_config(
    composer: ConfigComposer, grid: ParameterGrid, point: Mapping[str, Any]
) -> RunConfig:
    """Compose one grid point, dropping options that apply only to another swept component.

    For example, `optimizer.beta` is dropped for `batch` in `optimizer=batch,momentum`.
    """
    try:
        return composer.compose_config(point)
    except UnknownOptionError as error:
        group = error.key.partition(".")[0]
        alternatives = (dict(point) | {group: choice} for choice in grid.axes.get(group, []))
        if error.key not in point or not any(
            _is_option_accepted(composer, alternative, error.key) for alternative in alternatives
        ):
            raise
        reduced_point = {key: value for key, value in point.items() if key != error.key}
        return compose_trial_config(composer, grid, reduced_point)


def compose_trial_configs(
    composer: ConfigComposer, grid: ParameterGrid, points: Iterable[Mapping[str, Any]]
) -> list[RunConfig]:
    """Compose and validate all `points`, so that an invalid one fails before any trial runs."""
    first_options = composer.get_hydra_options(grid.first_point)
    configs = []
    for point in points:
        options = composer.get_hydra_options(point)
        if options is not first_options and (
            _get_sweep_options(options) != _get_sweep_options(first_options)
        ):
            raise SlopelabError("These trials differ in hydra.* settings. Sweep them separately.")
        configs.append(compose_trial_config(composer, grid, point))
    return configs


def _is_option_accepted(composer: ConfigComposer, point: Mapping[str, Any], option: str) -> bool:
    """Return whether the component that `point` selects has the dotted key `option`."""
    prefix = option.partition(".")[0] + "."
    overrides = {
        key: value for key, value in point.items() if key == option or not key.startswith(prefix)
    }
    try:
        composer.compose_config(overrides)
    except SlopelabError as error:
        return not isinstance(error, UnknownOptionError) or error.key != option
    return True


def _get_sweep_options(options: HydraOptions) -> dict[str, Any]:
    """Return the hydra.* settings that all trials of a sweep must share."""
    node: Any = OmegaConf.to_container(options.config.hydra) if options.overridden_keys else {}
    return {key: node[key] for key in ("mode", "sweep", "sweeper", "launcher") if key in node}
