"""Matching of a column name that a user gives against the names that a table has."""

import unicodedata
from collections.abc import Sequence


def normalize_name(name: str) -> str:
    """Return the name in Unicode normalization form NFC."""
    return unicodedata.normalize("NFC", name)


def fold_name(name: str) -> str:
    """Return a key that ignores letter case and the Unicode normalization form."""
    return normalize_name(unicodedata.normalize("NFD", name).casefold())


def match_name(name: str, candidates: Sequence[str]) -> list[int]:
    """Return the indices of the best matches: exact, else canonically equivalent, else caseless."""
    for to_key in (str, normalize_name, fold_name):
        key = to_key(name)
        indices = [index for index, candidate in enumerate(candidates) if to_key(candidate) == key]
        if indices:
            return indices
    return []
