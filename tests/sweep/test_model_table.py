"""The table of a sweep's models side by side."""

from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

from slopelab.sweep.model_table import MAX_MODELS
from tests.support import REPOSITORY_ROOT

pytestmark = pytest.mark.slow

HOMES_FILE = REPOSITORY_ROOT / "docs/homes.csv"


def test_model_table_matches_statsmodels_with_one_column_per_model(run_untracked):
    formulas = "price ~ size + garden + age", "price ~ size"
    options = [f"--formula={formula}" for formula in formulas]
    run_untracked("-m", HOMES_FILE, *options, "errors=classical", "alpha=0.3,0.5")
    table = pd.read_csv(next(Path("runs").glob("*/models.csv")), index_col=[0, 1])
    assert len(table.columns) == 2
    for formula in formulas:
        fit = smf.ols(formula, pd.read_csv(HOMES_FILE)).fit()
        column = table[f"dataset.formula={formula}"]
        assert float(column["size", "estimate"]) == approx(fit.params["size"])
        assert float(column["size", "standard_error"]) == approx(fit.bse["size"])
        assert pd.isna(column["age", "estimate"]) == ("age" not in formula)


def test_model_table_is_truncated_and_removed_when_there_is_one_model(run_untracked):
    arguments = "-m", "dataset=book", "hydra.sweep.dir=out"
    run_untracked(*arguments, "penalty=ridge", "penalty.strength=range(1,11)")
    assert pd.read_csv("out/models.csv").shape[1] == 2 + MAX_MODELS
    assert run_untracked(*arguments, "alpha=0.5,1").code == 0
    assert not Path("out/models.csv").exists()
