"""The charts that show a single fitted model at the top of its report."""

from dataclasses import dataclass, field

from slopelab.evaluation.classification import evaluate_classifier
from slopelab.experiment import Run
from slopelab.inference.effect_curves import compute_effect_curves
from slopelab.reporting.plots.charts import Chart
from slopelab.reporting.plots.classification_charts import build_classification_charts
from slopelab.reporting.plots.effect_charts import build_effect_charts, describe_effect_charts


@dataclass(frozen=True)
class ModelSection:
    """The effect charts with their shared caption, and the classification charts by element id."""

    effect_charts: list[Chart] = field(default_factory=list)
    effect_caption: str = ""
    classification_charts: dict[str, Chart] = field(default_factory=dict)


def build_model_section(run: Run) -> ModelSection:
    """Build the charts of `run.model`. There are none for a grouped or diverged run."""
    model, split = run.model, run.prepared_data.split
    if model is None:
        return ModelSection()
    curves = compute_effect_curves(model, split.train)
    classification = evaluate_classifier(model, split)
    class_labels = run.prepared_data.dataset.metadata.class_labels
    return ModelSection(
        build_effect_charts(model, curves),
        describe_effect_charts(model, curves),
        build_classification_charts(model, classification, class_labels) if classification else {},
    )
