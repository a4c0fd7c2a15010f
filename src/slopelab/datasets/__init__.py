"""Data sources. Each is a dataclass whose fields are its settings."""

from typing import Any

from slopelab.datasets.aapl import Aapl
from slopelab.datasets.base import Source
from slopelab.datasets.examples import Book, Simulated, Toy
from slopelab.datasets.file import FileSource
from slopelab.datasets.kaggle import Kaggle
from slopelab.datasets.yahoo import Yahoo
from slopelab.settings.validation import resolve_component

SOURCES: dict[str, type[Source]] = {
    source_class.name: source_class
    for source_class in (Aapl, Kaggle, Simulated, Book, Toy, Yahoo, FileSource)
}


def resolve_source(choice: Any) -> Source:
    """Return the Source for a name, a mapping of settings or an instance."""
    return resolve_component("dataset", Source, SOURCES, choice)
