"""Matching of a formula's names to columns, and selection of the event by `ref`."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab import SlopelabError

CASE_COLUMNS = Path(__file__).with_name("data") / "case-columns.csv"
CHURN = Path(__file__).with_name("data") / "churn.csv"
NORMAL_FORMS = st.sampled_from(["NFC", "NFD"])


def test_names_that_differ_in_case_are_distinct_columns(run_untracked):
    theta = run_untracked(CASE_COLUMNS, "--formula", "y ~ t + T").json["theta"]
    assert theta == approx([-1.894831, 2.010968, 0.504427], abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ .", ("t", "T")),
        ("y ~ . - T", ("t",)),
        ("y ~ . - t", ("T",)),
        ("y ~ . + offset(T)", ("t",)),
        ("Y ~ t*T", ("t", "T", "t:T")),
        ("t ~ T + log(Y)", ("T", "log(Y)")),
        ("t ~ T*y - Y", ("T", "T:y")),
        ("y ~ `1`", ("t",)),
    ],
)
def test_exact_name_wins_over_a_caseless_match(formula, expected):
    assert slopelab.fit(formula, pd.read_csv(CASE_COLUMNS)).feature_names == expected


def test_ambiguous_caseless_name_is_refused():
    frame = pd.read_csv(CASE_COLUMNS).rename(columns={"t": "temp", "T": "TEMP"})
    with pytest.raises(SlopelabError, match="several columns match"):
        slopelab.fit("y ~ Temp", frame)


def test_predict_matches_exact_names_in_any_order(run_cli, run_untracked):
    run = run_untracked(CASE_COLUMNS, "--formula", "y ~ t + T").json
    frame = pd.read_csv(CASE_COLUMNS)
    frame[["T", "t"]].to_csv("new.csv", index=False)
    run_cli("predict", run["model"], "--input=new.csv", "--output=out.csv")
    expected = run["theta"][0] + frame[["t", "T"]].to_numpy() @ run["theta"][1:]
    assert pd.read_csv("out.csv").prediction.to_numpy() == approx(expected)


@pytest.mark.parametrize("formula", ["y ~ t + T", "t ~ T + y"])
def test_other_column_does_not_replace_a_missing_one(run_cli, run_untracked, formula):
    model = run_untracked(CASE_COLUMNS, "--formula", formula).json["model"]
    pd.read_csv(CASE_COLUMNS).drop(columns="T").to_csv("new.csv", index=False)
    assert "no column 'T'" in run_cli("predict", model, "--input=new.csv").error
    assert (
        "no column 'T'" in run_untracked(CASE_COLUMNS, "--formula", formula, "--test=new.csv").error
    )


@given(st.sampled_from(["größe", "आयु", "น้ำหนัก", "tuổi", "나이"]), NORMAL_FORMS, NORMAL_FORMS)
@pytest.mark.slow
def test_name_matches_in_any_normal_form(name, column_form, formula_form):
    column, formula_name = (
        unicodedata.normalize(form, name) for form in (column_form, formula_form)
    )
    x = np.arange(1.0, 9)
    frame = pd.DataFrame({column: x, "y": 1 + 2 * x + 3 * np.log(x)})
    assert slopelab.fit(f"y ~ {formula_name} + log({formula_name})", frame).theta == approx(
        [1, 2, 3]
    )


@pytest.mark.parametrize(("reference", "sign"), [('"stay"', 1), ("STAY", 1), ("churn", -1)])
def test_target_reference_chooses_the_event(run_untracked, reference, sign):
    formula = f"C(status, ref={reference}) ~ x"
    run = run_untracked(CHURN, "--formula", formula, "loss=logistic", "--test", CHURN).json
    assert run["theta"] == approx([sign * -1.024452, sign * 1.070279], abs=1e-6)
    assert run["test_loss"] == approx(run["train_loss"])


@pytest.mark.parametrize(("dtype", "reference"), [(int, "0"), (float, "0"), (bool, "False")])
def test_target_reference_applies_to_numbers_and_booleans(dtype, reference):
    frame = pd.read_csv(CHURN)
    frame["churned"] = (frame.status == "churn").astype(dtype)
    opposite = {"0": "1", "False": "True"}[reference]
    thetas = [
        slopelab.fit(f"C(churned, ref={level}) ~ x", frame, loss="logistic").theta
        for level in (reference, opposite)
    ]
    assert np.array(thetas) == approx(np.outer([1, -1], [-1.024452, 1.070279]), abs=1e-6)


def test_saved_model_records_the_event(run_untracked):
    run = run_untracked(CHURN, "--formula", 'C(status, ref="stay") ~ x', "loss=logistic").json
    assert slopelab.load_model(run["model"]).model.event_label == "churn"


def test_unknown_target_reference_is_refused():
    with pytest.raises(SlopelabError, match="'left' is not a level of status"):
        slopelab.fit('C(status, ref="left") ~ x', pd.read_csv(CHURN), loss="logistic")


def test_predict_accepts_a_text_column_that_is_also_in_c():
    frame = pd.read_csv(CHURN)
    result = slopelab.fit('x ~ . + C(status, ref="stay")', frame)
    assert result.predict(frame) == approx(frame.groupby("status").x.transform("mean"))
