"""The base class of data sources, and the context in which they load."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from slopelab.data.dataset import Dataset
from slopelab.experiment.settings import ExperimentSettings
from slopelab.settings.components import Component


@dataclass(frozen=True)
class LoadContext:
    """The directories and callbacks that `Source.load` receives.

    Attributes
    ----------
    root : Path
        The project's root directory.
    base : Path
        The directory against which relative paths are resolved.
    log : callable
        Reports a message about this load, such as a failed download. Messages are not stored.
    load_previous : callable
        Returns the Dataset that this experiment's previous fetch stored, or None.
    settings : ExperimentSettings or None
        The settings of the fit, with which a source can reject oversized data before reading it.

    Examples
    --------
    >>> context = LoadContext(root=Path("project"), base=Path("project/data"), log=print)
    >>> context.log(f"Reading {(context.base / 'sales.csv').as_posix()}")
    Reading project/data/sales.csv
    """

    root: Path
    base: Path
    log: Callable[[str], None]
    load_previous: Callable[[], Dataset | None] = lambda: None
    settings: ExperimentSettings | None = None


class Source(Component, ABC):
    """Base class of data sources.

    A subclass implements `load`, and may override `local_files` and `location`. Its dataclass
    fields or constructor keywords are its settings.

    Attributes
    ----------
    name : str
        The name in results. By default, the class name in lower case.

    Examples
    --------
    >>> from slopelab.plugins import as_dataset
    >>> class Squares(Source):
    ...     def load(self, context):
    ...         return as_dataset("four squares", [1, 2, 3, 4], [1, 4, 9, 16])
    >>> dataset = Squares().load(LoadContext(root=Path(), base=Path(), log=print))
    >>> len(dataset.rows)
    4
    """

    @abstractmethod
    def load(self, context: LoadContext) -> Dataset:
        """Load the data.

        Parameters
        ----------
        context : LoadContext
            Passed positionally. Resolve relative paths against `context.base`.

        Returns
        -------
        Dataset
            For example, from `slopelab.plugins.as_dataset`.
        """

    def location(self) -> str | None:
        """Return the URL or path that MLflow records. The default is the first local file."""
        return next((path.as_posix() for path in self.local_files()), None)

    def local_files(self) -> list[Path]:
        """Return the local files that `load` reads, which DVC tracks as dependencies."""
        return []
