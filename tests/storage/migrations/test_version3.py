"""The migration of stored notes to diagnostics."""

import json
from pathlib import Path

import pytest

from slopelab.data.dataset import DatasetMetadata, DroppedRows
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.evaluation.metrics import Metrics
from slopelab.reporting.text.diagnostics import format_diagnostic
from slopelab.storage.documents import load_document, save_document
from tests.support import REPOSITORY_ROOT


@pytest.mark.parametrize("version", [1, 2, 3])
def test_load_document_wraps_released_notes_in_diagnostics(version):
    paths = (REPOSITORY_ROOT / f"tests/released/v{version}").rglob("metrics.json")
    notes_by_path = {path: json.loads(path.read_text())["notes"] for path in paths}
    assert any(notes_by_path.values())
    for path, notes in notes_by_path.items():
        expected = tuple(Diagnostic("legacy_note", {"text": note}) for note in notes)
        assert load_document(path, Metrics).diagnostics == expected


def save_metadata(path):
    dropped = DroppedRows("a.csv", 1, (5,), make_diagnostic("condition_failed", condition="x>1"))
    diagnostic = make_diagnostic("percent_column", column="rate")
    metadata = DatasetMetadata("a", "a.csv", dropped=(dropped,), diagnostics=(diagnostic,))
    save_document(path, metadata)
    return metadata


def test_save_document_round_trips_diagnostics():
    path = Path("dataset.json")
    metadata = save_metadata(path)
    assert load_document(path, DatasetMetadata) == metadata
    assert json.loads(path.read_text())["notes"] == ["rate is in percent: 5% is read as 5."]


def test_load_document_keeps_version3_reason_for_dropped_rows():
    path = Path("dataset.json")
    save_metadata(path)
    document = json.loads(path.read_text()) | {"format_version": 3}
    del document["diagnostics"], document["dropped"][0]["cause"]
    path.write_text(json.dumps(document))
    (dropped,) = load_document(path, DatasetMetadata).dropped
    expected = "Dropped 1 row of a.csv by the condition x>1: line 5."
    assert format_diagnostic(dropped.to_diagnostic()) == expected
