"""Loading and validation of model.json, including the plug-ins that it refers to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from slopelab.data.arrays import Array
from slopelab.data.dataset import DatasetMetadata
from slopelab.data.rows import ensure_row_count
from slopelab.descent.trace import Status
from slopelab.errors import SlopelabError
from slopelab.evaluation.training_summary import TrainingSummary
from slopelab.features.encodings import UnloadedEncoding
from slopelab.features.feature_map import FeatureMap
from slopelab.features.terms import InputColumn
from slopelab.forecasting.forecaster import Forecaster
from slopelab.models.grouped_model import GroupedModel
from slopelab.models.linear_model import LinearModel
from slopelab.models.protocol import Model
from slopelab.settings.components import (
    SOURCE_HASH_KEY,
    TARGET_KEY,
    find_source_files,
    get_constructor_options,
    get_qualified_name,
    matches_source_hash,
)
from slopelab.storage import documents, registry, schema

MODEL_FILE = "model.json"


@dataclass(frozen=True)
class SavedModel:
    """The content of model.json. Exactly one of `model`, `grouped_model` and `forecaster` is set.

    `theta` and `status` are those of the descent, and None for a forecaster.
    """

    theta: Array | None  # informational: predictions use the model's scaled coefficients
    dataset: str
    title: str
    status: str | None
    model: LinearModel | None
    grouped_model: GroupedModel | None = None
    forecaster: Forecaster | None = None
    training_summary: TrainingSummary | None = None

    @staticmethod
    def from_model(
        model: Model,
        metadata: DatasetMetadata,
        status: Status | None,
        training_summary: TrainingSummary | None = None,
    ) -> SavedModel:
        """Wrap `model`, which was fitted to the dataset that `metadata` describes."""
        saved = SavedModel(
            None, metadata.name, metadata.title, None, None, training_summary=training_summary
        )
        if isinstance(model, Forecaster):
            return replace(saved, forecaster=model)
        if isinstance(model, GroupedModel):
            return replace(saved, theta=model.theta, status=status, grouped_model=model)
        assert isinstance(model, LinearModel)
        return replace(saved, theta=model.theta, status=status, model=model)

    @property
    def models(self) -> tuple[LinearModel, ...]:
        """The regression of each group, the single regression, or none for a forecaster."""
        if self.grouped_model:
            return self.grouped_model.models
        return (self.model,) if self.model else ()

    @property
    def predictor(self) -> Model:
        """Whichever of `forecaster`, `grouped_model` and `model` is set."""
        return self.forecaster or self.grouped_model or self.models[0]


registry.register_schema(SavedModel, schema.SavedModelSchema)


def load_saved_model(path: Path, plugins: Iterable[type] = ()) -> SavedModel:
    """Load a model.json, or the one in a directory. `plugins` are the trusted plug-in classes."""
    saved = _read_model_file(path)
    plugins = list(plugins)
    models = tuple(
        replace(model, feature_map=attach_plugins(model.feature_map, plugins))
        for model in saved.models
    )
    try:
        if saved.forecaster:
            saved.forecaster.validate_shapes()
            return saved
        _validate_model(models[0])
    except SlopelabError:
        raise
    except ValueError, IndexError, TypeError, ArithmeticError, StopIteration:
        raise documents.make_corrupt_file_error(path, "its fields are inconsistent") from None
    if saved.grouped_model:
        return replace(saved, grouped_model=replace(saved.grouped_model, models=models))
    return replace(saved, model=models[0])


def list_required_plugins(path: Path) -> list[str]:
    """Return the qualified names of the plug-in encodings that the model at `path` uses."""
    path = _resolve_model_path(path)
    if path.is_file() and TARGET_KEY.encode() not in path.read_bytes():  # avoids parsing it twice
        return []
    targets = {
        str(column.encoding.config[TARGET_KEY])
        for column in _read_model_file(path).predictor.inputs
        if isinstance(column.encoding, UnloadedEncoding)
    }
    return sorted(targets)


def attach_plugins(feature_map: FeatureMap, plugins: Iterable[type]) -> FeatureMap:
    """Replace each `UnloadedEncoding` whose class is among `plugins` with an instance of it."""
    classes_by_name = {get_qualified_name(plugin_class): plugin_class for plugin_class in plugins}
    inputs = tuple(_attach_plugin(column, classes_by_name) for column in feature_map.inputs)
    return replace(feature_map, inputs=inputs)


def _attach_plugin(column: InputColumn, classes_by_name: dict[str, type]) -> InputColumn:
    if not isinstance(column.encoding, UnloadedEncoding):
        return column
    config = column.encoding.config
    plugin_class = classes_by_name.get(str(config[TARGET_KEY]))
    if plugin_class is None:
        return column
    # A class defined in a notebook has no source file, so its hash cannot be verified.
    stored_hash = config.get(SOURCE_HASH_KEY)
    if find_source_files(plugin_class) and not matches_source_hash(plugin_class, stored_hash):
        raise SlopelabError(
            f"{get_qualified_name(plugin_class)} has been edited since this model was fitted, so "
            "it may encode differently. Refit, or load the run's MLflow model, which includes the "
            "original code."
        )
    return replace(column, encoding=plugin_class(**get_constructor_options(config)))


def _resolve_model_path(path: Path) -> Path:
    return path / MODEL_FILE if path.is_dir() else path


def _read_model_file(path: Path) -> SavedModel:
    path = _resolve_model_path(path)
    if not path.is_file():
        raise SlopelabError(
            f"There is no model at {path}. Check the path; a diverged run has none."
        )
    saved = documents.load_document(path, SavedModel)
    if not (saved.models or saved.forecaster):
        raise documents.make_corrupt_file_error(path, "it contains no model")
    return saved


def _validate_model(model: LinearModel) -> Array | None:
    """Evaluate predictions and standard errors, so that inconsistent fields raise an exception."""
    feature_count = len(model.feature_map.feature_names)
    vectors = model.scaling.shift, model.scaling.scale, model.scaled_coefficients[1:]
    range_endpoints = [
        input_range.to_array(column.encoding is not None)
        for column, input_range in zip(model.feature_map.inputs, model.input_ranges, strict=True)
    ]
    if any(vector.shape != (feature_count,) for vector in vectors):
        raise ValueError(f"Expected vectors of length {feature_count}")
    model.predict_with_interval(ensure_row_count(range_endpoints, 2))
    return model.standard_errors
