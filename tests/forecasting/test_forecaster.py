"""The saved forecaster, compared with forecast.csv and with `slopelab.forecast`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import slopelab
from slopelab.api.forecasting import _prepare_forecast
from slopelab.api.predictor import Predictor

RESULT_COLUMNS = ["forecast", "lower", "upper"]
HORIZON = 4


def make_panel(frequency="MS", length=36, future_count=HORIZON):
    rng = np.random.default_rng(1)
    frames = []
    for shop, skipped_count in (("north", 0), ("south", 2)):
        count = length + future_count - skipped_count
        price, promo = rng.uniform(5, 9, count), rng.choice(["no", "yes"], count)
        units = 90 + np.arange(count) - 4 * price + 20 * (promo == "yes") + rng.normal(size=count)
        units[count - future_count :] = np.nan
        dates = pd.date_range("2020-01-01", periods=count, freq=frequency)
        columns = {"shop": shop, "price": price, "date": dates, "promo": promo, "units": units}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def forecast_panel(frame, horizon=HORIZON, **options):
    options |= {"x": "date", "y": "units", "by": "shop", "regressors": ["price", "promo"]}
    return slopelab.forecast(frame, horizon, **options)[RESULT_COLUMNS].to_numpy()


def fit_predictor(frame, holidays=None):
    regressors = ["price", "promo"]
    arguments = "date", "units", "shop", None, 0.95, regressors, holidays
    return Predictor(_prepare_forecast(frame, HORIZON, *arguments)[0].model)


def select_future(frame):
    return frame[frame["units"].isna()]


def predict_bands(predictor, rows, level=0.95):
    return np.transpose(predictor.predict_with_interval(rows, level))


@pytest.fixture(scope="module")
def panel():
    return make_panel()


@pytest.fixture(scope="module")
def predictor(panel):
    return fit_predictor(panel)


@pytest.mark.slow
def test_saved_model_of_run_with_horizon_gives_forecast_csv(run_untracked, panel):
    panel.to_csv("sales.csv", index=False)
    arguments = "--x=price", "--x=date", "--x=promo", "--y=units", "--by=shop", "holidays=US"
    model_path = Path(run_untracked("sales.csv", *arguments, "horizon=4").json[0]["model"])
    expected = pd.read_csv(model_path.with_name("forecast.csv"))[RESULT_COLUMNS].to_numpy()
    bands = predict_bands(slopelab.load_model(model_path), select_future(panel))
    assert bands == approx(expected, rel=1e-14)


@pytest.mark.parametrize(("frequency", "holidays"), [("MS", None), ("B", "NYSE"), ("W", "US")])
def test_predict_with_other_level_and_regressors_matches_new_forecast(frequency, holidays):
    frame = make_panel(frequency, length=40)
    changed = frame.assign(price=frame["price"] + frame["units"].isna())
    bands = predict_bands(fit_predictor(frame, holidays), select_future(changed), 0.8)
    assert bands == approx(forecast_panel(changed, holidays=holidays, level=0.8))


def test_predict_beyond_horizon_matches_forecast_of_doubled_horizon():
    frame = make_panel(future_count=2 * HORIZON)
    bands = predict_bands(fit_predictor(frame), select_future(frame))
    assert bands == approx(forecast_panel(frame, 2 * HORIZON))


def test_predict_within_horizon_does_not_read_history(predictor, panel):
    model = predictor.model
    altered = Predictor(replace(model, history=replace(model.history, y=2 * model.history.y)))
    assert predict_bands(altered, select_future(panel)).tolist() == forecast_panel(panel).tolist()


@pytest.mark.slow
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["north", "south"]),
            st.sampled_from(pd.date_range("2023-01-01", periods=9, freq="MS").tolist()),
            st.sampled_from([5.0, 7.5, 12.0]),
            st.sampled_from(["no", "yes"]),
        ),
        min_size=2,
        max_size=5,
    )
)
def test_predict_does_not_depend_on_other_rows(predictor, records):
    rows = pd.DataFrame(records, columns=["shop", "date", "price", "promo"])
    assert predict_bands(predictor, rows)[:1] == approx(predict_bands(predictor, rows[:1]))


def test_predict_assigns_date_to_nearest_period(predictor, panel):
    rows = select_future(panel)
    shifted = rows.assign(date=rows["date"] + pd.Timedelta(days=2))
    assert predictor.predict(shifted).tolist() == predictor.predict(rows).tolist()


@pytest.mark.parametrize(
    ("date", "message"),
    [
        ("2022-12-01", "shop = north, which ends at 2022-12-01.*without horizon"),
        ("2022-12-03", "without horizon"),
        ("3000-01-01", "over 10,000 periods"),
    ],
)
def test_predict_rejects_date_without_forecast(predictor, date, message):
    rows = pd.DataFrame([{"shop": "north", "date": date, "price": 6, "promo": "no"}])
    with pytest.raises(slopelab.SlopelabError, match=message):
        predictor.predict(rows)


def test_find_inestimable_rows_masks_history_of_each_group(predictor, panel):
    mask = predictor.model.find_inestimable_rows(predictor.read_inputs(panel))
    assert mask.tolist() == panel["units"].notna().tolist()


def test_predict_takes_years(run_cli, run_untracked):
    Path("years.csv").write_text("n,y\n" + "".join(f"{2000 + i},{i + i % 3}\n" for i in range(20)))
    result = run_untracked("years.csv", "horizon=2").json
    output = run_cli("predict", result["model"], "2020")
    assert float(output.out.split()[-3]) == approx(result["forecaster"]["value"])


def test_run_with_split_scores_forecast_on_test_rows_within_horizon(run_untracked):
    frame = make_panel(future_count=0)[["shop", "date", "units"]]
    frame.to_csv("sales.csv", index=False)
    arguments = "--x=date", "--y=units", "--by=shop", "split=2022-07-01", "horizon=5"
    directory = Path(run_untracked("sales.csv", *arguments).json[0]["model"]).parent
    merged = pd.read_csv(directory / "forecast.csv", parse_dates=["date"]).merge(frame)
    scores = json.loads((directory / "metrics.json").read_text())["forecast_test"]
    assert scores["points"] == len(merged)
    assert scores["mae"] == approx((merged["forecast"] - merged["units"]).abs().mean())


def test_load_model_rejects_inconsistent_forecaster(run_untracked, panel):
    panel.to_csv("sales.csv", index=False)
    arguments = "--x=date", "--y=units", "--where=shop=north", "horizon=2"
    path = Path(run_untracked("sales.csv", *arguments).json["model"])
    document = json.loads(path.read_text())
    document["forecaster"]["history"]["y"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(slopelab.SlopelabError, match="damaged"):
        slopelab.load_model(path)
