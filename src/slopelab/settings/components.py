"""The base class of encodings, losses, optimizers and sources, and the hashing of plug-ins."""

import ast
import hashlib
import sys
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

TARGET_KEY, SOURCE_HASH_KEY = "_target_", "_source_hash_"


class Component:
    """A named, configurable part of an experiment.

    Its options are its dataclass fields or, if it is no dataclass, its constructor keywords.
    """

    name: str

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    def __new__(cls, *_: Any, **options: Any) -> Self:
        instance = super().__new__(cls)
        if not is_dataclass(cls):
            vars(instance)["_options"] = options
        return instance

    def to_config(self) -> dict[str, Any]:
        """Return the options and, for a plug-in, its name, import path and source hash."""
        component_class: Any = type(self)
        options = vars(self).get("_options", {})
        if is_dataclass(component_class):
            options = {field.name: getattr(self, field.name) for field in fields(component_class)}
        if not is_plugin(component_class):
            return options
        provenance = {
            TARGET_KEY: get_qualified_name(component_class),
            SOURCE_HASH_KEY: compute_source_hash(component_class),
        }
        return options | {"name": component_class.name} | provenance


def is_plugin(component_class: type) -> bool:
    """Return whether the class is defined outside slopelab."""
    return not component_class.__module__.startswith("slopelab.")


def get_qualified_name(component_class: type) -> str:
    """Return the dotted import path of the class."""
    return f"{component_class.__module__}.{component_class.__qualname__}"


def get_constructor_options(config: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments that reconstruct a plug-in from its `config`."""
    return {
        key: value
        for key, value in config.items()
        if key not in ("name", TARGET_KEY, SOURCE_HASH_KEY)
    }


@cache
def find_source_files(component_class: type) -> dict[Path, Path]:
    """Return a plug-in's module and its local imports, keyed by path from the import root."""
    from slopelab.settings.module_finder import NamespaceModuleFinder

    module_file = getattr(sys.modules.get(component_class.__module__), "__file__", None)
    if module_file is None or component_class.__module__ == "__main__":
        return {}
    path = Path(module_file).resolve()
    depth = component_class.__module__.count(".")
    root = path.parents[depth + 1 if path.stem == "__init__" else depth]
    if root.name in ("site-packages", "dist-packages"):
        return {path.relative_to(root): path}
    finder = NamespaceModuleFinder([str(root)], excludes=["slopelab"])
    finder.import_hook(component_class.__module__)
    filenames = [vars(module).get("__file__") for module in finder.modules.values()]
    source_paths = sorted(Path(filename) for filename in filenames if filename)
    return {source_path.relative_to(root): source_path for source_path in source_paths}


@cache
def compute_source_hash(component_class: type, include_is_lazy: bool = False) -> str:
    """Hash the ASTs of a plug-in's source files, ignoring comments, docstrings and formatting."""
    contents = [
        _dump_syntax(ast.parse(path.read_bytes()), include_is_lazy)
        if path.suffix == ".py"
        else path.read_bytes()
        for path in find_source_files(component_class).values()
    ]
    return hashlib.sha256(ascii(contents).encode()).hexdigest()[:16]


def matches_source_hash(component_class: type, stored_hash: object) -> bool:
    """Return whether `stored_hash` matches the plug-in's AST hash or a legacy hash.

    Earlier releases hashed the files' bytes or, on Python 3.15, each import's `is_lazy=0` too.
    """
    contents = b"".join(path.read_bytes() for path in find_source_files(component_class).values())
    legacy_hashes = (
        compute_source_hash(component_class, include_is_lazy=True),
        hashlib.sha256(contents).hexdigest()[:16],
    )
    return stored_hash in (compute_source_hash(component_class), *legacy_hashes)


def _dump_syntax(node: Any, include_is_lazy: bool) -> Any:
    """Convert an AST to nested tuples, omitting the empty fields that vary by Python version."""
    if isinstance(node, list):
        return [_dump_syntax(child, include_is_lazy) for child in node if not _is_docstring(child)]
    if not isinstance(node, ast.AST):
        return node
    children = {name: _dump_syntax(value, include_is_lazy) for name, value in ast.iter_fields(node)}
    if isinstance(node, ast.Import | ast.ImportFrom) and not children.get("is_lazy"):
        children["is_lazy"] = 0 if include_is_lazy else None
    non_empty = {name: value for name, value in children.items() if value not in (None, [])}
    return type(node).__name__, non_empty


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
