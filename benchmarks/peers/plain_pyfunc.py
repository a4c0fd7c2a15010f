"""A line and its classical interval, as a plain MLflow model."""

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel
from scipy.special import stdtrit


class Line(PythonModel):
    def load_context(self, context) -> None:
        self.fit = context.model_config

    def predict(self, context, model_input: pd.DataFrame, params=None) -> pd.DataFrame:
        fit, x = self.fit, model_input["x"].to_numpy()
        prediction = fit["intercept"] + fit["slope"] * x
        leverage = (1 + (x - fit["mean"]) ** 2 / fit["variance"]) / fit["rows"]
        half = stdtrit(fit["rows"] - 2, 0.975) * np.sqrt(fit["noise"] * (1 + leverage))
        return pd.DataFrame(
            {"prediction": prediction, "lower": prediction - half, "upper": prediction + half}
        )


set_model(Line())
