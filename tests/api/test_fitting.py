"""The inputs that `slopelab.fit` accepts and rejects."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from tests.support import run_shell

X, Y = np.array([1.0, 2, 4, 7]), np.array([3.0, 5, 9, 15])
DATES = pd.to_datetime(["2023-03-10", "2023-03-11", "2023-03-13", "2023-03-16"])


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        pd.Series,
        pd.DataFrame,
        np.float32,
        np.uint8,
        lambda values: values[:, None],
        lambda values: pd.Series(values, dtype="Int64"),
    ],
)
def test_fit_accepts_numeric_array_likes(convert):
    assert slopelab.fit(convert(X), convert(Y)).theta == approx([1, 2])


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        DATES.as_unit("s"),
        DATES.as_unit("ns").to_numpy(),
        DATES.to_numpy().astype("datetime64[D]"),
        DATES.tz_localize("America/New_York"),  # across a daylight saving transition
        pd.DataFrame({"day": DATES.tz_localize("Asia/Tokyo")}),
        DATES.to_period("D").to_series(),
        list(DATES.date),
        list(DATES.strftime("%Y-%m-%d")),
    ],
)
def test_fit_accepts_date_array_likes(dates):
    result = slopelab.fit(dates, Y)
    assert result.theta == approx([3, 2])
    assert result.predict(dt.date(2023, 3, 20)) == approx([23])
    assert result.predict(["2023-03-20"]) == approx([23])


def test_fit_neither_modifies_nor_pickles_its_inputs():
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    x.flags.writeable = y.flags.writeable = False
    assert slopelab.fit(x, y, optimizer="sgd", degree=2, scaling="minmax").status == "converged"
    assert len(pickle.dumps(slopelab.fit(x, y))) < x.nbytes


def test_predict_matches_dataframe_columns_by_name():
    frame = pd.DataFrame({"when": DATES, "price": [1.0, 0, 3, 1]})
    result = slopelab.fit(frame, Y + frame.price)
    assert result.feature_names == ("when days", "price")
    assert result.predict(frame[["price", "when"]].assign(other="text")) == approx(Y + frame.price)
    with pytest.raises(ValueError, match="needs the columns"):
        result.predict(frame.rename(columns={"price": "cost"}))


@pytest.mark.parametrize(
    ("x", "y", "settings", "message"),
    [
        ([1, np.nan, 3], [1, 2, 3], {}, "x holds NaN at index 1"),
        (
            np.arange(2e6),
            np.append(np.ones(1_999_999), np.inf),
            {},
            "y holds infinity at index 1999999",
        ),
        (np.ma.masked_equal([1, 2, 3], 2), [1, 2, 3], {}, "NaN"),
        ([1, None, 3], [1, 2, 3], {"degree": 2}, "NaN"),
        (pd.to_datetime(["2023-01-01", None]), [1, 2], {}, "missing date"),
        ([1, 2, 3], [1, 2], {}, "3 rows but y has 2"),
        ([], [], {}, "no rows"),
        (["a", "b"], [1, 2], {}, "is not categorical"),
        ([1j, 2], [1, 2], {}, "numbers, dates or text"),
        ([[1, 2], [3]], [1, 2], {}, "differ in length"),
        (X, np.ones((4, 2)), {}, "one column"),
        (X * 1e200, Y, {}, "larger units"),
        (np.ones((2, 1001)), [1, 2], {}, "limit is 1,000"),
        (X, Y, {"alhpa": 1}, "Did you mean alpha"),
        (X, Y, {"alpha": -1}, "above 0 or auto"),
        (X, Y, {"degree": 99}, "from 1 to 15"),
        (X, Y, {"init": [1, 2, 3]}, "init needs 2 numbers"),
        (X, Y, {"stop": {"steps": 1}}, "stop.max_iterations"),
        (X, Y, {"optimizer": "newton"}, "batch, momentum, adam, sgd"),
    ],
)
def test_fit_rejects_invalid_input(x, y, settings, message):
    with pytest.raises(ValueError, match=message):
        slopelab.fit(x, y, **settings)


@pytest.mark.slow
def test_fit_imports_no_heavy_library():
    code = "import slopelab, sys; slopelab.fit([1, 2, 3], [2, 3, 5]).predict_interval([4])"
    module_names = set(run_shell(f"python -c '{code}; print(*sys.modules)'").split())
    assert "numpy" in module_names
    assert not module_names & {"mlflow", "hydra", "dvc", "matplotlib", "sklearn"}


def test_fit_rejects_misaligned_pandas_indexes():
    frame, y = pd.DataFrame({"x": X}), pd.Series(Y).sort_values(ascending=False)
    with pytest.raises(ValueError, match="not aligned"):
        slopelab.fit(frame, y)
    assert slopelab.fit(frame, y.loc[frame.index]).theta == approx([1, 2])


@pytest.mark.parametrize(
    "convert", [pd.Series, list, pd.DataFrame, lambda times: list(map(str, times))]
)
def test_fit_treats_zoned_times_as_instants(convert):
    times = pd.date_range("2023-10-29", periods=30, freq="10min", tz="Europe/Berlin")
    result = slopelab.fit(convert(times), np.arange(30))
    assert result.theta == approx([0, 144], abs=1e-7)
    assert result.predict(times.tz_convert("Asia/Tokyo")) == approx(np.arange(30), abs=1e-7)
