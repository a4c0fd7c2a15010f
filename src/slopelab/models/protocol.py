"""The interface of every model that is saved, tracked, served and scored."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Protocol, get_args

import numpy as np

from slopelab.data.arrays import Array, Columns, RowSelection
from slopelab.errors import SlopelabError
from slopelab.features.terms import InputColumn
from slopelab.models.stored_loss import StoredLoss

if TYPE_CHECKING:
    from slopelab.models.linear_model import LinearModel

IntervalKind = Literal["observation", "mean"]


class Model(Protocol):
    """A fitted regression or forecaster. Its methods take `x`, one array for each of `inputs`.

    An implementation is a frozen dataclass, which `storage/` serialises field by field.
    """

    @property
    def target_name(self) -> str:
        """The name of y."""

    @property
    def inputs(self) -> tuple[InputColumn, ...]:
        """The input columns, in the order that `x` must have. Group columns come first."""

    @property
    def input_names(self) -> list[str]:
        """The names of `inputs`."""

    @property
    def formula(self) -> str | None:
        """The formula of the fit, in which inputs that share a name are one column."""

    @property
    def last_date(self) -> np.datetime64 | None:
        """A date at the end of the training rows, or None without a date input."""

    @property
    def scoring_loss(self) -> StoredLoss:
        """The loss by which the model is judged."""

    def predict(self, x: Columns) -> Array:
        """Return predictions in y's units."""

    def predict_with_interval(
        self, x: Columns, level: float = 0.95, kind: IntervalKind = "observation"
    ) -> tuple[Array, Array, Array]:
        """Return the predictions, and the lower and upper bounds at confidence `level`."""

    def explain_missing_mean_interval(self) -> str | None:
        """Return the clause that says why the mean has no interval, or None if it has one."""

    def find_inestimable_rows(self, x: Columns) -> Array:
        """Return a mask of the complete rows for which `predict` raises an error or gives NaN."""

    def compute_losses(self, x: Columns, y: Array, predictions: Array) -> Array:
        """Return `scoring_loss` for each row. `predictions` may be those of another model."""

    def iter_group_inputs(self, x: Columns) -> Iterator[tuple[LinearModel, Columns, RowSelection]]:
        """Yield each regression that predicts rows of `x`, with its inputs and those rows."""


def validate_interval_request(level: float, kind: IntervalKind) -> None:
    """Raise `SlopelabError` if an argument of `Model.predict_with_interval` is invalid."""
    if kind not in get_args(IntervalKind):
        raise SlopelabError(f"kind must be 'observation' or 'mean', not {kind!r}.")
    if not 0 < level < 1:
        raise SlopelabError(f"level must be between 0 and 1, such as 0.95, not {level}.")
