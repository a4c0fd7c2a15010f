"""Vahe Andonians' "Linear Regression" data set on Kaggle, which may not be redistributed."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from slopelab.data.dataset import Dataset
from slopelab.datasets.base import LoadContext, Source
from slopelab.datasets.examples import Simulated
from slopelab.datasets.network import (
    DownloadError,
    classify_error,
    download_with_retries,
    make_authentication_error,
)
from slopelab.diagnostics import make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.settings.validation import POSITIVE, declare_setting, make_choice_constraint
from slopelab.storage import atomic
from slopelab.storage.project import EXTERNAL_DIRECTORY

DATASET_HANDLE = "andonians/random-linear-regression/versions/2"
EXPECTED_ROW_COUNTS = {"train.csv": 700, "test.csv": 300}
LOCAL_COPY_DIRECTORY = EXTERNAL_DIRECTORY / "kaggle"
DOWNLOAD_DIRECTORY = Path("data/downloads/kaggle")
CREDENTIALS_HINT = (
    "the first that is set of KAGGLE_API_TOKEN, ~/.kaggle/access_token, "
    "KAGGLE_USERNAME with KAGGLE_KEY, and ~/.kaggle/kaggle.json"
)
MANUAL_DOWNLOAD_HINT = f"put Kaggle's train.csv and test.csv in {LOCAL_COPY_DIRECTORY.as_posix()}/"


@dataclass(frozen=True)
class Kaggle(Source):
    """The Kaggle data set. `offline` selects the fallback; `timeout` is in seconds per attempt."""

    name: str = "kaggle"
    offline: str = declare_setting("simulate", make_choice_constraint("simulate", "fail"))
    timeout: float = declare_setting(30.0, POSITIVE)

    def location(self) -> str:
        """Return the URL of the pinned version of the data set."""
        return f"https://www.kaggle.com/datasets/{DATASET_HANDLE}"

    def local_files(self) -> list[Path]:
        """Return the paths of a manually downloaded copy, relative to the project root."""
        return [LOCAL_COPY_DIRECTORY / name for name in EXPECTED_ROW_COUNTS]

    def load(self, context: LoadContext) -> Dataset:
        """Load a manual copy, a cached download or a new download, in that order of preference."""
        if any((context.root / path).exists() for path in self.local_files()):
            context.log(f"Using Kaggle's files in {LOCAL_COPY_DIRECTORY.as_posix()}/.")
            return self._read_files(context.root / LOCAL_COPY_DIRECTORY)
        cache_directory = context.root / DOWNLOAD_DIRECTORY
        if all((cache_directory / name).exists() for name in EXPECTED_ROW_COUNTS):
            return self._read_files(cache_directory)
        try:
            download_with_retries(
                "Kaggle", lambda: self._download_files(cache_directory), self.timeout
            )
        except DownloadError as error:
            return self._load_fallback(context, error)
        context.log(f"Downloaded {DATASET_HANDLE} from Kaggle.")
        return self._read_files(cache_directory)

    def _load_fallback(self, context: LoadContext, error: DownloadError) -> Dataset:
        """Return the previously fetched rows or, if `offline` allows it, simulated data."""
        previous = context.load_previous()
        if previous and previous.metadata.name == self.name:
            context.log(f"{error}. Keeping the Kaggle rows that were fetched before.")
            return previous
        if self.offline == "fail":
            raise SlopelabError(
                f"{error}, and dataset.offline is fail. Try again, or {MANUAL_DOWNLOAD_HINT}."
            )
        context.log(f"{error}. Using simulated data instead.")
        simulated = Simulated().load(context)
        diagnostic = make_diagnostic(
            "simulated_fallback", directory=LOCAL_COPY_DIRECTORY.as_posix()
        )
        return replace(
            simulated,
            metadata=replace(
                simulated.metadata, diagnostics=(diagnostic,), is_simulated_fallback=True
            ),
        )

    def _read_files(self, directory: Path) -> Dataset:
        from slopelab.readers.parsing.columns import ReadOptions
        from slopelab.readers.request import ReadRequest
        from slopelab.readers.training_rows import read_dataset

        paths = [directory / name for name in EXPECTED_ROW_COUNTS]
        title = "Kaggle's random linear regression"
        dataset = read_dataset(self.name, title, paths, ReadRequest(("x",), "y"), ReadOptions())
        for path, rows in zip(paths, (dataset.rows, dataset.test or ()), strict=True):
            expected_count = EXPECTED_ROW_COUNTS[path.name]
            # One line of Kaggle's train.csv is malformed, and a copy may omit it.
            min_count = expected_count - 1 if path.name == "train.csv" else expected_count
            if not min_count <= len(rows) <= expected_count:
                raise SlopelabError(
                    f"{path} has {len(rows)} usable rows; expected {expected_count}. "
                    "Download it again, or fit it with dataset=file."
                )
        return dataset

    def _download_files(self, cache_directory: Path) -> None:
        """Download and validate the files before caching them, so the cache is never invalid."""
        try:
            import kagglehub  # the import may already read the credentials

            kagglehub.config.get_kaggle_credentials()
        except ValueError, TypeError, OSError:
            raise make_authentication_error("Kaggle", CREDENTIALS_HINT) from None
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
            try:
                directory = Path(
                    kagglehub.dataset_download(DATASET_HANDLE, output_dir=temporary_directory)
                )
                self._read_files(directory)
            except Exception as error:
                raise classify_error(
                    "Kaggle", "the complete data set", error, CREDENTIALS_HINT
                ) from None
            for name in EXPECTED_ROW_COUNTS:
                atomic.write_file(cache_directory / name, (directory / name).read_bytes())
