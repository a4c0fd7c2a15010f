"""Escaping of user-supplied text in Markdown."""

import re


def format_code_span(text: str) -> str:
    """Return `text` as a code span on one line. In a table cell, `|` must be escaped as well."""
    longest_backtick_run = max((len(run) for run in re.findall("`+", text)), default=0)
    delimiter = "`" * (longest_backtick_run + 1)
    padding = " " if longest_backtick_run else ""
    return f"{delimiter}{padding}{' '.join(text.split())}{padding}{delimiter}"
