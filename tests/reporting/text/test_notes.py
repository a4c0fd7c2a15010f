"""Grouping of repeated notes."""

from hypothesis import given
from hypothesis import strategies as st

from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.reporting.text.diagnostics import format_diagnostic, format_diagnostics
from slopelab.reporting.text.notes import group_notes


def make_group_failure(group, cause):
    return make_diagnostic("group_not_fitted", column="shop", group=group, cause=cause)


@given(st.lists(st.text(min_size=1, max_size=12), min_size=3, unique=True))
def test_group_notes_summarises_failures_with_the_same_cause_code(groups):
    repeated = [
        make_group_failure(group, make_diagnostic("error", message=f"It has {index} rows."))
        for index, group in enumerate(groups)
    ]
    distinct = make_group_failure("x", Diagnostic("too_few_rows"))
    summary, single = group_notes([*repeated, distinct])
    assert summary.text.startswith(f"{len(groups)} notes")
    assert summary.members == format_diagnostics(repeated)
    assert single == (format_diagnostic(distinct), [])


def test_group_notes_lists_each_column_separately():
    diagnostics = [make_diagnostic("percent_column", column=f"x{j}") for j in range(4)]
    assert [note.text for note in group_notes(diagnostics)] == format_diagnostics(diagnostics)


def test_group_notes_drops_a_legacy_note_that_duplicates_a_message():
    diagnostic = Diagnostic("binary_target")
    legacy = make_diagnostic("legacy_note", text=format_diagnostic(diagnostic))
    assert len(group_notes([diagnostic, legacy])) == 1
