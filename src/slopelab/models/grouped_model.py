"""A model that consists of one LinearModel per group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopelab.data.arrays import Array, Columns, take_rows
from slopelab.data.column_format import ColumnFormat
from slopelab.data.progress import track_progress
from slopelab.data.rows import ensure_row_count
from slopelab.errors import SlopelabError
from slopelab.features.terms import InputColumn
from slopelab.models.linear_model import LinearModel
from slopelab.models.protocol import IntervalKind
from slopelab.models.stacked_models import StackedModels
from slopelab.models.stored_loss import StoredLoss


@dataclass(frozen=True)
class GroupedModel:
    """A `Model` with one LinearModel per group. The leading inputs select each row's group."""

    group_columns: tuple[InputColumn, ...]
    group_codes: Array  # level codes, of shape (n_groups, len(group_columns))
    models: tuple[LinearModel, ...]

    @property
    def target_name(self) -> str:
        """The name of y."""
        return self.models[0].target_name

    @property
    def inputs(self) -> tuple[InputColumn, ...]:
        """The group columns, followed by the inputs of each group's model."""
        return *self.group_columns, *self.models[0].inputs

    @property
    def input_names(self) -> list[str]:
        """The names of `inputs`."""
        return [column.name for column in self.inputs]

    @property
    def formula(self) -> str | None:
        """The formula of the fits, if they had one."""
        return self.models[0].formula

    @property
    def scoring_loss(self) -> StoredLoss:
        """The first group's loss. The groups' losses differ at most in their scale."""
        return self.models[0].scoring_loss

    @property
    def last_date(self) -> np.datetime64 | None:
        """The last training date of the first group, or None without a date input."""
        return self.models[0].last_date

    @property
    def theta(self) -> Array:
        """Coefficients with one row per group, and 0 for a feature that a group lacks."""
        names = dict.fromkeys(
            name for model in self.models for name in model.feature_map.feature_names
        )
        rows = []
        for model in self.models:
            intercept, *slopes = model.theta
            slope_by_name = dict(zip(model.feature_map.feature_names, slopes, strict=True))
            rows.append([intercept, *(slope_by_name.get(name, 0.0) for name in names)])
        return np.array(rows)

    def predict_unmasked(self, x: Columns) -> Array:
        """Apply `LinearModel.predict_unmasked` to each row with its group's model."""
        return self._predict_by_group(x, 1, LinearModel.predict_unmasked)[0]

    def predict(self, x: Columns) -> Array:
        """Apply `LinearModel.predict` to each row with its group's model."""
        indices = find_group_indices(self.group_columns, self.group_codes, x)
        is_stacked = (indices >= 0) & self._stacked_models.is_stacked[indices]
        stacked_rows, other_rows = np.flatnonzero(is_stacked), np.flatnonzero(~is_stacked)
        predictions = np.empty(len(indices))
        if other_rows.size:
            other_x = take_rows(x, other_rows)
            predictions[other_rows] = self._predict_by_group(other_x, 1, LinearModel.predict)[0]
        if stacked_rows.size:
            inputs = take_rows(x[len(self.group_columns) :], stacked_rows)
            predictions[stacked_rows] = self._stacked_models.predict(inputs, indices[stacked_rows])
        return predictions

    @cached_property
    def _stacked_models(self) -> StackedModels:
        return StackedModels(self.models)

    def explain_missing_mean_interval(self) -> str | None:
        """Return the first group's reason if no group has an interval for the mean."""
        reasons = [model.explain_missing_mean_interval() for model in self.models]
        return reasons[0] if all(reasons) else None

    def predict_with_interval(
        self, x: Columns, level: float = 0.95, kind: IntervalKind = "observation"
    ) -> tuple[Array, Array, Array]:
        """Apply `LinearModel.predict_with_interval` to each row with its group's model."""
        prediction, lower, upper = self._predict_by_group(
            x, 3, lambda model, inputs: model.predict_with_interval(inputs, level, kind)
        )
        return prediction, lower, upper

    def find_inestimable_rows(self, x: Columns) -> Array:
        """Return a mask of the rows of an unknown group, or inestimable within their own."""
        is_inestimable = find_group_indices(self.group_columns, self.group_codes, x) < 0
        known_rows = np.flatnonzero(~is_inestimable)
        for model, inputs, row_indices in self.iter_group_inputs(take_rows(x, known_rows)):
            is_inestimable[known_rows[row_indices]] = model.find_inestimable_rows(inputs)
        return is_inestimable

    def compute_losses(self, x: Columns, y: Array, predictions: Array) -> Array:
        """Return the loss of each row, at the scale of its group's model."""
        if self.scoring_loss.scale is None:
            return self.scoring_loss.compute(y, predictions)
        losses = np.empty(len(y))
        for model, _, rows in self.iter_group_inputs(x):
            losses[rows] = model.scoring_loss.compute(y[rows], predictions[rows])
        return losses

    def iter_group_inputs(self, x: Columns) -> Iterator[tuple[LinearModel, Columns, Array]]:
        """Yield the model, the inputs and the row indices of each group that occurs in `x`."""
        indices = find_group_indices(self.group_columns, self.group_codes, x)
        for index, row_indices in iter_group_indices(indices):
            if index < 0:
                group = describe_group(self.group_columns, x, row_indices[0])
                raise SlopelabError(f"There is no fit for {group}. Leave out its rows.")
            inputs = ensure_row_count(
                take_rows(x[len(self.group_columns) :], row_indices), len(row_indices)
            )
            yield self.models[index], inputs, row_indices

    def _predict_by_group(
        self, x: Columns, output_count: int, predict: Callable[[LinearModel, Columns], Any]
    ) -> Array:
        results = np.empty((output_count, len(x[0])))
        with track_progress("predicting", len(x[0]), "row") as advance:
            for model, inputs, row_indices in self.iter_group_inputs(x):
                results[:, row_indices] = predict(model, inputs)
                advance(len(row_indices))
        return results


