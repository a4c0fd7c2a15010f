"""The loader that the code stored in MLflow models of format version 1 imports."""

from pathlib import Path
from types import SimpleNamespace

import slopelab.api.predictor


def load_model(path: Path) -> SimpleNamespace:
    """Load the model at `path`, with the attribute names that the stored code calls."""
    predictor = slopelab.api.predictor.load_model(path)
    model = SimpleNamespace(
        forecast=predictor.model.predict_with_interval, columns_from=predictor.read_inputs
    )
    return SimpleNamespace(model=model)
