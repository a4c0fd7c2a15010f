"""The table of groups, and the size-limited payload from which the page renders each group."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import msgspec

from slopelab.data.dataset import DatasetMetadata
from slopelab.reporting.html.payload import FULL_DETAIL_ROWS
from slopelab.reporting.html.tables import HtmlTable

MAX_LISTED_GROUPS = 10_000  # the result files have the rest
MAX_PAYLOAD_BYTES = 9_000_000
ROW_LIMITS = 1500, 600, 240, 120, 72, 48, 36, 24, 12  # candidate limits on the rows per group
SIZE_ESTIMATE_GROUPS = 30


class GroupPanel(Protocol):
    """One view of each group, such as its fit or its forecast."""

    headers: list[str]

    def format_cells(self, code: int) -> list[str]:
        """Return the table cells of the group with this `code`, one per header."""

    def build_details(self, code: int, max_rows: int) -> dict[str, Any]:
        """Return the JSON-serializable data from which the page renders the group."""

    def list_omissions(self, max_rows: int) -> list[str]:
        """Return a phrase for each thing that the details omit under `max_rows`."""


class GroupPayload:
    """The details of the groups `codes`, with equal values stored once.

    Groups are added in order until the size exceeds `max_bytes`.

    Attributes
    ----------
    values : dict of bytes to int
        The index of each distinct JSON-encoded value.
    value_indices : dict of str to list of int
        For each detail, the index of each group's value, or -1 if the group has none.
    """

    def __init__(
        self,
        panels: Sequence[GroupPanel],
        codes: Iterable[int],
        max_rows: int,
        max_bytes: float = math.inf,
    ) -> None:
        self.byte_count = 0
        self.group_count = 0
        self.values: dict[bytes, int] = {}
        self.value_indices: dict[str, list[int]] = defaultdict(list)
        for code in codes:
            for panel in panels:
                for name, value in panel.build_details(code, max_rows).items():
                    self._add_value(name, msgspec.json.encode(value))
            self.group_count += 1
            if self.byte_count > max_bytes:
                break

    def _add_value(self, name: str, encoded: bytes) -> None:
        if encoded not in self.values:
            self.values[encoded] = len(self.values)
            self.byte_count += len(encoded) + 1
        indices = self.value_indices[name]
        indices.extend([-1] * (self.group_count - len(indices)))
        indices.append(self.values[encoded])
        self.byte_count += len(str(indices[-1])) + 1


def build_groups_section(
    metadata: DatasetMetadata, panels: Sequence[GroupPanel], ranked_codes: list[int]
) -> dict[str, Any]:
    """Return the template context of groups.html.

    Groups that are not in `ranked_codes` come last. Ungrouped data is treated as one group.
    """
    labels = metadata.group_labels or ("",)
    group_column = metadata.role_columns.get("by", "")
    if len(ranked_codes) > MAX_LISTED_GROUPS:
        tail_size = MAX_LISTED_GROUPS // 2
        ranked_codes = ranked_codes[:tail_size] + ranked_codes[-tail_size:]
    codes = list(dict.fromkeys([*ranked_codes, *range(len(labels))]))[:MAX_LISTED_GROUPS]
    headers = [group_column, *(header for panel in panels for header in panel.headers)]
    rows = [
        [labels[code], *(cell for panel in panels for cell in panel.format_cells(code))]
        for code in codes
    ]

    available_bytes = MAX_PAYLOAD_BYTES - sum(30 + len("<td>".join(row).encode()) for row in rows)
    key_columns = []  # with one grouping column, the labels in the table are the keys
    if len(metadata.group_keys) > 1:
        key_columns = [[keys[code] for code in codes] for keys in metadata.group_keys.values()]
        available_bytes -= sum(len(row[0].encode()) + 9 for row in rows)
    max_rows = _select_row_limit(panels, codes, available_bytes) if group_column else ROW_LIMITS[0]
    payload = GroupPayload(panels, codes, max_rows, available_bytes)

    omissions = [phrase for panel in panels for phrase in panel.list_omissions(max_rows)]
    if max_rows < FULL_DETAIL_ROWS:
        omissions.append("the data's last digits")
    if payload.group_count < len(codes):
        omissions.append(f"the charts of the last {len(codes) - payload.group_count:,} groups")
    if len(codes) < len(labels):
        omissions.append(f"{len(labels) - len(codes):,} of the groups")
    return {
        "column": group_column,
        "table": HtmlTable("Groups", headers, rows, selectable=True) if group_column else None,
        "omissions": omissions if group_column else [],
        "filter": " ".join(f"--where '{key}=…'" for key in metadata.group_keys),
        "data": {
            "groupColumn": group_column,
            "keyColumns": key_columns,
            "detailedCount": payload.group_count,
            "valueIndices": payload.value_indices,
            "values": [msgspec.Raw(encoded) for encoded in payload.values],
        },
    }


def _select_row_limit(panels: Sequence[GroupPanel], codes: list[int], available_bytes: int) -> int:
    """Return the largest row limit whose payload fits, extrapolating from a sample of groups."""
    sample = codes[:: math.ceil(len(codes) / SIZE_ESTIMATE_GROUPS)]
    for max_rows in ROW_LIMITS[:-1]:
        bytes_per_group = GroupPayload(panels, sample, max_rows).byte_count / len(sample)
        if bytes_per_group * len(codes) < available_bytes:
            return max_rows
    return ROW_LIMITS[-1]
