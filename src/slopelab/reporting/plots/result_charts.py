"""The charts of each kind that `Result.plot` accepts."""

from dataclasses import replace
from itertools import islice

from slopelab.errors import SlopelabError
from slopelab.evaluation.classification import evaluate_classifier
from slopelab.experiment import TrainedGroups, TrainedRun, build_training_record
from slopelab.experiment.model_building import build_linear_model
from slopelab.inference.effect_curves import compute_effect_curves
from slopelab.models.linear_model import LinearModel
from slopelab.reporting.plots import style
from slopelab.reporting.plots.charts import Chart
from slopelab.reporting.plots.classification_charts import build_classification_charts
from slopelab.reporting.plots.effect_charts import build_effect_charts
from slopelab.reporting.plots.fit_charts import build_fit_chart, build_residual_chart
from slopelab.reporting.plots.fit_view import build_fit_view
from slopelab.reporting.plots.step_charts import build_cost_chart

MAX_GROUP_CHARTS = 24  # after which no further group is drawn
DEFAULT_KINDS = "fit", "cost", "residuals"
# Each of the other kinds, with its requirement.
MODEL_KINDS = {
    "effects": "an input whose effect the data identifies",
    "roc": 'loss="logistic" and rows of both classes',
    "confusion": 'loss="logistic"',
    "boundary": 'loss="logistic" and exactly two numeric inputs',
}


def build_result_charts(
    run: TrainedRun, model: LinearModel | None, kind: str | None
) -> list[Chart]:
    """Return the charts of `kind`, or of `DEFAULT_KINDS` if it is None.

    `model` is None if the descent diverged. Raise `SlopelabError` if `kind` does not apply.
    """
    if kind is None or kind in DEFAULT_KINDS:
        view = build_fit_view(*run.prepared_data.split, model)
        defaults = {
            "fit": build_fit_chart(view),
            "cost": build_cost_chart(build_training_record(run)),
            "residuals": build_residual_chart(view, run.descent_settings.loss),
        }
        return [chart for name, chart in defaults.items() if chart and kind in (name, None)]
    kinds = *DEFAULT_KINDS, *MODEL_KINDS
    if kind not in kinds:
        raise SlopelabError(f"There is no plot {kind!r}. Choose from {', '.join(kinds)}.")
    if model is None:
        raise SlopelabError(f"The plot {kind!r} needs a model, but the descent diverged.")
    split, charts = run.prepared_data.split, []
    if kind == "effects":
        charts = build_effect_charts(model, compute_effect_curves(model, split.train))
    elif classification := evaluate_classifier(model, split):
        class_labels = run.prepared_data.dataset.metadata.class_labels
        available = build_classification_charts(model, classification, class_labels)
        charts = [chart for name, chart in available.items() if name == kind]
    if not charts:
        raise SlopelabError(f"The plot {kind!r} needs {MODEL_KINDS[kind]}.")
    return charts


def build_group_charts(groups: TrainedGroups, kind: str) -> list[Chart]:
    """Return the charts of `kind` for the first groups, titled with the groups' labels.

    A group to which `kind` does not apply is omitted. Raise `SlopelabError` if all of them are.
    """
    charts: list[Chart] = []
    errors = []
    for label, run in islice(groups.runs.items(), style.MAX_PLOTTED_GROUPS):
        model = build_linear_model(run)
        try:
            if kind == "fit":
                view = build_fit_view(*run.prepared_data.split, model, size=400)
                group_charts = [replace(build_fit_chart(view), legend=False)]
            else:
                group_charts = build_result_charts(run, model, kind)
        except SlopelabError as error:
            errors.append(error)
            continue
        for chart in group_charts:
            title = f"{label}: {chart.title}" if kind == "effects" else label
            charts.append(replace(chart, title=title, caption="", height=250))
        if len(charts) >= MAX_GROUP_CHARTS:
            break
    if errors and not charts:
        raise errors[0]
    return charts
