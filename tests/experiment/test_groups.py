"""Groups that are fitted in batches, compared with a separate fit of each."""

import pickle
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab.experiment import group_training, groups
from slopelab.experiment.runs import compute_regression_metrics
from slopelab.settings.serialization import flatten_config
from slopelab.storage.documents import to_document

MONTHS = pd.date_range("2015-01-01", periods=48, freq="MS")
DATES = {
    "monthly": MONTHS,
    "binned": pd.date_range("2017-10-01", periods=150),
    "repeated": MONTHS[::3].repeat(3),
    "gap": MONTHS[:10].append(MONTHS[25:]),
}
UNDATED_FORMULAS = [
    "y ~ a",
    "y ~ a + b",
    "y ~ a + b - 1",
    "y ~ a * b",
    "y ~ a + kind",
    "log(y) ~ a + offset(b)",
]
DATED_FORMULAS = ["y ~ date", "log(y) ~ date", "y ~ date + date^2", "y ~ date + a"]
OPTIONS = [
    {},
    {"errors": "robust"},
    {"errors": "classical"},
    {"scaling": "minmax", "init": "random"},
    {"scaling": "whiten", "init": "ones"},
    {"alpha": 0.7},
    {"alpha": 1.3},
    {"stop": {"max_iterations": 150}},
    {"stop": {"cost_change": 1e-6, "step": 1e-3}},
]
KINDS = [
    "plain",
    "heteroskedastic",
    "correlated",
    "collinear",
    "constant input",
    "constant target",
    "exact",
    "large mean",
    "seasonal",
    "random walk",
    "shorter",
]


def make_group(rng, kind, dates):
    row_count = len(dates) - 5 * (kind == "shorter")
    a, b, noise = rng.normal(size=(3, row_count))
    a = np.ones(row_count) if kind == "constant input" else a
    b = {"correlated": a + 0.1 * b, "collinear": 2 * a}.get(kind, b)
    y = {
        "heteroskedastic": a + noise * np.exp(a).clip(max=5),
        "constant target": 0 * a,
        "exact": 2 * a,
        "large mean": 1e6 + a + noise,
        "seasonal": 9 * np.sin(dates.month[:row_count].to_numpy() * np.pi / 6) + noise,
        "random walk": noise.cumsum(),
    }.get(kind, a + noise)
    columns = {"date": dates[:row_count], "a": a, "b": b, "y": 60 + y}
    kinds = np.resize(["p", "q", "r"], row_count)
    return pd.DataFrame(columns | {"kind": kinds, "w": rng.uniform(0.5, 2, row_count)})


def make_panel(seed, kinds, dates=MONTHS):
    rng = np.random.default_rng(seed)
    frames = [make_group(rng, kind, dates).assign(g=f"g{k:02}") for k, kind in enumerate(kinds)]
    return pd.concat(frames).sample(frac=1, random_state=0).reset_index(drop=True)


def flatten_numbers(value):
    """Return the leaves of a stored document, by path."""
    if isinstance(value, list):
        value = {str(index): element for index, element in enumerate(value)}
    if not isinstance(value, dict):
        return value
    return flatten_config({key: flatten_numbers(element) for key, element in value.items()})


def approximate(value):
    return approx(value, rel=1e-6, abs=1e-7, nan_ok=True) if isinstance(value, float) else value


def describe_fit(model, metrics, rows):
    """Return the metrics of one fit, and its intervals on `rows` and at later dates."""
    document = to_document(replace(metrics, group=None, dataset="", distance=None))
    if document["validation"]:
        del document["validation"]["blocks"]  # groups are pooled by fold
    is_exact = metrics.train.rmse < 1e-6
    if is_exact:  # the tests of an exact fit depend on rounding error
        return flatten_numbers({"theta": document["theta"], "status": document["status"]})
    later = rows.assign(date=rows.date + pd.Timedelta(days=400))
    new_rows = pd.concat([rows, later]).sort_values("date").iloc[::9]
    new_rows = new_rows.assign(kind=new_rows.kind.map("pqr".index))
    x = [new_rows[name].to_numpy() for name in model.input_names]
    intervals = [model.predict_with_interval(x, kind=kind) for kind in ("observation", "mean")]
    return flatten_numbers({"metrics": document, "intervals": np.array(intervals).tolist()})


