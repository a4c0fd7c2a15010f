"""The MLflow model. MLflow copies this file into each model and runs it, so nothing is pickled."""

import pkgutil
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import slopelab


class Forecaster(PythonModel):
    def load_context(self, context: Any) -> None:
        plugins = map(pkgutil.resolve_name, context.model_config["plugins"])
        self.model = slopelab.load_model(context.artifacts["model"], plugins)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        level = (params or {}).get("level", 0.95)
        prediction, lower, upper = self.model.predict_with_interval(_as_frame(model_input), level)
        return pd.DataFrame({"prediction": prediction, "lower": lower, "upper": upper}, copy=False)


def _as_frame(given: Any) -> Any:
    """Whatever the type hint says, MLflow passes on records, or columns by name, as they came."""
    if isinstance(given, dict):
        columns = _unwrapped(given)
        return pd.DataFrame(columns if any(map(np.ndim, columns.values())) else [columns])
    if isinstance(given, list) and given and isinstance(given[0], dict):
        return pd.DataFrame(map(_unwrapped, given))
    return given


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """MLflow's server makes even a single value an array, with no axis."""
    return {key: each[()] if isinstance(each, np.ndarray) else each for key, each in record.items()}


set_model(Forecaster())
