"""Context-dependent detection of missing-value markers among labels: beside K, Na is sodium."""

import re
from collections.abc import Sequence

from slopelab.readers.patterns import is_missing

# The exact spellings that programs write. Nan, Nat and None are also names and survey answers.
ALWAYS_MISSING = ("", "n/a", "N/A", "n.a.", "#N/A", "nan", "NaN", "NaT", "null", "NULL")
REGION_CODES = {"EU", "EMEA", "APAC", "APJ", "LATAM", "AMER", "MEA", "MENA", "ANZ", "ASEAN", "DACH"}
CHEMICAL_FORMULA_PATTERN = r"(?:[A-Z][a-z]?\d?){1,3}[+-]*"


def find_missing_labels(labels: Sequence[str]) -> set[str]:
    """Return the subset of a column's `labels` that denote a missing value."""
    markers = set(filter(is_missing, labels))
    other_labels = [label for label in labels if label not in markers]
    return {marker for marker in markers if not _is_level(marker, other_labels)}


def _is_level(marker: str, other_labels: list[str]) -> bool:
    if marker in ALWAYS_MISSING:
        return False
    if marker.lower() == "na":
        return _is_abbreviation(marker, other_labels)
    if not any(map(str.isalpha, marker)):  # "-" is a level beside "+"
        return any(not any(map(str.isalnum, label)) for label in other_labels)
    return marker.isalpha()


def _is_abbreviation(marker: str, other_labels: list[str]) -> bool:
    """Return whether a spelling of NA is a code of the same type as most of `other_labels`."""
    if any(label.lower() == "yes" for label in other_labels):  # then NO is not Norway
        return False
    if marker == "Na":
        code_pattern = CHEMICAL_FORMULA_PATTERN
    elif marker.isupper():
        if not REGION_CODES.isdisjoint(other_labels):
            return True
        # If every label is uppercase, only its length can identify an abbreviation.
        code_pattern = "[A-Z]{2,3}" if all(map(str.isupper, other_labels)) else "[A-Z]{2,}"
    else:
        if not REGION_CODES.isdisjoint(map(str.upper, other_labels)):
            return True
        code_pattern = "[a-z]{2}"
    code_count = sum(bool(re.fullmatch(code_pattern, label)) for label in other_labels)
    return code_count > 0 and 2 * code_count >= len(other_labels)
