"""The files that the DVC stages exchange. dvc.yaml declares the same paths."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slopelab.config.run_config import RunConfig, parse_config
from slopelab.readers.paths import list_data_files
from slopelab.storage import documents, registry, schema
from slopelab.storage.project import get_workspace_root
from slopelab.storage.run_directory import RunDirectory

RESULTS_DIRECTORY = "results"
STAGES = "fetch", "features", "train", "evaluate"


@dataclass(frozen=True)
class StagePlan:
    """The inputs that determine one stage's outputs. DVC reruns the stage when they change."""

    settings: dict[str, Any]
    file_hashes: dict[str, str | None] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)


registry.register_schema(StagePlan, schema.StagePlanSchema)


@dataclass(frozen=True)
class StagePaths:
    """The paths of the experiment `name`, an entry of params.yaml in the project `root`."""

    root: Path
    name: str

    @property
    def raw_directory(self) -> Path:
        """The output of the `fetch` stage."""
        return self.root / "data" / "raw" / self.name

    @property
    def features_file(self) -> Path:
        """The output of the `features` stage."""
        return self.root / "data" / "features" / f"{self.name}.json"

    @property
    def run_directory(self) -> RunDirectory:
        """The outputs of the `train` and `evaluate` stages."""
        return RunDirectory(self.root / RESULTS_DIRECTORY / self.name)

    def get_plan_path(self, stage: str) -> Path:
        """Return the path of the `StagePlan` that `configure` writes for `stage`."""
        return self.root / "data" / "settings" / self.name / f"{stage}.json"

    def load_settings(self) -> dict[str, Any]:
        """Merge the settings of all the stages' plans."""
        settings: dict[str, Any] = {}
        for stage in STAGES:
            settings |= self._load_plan(stage).settings
        return settings

    def load_config(self) -> RunConfig:
        """Load the whole config, so that a stage can reject a later stage's setting early."""
        return parse_config(self.load_settings(), self._load_plan("evaluate").overrides)

    def find_root_containing(self, paths: list[Path]) -> Path:
        """Return `root` if it contains all the relative `paths`, or else the workspace root.

        A queued experiment's copy of the project lacks untracked files.
        """
        if all(list_data_files(self.root / path) for path in paths):
            return self.root
        return get_workspace_root()

    def _load_plan(self, stage: str) -> StagePlan:
        return documents.load_document(self.get_plan_path(stage), StagePlan)
