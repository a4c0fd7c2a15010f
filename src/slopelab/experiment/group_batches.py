"""Forming batches of groups, and running a step on them; see `data/batch.py`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopelab.data.arrays import Array, is_datetime
from slopelab.data.batch import NonUniformBatchError, is_batched, take_members
from slopelab.data.dataset import Dataset, DatasetMetadata
from slopelab.data.progress import track_progress
from slopelab.data.rows import Rows
from slopelab.data.split import GroupPartition, TrainTestSplit
from slopelab.descent.initialization import compute_standardised_condition
from slopelab.descent.optimizers.batch import BatchGradientDescent
from slopelab.errors import SlopelabError
from slopelab.experiment.prepared_data import PreparedData, check_features_vary
from slopelab.experiment.settings import ExperimentSettings
from slopelab.features.design import FeatureSettings, build_feature_map, fit_design
from slopelab.features.feature_map import FeatureMap
from slopelab.models.losses.residual import SQUARED

# Within these limits a group's rows form one block, which is factorised by QR. Beyond them the
# arithmetic outweighs the overhead of the calls, which is all that a batch saves.
MAX_ROWS = 2048
MAX_FEATURES = 30
MAX_PREPARED_CELLS = 2**20
MAX_DESCENT_COEFFICIENTS = 3200  # of all members, so that a block of steps stays in the cache
MAX_DATED_MEMBERS = 256  # the model of one member's residuals takes about 100 kB


class GroupBatch[Value](NamedTuple):
    """The `value` of the groups with these `codes`. An integer code marks one unbatched group."""

    codes: Any
    value: Value

    @property
    def size(self) -> int:
        """The number of groups."""
        return np.size(self.codes)


def supports_batches(data: PreparedData, settings: ExperimentSettings) -> bool:
    """Return whether groups are fitted in batches: least squares by batch gradient descent."""
    descent, rows = settings.descent, data.split.train
    return (
        descent.loss == SQUARED
        and not descent.penalty.strength
        and type(descent.optimizer) is BatchGradientDescent
        and 0 < len(data.design.feature_map.feature_names) <= MAX_FEATURES
        and all(part.is_in_memory for part in data.split if part)
        and isinstance(rows.x, list | tuple | np.ndarray)
        and rows.cluster_codes is None
    )


def map_batches[Value, Output](
    step: Callable[[Value], Output], batches: Iterable[GroupBatch[Value]]
) -> Iterator[tuple[GroupBatch[Value], Output | None]]:
    """Yield each batch with its result of `step`, after dividing it until its members agree.

    An unbatched group is yielded with None, and is left to the caller. So is each member of a
    batch that raises `SlopelabError`, so that the error is attributed to its group.
    """
    for batch in batches:
        if not is_batched(batch.codes):
            yield batch, None
            continue
        try:
            output = step(batch.value)
        except (NonUniformBatchError, SlopelabError) as error:
            keys = error.keys if isinstance(error, NonUniformBatchError) else None
        else:
            yield batch, output
            continue
        parts = [] if keys is None else _partition_by_key(keys)
        if len(parts) < 2:
            parts = list(np.arange(batch.size)[:, None])
        yield from map_batches(step, (_take_part(batch, indices) for indices in parts))


def prepare_batches(
    data: PreparedData,
    partitions: Sequence[GroupPartition],
    metadata: DatasetMetadata,
    settings: FeatureSettings,
) -> list[GroupBatch[PreparedData]]:
    """Fit the designs of the groups that can share a batch.

    `partitions` has the training rows, and then any test rows. The members of a batch have the same
    numbers of rows, the same dates and the same terms.
    """

    def prepare_batch(value: tuple[FeatureMap, TrainTestSplit]) -> PreparedData:
        feature_map, split = value
        transformed_rows = data.response_transform.transform_rows(split.train, feature_map)
        design = fit_design(transformed_rows, settings, feature_map)
        check_features_vary(design)
        dataset = Dataset(metadata, *split)
        return PreparedData(dataset, split, data.response_transform, transformed_rows, design)

    row_batches = _iter_row_batches(data, partitions, settings)
    batches = []
    with track_progress("preparing", len(partitions[0].starts), "group") as advance:
        for batch, prepared_data in map_batches(prepare_batch, row_batches):
            if prepared_data:
                batches += _divide_by_condition(GroupBatch(batch.codes, prepared_data))
            advance(batch.size)
    return batches


def _iter_row_batches(
    data: PreparedData, partitions: Sequence[GroupPartition], settings: FeatureSettings
) -> Iterator[GroupBatch[tuple[FeatureMap, TrainTestSplit]]]:
    """Yield the rows of each batch in time order, with the members' feature map."""
    feature_map, formula = data.design.feature_map, data.dataset.metadata.formula
    has_fitted_terms = any(
        factor.reference is not None or factor.power != 1 or factor.spline
        for term in feature_map.terms
        for factor in term.factors
    )

    def fit_feature_map(code: int) -> FeatureMap | None:
        if not (has_fitted_terms or feature_map.date_encoding):
            return feature_map
        try:
            return build_feature_map(partitions[0].get_rows(code), settings, formula)
        except SlopelabError:  # it is raised again when the group is fitted alone
            return None

    def iter_parts(codes: Array) -> Iterable[tuple[FeatureMap | None, Any]]:
        """Return each feature map with its members' indices. Dates already fix the origin."""
        if not has_fitted_terms:
            return [(fit_feature_map(codes[0]), slice(None))]
        parts: dict[Any, tuple[FeatureMap, list[int]]] = {}
        for index, code in enumerate(codes.tolist()):
            if group_map := fit_feature_map(code):
                parts.setdefault(group_map.terms, (group_map, []))[1].append(index)
        return parts.values()

    for codes, row_indices in _iter_aligned_groups(partitions, len(feature_map.feature_names)):
        for group_map, members in iter_parts(codes):
            if group_map and group_map.feature_names and len(codes[members]) > 1:
                train, *test = (
                    _gather_rows(partition.rows, indices[members])
                    for partition, indices in zip(partitions, row_indices, strict=True)
                )
                split = TrainTestSplit(train, test[0] if test and len(test[0]) else None)
                yield GroupBatch(codes[members], (group_map, split))


