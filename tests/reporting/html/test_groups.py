"""Browser tests of group selection and of the per-group views."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import slopelab
from slopelab.experiment.group_slopes import compare_group_slopes
from slopelab.reporting.html import groups
from slopelab.reporting.text.group_slopes import label_group_slopes
from tests.reporting.html.page_reader import (
    CHAIN_ARGUMENTS,
    CHAIN_SHOP_COUNT,
    SHOPS_ARGUMENTS,
    TOWNS_ARGUMENTS,
    format_shop_name,
    parse_number,
)

pytestmark = pytest.mark.slow


def parse_rows(rows):
    return np.array([[parse_number(cell) for cell in row[1:]] for row in rows])


def test_group_forecast_is_selected_by_search_or_row(build_forecast_page, open_page):
    page = build_forecast_page(f"{CHAIN_ARGUMENTS} --horizon 6")
    reader = open_page(page)
    table = pd.read_csv(page.with_name("forecast.csv"), index_col="shop")
    assert reader.page.locator("#fan").bounding_box()["y"] < 400
    for shop in np.random.default_rng(0).integers(CHAIN_SHOP_COUNT, size=6):
        if shop % 2:
            reader.set_controls(find=format_shop_name(shop).upper())
        else:
            reader.page.locator("#groups").get_by_text(format_shop_name(shop)).click()
        expected, rows = table.loc[format_shop_name(shop)], reader.get_rows("forecasts")
        assert reader.get_text("#group-name") == f"shop = {format_shop_name(shop)}"
        assert [row[0] for row in rows] == list(expected.Month)
        assert parse_rows(rows) == approx(
            expected.iloc[:, 1:].to_numpy(), abs=(expected.upper - expected.lower).max() / 30
        )
        assert reader.get_y_values("fan", "forecast") == approx(expected.forecast, rel=0.01)
        assert len(reader.get_pixels("backtest", "what happened")) == 6

    reader.set_controls(find=format_shop_name(3))
    assert reader.page.get_attribute("#fan [data-name=history] path", "d").count("M") == 2
    reader.set_controls(find="new 7")
    assert "fewer than two" in reader.page.inner_text("#group .warning")
    assert reader.page.locator("summary:visible", has_text="20 notes like this").count() == 1
    assert reader.page.inner_text("main").count("is not forecast") == 2


def test_grouped_report_leads_with_slopes(open_run_report, run_training):
    reader = open_run_report(CHAIN_ARGUMENTS)
    metrics = run_training(f"slopelab run {CHAIN_ARGUMENTS}").load_metrics()
    slopes = {group.group: group.coefficients[1] for group in metrics.groups}
    ranked = sorted(slopes, key=lambda shop: -slopes[shop].estimate)
    assert re.search(
        f"rises fastest.*{ranked[0]}.*per year.*{ranked[-1]}", reader.get_text(".headline")
    )
    rows = reader.get_rows("groups")[:CHAIN_SHOP_COUNT]
    assert [row[0] for row in rows] == ranked
    for shop, estimate, interval, *_ in rows:
        exact = 365.2425 * np.array([slopes[shop].estimate, slopes[shop].lower, slopes[shop].upper])
        assert list(map(parse_number, [estimate, *interval.split(" to ")])) == approx(
            exact, abs=np.ptp(exact) / 30
        )
    chart = "slopes > :first-child"
    max_slope = reader.fit_axis(chart, "x")(reader.get_pixels(chart, "clearly above 0")[0, 0])
    assert max_slope == approx(365.2425 * slopes[ranked[0]].estimate, rel=0.01)
    assert reader.page.locator("#descent").is_hidden()

    shop = ranked[17]
    reader.set_controls(find=shop)
    _, estimate, interval, *_ = rows[17]
    assert reader.get_text("#group-slope") == (
        f"Units per year: {estimate} (95% interval {interval}), rank 18 of {CHAIN_SHOP_COUNT}."
    )
    model = slopelab.load_model(run_training(f"slopelab run {CHAIN_ARGUMENTS}").model_file)
    dates, _, fitted, *_ = zip(*reader.get_rows("fitted"), strict=True)
    expected = model.predict(pd.DataFrame({"shop": shop, "Month": pd.to_datetime(dates)}))
    assert list(map(parse_number, fitted)) == approx(np.asarray(expected), rel=0.01)


@pytest.mark.parametrize(
    "settings", [{"encoding": "timestamp"}, {"degree": 3}, {"encoding": "seasonal", "degree": 2}]
)
def test_group_slopes_use_years_for_any_encoding(settings):
    rng = np.random.default_rng(0)
    days = np.arange(0, 1500, 30)
    true_slopes = rng.normal(0, 50, 4)
    frame = pd.DataFrame({"g": np.repeat(list("abcd"), 50), "t": np.tile(days, 4).astype("M8[D]")})
    frame["y"] = np.outer(true_slopes, days / 365.2425).ravel() + rng.normal(0, 1, 200)
    run = slopelab.fit(frame.t, frame.y, by=frame.g, **settings).run
    (slopes,) = label_group_slopes(compare_group_slopes(run))
    estimate, lower, upper = slopes.values
    assert estimate == approx(true_slopes, abs=0.7)
    assert slopes.title.startswith("y per year")
    assert (lower < estimate).all()
    assert (upper - lower < 5).all()


@pytest.mark.parametrize("max_bytes", [30_000, 15_000])
def test_payload_respects_size_limit_and_lists_omissions(
    max_bytes, build_forecast_page, open_page, monkeypatch
):
    monkeypatch.setattr(groups, "MAX_PAYLOAD_BYTES", max_bytes)
    page = build_forecast_page(f"{CHAIN_ARGUMENTS} --horizon 6 --level 0.{max_bytes}")
    reader = open_page(page)
    assert len(reader.get_text("#group-data")) < max_bytes
    assert re.search("leaves out all but the latest.*--where 'shop=", reader.get_text("#omissions"))
    reader.set_controls(find=reader.get_rows("groups")[CHAIN_SHOP_COUNT - 1][0])
    assert reader.page.is_visible("#fan" if max_bytes > 20_000 else "#group-absent")


def test_backtest_verdict_agrees_with_table_and_group_views(build_forecast_page, open_page):
    reader = open_page(build_forecast_page(f"{TOWNS_ARGUMENTS} --horizon 3"))
    statuses = {row[0]: row[5] for row in reader.get_rows("groups")}
    counts = [list(statuses.values()).count(name) for name in ("passed", "⚠ failed", "too short")]
    assert all(counts)
    verdict = reader.page.locator("main > .warning").last.inner_text()
    assert "{} passed the backtest, {} failed and {} was too short".format(*counts) in verdict
    for town, status in statuses.items():
        reader.set_controls(find=town)
        assert bool(reader.get_text("#group-warnings")) == (status != "passed")


def test_search_ignores_punctuation_accents_and_word_order(build_forecast_page, open_page):
    reader = open_page(build_forecast_page(f"{TOWNS_ARGUMENTS} --horizon 3"))
    expected_by_query = {
        "kings lynn": "King's Lynn",
        "lodz": "Łódź",
        "lynn king\N{RIGHT SINGLE QUOTATION MARK}s": "King's Lynn",
        "st albans": "St. Albans",
        "bath and wells": "Bath & Wells",
        "stoke on trent": "Stoke-on-Trent",
        "#": "100% #1/a",
    }
    for query, expected in expected_by_query.items():
        reader.set_controls(find=query)
        assert reader.get_text("#group-name") == f"town = {expected}"


def test_imprecise_group_is_listed_last_without_rank(open_run_report):
    reader = open_run_report(TOWNS_ARGUMENTS)
    assert "New" not in reader.get_text(".headline")
    assert reader.get_rows("groups")[-1][0] == "New"
    assert max(map(parse_number, reader.page.locator("#slopes .x .tick").all_text_contents())) < 500
    reader.set_controls(find="New")
    assert reader.get_text("#group-slope").endswith("too imprecise to rank.")


def test_group_table_sorts_by_total(open_run_report):
    reader = open_run_report(f"{SHOPS_ARGUMENTS} --by shop horizon=6")
    reader.page.locator("#groups").get_by_role("button", name="total").click()
    assert [row[0] for row in reader.get_rows("groups")][::2] == ["east", "west"]
