"""Grouping of repeated notes, so that a thousand failed groups take one line."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from slopelab.diagnostics import Diagnostic
from slopelab.reporting.text.diagnostics import Interface, format_diagnostic

MAX_UNGROUPED_NOTES = 2


class NoteGroup(NamedTuple):
    """One line in a list of notes."""

    text: str
    members: list[str]  # the notes that `text` summarises; empty if it is a note itself


def group_notes(notes: Iterable[Diagnostic | str], interface: Interface = "cli") -> list[NoteGroup]:
    """Format the notes, drop duplicates, and summarise those that differ only in file or group.

    A string is a sentence that is already formatted, and is never summarised.
    """
    texts_by_key: dict[Hashable, dict[str, None]] = defaultdict(dict)
    for note in notes:
        if isinstance(note, str):
            texts_by_key[note][note] = None
        else:
            text = format_diagnostic(note, interface)
            texts_by_key[_get_grouping_key(note) or text][text] = None
    groups = []
    for texts in map(list, texts_by_key.values()):
        if len(texts) > MAX_UNGROUPED_NOTES:
            groups.append(NoteGroup(f"{len(texts):,} notes like this: {texts[0]}", texts))
        else:
            groups += [NoteGroup(text, []) for text in texts]
    return groups


def _get_grouping_key(diagnostic: Diagnostic) -> Hashable | None:
    """Return the code and the general parameters; None unless it recurs by file or by group."""
    code, parameters = diagnostic.code, diagnostic.parameters
    match code:
        case "group_not_fitted" | "group_not_forecast":
            return code, parameters["cause"]["code"]
        case "rows_dropped":
            return code, repr(parameters["cause"])
        case "possible_total":
            return (code,)
    return None
