"""Migrations of stored documents. Module `versionN` converts format version N to N + 1.

Each module's `MIGRATIONS` maps a schema to its migration. Documents of other schemas are unchanged.
"""

from msgspec import Struct

from slopelab.storage.migrations import version1, version2, version3
from slopelab.storage.schema import Document

MIGRATIONS_BY_VERSION = {1: version1.MIGRATIONS, 2: version2.MIGRATIONS, 3: version3.MIGRATIONS}


def migrate_document(document: Document, document_schema: type[Struct], version: int) -> Document:
    """Convert `document` from format `version` to the current format."""
    for source_version, migrations in MIGRATIONS_BY_VERSION.items():
        if version <= source_version and document_schema in migrations:
            document = migrations[document_schema](document)
    return document
