"""The migration of documents from format version 2 to 3, which introduced formula terms."""

from slopelab.storage import schema
from slopelab.storage.schema import Document, Migrations


def _migrate_metadata(metadata: Document) -> Document:
    """Add the group keys. Version 2 grouped by at most one column."""
    group_column = metadata.get("roles", {}).get("by")
    return metadata | {"keys": {group_column: metadata["groups"]} if group_column else {}}


def _migrate_training_record(record: Document) -> Document:
    """Add the solver's name. Version 2 reported the optimizer's name for every solver."""
    trace = record["trace"] | {"solver": record["settings"]["optimizer"]["name"]}
    return _add_terms(record) | {"data": _migrate_metadata(record["data"]), "trace": trace}


def _migrate_saved_model(saved: Document) -> Document:
    if groups := saved.get("groups"):
        models = [_add_terms(model) for model in groups["models"]]
        keys = [[index] for index in range(len(models))]
        return saved | {"groups": {"by": [groups["by"]], "keys": keys, "models": models}}
    return saved | {"model": _add_terms(saved["model"])}


def _add_terms(document: Document) -> Document:
    """Add one single-factor term for each feature of `document["features"]`.

    Version 2 ordered the features by input, and `curves` listed those that had polynomial powers.
    """
    feature_map = document["features"]
    curves = {curve["feature"]: curve for curve in feature_map["curves"]}
    factors: list[Document] = []
    end_index = 0
    for input_index, feature_count in enumerate(_count_features(feature_map)):
        feature_index = end_index
        end_index += feature_count
        if _get_levels(feature_map["inputs"][input_index]):
            factors.append({"input": input_index, "reference": 0})
            continue
        component_index = 0
        while feature_index < end_index:
            linear_factor = {"input": input_index, "part": component_index}
            component_factors = [linear_factor]
            if curve := curves.get(feature_index):
                centring = {"centre": curve["centre"], "radius": curve["radius"]}
                for power in range(2, feature_map["degree"] + 1):
                    component_factors.append(linear_factor | centring | {"power": power})
            factors += component_factors
            feature_index += len(component_factors)
            component_index += 1
    terms = [{"factors": [factor]} for factor in factors]
    return document | {"features": feature_map | {"terms": terms}}


def _count_features(feature_map: Document) -> list[int]:
    """Return the number of features that each input produced."""
    inputs = feature_map["inputs"]
    degree = feature_map["degree"]
    counts = [len(levels) - 1 if levels else degree for levels in map(_get_levels, inputs)]
    # Date inputs share one encoding, which may be an unloaded plug-in. They therefore divide the
    # remaining features equally.
    date_indices = [j for j, column in enumerate(inputs) if column["encoding"]]
    date_feature_count = len(feature_map["names"]) - sum(counts) + degree * len(date_indices)
    for j in date_indices:
        counts[j] = date_feature_count // len(date_indices)
    return counts


def _get_levels(input_column: Document) -> list[str]:
    return input_column.get("notation", {}).get("levels", [])


MIGRATIONS: Migrations = {
    schema.DatasetMetadataSchema: _migrate_metadata,
    schema.DesignSchema: _add_terms,
    schema.TrainingRecordSchema: _migrate_training_record,
    schema.SavedModelSchema: _migrate_saved_model,
}
