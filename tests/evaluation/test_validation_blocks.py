"""Validation scores by block of rows."""

import numpy as np
import pandas as pd
import pytest

import slopelab
from slopelab.data.rows import Rows
from slopelab.evaluation.validation_blocks import BLOCK_COUNT, compute_block_scores


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, exposure, weights = rng.uniform(1, 2, size=(3, 120))
    columns = {"x": x, "exposure": exposure, "w": weights, "y": rng.poisson(4 * x * exposure) + 1}
    return pd.DataFrame(columns).assign(
        unit=np.arange(120) % 40, date=pd.date_range("2024-01-01", periods=120)
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"weights": "w", "cluster": "unit"}),
        ("y ~ x + offset(exposure)", {"loss": "huber"}),
        ("y ~ x + offset(log(exposure))", {"loss": "poisson"}),
        ("log(y) ~ x + date + offset(exposure)", {"weights": "w"}),
    ],
)
def test_block_scores_average_to_the_validation_scores(frame, formula, options):
    validation = slopelab.fit(formula, frame, **options).metrics["validation"]
    blocks = validation["blocks"]
    means = np.average([blocks["costs"], blocks["losses"]], axis=1, weights=blocks["weights"])
    assert means == pytest.approx([validation["cost"], validation["loss"]])


def test_blocks_hold_whole_clusters():
    codes = np.arange(3 * BLOCK_COUNT) // 3
    rows = Rows(input_names=("x",), target_name="y", x=[codes], y=codes, cluster_codes=codes)
    assert compute_block_scores([rows], codes, codes).costs == tuple(range(BLOCK_COUNT))
