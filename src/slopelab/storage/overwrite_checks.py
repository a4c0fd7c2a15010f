"""Checks that distinguish generated results from the user's files in a custom output directory.

Each file is identified by its content. An incomplete result directory is therefore recognised, and
a user's file is protected even among generated ones.
"""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from slopelab.errors import SlopelabError
from slopelab.storage import atomic, documents

FileCheck = Callable[[Path], bool]

EMPTY_REPORT = "<!doctype html><title>No report</title><p>This experiment has report=false.\n"
REPORT_PATTERN = re.compile(
    rb'\s*<!doctype html>\n<html lang="en">\n<head>\n(<meta .*\n){2}'
    rb'<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; script-src '
    rb"(?s:.*)</script>\s*</body>\s*</html>\s*"
)
# The header of an 880 × 495 PNG at 110 dpi, without a Software chunk.
FIGURE_PATTERN = re.compile(rb"(?s)\x89PNG.{8}IHDR\0\0\x03\x70\0\0\x01\xef.{13}pHYs\0\0\x10\xeb")


def check_safe_to_overwrite(checks: Mapping[Path, FileCheck], inputs: Sequence[Path] = ()) -> None:
    """Raise `SlopelabError` if an existing path fails its check or is one of `inputs`."""
    existing_paths = [path for path in checks if path.exists()]
    # Reports and figures are written after the data files, so without those they are the user's.
    has_data_files = any(path.suffix in (".json", ".csv") for path in existing_paths)
    for path in existing_paths:
        try:
            is_generated = has_data_files and path.is_file() and checks[path](path)
        except ValueError, csv.Error:
            is_generated = False
        if not is_generated or atomic.is_same_file_as_any(path, inputs):
            raise SlopelabError(
                f"The run would replace {path}, which is not an earlier result. "
                "Move it, or choose another directory."
            )


def make_document_check(document_class: type) -> FileCheck:
    """Return a check that raises `ValueError` unless a file loads as `document_class`."""
    return lambda path: documents.load_document(path, document_class) is not None


def is_generated_report(path: Path) -> bool:
    """Return whether the file is a report that slopelab wrote, or its placeholder."""
    content = path.read_bytes()
    return content == EMPTY_REPORT.encode() or bool(REPORT_PATTERN.fullmatch(content))


def is_generated_figure(path: Path) -> bool:
    """Return whether the file has the PNG header of slopelab's figures."""
    return bool(FIGURE_PATTERN.match(path.read_bytes()))
