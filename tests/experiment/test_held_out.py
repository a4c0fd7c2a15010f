"""The held-out scores that DVC's train stage stores for its evaluate stage."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import slopelab
from slopelab import experiment
from slopelab.experiment.training_record import TrainingRecord
from slopelab.storage import documents

VALIDATION = "slopelab.evaluation.cross_validation.CrossValidator.cross_validate"
BACKTEST = "slopelab.forecasting.dataset_forecast.backtest_groups"


@pytest.mark.parametrize(
    ("options", "skipped_function"),
    [
        ({"loss": "huber", "penalty": "ridge"}, VALIDATION),
        ({"horizon": 3}, BACKTEST),
        ({"horizon": 3, "by": "shop"}, BACKTEST),
    ],
)
def test_resume_run_reuses_the_stored_scores(options, skipped_function):
    dates = pd.date_range("2020-01-01", periods=33, freq="MS")
    y = np.random.default_rng(0).normal(size=33).cumsum()
    frame = pd.DataFrame({"date": dates, "y": y, "shop": ["long"] * 30 + ["short"] * 3})
    run = slopelab.fit("y ~ date", frame, **options).run
    path = Path("training.json")
    documents.save_document(path, experiment.add_held_out_scores(run.training_record, run))
    record = documents.load_document(path, TrainingRecord)
    data = experiment.prepare_data(run.prepared_data.dataset, run.settings)
    with patch(skipped_function, side_effect=AssertionError("computed again")):
        resumed = experiment.resume_run(data, run.settings, record)
    assert documents.to_document(resumed.metrics) == documents.to_document(run.metrics)
