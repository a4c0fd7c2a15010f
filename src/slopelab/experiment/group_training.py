"""The training step for groups: an independent descent for each, in batches where possible."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slopelab.data.batch import is_batched
from slopelab.data.dataset import Dataset, DatasetMetadata
from slopelab.data.lazy_mapping import LazyMapping
from slopelab.data.progress import track_progress
from slopelab.data.split import GroupPartition, TrainTestSplit
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.diagnostics import diagnose_divergence
from slopelab.evaluation.pooling import STATUSES_BY_SEVERITY
from slopelab.experiment.group_batches import (
    GroupBatch,
    map_batches,
    prepare_batches,
    supports_batches,
)
from slopelab.experiment.prepared_data import PreparedData, check_features_vary, prepare_split
from slopelab.experiment.settings import ExperimentSettings
from slopelab.experiment.training import TrainedRun, train_single_run
from slopelab.models.linear_model import LinearModel


class GroupFit(NamedTuple):
    """The run of one group or of a batch, with its model once that is built."""

    run: TrainedRun
    model: LinearModel | None = None


@dataclass(frozen=True)
class TrainedGroups(TrainedRun):
    """The descents of all groups.

    `prepared_data` is the whole dataset's. The design, objective and trace are those of the
    slowest group: the one with the worst status and then the most iterations.

    Attributes
    ----------
    runs : mapping of str to TrainedRun
        The run of each fitted group, by label. A batch records no history, so the first access
        to one of its members repeats that descent alone.
    failures : dict of str to Diagnostic
        The cause for each group that diverged or could not be trained.
    batches : list of GroupBatch
        The fitted groups, in any order.
    """

    runs: Mapping[str, TrainedRun]
    failures: dict[str, Diagnostic]
    batches: list[GroupBatch[GroupFit]]
    slowest_label: str


class GroupTrainer:
    """Prepares and trains the groups of one dataset. Prepared groups are kept in its cache."""

    def __init__(
        self, data: PreparedData, settings: ExperimentSettings, max_recorded_steps: int
    ) -> None:
        self._data, self._settings = data, settings
        self._max_recorded_steps = max_recorded_steps
        self._runs: dict[int, TrainedRun] = {}

    def prepare_batches(self) -> list[GroupBatch[PreparedData]]:
        """Return the batches, which need not include every group."""
        data = self._data
        if not supports_batches(data, self._settings):
            return []
        return data.cache.get_or_compute(
            "group batches",
            lambda: prepare_batches(
                data, partition_groups(data), _get_group_metadata(data), self._settings.features
            ),
        )

    def train_prepared(self, data: PreparedData) -> TrainedRun:
        """Run the descent of a prepared group or batch."""
        return train_single_run(data, self._settings, None, self._max_recorded_steps)

    def train_group(self, code: int) -> TrainedRun:
        """Return the run of the group `code` alone, with its full history."""
        if code not in self._runs:
            data = _prepare_group(self._data, self._settings, code)
            self._runs[code] = self.train_prepared(data)
        return self._runs[code]


def train_groups(
    data: PreparedData, settings: ExperimentSettings, max_recorded_steps: int
) -> TrainedGroups:
    """Train each group. A group that fails is recorded in `failures`, unless all of them do."""
    labels = data.dataset.metadata.group_labels
    trainer = GroupTrainer(data, settings, max_recorded_steps)
    row_counts = partition_groups(data)[0].row_counts
    runs: list[GroupBatch[TrainedRun]] = []
    failures = {}
    is_fitted = np.zeros(len(labels), bool)
    prepared_batches = trainer.prepare_batches()
    with track_progress("fitting", len(labels), "group") as advance:
        for batch, run in map_batches(trainer.train_prepared, prepared_batches):
            if run and run.trace.status != "diverged":  # the diagnostic needs the history
                runs.append(GroupBatch(batch.codes, run))
                is_fitted[batch.codes] = True
                advance(batch.size)
        for code in np.flatnonzero(~is_fitted).tolist():
            if row_counts[code] < 2:
                failures[labels[code]] = Diagnostic("too_few_rows")
            else:
                try:
                    runs.append(GroupBatch(code, trainer.train_group(code)))
                except SlopelabError as error:
                    failures[labels[code]] = make_diagnostic("error", message=str(error))
            advance(1)
    if not runs:
        raise _make_no_groups_error(data.dataset.metadata, failures)

    fitted_runs = []
    for batch_run in runs:
        codes, run = batch_run
        if run.trace.status == "diverged":
            failures[labels[codes]] = diagnose_divergence(run.trace, settings.to_training_config())
        else:
            fitted_runs.append(batch_run)
            is_fitted[codes] = True
    *_, slowest_code = min(map(_rank_slowest_member, fitted_runs or runs))
    slowest = replace(trainer.train_group(slowest_code), prepared_data=data)
    codes_by_label = {labels[code]: code for code in np.flatnonzero(is_fitted).tolist()}
    return TrainedGroups(
        **slowest.get_training_fields(),
        runs=LazyMapping(codes_by_label, trainer.train_group),
        failures=failures,
        batches=[GroupBatch(codes, GroupFit(run)) for codes, run in fitted_runs],
        slowest_label=labels[slowest_code],
    )


def partition_groups(data: PreparedData) -> list[GroupPartition]:
    """Partition the dataset's training rows, and then any test rows. The result is cached."""
    group_count = len(data.dataset.metadata.group_labels)
    return data.cache.get_or_compute(
        "group partitions",
        lambda: [GroupPartition.from_rows(rows, group_count) for rows in data.split if rows],
    )


