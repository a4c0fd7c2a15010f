"""Browser tests of the run report."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from slopelab.reporting.html.page import _get_environment
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries
from tests.reporting.html.page_reader import (
    AAPL_ARGUMENTS,
    HOURLY_ARGUMENTS,
    MARKUP_LABEL,
    SHOPS_ARGUMENTS,
    assert_page_renders,
    build_wide_arguments,
    parse_number,
)

pytestmark = pytest.mark.slow


def test_run_report_leads_with_headline_and_fit(open_run_report):
    reader = open_run_report(AAPL_ARGUMENTS)
    assert reader.get_text("h1") == "AAPL closes, June 2023 (dataset aapl)"
    assert reader.get_text(".headline").startswith("Close rises about 0.35 per day (95% interval")
    fit = reader.page.locator("#fit").bounding_box()
    assert fit["y"] + fit["height"] < 720
    assert reader.page.locator("#descent").bounding_box()["y"] < 900
    assert reader.get_y_values("fit", "on the line") == pytest.approx([187.606], abs=0.02)
    assert reader.get_y_values("fit", "fit")[-1] == pytest.approx(187.606 + 4 * 0.3514, abs=0.02)
    assert reader.get_y_values("fit", "test")[[0, -1]] == pytest.approx([186.68, 193.97], abs=0.02)
    tick = reader.page.locator("#fit .x .tick", has_text="Jun 12").get_attribute("x")
    assert reader.get_pixels("fit", "train")[7, 0] == pytest.approx(float(tick), abs=0.1)


def test_report_of_several_inputs_leads_with_effects(open_run_report):
    reader = open_run_report("shops.csv --formula 'open ~ Units * shop + w' loss=logistic")
    titles = reader.page.locator(".lead #effects h3").all_inner_texts()
    assert sorted(titles) == ["Units", "shop", "w"]
    assert f"shop = {MARKUP_LABEL}" in reader.page.locator("#effects .legend li").all_inner_texts()
    assert reader.page.locator("#roc svg.plot, #boundary svg.plot").count() == 2
    cells = reader.page.locator("#confusion .label").all_text_contents()
    assert len(cells) == 4
    assert reader.page.locator("img, b").count() == 0


def test_coefficient_table_is_complete_and_escaped(open_run_report, run_training):
    reader = open_run_report(build_wide_arguments(70))
    rows = reader.get_rows("coefficients")
    metrics = run_training(f"slopelab run {build_wide_arguments(70)}").load_metrics()
    assert [parse_number(row[1]) for row in rows] == pytest.approx(metrics.theta, rel=1e-6)
    assert rows[2][-1] == f"{MARKUP_LABEL} falls about 4 per unit of c1"
    assert reader.page.locator("img, b, h1 i").count() == 0
    assert MARKUP_LABEL in reader.get_text("#fit .y .title")
    assert MARKUP_LABEL in reader.get_text("#line .y .title")
    reader.page.click("#coefficients th >> text=estimate")
    assert reader.get_rows("coefficients")[0] == rows[2]


def test_downsampled_series_keeps_extremes_and_cycles(open_run_report, sample_project):
    reader = open_run_report(HOURLY_ARGUMENTS)
    load = pd.read_parquet(sample_project / "hourly.parquet")["load"]
    for chart in "fit", "line":
        heights = reader.get_y_values(chart, "train") - 1e9
        assert len(heights) <= 3000
        assert (heights.min(), heights.max()) == pytest.approx(
            load.agg(["min", "max"]) - 1e9, abs=0.1
        )
    for name in "train", "fit":
        assert all(
            np.ptp(chunk) > 5.8 for chunk in np.array_split(reader.get_y_values("fit", name), 100)
        )


@pytest.mark.parametrize("arguments", ["alpha=0.0001", "optimizer=adam encoding=extraction"])
def test_alpha_chart_legend_matches_outcomes(arguments, open_run_report):
    reader = open_run_report(arguments)
    names = reader.page.locator("#alphas .legend li").all_inner_texts()
    assert any("converges" in name for name in names if "this run" not in name)
    for name in names:
        end = np.exp(
            reader.fit_axis("alphas", "y", np.log)(reader.get_pixels("alphas", name)[-1, 1])
        )
        assert "converges" not in name or end == pytest.approx(0.9858, rel=0.02)
        assert "diverges" not in name or end > 16_652


@pytest.mark.parametrize(
    "arguments",
    [
        "dataset=toy intercept=false",
        "dataset=toy init=[-20,10]",
        "dataset=toy degree=6",
        "stop.max_iterations=0",
        "optimizer=sgd encoding=seasonal degree=3",
        "encoding=extraction forecast=2023-08-01",
        "alpha=1e300",
        "alpha=0.1 scaling=none encoding=timestamp",
        f"{build_wide_arguments(2)} alpha=9",
    ],
    ids=range(9),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_edge_case_runs_render_figures(arguments, open_run_report, run_training):
    reader = open_run_report(arguments)
    figures = run_training(f"slopelab run {arguments}").figures_directory
    assert {path.name for path in figures.iterdir()} == {"fit.png", "cost.png"}
    assert reader.is_in_view("fit", "train")
    assert reader.is_in_view("cost", "this step")
    assert reader.is_in_view("slice", "this step")
    markup = "".join(
        reader.page.eval_on_selector_all(
            ".chart > svg", "elements => elements.map(e => e.outerHTML)"
        )
    )
    assert not any(
        token in markup + reader.page.inner_text("main") for token in ("NaN", "undefined")
    )


def test_page_adapts_to_phone_dark_theme_and_print(open_run_report, open_page, sweep_report):
    background_script = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    for reader in (
        open_run_report(build_wide_arguments(45), width=390),
        open_page(sweep_report, width=390),
    ):
        page = reader.page
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        for chart in page.locator(".chart").all():
            assert len(chart.get_attribute("aria-label")) > 15
            # Drawn for this width, not shrunk to it.
            assert chart.locator("> svg").get_attribute("viewBox").split()[2] == "358"
        page.emulate_media(color_scheme="dark")
        assert max(page.evaluate(background_script)) < 50
        page.emulate_media(media="print")
        assert min(page.evaluate(background_script)) == 255
        overflow_script = (
            "elements => elements.filter(e => e.scrollHeight > e.clientHeight + 1).length"
        )
        assert page.eval_on_selector_all(".scroller", overflow_script) == 0


def test_player_accepts_touch_and_surface_allows_scrolling(open_run_report):
    reader = open_run_report(AAPL_ARGUMENTS, width=390, has_touch=True)
    page = reader.page
    unlabelled_script = (
        "nodes => nodes.filter(e => !e.labels.length && !e.ariaLabel && !e.textContent).length"
    )
    assert page.eval_on_selector_all("input, select, button", unlabelled_script) == 0
    page.tap("#play")
    page.tap("#play")
    assert reader.get_frame()["step"] < 50
    before = reader.get_pixels("surface", "surface")
    reader.set_controls(azimuth=60)
    assert np.abs(reader.get_pixels("surface", "surface")[0] - before[0]).max() > 30
    page.hover("#surface .chart")
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function("top => scrollY > top", arg=top)


def test_run_report_bytes_do_not_depend_on_directory(run_cli, tmp_path):
    pages = []
    for name in "first", "second":
        (tmp_path / name).mkdir()
        with chdir(tmp_path / name):
            run_cli("run", "tracking=none", "encoding=seasonal")
        pages.append(next((tmp_path / name).glob("runs/*/report.html")).read_bytes())
    assert pages[0] == pages[1]
    assert len(pages[0]) < 250_000


def test_chart_draws_gaps_and_unbounded_bands(open_page, tmp_path):
    x, y = np.arange(5.0), np.array([1, 2, np.nan, 2, 1])
    upper = np.array([2, 3, np.inf, 3, 2])
    band = ChartSeries("band", x, np.where(np.isnan(y), -np.inf, 0), "band", upper=upper)
    chart = Chart("", "", Axis("x"), Axis("y"), [band, ChartSeries("line", x, y, "line")])
    template = _get_environment().from_string(
        '{% extends "base.html" %}{% import "components.html" as components %}'
        '{% block content %}{{ components.render_chart(chart, "map") }}{% endblock %}'
    )
    (tmp_path / "page.html").write_text(template.render(title="", chart=chart), encoding="utf-8")
    reader = open_page(tmp_path / "page.html")
    assert reader.page.get_attribute("[data-name=line] path", "d").count("M") == 2
    assert reader.get_y_values("map", "line") == pytest.approx([1, 2, 2, 1], abs=0.01)
    assert reader.is_in_view("map", "line")
    assert np.ptp(reader.get_y_values("map", "band")) > 1000


@pytest.mark.parametrize(
    "arguments",
    [
        "--x shop --weights w target=log",
        "loss=quantile loss.quantile=0.9 split=0.2",
        "--x shop loss=huber penalty=ridge encoding=seasonal",
        "--by shop target=log horizon=1",
        "--by shop alpha=9",
        "--where shop=west --weights w target=log",
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_run_report_renders_for_each_model_type(arguments, open_run_report):
    assert_page_renders(open_run_report(f"{SHOPS_ARGUMENTS} {arguments}", width=390))


def test_penalty_path_marks_selected_strength(open_run_report, run_training):
    arguments = f"{SHOPS_ARGUMENTS} --x shop --x w penalty=lasso penalty.strength=auto"
    strength = run_training(f"slopelab run {arguments}").load_metrics().penalty_strength
    assert f"validates best is {strength:.3g}" in open_run_report(arguments).get_text("#path")


@pytest.mark.parametrize(
    ("overrides", "expected_order"),
    [
        ("", ["coefficients", "learning-curve", "descent"]),
        ("degree=3", ["learning-curve", "coefficients", "descent"]),
        ("alpha=0.3", ["descent", "coefficients", "learning-curve"]),
    ],
)
def test_sections_follow_the_changed_settings(build_page, overrides, expected_order):
    html = build_page(f"run shops.csv --y Units --x w {overrides}".strip()).read_text()
    assert sorted(expected_order, key=lambda name: html.index(f'id="{name}"')) == expected_order
