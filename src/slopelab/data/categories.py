"""Categorical columns: an integer code for each row, and the levels that the codes index."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import count_codes, find_first_index, remap_codes
from slopelab.diagnostics import MAX_LISTED_VALUES, Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError

MAX_LEVELS = 1_000_000
MIN_IDENTIFIER_LABELS = 20
MIN_LEVELS_WITH_UNIT = 13  # fewer numbers with a unit are a plausible categorical variable
MAX_LISTED_LEVELS = 12
# These match many labels at once, each followed by a line break.
INTEGER_LINES = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,14})\n)*+")
NUMBER_LINES = re.compile(r"(?:-?\d+(?:\.\d+)?\n)*+")
UNCLEAN_LINE = re.compile(r"[^\S \n]| [ \n]|\n |\.0?\n")


def factorize_labels(codes: Array, labels: Sequence[str]) -> tuple[Array, tuple[str, ...]]:
    """Convert `codes` of raw `labels` to codes of sorted levels, and return both.

    Unused labels are dropped. Labels that normalise equally merge into the most frequent one.
    """
    counts = count_codes(codes, len(labels))
    (used_indices,) = counts.nonzero()
    is_complete = len(used_indices) == len(labels)
    order = _sort_distinct_labels(
        labels if is_complete else [labels[k] for k in used_indices.tolist()]
    )
    if order is not None:
        if is_complete and (np.diff(order) == 1).all():
            return codes, tuple(labels)
        table = np.full(len(labels), np.nan)
        table[used_indices[order]] = np.arange(len(order))
        sorted_labels = map(labels.__getitem__, used_indices[order].tolist())
        return remap_codes(table, codes), tuple(sorted_labels)
    indices_by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    used_labels = [labels[index] for index in indices_by_count]
    normalise = select_label_normaliser(used_labels)
    level_by_key: dict[str, str] = {}
    for label in used_labels:
        level_by_key.setdefault(normalise(label), label.strip())
    levels = list(level_by_key.values())
    is_numeric = all(re.fullmatch(r"-?\d+(\.\d+)?", level) for level in levels)
    levels.sort(key=float if is_numeric else str)
    return remap_codes(_map_labels_to_levels(levels, labels, normalise), codes), tuple(levels)


def _sort_distinct_labels(labels: Sequence[str]) -> Array | None:
    """Return the order of the levels, or None if normalisation might change or merge `labels`."""
    text = "\n".join([*labels, ""])
    if text.count("\n") != len(labels):
        return None
    if INTEGER_LINES.fullmatch(text):
        numbers = np.fromstring(text, np.int64, sep="\n")
        order = numbers.argsort()
        return order if np.diff(numbers[order]).all() else None
    if (
        NUMBER_LINES.fullmatch(text)
        or UNCLEAN_LINE.search(f"\n{text}")
        or not unicodedata.is_normalized("NFKC", text)
        or len(set(text.casefold().split("\n")[:-1])) < len(labels)
    ):
        return None
    return np.array(sorted(range(len(labels)), key=labels.__getitem__), np.intp)


def diagnose_merged_labels(
    codes: Array, labels: Sequence[str], levels: Sequence[str]
) -> Diagnostic | None:
    """Report the `labels` that were merged into one of `levels`. The caller adds the column."""
    if len(labels) == len(levels):
        return None
    used_labels = [
        labels[index] for index in np.flatnonzero(count_codes(codes, len(labels))).tolist()
    ]
    if len(used_labels) == len(levels):
        return None
    normalise = select_label_normaliser(used_labels)
    spellings = defaultdict(list)
    for label in sorted(used_labels):
        spellings[normalise(label)].append(label)
    merged = [variants for variants in spellings.values() if len(variants) > 1]
    return make_diagnostic(
        "labels_merged", spellings=merged[:MAX_LISTED_VALUES], level_count=len(merged)
    )


def encode_with_levels(
    levels: Sequence[str], codes: Array, labels: Sequence[str], column_name: str
) -> Array:
    """Convert `codes` of `labels` to codes of the training `levels`; raise on an unseen label."""
    level_codes = remap_codes(_map_labels_to_levels(levels, labels), codes)
    unseen_index = find_first_index(
        lambda new, old: np.isnan(new) & ~np.isnan(old), level_codes, codes
    )
    if unseen_index is not None:
        label = labels[int(codes[unseen_index])]
        level_text = ", ".join(levels[:MAX_LISTED_LEVELS])
        if len(levels) > MAX_LISTED_LEVELS:
            level_text += ", …"
        raise SlopelabError(
            f"{column_name} is {label[:60]!r}, which training never saw. Use one of: {level_text}."
        )
    return level_codes


def encode_with_unseen_level(levels: Sequence[str], codes: Array, labels: Sequence[str]) -> Array:
    """Convert `codes` of `labels` to codes of `levels`, with `len(levels)` for an unseen label."""
    level_codes = _map_labels_to_levels(levels, labels)
    return remap_codes(np.nan_to_num(level_codes, nan=len(levels)), codes)


def find_category_problem(
    codes: Array, levels: Sequence[str], is_declared_categorical: bool = False
) -> str | None:
    """Return why a text column is unsuitable as a categorical input, or None if it is suitable.

    Identifiers, and numbers with a unit, would only be overfitted.
    """
    if len(levels) > MAX_LEVELS:
        return f"it has {len(levels):,} levels, and the limit is {MAX_LEVELS:,}"
    counts = count_codes(codes, len(levels))
    row_count = counts.sum()
    singleton_count = np.count_nonzero(counts == 1)
    if 2 * singleton_count >= (row_count + 1 if row_count > 2 else row_count):
        return "most rows have a value of their own, as ids do"
    if is_declared_categorical or len(levels) < MIN_LEVELS_WITH_UNIT:
        return None
    patterns = set()
    for level in levels:
        patterns.add(re.sub(r"^\W?[\d.,]+", "#", level))
        if len(patterns) > 2:
            return None
    # Numbers without a unit are categorical only on request, so they are accepted.
    return None if patterns == {"#"} else "it looks like numbers with a unit"


@lru_cache(maxsize=16)  # a served model looks up the same levels in every request
def _index_levels(levels: tuple[str, ...]) -> dict[str, int]:
    return {level: index for index, level in enumerate(levels)}


def _map_labels_to_levels(
    levels: Sequence[str], labels: Sequence[str], normalise: Callable[[str], str] | None = None
) -> Array:
    """Return the index in `levels` of each label, or NaN if it has none."""
    index_by_level = _index_levels(tuple(levels))
    if all(map(index_by_level.__contains__, labels)):
        return np.fromiter(map(index_by_level.__getitem__, labels), float, len(labels))
    normalise = normalise or select_label_normaliser(levels)
    index_by_key = {normalise(level): index for index, level in enumerate(levels)}

    def find_index(label: str) -> float:
        if label in index_by_level:
            return index_by_level[label]
        # Stored models may have the level 24 for the label 24".
        return index_by_key.get(
            normalise(label), index_by_key.get(normalise(label.strip('"')), np.nan)
        )

    return np.array(list(map(find_index, labels)), float)


def select_label_normaliser(labels: Sequence[str]) -> Callable[[str], str]:
    """Return the key function under which `labels` are equal.

    It is case-sensitive if most labels look like identifiers, where abcd and ABCD differ.
    """
    if len(labels) > MIN_IDENTIFIER_LABELS:
        identifier_count = sum(not _has_regular_case(label) for label in labels)
        if 2 * identifier_count > len(labels):
            return _clean_label
    return _fold_label


def _fold_label(label: str) -> str:
    """Clean a label, and fold its case unless the case may be significant."""
    if label.isascii() and label.isdigit():  # the common case for many labels
        return label
    label = _clean_label(label)
    # A cleaned label has no leading space, so this key cannot collide with a case-folded one.
    return label.casefold() if _has_regular_case(label) else f" {label}"


def _clean_label(label: str) -> str:
    """Normalise whitespace and Unicode form, and strip a final full stop or an integer's ".0"."""
    label = " ".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".")
    return label[:-2] if label.endswith(".0") and label[:-2].lstrip("-").isdigit() else label


def _has_regular_case(label: str) -> bool:
    """Return whether each word is lower, upper or title case, unlike the codes aB3x, h and Aa."""
    if label.isdigit():
        return True
    if re.search(r"(?i)[a-z]\d+[a-z]|^([a-z])\1?$", label):
        return False
    tokens = re.findall(r"[^\W\d_]+", label)
    return all(token[1:] == token[1:].lower() or token.isupper() for token in tokens)
