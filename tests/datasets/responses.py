"""Closing prices for the fake Yahoo, and the overrides that request them."""

import pandas as pd

from slopelab.datasets.aapl import CLOSES

JUNE_CLOSES = {f"2023-06-{day:02}": close for day, close in CLOSES.items()}
YEAR_CLOSES = dict.fromkeys(pd.bdate_range("2023-01-01", "2023-12-31").strftime("%Y-%m-%d"), 250.0)
YAHOO_OVERRIDES = (
    "dataset=yahoo",
    "dataset.ticker=msft",
    "dataset.start=2023-06-01",
    "dataset.end=2023-06-30",
)
