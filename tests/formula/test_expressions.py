"""Arithmetic in I() and in function arguments, and factor(), against NumPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from sklearn.linear_model import Ridge

import slopelab
from slopelab import SlopelabError
from slopelab.experiment.group_slopes import compare_group_slopes
from slopelab.features.expressions import Expression
from slopelab.formula import Formula, Instruction

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(0.5, 3, (120, 4)), columns=["a", "b", "c", "y"])
FRAME["f"] = RNG.choice(["p", "q", "r"], 120)
FRAME["kids"] = RNG.integers(0, 4, 120)
FRAME["date"] = pd.date_range("2020-01-01", periods=120)
NUMPY_FUNCTIONS = {name: getattr(np, name) for name in ("log", "log1p", "sqrt", "exp", "abs")}
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "c", "2.", ".5"]),
    lambda operands: (
        st.tuples(operands, st.sampled_from(["+", "-", "*", "/", "**"]), operands).map("".join)
        | st.tuples(operands, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), operands).map(
            lambda parts: "(1.*({}{}{}))".format(*parts)
        )
        | st.tuples(st.sampled_from(["", "-", *NUMPY_FUNCTIONS]), operands).map(
            lambda parts: "{}({})".format(*parts)
        )
    ),
    max_leaves=6,
)


def fit_feature_map(formula):
    return slopelab.fit(formula, FRAME).model.feature_map


@given(EXPRESSIONS)
@pytest.mark.slow
def test_expression_matches_numpy(text):
    columns = {name: FRAME[name].to_numpy() for name in "abc"}
    try:
        with np.errstate(all="raise"):
            expected = eval(text, NUMPY_FUNCTIONS | columns)
    except ArithmeticError, TypeError:
        expected = None
    assume(np.ndim(expected) == 1 and np.isrealobj(expected))
    variable = Formula(f"y ~ I(0 + ({text}))").expand_terms(list(columns)).variables[0]
    operands = [columns[operand.column] for operand in variable.operands]
    expression = Expression(variable.instructions, tuple(range(len(operands))), text)
    assert expression.evaluate(operands) == approx(expected)


@pytest.mark.parametrize(
    ("right_side", "patsy_right_side"),
    [
        ("I(a/40) + I(kids > 0) + log(a + b)", "I(a/40) + I(1*(kids > 0)) + np.log(a + b)"),
        ("I((a - 2)^2) + I(a - b)^2 + I(2^c)", "I((a - 2)**2) + I((a - b)**2) + I(2**c)"),
        ("I(A/B)*f", "I(a/b)*f"),
        ("I(a*b) + I(a/b):f", "I(a*b) + I(a/b):f"),
        ("factor(kids) + I(kids*a) + (b^2)^0.5", "C(kids) + I(kids*a) + b"),
        ("I(a/b) + . - a - date - kids", "I(a/b) + b + c + f"),
        ("I(a + b) + I(b*c) - I(a+b)", "I(b*c)"),
    ],
)
def test_predictions_match_statsmodels(right_side, patsy_right_side):
    expected = smf.ols(f"y ~ {patsy_right_side}", FRAME).fit().fittedvalues.to_numpy()
    assert np.asarray(slopelab.fit(f"y ~ {right_side}", FRAME).predict(FRAME)) == approx(expected)


def test_offset_takes_an_expression():
    expected = smf.ols("I(y - np.log(b*c/10)) ~ a", FRAME).fit().params.to_numpy()
    assert slopelab.fit("y ~ a + offset(log(b*c/10))", FRAME).theta == approx(expected)


def test_factor_is_an_alias_of_c():
    expected = fit_feature_map("y ~ C(kids, ref=2)").terms
    assert fit_feature_map("y ~ factor(kids, ref=2)").terms == expected


def test_feature_map_reports_the_inputs_of_an_expression():
    feature_map = fit_feature_map("y ~ I(a*(b > 1)) + c")
    assert [term.input_indices for term in feature_map.terms] == [(0, 1), (2,)]
    assert [feature_map.get_interacting_inputs(j) for j in range(3)] == [[1], [0], []]
    assert [feature_map.is_discontinuous(j) for j in range(3)] == [False, True, False]
    assert [feature_map.has_single_slope(j) for j in range(3)] == [False, False, True]


@pytest.mark.slow
def test_groups_are_compared_by_the_secant_slope_across_a_jump():
    frame = FRAME.assign(a=1000 * FRAME.a)
    (comparison,) = compare_group_slopes(slopelab.fit("y ~ I(a > 1500)", frame, by="f").run)
    expected = [
        np.polyfit(1.0 * (group.a > 1500), group.y, 1)[0] / np.ptp(group.a)
        for _, group in frame.groupby("f")
    ]
    assert sorted(comparison.values[0] / comparison.profile.step_size) == approx(sorted(expected))


def test_comparison_propagates_missing_values():
    features = fit_feature_map("y ~ I(a > 1)").transform([np.array([0, np.nan, 2])])
    assert features[0] == approx([0, np.nan, 1], nan_ok=True)


def test_predict_names_the_values_at_which_an_expression_is_undefined():
    with pytest.raises(SlopelabError, match=r"I\(a/b\) is undefined at a = 1, b = 0"):
        slopelab.fit("y ~ I(a/b)", FRAME).predict(pd.DataFrame({"a": [1], "b": [0]}))


def test_long_expression_does_not_exceed_the_recursion_limit():
    feature_map = fit_feature_map("y ~ I(" + "+".join("a" * 1500) + ")")
    assert feature_map.transform([np.ones(1)]).item() == 1500


@pytest.mark.parametrize("operations", [["input", "+"], ["input", "number"], ["number"], []])
def test_malformed_instructions_are_rejected(operations):
    with pytest.raises(ValueError, match="do not match"):
        Expression(tuple(map(Instruction, operations)), (0,), "I(a)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(a/kids)", "kids is 0 in a row"),
        ("y ~ I(a + f)", "f holds text"),
        ("y ~ I(a + date)", "date holds dates"),
        ("y ~ I(a + bb)", "Did you mean 'b'"),
        ("y ~ I(a/y)", "both sides"),
        ("y ~ I(1 + 2)", "constant"),
        ("y ~ I(a:b)", "Multiply with"),
        ("y ~ I(1 < a < 2)", "cannot be chained"),
        ("y ~ I(a + .)", "numeric column or a number"),
        ("y ~ I(a*1e999)", "out of floating-point range"),
        ("y ~ log(C(a))", "cannot be inside"),
        ("y ~ log(a, b)", "one argument"),
        ("y ~ factor(a > 1)", "takes one column"),
        ("I(y/2) ~ a", "Left of the ~"),
    ],
)
def test_invalid_expression_is_refused(formula, message):
    with pytest.raises(SlopelabError, match=message):
        slopelab.fit(formula, FRAME)


@pytest.mark.parametrize(("right_side", "is_centred"), [("a^2", True), ("I(a*a)", False)])
def test_penalty_acts_on_centred_powers_and_on_raw_products(right_side, is_centred):
    X = np.column_stack([FRAME.a, (FRAME.a - is_centred * FRAME.a.mean()) ** 2])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = Ridge(alpha=0.5 * len(X)).fit(X, FRAME.y).predict(X)
    result = slopelab.fit(
        f"y ~ a + {right_side}", FRAME, penalty={"name": "ridge", "strength": 0.5}
    )
    assert result.predict(FRAME) == approx(expected)
