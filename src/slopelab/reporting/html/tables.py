"""Declarative specifications of the report's tables and hyperlinks."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Hyperlink:
    """The text and target of an anchor element."""

    text: str
    href: str

    @classmethod
    def from_path(cls, text: str, relative_path: str) -> Hyperlink:
        """Return a link to a path that is relative to the page."""
        return cls(text, quote(relative_path.replace("\\", "/"), errors="surrogateescape"))

    @classmethod
    def from_url(cls, text: str, url: str | None) -> Hyperlink | None:
        """Return a link to `url`, or None unless its scheme is HTTP or HTTPS."""
        return cls(text, url) if url and url.startswith(("http://", "https://")) else None


@dataclass(frozen=True)
class HtmlTable:
    """A table of formatted cells, in which "-" is a missing value.

    `label` is its accessible name. If it is `sortable`, numeric columns sort numerically. If it
    is `selectable`, clicking a row selects that group.
    """

    label: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str | Hyperlink]]
    sortable: bool = True
    selectable: bool = False
