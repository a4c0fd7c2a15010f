"""Import of the plug-in classes that `_target_` names, from the user's project."""

import inspect
import logging
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from slopelab.errors import SlopelabError
from slopelab.settings.components import (
    TARGET_KEY,
    Component,
    get_constructor_options,
    get_qualified_name,
)
from slopelab.settings.validation import UnknownOptionError, make_unknown_name_error
from slopelab.storage.project import find_project_root

# Captures the value of a `_target_` key in YAML, outside comments.
TARGET_PATTERN = re.compile(rf"(?m)^[^#\n]*?{TARGET_KEY}['\"]? *: *['\"]?([\w.]+)")


def instantiate_plugin(group: str, config: dict[str, Any]) -> Any:
    """Import `config["_target_"]` and call it with the other keys. `group` is for errors."""
    plugin_class = import_plugin(str(config[TARGET_KEY]))
    options = get_constructor_options(config)
    parameters = inspect.signature(plugin_class.__init__).parameters  # type: ignore[misc]
    has_var_keyword = any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )
    unknown_names = [name for name in options if name not in parameters]
    if unknown_names and not has_var_keyword:
        key = f"{group}.{unknown_names[0]}"
        valid_keys = [f"{group}.{name}" for name in list(parameters)[1:]]
        raise UnknownOptionError(str(make_unknown_name_error("setting", key, valid_keys)), key)
    try:
        return plugin_class(**options)
    except Exception as error:
        raise SlopelabError(f"{config[TARGET_KEY]} could not be instantiated: {error}.") from None


def import_plugin(target: str) -> type:
    """Import the class with the qualified name `target`, searching the project's root and src/."""
    from hydra.utils import get_class  # lazy: the DVC stages need Hydra for nothing else

    _add_project_to_import_path()
    # Cached bytecode can hide an edit made within one second, which the source hash would detect.
    previous_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    logging.getLogger("hydra.utils").disabled = True  # it would log the same error again
    try:
        return get_class(target)
    except Exception as error:
        cause = error.__cause__ or error
        raise SlopelabError(
            f"{target} cannot be imported ({type(cause).__name__}: {cause}). Its module must be in "
            "the project's root or in src/."
        ) from None
    finally:
        sys.dont_write_bytecode = previous_setting


def find_imported_plugin(target: str) -> type | None:
    """Return the component class named `target` if its module is already imported."""
    module_name, _, class_name = target.rpartition(".")
    candidate = getattr(sys.modules.get(module_name), class_name, None)
    return candidate if isinstance(candidate, type) and issubclass(candidate, Component) else None


def import_trusted_plugins(targets: Iterable[str]) -> list[type]:
    """Import classes whose names come from an untrusted file.

    Only names that the project's conf/ or params.yaml declares are imported. A declared name may
    be an alias of a target, so the imported class's qualified name decides the match.
    """
    declared_targets = _read_declared_targets(find_project_root())
    plugin_classes = []
    for target in targets:
        class_name = target.rpartition(".")[2]
        aliases = [name for name in declared_targets if name.rpartition(".")[2] == class_name]
        candidates = [import_plugin(alias) for alias in aliases]
        matches = [candidate for candidate in candidates if get_qualified_name(candidate) == target]
        if not matches:
            raise SlopelabError(
                f"This requires the plug-in {target}, which the project's conf/ and params.yaml do "
                f"not name. If you trust its code, add a config with `{TARGET_KEY}: {target}`."
            )
        plugin_classes.append(matches[0])
    return plugin_classes


def _add_project_to_import_path() -> None:
    root = find_project_root()
    for directory in (str(root / "src"), str(root)):
        if directory not in sys.path and Path(directory).is_dir():
            sys.path.append(directory)
            # A launcher's worker processes inherit only the environment.
            python_path = os.environ.get("PYTHONPATH")
            entries = [python_path, directory] if python_path else [directory]
            os.environ["PYTHONPATH"] = os.pathsep.join(entries)


def _read_declared_targets(root: Path) -> set[str]:
    targets = set()
    for path in (root / "params.yaml", *root.glob("conf/**/*.yaml")):
        if path.is_file():
            targets.update(TARGET_PATTERN.findall(path.read_text(encoding="utf-8")))
    return targets
