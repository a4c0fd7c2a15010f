"""`dvc repro` and one logged run."""

import os
import shutil
import subprocess
import sys

import yaml

from benchmarks.timing import (
    PEER_DIRECTORY,
    REPOSITORY_ROOT,
    Measurement,
    create_temporary_directory,
    print_comparison,
    time_command,
)

PROJECT_FILES = ("conf", "src", "data/external/README.md", "dvc.yaml", "params.yaml", ".dvc/config")
STAGES = ("fetch", "features", "train", "evaluate")


def time_repro(is_baseline: bool) -> tuple[Measurement, Measurement]:
    """Time a cold and a no-op `dvc repro`, of the real stages or of stages that only import."""
    with create_temporary_directory() as directory:
        for name in (*PROJECT_FILES, ".dvcignore", ".gitignore", "data/watch.yaml"):
            if not (REPOSITORY_ROOT / name).exists():
                continue
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            if name == "src":  # the installed source, as in a checkout
                (directory / name).symlink_to(REPOSITORY_ROOT / name)
            else:
                (shutil.copytree if name == "conf" else shutil.copy)(
                    REPOSITORY_ROOT / name, directory / name
                )
        if is_baseline:
            stages = {
                f"{stage}-{name}": {
                    "cmd": f"{sys.executable} {PEER_DIRECTORY / 'idle_stage.py'} {stage} {name}",
                    "deps": [f"{STAGES[index - 1]}-{name}.out"] if index else [],
                    "outs": [f"{stage}-{name}.out"],
                }
                for index, stage in enumerate(STAGES)
                for name in ("aapl", "kaggle")
            }
            (directory / "dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))
        subprocess.run(["git", "init", "-q"], cwd=directory, check=True)
        path = f"PATH={REPOSITORY_ROOT / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"
        argv = "env", path, f"PYTHONPATH={REPOSITORY_ROOT / 'src'}", "dvc", "repro"
        return time_command(*argv, cwd=directory), time_command(*argv, cwd=directory)


def run_benchmarks() -> None:
    slopelab_time, peer_time = zip(
        *[(time_repro(False), time_repro(True)) for _ in range(3)], strict=True
    )
    (cold, warm), (baseline_cold, baseline_warm) = min(slopelab_time), min(peer_time)
    print_comparison("cold `dvc repro`", cold, "8 stages that only import", baseline_cold, 1 / 1.3)
    print_comparison("`dvc repro`, nothing to do", warm, "those stages", baseline_warm)
    peer_command = (sys.executable, PEER_DIRECTORY / "sweep.py", "logging=thinned")
    run_time = time_command("slopelab", "run", "alpha=0.1", repeat=3)
    script_time = time_command(*peer_command, repeat=3)
    print_comparison(
        "`slopelab run`, new store", run_time, "script: descent and log", script_time, 1
    )
