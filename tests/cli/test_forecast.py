"""`slopelab forecast`, and its agreement with the library and with `slopelab run`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from tests.support import REPOSITORY_ROOT


@pytest.fixture
def sales():
    months = pd.date_range("2015-01-31", periods=96, freq="ME")
    rng = np.random.default_rng(0)
    signal = 100 + np.arange(96) + 20 * np.sin(np.arange(96) * np.pi / 6)
    frame = pd.concat(
        pd.DataFrame({"shop": shop, "Month": months, "Units": scale * signal + rng.normal(size=96)})
        for shop, scale in (("=east", 1), ("west", 3))
    )
    frame.sample(frac=1, random_state=0).to_csv("sales.csv", index=False)
    return frame


@pytest.mark.slow
def test_forecast_matches_library_and_run_command(run_cli, run_untracked, sales):
    arguments = "sales.csv", "--x", "Month", "--y", "Units", "--where", "shop=west"
    result = run_cli("forecast", *arguments, "tracking=none", "--horizon", "12", "--json").json
    table = pd.DataFrame(result["forecasts"])
    true_values = 3 * (100 + np.arange(96, 108) + 20 * np.sin(np.arange(96, 108) * np.pi / 6))
    assert table.forecast.to_numpy() == approx(true_values, rel=0.01)
    assert table.Month[1] == "2023-02-28"
    assert "yearly season" in result["found"]
    assert result["backtest"]["mae"] < result["backtest"]["last_season_mae"]

    assert slopelab.forecast(sales, 12, where="shop=west").forecast.tolist() == approx(
        table.forecast
    )
    assert slopelab.backtest(sales, 12, where="shop=west").mae[0] == approx(
        result["backtest"]["mae"]
    )
    run = run_untracked(*arguments, "horizon=12").json
    run_forecast_table = pd.read_csv(Path(run["model"]).with_name("forecast.csv"))
    assert run_forecast_table.forecast.tolist() == approx(table.forecast)
    assert run["backtest"] == result["backtest"]
    assert run["forecaster"]["value"] == approx(table.forecast[0], rel=1e-3)


@pytest.mark.slow
def test_forecast_by_group_matches_library_and_reports_failures(run_cli, sales):
    arguments = (
        "forecast",
        "sales.csv",
        "tracking=none",
        "--x",
        "Month",
        "--y",
        "Units",
        "--horizon",
        "3",
    )
    assert "--by" in run_cli(*arguments).error
    with Path("sales.csv").open("a") as file:
        file.write("twice,2020-01-31,1\ntwice,2020-01-31,2\n")
    output = run_cli(*arguments, "--by", "shop", "--output", "out.csv")
    assert not output.code
    assert "twice" in output.err
    table = pd.read_csv("out.csv")
    expected = slopelab.forecast(sales, 3, by="shop")
    assert list(table) == list(expected) == ["shop", "Month", "forecast", "lower", "upper"]
    assert table.forecast.tolist() == approx(expected.forecast)
    assert not table.shop[0].startswith("=")  # a spreadsheet would evaluate it


@pytest.mark.slow
def test_backtest_detects_yearly_season_in_daily_co2(reference_directory):
    frame = pd.read_csv(reference_directory / "mauna-loa-co2/co2-ppm-daily.csv")
    scores = slopelab.backtest(frame, 365)
    assert "yearly season" in scores.attrs["found"]
    assert scores.mae[0] < scores.last_season_mae[0] / 2


@pytest.mark.slow
def test_forecast_treats_integer_years_as_annual(run_cli):
    Path("years.csv").write_text(
        "Year,People\n" + "".join(f"{2000 + k},{50 + 2 * k}\n" for k in range(20))
    )
    (row,) = run_cli("forecast", "years.csv", "tracking=none", "--horizon", "1", "--json").json[
        "forecasts"
    ]
    assert row["Year"] == 2020
    assert row["forecast"] == approx(90, rel=0.01)
    assert "horizon" in run_cli("forecast", "years.csv", "tracking=none", "--horizon", "0").error


@pytest.mark.slow
def test_forecast_infers_only_unambiguous_columns(run_cli, sales):
    def run_forecast(frame, *arguments):
        frame.to_csv("wide.csv", index=False)
        return run_cli(
            "forecast",
            "wide.csv",
            "tracking=none",
            "--by=shop",
            "--horizon=1",
            "--json",
            *arguments,
        )

    expected = run_forecast(sales, "--x=Month", "--y=Units").json["forecasts"]
    assert run_forecast(sales.assign(note="open")).json["forecasts"] == expected
    with_price = sales.assign(price=3.5)
    assert run_forecast(with_price, "--y=Units").json["forecasts"] == expected
    assert "with --y: " in run_forecast(with_price).error
    assert "with --x: " in run_forecast(sales.assign(paid=sales.Month)).error
    mistyped = with_price.astype({"Units": str}).reset_index(drop=True)
    mistyped.loc[5, "Units"] = "1o2"
    assert "--y" in run_forecast(mistyped).error


@pytest.mark.slow
def test_forecast_notes_report_sentinels_gaps_and_ended_series(run_cli, sales):
    frame = sales.reset_index(drop=True)
    frame.loc[[3, 9, 40], "Units"] = -999
    frame = frame[(frame.shop == "west") | (frame.Month < "2020")].drop(range(100, 180, 2))
    frame.to_csv("sales.csv", index=False)
    notes = run_cli(
        "forecast", "sales.csv", "tracking=none", "--by=shop", "--horizon=2", "--json"
    ).json["notes"]
    library_notes = slopelab.forecast(frame, 2, by="shop").attrs["notes"]
    # Only the remedy for the sentinel value depends on the interface.
    assert library_notes[0].endswith("replace it with NaN.")
    assert library_notes[0].partition(" If ")[0] == notes[0].partition(" If ")[0]
    assert library_notes[1:] == notes[1:]
    expected_fragments = (
        "--missing=-999",
        "40 of 156 periods",
        ": =east.",
        "outliers: 2015-04-30 (=east)",
    )
    for fragment, note in zip(expected_fragments, notes, strict=True):
        assert fragment in note


@pytest.mark.slow
def test_library_forecast_normalises_group_labels_and_rejects_missing(sales):
    expected = slopelab.forecast(sales, 1, by="shop")
    frame = sales.reset_index(drop=True)
    frame.loc[100:120, "shop"] = "West "
    pd.testing.assert_frame_equal(slopelab.forecast(frame, 1, by="shop"), expected)
    frame.loc[7, "shop"] = None
    with pytest.raises(slopelab.SlopelabError, match="shop has a missing value at index 7"):
        slopelab.forecast(frame, 1, by="shop")


@pytest.mark.slow
def test_run_with_regressor_predicts_at_first_forecast_date(run_untracked):
    run = run_untracked(
        REPOSITORY_ROOT / "docs/cafe.csv", "--y=Cups", "--x=Date", "--x=promo", "horizon=3"
    ).json
    days = (pd.Timestamp(run["forecaster"]["x"]) - pd.Timestamp("2023-01-01")).days
    assert run["forecast"]["x"] == run["forecaster"]["x"]
    assert run["forecast"]["value"] == approx(run["theta"][0] + days * run["theta"][1])
