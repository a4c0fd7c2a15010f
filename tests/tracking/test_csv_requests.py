"""Category levels and row indexes through the MLflow model and MLflow's request parser."""

import io
import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations
from pytest import approx

from slopelab.readers.frames.parsed_levels import restore_levels


@pytest.fixture
def train_model(run_cli, mlflow_store, monkeypatch):
    """Return a function that logs and loads a model of y = 2x + 10 × the level's index."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)

    def train(levels, arguments=("--formula", "y ~ x + C(code)")):
        pairs = enumerate(levels)
        rows = (f"{x},{level},{2 * x + 10 * index}\n" for index, level in pairs for x in range(9))
        Path("rows.csv").write_text("x,code,y\n" + "".join(rows))
        run = run_cli("run", "--json", "report=false", "rows.csv", *arguments).json
        run_id = (run[0] if isinstance(run, list) else run)["run_id"]
        return mlflow.pyfunc.load_model(f"runs:/{run_id}/model")

    return train


def post_request(model, body, content_type="text/csv"):
    response = invocations(body, content_type, model, model.metadata.get_input_schema())
    return [row["prediction"] for row in json.loads(response.response)["predictions"]]


def post_levels(model, levels):
    return post_request(model, "x,code\n" + "".join(f"1,{level}\n" for level in levels))


@pytest.mark.parametrize(
    "arguments",
    [("--formula", "y ~ x + C(code)"), ("--x=x", "--y=y", "--by=code")],
    ids=["category", "group"],
)
def test_csv_request_predicts_levels_that_pandas_converts(train_model, arguments):
    levels = ["01067", "1.0", "2.50", "1E3", "true", "FALSE", "EU"]
    model = train_model(levels, arguments)
    requests = [[level] for level in levels] + [levels, levels[:4], ["01067", "EU"], ["true", "EU"]]
    for request in requests:
        expected = [2 + 10 * levels.index(level) for level in request]
        assert post_levels(model, request) == approx(expected, abs=1e-5), request


def test_csv_request_rejects_ambiguous_values_that_json_accepts(train_model):
    model = train_model(["01067", "1067", "NA", "None", "EU"])
    with pytest.raises(MlflowException, match=r"code is 1067.*'01067', '1067'"):
        post_levels(model, ["01067"])
    with pytest.raises(MlflowException, match="as JSON"):
        post_levels(model, ["NA"])
    body = json.dumps({"dataframe_records": [{"x": 1, "code": code} for code in ("1067", "None")]})
    assert post_request(model, body, "application/json") == approx([12, 32])


def test_csv_request_rejects_missing_values_and_unseen_levels(train_model):
    model = train_model(["01067", "10115"])
    with pytest.raises(MlflowException, match="code holds a missing value"):
        post_levels(model, ["01067", ""])
    with pytest.raises(MlflowException, match="never saw"):
        post_levels(model, ["01068"])


def test_predict_rejects_missing_value_in_column_with_level_na(train_model):
    model = train_model(["NA", "EU"])
    with pytest.raises(MlflowException, match="code holds a missing value"):
        model.predict(pd.DataFrame({"x": [1, 2], "code": [np.nan, "EU"]}))


def test_predict_keeps_the_input_index(train_model):
    model = train_model(["NA", "EU"])
    rows = pd.DataFrame({"x": [3, 1, 2], "code": ["NA", "EU", "EU"]}, [7, 7, 0]).sort_values("x")
    original = rows.copy()
    assert model.predict(rows).index.equals(rows.index)
    assert rows.equals(original)
    assert rows.assign(p=model.predict(rows)["prediction"])["p"].tolist() == approx([12, 14, 6])


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 10**12), min_size=1, max_size=5, unique=True),
    st.sampled_from(["{:05d}", "+{}", "{}.10", "{}E2"]),
)
def test_restore_levels_inverts_read_csv(numbers, template):
    levels = list(map(template.format, numbers))
    column = pd.read_csv(io.StringIO("\n".join(["code", *levels])))["code"]
    assert restore_levels(column, "code", levels).to_pylist() == levels


@pytest.mark.parametrize("dtype", [object, "category"])
def test_restore_levels_accepts_object_and_categorical_columns(dtype):
    column = pd.Series([1067, 10115], dtype=dtype)
    assert restore_levels(column, "code", ["01067", "10115"]).to_pylist() == ["01067", "10115"]


def test_restore_levels_converts_only_the_numbers_of_a_mixed_column():
    column = pd.Series([1067, "1067", "EU", None])
    expected = ["01067", "1067", "EU", None]
    assert restore_levels(column, "code", ["01067", "EU"]).to_pylist() == expected


def test_a_model_without_inputs_predicts_each_row(train_model):
    assert post_levels(train_model(["a", "b"], ("--formula", "y ~ 1")), "aba") == approx([13] * 3)
