"""Tests that the descent in the browser matches the Python one and is plotted correctly."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pytest
from playwright.sync_api import expect

from slopelab import experiment
from slopelab.data.dataset import DatasetMetadata, build_dataset
from slopelab.data.rows import Rows
from slopelab.descent.optimizers.batch import BatchGradientDescent
from slopelab.descent.settings import DescentSettings
from slopelab.experiment.settings import ExperimentSettings
from slopelab.plugins import Loss
from slopelab.reporting.html.run_report import write_report
from slopelab.storage.run_directory import RunDirectory
from tests.reporting.html.page_reader import (
    AAPL_ARGUMENTS,
    HOURLY_ARGUMENTS,
    TOY_ARGUMENTS,
    build_wide_arguments,
    parse_number,
)

pytestmark = pytest.mark.slow

SLOW_ARGUMENTS = "alpha=5e-25 encoding=timestamp scaling=none"


def assert_same_descent(reader, directory):
    trace = directory.load_training_record().trace
    history = trace.history.subsample_steps(6)
    assert reader.page.get_attribute("#step", "max") == str(trace.iterations)
    for step, cost, theta in zip(history.steps, history.costs, history.scaled_thetas, strict=True):
        reader.set_controls(step=step)
        frame = reader.get_frame()
        assert frame["step"] == step
        assert frame["theta"] == pytest.approx(theta, rel=1e-9, abs=1e-11 * np.abs(theta).max())
        # With y near 10⁹, one ULP of θ₀ is already more than 10⁻⁹ of J.
        ulp_tolerance = 4 * np.spacing(abs(theta[0])) * np.sqrt(cost)
        assert frame["cost"] == pytest.approx(cost, rel=1e-9, abs=ulp_tolerance + 1e-18)


@pytest.mark.parametrize(
    "arguments",
    [
        AAPL_ARGUMENTS,
        SLOW_ARGUMENTS,
        "alpha=2.5",
        "encoding=periodic optimizer=momentum init=random",
        build_wide_arguments(45),
    ],
    ids=range(5),
)
def test_live_descent_matches_python_trace(arguments, open_run_report, run_training):
    assert_same_descent(open_run_report(arguments), run_training(f"slopelab run {arguments}"))


@pytest.mark.parametrize(
    ("arguments", "changes", "dragged_chart"),
    [
        (TOY_ARGUMENTS, {"scaling": "none", "alpha": 0.03, "beta": 0.8, "start": [1, 5]}, None),
        (AAPL_ARGUMENTS, {"alpha_slider": 0.45}, "contours"),
        (AAPL_ARGUMENTS, {"beta_slider": 0.5, "scaling": "minmax"}, "line"),
        ("dataset=toy intercept=false init=[0,3] stop.cost=50", {"alpha": 0.2}, "line"),
        (
            "optimizer=momentum degree=2 init=ones stop.max_iterations=0",
            {"scaling": "whiten", "beta": 0, "alpha": 0.7},
            None,
        ),
        (build_wide_arguments(3, "twice"), {"scaling": "minmax"}, "contours"),
        (HOURLY_ARGUMENTS, {"alpha": 0.8}, "line"),
    ],
    ids=range(7),
)
def test_displayed_command_reproduces_modified_descent(
    arguments, changes, dragged_chart, open_run_report, run_training
):
    reader = open_run_report(arguments)
    original_command = reader.get_text("#command")
    if dragged_chart:
        reader.drag(dragged_chart, (0.8, 0.4), (0.7, 0.15))
    reader.set_controls(**changes)
    command = reader.get_text("#command")
    assert command != original_command
    assert "init=[" in command or not dragged_chart
    directory = run_training(f"{command} report=false")
    assert_same_descent(reader, directory)
    status = directory.load_training_record().trace.status
    assert status in reader.page.get_attribute("#outcome", "class")
    reader.page.click("#reset")
    assert reader.get_text("#command") == original_command


def test_command_is_withheld_for_unrepresentable_init(open_run_report):
    reader = open_run_report("degree=5 encoding=timestamp")
    reader.drag("line", (0.8, 0.4), (0.8, 0.1))
    assert reader.get_text("#command").startswith("# No command")


def test_step_tables_and_charts_match_worked_example(open_run_report):
    reader = open_run_report(TOY_ARGUMENTS)
    reader.set_controls(scaling="none", alpha=0.01, start=[1, 5])
    assert reader.get_text("#sum") == "J = 1,230 / (2 · 5) = 123"
    assert reader.get_rows("cost-table")[0] == ["5", "30", "26", "-4", "16"]
    assert reader.get_rows("update") == [
        ["θ₀ intercept", "1", "-14", "0.14", "1.14"],
        ["θ₁ x", "5", "-108", "1.08", "6.08"],
    ]
    assert "scaled" not in reader.get_text("#contours")
    assert reader.get_points("line", "h(x)")[[0, -1]].ravel() == pytest.approx(
        [5, 26, 9, 46], abs=0.05
    )
    assert reader.get_y_values("line", "residuals")[:2] == pytest.approx([30, 26], abs=0.05)
    assert reader.get_points("contours", "this step")[0] == pytest.approx([1, 5], abs=0.05)
    assert reader.get_y_values("slice", "this step") == pytest.approx([123], abs=0.5)

    reader.page.click("#forward")
    assert reader.get_points("contours", "this step")[0] == pytest.approx([1.14, 6.08], abs=0.05)
    height = reader.fit_axis("cost", "y", np.log)(reader.get_pixels("cost", "this step")[0, 1])
    assert np.exp(height) == pytest.approx(reader.get_frame()["cost"], rel=0.05)

    reader.set_controls(alpha="-1")
    assert "alpha=0.01" in reader.get_text("#command")
    expect(reader.page.locator("#alpha")).to_have_attribute("aria-invalid", "true")


def test_dragging_moves_initial_theta_to_pointer(open_run_report):
    reader = open_run_report(TOY_ARGUMENTS)
    expected = [reader.fit_axis("contours", "x"), reader.fit_axis("contours", "y")]
    box = reader.page.locator("#contours .plot").get_attribute("viewBox").split()
    x, y, width, height = map(float, box)
    reader.drag("contours", (0.1, 0.6), (0.3, 0.2))
    expected_theta = [expected[0](x + 0.3 * width), expected[1](y + 0.2 * height)]
    assert reader.get_frame()["step"] == 0
    assert reader.get_frame()["theta"] == pytest.approx(expected_theta, abs=0.5)

    reader.page.click("#reset")
    expected = reader.fit_axis("line", "y")(y + 0.5 * height)
    reader.drag("line", (0.97, 0.05), (0.97, 0.5))
    assert reader.get_y_values("line", "h(x)")[-1] == pytest.approx(expected, abs=0.5)
    residuals = np.diff(reader.get_y_values("line", "residuals").reshape(5, 2))
    assert reader.get_frame()["cost"] == pytest.approx(np.mean(residuals**2) / 2, rel=0.02)


def test_player_responds_to_keyboard(open_run_report):
    reader = open_run_report(AAPL_ARGUMENTS)
    page = reader.page
    caption = reader.page.locator("#caption")
    for _ in range(6):  # Play is among the first tab stops
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "play":
            break
    page.keyboard.press("ArrowLeft")
    expect(caption).to_contain_text("step 258 of 259")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Space")
    expect(caption).to_contain_text(re.compile(r"step [1-9]\d? of"))
    page.keyboard.press("Space")
    paused_step = reader.get_frame()["step"]
    page.wait_for_timeout(500)
    page.click("#back")
    assert reader.get_frame()["step"] == paused_step - 1


def test_contours_are_circular_and_slider_marks_stability_limit(open_run_report):
    reader = open_run_report(AAPL_ARGUMENTS)
    reader.set_controls(step=5)
    centre = reader.get_pixels("contours", "best")[0]
    radius = np.linalg.norm(reader.get_pixels("contours", "this step")[0] - centre)
    contour_radii = np.linalg.norm(reader.get_pixels("contours", "this cost") - centre, axis=1)
    assert radius > 30
    assert contour_radii == pytest.approx(radius, abs=0.5)
    assert reader.page.get_attribute("#contours [data-name=path] .arrows", "d")

    for beta in 0, 0.9:
        reader.set_controls(beta=beta)
        mark, slider = (
            reader.page.locator(selector).bounding_box() for selector in ("#limit", "#alpha-slider")
        )
        limit_x = mark["x"] + mark["width"] - slider["x"]
        reader.page.click("#alpha-slider", position={"x": limit_x, "y": 8})
        assert float(reader.page.input_value("#alpha")) == pytest.approx(2 + 2 * beta, rel=0.06)


@pytest.mark.parametrize("arguments", ["alpha=0.1", "alpha=1.9 init=[1,5]"])
def test_fit_chart_shows_the_line_from_the_first_step(arguments, open_run_report):
    reader = open_run_report(arguments)
    for step in 0, 1, 8:
        reader.set_controls(step=step)
        assert all(reader.is_in_view(chart, "this step") for chart in ("contours", "cost", "slice"))
        assert reader.is_in_view("line", "h(x)")


def test_diverged_fit_is_clipped_with_an_overflow_marker(open_run_report):
    reader = open_run_report("alpha=2.5")
    reader.set_controls(step=8)
    assert np.ptp(reader.get_pixels("line", "train")[:, 1]) > 150
    displayed = parse_number(reader.get_text("#line .overflow-marker").split()[-1])
    assert displayed == pytest.approx(reader.get_frame()["theta"][0], rel=0.05)


def test_contour_and_slice_pass_through_current_step(open_run_report):
    reader = open_run_report(build_wide_arguments(45))
    reader.set_controls(step=3)
    for axis, j in enumerate("79"):
        reader.page.locator("#plane select").nth(axis).select_option(j)
    theta = reader.get_frame()["theta"]
    assert reader.get_points("contours", "this step")[0] == pytest.approx(
        [theta[7], theta[9]], abs=0.01
    )
    x, height = reader.get_points("slice", "this step")[0]
    assert height == pytest.approx(reader.get_frame()["cost"], rel=0.01)
    assert np.interp(x, *reader.get_points("slice", "cost").T) == pytest.approx(height, rel=0.01)


@pytest.mark.parametrize(
    "arguments", ["optimizer=adam encoding=extraction", build_wide_arguments(70)], ids=range(2)
)
def test_unsupported_descent_replays_stored_history(arguments, open_run_report, run_training):
    reader = open_run_report(arguments)
    history = run_training(f"slopelab run {arguments}").load_training_record().trace.history
    reader.set_controls(step=7)
    assert reader.get_frame()["theta"] == history.scaled_thetas[7].tolist()
    assert reader.get_frame()["gradient"]
    assert reader.is_in_view("contours", "this step")
    assert reader.page.locator("#alpha").count() == 0


@dataclass(frozen=True)
class LogCosh(Loss):
    name: str = "logcosh"

    def value(self, residuals):
        return np.logaddexp(residuals, -residuals)

    def derivative(self, residuals):
        return np.tanh(residuals)


@dataclass(frozen=True)
class HalfStepDescent(BatchGradientDescent):
    name: str = "half_step"

    def steps(self, objective, theta, alpha, seed):
        return super().steps(objective, theta, alpha / 2, seed)


@pytest.mark.parametrize("plugin", [{"loss": LogCosh()}, {"optimizer": HalfStepDescent()}])
def test_replay_shows_plugin_cost_and_gradient(plugin, open_page, tmp_path):
    x = np.arange(30.0)
    dataset = build_dataset(
        DatasetMetadata("file", "made up"), Rows(("x",), [x], "y", x / 5 + np.sin(x))
    )
    run = experiment.run_experiment(
        dataset, ExperimentSettings(descent=replace(DescentSettings(), **plugin))
    )
    directory = RunDirectory(tmp_path / "run")
    write_report(directory, run, "slopelab run")
    reader = open_page(directory.report_file)
    reader.set_controls(step=2)
    theta = run.trace.history.scaled_thetas[2]
    assert reader.get_frame()["cost"] == pytest.approx(run.objective.cost(theta))
    assert reader.get_frame()["gradient"] == pytest.approx(run.objective.gradient(theta))
    assert reader.get_points("contours", "this step")[0] == pytest.approx(theta, abs=0.01)
    has_contours = reader.page.locator("[data-name=ring], #slice, #surface").count() > 0
    assert has_contours == ("loss" not in plugin)


def test_long_descent_does_not_block_controls(open_run_report):
    displayed = open_run_report(build_wide_arguments(45)).page.evaluate(
        """() => {
          const field = document.getElementById("alpha");
          field.value = 1e-7;
          field.dispatchEvent(new Event("input"));
          return document.getElementById("outcome").textContent;
        }"""
    )
    assert "Still descending" in displayed
