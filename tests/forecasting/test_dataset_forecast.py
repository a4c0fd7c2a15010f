import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.support import REPOSITORY_ROOT


def build_frame():
    """Return yearly sales, which promo raises by 50. Only 2020 has no sales."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Year": np.arange(1980, 2021),
            "promo": np.append(rng.integers(0, 2, 40), 1),
            "price": rng.uniform(1, 2, 41).round(2),
            "channel": rng.choice(["store", "web"], 41),
        }
    )
    sales = 100 + 50 * frame["promo"] + rng.normal(0, 1, 41).round(2)
    return frame.assign(sales=sales.where(frame["Year"] < 2020))


@pytest.mark.slow
def test_run_reports_forecast_with_date_and_regressor(run_cli):
    columns = "--x=Date", "--x=promo", "--y=Cups"
    path = REPOSITORY_ROOT / "docs/cafe.csv"
    assert run_cli("run", path, *columns, "horizon=12", "tracking=none").code == 0
    (report,) = Path("runs").glob("*/report.html")
    assert "promo adds about" in report.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["Year + promo", "promo + Year"])
def test_run_uses_regressor_with_integer_years(run_untracked, terms):
    build_frame().to_csv("rows.csv", index=False)
    metrics = run_untracked("rows.csv", f"--formula=sales ~ {terms}", "horizon=1").json
    assert metrics["forecaster"]["value"] == approx(150, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize(("column", "value"), [("channel", "phone"), ("price", 0)])
def test_run_omits_regression_forecast_for_input_outside_domain(run_cli, column, value):
    frame = build_frame()
    frame.loc[40, column] = value
    frame.to_csv("rows.csv", index=False)
    formula = "--formula=sales ~ Year + channel + promo + log(price)"
    assert run_cli("run", "rows.csv", formula, "horizon=1", "tracking=none").code == 0
    (path,) = Path("runs").glob("*/metrics.json")
    assert json.loads(path.read_bytes())["forecast"] is None


@pytest.mark.slow
def test_run_reports_yearly_forecast_that_starts_within_test_rows(run_untracked):
    frame = build_frame()
    frame[:35].to_csv("rows.csv", index=False)
    frame[35:40].to_csv("test.csv", index=False)
    metrics = run_untracked(
        "rows.csv", "--formula=sales ~ Year", "--test=test.csv", "horizon=1"
    ).json
    expected = "starts at 2015, after the training rows, though the data goes on to 2019."
    assert expected in " ".join(metrics["notes"])
