"""The tuned constants of the seasonal autoregression, and of its weight in the ensemble."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Hyperparameters(NamedTuple):
    """The contents of `hyperparameters.json`, which `make tune` writes."""

    ridge_strength: float
    huber_threshold: float  # in robust standard deviations; near 0, the loss is the absolute error
    prior_exponent: float  # a seasonal predictor's prior weight is proportional to 1 / MAE^exponent
    weight_exponent: float  # the same for a model's weight in the ensemble
    naive_prior: (
        float  # the seasonal naive forecast's prior weight, per step ahead / history length
    )


@cache
def load_hyperparameters() -> Hyperparameters:
    """Return the packaged hyperparameters."""
    text = files("slopelab.forecasting").joinpath("hyperparameters.json").read_text()
    return Hyperparameters(**json.loads(text))
