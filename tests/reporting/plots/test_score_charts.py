"""The charts of a sweep's scores."""

from slopelab.reporting.plots.score_charts import build_score_charts
from slopelab.reporting.plots.sweep_charts import PlottedTrial, build_status_chart


def make_trials(key, scores_by_value):
    return [
        PlottedTrial({key: value}, "batch", 0.1, 2.0, "converged", 9, score, train_score=score)
        for value, score in scores_by_value.items()
    ]


def test_score_axis_does_not_magnify_a_negligible_lead():
    (chart,) = build_score_charts(make_trials("degree", {1: 100.0, 2: 100.04}), "cost")
    low, high = chart.y.range
    assert 0.04 / (high - low) < 0.01


def test_strengths_that_include_zero_are_evenly_spaced_in_numeric_order():
    trials = make_trials("penalty.strength", {10: 1.0, 0: 2.0, 0.01: 3.0, 2: 4.0})
    (chart,) = build_score_charts(trials, "cost")
    assert chart.x.levels == ["0", "0.01", "2", "10"]


def test_status_rows_are_in_numeric_order():
    chart = build_status_chart(make_trials("degree", {10: 1.0, 2: 2.0, 1: 3.0}))
    assert chart.y.levels == ["degree=1", "degree=2", "degree=10"]
