"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from slopelab.sklearn import DateEncoder, GradientDescentClassifier, GradientDescentRegressor

X, Y = np.array([1.0, 2, 4, 7]), np.array([3.0, 5, 9, 15])


@pytest.mark.slow
@parametrize_with_checks([GradientDescentRegressor(), GradientDescentClassifier(), DateEncoder()])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_grid_search_selects_the_date_encoding():
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=2000)})
    y = 0.01 * frame.index + np.sin(2 * np.pi * frame.index / 365.2425)
    pipeline = make_pipeline(DateEncoder(), GradientDescentRegressor())
    grid = {"dateencoder__encoding": ["elapsed", "periodic", "seasonal"]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(3)).fit(frame, y)
    assert search.best_params_ == {"dateencoder__encoding": "seasonal"}
    assert search.best_score_ == approx(1)


def test_regressor_warns_at_max_iterations():
    with pytest.warns(ConvergenceWarning):
        GradientDescentRegressor(stop={"max_iterations": 2}).fit(X[:, None], Y)


def test_regressor_raises_on_divergence():
    with pytest.raises(ValueError, match="Diverged"):
        GradientDescentRegressor(alpha=3).fit(X[:, None], Y)


def test_date_encoder_feature_names_use_input_features():
    encoder = DateEncoder("periodic").fit([["2023-06-10", "1"], ["2023-06-11", "2"]])
    assert list(encoder.get_feature_names_out(["day", "n"])) == ["day sin", "day cos", "n"]
    with pytest.raises(ValueError, match="input_features"):
        encoder.get_feature_names_out(["day"])


def test_regressor_rejects_misaligned_pandas_indexes():
    y = pd.Series(Y).sort_values(ascending=False)
    with pytest.raises(ValueError, match="not aligned"):
        GradientDescentRegressor().fit(pd.DataFrame({"x": X}), y)
