"""The loss that a saved model is judged by."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.models.stored_loss import StoredLoss


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    counts = rng.poisson(np.exp(1 + x / 2))
    columns = {"x": x, "amount": counts + 0.5, "count": counts, "event": (counts > 2) * 1}
    return pd.DataFrame(columns | {"shop": list("ab") * 30})


@pytest.mark.parametrize("by", [(), ("--by=shop",)])
@pytest.mark.parametrize(
    ("target", "overrides"),
    [
        ("amount", "target=log"),
        ("amount", "loss=huber"),
        ("amount", "loss=quantile"),
        ("amount", "loss=gamma"),
        ("count", "loss=poisson"),
        ("event", "loss=logistic"),
    ],
)
def test_compute_losses_of_saved_model_averages_to_train_loss(
    run_untracked, frame, target, overrides, by
):
    frame.to_csv("rows.csv", index=False)
    output = run_untracked("rows.csv", "--x=x", f"--y={target}", overrides, *by).json
    entries = output if by else [output]
    predictor = slopelab.load_model(entries[0]["model"])
    x, y = predictor.read_inputs(frame), frame[target].to_numpy()
    losses = predictor.model.compute_losses(x, y, predictor.predict(frame))
    assert losses.mean() == approx(np.mean([entry["train_loss"] for entry in entries]))


def test_compute_is_finite_for_probability_that_rounds_to_one():
    model = slopelab.fit([0, 1, 2, 3], [0, 1, 0, 1], loss="logistic").model
    assert np.isfinite(model.scoring_loss.compute(np.zeros(1), np.ones(1))).all()


def test_from_loss_keeps_options():
    model = slopelab.fit(
        [0, 1, 2, 3], [0, 1, 0, 1], loss={"name": "quantile", "quantile": 0.9}
    ).model
    assert model.scoring_loss == StoredLoss("quantile", {"quantile": 0.9})
