"""The calibration chart for predicted probabilities and counts."""

import numpy as np

from slopelab.evaluation.calibration import Calibration
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries


def build_calibration_chart(calibration: Calibration) -> Chart:
    """Plot each bin's mean outcome against its mean prediction, with the diagonal."""
    curves, quantity = calibration.curves, calibration.quantity
    series = [ChartSeries("points", x, y, name, name, size=9) for name, (x, y) in curves.items()]
    limits = np.array([0, max(np.max(curve) for curve in curves.values())])
    caption = "Each point is a band of rows with like predictions. A good fit lies on the diagonal."
    return Chart(
        "Calibration",
        caption,
        Axis(f"mean predicted {quantity}"),
        Axis("share that were a yes" if quantity == "probability" else "mean actual count"),
        [ChartSeries("line", limits, limits, "perfect calibration", "fit", size=1.5), *series],
        caption,
    )
