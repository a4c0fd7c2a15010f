"""Fixtures that build reports and open them in Chromium. Both are slow, so they are cached."""

import re
import shlex
import shutil
from contextlib import chdir, redirect_stdout
from functools import cache
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from slopelab.cli.main import main
from slopelab.descent.trace import History
from slopelab.reporting.html.sweep_report import PlottedTrial, write_sweep_report
from slopelab.storage.run_directory import RunDirectory
from tests.reporting.html.page_reader import (
    CHAIN_SHOP_COUNT,
    MARKUP_LABEL,
    PageReader,
    format_shop_name,
)

BROWSER_EXECUTABLES = (
    "chromium-headless-shell",
    "chromium",
    "google-chrome",
)  # the first starts fastest


@pytest.fixture(scope="package")
def browser():
    paths = [shutil.which(name) for name in BROWSER_EXECUTABLES]
    path = next((path for path in paths if path), None)
    if path is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    browser_arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=browser_arguments)


@pytest.fixture(scope="session")
def sample_project(tmp_path_factory):
    """Return a project directory with sample data files."""
    directory = tmp_path_factory.mktemp("reports")
    rng = np.random.default_rng(0)
    hours = np.arange(40_000)
    load = 1e9 + hours / 5000 + 3 * np.sin(hours * np.pi / 12) + rng.normal(0, 0.1, len(hours))
    load[12_345] += 40
    dates = pd.date_range("2020-01-01", periods=len(hours), freq="h")
    pd.DataFrame({"When": dates, "load": load}).to_parquet(directory / "hourly.parquet")

    X = rng.normal(5, 1, (400, 70)) + rng.normal(0, 0.3, (400, 1))
    wide = pd.DataFrame(X, columns=[f"c{j}" for j in range(70)])
    wide.insert(0, MARKUP_LABEL, X[:, :3] @ [1, -4, 2] + rng.normal(0, 0.1, 400))
    wide["twice"] = 2 * wide["c0"]
    wide.to_parquet(directory / "<i> it's.parquet")

    months = pd.date_range("2018-01-01", periods=60, freq="MS")
    shops = pd.DataFrame(
        {"shop": np.repeat(["east", MARKUP_LABEL, "west"], 60), "Month": [*months] * 3}
    )
    season = 20 * np.sin(shops.Month.dt.month * np.pi / 6)
    shops.assign(
        Units=100 + shops.index + season + rng.normal(size=180),
        w=rng.uniform(1, 2, 180),
        open=rng.random(180) < 0.5,
        floor=rng.integers(1, 4, 180),
    ).to_csv(directory / "shops.csv", index=False)

    names = [format_shop_name(index) for index in range(CHAIN_SHOP_COUNT)]
    slopes = rng.normal(1, 3, CHAIN_SHOP_COUNT)
    units = 3e6 + 1e4 * (np.outer(slopes, np.arange(60)) + rng.normal(0, 3, (len(slopes), 60)))
    chain = pd.DataFrame({"shop": np.repeat(names, 60), "Month": [*months] * len(slopes)})
    chain = chain.assign(Units=units.ravel().round()).drop(range(210, 218))  # a gap in shop 3
    single_row_shops = pd.DataFrame(
        {"shop": [f"new {n}" for n in range(20)], "Month": months[-1], "Units": 5}
    )
    pd.concat([chain, single_row_shops]).to_csv(directory / "chain.csv", index=False)

    daily = pd.DataFrame({"Date": pd.date_range("2022-01-01", periods=414)})
    daily["promo"] = rng.random(414) < 0.2
    daily["Revenue"] = (3e9 + 6e8 * daily.promo + rng.normal(0, 2e7, 414))[:400]
    daily.to_csv(directory / "daily.csv", index=False)

    towns = ["King's Lynn", "St. Albans", "Łódź", "Bath & Wells", "100% #1/a", "Stoke-on-Trent"]
    walks = 200 + rng.normal(0, 5, (len(towns), 24)).cumsum(axis=1)
    frame = pd.DataFrame({"town": np.repeat(towns, 24), "Month": [*months[-24:]] * len(towns)})
    new_town = pd.DataFrame({"town": "New", "Month": months[-3:], "Units": [100, 250, 283]})
    pd.concat([frame.assign(Units=walks.ravel()), new_town]).to_csv(
        directory / "towns.csv", index=False
    )
    return directory


@pytest.fixture(scope="session")
def build_page(sample_project):
    """Return a function from the arguments of a run, sweep or forecast to its report's path."""

    @cache
    def build_report(arguments):
        with chdir(sample_project), redirect_stdout(StringIO()) as stdout:
            main([*shlex.split(arguments), "tracking=none"])
        if match := re.search(r"(?m)^ *report +(.+)", stdout.getvalue()):
            return sample_project / match[1]
        # With report=false no path is printed, so take the latest run.
        latest = max(sample_project.glob("runs/*/run.json"), key=lambda path: path.stat().st_mtime)
        return latest.with_name("report.html")

    return build_report


@pytest.fixture(scope="session")
def run_training(build_page):
    """Return a function that runs a `slopelab run` command and returns its directory."""

    def run_command(command):
        assert command.split()[:2] == ["slopelab", "run"]
        return RunDirectory(build_page(command.removeprefix("slopelab ")).parent)

    return run_command


@pytest.fixture
def build_forecast_page(build_page):
    return lambda arguments: build_page(f"forecast {arguments}")


@pytest.fixture
def open_page(browser):
    """Return a function that opens a page. Fail on any script error, dialog or request."""
    readers = []

    def open_page(path, **options):
        readers.append(PageReader(browser, path, **options))
        return readers[-1]

    yield open_page
    for reader in readers:
        reader.page.close()
    assert [error for reader in readers for error in reader.errors] == []


@pytest.fixture
def open_run_report(run_training, open_page):
    return lambda arguments, **options: open_page(
        run_training(f"slopelab run {arguments}").report_file, **options
    )


@pytest.fixture(scope="module")
def sweep_report(tmp_path_factory):
    """Return the path of a synthetic sweep report with 300 trials."""
    path = tmp_path_factory.mktemp("sweep") / "report.html"
    trials = [
        PlottedTrial({MARKUP_LABEL: row, "alpha": alpha}, "batch", alpha, 2.0, status, steps, score)
        for row in range(100)
        for alpha, steps, status, score in (
            (0.1, 259, "converged", 1 + row),
            (1.0, 1 + row, "converged", 1 + row),
            (3.0, 8, "diverged", None),
        )
    ]
    history = History(np.arange(3), np.array([100.0, 10, 1]), np.zeros((3, 2)))
    rows = [
        [str(rank), f"{trial.alpha:g}", str(trial.iterations) if trial.alpha < 2 else "-"]
        for rank, trial in enumerate(trials, 1)
    ]
    links = [
        (f"id{n}", f"http://127.0.0.1:5000/#/runs/{n}" if n else None, f"../a #b/{n}")
        for n in range(300)
    ]
    write_sweep_report(
        path,
        trials,
        [(trials[0], history)],
        [["rank", "alpha", "steps"], *rows],
        links=links,
        sweep_url="http://127.0.0.1:5000/#/sweep",
        **dict.fromkeys(
            ("title", "headline", "params_entry", "command", "data_hash"), MARKUP_LABEL
        ),
        notes=[],
    )
    return path
