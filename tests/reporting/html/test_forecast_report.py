"""Browser tests of the forecast report, and of the forecast in a run report."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.reporting.html.page_reader import (
    DAILY_ARGUMENTS,
    SHOPS_ARGUMENTS,
    assert_page_renders,
    parse_number,
)

pytestmark = pytest.mark.slow


def test_fan_chart_matches_forecast_table(run_cli, sample_project, open_page):
    command = f"forecast {SHOPS_ARGUMENTS} --where shop=west --horizon 12 --json tracking=none"
    with chdir(sample_project):
        result = run_cli(*command.split()).json
    reader = open_page(Path(result["report"]), width=390)
    expected = pd.DataFrame(result["forecasts"]).forecast
    assert reader.get_y_values("fan", "forecast") == approx(expected, abs=0.5)
    assert reader.is_in_view("fan", "95% interval")
    assert reader.is_in_view("fan", "history")
    titles = reader.page.locator("#forecast-components h3:visible").all_inner_texts()
    assert titles == ["The latest backtest", "The whole history", "The trend", "The yearly season"]
    assert_page_renders(reader)


def test_forecast_report_shows_interval_and_effects(build_forecast_page, open_page):
    path = build_forecast_page(DAILY_ARGUMENTS)
    reader = open_page(path)
    first_row = pd.read_csv(
        path.parent / reader.page.get_attribute("#forecast-section a", "href")
    ).iloc[0]
    headline_values = re.search(
        r"at (\S+) \(95% interval (\S+) to (\S+)\)", reader.get_text(".headline")
    ).groups()
    assert list(map(parse_number, headline_values)) == approx(
        list(first_row[1:]), abs=(first_row.upper - first_row.lower) / 30
    )
    assert list(headline_values) == reader.get_rows("forecasts")[0][1:]
    assert headline_values[0].endswith("000,000")
    effect_match = re.search(r"promo adds about (\d+)%", reader.page.inner_text("#effects"))
    assert parse_number(effect_match[1]) == approx(20, rel=0.05)
    assert reader.page.locator(".warning").count() == 0
    assert reader.get_rows("forecasts")[0][0] == "2023-02-05 Sun"


def test_hourly_table_keeps_midnight_and_marks_holidays(
    build_forecast_page, open_page, sample_project
):
    dates = pd.date_range(end="2023-07-03 22:00", periods=30, freq="h")
    pd.DataFrame({"t": dates, "y": np.sin(np.arange(30))}).to_csv(sample_project / "july.csv")
    reader = open_page(build_forecast_page("july.csv --x t --y y --horizon 2 --holidays US"))
    assert [row[0] for row in reader.get_rows("forecasts")] == [
        "2023-07-03 23:00 Mon",
        "2023-07-04 00:00 Tue Independence Day",
    ]


def test_failed_backtest_is_styled_as_warning(build_forecast_page, open_page, sample_project):
    y = np.random.default_rng(0).normal(size=60) * np.repeat([1, 100], [48, 12])
    pd.DataFrame({"year": range(1960, 2020), "y": y}).to_csv(
        sample_project / "variance_shift.csv", index=False
    )
    reader = open_page(build_forecast_page("variance_shift.csv --x year --y y --horizon 12"))
    assert "backtest" in reader.page.inner_text(".headline + .warning")
    assert reader.get_rows("forecasts")[0][0] == "2020"


def test_run_with_horizon_shows_forecast_beside_model(open_run_report, run_training):
    arguments = f"{SHOPS_ARGUMENTS} --where shop=west horizon=12"
    reader = open_run_report(arguments)
    metrics = run_training(f"slopelab run {arguments}").load_metrics()
    _, forecast, *_, prediction = reader.get_rows("forecasts")[0]
    assert f"forecast at {forecast} " in reader.get_text(".headline")
    expected = metrics.forecaster.value, metrics.forecast.value
    assert (parse_number(forecast), parse_number(prediction)) == approx(expected, abs=0.1)
    assert "use the forecaster" in reader.get_text("#forecast-comparison")
    assert reader.is_in_view("fan", "the line")


def test_model_predictions_use_future_regressors(open_run_report, sample_project):
    reader = open_run_report(f"{SHOPS_ARGUMENTS} --x w --x open --by shop split=0.2 horizon=3")
    reader.page.fill("#find", "west")
    date, *_, prediction = reader.get_rows("forecasts")[1]
    row = pd.read_csv(sample_project / "shops.csv").set_index(["shop", "Month"]).loc["west", date]
    form = open_run_report(f"{SHOPS_ARGUMENTS} --x w --x open --by shop split=0.2").page
    form.fill("#find", "west")
    form.locator("#predictor").get_by_label("Month").fill(date)
    form.locator("#predictor").get_by_label("w", exact=True).fill(str(row.w))
    form.select_option("#predictor select", str(row.open))
    assert parse_number(prediction) == approx(
        float(form.get_attribute("#prediction", "data-value")), abs=0.06
    )
    assert "drop the split" in reader.get_text(".verdict + .notes")
    assert reader.page.inner_text("main").count("drop the split") == 1
