"""Tests of the average predictions along each input."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab.inference.effect_curves import MAX_PLOTTED_INPUTS, compute_effect_curves


def make_frame(seed=0, row_count=121):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, row_count), "z": rng.normal(size=row_count)})
    frame["g"] = rng.choice(["a", "b", "c"], row_count, p=[0.15, 0.7, 0.15])
    frame["y"] = frame.x * (1 + (frame.g == "b")) + frame.z + rng.normal(size=row_count)
    return frame


def fit_effects(formula, frame, **options):
    result = slopelab.fit(formula, frame, **options)
    curves = compute_effect_curves(result.run.model, result.run.prepared_data.split.train)
    names = result.model.input_names
    return {names[effect.input_index]: effect for effect in curves.effects}, curves


@pytest.mark.slow
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000))
def test_interaction_curves_match_statsmodels(seed):
    frame = make_frame(seed)
    effect = fit_effects("y ~ x * g + z", frame, errors="classical")[0]["x"]
    reference = smf.ols("y ~ x * g + z", frame).fit()
    for level, curve in zip("abc", effect.curves, strict=True):
        inputs = pd.DataFrame({"x": effect.grid, "g": level, "z": frame.z.mean()})
        expected = reference.get_prediction(inputs)
        assert curve.predicted == approx(expected.predicted_mean, abs=1e-5)
        assert np.column_stack([curve.lower, curve.upper]) == approx(expected.conf_int(), abs=1e-5)


def test_probability_curve_averages_over_the_other_inputs():
    frame = make_frame().assign(event=lambda rows: 1 * (rows.z + np.sin(9 * rows.x) > 0))
    effect = fit_effects("event ~ g + x + z", frame, loss="logistic")[0]["g"]
    reference = smf.logit("event ~ x + z + g", frame).fit(disp=0)
    expected = reference.get_prediction(frame.assign(g="b"), average=True)
    (curve,) = effect.curves
    assert curve.predicted[1] == approx(expected.predicted, rel=1e-5)
    assert (curve.upper - curve.lower)[1] == approx(np.ptp(expected.conf_int()), rel=0.02)


def test_input_linked_through_a_moderator_is_fixed():
    frame = make_frame()
    assert fit_effects("y ~ x * g + g * z", frame)[0]["x"].fixed_values == {2: frame.z.median()}


def test_numeric_moderator_takes_three_quantiles():
    frame = make_frame()
    effect = fit_effects("y ~ x * z", frame)[0]["x"]
    values = [value for curve in effect.curves for value in curve.moderator_values.values()]
    assert values == approx(frame.z.quantile([0.1, 0.5, 0.9]).tolist())


def test_offset_gives_rates_and_no_exposure_curve():
    frame = make_frame().assign(n=lambda rows: np.arange(len(rows)) + 10.0)
    frame["y"] = np.random.default_rng(1).poisson(frame.n * np.exp(0.1 * frame.x))
    effects, curves = fit_effects("y ~ x + offset(log(n))", frame, loss="poisson")
    family = sm.families.Poisson()
    intercept, slope = smf.glm("y ~ x", frame, family=family, exposure=frame.n).fit().params
    assert list(effects) == ["x"]
    expected = np.exp(intercept + slope * effects["x"].grid)
    assert effects["x"].curves[0].predicted == approx(expected, rel=1e-5)
    assert curves.sample.y == approx((frame.y / frame.n).to_numpy())


def test_collinear_inputs_have_no_curves():
    frame = make_frame().assign(total=lambda rows: rows.x + rows.z)
    assert list(fit_effects("y ~ x + z + total + g", frame)[0]) == ["g"]


def test_curve_has_gap_outside_term_domain():
    frame = make_frame().assign(z=lambda rows: rows.x - np.exp(rows.z))
    effect = fit_effects("y ~ log(x - z)", frame)[0]["x"]
    for curve in effect.curves:
        (z,) = curve.moderator_values.values()
        assert np.array_equal(np.isnan(curve.predicted), effect.grid <= z)


def test_wide_model_keeps_largest_effects():
    X = np.random.default_rng(0).normal(size=(200, 40))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X @ 1.5 ** np.arange(40) / 1e5)
    effects = fit_effects("y ~ .", frame)[0]
    assert len(effects) == MAX_PLOTTED_INPUTS
    assert list(effects)[:2] == ["x39", "x38"]
