"""The counts of a grouped backtest."""

import numpy as np
import pandas as pd

import slopelab
from slopelab.forecasting.diagnostics import diagnose_backtest


def test_group_backtest_counts_match_separate_forecasts():
    rng = np.random.default_rng(0)
    lengths = [30] * 6 + [3]
    frames = [
        pd.DataFrame(
            {"g": f"g{k}", "year": range(2020 - n, 2020), "y": rng.normal(size=n).cumsum()}
        )
        for k, n in enumerate(lengths)
    ]
    failed_count = sum(
        bool(slopelab.backtest(frame, 2, x="year", y="y").attrs["warnings"]) for frame in frames
    )
    panel = pd.concat(frames, ignore_index=True)
    result = slopelab.fit(panel.year, panel.y, by=panel.g, horizon=2)
    parameters = diagnose_backtest(result.run.forecast)[-1].parameters
    counts = [parameters[f"{outcome}_count"] for outcome in ("passed", "failed", "short")]
    assert failed_count > 0
    assert counts == [6 - failed_count, failed_count, 1]
