"""Detection of workbook formulas without a cached value, which calamine returns as empty cells."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

RELATIONSHIP_ID_ATTRIBUTE = (
    "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
)
# A cell of type "str" without text is excluded: its formula was evaluated to "".
UNCACHED_FORMULA_PATTERN = re.compile(
    rb'<c (?![^>]*t="str")[^>]*?\br="([A-Z]+)(\d+)"[^>]*>\s*<f\b[^>]*?(?:/>|>([^<]*)</f>)'
    rb"\s*(?:<v\s*/>|<v></v>)?\s*</c>"
)
COLUMN_TOTAL_PATTERN = re.compile(rb"(?:SUM\(|AVERAGE\(|SUBTOTAL\(\d+,)([A-Z]+)\d+:\1\d+\)")


class UncachedFormula(float):
    """A placeholder cell. It is a float so that layout detection treats its column as numeric."""

    address: str  # in A1 notation


def iter_uncached_formulas(
    path: Path, sheet_name: str
) -> Iterator[tuple[int, int, UncachedFormula]]:
    """Yield `(row_index, column_index, placeholder)`, except for totals of a column."""
    xml = _read_sheet_xml(path, sheet_name)
    if b"<f" not in xml:
        return
    for column_letters, row_number, formula in UNCACHED_FORMULA_PATTERN.findall(xml):
        if not COLUMN_TOTAL_PATTERN.fullmatch(formula):
            placeholder = UncachedFormula()
            placeholder.address = (column_letters + row_number).decode()
            yield int(row_number) - 1, _parse_column_index(column_letters), placeholder


def _parse_column_index(letters: bytes) -> int:
    column_number = 0
    for letter in letters:
        column_number = 26 * column_number + letter - ord("A") + 1
    return column_number - 1


def _read_sheet_xml(path: Path, sheet_name: str) -> bytes:
    """Return the worksheet's XML, or b"" if the workbook is not Office Open XML."""
    try:
        with zipfile.ZipFile(path) as archive:
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            relationship_ids = {
                sheet.get("name"): sheet.get(RELATIONSHIP_ID_ATTRIBUTE)
                for sheet in workbook.iterfind(".//{*}sheet")
            }
            relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            targets = {element.get("Id"): element.attrib["Target"] for element in relationships}
            target = targets[relationship_ids[sheet_name]]
            return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except zipfile.BadZipFile, KeyError, ElementTree.ParseError:
        return b""
