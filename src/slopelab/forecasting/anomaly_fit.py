"""The departures of a series from its Gaussian model, and their effect on its forecast."""

from typing import NamedTuple

from slopelab.data.arrays import Array
from slopelab.forecasting.anomalies import Anomaly
from slopelab.forecasting.anomaly_risk import add_anomaly_risk, revert_recent_shifts
from slopelab.forecasting.model_averaging import WindowPrediction
from slopelab.forecasting.series import TimeSeries
from slopelab.forecasting.volatility import compute_residual_differences, detect_volatility_change

REGIME_Z_THRESHOLD = 3  # a smaller anomaly in a volatile regime is part of its noise


class AnomalyFit(NamedTuple):
    """A series with and without its anomalies, and the prediction from the latter."""

    series: TimeSeries
    cleaned: TimeSeries
    prediction: WindowPrediction
    anomalies: list[Anomaly]

    def adjust_bands(self, bands: Array, steps: Array, level: float) -> tuple[Array, list[Anomaly]]:
        """Convert the `bands` of `cleaned` to those of `series`; also return the anomalies."""
        series, anomalies = self.series, self.anomalies
        differences = compute_residual_differences(series, self.cleaned, self.prediction)
        mean_reversion = differences.estimate_mean_reversion()
        change = detect_volatility_change(differences)
        if change:
            bands = change.widen_bands(bands, steps, mean_reversion, level)
        if change and change.probability > 0.5:
            anomalies = [
                anomaly
                for anomaly in anomalies
                if anomaly.period < change.start_period
                or abs(anomaly.size) > REGIME_Z_THRESHOLD * change.deviation
            ]
            # The point forecast followed the discarded shifts, so the interval spans their sum.
            discarded = set(self.anomalies) - set(anomalies)
            level_error = sum(anomaly.size for anomaly in discarded if anomaly.is_level_shift)
            bands[1 if level_error > 0 else 2] -= level_error
        bands = add_anomaly_risk(bands, steps, series, anomalies, mean_reversion, level)
        return revert_recent_shifts(bands, steps, series, anomalies), anomalies
