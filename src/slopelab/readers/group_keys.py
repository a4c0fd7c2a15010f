"""Encoding of one or more group key columns as a single column of group codes."""

from collections.abc import Sequence

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import find_first_index, iter_column_blocks, map_blocks
from slopelab.data.categories import diagnose_merged_labels, encode_with_levels, factorize_labels
from slopelab.errors import SlopelabError
from slopelab.readers.cells import ParsedColumn

GroupKeys = dict[str, tuple[str, ...]]  # for each key column, its label in each group


def factorize_column(column: ParsedColumn) -> ParsedColumn:
    """Return a text column recoded to its sorted levels."""
    codes, levels = factorize_labels(column.values, column.labels)
    diagnostic = diagnose_merged_labels(column.values, column.labels, levels)
    return ParsedColumn(codes, diagnostic=diagnostic, labels=levels)


def factorize_groups(
    names: Sequence[str], columns: Sequence[ParsedColumn]
) -> tuple[Array, GroupKeys]:
    """Return each row's group code and each group's keys, from factorized `columns`.

    A group retains its code even if all of its rows are later dropped.
    """
    if len(columns) == 1:
        return columns[0].values, {names[0]: tuple(columns[0].labels)}
    row_groups = columns[0].values
    key_codes = np.arange(len(columns[0].labels))[:, None]  # (group_count, column_count)
    for column in columns[1:]:
        # Renumbering after each column keeps the combined codes below 2**53.
        level_count = len(column.labels)
        combined = _combine_codes(row_groups, column.values, level_count)
        unique_codes = np.empty(0)
        for block in iter_column_blocks(combined):
            unique_codes = np.union1d(unique_codes, block[~np.isnan(block)])
        if not len(unique_codes):
            raise SlopelabError(
                f"every row lacks a value for the group keys {', '.join(names)}. Choose other "
                "columns."
            )
        prefixes, codes = np.divmod(unique_codes.astype(np.intp), level_count)
        row_groups = _find_indices(combined, unique_codes)
        key_codes = np.column_stack([key_codes[prefixes], codes])
    keys = {
        name: tuple(column.labels[code] for code in codes)
        for name, column, codes in zip(names, columns, key_codes.T, strict=True)
    }
    return row_groups, keys


def encode_with_groups(keys: GroupKeys, columns: Sequence[ParsedColumn]) -> Array:
    """Return the training group code of each new row. Raise if a row's group is unseen."""
    row_codes = []
    key_codes = []
    level_counts = []
    for (name, labels), column in zip(keys.items(), columns, strict=True):
        code_by_level = {level: code for code, level in enumerate(dict.fromkeys(labels))}
        levels = list(code_by_level)
        row_codes.append(encode_with_levels(levels, column.values, column.labels, name))
        key_codes.append(np.array([code_by_level[label] for label in labels], float))
        level_counts.append(len(levels))
    row_ids, group_ids = row_codes[0], key_codes[0]
    for j in range(1, len(columns)):
        combined = _combine_codes(group_ids, key_codes[j], level_counts[j])
        unique_codes, group_ids = np.unique(combined, return_inverse=True)
        row_ids = _find_indices(
            _combine_codes(row_ids, row_codes[j], level_counts[j]), unique_codes
        )
    row_groups = _find_indices(row_ids, group_ids)

    def is_unseen(groups: Array, *codes: Array) -> Array:
        return np.isnan(groups) & ~np.isnan(codes).any(axis=0)

    if find_first_index(is_unseen, row_groups, *row_codes) is not None:
        raise SlopelabError(
            f"it has a combination of {' and '.join(keys)} that no training row has. Remove those "
            "rows."
        )
    return row_groups


def _combine_codes(prefixes: Array, codes: Array, level_count: int) -> Array:
    """Return a distinct number for each pair of a prefix and a code, or NaN if either is NaN."""
    return map_blocks(lambda prefix, code: prefix * level_count + code, prefixes, codes)


def _find_indices(codes: Array, unique_codes: Array) -> Array:
    """Return the index of each of `codes` in `unique_codes`, or NaN if it is absent."""
    order = np.argsort(unique_codes)

    def search_block(block: Array) -> Array:
        indices = order[np.searchsorted(unique_codes[order], block).clip(max=len(order) - 1)]
        return np.where(unique_codes[indices] == block, indices, np.nan)

    return map_blocks(search_block, codes)
