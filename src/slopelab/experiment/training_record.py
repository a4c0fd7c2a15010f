"""The stored record of a training step."""

from dataclasses import dataclass
from typing import Any

from slopelab.data.arrays import Array
from slopelab.data.dataset import DatasetMetadata
from slopelab.descent.trace import Trace
from slopelab.evaluation.cross_validation import ValidationResult
from slopelab.features.feature_map import FeatureMap
from slopelab.features.scaling import Scaling
from slopelab.forecasting.backtest import GroupBacktests
from slopelab.models.linear_model import unscale_theta
from slopelab.settings.serialization import flatten_config


@dataclass(frozen=True)
class TrainingRecord:
    """The contents of training.json: the data's metadata, the settings and the descent.

    Only DVC's train stage sets `validation` or `backtests`, for its evaluate stage to reuse.
    """

    metadata: DatasetMetadata
    settings: dict[str, Any]  # as a config mapping, so that reading them needs no plug-in
    feature_map: FeatureMap
    scaling: Scaling
    trace: Trace
    validation: ValidationResult | None = None
    backtests: GroupBacktests | None = None  # with `dates` as integer timestamps

    def compute_theta_history(self) -> Array:
        """Return θ in the features' units, with shape (recorded steps, coefficients)."""
        return unscale_theta(self.feature_map, self.scaling, self.trace.history.scaled_thetas)

    def flatten_settings(self) -> dict[str, Any]:
        """Return the settings that affect this run, keyed by their dotted names."""
        settings = flatten_config(self.settings)
        if self.feature_map.date_encoding is None:
            settings = {
                key: value for key, value in settings.items() if not key.startswith("encoding")
            }
        return {"dataset": self.metadata.name} | settings
