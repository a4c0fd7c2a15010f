"""The settings of an experiment, grouped by the step that uses them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slopelab.data.batch import SharedByBatch
from slopelab.descent.settings import DescentSettings
from slopelab.evaluation.metrics import ForecastSettings
from slopelab.features.design import FeatureSettings
from slopelab.inference.estimator import InferenceSettings
from slopelab.settings.serialization import to_config
from slopelab.settings.validation import extract_settings, get_field_names

SETTING_SECTIONS = FeatureSettings, DescentSettings, InferenceSettings, ForecastSettings
SETTING_KEYS = [key for section in SETTING_SECTIONS for key in get_field_names(section)]


@dataclass(frozen=True)
class ExperimentSettings(SharedByBatch):
    """The validated settings of every step."""

    features: FeatureSettings = FeatureSettings()
    descent: DescentSettings = DescentSettings()
    inference: InferenceSettings = InferenceSettings()
    forecast: ForecastSettings = ForecastSettings()

    @staticmethod
    def parse(config: Mapping[str, Any]) -> ExperimentSettings:
        """Validate the `SETTING_KEYS` in `config`. Missing keys take their defaults."""
        return ExperimentSettings(
            extract_settings(FeatureSettings, config),
            extract_settings(DescentSettings, config),
            extract_settings(InferenceSettings, config),
            extract_settings(ForecastSettings, config),
        )

    def to_training_config(self) -> dict[str, Any]:
        """Return the settings that determine the fitted model, as a config mapping."""
        return to_config(self.features) | to_config(self.descent) | to_config(self.inference)

    def to_config(self) -> dict[str, Any]:
        """Return all the settings as a config mapping."""
        return self.to_training_config() | to_config(self.forecast)
