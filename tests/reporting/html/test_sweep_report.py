"""Browser tests of the sweep report."""

import numpy as np
import pandas as pd
import pytest

from tests.reporting.html.page_reader import (
    SWEEP_ARGUMENTS,
)

pytestmark = pytest.mark.slow


def test_score_charts_plot_each_swept_setting(build_page, open_page):
    path = build_page(f"run {SWEEP_ARGUMENTS}")
    reader = open_page(path)
    ranking = pd.read_csv(path.with_name("ranking.csv")).dropna(subset="rank")
    titles = reader.page.locator("#scores h3").all_inner_texts()
    assert titles == [
        "Training and validation cost by degree",
        "Validation cost by optimizer",
        "Validation cost by alpha",
    ]
    chart, columns = "scores > :first-child", ["degree", "validation_cost"]
    assert reader.get_points(chart, "winner") == pytest.approx(ranking[columns][:1], abs=0.01)
    expected = ranking[["degree", "train_cost"]]
    assert reader.get_points(chart, "training") == pytest.approx(expected, abs=0.01)
    for optimizer, trials in ranking.groupby("optimizer"):
        assert reader.get_points(chart, optimizer) == pytest.approx(trials[columns], abs=0.01)


def test_cost_curves_without_winner_show_tooltip_on_tap(build_page, open_page):
    reader = open_page(build_page("run -m alpha=2.1,2.3,2.6,3"), width=390, has_touch=True)
    page = reader.page
    assert "winner" not in page.inner_html("#curves")
    assert not page.locator("#scores").count()
    assert page.locator("#curves [stroke-width='5']").count() == 0
    for alpha in 2.1, 2.3, 2.6:
        # Between two steps, where another curve's vertex may be nearer than either.
        x, y = np.mean(reader.get_pixels("curves", f"alpha={alpha}")[2:4], axis=0)
        page.locator("#curves .chart").tap(position={"x": x, "y": y})
        assert page.inner_text("#curves .tooltip:visible") == f"alpha={alpha}: diverged"


def test_ranking_links_every_trial_and_sorts(open_page, sweep_report):
    reader = open_page(sweep_report)
    page = reader.page
    assert page.locator("img, b").count() == 0
    assert reader.fit_axis("map", "x", np.log10)(
        reader.get_pixels("map", "diverged")[:, 0]
    ) == pytest.approx(np.log10(3), abs=0.01)
    page.click("text=Show all 300 rows")
    links = page.eval_on_selector_all("#ranking a:visible", "elements => elements.map(a => a.href)")
    assert len(set(links)) == 599
    assert links[-2] == "http://127.0.0.1:5000/#/runs/299"
    assert links[-1] == (sweep_report.parents[1] / "a #b" / "299").as_uri()
    for first in "1", "259":
        page.click("#ranking th >> text=steps")
        steps = [row[2] for row in reader.get_rows("ranking")]
        assert steps[0] == first
        assert steps[200:] == ["-"] * 100
        assert steps[:200] == sorted(steps[:200], key=int, reverse=first != "1")
