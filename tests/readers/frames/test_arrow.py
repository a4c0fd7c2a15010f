"""Polars and Arrow input gives the same results as pandas, and formulas drop incomplete rows."""

from decimal import Decimal

import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.pipeline import make_pipeline

import slopelab
from slopelab.plugins import as_dataset
from slopelab.readers.frames.arrow import convert_arrow
from slopelab.sklearn import DateEncoder, GradientDescentClassifier, GradientDescentRegressor
from tests.support import REPOSITORY_ROOT, run_shell

ROW_COUNT = 36
# Each column's pandas dtype and Polars dtype.
DTYPES = {
    "real": ("float64", pl.Float64),
    "single": ("float32", pl.Float32),
    "integer": ("Int64", pl.Int64),
    "flag": ("boolean", pl.Boolean),
    "amount": (object, pl.Decimal(10, 2)),
    "text": ("str", pl.String),
    "category": ("category", pl.Categorical),
    "enum": (pd.CategoricalDtype(list("zcba"), ordered=True), pl.Enum(list("zcba"))),
    "day": ("datetime64[s]", pl.Date),
    "naive": ("datetime64[ns]", pl.Datetime("ns")),
    "zoned": ("datetime64[us, Europe/Paris]", pl.Datetime("us", "Europe/Paris")),
    "weight": ("float64", pl.Float64),
    "unit": ("Int64", pl.Int64),
    "y": ("float64", pl.Float64),
}
INPUT_NAMES = list(DTYPES)[:-3]


def split_chunks(frame):
    table = frame.to_arrow()
    return pa.concat_tables([table[:2], table[2:]])


CONVERTERS = {
    "polars": lambda frame: frame,
    "table": split_chunks,
    "batch": lambda frame: frame.to_arrow().combine_chunks().to_batches()[0],
}
converters = st.sampled_from(list(CONVERTERS)).map(CONVERTERS.get)
seeds = st.integers(0, 1000)
null_cells = st.sets(
    st.tuples(st.sampled_from(list(DTYPES)), st.integers(0, ROW_COUNT - 1)), max_size=12
)


@pytest.fixture(params=CONVERTERS)
def convert(request):
    return CONVERTERS[request.param]


