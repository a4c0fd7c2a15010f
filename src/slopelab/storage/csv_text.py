"""CSV text, escaped against formula injection in spreadsheets."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# A cell that matches FORMULA_PATTERN is escaped unless it matches NUMBER_PATTERN: a signed number
# or a run of dashes. Arrow uses these patterns too, so they are limited to RE2's syntax.
FORMULA_PATTERN = "^(?:[\t\r]|[\\x00-\\x20\xa0]*[-+=@\uff0d\uff0b\uff1d\uff20])"
NUMBER_PATTERN = (
    "^ *(?:-+|[+-][$€£¥]?[.,]?[0-9](?:[.,' \xa0]?[0-9])*\\.?(?:[eE][+-]?[0-9]+)? ?[%$€£¥]?) *$"
)


def format_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Return `rows` as CSV with LF line endings and escaped formulas."""
    # `csv` quotes only the characters of `lineterminator`, but a bare \r also starts a row.
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n")
    writer.writerows(map(escape_formula, row) for row in rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def escape_formula(cell: Any) -> Any:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = (
        isinstance(cell, str)
        and re.match(FORMULA_PATTERN, cell)
        and not re.fullmatch(NUMBER_PATTERN, cell)
    )
    return f"'{cell}" if is_formula else cell


def read_header(path: Path) -> list[str]:
    """Return the first row of a UTF-8 CSV file, or an empty list if it has none."""
    with path.open(encoding="utf-8", newline="") as file:
        return next(csv.reader(file), [])
