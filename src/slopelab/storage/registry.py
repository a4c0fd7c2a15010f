"""The schema of each class that is stored as a top-level document.

Migrations are selected by schema, so renaming a stored class cannot change a format.
"""

from msgspec import Struct

from slopelab.data.dataset import DatasetMetadata
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.training_record import TrainingRecord
from slopelab.features.design import Design
from slopelab.features.within_design import WithinDesign
from slopelab.storage import schema
from slopelab.storage.provenance import RunMetadata
from slopelab.storage.sweeps import SweepRecord

_SCHEMAS: dict[type, type[Struct]] = {
    DatasetMetadata: schema.DatasetMetadataSchema,
    Design: schema.DesignSchema,
    WithinDesign: schema.DesignSchema,
    Metrics: schema.MetricsSchema,
    RunMetadata: schema.RunMetadataSchema,
    SweepRecord: schema.SweepRecordSchema,
    TrainingRecord: schema.TrainingRecordSchema,
}


def register_schema(document_class: type, document_schema: type[Struct]) -> None:
    """Register a class whose module depends on this one, and so cannot be listed above."""
    _SCHEMAS[document_class] = document_schema


def get_schema(document_class: type) -> type[Struct]:
    """Return the schema in which instances of `document_class` are stored."""
    return _SCHEMAS[document_class]
