"""Average effects, against contrasts of `predict` and against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from tests.reporting.text.samples import make_effect_frame

FRAME = make_effect_frame()


def compute_mean_change(result, name, before, after):
    predictions = [result.predict(FRAME.assign(**{name: value})) for value in (before, after)]
    return np.mean(predictions[1] - predictions[0])


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(
        [
            ("y", "squared"),
            ("log(y)", "squared"),
            ("sqrt(y)", "squared"),
            ("event", "logistic"),
            ("count", "poisson"),
        ]
    ),
    st.sampled_from(
        ["x + g", "g + x - 1", "log(x)*g", "ns(x, 3) + g:z", "I(x/z) + g + offset(log(z))"]
    ),
)
def test_effects_equal_contrasts_of_predictions(target, terms):
    result = slopelab.fit(f"{target[0]} ~ {terms}", FRAME, loss=target[1])
    slope = compute_mean_change(result, "x", FRAME.x - 1e-5, FRAME.x + 1e-5) / 2e-5
    assert result.effects.estimate["x"] == approx(slope, rel=1e-4)
    assert result.effects.estimate["g=c"] == approx(compute_mean_change(result, "g", "a", "c"))


def test_effects_do_not_depend_on_coding():
    effects = [
        slopelab.fit(formula, FRAME, errors="robust").effects.sort_index()
        for formula in ("y ~ x*g", "y ~ g + g:I(x/40) - 1")
    ]
    pd.testing.assert_frame_equal(*effects, rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "loss", "estimator"),
    [("event", "logistic", smf.logit), ("count", "poisson", smf.poisson)],
)
def test_effects_match_statsmodels_margins(target, loss, estimator):
    formula = f"{target} ~ x + z + flag"
    effects = slopelab.fit(formula, FRAME, loss=loss, errors="classical").effects
    expected = estimator(formula, FRAME).fit(disp=0).get_margeff(dummy=True)
    assert effects.estimate.values == approx(expected.margeff, rel=1e-5)
    assert effects.standard_error.values == approx(expected.margeff_se, rel=1e-4)


@pytest.mark.parametrize(("target", "loss"), [("y", "squared"), ("event", "logistic")])
def test_effects_are_nan_only_for_collinear_inputs(target, loss):
    frame = FRAME.assign(copy=2 * FRAME.x + 2020)
    effects = slopelab.fit(f"{target} ~ x + copy + z + g", frame, loss=loss).effects
    assert list(effects.index[effects.isna().all(axis=1)]) == ["x", "copy"]
    assert effects.drop(["x", "copy"]).notna().all(axis=None)


def test_effect_of_level_with_empty_cell_is_nan():
    frame = FRAME[(FRAME.g != "c") | (FRAME.flag == 0)]
    estimates = slopelab.fit("y ~ g*C(flag)", frame).effects.estimate
    assert estimates.isna().to_dict() == {"g=b": False, "g=c": True, "flag=1": True}


@pytest.mark.parametrize(
    ("terms", "before", "after"),
    [("I(x > 3)*g", 2, 4), ("I((x - 3)^2 > 1)", 1, 3), ("x + I(x > 3)", FRAME.x, FRAME.x + 1)],
)
def test_effect_crosses_a_jump_only_if_the_input_has_no_slope(terms, before, after):
    result = slopelab.fit(f"y ~ {terms}", FRAME)
    assert result.effects.estimate["x"] == approx(compute_mean_change(result, "x", before, after))


def test_separation_keeps_the_errors_of_identified_effects():
    frame = FRAME.assign(event=FRAME.event.where(FRAME.g != "c", 0))
    effects = slopelab.fit("event ~ x + g", frame, loss="logistic").effects
    overlap = frame[frame.g != "c"]
    expected = smf.logit("event ~ x + g", overlap).fit(disp=0).get_margeff().margeff_se[-1]
    assert effects.standard_error["x"] == approx(expected * len(overlap) / len(frame), rel=1e-2)
    assert np.isnan(effects.standard_error["g=c"])


def test_effects_list_every_level_of_large_category():
    frame = FRAME.assign(shop=[f"s{index % 50:02}" for index in range(len(FRAME))])
    result = slopelab.fit("count ~ shop + x", frame, loss="poisson")
    before, after = (result.predict(frame.assign(shop=level)) for level in ("s00", "s49"))
    assert len(result.effects) == 50
    assert result.effects.estimate["shop=s49"] == approx(np.mean(after - before))


def test_effects_are_weighted_means():
    result = slopelab.fit("y ~ x + x^2", FRAME, weights="z")
    expected = result.theta[1] + 2 * result.theta[2] * np.average(FRAME.x, weights=FRAME.z)
    assert result.effects.estimate["x"] == approx(expected)


def test_effects_are_empty_without_terms():
    effects = slopelab.fit("y ~ 1", FRAME).effects
    assert effects.shape == (0, 4)


def test_grouped_effects_are_indexed_by_group_and_input():
    result = slopelab.fit("y ~ x", FRAME, by="g")
    assert result.effects.estimate["b", "x"] == approx(result.theta.x["b"])
