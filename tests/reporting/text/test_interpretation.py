"""The sentences that describe a fit's effects in the data's units."""

import re

import numpy as np
import pytest

import slopelab
from slopelab.reporting.text import interpretation
from tests.reporting.text.samples import INDEX, NOISE, fit_columns, make_dates, make_effect_frame

FRAME = make_effect_frame()


@pytest.mark.parametrize(
    ("inputs", "y", "settings", "expected"),
    [
        (
            {"t": make_dates(24)},
            2 * INDEX,
            {"encoding": "timestamp", "scaling": "minmax"},
            "y rises about 2 per day.",
        ),
        ({"t": make_dates(0.25)}, -INDEX, {}, "y falls about 4 per hour."),
        ({"t": make_dates(72)}, 3 * INDEX, {}, "y rises about 30 per month."),
        (
            {"t": make_dates(720)},
            INDEX,
            {"encoding": "seasonal"},
            "y rises about 12 per year, around a yearly cycle.",
        ),
        (
            {"t": make_dates(720)},
            INDEX**2 / 119 + 9 * np.sin(INDEX * 60 * np.pi / 365.2425),
            {"encoding": "seasonal", "degree": 2},
            "y rises about 12 per year on average",
        ),
        (
            {"t": make_dates(2)},
            INDEX,
            {"encoding": "seasonal"},
            "y rises about 12 per day on average",
        ),
        ({"t": make_dates(24)}, 0 * INDEX + 5, {}, "y does not change with t."),
        ({"size": 30 * INDEX}, 6 * INDEX, {}, "y rises about 200 per 1,000 units of size."),
        ({"x": INDEX / 1000}, INDEX, {}, "y rises about 10 per 0.01 units of x."),
        (
            {"x": INDEX},
            (INDEX - 40) ** 2 + 500,
            {"degree": 2},
            "y follows a curve, lowest (500) near x = 40",
        ),
        (
            {"a": INDEX, "b": INDEX % 7},
            INDEX - 90 * (INDEX % 7),
            {},
            "y falls about 90 per unit of b, with the other",
        ),
        ({"a": INDEX, "b": 2 * INDEX}, INDEX, {}, "The data cannot tell apart"),
        (
            {"x": INDEX},
            INDEX,
            {"alpha": 0.5, "stop": {"max_iterations": 1}},
            "short of the best: y rises about 0.5 per",
        ),
        ({"x": INDEX}, INDEX % 2 + NOISE, {}, "so it may not change at all"),
    ],
)
def test_describe_leading_effect_selects_unit_and_form(inputs, y, settings, expected):
    run = fit_columns(inputs, y, **settings)
    assert expected in interpretation.describe_leading_effect(run)
    meanings = interpretation.describe_coefficients(run.model, run.metrics)
    assert len(meanings) == len(run.metrics.theta)


def test_describe_leading_effect_converts_interval_to_same_unit():
    run = fit_columns({"t": make_dates(720)}, -INDEX + 300 * NOISE)
    sentence = interpretation.describe_leading_effect(run)
    bounds = sentence.split("interval ")[1].rstrip(").").split(" to ")
    slope = run.metrics.coefficients[1]
    expected = [-365.2425 * slope.upper, -365.2425 * slope.lower]
    assert [float(bound) for bound in bounds] == pytest.approx(expected, abs=0.05)


def get_headline(result):
    return interpretation.describe_leading_effect(result.run)


def parse_number(pattern, text):
    match = re.search(pattern.replace("#", r"(-?[\d.]+)"), text)
    assert match, text
    return pytest.approx(float(match[1]), rel=0.05)  # the sentences have at least two digits


def predict_with(result, frame=FRAME, **columns):
    return np.asarray(result.predict(frame.assign(**columns)))


@pytest.mark.parametrize(
    "terms", ["C(flag)", "C(flag) - 1", "C(flag)*x", "C(flag) + C(flag):x - 1"]
)
def test_headline_states_level_contrast_in_any_coding(terms):
    result = slopelab.fit(f"y ~ {terms}", FRAME)
    expected = np.mean(predict_with(result, flag=1) - predict_with(result, flag=0))
    assert parse_number("about # higher for flag=1 than for 0", get_headline(result)) == expected


@pytest.mark.parametrize("terms", ["x", "I(x/40)", "x*g", "ns(x, 3) + z", "I(x/z)", "log(x + 1)"])
def test_headline_states_mean_slope_of_predictions(terms):
    result = slopelab.fit(f"y ~ {terms}", FRAME)
    expected = np.mean(predict_with(result, x=FRAME.x + 1e-4) - predict_with(result)) / 1e-4
    assert parse_number("rises about # per unit of x", get_headline(result)) == expected


def test_headline_states_jump_between_ends_of_range():
    frame = FRAME.assign(x=FRAME.x.round())
    result = slopelab.fit("y ~ I(x > 2)", frame)
    expected = np.mean(predict_with(result, x=5) - predict_with(result, x=1))
    assert parse_number("about # higher for x=5 than for 1", get_headline(result)) == expected


def test_headline_states_percentage_for_log_log_terms():
    result = slopelab.fit("log(power) ~ log(x)", FRAME.assign(power=FRAME.x**3 * FRAME.y))
    expected = 100 * np.mean(predict_with(result, x=1.01 * FRAME.x) / predict_with(result) - 1)
    assert parse_number("rises about #% per 1% rise in x", get_headline(result)) == expected


