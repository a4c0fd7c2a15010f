"""Static discovery of the modules that a plug-in imports."""

from importlib.machinery import PathFinder
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any


class NamespaceModuleFinder(ModuleFinder):
    """A module finder that supports namespace packages, which crash that of Python 3.14."""

    def import_module(self, partname: str, fqname: str, parent: Any) -> Any:
        """Register `fqname` if it is a directory without `__init__.py`, then import it."""
        search_path = parent.__path__ if parent else self.path
        if search_path and fqname not in self.modules and fqname not in self.excludes:
            spec = PathFinder.find_spec(partname, search_path)
            if spec and spec.origin is None:
                package: Any = self.add_module(fqname)
                package.__path__ = [str(Path(directory, partname)) for directory in search_path]
        return super().import_module(partname, fqname, parent)
