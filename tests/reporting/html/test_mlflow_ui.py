"""Browser test of a sweep in the MLflow UI."""

import re
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from tests.support import find_free_port, is_listening, start_background_process, wait_until

pytestmark = pytest.mark.slow


def test_sweep_report_and_comparison_open_in_mlflow_ui(run_cli, mlflow_store, browser, open_page):
    port = find_free_port()
    with start_background_process(f"slopelab ui --port {port} > ui.log 2>&1"):
        stdout = run_cli("run", "-m", "alpha=0.1,0.5,3", "encoding=timestamp,periodic").out
        reader = open_page(next(Path("runs").resolve().glob("*sweep*/report.html")))
        assert reader.page.locator("#curves [data-name]").count() == 6
        assert len(reader.get_pixels("map", "largest stable α")) == 2

        wait_until(lambda: is_listening(port))
        assert f"http://127.0.0.1:{port}/#/experiments/" in Path("ui.log").read_text()
        assert "not free" in run_cli("ui", "--port", port).error
        (winner,) = mlflow_store.find_runs_by_name("aapl alpha=0.5 encoding=timestamp")
        query = {"run_id": winner.info.run_id, "path": "model.json"}
        assert "theta" in requests.get(f"http://127.0.0.1:{port}/get-artifact", query).json()

        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        page.set_default_timeout(90_000)
        page.goto(re.search(r"http://\S+", stdout)[0].replace(":5000", f":{port}"))
        rows = page.get_by_role("link", name=re.compile("aapl alpha="))
        expect(rows).to_have_count(6, timeout=90_000)
        assert "alpha=3" in rows.last.inner_text()
        page.locator(".ag-header-select-all input").first.click()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_role("link", name="cost", exact=True).click()
        curves = page.locator(".scatterlayer .trace .js-line")
        expect(curves.nth(5)).to_be_attached(timeout=90_000)

        (parent,) = mlflow_store.search_runs(kind="sweep parent")
        runs_url = f"http://127.0.0.1:{port}/#/experiments/{parent.info.experiment_id}/runs"
        page.goto(f"{runs_url}/{parent.info.run_id}/artifacts/report.html")
        ranking = page.frame_locator("iframe").locator("#ranking")
        expect(ranking).to_contain_text(winner.info.run_id, timeout=90_000)
        expect(ranking.locator("a")).to_have_count(0)
