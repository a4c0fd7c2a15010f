"""The migration of documents from format version 1 to 2."""

from slopelab.storage import schema
from slopelab.storage.migrations.version1.autoregression import fit_autoregressive_errors
from slopelab.storage.schema import Document, Migrations


def _migrate_stage_plan(plan: Document) -> Document:
    """Collect the settings under one key. Version 1 had a different layout for each stage."""
    settings = {key: value for key, value in plan.items() if key != "format_version"}
    other_fields: Document = {
        key: settings.pop(key) for key in ("file_hashes", "overrides") if key in settings
    }
    settings |= settings.pop("descent", {}) | settings.pop("output", {})
    if "source" in settings:
        settings["dataset"] = settings.pop("source")
    return {"settings": settings, **other_fields}


def _migrate_design(document: Document) -> Document:
    """Extract the design. The validation results and notes beside it are also in metrics.json."""
    design = document["prepared"]
    return design | {"axes": design["geometry"]}


def _migrate_training_record(record: Document) -> Document:
    """Merge the settings, and add those for which version 1 had only one value."""
    implicit_settings = {"target": "raw", "loss": {"name": "squared"}, "penalty": {"name": "none"}}
    settings = implicit_settings | record["feature_settings"] | record["descent_settings"]
    return record | {"settings": settings, "trace": record["descent"]}


def _migrate_saved_model(saved: Document) -> Document:
    """Fit the error model, for which version 1 stored only the sufficient statistics."""
    uncertainty = saved["model"]["uncertainty"]
    uncertainty["errors"] = None
    if statistics := uncertainty["timeline"]:
        uncertainty["version1"] = fit_autoregressive_errors(statistics, uncertainty["rows"])
    return saved


MIGRATIONS: Migrations = {
    schema.StagePlanSchema: _migrate_stage_plan,
    schema.DesignSchema: _migrate_design,
    schema.TrainingRecordSchema: _migrate_training_record,
    schema.SavedModelSchema: _migrate_saved_model,
}
