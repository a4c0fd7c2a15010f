"""Apple's 21 closing prices of June 2023, bundled so that results do not depend on Yahoo."""

from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import DATE_DTYPE
from slopelab.data.dataset import Dataset, DatasetMetadata, build_dataset
from slopelab.data.rows import Rows
from slopelab.datasets.base import LoadContext, Source
from slopelab.datasets.network import DownloadError
from slopelab.datasets.yahoo import APPLE_IPO, Yahoo
from slopelab.settings.validation import POSITIVE, declare_setting

# US dollars by day of the month, not adjusted for dividends.
CLOSES = {
    1: 180.09, 2: 180.95, 5: 179.58, 6: 179.21, 7: 177.82, 8: 180.57, 9: 180.96,
    12: 183.79, 13: 183.31, 14: 183.95, 15: 186.01, 16: 184.92, 20: 185.01, 21: 183.96,
    22: 187.00, 23: 186.68, 26: 185.27, 27: 188.06, 28: 189.25, 29: 189.59, 30: 193.97,
}  # fmt: skip


def load_bundled_closes() -> Rows:
    """Return `CLOSES` as rows with the columns Date and Close."""
    dates = np.array([f"2023-06-{day:02}" for day in CLOSES], DATE_DTYPE)
    return Rows(("Date",), [dates], "Close", np.array(list(CLOSES.values())))


@dataclass(frozen=True)
class Aapl(Source):
    """The bundled AAPL closes. `timeout` is in seconds per request to Yahoo."""

    name: str = "aapl"
    timeout: float = declare_setting(10.0, POSITIVE)

    def location(self) -> str:
        """Return the URL of AAPL's price history on Yahoo."""
        return Yahoo().location()

    def load(self, context: LoadContext) -> Dataset:
        """Return the bundled closes, and log whether Yahoo's current data matches them."""
        dataset = build_dataset(
            DatasetMetadata(self.name, "AAPL closes, June 2023", origin=APPLE_IPO),
            load_bundled_closes(),
        )
        try:
            yahoo = Yahoo(start="2023-06-01", end="2023-06-30", timeout=self.timeout)
            downloaded = yahoo.download().metadata
            if downloaded.row_count != len(CLOSES):
                raise DownloadError(
                    f"Yahoo's reply has {downloaded.row_count} of the {len(CLOSES)} closes"
                )
            if downloaded.hash != dataset.metadata.hash:
                raise DownloadError("Yahoo has restated the closes")
            context.log("Downloaded AAPL's closes from Yahoo. They match the shipped copy.")
        except DownloadError as error:
            context.log(f"{error}. Using the shipped copy of AAPL's closes.")
        return replace(dataset, metadata=replace(dataset.metadata, currency="USD"))
