"""The `configure` stage, which composes conf/ with each entry of params.yaml.

It writes one plan for each later stage, with only the settings that the stage depends on. DVC's
hashes of the plans then determine which stages rerun.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from slopelab.config.composer import ConfigComposer, open_composer
from slopelab.config.overrides import parse_grid
from slopelab.config.run_config import RunConfig
from slopelab.config.search_path import ConfigSearchPath
from slopelab.errors import SlopelabError
from slopelab.pipeline.plans import StagePaths, StagePlan
from slopelab.pipeline.watch import hash_file, update_watch_list
from slopelab.settings.components import find_source_files
from slopelab.settings.serialization import flatten_config, to_config
from slopelab.storage import documents

ENTRY_NAME_PATTERN = re.compile(r"\w[\w-]*")


def run_configure_stage(root: Path) -> None:
    """Validate all entries of params.yaml, then write their plans and the watch list."""
    configs = {}
    with open_composer(ConfigSearchPath(root)) as composer:
        for name, entry in read_entries(root).items():
            try:
                configs[name] = _compose_entry(composer, name, entry)
            except SlopelabError as error:
                raise SlopelabError(f"params.yaml, experiment {name}: {error}") from None
    dependencies = [
        path for config in configs.values() for path in _iter_dependencies(root, config)
    ]
    update_watch_list(root, dependencies)
    for name, config in configs.items():
        for stage, plan in _build_plans(root, config).items():
            documents.save_document(StagePaths(root, name).get_plan_path(stage), plan)


def read_entries(root: Path) -> dict[Any, Any]:
    """Return the unvalidated `experiments` mapping of params.yaml."""
    try:
        params = YAML(typ="safe", pure=True).load(root / "params.yaml")  # YAML 1.2, as in DVC
    except YAMLError as error:
        raise SlopelabError(f"params.yaml cannot be read: {' '.join(str(error).split())}") from None
    entries = params.get("experiments") if isinstance(params, dict) else None
    if not isinstance(entries, dict):
        raise SlopelabError("params.yaml needs `experiments:`, with entries such as `aapl: {}`.")
    return entries


def get_entry_overrides(composer: ConfigComposer, entry: dict[str, Any]) -> dict[str, Any]:
    """Return an entry's overrides by dotted key, with any that `hydra.sweeper.params` fixes."""
    overrides = {str(key).lstrip("+"): value for key, value in flatten_config(entry).items()}
    if hydra_keys := [key for key in overrides if key.startswith("hydra")]:
        raise SlopelabError(
            f"{hydra_keys[0]} has no meaning under DVC, which sets the output paths. Remove it."
        )
    grid = parse_grid(composer.get_hydra_options(overrides).sweep_arguments, composer.groups)
    if swept_keys := [key for key in grid.swept_keys if key not in overrides]:
        raise SlopelabError(
            f"The config sweeps over {swept_keys[0]}, but an entry is one run. Set one value."
        )
    return grid.first_point | overrides


def _compose_entry(composer: ConfigComposer, name: Any, entry: Any) -> RunConfig:
    if not (isinstance(name, str) and ENTRY_NAME_PATTERN.fullmatch(name)):
        raise SlopelabError("The name must be a string of letters, digits, _ and -.")
    if not isinstance(entry, dict):
        raise SlopelabError(
            f"Expected a mapping of settings, such as {{dataset: aapl, alpha: 0.1}}; got {entry!r}."
        )
    config = composer.compose_config(get_entry_overrides(composer, entry))
    if config.output.trials:
        raise SlopelabError("trials is for `slopelab run -m`; an entry is one run. Remove it.")
    return config


def _iter_dependencies(root: Path, config: RunConfig) -> Iterator[Path]:
    """Yield the data files and plug-in modules that `config` reads."""
    yield from config.source.local_files()
    for plugin_class in config.list_plugins():
        for path in find_source_files(plugin_class).values():
            yield path.relative_to(root) if path.is_relative_to(root) else path


def _build_plans(root: Path, config: RunConfig) -> dict[str, StagePlan]:
    settings = config.settings
    file_hashes = {path.as_posix(): hash_file(root, path) for path in config.source.local_files()}
    train_settings = to_config(settings.descent) | to_config(settings.inference)
    if settings.forecast.horizon:  # `train` then saves the forecaster
        forecast = settings.forecast
        train_settings |= {"horizon": forecast.horizon, "holidays": forecast.holidays}
    evaluate_settings = to_config(settings.forecast) | to_config(config.output)
    return {
        "fetch": StagePlan({"dataset": to_config(config.source)}, file_hashes),
        "features": StagePlan(to_config(settings.features)),
        "train": StagePlan(train_settings | {"tracking": config.output.tracking}),
        "evaluate": StagePlan(evaluate_settings, overrides=config.overrides),
    }
