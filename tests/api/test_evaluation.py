"""`slopelab.evaluate`, against scikit-learn's metrics and statsmodels' intervals."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import sparse
from sklearn import metrics

import slopelab
from slopelab.data import spool
from slopelab.evaluation import model_scores
from tests.support import REPOSITORY_ROOT

RELEASED = REPOSITORY_ROOT / "tests/released"


def make_rows(seed, row_count=240):
    rng = np.random.default_rng(seed)
    x, noise, error = rng.normal(size=(3, row_count))
    shop = rng.integers(3, size=row_count)
    return pd.DataFrame(
        {
            "x": x,
            "noise": noise,
            "shop": np.array(["a", "b", "c"])[shop],
            "w": rng.uniform(0.5, 2, row_count),
            "y": 20 + 2 * x + shop + error,
            "count": rng.poisson(np.exp(1 + x / 2)),
            "status": np.where(2 * x + error > 0, "stay", "leave"),
        }
    )


TRAINING, NEW = make_rows(0), make_rows(1)


def test_evaluate_has_the_documented_columns():
    table = slopelab.evaluate(slopelab.fit("y ~ x", TRAINING), NEW)
    assert " ".join(table) == "model rows loss cost rmse mae coverage drifted_inputs verdict"


@pytest.mark.parametrize("roles", [{}, {"by": "shop"}, {"weights": "w"}])
def test_errors_match_scikit_learn(roles):
    result = slopelab.fit("y ~ x", TRAINING, **roles)
    arguments = {"y_true": NEW.y, "y_pred": result.predict(NEW)}
    arguments["sample_weight"] = NEW.w if "weights" in roles else None
    rmse = metrics.root_mean_squared_error(**arguments)
    expected = [rmse**2 / 2, rmse, metrics.mean_absolute_error(**arguments)]
    assert slopelab.evaluate([result], NEW).loc[0, ["cost", "rmse", "mae"]].tolist() == approx(
        expected
    )


@pytest.mark.parametrize(
    ("formula", "loss", "compute_expected"),
    [
        ("status ~ x", "logistic", lambda p: metrics.log_loss(NEW.status, p)),
        ('C(status, ref="stay") ~ x', "logistic", lambda p: metrics.log_loss(NEW.status, 1 - p)),
        ("count ~ x", "poisson", lambda p: metrics.mean_poisson_deviance(NEW["count"], p) / 2),
        ("y ~ x", "gamma", lambda p: metrics.mean_gamma_deviance(NEW.y, p) / 2),
        ("log(y) ~ x", "squared", lambda p: np.mean(np.log(NEW.y / p) ** 2) / 2),
        (
            "y ~ x",
            {"name": "quantile", "quantile": 0.9},
            lambda p: metrics.mean_pinball_loss(NEW.y, p, alpha=0.9),
        ),
    ],
)
def test_loss_matches_scikit_learn(formula, loss, compute_expected):
    result = slopelab.fit(formula, TRAINING, loss=loss)
    table = slopelab.evaluate([result], NEW)
    assert table.loss[0] == approx(compute_expected(result.predict(NEW)))
    assert table.attrs["training_loss"] == approx([result.metrics["validation_loss"]])


def test_coverage_matches_statsmodels():
    lower, upper = smf.ols("y ~ x", TRAINING).fit().get_prediction(NEW).conf_int(obs=True).T
    table = slopelab.evaluate(slopelab.fit("y ~ x", TRAINING), NEW)
    assert table.coverage[0] == approx(NEW.y.between(lower, upper).mean())


def test_verdicts_compare_each_model_with_the_first():
    formulas = "y ~ x", "y ~ x + shop", "y ~ noise", "y ~ x + noise", "y ~ x"
    table = slopelab.evaluate([slopelab.fit(formula, TRAINING) for formula in formulas], NEW)
    assert table.verdict.tolist() == [None, "better", "worse", "tie", "tie"]


def test_verdict_does_not_depend_on_a_third_model():
    quantiles = {"name": "quantile", "quantile": 0.9}
    models = [
        slopelab.fit("y ~ x", TRAINING.assign(y=TRAINING.y + b), loss=quantiles) for b in (-2, 0)
    ]
    models.append(slopelab.fit("y ~ x", TRAINING))
    assert slopelab.evaluate(models, NEW).verdict[1] == "better"  # by cost, it is worse


def test_verdict_allows_for_the_clusters_of_training():
    shifts = np.repeat([3.0, -3, 3, 3, -3, 3], 40)
    new_rows = NEW.assign(unit=np.repeat(list("pqrstu"), 40), y=NEW.y + shifts)
    training = TRAINING.assign(unit=new_rows.unit)
    models = [
        slopelab.fit("y ~ x", training.assign(y=training.y + bias), cluster="unit")
        for bias in (-1, 1)
    ]
    assert slopelab.evaluate(models, new_rows).verdict[1] == "tie"
    assert slopelab.evaluate(models, new_rows.drop(columns="unit")).verdict[1] == "better"


def test_verdict_allows_for_a_date_column_that_is_no_input():
    dates = pd.date_range("2024-01-01", periods=6).repeat(40)
    new_rows = NEW.assign(day=dates, y=NEW.y + np.repeat([3.0, -3, 3, 3, -3, 3], 40))
    models = [slopelab.fit("y ~ x", TRAINING.assign(y=TRAINING.y + bias)) for bias in (-1, 1)]
    assert slopelab.evaluate(models, new_rows).verdict[1] == "tie"


@pytest.mark.parametrize(
    ("formula", "roles", "column", "value"),
    [
        ("y ~ x + shop", {}, "shop", "d"),
        ("y ~ x", {"by": "shop"}, "shop", "d"),
        ("y ~ noise", {}, "noise", np.nan),
        ("y ~ log(w)", {}, "w", 0.0),
        ("y ~ log(w)", {"by": "shop"}, "w", -1.0),
        ("log(y) ~ x", {}, "y", 0.0),
        ("y ~ x", {}, "y", np.nan),
    ],
)
def test_rows_that_one_model_cannot_score_are_left_out_for_all(formula, roles, column, value):
    models = [slopelab.fit("y ~ x", TRAINING), slopelab.fit(formula, TRAINING, **roles)]
    new_rows = NEW.copy()
    new_rows.loc[:6, column] = value
    table = slopelab.evaluate(models, new_rows)
    assert table.rows.tolist() == [233, 233]
    assert table.rmse.tolist() == approx(slopelab.evaluate(models, NEW[7:]).rmse.tolist())
    assert table.attrs["notes"][0].startswith("Left out: 7 rows")


def test_evaluate_explains_why_no_row_is_scored():
    with pytest.raises(slopelab.SlopelabError, match=r"240 rows .* a level of shop"):
        slopelab.evaluate(slopelab.fit("y ~ shop", TRAINING), NEW.assign(shop="d"))


def test_evaluate_rejects_swapped_arguments():
    with pytest.raises(slopelab.SlopelabError, match="Pass the models first"):
        slopelab.evaluate(NEW, ["model.json"])


def test_evaluate_rejects_models_of_different_targets():
    models = [slopelab.fit(formula, TRAINING) for formula in ("y ~ x", "count ~ x")]
    with pytest.raises(slopelab.SlopelabError, match="model 2 predicts count"):
        slopelab.evaluate(models, NEW)


def test_drifted_inputs_lists_numbers_and_groups_of_a_pickled_result():
    models = [pickle.loads(pickle.dumps(slopelab.fit("y ~ x + noise", TRAINING)))]
    models.append(slopelab.fit("y ~ noise", TRAINING, by="shop"))
    table = slopelab.evaluate(models, NEW.assign(x=NEW.x + 1, shop="a"))
    assert table.drifted_inputs.tolist() == [["x"], ["shop"]]


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_evaluate_takes_arrays(to_matrix):
    result = slopelab.fit(to_matrix(TRAINING[["x", "noise"]].to_numpy()), TRAINING.y.to_numpy())
    X = to_matrix(NEW[["x", "noise"]].to_numpy())
    expected = metrics.mean_absolute_error(NEW.y, result.predict(X))
    assert slopelab.evaluate(result, X, NEW.y.to_numpy()).mae[0] == approx(expected)


def test_scores_of_a_file_on_disk_equal_those_in_memory(monkeypatch):
    models = [slopelab.fit("y ~ x", TRAINING, by=by, weights="w") for by in (None, "shop")]
    new_rows = NEW.assign(day=pd.date_range("2024-01-01", periods=len(NEW)))
    new_rows.loc[100:170, "shop"] = "d"
    expected = slopelab.evaluate(models, new_rows)
    new_rows.to_csv("new.csv", index=False)
    monkeypatch.setattr(spool, "MAX_BUFFERED_BYTES", 100)
    monkeypatch.setattr(model_scores, "BLOCK_CELLS", 1)
    monkeypatch.setattr(model_scores, "MIN_BLOCK_ROWS", 30)
    pd.testing.assert_frame_equal(slopelab.evaluate(models, "new.csv"), expected)


def test_forecaster_is_scored_by_its_absolute_error_after_its_history():
    rows = pd.read_csv(REPOSITORY_ROOT / "docs/visitors.csv")
    result = slopelab.fit("Visitors ~ Date", rows[:-7], horizon=7)
    forecast = slopelab.forecast(rows[:-7], x="Date", y="Visitors", horizon=7)["forecast"]
    table = slopelab.evaluate(result, rows)
    assert table.rows[0] == 7
    assert table.loss[0] == approx(metrics.mean_absolute_error(rows.Visitors[-7:], forecast))
    assert table.attrs["training_loss"] == approx([result.metrics["backtest"]["mae"]])


RELEASED_PREDICTIONS = json.loads((RELEASED / "v3/predictions.json").read_text())


@pytest.mark.parametrize("name", ["groups", "horizon", "log-target", "quantile", "poisson-offset"])
def test_version3_model_is_scored_by_its_released_predictions(name):
    case, directory = RELEASED_PREDICTIONS[name], RELEASED / "v3" / name
    table = slopelab.evaluate(directory, case["inputs"], np.add(case["0.95"][0], 2))
    stored = json.loads((directory / "metrics.json").read_text())
    assert table.mae[0] == approx(2)
    assert table.attrs["training_loss"] == approx([stored["validation_loss"]])


def test_version1_model_is_scored():
    directory = RELEASED / "v1/results/aapl"
    model = slopelab.load_model(directory)
    dates = ["2023-06-26", "2023-06-27"]
    assert slopelab.evaluate(model, {"Date": dates}, model.predict(dates) + 1).mae[0] == approx(1)
