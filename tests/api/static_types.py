"""Assertions on the public API's types, which mypy checks in `make lint`. Nothing here is run.

An unused `type: ignore` is an error, so each one asserts that its line is rejected.
"""

from typing import Any, assert_type

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

import slopelab
from slopelab import GroupedResult, Predictor, Result
from slopelab.data.arrays import Array
from slopelab.sklearn import GradientDescentRegressor


def check_fit_overloads(x: NDArray[np.float64], y: list[float], data: dict[str, Any]) -> None:
    assert_type(slopelab.fit(x, y), Result)
    assert_type(slopelab.fit(x, y, by=None, loss="huber", init=[1, 5]), Result)
    assert_type(slopelab.fit(x, y, optimizer={"name": "sgd", "batch_size": 8}), Result)
    assert_type(slopelab.fit(x, y, by=["a", "b"]), GroupedResult)
    assert_type(slopelab.fit("y ~ x", data), Result)
    assert_type(slopelab.fit("y ~ x", data=data, stop={"max_iterations": 3}), Result)
    assert_type(slopelab.fit("y ~ x", data=data, by="shop"), GroupedResult)
    assert_type(slopelab.load_model("model.json"), Predictor)


def check_invalid_calls(x: list[float], y: list[float]) -> None:
    slopelab.fit(x)  # type: ignore[call-overload]
    slopelab.fit(x, y, loss="hubber")  # type: ignore[call-overload]
    slopelab.fit(x, y, alhpa=0.1)  # type: ignore[call-overload]
    slopelab.fit(x, y, stop={"steps": 3})  # type: ignore[call-overload]
    slopelab.fitt(x, y)  # type: ignore[attr-defined]
    GradientDescentRegressor(penalty="l2")  # type: ignore[arg-type]


def check_result_types(result: Result, grouped: GroupedResult, frame: pd.DataFrame) -> None:
    assert_type(result.predict([1.0]), Array)
    assert_type(result.theta, Array | None)
    assert_type(result.iterations, int)
    assert_type(result.coefficients, pd.DataFrame)
    assert_type(result.plot("cost"), Figure)
    assert_type(grouped.groups["north"], Result)
    assert_type(slopelab.forecast(frame, 12), pd.DataFrame)
    assert_type(GradientDescentRegressor().fit([[1.0]], [1.0]).result_, Result)
