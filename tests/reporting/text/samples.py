"""Small synthetic runs for the tests of text reporting."""

import numpy as np
import pandas as pd

from slopelab import experiment
from slopelab.data.dataset import DatasetMetadata, build_dataset
from slopelab.data.rows import Rows
from slopelab.experiment.settings import ExperimentSettings

INDEX = np.arange(120.0)
NOISE = np.random.default_rng(0).normal(0, 0.01, len(INDEX))


def make_dates(step_hours):
    """Return one date for each of `INDEX`, `step_hours` apart."""
    return np.datetime64("2020-01-01", "us") + (INDEX * step_hours * 3600).astype("timedelta64[s]")


def fit_columns(inputs, y, **settings):
    """Return the run that fits y on `inputs`, a dict of columns by name."""
    rows = Rows(tuple(inputs), list(inputs.values()), "y", y)
    dataset = build_dataset(DatasetMetadata("file", "synthetic"), rows)
    return experiment.run_experiment(dataset, ExperimentSettings.parse(settings))


def make_effect_frame():
    """Return numeric, binary and categorical inputs, with a target for each kind of loss."""
    generator = np.random.default_rng(1)
    x, z = generator.uniform(1, 5, (2, 300))
    codes, flag = generator.integers(3, size=300), generator.integers(2, size=300)
    eta = 0.8 * (x - 3) + 0.5 * codes - 0.2 * z + 0.4 * flag
    columns = {"x": x, "z": z, "g": np.array(list("abc"))[codes], "flag": flag}
    return pd.DataFrame(columns).assign(
        y=10 + eta + generator.normal(0, 0.5, 300),
        event=(eta + generator.logistic(size=300) > 0).astype(int),
        count=generator.poisson(3 * np.exp(eta / 2)),
    )
