"""The migration of documents from format version 3 to 4, where notes became diagnostics."""

from slopelab.storage import schema
from slopelab.storage.schema import Document, Migrations


def _migrate_metadata(metadata: Document) -> Document:
    dropped = []
    for rows in metadata["dropped"]:
        # Version 1 stored no reason, since it dropped rows only for missing values.
        cause = _wrap_text(rows["reason"]) if "reason" in rows else {"code": "missing_value"}
        dropped.append(rows | {"cause": cause})
    return _add_diagnostics(metadata) | {"dropped": dropped}


def _migrate_training_record(record: Document) -> Document:
    return record | {"data": _migrate_metadata(record["data"])}


def _migrate_metrics(metrics: Document) -> Document:
    if groups := metrics.get("groups"):
        metrics = metrics | {"groups": [_add_diagnostics(group) for group in groups]}
    return _add_diagnostics(metrics)


def _add_diagnostics(document: Document) -> Document:
    return document | {"diagnostics": [_wrap_text(note) for note in document["notes"]]}


def _wrap_text(text: str) -> Document:
    return {"code": "legacy_note", "parameters": {"text": text}}


MIGRATIONS: Migrations = {
    schema.DatasetMetadataSchema: _migrate_metadata,
    schema.TrainingRecordSchema: _migrate_training_record,
    schema.MetricsSchema: _migrate_metrics,
}
