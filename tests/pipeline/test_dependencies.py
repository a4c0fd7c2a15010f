"""The source dependencies that dvc.yaml declares for each stage."""

import sys
from pathlib import Path

import pytest
import yaml

from slopelab.pipeline.configure import run_configure_stage
from slopelab.pipeline.plans import STAGES, StagePaths
from slopelab.pipeline.stages import run_stage
from tests.support import REPOSITORY_ROOT

pytestmark = pytest.mark.slow

PACKAGE_ROOT = REPOSITORY_ROOT / "src/slopelab"
# These modules affect only what is printed.
CONSOLE_MODULES = "reporting/text/terminal.py", "reporting/text/redaction.py"
CAFE = {"dataset": "file", "dataset.path": "data/external/cafe.csv", "dataset.y": "Cups"}
ENTRIES = {
    "dates": {"dataset": "aapl"},
    "fallback": {"dataset": "kaggle", "report": False},
    "formula": CAFE
    | {"dataset.y": None, "dataset.formula": "log(Cups) ~ Date + C(promo)", "report": False},
    "penalised": CAFE
    | {"dataset.x": "Date", "loss": "huber", "penalty": "ridge", "penalty.strength": "auto"}
    | {"horizon": 2, "report": False},
}


def record_called_files(function, *args):
    """Return the source files whose functions `function(*args)` calls.

    Imports are excluded. So is `StagePaths.load_config`, which validates every stage's settings.
    """
    file_names = set()
    excluded_frames = []

    def profile(frame, event, _):
        code = frame.f_code
        if excluded_frames:
            if event == "return" and frame is excluded_frames[-1]:
                excluded_frames.pop()
        elif event == "call":
            if code.co_name == "<module>" or code is StagePaths.load_config.__code__:
                excluded_frames.append(frame)
            else:
                file_names.add(code.co_filename)

    sys.setprofile(profile)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return {Path(name) for name in file_names if Path(name).is_relative_to(PACKAGE_ROOT)}


def list_undeclared_files(stage, called_files):
    definition = yaml.safe_load((REPOSITORY_ROOT / "dvc.yaml").read_text())["stages"][stage]
    dependencies = [REPOSITORY_ROOT / name for name in definition.get("do", definition)["deps"]]
    dependencies += [PACKAGE_ROOT / name for name in CONSOLE_MODULES]
    return sorted(
        str(path.relative_to(PACKAGE_ROOT))
        for path in called_files
        if not any(path.is_relative_to(dependency) for dependency in dependencies)
    )


@pytest.mark.parametrize("name", ENTRIES)
def test_stages_declare_all_source_files_that_they_call(name, tmp_path):
    Path("data/external").mkdir(parents=True)
    (REPOSITORY_ROOT / "docs/cafe.csv").copy("data/external/cafe.csv")
    entry = ENTRIES[name] | {"tracking": "none"}
    Path("params.yaml").write_text(yaml.safe_dump({"experiments": {name: entry}}))
    called_files = {"configure": record_called_files(run_configure_stage, tmp_path)}
    for stage in STAGES:
        called_files[stage] = record_called_files(run_stage, stage, StagePaths(tmp_path, name))
    assert all(called_files.values())
    undeclared = [
        f"{stage}: {path}"
        for stage, paths in called_files.items()
        for path in list_undeclared_files(stage, paths)
    ]
    assert not undeclared, "\n".join(undeclared)
