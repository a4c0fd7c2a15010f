"""Example data sets that need no file and no network."""

from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.dataset import Dataset, DatasetMetadata, build_dataset
from slopelab.data.rows import Rows
from slopelab.datasets.aapl import load_bundled_closes
from slopelab.datasets.base import LoadContext, Source
from slopelab.datasets.yahoo import APPLE_IPO
from slopelab.settings.validation import SEED, declare_setting

CLOSE_OF_31_MAY = 177.25


@dataclass(frozen=True)
class Book(Source):
    """The book's AAPL table, in which each date has the previous trading day's close."""

    name: str = "book"

    def load(self, context: LoadContext) -> Dataset:
        """Return the first 15 dates of June 2023, with the closes lagged by one day."""
        rows = load_bundled_closes().take(slice(15))
        lagged_rows = replace(rows, y=np.concatenate([[CLOSE_OF_31_MAY], rows.y[:-1]]))
        return build_dataset(
            DatasetMetadata(self.name, "the book's AAPL table", origin=APPLE_IPO), lagged_rows
        )


@dataclass(frozen=True)
class Toy(Source):
    """Five points on the line y = 10x − 20."""

    name: str = "toy"

    def load(self, context: LoadContext) -> Dataset:
        """Return the points at x = 5, …, 9."""
        x = np.arange(5.0, 10.0)
        return build_dataset(
            DatasetMetadata(self.name, "five points on a line"), Rows(("x",), [x], "y", 10 * x - 20)
        )


@dataclass(frozen=True)
class Simulated(Source):
    """The Kaggle data set's generating process: x an integer from 0 to 100, and y ~ N(x, 3²)."""

    name: str = "simulated"
    seed: int = declare_setting(0, SEED)

    def load(self, context: LoadContext) -> Dataset:
        """Return 700 training rows and 300 test rows."""
        # Unlike Generator, RandomState guarantees the same stream in every NumPy version.
        rng = np.random.RandomState(self.seed)
        x = rng.randint(0, 101, 1000).astype(float)
        rows = Rows(("x",), [x], "y", rng.normal(x, 3).round(8))
        train, test = rows.take(slice(700)), rows.take(slice(700, None))
        return build_dataset(DatasetMetadata(self.name, "simulated data"), train, test)