def _iter_aligned_groups(
    partitions: Sequence[GroupPartition], feature_count: int
) -> Iterator[tuple[Array, list[Array]]]:
    """Yield the codes of groups with equal row counts and dates, and their row indices."""
    row_counts = np.column_stack([partition.row_counts for partition in partitions])
    for codes in _partition_by_key(row_counts):
        counts = row_counts[codes[0]]
        if len(codes) < 2 or counts[0] < 2 or counts.max() > MAX_ROWS:
            continue
        row_indices = [_get_row_indices(partition, codes) for partition in partitions]
        dates = [
            column[indices].view(np.int64)
            for partition, indices in zip(partitions, row_indices, strict=True)
            for column in partition.rows.x
            if is_datetime(column)
        ]
        max_size = MAX_PREPARED_CELLS // (counts.sum() * (feature_count + 2))
        for part in _partition_by_key(np.hstack(dates)) if dates else [np.arange(len(codes))]:
            if len(part) > 1:
                for members in _divide_evenly(part, max_size):
                    yield codes[members], [indices[members] for indices in row_indices]


def _get_row_indices(partition: GroupPartition, codes: Array) -> Array:
    """Return the row indices of the equally large groups `codes`, each in time order."""
    starts, dates = partition.starts[codes, None], partition.rows.dates
    indices = starts + np.arange(partition.row_counts[codes[0]])
    return indices if dates is None else starts + dates[indices].argsort(kind="stable")


def _gather_rows(rows: Rows, row_indices: Array) -> Rows:
    """Return a batch with a member for each row of the matrix `row_indices`."""
    return replace(rows, x=list(rows.x)).take(row_indices)


def _divide_by_condition(batch: GroupBatch[PreparedData]) -> list[GroupBatch[PreparedData]]:
    """Divide a large batch by condition number, since it descends as long as its slowest member."""
    design = batch.value.design
    max_size = MAX_DESCENT_COEFFICIENTS // (len(design.feature_map.feature_names) + 1)
    if design.feature_map.date_encoding:
        max_size = min(max_size, MAX_DATED_MEMBERS)
    if batch.size <= max_size:
        return [batch]
    order = np.argsort(compute_standardised_condition(design), kind="stable")
    return [take_members(batch, indices) for indices in _divide_evenly(order, max_size)]


def _divide_evenly(indices: Array, max_size: int) -> list[Array]:
    return np.array_split(indices, -(-len(indices) // max_size))


def _partition_by_key(keys: Array) -> list[Array]:
    """Return the indices of each distinct key, where `keys` has one key along its first axis."""
    key_bytes = np.ascontiguousarray(keys).reshape(len(keys), -1)
    inverse = np.unique(key_bytes.view(f"V{key_bytes[0].nbytes}")[:, 0], return_inverse=True)[1]
    order = np.argsort(inverse, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(inverse[order])) + 1)


def _take_part[Value](batch: GroupBatch[Value], indices: Array) -> GroupBatch[Value]:
    return take_members(batch, indices if len(indices) > 1 else int(indices[0]))
