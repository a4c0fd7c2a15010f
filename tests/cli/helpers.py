"""Simulated data for the command's tests."""

import numpy as np
import pandas as pd


def make_homes():
    """Return prices that depend on a numeric, a string and a Boolean column."""
    rng = np.random.default_rng(0)
    row_count = 240
    frame = pd.DataFrame(
        {
            "id": [f"H{k}" for k in range(row_count)],
            "size": rng.uniform(40, 200, row_count).round(1),
            "area": rng.choice(["south", "east", "north, old town"], row_count),
            "garden": rng.random(row_count) < 0.4,
            "w": rng.integers(1, 5, row_count),
        }
    )
    noise = rng.normal(0, 9, row_count)
    frame["price"] = (
        50 + 2 * frame["size"] + 30 * (frame.area == "south") + 9 * frame.garden + noise
    )
    return frame
