"""The card that replaces the prediction form when the saved model is the forecaster."""

import shlex

import pandas as pd
import pytest
from pytest import approx

from tests.reporting.html.page_reader import SHOPS_ARGUMENTS

pytestmark = pytest.mark.slow


def test_card_command_gives_first_row_of_forecast_csv(
    open_run_report, run_training, run_cli, sample_project, monkeypatch
):
    arguments = f"{SHOPS_ARGUMENTS} --x w --x open --by shop split=0.2 horizon=3"
    page = open_run_report(arguments).page
    table = pd.read_csv(run_training(f"slopelab run {arguments}").forecast_file)
    monkeypatch.chdir(sample_project)
    output = run_cli(*shlex.split(page.inner_text("#forecaster-card pre"))[1:])
    assert float(output.out.split()[-3]) == approx(table["forecast"][0])
    assert page.locator("#predictor").count() == 0
    assert page.locator("#group-fit #forecaster-card").count() == 0
