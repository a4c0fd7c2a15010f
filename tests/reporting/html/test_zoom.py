"""Browser tests of the aggregation and the zoom of a long series."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

pytestmark = pytest.mark.slow

WEEKLY_FACTORS = np.array([1, 1.05, 1.1, 1.1, 1.3, 0.7, 0.45])  # from Monday


@pytest.fixture(scope="module")
def long_report(sample_project, build_page):
    dates = pd.date_range("2019-01-01", periods=1800)
    days = np.arange(len(dates))
    level = 500 + days / 10 + 60 * np.sin(2 * np.pi * days / 365.25)
    y = level * WEEKLY_FACTORS[dates.day_of_week] + np.random.default_rng(0).normal(
        0, 20, len(days)
    )
    pd.DataFrame({"t": dates, "y": y}).to_csv(sample_project / "long.csv", index=False)
    return build_page("forecast long.csv --x t --y y --horizon 365")


def test_dense_forecast_shows_weekly_means_until_zoomed(long_report, open_page):
    reader = open_page(long_report)
    forecast = pd.read_csv(long_report.with_name("forecast.csv")).forecast.to_numpy()
    assert reader.get_text("#fan .resolution").startswith("Weekly means")
    weekly_means = forecast[:364].reshape(-1, 7).mean(axis=1)
    assert reader.get_y_values("fan", "forecast") == approx(weekly_means, abs=1)

    for _ in range(3):
        reader.page.locator("#fan").get_by_label("Zoom in").click()
    assert reader.get_text("#fan .resolution") == ""
    plotted = reader.get_y_values("fan", "forecast")
    assert 14 < len(plotted) < 60
    assert plotted == approx(forecast[: len(plotted)], abs=2)


def test_drag_zooms_into_selected_dates(long_report, open_page):
    reader = open_page(long_report)
    box, mouse = reader.page.locator("#fan .chart").bounding_box(), reader.page.mouse
    for fraction, press in (0.82, mouse.down), (0.86, mouse.up):
        mouse.move(box["x"] + fraction * box["width"], box["y"] + 100)
        press()
    assert 70 < len(reader.get_pixels("fan", "forecast")) < 110


def test_component_charts_are_continuous_and_name_weekdays(long_report, open_page):
    page = open_page(long_report).page
    lines = page.locator("#forecast-components .plot g:not([data-name='what happened']) > path")
    assert set(lines.evaluate_all("es => es.map(e => e.getAttribute('d').split('M').length)")) == {
        2
    }
    ticks = page.locator("figure", has_text="The weekly season").locator(".x .tick")
    assert " ".join(ticks.all_text_contents()) == "Mon Tue Wed Thu Fri Sat Sun"
