"""Simulated series and reference intervals for the inference tests."""

import numpy as np
import statsmodels.api as sm
from scipy.signal import lfilter

from slopelab.features.design import FeatureSettings, fit_design
from slopelab.inference.temporal.time_bins import aggregate_time_bins
from slopelab.readers.frames.training_rows import read_xy


def to_dates(days):
    """Convert day numbers, which may be fractional, to dates."""
    return np.datetime64("2020-01-01", "us") + (np.asarray(days) * 86_400e6).astype("m8[us]")


def simulate_ar1_trend(rng, rho):
    """Return 270 values with slope 0.1 and AR(1) errors."""
    return 0.1 * np.arange(270) + lfilter([1], [1, -rho], rng.normal(size=470))[200:]


def compute_ols_interval(X, y, X_new, level=0.95):
    """Return statsmodels' prediction interval, of shape (2, new rows)."""
    prediction = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(X_new))
    return prediction.conf_int(obs=True, alpha=1 - level).T


def build_time_bins(dates, y):
    """Return the time bins and the design of a linear trend."""
    rows = read_xy(dates, y).rows
    design = fit_design(rows, FeatureSettings())
    return aggregate_time_bins(design, design.axes.build_whitener(), rows), design