def assert_groups_equal_separate_fits(frame, formula, **options):
    with patch.object(groups, "MAX_DIAGNOSED_GROUPS", 0):
        result = slopelab.fit(formula, frame, by="g", **options)
        run = result.run
    metrics_by_label = {metrics.group: metrics for metrics in run.metrics.groups or []}
    for label, rows in frame.groupby("g"):
        separate = slopelab.fit(formula, rows, **options)
        if separate.status == "diverged" or separate.trained_run.design.axes.is_constant.all():
            assert label in result.failures
            continue
        expected_metrics = compute_regression_metrics(separate.trained_run, separate.model, ())
        expected = describe_fit(separate.model, expected_metrics, rows)
        actual = describe_fit(run.models[label], metrics_by_label[label], rows)
        # Rounding error can decide which of two steps first meets the tolerance.
        assert actual.pop("metrics.iterations", 0) == approx(
            expected.pop("metrics.iterations", 0), abs=1
        )
        assert actual == {key: approximate(value) for key, value in expected.items()}
        assert result.theta.loc[label].to_numpy() == approx(separate.theta, rel=1e-7, abs=1e-7)
        if expected_metrics.train.rmse > 1e-6:
            table = result.coefficients.loc[label]
            pd.testing.assert_frame_equal(table, separate.coefficients, rtol=1e-6, atol=1e-7)


def draw_kinds(data):
    """Draw pairs, so that each kind of group still forms a batch after a division."""
    return 2 * ["plain", *data.draw(st.lists(st.sampled_from(KINDS), min_size=2, max_size=2))]


@pytest.mark.slow
@settings(max_examples=12)
@given(st.data(), st.integers(0, 99), st.sampled_from(OPTIONS), st.sampled_from([None, "w"]))
def test_undated_groups_equal_their_separate_fits(data, seed, options, weights):
    frame = make_panel(seed, draw_kinds(data))
    formula = data.draw(st.sampled_from(UNDATED_FORMULAS))
    assert_groups_equal_separate_fits(frame, formula, weights=weights, **options)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.data(), st.integers(0, 99), st.sampled_from(OPTIONS), st.sampled_from(list(DATES)))
def test_dated_groups_equal_their_separate_fits(data, seed, options, dates):
    frame = make_panel(seed, draw_kinds(data), DATES[dates])
    formula = data.draw(st.sampled_from(DATED_FORMULAS))
    extra = data.draw(st.sampled_from([{}, {"split": "2018-01-15"}, {"encoding": "seasonal"}]))
    assert_groups_equal_separate_fits(frame, formula, **options, **extra)


def test_given_starting_point_applies_to_each_group():
    frame = make_panel(0, ["plain"] * 3)
    result = slopelab.fit("y ~ a + b", frame, by="g", init=[1, 2, 3], stop={"max_iterations": 0})
    assert result.theta.to_numpy() == approx(np.tile([1, 2, 3], (3, 1)))


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ date"])
def test_only_the_slowest_group_is_fitted_alone_until_another_is_opened(formula):
    frame = make_panel(1, ["plain", "shorter"] * 60)
    with patch.object(group_training, "prepare_split", wraps=group_training.prepare_split) as spy:
        result = slopelab.fit(formula, frame, by="g")
        assert len(result.coefficients) == 120 * (1 + len(result.feature_names))
        assert "120 in all" in result.summary()
        assert spy.call_count == 1
        label = next(label for label in result.groups if label != result.run.slowest_label)
        opened = result.groups[label]
        assert spy.call_count == 2
    assert opened.steps.tolist() == list(range(opened.iterations + 1))


def test_grouped_result_opens_a_group_after_pickling():
    result = slopelab.fit("y ~ a", make_panel(2, ["plain"] * 3), by="g")
    restored = pickle.loads(pickle.dumps(result))
    assert restored.groups["g01"].theta == approx(result.theta.loc["g01"].to_numpy())
