"""`slopelab run` on a file, against statsmodels: categories, filters, weights and groups."""

from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import slopelab
from slopelab.errors import SlopelabError
from tests.cli.helpers import make_homes
from tests.support import REPOSITORY_ROOT


@pytest.fixture
def homes():
    frame = make_homes()
    frame.to_csv("homes.csv", index=False)
    return frame


def fit_homes(run_untracked, *arguments):
    output = run_untracked("homes.csv", "--y", "price", *arguments)
    assert not output.code, output.err
    return output.json


def assert_coefficients_match(actual, reference):
    table = pd.DataFrame(actual["coefficients"]).drop(columns="name").sort_values("estimate")
    expected = pd.concat(
        [reference.params, reference.bse, reference.conf_int(), reference.pvalues], axis=1
    )
    assert table.to_numpy() == approx(expected.to_numpy()[reference.params.argsort()], rel=1e-6)


@pytest.mark.slow
def test_run_encodes_string_and_boolean_inputs(run_untracked, run_cli, homes):
    actual = fit_homes(run_untracked, "--x", "size", "--x", "area", "--x", "garden")
    reference = smf.ols("price ~ size + area + garden", homes).fit()
    assert_coefficients_match(actual, reference)
    assert "area=south" in [row["name"] for row in actual["coefficients"]]
    assert slopelab.fit(homes[["size", "area", "garden"]], homes.price).theta == approx(
        actual["theta"]
    )

    new_rows = pd.DataFrame({"size": [90], "area": ["north, old town"], "garden": [True]})
    assert slopelab.load_model(actual["model"]).predict(new_rows) == approx(
        reference.predict(new_rows)
    )
    printed = run_cli("predict", actual["model"], '90,"north, old town",true').out
    assert f"{reference.predict(new_rows)[0]:.9g}"[:7] in printed
    assert "west" in run_cli("predict", actual["model"], "90,west,true").error
    with pytest.raises(SlopelabError, match="west"):
        slopelab.load_model(actual["model"]).predict(new_rows.assign(area="west"))


def test_run_rejects_identifiers_and_typos_as_categories(run_untracked, homes):
    assert "id" in run_untracked("homes.csv", "--y", "price", "--x", "id").error
    suggestion = run_untracked("homes.csv", "--y", "price").error
    assert "--x '*'" in suggestion
    assert "area" in suggestion
    names = [row["name"] for row in fit_homes(run_untracked, "--x", "*")["coefficients"]]
    assert names == ["intercept", "size", "area=north, old town", "area=south", "garden", "w"]
    mistyped = homes.astype({"w": str})
    mistyped.loc[5, "w"] = "3o"
    mistyped.to_csv("homes.csv", index=False)
    assert "3o" in run_untracked("homes.csv", "--y", "price", "--x", "w").error


def test_run_with_where_and_weights_matches_wls(run_untracked, homes):
    actual = fit_homes(
        run_untracked,
        "--x",
        "size",
        "--where",
        "area!=south",
        "--where",
        "size >= 60",
        "--weights",
        "w",
    )
    selected_rows = homes[(homes.area != "south") & (homes["size"] >= 60)]
    assert_coefficients_match(
        actual, smf.wls("price ~ size", selected_rows, weights=selected_rows.w).fit()
    )
    for condition in ("size>__import__('os')", "nothing=3", "size>1000", "size"):
        assert run_untracked("homes.csv", "--x", "size", "--y", "price", "--where", condition).code


@pytest.mark.slow
def test_run_by_group_matches_separate_ols_fits(run_untracked, run_cli, homes):
    homes.loc[0, "area"] = "singleton"
    homes.to_csv("homes.csv", index=False)
    actual = {
        entry["group"]: entry for entry in fit_homes(run_untracked, "--x", "size", "--by", "area")
    }
    result = slopelab.fit(homes[["size", "area"]], homes.price, by="area")
    assert list(result.failures) == ["singleton"]
    for area, rows in homes[1:].groupby("area"):
        reference = smf.ols("price ~ size", rows).fit()
        assert_coefficients_match(actual[area], reference)
        assert result.theta.loc[area].tolist() == approx(reference.params.tolist())
        assert result.predict(rows) == approx(reference.fittedvalues)
        assert slopelab.load_model(actual[area]["model"]).predict(rows) == approx(
            reference.fittedvalues
        )
    assert "south" in run_cli("predict", actual["south"]["model"], "south,90").out


@pytest.mark.slow
def test_sweep_ranks_losses_by_common_cost_and_grouped_model_is_served(
    run_cli, mlflow_store, homes
):
    arguments = "run", "--json", "report=false", "homes.csv", "--x", "size", "--y", "price"
    ranked = run_cli(*arguments, "-m", "loss=squared,huber,quantile", "target=raw,log").json
    costs = [entry["validation_cost"] for entry in ranked]
    assert len(costs) == 6
    assert costs == sorted(costs)
    assert costs[-1] < 5 * costs[0]

    run_count = len(mlflow_store.search_runs())
    groups = run_cli(*arguments, "--x", "garden", "--by", "area", "target=log").json
    assert len(mlflow_store.search_runs()) == run_count + 1
    served = mlflow.pyfunc.load_model(f"runs:/{groups[0]['run_id']}/model")
    expected = slopelab.fit(homes[["size", "garden"]], homes.price, by=homes.area, target="log")
    assert served.predict(homes[["area", "size", "garden"]]).prediction.tolist() == approx(
        expected.predict(homes)
    )


def test_where_compares_large_integers_and_quoted_numbers_exactly(run_untracked):
    ids = [2**53, 2**53 + 1] * 4
    frame = pd.DataFrame({"id": ids, "code": ["1.1", "1.10"] * 4, "x": range(8), "y": range(8)})
    frame.to_csv("codes.csv", index=False)
    for condition, row_count in ((f"id={2**53 + 1}", 4), ("code='1.10'", 4), ("code=1.10", 8)):
        actual = run_untracked("codes.csv", "--x=x", "--y=y", "--where", condition)
        assert actual.json["rows"]["train"] == row_count
    result = slopelab.fit(frame[["id", "x"]], frame.y, where=f"id={2**53 + 1}")
    assert result.metrics["rows"]["train"] == 4


def test_run_keeps_level_named_total_when_only_an_input_sums(run_untracked):
    rows = "Shell,4,410 BP,6,590 Total,10,1730 Esso,8,800 Aral,5,520 Jet,7,690"
    Path("fuel.csv").write_text("\n".join(["brand,pumps,litres", *rows.split()]))
    assert run_untracked("fuel.csv", "--x=pumps", "--y=litres").json["rows"]["train"] == 6


def test_run_rejects_categorical_input_without_intercept(run_untracked):
    arguments = REPOSITORY_ROOT / "docs/homes.csv", "--y=price", "--x=size", "--x=area"
    assert "first level" in run_untracked(*arguments, "intercept=false").error


def test_untracked_sweep_creates_only_runs_directory(run_untracked):
    run_untracked("-m", "alpha=0.1,1")
    assert [path.name for path in Path().iterdir()] == ["runs"]
