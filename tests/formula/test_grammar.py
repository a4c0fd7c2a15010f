"""The formula grammar, against formulaic's term algebra and NumPy's and Python's arithmetic."""

import math
import time

import numpy as np
import pandas as pd
import pytest
from formulaic.parser import DefaultFormulaParser
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab import SlopelabError
from slopelab.formula import Formula
from slopelab.formula.parser import parse_sides
from slopelab.formula.variables import evaluate_constant

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(0.5, 3, (200, 5)), columns=["a", "A", "b", "x 1", "y"])
FRAME["f"] = RNG.choice(["p", "q", "r"], 200)
FACTOR_VALUES = {
    "a": FRAME.a,
    "A": FRAME.A,
    "`x 1`": FRAME["x 1"],
    "b^(1/2)": FRAME.b**0.5,
    "(log(a))^2": np.log(FRAME.a) ** 2,
    "I(A**-1)": 1 / FRAME.A,
}


def combine_expressions(operands):
    binary = st.tuples(operands, st.sampled_from(["+", "+", " - ", "*", ":", "/"]), operands)
    crossing = st.tuples(operands, operands, st.integers(1, 3))
    return (
        binary.map("".join)
        | operands.map("({})".format)
        | crossing.map(lambda parts: "({} + {})**{}".format(*parts))
    )


# Each factor is a placeholder `{i}` for the key of FACTOR_VALUES with that index.
TERM_EXPRESSIONS = st.recursive(
    st.integers(0, len(FACTOR_VALUES) - 1).map("{{{}}}".format), combine_expressions, max_leaves=6
)
CONSTANT_EXPRESSIONS = st.recursive(
    st.sampled_from(["2.", "3.0", ".5", "1e-1"]),
    lambda operands: (
        st.tuples(operands, st.sampled_from(["+", "-", "*", "/", "**"]), operands).map("".join)
        | operands.map("({})".format)
        | operands.map("-{}".format)
    ),
    max_leaves=5,
)


def get_pointed_text(error):
    _, excerpt, pointer = str(error).split("\n")
    return excerpt[pointer.index("^") : len(pointer)]


@given(TERM_EXPRESSIONS, st.sampled_from(["", " - 1", " + 0", " + 1"]))
@pytest.mark.slow
def test_fit_matches_least_squares_on_formulaic_terms(template, suffix):
    placeholders = [f"v{index}" for index in range(len(FACTOR_VALUES))]
    values = dict(zip(placeholders, FACTOR_VALUES.values(), strict=True)) | {"1": np.ones(200)}
    try:
        result = slopelab.fit(f"y ~ {template.format(*FACTOR_VALUES)}{suffix}", FRAME)
    except SlopelabError:
        assume("-" not in template and "**" not in template)  # (a + a)^2 and (a - b)^2 are errors
        raise
    assume("-" not in template or "/" not in template)  # formulaic cannot nest in an empty set
    terms = DefaultFormulaParser().get_terms(template.format(*placeholders) + suffix).root
    columns = [math.prod(values[factor.expr] for factor in term.factors) for term in terms]
    expected = np.linalg.lstsq(np.column_stack(columns), FRAME.y)[0]
    assert result.theta[bool(suffix in (" - 1", " + 0")) :] == approx(expected, rel=1e-4, abs=1e-6)


@given(CONSTANT_EXPRESSIONS)
@pytest.mark.slow
def test_parser_precedence_matches_python(expression):
    try:
        expected = eval(expression)
    except ArithmeticError:
        expected = None
    assume(isinstance(expected, float))
    actual = evaluate_constant(parse_sides(f"y ~ {expression}")[1])
    assume("**" not in expression or not math.isnan(actual))  # a complex intermediate value
    assert actual == approx(expected)


@given(st.lists(st.sampled_from([*"ab .+-*/:^()012,=<`'\u0301", "C(", "I(", "ref="]), max_size=12))
@pytest.mark.slow
def test_formula_error_points_at_a_position(tokens):
    try:
        Formula("y ~ " + "".join(tokens))
    except SlopelabError as error:
        assert set(str(error).split("\n")[2].strip()) == {"^"}


