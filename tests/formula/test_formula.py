"""Fits of formulas, compared with statsmodels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab import SlopelabError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(1, 4, (300, 3)), columns=["a", "b", "c"])
FRAME["f"] = RNG.choice(["p", "q", "r"], 300)
FRAME["g"] = RNG.choice(["u", "v"], 300)
FRAME["id"] = np.arange(300) // 20
FRAME["year"] = 2000 + np.arange(300) % 20
FRAME["y"] = np.exp(FRAME.a / 2 - FRAME.b**2 / 9 + (FRAME.f == "q") + RNG.normal(0, 0.2, 300))
PATSY_SPELLINGS = {"a^2": "I(a**2)", 'ref="q"': 'Treatment("q")'} | {
    f"{function}(": f"np.{function}(" for function in ("log1p", "abs", "log", "sqrt", "exp")
}


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + a^2 + b",
        "log(y) ~ log(a) + sqrt(b) + abs(c) + I(c**3) + log1p(b):exp(a)",
        "y ~ a*f",
        "y ~ a:f",
        "y ~ f:g",
        "y ~ a + a:f:g",
        "y ~ (a + f)*g - a",
        "y ~ f + g + a - 1",
        "y ~ 0 + a",
        "y ~ (a + b + g)**2",
        'y ~ C(f, ref="q") + C(id) + C(year)',
        "y ~ year + C(id):year",
    ],
)
@pytest.mark.slow
def test_formula_fit_matches_statsmodels(formula):
    patsy_formula = formula
    for spelling, patsy_spelling in PATSY_SPELLINGS.items():
        patsy_formula = patsy_formula.replace(spelling, patsy_spelling)
    reference = smf.ols(patsy_formula, FRAME).fit()
    result = slopelab.fit(formula, FRAME, errors="classical")
    predicted = result.predict(FRAME)
    assert (np.log(predicted) if "log(y)" in formula else predicted) == approx(
        reference.fittedvalues
    )
    assert np.count_nonzero(result.theta) == reference.df_model + reference.k_constant
    if ":g" not in formula:  # those use another basis of the same column space
        assert sorted(result.standard_errors[result.theta != 0]) == approx(sorted(reference.bse))


def test_formula_supports_quoted_names_and_offsets():
    frame = FRAME.rename(columns={"a": "Close/Last", "b": "class"})
    result = slopelab.fit("y ~ `Close/Last`:f + class^2 + offset(log(c))", data=frame)
    assert result.feature_names == (*(f"Close/Last:f={level}" for level in "pqr"), "class^2")
    reference = smf.ols("I(y - np.log(c)) ~ a:f + I(b**2)", FRAME).fit()
    assert result.theta == approx(reference.params)
    assert result.residuals.values == approx(reference.resid)


def test_wildcard_excludes_subtracted_and_identifier_columns():
    assert slopelab.fit("y ~ . - f - year", FRAME).feature_names == ("a", "b", "c", "g=v")


def test_average_effect_matches_statsmodels_contrast():
    result = slopelab.fit("y ~ a + a^2 + a:b + f", FRAME, errors="robust")
    reference = smf.ols("y ~ a + I(a**2) + a:b + f", FRAME).fit(cov_type="HC3")
    wald_test = reference.t_test([0, 0, 0, 1, 2 * FRAME.a.mean(), FRAME.b.mean()])
    effect = result.metrics["average_effects"][0]
    assert [effect["estimate"], effect["standard_error"]] == approx(
        [*wald_test.effect, *wald_test.sd[0]]
    )
    assert "On average over the rows, y rises about" in result.summary()


def test_summary_reports_an_elasticity_for_log_log_terms():
    assert "an elasticity of" in slopelab.fit("log(y) ~ log(a)", FRAME).summary()


def test_summary_replaces_many_levels_with_a_joint_test():
    result = slopelab.fit("y ~ C(id) + a", FRAME, errors="classical")
    assert "Among the 15 levels of id" in result.summary()
    assert "id=14  " not in result.summary()
    wald_test = (
        smf.ols("y ~ C(id) + a", FRAME).fit().wald_test_terms(scalar=True).table.pvalue["C(id)"]
    )
    assert result.metrics["joint_tests"][0]["p_value"] == approx(wald_test)


def test_notes_suggest_a_category_for_a_numeric_cluster_column():
    assert "write C(id)" in str(slopelab.fit("y ~ a + id", FRAME, cluster="id").notes)


def test_lasso_summary_lists_nonzero_coefficients_first():
    lasso = slopelab.fit("y ~ c + a", FRAME, penalty={"name": "lasso", "strength": 0.5}).summary()
    assert lasso.index("\n    a ") < lasso.index("\n    c ")


@pytest.mark.parametrize(
    ("formula", "message", "pointed_text"),
    [
        ("y ~ a + yaer", "Did you mean 'year'", "yaer"),
        ("y ~ lgo(a)", "Unknown function", "lgo"),
        ("y ~ a + log(id)", "above 0", "log(id)"),
        ("y ~ log(f)", "holds text", "log(f)"),
        ("y ~ __import__('os')", "Unknown function", "__import__"),
        ("y ~ {print(1)}", "A column is needed", "{"),
        ("y ~ C(f, ref='z')", "Use one of", "C(f, ref='z')"),
        ("y ~ a + y", "both sides", "y"),
        ("a + y ~ b", "one column", "a + y"),
    ],
)
def test_formula_error_points_at_the_invalid_span(formula, message, pointed_text):
    with pytest.raises(SlopelabError, match=message) as exc_info:
        slopelab.fit(formula, FRAME)
    _, text, pointer = str(exc_info.value).split("\n")
    assert text[pointer.index("^") : len(pointer)] == pointed_text


@given(st.lists(st.sampled_from([*"ab f+*:-()^.012~/,`", "C(", "log(", "offset("]), max_size=9))
@pytest.mark.slow
def test_fit_accepts_or_rejects_arbitrary_formula_text(tokens):
    try:
        assert slopelab.fit("y ~ " + "".join(tokens), FRAME).summary()
    except SlopelabError as error:
        assert len(str(error)) < 500


@pytest.mark.slow
def test_saved_model_stores_terms_and_rejects_unknown_functions(run_cli, run_untracked):
    FRAME.to_csv("a.csv", index=False)
    formula = "log(y) ~ log(a)*f + year + C(year):b + offset(c)"
    model = run_untracked(
        "a.csv", "--formula", formula, "--by=g", "--weights=b", "penalty=ridge"
    ).json[0]
    expected = slopelab.fit(formula, FRAME, by="g", weights="b", penalty="ridge").predict(FRAME)
    assert run_cli("predict", model["model"], "--input=a.csv", "--output=out.csv").code == 0
    assert pd.read_csv("out.csv").prediction.values == approx(expected)
    path = Path(model["model"])
    path.write_text(path.read_text().replace('"function": "log"', '"function": "eval"'))
    assert "damaged" in run_cli("predict", path, "--input=a.csv").error


@pytest.mark.slow
def test_sweep_ranks_formulas_with_different_targets(run_untracked):
    FRAME.to_csv("a.csv", index=False)
    formulas = ["y ~ a", "log(y) ~ a + b^2 + C(f, ref='q')", "y ~ a + b"]
    ranked = run_untracked("-m", "a.csv", *(f"--formula={formula}" for formula in formulas)).json
    assert [(run["rank"], run["settings"]["dataset.formula"]) for run in ranked] == [
        (rank, formulas[j]) for rank, j in enumerate((1, 2, 0), 1)
    ]
    ranked = run_untracked("-m", "a.csv", "--y=y", "dataset.x=[a],[a,b]").json
    assert [run["rank"] for run in ranked] == [1, 2]
