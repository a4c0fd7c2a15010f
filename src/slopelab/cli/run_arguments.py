"""Translation of the arguments of `slopelab run` into Hydra overrides."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slopelab.config.composer import ConfigComposer
from slopelab.config.overrides import ParameterGrid
from slopelab.config.run_config import escape_interpolation, format_override_value, format_overrides
from slopelab.errors import SlopelabError
from slopelab.settings.validation import make_unknown_name_error

HYDRA_PREFIXES = "hydra/", "hydra."


def split_overrides(
    arguments: list[str], file_options: Mapping[str, Any]
) -> tuple[list[str], list[str]]:
    """Return the job's overrides and the `hydra.*` overrides.

    A data file among the positional `arguments`, and the `file_options` that describe it, become
    overrides of `dataset`.
    """
    paths = [
        argument
        for argument in arguments
        if "=" not in argument or os.path.isfile(argument)  # noqa: PTH113
    ]
    if len(paths) > 1:
        raise SlopelabError(f"Expected one file, and settings as key=value; got {' '.join(paths)}.")
    overrides = [argument for argument in arguments if argument not in paths]
    hydra_overrides = [
        override for override in overrides if override.lstrip("+~").startswith(HYDRA_PREFIXES)
    ]
    job_overrides = [override for override in overrides if override not in hydra_overrides]
    if paths:
        for override in job_overrides:
            if override.startswith("dataset="):
                raise SlopelabError(
                    f"{override} selects its own data. Pass it or {paths[0]}, not both."
                )
        job_overrides.insert(0, "dataset=file")
        file_options = {"path": paths[0], **file_options}
    return job_overrides + _format_dataset_overrides(file_options), hydra_overrides


def prepend_entry_overrides(
    composer: ConfigComposer, name: str, overrides: list[str], grid: ParameterGrid
) -> list[str]:
    """Return the settings of the params.yaml entry `name` as overrides, followed by `overrides`.

    `grid` is the parsed `overrides`. The settings that they supersede are omitted: the same keys,
    the options of a replaced component, and `dataset.x` and `dataset.y` if there is a formula.
    """
    from slopelab.pipeline.configure import get_entry_overrides, read_entries

    root = composer.search_path.root
    if not (root / "params.yaml").is_file():
        raise SlopelabError(f"--entry needs params.yaml, and {root} has none. Run it in a project.")
    entries = {str(key): entry for key, entry in read_entries(root).items()}
    if name not in entries:
        raise make_unknown_name_error("entry", name, list(entries))
    if not isinstance(entries[name], dict):
        raise SlopelabError(f"params.yaml, experiment {name}: Expected a mapping of settings.")
    settings = get_entry_overrides(composer, entries[name])
    for key in settings.keys() & {"dataset.path", "dataset.test"}:
        # An entry's paths are relative to the project, an override's to the working directory.
        if isinstance(settings[key], str):
            settings[key] = (Path(os.path.relpath(root)) / settings[key]).as_posix()

    axes = grid.axes
    replaced_groups = {key for key in axes if key in settings and settings[key] not in axes[key]}
    superseded_keys = {*axes, *(("dataset.x", "dataset.y") if "dataset.formula" in axes else ())}
    retained_settings = {
        key: value
        for key, value in settings.items()
        if key not in superseded_keys and key.partition(".")[0] not in replaced_groups
    }
    return [*format_overrides(retained_settings), *overrides]


def validate_mode_overrides(hydra_overrides: list[str], is_sweep: bool) -> None:
    """Reject command-line overrides that apply only to the other mode, single run or sweep.

    The same keys are accepted in a config file, which may serve both modes.
    """
    for override in hydra_overrides:
        key = override.lstrip("+").partition("=")[0]
        if is_sweep and key.startswith("hydra.run"):
            raise SlopelabError(f"{key} is for a single run. For a sweep, set hydra.sweep.dir.")
        if not is_sweep and key[len("hydra.") :].startswith(("sweep", "launcher")):
            raise SlopelabError(f"{key} is for sweeps. Add -m to sweep.")
        if is_sweep and key == "hydra.mode" and "hydra.mode=MULTIRUN" not in hydra_overrides:
            raise SlopelabError("hydra.mode contradicts -m. Pass only one of them.")


def _format_dataset_overrides(file_options: Mapping[str, Any]) -> list[str]:
    """Return `dataset.*` overrides whose values Hydra reads literally."""
    overrides = [
        f"dataset.{key}={_format_literal(value)}"
        for key, value in file_options.items()
        if key != "formula"
    ]
    if "formula" in file_options:
        # Without brackets, several formulas are the values of a sweep instead of a list.
        formulas = ",".join(_format_literal(formula) for formula in file_options["formula"])
        overrides.append(f"dataset.formula={formulas}")
    return overrides


def _format_literal(value: Any) -> str:
    return format_override_value(escape_interpolation(value))