def make_frames(seed=0, nulls=()):
    """Build a pandas and a Polars frame independently from the same Python values."""
    rng = np.random.default_rng(seed)
    # The range includes a daylight saving transition.
    times = pd.date_range("2024-03-10 09:00", periods=ROW_COUNT, tz="Europe/Paris")
    labels = rng.permutation(list("abc") * (ROW_COUNT // 3)).tolist()
    values = {name: rng.normal(size=ROW_COUNT).tolist() for name in ("real", "single", "y")}
    values |= {name: labels.copy() for name in ("text", "category", "enum")}
    values |= {
        "integer": rng.integers(-50, 50, ROW_COUNT).tolist(),
        "flag": rng.permutation([True, False] * (ROW_COUNT // 2)).tolist(),
        "amount": [Decimal(int(cents)).scaleb(-2) for cents in rng.integers(1, 9999, ROW_COUNT)],
        "day": list(times.date),
        "naive": list(times.tz_localize(None).to_pydatetime()),
        "zoned": list(times.to_pydatetime()),
        "weight": rng.uniform(1, 2, ROW_COUNT).tolist(),
        "unit": [2**60 + row % 6 for row in range(ROW_COUNT)],  # not representable as floats
    }
    for name, row in nulls:
        values[name][row] = None
    return (
        pd.DataFrame({name: pd.Series(values[name], dtype=DTYPES[name][0]) for name in DTYPES}),
        pl.DataFrame([pl.Series(name, values[name], DTYPES[name][1]) for name in DTYPES]),
    )


def assert_results_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.coefficients, expected.coefficients)
    pd.testing.assert_series_equal(actual.residuals, expected.residuals)


@pytest.mark.parametrize("name", INPUT_NAMES)
@settings(max_examples=4)
@given(seed=seeds, convert=converters)
@pytest.mark.slow
def test_fit_and_predict_match_pandas(name, seed, convert):
    frame, polars_frame = make_frames(seed)
    table, names = convert(polars_frame), [name, "weight"]
    actual = slopelab.fit(table.select(names), table["y"])
    expected = slopelab.fit(frame[names], frame["y"])
    assert_results_equal(actual, expected)
    reordered = convert(polars_frame.select(reversed(list(DTYPES))))
    np.testing.assert_allclose(
        expected.predict_with_interval(reordered), actual.predict_with_interval(frame)
    )


@pytest.mark.parametrize("name", INPUT_NAMES)
def test_fit_on_a_single_array_matches_pandas(name, convert):
    frame, polars_frame = make_frames()
    table = convert(polars_frame)
    actual = slopelab.fit(table[name], table["y"]).predict(table[name])
    assert actual == approx(slopelab.fit(frame[name], frame["y"]).predict(frame[name]))


@pytest.mark.parametrize("name", INPUT_NAMES)
@settings(max_examples=4)
@given(seed=seeds, nulls=null_cells, convert=converters)
@pytest.mark.slow
def test_formula_with_nulls_matches_pandas(name, seed, nulls, convert):
    frame, polars_frame = make_frames(seed, {*nulls, (name, 5)})
    formula = f"y ~ {name} + weight"
    actual = slopelab.fit(formula, data=convert(polars_frame))
    assert_results_equal(actual, slopelab.fit(formula, data=frame))
    assert actual.residuals.index.equals(frame.dropna(subset=["y", name, "weight"]).index)


@pytest.mark.parametrize(
    ("role", "name"),
    [("weights", "weight"), ("weights", "amount"), ("cluster", "unit"), ("by", "enum")],
)
@settings(max_examples=4)
@given(seed=seeds, nulls=null_cells, convert=converters, is_named=st.booleans())
@pytest.mark.slow
def test_role_columns_match_pandas(role, name, seed, nulls, convert, is_named):
    frame, polars_frame = make_frames(seed, {*nulls, (name, 5), ("flag", 6)})
    table = convert(polars_frame)
    actual = slopelab.fit(
        "y ~ real", data=table, where=table["flag"], **{role: name if is_named else table[name]}
    )
    mask = frame["flag"].fillna(False).astype(bool)
    assert_results_equal(actual, slopelab.fit("y ~ real", data=frame, where=mask, **{role: name}))


@settings(max_examples=20)
@given(seed=seeds, nulls=null_cells)
@pytest.mark.slow
def test_formula_drops_the_same_rows_as_statsmodels(seed, nulls):
    frame = make_frames(seed, nulls)[0].sample(frac=1, random_state=seed).rename(index="r{}".format)
    actual = slopelab.fit("y ~ real + text", data=frame, weights="weight")
    expected = smf.wls("y ~ real + text", frame, weights=frame["weight"], missing="drop").fit()
    pd.testing.assert_series_equal(actual.residuals, expected.resid, check_names=False, atol=1e-7)
    assert actual.metrics["rows"]["dropped"] == ROW_COUNT - expected.nobs


@pytest.mark.parametrize("options", [{}, {"split": 0.25}, {"by": "flag"}, {"loss": "huber"}])
def test_formula_residuals_keep_labels_of_unsorted_dated_rows(options):
    frame = make_frames(nulls=[("y", 3), ("day", 9), ("y", ROW_COUNT - 1)])[0]
    frame = frame.sample(frac=1, random_state=0).rename(index="r{}".format)
    result = slopelab.fit("y ~ day + real", data=frame, **options)
    complete = frame.dropna()
    expected = complete["y"] - result.predict(complete)
    pd.testing.assert_series_equal(result.residuals, expected, check_names=False)


def test_formula_reports_dropped_rows():
    result = slopelab.fit("y ~ real", data=make_frames(nulls=[("y", 0), ("real", 4)])[0])
    assert "2 dropped" in result.summary()
    assert any("Dropped 2 rows" in note for note in result.notes)


def test_formula_rejects_data_without_a_complete_row():
    with pytest.raises(slopelab.SlopelabError, match="every row lacks a value"):
        slopelab.fit("y ~ x", data=pl.DataFrame({"x": [1, None], "y": [None, 2]}))


@pytest.mark.parametrize("name", INPUT_NAMES)
def test_fit_with_x_and_y_and_predict_reject_nulls(name):
    complete, table = make_frames()[1], make_frames(nulls=[(name, 2)])[1]
    with pytest.raises(slopelab.SlopelabError, match=f"{name} holds .* at index 2"):
        slopelab.fit(table.select(name), table["y"])
    with pytest.raises(slopelab.SlopelabError, match=f"{name} holds a missing value"):
        slopelab.fit(complete.select(name), complete["y"]).predict(table)


def test_arrow_data_pairs_with_indexed_pandas_data_by_position():
    frame, table = make_frames()
    frame.index, names = frame.index[::-1], ["real", "text"]
    expected = slopelab.fit(frame[names], frame["y"], weights=frame["weight"]).theta
    for X, y in [(frame[names], table["y"]), (table[names], frame["y"])]:
        assert slopelab.fit(X, y, weights=table["weight"]).theta == approx(expected)
        estimator = GradientDescentRegressor().fit(X, y, table["weight"])
        assert estimator.result_.theta == approx(expected)
    columns = {"y": frame["y"], "real": table["real"], "text": table["text"]}
    for data in (table, columns):
        result = slopelab.fit("y ~ real + text", data=data, weights=frame["weight"])
        assert result.theta == approx(expected)


def test_fit_reads_a_stream_once():
    frame, table = make_frames()
    result = slopelab.fit(table[["real", "text"]].to_arrow().to_reader(), table["y"])
    assert result.predict(table.to_arrow().to_reader()) == approx(result.predict(frame))


def test_fit_ignores_a_stored_pandas_index():
    frame = make_frames()[0].sample(frac=1, random_state=0)
    assert slopelab.fit(pa.table(frame[["real"]]), frame["y"]).feature_names == ("real",)


def test_formula_ignores_unused_nested_columns():
    frame, table = make_frames()
    table = table.with_columns(pair=pl.concat_list("real", "y"), record=pl.struct("text", "y"))
    assert_results_equal(slopelab.fit("y ~ real", data=table), slopelab.fit("y ~ real", data=frame))


def test_predict_rejects_a_table_without_the_model_columns(convert):
    table = make_frames()[1]
    result = slopelab.fit(convert(table[["real", "weight"]]), table["y"])
    with pytest.raises(slopelab.SlopelabError, match="needs the columns"):
        result.predict(convert(table[["real", "single"]]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pl.LazyFrame({"x": [1, 2]}), r"collect\(\)"),
        (pl.DataFrame({"x": [[1], [2]]}), "holds large_list"),
        (pl.Series([1, 2], dtype=pl.Int128), "at most 64 bits"),
        (pl.DataFrame(), "no columns"),
        (pl.DataFrame(schema={"x": pl.Float64}), "0 rows"),
    ],
)
def test_fit_rejects_unsupported_polars_input(X, message):
    with pytest.raises(slopelab.SlopelabError, match=message):
        slopelab.fit(X, [1, 2])


def test_convert_arrow_does_not_copy_numeric_columns():
    values = np.arange(10.0)
    assert np.shares_memory(convert_arrow(pa.table({"x": values}))["x"].to_numpy(), values)


@pytest.mark.slow
def test_fit_on_numpy_input_imports_no_dataframe_library():
    code = "import slopelab, sys; slopelab.fit([1, 2, 4], [1, 2, 3]).predict([5])"
    modules = run_shell(f"python -c '{code}; print(*sys.modules)'").split()
    assert not {"pandas", "polars", "pyarrow"}.intersection(modules)


@pytest.mark.parametrize("function", [slopelab.forecast, slopelab.backtest])
@pytest.mark.parametrize("x", ["day", "zoned"])
@pytest.mark.slow
def test_forecast_with_future_regressors_matches_pandas(function, x):
    frame, table = make_frames(nulls=[("y", ROW_COUNT - 2), ("y", ROW_COUNT - 1)])
    options = {"x": x, "y": "y", "regressors": ["flag", "amount"]}
    actual, expected = function(table, 2, **options), function(frame, 2, **options)
    pd.testing.assert_frame_equal(actual, expected)


def test_forecast_with_groups_and_a_mask_matches_pandas(convert):
    frame = pd.read_csv(REPOSITORY_ROOT / "docs/sales.csv")
    polars_frame = pl.read_csv(REPOSITORY_ROOT / "docs/sales.csv")
    mask = convert(polars_frame.select(mask=pl.col("Month") >= "2021"))["mask"]
    options = {"x": "Month", "y": "Units", "by": "shop"}
    actual = slopelab.forecast(convert(polars_frame), 2, where=mask, **options)
    expected = slopelab.forecast(frame, 2, where=frame["Month"] >= "2021", **options)
    pd.testing.assert_frame_equal(actual, expected)


def test_as_dataset_matches_pandas(convert):
    frame, polars_frame = make_frames()
    table, names = convert(polars_frame), ["zoned", "enum", "amount"]
    actual = as_dataset("rows", table.select(names), table["y"])
    assert actual.metadata == as_dataset("rows", frame[names], frame["y"]).metadata


@pytest.mark.parametrize("name", INPUT_NAMES)
@pytest.mark.parametrize(
    ("estimator_type", "target"),
    [(GradientDescentRegressor, "y"), (GradientDescentClassifier, "outcome")],
)
@pytest.mark.slow
def test_estimators_match_pandas(estimator_type, target, name):
    frame, table = make_frames()
    outcomes = np.where(frame["y"] > 0, "yes", "no")
    frame, table = frame.assign(outcome=outcomes), table.with_columns(outcome=outcomes)
    table, names = split_chunks(table), [name, "weight"]
    actual = estimator_type().fit(table.select(names), table[target])
    expected = estimator_type().fit(frame[names], frame[target])
    assert actual.coef_ == approx(expected.coef_)
    assert actual.feature_names_in_.tolist() == names
    assert actual.predict(table.select(names)) == approx(expected.predict(frame[names]))


def test_pipeline_with_polars_output_matches_pandas(convert):
    frame, polars_frame = make_frames()
    names = ["zoned", "real"]
    table = convert(polars_frame[names])
    pipeline = make_pipeline(DateEncoder(), GradientDescentRegressor())
    expected = pipeline.fit(frame[names], frame["y"]).predict(frame[names])
    pipeline.set_output(transform="polars").fit(table, polars_frame["y"])
    assert pipeline.predict(table) == approx(expected)


@pytest.mark.slow
def test_saved_models_match_columns_by_name(run_cli, mlflow_store, monkeypatch):
    frame, table = make_frames()
    table.write_parquet("rows.parquet")
    formula = "--formula=y ~ zoned + enum + amount + real"
    run = run_cli(
        "run", "--json", "report=false", "hydra.run.dir=out", "rows.parquet", formula
    ).json
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
    mlflow_model = mlflow.pyfunc.load_model(f"runs:/{run['run_id']}/model")
    expected = mlflow_model.predict(frame)
    for convert in CONVERTERS.values():
        pd.testing.assert_frame_equal(mlflow_model.predict(convert(table)), expected)
        actual = slopelab.load_model("out").predict(convert(table))
        assert actual == approx(expected["prediction"].to_numpy())


def test_intercept_only_model_predicts_one_value_per_row(convert):
    frame, table = make_frames()
    result = slopelab.fit("y ~ 1", data=convert(table))
    for X in (convert(table), frame, np.zeros((ROW_COUNT, 2)), [0] * ROW_COUNT):
        assert result.predict(X) == approx(np.full(ROW_COUNT, frame["y"].mean()))


def test_column_names_match_across_unicode_normalization_forms():
    frame = make_frames()[0]
    composed = frame.rename(columns={"real": "r\u00e9el", "text": "unit\u00e9"})
    decomposed = frame.rename(columns={"real": "re\u0301el", "text": "unite\u0301"})
    result = slopelab.fit("y ~ r\u00e9el", data=composed, by=["unite\u0301", "flag"])
    assert result.predict(decomposed) == approx(result.predict(composed))