def encode_group_keys(
    group_keys: Mapping[str, Sequence[str]], group_count: int
) -> tuple[tuple[InputColumn, ...], Array]:
    """Return the group columns, and the groups' level codes with shape (n_groups, n_columns).

    `group_keys` has each column's value in each group.
    """
    columns = []
    group_codes = np.empty((group_count, len(group_keys)), int)
    for j, (name, values) in enumerate(group_keys.items()):
        codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
        columns.append(InputColumn(name, None, ColumnFormat(levels=tuple(codes))))
        group_codes[:, j] = [codes[value] for value in values]
    return tuple(columns), group_codes


def find_group_indices(
    group_columns: Sequence[InputColumn], group_codes: Array, x: Columns
) -> Array:
    """Return the row of `group_codes` that the leading columns of each row of `x` match, or −1."""
    group_count = len(group_codes)
    # Mixed-radix ids of the groups, followed by those of the rows.
    ids = np.zeros(group_count + len(x[0]), np.intp)
    for j, column in enumerate(group_columns):
        if ids.max() >= 2**31:  # renumber, so that the mixed-radix id cannot overflow
            ids = np.unique(ids, return_inverse=True)[1]
        row_codes = np.asarray(x[j]).astype(np.intp)
        ids = ids * len(column.levels) + np.append(group_codes[:, j], row_codes)
    group_ids, row_ids = ids[:group_count], ids[group_count:]
    order = np.argsort(group_ids)
    indices = order[group_ids[order].searchsorted(row_ids).clip(max=group_count - 1)]
    return np.where(group_ids[indices] == row_ids, indices, -1)


def describe_group(group_columns: Sequence[InputColumn], x: Columns, row: int) -> str:
    """Return the group of one row of `x`, such as `region = North, shop = 3`."""
    return ", ".join(
        f"{column.name} = {column.levels[int(x[j][row])]}" for j, column in enumerate(group_columns)
    )


def iter_group_indices(codes: Array) -> Iterator[tuple[int, Array]]:
    """Yield each distinct code in ascending order, with the sorted indices at which it occurs."""
    if not len(codes):
        return
    order = np.argsort(codes, kind="stable")
    boundaries = np.flatnonzero(np.diff(codes[order])) + 1
    for row_indices in np.split(order, boundaries):
        yield int(codes[row_indices[0]]), row_indices