def get_group_split(data: PreparedData, code: int) -> TrainTestSplit:
    """Return the training and test rows of the group `code` of the whole dataset `data`."""
    train, *test = (partition.get_rows(code) for partition in partition_groups(data))
    return TrainTestSplit(train, test[0] if test and len(test[0]) else None)


def _prepare_group(data: PreparedData, settings: ExperimentSettings, code: int) -> PreparedData:
    """Prepare the group `code` alone. The result is cached."""

    def prepare() -> PreparedData:
        split = get_group_split(data, code)
        dataset = Dataset(_get_group_metadata(data), *split)
        group_data = prepare_split(dataset, split, settings.features)
        check_features_vary(group_data.design)
        return group_data

    return data.cache.get_or_compute(("group", code), prepare)


def _get_group_metadata(data: PreparedData) -> DatasetMetadata:
    metadata = data.dataset.metadata
    return data.cache.get_or_compute(
        "group metadata",
        lambda: replace(metadata, dropped=(), diagnostics=(), group_labels=(), group_keys={}),
    )


def _rank_slowest_member(batch: GroupBatch[TrainedRun]) -> tuple[int, int, int]:
    """Return the sort key of the batch's slowest group, which ends with that group's code."""
    trace, code, iterations = batch.value.trace, batch.codes, batch.value.trace.iterations
    if is_batched(code):
        iterations = int(np.max(trace.iterations))
        code = int(code[trace.iterations == iterations].min())
    return STATUSES_BY_SEVERITY.index(trace.status), -iterations, code


def _make_no_groups_error(
    metadata: DatasetMetadata, failures: Mapping[str, Diagnostic]
) -> SlopelabError:
    """Return the error that names the first group's cause, and any rows that were dropped."""
    label, cause = next(iter(failures.items()))
    reason = cause.parameters.get("message", "It has fewer than two training rows.")
    sentences = [f"No group can be fitted. {label}: {reason}"]
    for rows in metadata.dropped:
        cause_name = rows.cause.parameters.get("text", rows.cause.code.replace("_", " "))
        sentences.append(f"Dropped {rows.count:,} row(s) of {rows.file} ({cause_name}).")
    return SlopelabError(" ".join(sentences))
