"""The chart of a learning curve."""

from slopelab.evaluation.learning_curve import LearningCurve
from slopelab.reporting.plots.charts import Axis, Chart, ChartSeries

EXACT_FIT_RATIO = 1e-6  # a smaller training loss is 0, which a log axis cannot show
MAX_LINEAR_RATIO = 10  # beyond it, a linear axis hides the final gap between the curves
CAPTION = (
    "Each point is a mean over the validation folds. A gap that closes as rows are added is "
    "overfitting, which more rows or a penalty reduce. Once the curves have met, more rows do not "
    "help: only better features can."
)


def build_learning_curve_chart(curve: LearningCurve, score_name: str) -> Chart:
    """Plot the training and the validation score against the number of training rows."""
    x, train, validation = curve.row_counts, curve.train_losses, curve.validation_losses
    series = [
        ChartSeries("line", x, train, "train", "train", size=2.3),
        ChartSeries("line", x, validation, "validation", "fit", size=2.3),
        ChartSeries("points", x, train, color="train", size=6),
        ChartSeries("points", x, validation, color="fit", size=6),
    ]
    has_exact_fit = train.min() <= EXACT_FIT_RATIO * train.max()
    is_log = not has_exact_fit and validation.max() > MAX_LINEAR_RATIO * train.max()
    y_axis = Axis(score_name, "log" if is_log else "linear")
    return Chart(
        "Learning curve", CAPTION, Axis("training rows", integer=True), y_axis, series, CAPTION
    )
