"""The configuration of `slopelab forecast`, and the metadata under which it is stored."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from slopelab.config.run_metadata import IDENTITY_PREFIX_LENGTH
from slopelab.data.dataset import Dataset, hash_rows
from slopelab.datasets.file import FileSource
from slopelab.errors import SlopelabError
from slopelab.experiment.forecasts import SeriesSettings
from slopelab.settings.serialization import to_config
from slopelab.settings.validation import extract_settings, parse_settings
from slopelab.storage import documents
from slopelab.storage.project import compute_code_hash
from slopelab.storage.provenance import GitState, RunMetadata, get_current_user
from slopelab.storage.run_paths import get_dataset_short_name, relativize_to_project


@dataclass(frozen=True)
class ForecastConfig:
    """The file and the settings of a forecast that has no regression."""

    source: FileSource
    settings: SeriesSettings

    @staticmethod
    def parse(values: Mapping[str, Any]) -> ForecastConfig:
        """Validate the options of the file in `values["dataset"]`, and the other settings."""
        options = {key: value for key, value in values["dataset"].items() if key != "name"}
        source = parse_settings(FileSource, options)
        time_columns = (source.x,) if isinstance(source.x, str) else source.x or ()
        if len(time_columns) > 1 or "*" in time_columns:
            raise SlopelabError(
                "A forecast takes one --x, its dates. To join columns, write Year+Month."
            )
        return ForecastConfig(source, extract_settings(SeriesSettings, values))

    def read_dataset(self, base: Path) -> Dataset:
        """Read the file, whose path is relative to the directory `base`."""
        return self.source.read_dataset(base, is_series=True, regressors=self.settings.regressors)

    def compute_input_hash(self, dataset: Dataset) -> str:
        """Hash everything that determines the forecast, except slopelab's code."""
        settings = self.settings
        inputs = [dataset.metadata, settings.horizon, settings.level]
        if settings.holidays:
            inputs.append(settings.holidays)
        if dataset.future:
            inputs.append(hash_rows(dataset.future, None))
        return documents.compute_fingerprint(*inputs)

    def format_command(self) -> str:
        """Return the command that repeats the forecast."""
        settings, file_options = self.settings, to_config(self.source)
        del file_options["name"]
        argv = ["slopelab", "forecast", file_options.pop("path")]
        options = {
            "horizon": settings.horizon,
            "level": settings.level,
            "regressor": list(settings.regressors),
            "holidays": settings.holidays,
        }
        for key, option in (options | file_options).items():
            values = option if isinstance(option, list) else [option]
            argv += [f"--{key.replace('_', '-')}={value}" for value in values if value is not None]
        return shlex.join(argv)

    def build_metadata(self, dataset: Dataset, git: GitState, is_tracked: bool) -> RunMetadata:
        """Return the metadata under which the forecast of `dataset` is stored and logged."""
        identity = documents.compute_fingerprint(
            self.compute_input_hash(dataset), compute_code_hash()
        )
        # A command-line path is relative to the working directory, which is not recorded.
        source = replace(self.source, path=relativize_to_project(str(self.source.path)))
        summary = f"forecast horizon={self.settings.horizon}"
        if self.settings.holidays:
            summary += f" holidays={self.settings.holidays}"
        dataset_name = get_dataset_short_name(dataset.metadata)
        return RunMetadata(
            kind="forecast",
            name=f"{dataset_name} {summary} #{identity[:IDENTITY_PREFIX_LENGTH]}",
            identity=identity,
            command=self.format_command(),
            git=git,
            is_tracked=is_tracked,
            user=get_current_user(),
            config=documents.to_builtins({"dataset": to_config(source)} | to_config(self.settings)),
            location=source.path,
        )
