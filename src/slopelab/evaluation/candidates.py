"""A named model with its training summary, as `evaluate` scores it."""

from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import Array, Columns
from slopelab.data.rows import count_rows
from slopelab.evaluation.training_summary import TrainingSummary
from slopelab.forecasting.forecaster import Forecaster
from slopelab.models.grouped_model import GroupedModel
from slopelab.models.linear_model import LinearModel
from slopelab.models.protocol import Model


@dataclass(frozen=True)
class CandidateModel:
    """A model to evaluate. `name` is the reference that the user gave."""

    name: str
    model: Model
    summary: TrainingSummary

    @property
    def loss_name(self) -> str:
        """The name of the model's mean loss, such as "log loss" or "cost of log(price)"."""
        loss = self.model.scoring_loss
        transform = loss.response_transform
        if transform.is_identity or loss.name in ("logistic", "poisson", "gamma"):
            return loss.label
        return f"{loss.label} of {transform.format_label(self.model.target_name)}"

    @property
    def is_classifier(self) -> bool:
        """Whether the prediction is a probability, whose interval is not meant to cover y."""
        return self.model.scoring_loss.response_transform.name == "logit"

    @property
    def is_forecaster(self) -> bool:
        """Whether the model is a forecaster."""
        return isinstance(self.model, Forecaster)

    @property
    def group_column_count(self) -> int:
        """The number of leading inputs that select a group."""
        model = self.model
        return model.group_codes.shape[1] if isinstance(model, GroupedModel | Forecaster) else 0

    @property
    def regressions(self) -> tuple[LinearModel, ...]:
        """The regression of each group, the single regression, or none for a forecaster."""
        if isinstance(self.model, GroupedModel):
            return self.model.models
        return (self.model,) if isinstance(self.model, LinearModel) else ()

    def has_same_loss(self, other: CandidateModel) -> bool:
        """Return whether the losses are equal but for a scale that was estimated in training."""
        first, second = (replace(item.model.scoring_loss, scale=None) for item in (self, other))
        return first == second

    def find_undefined_rows(self, x: Columns) -> Array:
        """Return a mask of the rows outside the domain of a term, such as log(x) at 0."""
        is_undefined = np.zeros(count_rows(x), bool)
        x = x[self.group_column_count :]
        for regression in self.regressions[:1]:  # the groups share their formula
            feature_map = regression.feature_map
            for term in (*feature_map.terms, *feature_map.offset_terms):
                for factor in term.factors:
                    if factor.function or factor.expression or factor.power != 1:
                        columns = [
                            feature_map.inputs[j].encode_components(x[j])[factor.component_index]
                            for j in factor.operand_indices
                        ]
                        is_undefined |= factor.find_undefined(factor.transform(*columns), *columns)
        return is_undefined
