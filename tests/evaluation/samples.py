"""Seeded columns and helpers for the evaluation tests."""

import numpy as np
import pandas as pd

ROW_COUNT = 203
_RNG = np.random.default_rng(0)
NOISE = _RNG.normal(size=ROW_COUNT)
X = _RNG.uniform(0, 10, ROW_COUNT)
DAYS = pd.date_range("2021-10-01", periods=ROW_COUNT)


def write_csv(x, y, path="rows.csv"):
    """Write the columns x and y, and return the path."""
    pd.DataFrame({"x": x, "y": y}).to_csv(path, index=False)
    return path


def get_diagnostic_codes(metrics):
    """Return the codes in a metrics document, in order."""
    return [diagnostic["code"] for diagnostic in metrics["diagnostics"]]
