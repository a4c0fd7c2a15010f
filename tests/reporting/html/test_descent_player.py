"""Tests of the descent player: its controls and its explanations."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.reporting.html.page_reader import (
    AAPL_ARGUMENTS,
    TOY_ARGUMENTS,
    parse_number,
)

pytestmark = pytest.mark.slow


def test_standard_scaling_makes_diverged_run_converge(open_run_report):
    reader = open_run_report("alpha=0.1 scaling=none encoding=timestamp")
    reader.set_controls(scaling="standard")
    assert reader.page.input_value("#alpha") == "0.1"
    assert "Converges" in reader.get_text("#outcome")
    for alpha in 10.0 ** np.random.default_rng(0).uniform(-24, 9, 4):
        reader.set_controls(scaling="none", alpha=alpha)
        reader.set_controls(scaling="standard")
        assert "Converges" in reader.get_text("#outcome")


def test_vertical_swipe_scrolls_and_tap_sets_init(open_run_report):
    reader = open_run_report(TOY_ARGUMENTS, width=390, has_touch=True)
    page = reader.page
    before = reader.get_text("#command")
    for chart in "line", "contours":
        drag_area = page.locator(f"#{chart} .drag-area")
        drag_area.evaluate("drag_area => drag_area.scrollIntoView({block: 'center'})")
        scroll_y, box = page.evaluate("scrollY"), drag_area.bounding_box()
        reader.swipe(box["x"] + 100, box["y"] + 150, -100)
        page.wait_for_function("top => scrollY > top + 40", arg=scroll_y)
        assert reader.get_text("#command") == before
    drag_area.tap()
    assert "init=" in reader.get_text("#command")


def test_outcome_explains_step_count_difference(open_run_report):
    reader = open_run_report(TOY_ARGUMENTS)
    steps = int(reader.page.input_value("#step"))
    outcome = reader.get_text("#outcome")
    reader.set_controls(alpha=0.2)
    reader.set_controls(alpha=0.5)
    typed_steps = int(reader.page.get_attribute("#step", "max"))
    assert typed_steps < steps
    assert f"takes {typed_steps} steps: alpha=auto goes on" in outcome
    assert f"The run took {steps} steps: alpha=auto goes on" in reader.get_text("#outcome")


def test_steps_are_marked_and_overshoot_is_reported(open_run_report):
    reader = open_run_report(AAPL_ARGUMENTS)
    for alpha in np.random.default_rng(0).uniform(0.2, 2.4, 6).round(2):
        reader.set_controls(alpha=alpha, step=3)
        assert len(reader.get_pixels("contours", "steps")) == 4
        # With an identity Hessian, α = 1 reaches the minimum in one step.
        has_overshoot = [
            "overshoot" in reader.get_text(selector)
            for selector in ("#change", "#caption", "#outcome")
        ]
        assert has_overshoot == [alpha > 1] * 3


def test_arrow_keys_work_after_clicking_controls(open_run_report):
    reader = open_run_report(AAPL_ARGUMENTS)
    page = reader.page
    reader.set_controls(step_slider=0.3)
    assert 5 < reader.get_frame()["step"] < 15  # of 259
    for selector in (
        "#first",
        "#zoom",
        "#step-slider",
        "#cost .drag-area",
        "#surface",
        "#descent h2",
    ):
        page.click(selector)
        before = reader.get_frame()["step"]
        page.keyboard.press("ArrowRight")
        assert reader.get_frame()["step"] == before + 1
    page.click("#first")
    expect(page.locator("#caption")).to_contain_text("step 0 of")


def test_lasso_subgradient_is_zero_at_optimum(open_run_report):
    reader = open_run_report("shops.csv --y Units --x w --x Month penalty=lasso penalty.strength=3")
    assert reader.get_frame()["gradient"] == pytest.approx([0, 0, 0], abs=1e-6)


def test_axes_show_transformed_units_and_levels(open_run_report):
    reader = open_run_report("shops.csv --y Units --x shop target=log")
    assert "log(Units)" in reader.get_text("#cost .y .title")
    for chart in "fit", "line", "residuals":
        assert reader.page.locator(f"#{chart} .x .tick").all_text_contents()[1:] == ["east", "west"]
    reader.page.select_option("#predictor select", index=0)
    displayed = parse_number(reader.get_text("#prediction"))
    assert reader.get_y_values("fit", "fit")[0] == pytest.approx(displayed, abs=1)
