"""Rendering of a self-contained HTML page from a template, style sheets and scripts."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from slopelab.reporting.plots import style
from slopelab.reporting.text.notes import group_notes
from slopelab.storage import atomic

ASSET_DIRECTORY = Path(__file__).parent
INTERVAL_PATTERN = re.compile(r"(\([^()]*\d%? (?:lower )?to [^()]*\)\.?)")
IMPORT_PATTERN = re.compile(r'^import [^;]*? from "(.+)";\n', re.MULTILINE)
EXPORT_PATTERN = re.compile(r"^export ", re.MULTILINE)


def write_page(path: Path, template: str, **context: Any) -> None:
    """Render `template` to `path` atomically. `context` must include `title`, for base.html."""
    atomic.write_file(path, _get_environment().get_template(template).render(**context))


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(ASSET_DIRECTORY / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_function"] = _encode_json
    environment.globals |= {
        "palette": style.PALETTE,
        "bundle_script": _bundle_script,
        "group_notes": group_notes,
        "interval_pattern": INTERVAL_PATTERN,
    }
    return environment


def _encode_json(value: Any, **_options: Any) -> str:
    """Encode `value` with NaN as null, which the charts draw as a gap."""
    return msgspec.json.encode(value).decode()


def _bundle_script(entry_point: str) -> str:
    """Concatenate a script and its transitive imports, since a file:// page cannot import."""
    sources: dict[Path, str] = {}

    def add_module(path: Path) -> None:
        source = path.read_text(encoding="utf-8")
        for specifier in IMPORT_PATTERN.findall(source):
            dependency = (path.parent / specifier).resolve()
            if dependency not in sources:
                add_module(dependency)
        sources[path] = EXPORT_PATTERN.sub("", IMPORT_PATTERN.sub("", source))

    add_module(ASSET_DIRECTORY / "scripts" / entry_point)
    return "\n".join(sources.values())
