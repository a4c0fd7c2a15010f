"""The input formats of the MLflow model, from Python and from the scoring server."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from tests.support import REPOSITORY_ROOT, run_shell

pytestmark = pytest.mark.slow


def test_predict_accepts_records_columns_and_frames(run_cli, mlflow_store, monkeypatch):
    rows = (f"{x},{'ab'[x % 2]},{2 * x + 10 * (x % 2)}\n" for x in range(20))
    Path("rows.csv").write_text("x,area,y\n" + "".join(rows))
    run = run_cli("run", "--json", "report=false", "rows.csv", "--x=x", "--x=area", "--y=y").json
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    model = mlflow.pyfunc.load_model(f"runs:/{run['run_id']}/model")
    record = {"area": "b", "unused": 0, "x": 3}
    server_record = {name: np.array(value) for name, value in record.items()}
    columns = {name: [value] for name, value in record.items()}
    for model_input in (
        record,
        [record],
        server_record,
        [server_record],
        columns,
        pd.DataFrame(columns),
    ):
        assert model.predict(model_input)["prediction"].tolist() == approx([16])
    assert model.predict(record, {"level": None}).equals(model.predict(record))
    with pytest.raises(ValueError, match="needs the columns"):
        model.predict({"x": [3]})
    with pytest.raises(ValueError, match="needs the columns"):
        model.predict(pd.DataFrame({"x": [3], "unused": [None]}))


@pytest.mark.parametrize(
    ("formula", "loss"),
    [("log(price) ~ log(size) + area*garden", "squared"), ("garden ~ price + area", "logistic")],
)
def test_formula_model_matches_library_and_rerun(run_cli, mlflow_store, monkeypatch, formula, loss):
    path = REPOSITORY_ROOT / "docs/homes.csv"
    run = run_cli("run", "--json", "report=false", path, "--formula", formula, f"loss={loss}").json
    assert run_cli("rerun", run["run_id"], "--json").json["matches"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    model, homes = mlflow.pyfunc.load_model(f"runs:/{run['run_id']}/model"), pd.read_csv(path)
    expected = slopelab.fit(formula, data=homes, loss=loss).predict_with_interval(homes)
    assert approx(np.array(expected)) == model.predict(homes).to_numpy().T


def test_model_imports_bundled_source_if_slopelab_is_not_loaded(
    run_cli, mlflow_store, preloaded_cli
):
    path, formula = REPOSITORY_ROOT / "docs/homes.csv", "log(price) ~ log(size) + area"
    run = run_cli("run", "--json", "report=false", path, "--formula", formula).json
    expected = slopelab.fit(formula, data=pd.read_csv(path)).predict(pd.read_csv(path))[0]
    code = (  # the forked process has imported MLflow, but not slopelab
        "import mlflow, pandas, sys; "
        f"model = mlflow.pyfunc.load_model('runs:/{run['run_id']}/model'); "
        f"print(model.predict(pandas.read_csv('{path}')).iloc[0, 0], sys.modules['slopelab'])"
    )
    output = run_shell(f'with-mlflow "{code}"', MLFLOW_TRACKING_URI=mlflow_store.uri)
    assert float(output.split()[0]) == approx(expected)
    assert "slopelab.zip" in output