def test_parser_accepts_comparisons_and_any_call():
    _, right = parse_sides("y ~ ns(age, df=4) + I(hours/40 >= 1)")
    assert right.rest[0][1].arguments[0].rest[0][0] == ">="


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("a^(1/2)", FRAME.a**0.5),
        ("a^.5", FRAME.a**0.5),
        ("(a)^2", FRAME.a**2),
        ("(log(a))^2", np.log(FRAME.a) ** 2),
        ("(a^2)^-1", FRAME.a**-2),
        ("a^2^3", FRAME.a**8),
    ],
)
def test_power_of_one_factor_is_numeric(term, expected):
    assert slopelab.fit(f"y ~ {term}", FRAME).theta == approx(
        np.polyfit(expected, FRAME.y, 1)[::-1]
    )


@pytest.mark.parametrize(
    ("right_side", "pointed_text", "hint"),
    [
        ("b + (a - 2)^2", "(a - 2)^2", "I((a - 2)^2)"),
        ("(a - 1)^2", "(a - 1)^2", "I((a - 1)^2)"),
        ("(a + 1)^2", "(a + 1)^2", "I((a + 1)^2)"),
        ("(a - b)^2", "(a - b)^2", "I((a - b)^2)"),
        ("(a:b)^2", "(a:b)^2", "I((a*b)^2)"),
        ("(a + b)^0.5", "(a + b)^0.5", "I((a + b)^0.5)"),
        ("(a+b)/12", "(a+b)/12", "I((a+b)/12)"),
        ("b + a:25", "a:25", "I(a*25)"),
        ("1/a", "1/a", "I(1/a)"),
        ("0*a", "0*a", "I(0*a)"),
        ("2^a", "2^a", "I(2^a)"),
        ("b + a + 2", "a + 2", "I(a + 2)"),
        ("-a", "-a", "I(-a)"),
        ("b + (a > 1)", "a > 1", "I(a > 1)"),
        ("a^b", "a^b", "I(a^b)"),
    ],
)
def test_arithmetic_outside_a_call_is_refused_with_a_remedy(right_side, pointed_text, hint):
    with pytest.raises(SlopelabError, match=r"[Ww]rite I\(") as exc_info:
        Formula(f"y ~ {right_side}")
    assert hint in str(exc_info.value)
    assert get_pointed_text(exc_info.value) == pointed_text


@pytest.mark.parametrize(
    ("right_side", "message"),
    [
        ("2", "not a term"),
        ("a^(1/0)", "must be nonzero"),
        ("a^1e999", "must be nonzero"),
        ("(C(f))^2", "needs a numeric column"),
        ("(f)^2", "holds text"),
        ("2a", "backticks"),
        ("(a + b", "closing parenthesis"),
        ("bs(a, 4)", "Unknown function"),
        ("log(a, base=2)", "Unexpected keyword"),
        ("a:offset(b)", "cannot be part of an interaction"),
        ("0", "no coefficient"),
        ("0 + C(f, ref='z')", "not a level"),
        ("C(f, ref='p') + C(f, ref='q'):a", "already has ref"),
    ],
)
def test_invalid_formula_is_refused(right_side, message):
    with pytest.raises(SlopelabError, match=message):
        slopelab.fit(f"y ~ {right_side}", FRAME)


def make_sum(prefix, length):
    return "(" + "+".join(f"{prefix}{index}" for index in range(length)) + ")"


@pytest.mark.parametrize(
    "right_side",
    [
        "(x1+x2)^1000",
        "*".join(make_sum(prefix, 20) for prefix in "abcdef"),
        ":".join(make_sum(prefix, 4) for prefix in "abcdef"),
        make_sum("x", 400) + "^2",
        ":".join(["(a*b*c*d*e*f*g*h*i)"] * 200),
        "(" * 2000 + "a" + ")" * 2000,
        "-" * 4000 + "a",
    ],
    ids=range(7),
)
@pytest.mark.slow
def test_oversized_formula_is_refused_quickly(right_side):
    start = time.process_time()
    with pytest.raises(SlopelabError, match=r"the limit is|at most"):
        Formula(f"y ~ {right_side}")
    assert time.process_time() - start < 2


def test_long_sum_does_not_exceed_the_recursion_limit():
    assert len(Formula("y ~ " + "+".join("a" * 2400)).list_inputs({})) == 1


def test_subtracted_wildcard_removes_named_columns():
    assert slopelab.fit("y ~ log(a) + b - .", FRAME).feature_names == ("log(a)",)


def test_pointer_is_aligned_after_combining_and_wide_characters():
    with pytest.raises(SlopelabError) as exc_info:
        Formula("e\u0301 ~ 年 + ?")
    assert str(exc_info.value).split("\n")[2] == "  " + " " * 9 + "^"
