"""Tests that the prediction form agrees with `slopelab predict`."""

import shlex
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from tests.reporting.html.page_reader import (
    MARKUP_LABEL,
    SHOPS_ARGUMENTS,
    build_wide_arguments,
    parse_number,
)

pytestmark = pytest.mark.slow

DATES = "2019-03-31", "2024-06", "2020-Q4", "1969-12-30T15:30", "31 Dec 2020"


def build_formula_arguments(text, *settings):
    return shlex.join(["shops.csv", "--formula", text, *settings])


@pytest.mark.parametrize(
    "arguments",
    [
        f"{SHOPS_ARGUMENTS} --where shop=west encoding=timestamp degree=5",
        f"{SHOPS_ARGUMENTS} --x shop --x open encoding=seasonal degree=2 target=log",
        f"{SHOPS_ARGUMENTS} --by shop --by open encoding=periodic",
        build_formula_arguments(
            "sqrt(Units) ~ Month + shop*w + w^2 + open:abs(w) - 1", "encoding=extraction"
        ),
        build_formula_arguments(
            "open ~ log(w)*shop + C(floor):shop + floor + Month",
            "loss=logistic",
            "penalty=ridge",
            "penalty.strength=0.1",
            "encoding=ordinal",
        ),
        build_formula_arguments(
            "Units ~ C(shop, ref='west') + exp(w) + offset(log(w))", "loss=poisson"
        ),
        build_formula_arguments(
            "Units ~ ns(Month, 3) + ns(log(w + 1), 4)*shop + I(-w/(floor + 2)^2) + I(w >= 1.5)",
            "encoding=seasonal",
        ),
    ],
    ids=range(7),
)
def test_prediction_form_matches_predict_command(
    arguments, open_run_report, run_cli, sample_project
):
    reader = open_run_report(arguments)
    rng = np.random.default_rng(0)
    page = reader.page
    rows, predictions = [], []
    for date in DATES:
        entered = []
        for field in page.locator("#predictor :is(input, select)").all():
            if choices := field.evaluate("field => [...field.options ?? []].map(o => o.value)"):
                value = str(rng.choice(choices))
                field.select_option(value)
            else:
                is_date = "Month" in field.evaluate("field => field.parentNode.textContent")
                value = date if is_date else f"{rng.uniform(0.5, 3):.3f}"
                field.fill(value)
            entered.append(value)
        *command, row = shlex.split(reader.get_text("#predict-command"))
        rows.append((row, ",".join(row.split(",")[: -len(entered)] + entered)))
        predictions.append(float(page.get_attribute("#prediction", "data-value") or "nan"))
        displayed = parse_number(reader.get_text("#prediction") or "nan")
        assert displayed == pytest.approx(predictions[-1], rel=0.005, nan_ok=True)
    generated, entered = zip(*rows, strict=True)
    # Predict from the generated rows, and then from each raw entered text.
    calls = [generated, *([row] for row in entered)] if "--where" in arguments else [generated]
    with chdir(sample_project):
        tables = [run_cli(*command[1:3], "--", *call).out.splitlines()[1:] for call in calls]
    printed = [line.split()[-3] for table in tables for line in table]
    printed = [np.nan if cell == "-" else float(cell) for cell in printed]
    assert printed == pytest.approx(predictions * min(len(calls), 2), rel=1e-7, nan_ok=True)
    # Without an intercept, the constant day of the month replaces it and cannot vary.
    assert np.isfinite(predictions).sum() == (2 if "- 1" in arguments else len(DATES))


def test_prediction_form_starts_from_training_row(open_run_report, sample_project):
    reader = open_run_report(build_wide_arguments(3, "twice"))
    values = [float(field.input_value()) for field in reader.page.locator("#predictor input").all()]
    table = pd.read_parquet(sample_project / "<i> it's.parquet")[["c0", "c1", "c2", "twice"]]
    assert np.isclose(table, values, rtol=1e-5).all(axis=1).any()
    assert values == pytest.approx(table.median(), rel=0.1)
    assert reader.get_text("#prediction")


def test_categorical_and_boolean_inputs_are_selects(open_run_report):
    page = open_run_report(
        f"{SHOPS_ARGUMENTS} --x shop --x open encoding=seasonal degree=2 target=log"
    ).page
    choices = page.locator("#predictor option").all_inner_texts()
    assert choices == [MARKUP_LABEL, "east", "west", "False", "True"]


def test_prediction_form_rejects_invalid_and_inestimable_inputs(open_run_report):
    reader = open_run_report(build_wide_arguments(3, "twice"))
    fields = reader.page.locator("#predictor input")
    for j, value in enumerate(["1,000", "True", "-3", "2e3"]):
        fields.nth(j).fill(value)
    assert reader.get_text("#prediction")
    assert reader.get_text("#predict-command").endswith("1000,1,-3,2000")
    fields.last.fill("7")
    assert not reader.get_text("#prediction")
    assert "cannot determine" in reader.get_text("#prediction-note")
    fields.first.fill("2023-02-30; ls")
    assert reader.get_text("#predict-command") == ""
    assert "needs" in reader.get_text("#prediction-note")


@pytest.mark.parametrize("option", ["", "--by open"])
def test_intercept_only_form_predicts_mean(open_run_report, sample_project, option):
    reader = open_run_report(f"shops.csv --formula 'Units ~ 1' {option}")
    frame = pd.read_csv(sample_project / "shops.csv")
    means = frame.groupby("open").Units.mean() if option else [frame.Units.mean()]
    actual = float(reader.page.get_attribute("#prediction", "data-value"))
    assert any(actual == pytest.approx(mean) for mean in means)
