"""`make results`: rebuild dvc.lock and the committed metrics from Kaggle's real files.

The files reach the pipeline through its download code, from a local fake of Kaggle.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from tests.fakes import make_zip_archive, start_fake_kaggle
from tests.support import REPOSITORY_ROOT, create_checkout, run_shell


def refresh_results(kaggle_directory: Path) -> None:
    paths = [kaggle_directory / "train.csv", kaggle_directory / "test.csv"]
    if not all(path.is_file() for path in paths):
        raise SystemExit(
            "error: set KAGGLE_FILES to a directory with Kaggle's train.csv and test.csv"
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        checkout = create_checkout(Path(temporary_directory))
        with start_fake_kaggle(make_zip_archive({path.name: path.read_bytes() for path in paths})):
            environment = {"SLOPELAB_OFFLINE": "", "KAGGLE_API_ENVIRONMENT": "TEST"}
            print(run_shell("dvc repro fetch@kaggle", checkout, **environment))
        print(run_shell("dvc repro", checkout, SLOPELAB_OFFLINE="1"))
        for path in (
            checkout / "dvc.lock",
            *checkout.glob("results/*/metrics.json"),
            *checkout.glob("results/*/scores.json"),
        ):
            target = REPOSITORY_ROOT / path.relative_to(checkout)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


if __name__ == "__main__":
    refresh_results(Path(sys.argv[1]))
