"""Tests of the ROC curve and the confusion matrix, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics

import slopelab
from slopelab.evaluation.classification import evaluate_classifier


@pytest.mark.slow
@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), is_weighted=st.booleans())
def test_classification_matches_sklearn(seed, is_weighted):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 5, (150, 2)).astype(float)  # the scores have ties
    y = (X @ [1, -0.7] + rng.logistic(size=150) > 0).astype(float)
    weights = rng.uniform(1, 3, 150) if is_weighted else None
    result = slopelab.fit(X, y, loss="logistic", weights=weights)
    actual = evaluate_classifier(result.model, result.trained_run.prepared_data.split)
    scores = result.predict(X)
    expected = metrics.roc_curve(y, scores, sample_weight=weights, drop_intermediate=False)
    curve = actual.roc_curves["train"]
    assert curve.false_positive_rate == approx(expected[0])
    assert curve.true_positive_rate == approx(expected[1])
    assert curve.auc == approx(metrics.roc_auc_score(y, scores, sample_weight=weights))
    assert actual.confusion_matrix == approx(
        metrics.confusion_matrix(y, scores > 0.5, sample_weight=weights)
    )
