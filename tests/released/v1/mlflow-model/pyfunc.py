"""The MLflow model. MLflow copies this file into each model and runs it, so nothing is pickled."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from slopelab.edges.storage.models import load_model


class Forecaster(PythonModel):
    def load_context(self, context: Any) -> None:
        self.model = load_model(Path(context.artifacts["model"])).model

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        level = (params or {}).get("level", 0.95)
        prediction, lower, upper = self.model.forecast(self.model.columns_from(model_input), level)
        return pd.DataFrame({"prediction": prediction, "lower": lower, "upper": upper})


set_model(Forecaster())