@pytest.mark.parametrize("terms", ["g + z", "g - 1"])
def test_headline_names_extreme_levels(terms):
    result = slopelab.fit(f"y ~ {terms}", FRAME)
    lowest, _, highest = sorted("abc", key=lambda level: predict_with(result, g=level).mean())
    assert f"lowest for {lowest} and highest for {highest}" in get_headline(result)


@pytest.mark.parametrize("terms", ["x + copy", "copy + x + x^2", "C(flag)*g", "g + label"])
def test_headline_states_no_unidentified_figure(terms):
    frame = FRAME.assign(copy=2 * FRAME.x, label=FRAME.g.str.upper())
    result = slopelab.fit(f"y ~ {terms}", frame[(frame.g != "c") | (frame.flag == 0)])
    assert get_headline(result).endswith("its effect is not identified.")


@pytest.mark.parametrize("terms", ["g", "x", "log(x)", "C(flag)"])
def test_headline_names_exposure(terms):
    result = slopelab.fit(f"count ~ {terms} + offset(log(z))", FRAME, loss="poisson")
    assert "count per unit of z " in get_headline(result)


def test_headline_states_rate_ratio_of_predictions():
    result = slopelab.fit("count ~ x + offset(log(z))", FRAME, loss="poisson")
    expected = np.mean(predict_with(result, x=FRAME.x + 1) / predict_with(result))
    assert parse_number(r"rate ratio of #\.$", get_headline(result)) == expected


@pytest.mark.parametrize(
    ("terms", "step", "changed_x"),
    [
        ("x", "one more unit of x", FRAME.x / 3 + 1),
        ("x + x^2", "one more unit of x", FRAME.x / 3 + 1),
        ("log(x)", "a 10% rise in x", FRAME.x / 3 * 1.1),
    ],
)
def test_headline_states_finite_change_in_probability(terms, step, changed_x):
    frame = FRAME.assign(x=FRAME.x / 3)
    result = slopelab.fit(f"event ~ {terms}", frame, loss="logistic")
    expected = 100 * np.mean(predict_with(result, x=changed_x) - predict_with(result, frame))
    pattern = f"{step} changes the probability by # percentage points"
    assert parse_number(pattern, get_headline(result)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["x + x^2 + z", "ns(x, 2)*g"])
def test_headline_locates_peak_of_mean_prediction(terms):
    frame = FRAME.assign(event=(FRAME.y - 0.8 * FRAME.x - (FRAME.x - 3) ** 2 > 7).astype(int))
    result = slopelab.fit(f"event ~ {terms}", frame, loss="logistic")
    curve = {x: predict_with(result, x=x).mean() for x in np.linspace(1, 5, 41)}
    headline = get_headline(result)
    assert "rises and then falls" in headline
    assert parse_number(r"highest \(#\)", headline) == max(curve.values())
    assert parse_number(r"highest \S+ near x = #", headline) == max(curve, key=curve.get)


def test_nearly_collinear_inputs_get_warning_and_no_odds_ratio():
    frame = FRAME.assign(copy=FRAME.x + 3e-4 * FRAME.z)
    result = slopelab.fit("event ~ x + copy", frame, loss="logistic")
    assert "nearly_collinear_inputs" in [diagnostic.code for diagnostic in result.diagnostics]
    assert "multiplied by" not in result.summary()


def test_gamma_headline_states_percentage_without_rate_ratio():
    result = slopelab.fit("y ~ x", FRAME, loss="gamma")
    expected = 100 * np.mean(predict_with(result, x=FRAME.x + 1) / predict_with(result) - 1)
    assert parse_number("rises about #% per unit of x", get_headline(result)) == expected
    assert "rate ratio" not in get_headline(result)


def test_separated_fit_states_no_odds_ratio():
    result = slopelab.fit("event ~ x", FRAME.assign(event=1 * (FRAME.x > 3)), loss="logistic")
    assert "has no finite estimate" in get_headline(result)
    assert "multiplied by" not in result.summary()


def test_powers_and_products_get_no_collinearity_warning():
    result = slopelab.fit("y ~ x*year + z + z^2 + z^3 + z^9", FRAME.assign(year=2020 + FRAME.flag))
    assert "nearly_collinear_inputs" not in [diagnostic.code for diagnostic in result.diagnostics]


def test_summary_labels_scale_of_each_r2():
    summary = slopelab.fit("log(y) ~ x", FRAME).summary()
    assert "R² in y's own units" in summary
    assert "Adjusted R² of log(y)" in summary


@pytest.mark.parametrize(
    ("formula", "loss", "expected"),
    [
        ("y ~ flag + x", "squared", "higher for flag=1 than for 0"),
        ("event ~ x", "logistic", "The odds of event = 1 are"),
        ("share ~ x", "logistic", "The odds share/(1 − share) are"),
        ("share ~ g", "logistic", "the expected share is lowest for a"),
    ],
)
def test_headline_names_binary_inputs_and_proportions(formula, loss, expected):
    result = slopelab.fit(formula, FRAME.assign(share=FRAME.y / 20), loss=loss)
    assert expected in " ".join(str(result.summary()).split())
