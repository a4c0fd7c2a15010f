"""Elimination of a large category, against the descent with a dummy for every level."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import slopelab
from slopelab import experiment
from slopelab.data import blocks, categories, spool
from slopelab.descent import profiled_objective
from slopelab.errors import SlopelabError
from slopelab.features.design import Design
from slopelab.inference.effect_curves import compute_effect_curves
from slopelab.storage import documents

FORMULA = "y ~ a + C(firm) + C(year)"
DENSE = {"scaling": "whiten"}  # a given scaling keeps every dummy in the descent


def make_panel(loss="squared", seed=0, level_count=103, rows_per_level=16):
    rng = np.random.default_rng(seed)
    row_count = level_count * rows_per_level
    firm = rng.permutation(np.arange(row_count) % level_count)
    intercepts = rng.normal(0, 0.2, level_count)[firm]
    frame = pd.DataFrame({"firm": firm, "state": firm % 7, "size": intercepts**2})
    frame["a"], frame["b"] = rng.normal(intercepts), rng.uniform(1, 2, row_count)
    frame["year"], frame["batch"] = rng.integers(0, [[3], [400]], (2, row_count))
    eta = 0.1 * frame.a + 0.05 * frame.year + intercepts
    frame["y"] = {
        "squared": rng.normal(eta),
        "poisson": rng.poisson(np.exp(eta + 1)),
        "gamma": rng.gamma(3, np.exp(eta)),
        "logistic": rng.binomial(4, 1 / (1 + np.exp(-eta))) // 3,
    }[loss]
    if loss == "logistic":  # no level is separated
        frame.loc[~frame.firm.duplicated(), "y"] = 1
        frame.loc[~frame.firm.duplicated(keep="last"), "y"] = 0
    return frame


@pytest.mark.slow
@settings(max_examples=8, phases=[Phase.explicit, Phase.generate])  # shrinking takes minutes
@example(FORMULA, "squared", {"cluster": "firm"}, False, 0)
@example(FORMULA, "logistic", {"errors": "classical"}, False, 0)
@given(
    formula=st.sampled_from(
        [
            FORMULA,
            "y ~ C(firm)",
            "y ~ C(firm) + a - 1",
            "y ~ a + a^2 + C(firm) + b:C(year)",
            'y ~ a + C(firm, ref="7") + offset(log(b))',
        ]
    ),
    loss=st.sampled_from(["squared", "poisson", "gamma", "logistic"]),
    options=st.sampled_from([{"errors": "classical"}, {"errors": "robust"}, {"cluster": "batch"}]),
    is_weighted=st.booleans(),
    seed=st.integers(0, 100),
)
def test_elimination_matches_dense_fit(formula, loss, options, is_weighted, seed):
    frame = make_panel(loss, seed)
    options = {"loss": loss, "weights": "b" if is_weighted else None, **options}
    actual = slopelab.fit(formula, frame, **options)
    expected = slopelab.fit(formula, frame, **options, **DENSE)
    columns = ["estimate", "standard_error"]
    assert actual.solver.endswith("on the Schur complement")
    assert actual.status == "converged"
    for table in ("coefficients", "effects"):
        pd.testing.assert_frame_equal(
            getattr(actual, table)[columns], getattr(expected, table)[columns], rtol=1e-6, atol=1e-8
        )
    assert_allclose(actual.predict(frame[:20]), expected.predict(frame[:20]), atol=1e-8)
    assert_allclose(
        actual.gradient(2 * actual.theta), expected.gradient(2 * actual.theta), atol=1e-9
    )
    assert actual.costs[-1] == pytest.approx(expected.cost(actual.thetas[-1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "cluster"), [("squared", None), ("squared", "state"), ("gamma", None)]
)
def test_intervals_tests_and_validation_match_dense_fit(loss, cluster):
    frame = make_panel(loss)
    actual, expected = (
        slopelab.fit(FORMULA, frame, loss=loss, cluster=cluster, **options)
        for options in ({}, DENSE)
    )
    for kind in ("observation", "mean"):
        assert_allclose(
            *(result.predict_interval(frame[:20], kind=kind) for result in (actual, expected)),
            atol=2e-3,
        )
    assert actual.metrics["validation_loss"] == pytest.approx(expected.metrics["validation_loss"])
    p_values = [
        [test["p_value"] for test in result.metrics["joint_tests"]] for result in (actual, expected)
    ]
    assert_allclose(*np.log(p_values), rtol=0.01)
    rows = actual.trained_run.prepared_data.split.train
    curves = [compute_effect_curves(result.model, rows).effects for result in (actual, expected)]
    for effect, expected_effect in zip(*curves, strict=True):
        assert_allclose(effect.curves[0].upper, expected_effect.curves[0].upper, atol=0.02)


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_separated_level_loses_only_its_own_estimate(loss):
    frame = make_panel(loss)
    frame.loc[frame.firm.isin([0, 5]), "y"] = 0  # 0 would be the reference level
    result = slopelab.fit(FORMULA, frame, loss=loss)
    expected = slopelab.fit(FORMULA, frame[~frame.firm.isin([0, 5])], loss=loss).coefficients
    assert result.status == "converged"
    assert result.coefficients.loc[["firm=0", "firm=5"]].isna().all(axis=None)
    pd.testing.assert_frame_equal(result.coefficients.dropna(), expected)
    assert result.predict(frame[frame.firm == 5]).max() < 1e-12
    (diagnostic,) = (item for item in result.diagnostics if item.code == "separated_levels")
    assert diagnostic.parameters["level_count"] == 2
    assert diagnostic.parameters["reference"] == "1"


def test_separation_by_remaining_feature_keeps_other_errors():
    frame = make_panel("poisson")
    frame.loc[frame.year == 2, "y"] = 0
    result = slopelab.fit(FORMULA, frame, loss="poisson")
    expected = slopelab.fit(FORMULA, frame[frame.year != 2], loss="poisson").coefficients
    assert result.status == "stopped_early"
    pd.testing.assert_frame_equal(result.coefficients.dropna(), expected, rtol=1e-4)


def test_feature_constant_within_levels_is_unidentified():
    frame = make_panel()
    result = slopelab.fit("y ~ a + size + C(firm)", frame)
    expected = slopelab.fit("y ~ a + C(firm)", frame)
    assert result.coefficients.dropna().index.tolist() == ["a"]
    assert "Constant within each level of firm" in result.explanation
    assert_allclose(result.predict(frame), expected.predict(frame), atol=1e-9)
    assert np.isnan(result.predict(frame[:3].assign(size=1.0))).all()


def test_collinear_features_of_balanced_panel_leave_levels_identified():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"firm": np.arange(110).repeat(3), "year": np.tile([0.1, 0.7, 1.3], 110)})
    frame = frame.assign(trend=frame.year / 3, y=rng.normal(size=330)).sample(
        frac=1, random_state=1
    )
    table = slopelab.fit("y ~ trend + C(year) + C(firm)", frame).coefficients
    assert table.standard_error.filter(like="firm").notna().all()


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0.1}, {"optimizer": "momentum"}, {"init": "ones"}, {"scaling": "standard"}],
)
def test_given_descent_setting_runs_on_every_dummy(options):
    result = slopelab.fit(FORMULA, make_panel(), stop={"max_iterations": 2}, **options)
    assert result.solver in ("batch", "momentum")
    assert result.trained_run.scaled_theta.shape == result.theta.shape


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"alpha": 0.1}, "With alpha=0.1, .* limit is 2,000"),
        (FORMULA, {"penalty": "lasso"}, "With penalty=lasso"),
        (FORMULA, {"loss": "huber"}, "With loss=huber"),
        (FORMULA, {"by": "state"}, "With by"),
        ("y ~ a * C(firm)", {}, "limit for an interaction"),
        ("y ~ C(firm) + C(copy)", {}, "other than firm have 2,099"),
    ],
)
def test_fit_that_cannot_eliminate_states_its_limit(formula, options, message):
    frame = make_panel(level_count=2100, rows_per_level=2)
    with pytest.raises(SlopelabError, match=message):
        slopelab.fit(formula, frame.assign(copy=frame.firm), **options)


def test_levels_beyond_limit_are_refused(monkeypatch):
    monkeypatch.setattr(categories, "MAX_LEVELS", 102)
    with pytest.raises(SlopelabError, match="103 levels, and the limit is 102"):
        slopelab.fit(FORMULA, make_panel())


@pytest.mark.slow
def test_memory_is_linear_in_levels():
    frame = make_panel("poisson", level_count=4000, rows_per_level=3)
    slopelab.fit(FORMULA, make_panel("poisson"), loss="poisson").summary()  # imports the modules
    tracemalloc.start()
    result = slopelab.fit(FORMULA, frame, loss="poisson", cluster="batch")
    restored = pickle.loads(pickle.dumps(result))  # computes the summary and the effects
    restored.predict_interval(frame, kind="mean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 2


@pytest.mark.slow
def test_saved_model_predicts_as_fitted(run_cli):
    frame = make_panel("poisson")
    frame.loc[len(frame) - 1, "firm"] = 999  # a level that only the test rows have
    frame.to_csv("panel.csv", index=False)
    arguments = "loss=poisson", "split=0.2", "tracking=none", "hydra.run.dir=out"
    run_cli("run", "panel.csv", "--formula", FORMULA, "--cluster", "batch", *arguments)
    result = slopelab.fit(FORMULA, frame, loss="poisson", cluster="batch", split=0.2)
    model = slopelab.load_model("out")
    assert "on the Schur complement" in Path("out/report.html").read_text()
    for kind in ("observation", "mean"):
        assert_allclose(
            model.predict_with_interval(frame, kind=kind),
            result.predict_with_interval(frame, kind=kind),
            rtol=1e-8,
        )


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_rows_on_disk_give_same_metrics(run_untracked, monkeypatch, loss):
    frame = make_panel(loss, rows_per_level=50)
    frame.loc[frame.firm == 3, "y"] = 0
    frame.to_csv("panel.csv", index=False)
    arguments = "panel.csv", "--formula", f"{FORMULA} + offset(log(b))", "--cluster", "batch"
    expected = run_untracked(*arguments, "--weights", "b", f"loss={loss}").json
    monkeypatch.setattr(spool, "MAX_BUFFERED_BYTES", 1000)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1)
    monkeypatch.setattr(profiled_objective, "has_memory_for_rows", lambda *_: False)
    actual = run_untracked(*arguments, "--weights", "b", f"loss={loss}").json
    for key in ("theta", "standard_errors", "validation_loss"):
        assert_allclose(np.array(actual[key], float), np.array(expected[key], float), atol=1e-8)


def test_stored_design_and_descent_resume_to_same_metrics():
    frame = make_panel("poisson")
    frame.loc[frame.firm == 0, "y"] = 0
    result = slopelab.fit("y ~ C(firm) + a + b", frame, loss="poisson")
    run, path = result.run, Path("stage.json")
    documents.save_document(path, run.prepared_data.design)
    design = documents.load_document(path, Design)
    documents.save_document(path, run.training_record)
    record = documents.load_document(path, experiment.TrainingRecord)
    data = experiment.prepare_data(run.prepared_data.dataset, run.settings, design)
    resumed = experiment.resume_run(data, run.settings, record)
    assert_allclose(resumed.model.theta, result.theta)
    assert_allclose(resumed.model.standard_errors, result.standard_errors)
