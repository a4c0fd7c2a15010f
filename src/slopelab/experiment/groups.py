"""The steps after training for groups: a model and metrics for each, and pooled metrics.

A step runs on whole batches. The groups that it leaves unbatched follow one at a time, in worker
processes if they are slow.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

from slopelab.data.batch import is_batched, require_unbatched, unstack_members
from slopelab.data.lazy_mapping import LazyMapping
from slopelab.data.progress import track_progress
from slopelab.data.split import TrainTestSplit
from slopelab.diagnostics import Diagnostic
from slopelab.evaluation.metrics import Metrics, add_forecast_metrics
from slopelab.evaluation.pooling import pool_metrics
from slopelab.experiment.forecasts import compute_forecast
from slopelab.experiment.group_batches import GroupBatch, map_batches
from slopelab.experiment.group_training import (
    GroupFit,
    TrainedGroups,
    get_group_split,
)
from slopelab.experiment.model_building import build_linear_model
from slopelab.experiment.prepared_data import ResultCache, diagnose_data
from slopelab.experiment.runs import Run, build_run, compute_regression_metrics
from slopelab.experiment.training import TrainedRun, build_training_record
from slopelab.experiment.validation import cross_validate
from slopelab.experiment.workers import map_in_workers
from slopelab.models.grouped_model import GroupedModel, encode_group_keys
from slopelab.models.linear_model import LinearModel
from slopelab.settings.components import TARGET_KEY

MAX_DIAGNOSED_GROUPS = 100  # with more groups, the data checks are skipped


@dataclass(frozen=True)
class GroupedRun(Run):
    """The evaluated form of `TrainedGroups`, with metrics pooled over the groups.

    Code that visits every group should read `models` and `metrics.groups`, which are in the same
    order, since the first access to a member of `runs` may repeat its descent.
    """

    runs: Mapping[str, Run]
    models: dict[str, LinearModel]
    failures: dict[str, Diagnostic]
    slowest_label: str

    def get_split(self, code: int) -> TrainTestSplit:
        """Return the rows of the group with this index in the metadata's `group_labels`."""
        return get_group_split(self.prepared_data, code)

    @property
    def slowest_group(self) -> tuple[str, Run]:
        """The label and the run of the group whose trace represents the whole."""
        return self.slowest_label, self.runs[self.slowest_label]


def add_group_models(groups: TrainedGroups) -> TrainedGroups:
    """Return `groups` with a model in each of its batches."""
    if all(batch.value.model for batch in groups.batches):
        return groups
    results = _map_groups(groups, "modelling", _build_model, map(_drop_cache, groups.batches))
    batches = (GroupBatch(codes, GroupFit(fit.run, model)) for (codes, fit), model in results)
    return replace(groups, batches=list(map(_drop_cache, batches)))


def build_grouped_model(groups: TrainedGroups) -> GroupedModel | None:
    """Build every group's model. Return None if every group diverged."""
    batches = add_group_models(groups).batches
    return _combine_models(
        groups, _unstack_by_code((codes, fit.model) for codes, fit in batches if fit.model)
    )


def evaluate_groups(groups: TrainedGroups, predictor: GroupedModel | None) -> GroupedRun:
    """Evaluate each group and pool the metrics. Without `predictor`, build the models as well."""
    data, settings = groups.prepared_data, groups.settings.forecast
    results = _score_groups(groups)
    models = dict(zip(groups.runs, (model for model, _ in results), strict=True))
    group_metrics = [
        replace(metrics, group=label)
        for label, (_, metrics) in zip(groups.runs, results, strict=True)
    ]
    loss = groups.settings.descent.loss
    forecast = compute_forecast(data, settings, loss) if settings.horizon else None
    if group_metrics:
        metrics = pool_metrics(data.dataset.metadata, group_metrics, groups.failures)
        metrics = add_forecast_metrics(metrics, forecast, settings)
    else:  # every group diverged
        metrics = compute_regression_metrics(groups, None, ())
    metrics_by_label = dict(zip(groups.runs, group_metrics, strict=True))
    return GroupedRun(
        **groups.get_training_fields(),
        training_record=build_training_record(groups),
        predictor=predictor or _combine_models(groups, list(models.values())),
        metrics=metrics,
        forecast=forecast,
        runs=LazyMapping(metrics_by_label, partial(_build_group_run, groups.runs, models)),
        models=models,
        failures=groups.failures,
        slowest_label=groups.slowest_label,
    )


def _score_groups(groups: TrainedGroups) -> list[tuple[LinearModel, Metrics]]:
    """Return the model and the metrics of each fitted group."""
    # Each step may divide a batch, so those that run on the largest batches come first.
    validated = (batch for batch, _ in map_batches(_validate, map(_drop_cache, groups.batches)))
    modelled = (
        GroupBatch(codes, GroupFit(fit.run, model or fit.model))
        for (codes, fit), model in map_batches(_build_model, validated)
    )
    score = partial(_score, checks_data=len(groups.runs) <= MAX_DIAGNOSED_GROUPS)
    outputs = _map_groups(groups, "scoring", score, modelled)
    return _unstack_by_code((batch.codes, output) for batch, output in outputs)


def _drop_cache(batch: GroupBatch[GroupFit]) -> GroupBatch[GroupFit]:
    """Give a batch a new cache. A full one holds 10 kB for each dated member."""
    codes, (run, model) = batch
    if not is_batched(codes):
        return batch
    data = replace(run.prepared_data, cache=ResultCache())
    return GroupBatch(codes, GroupFit(replace(run, prepared_data=data), model))


def _validate(fit: GroupFit) -> object:
    return cross_validate(fit.run.prepared_data, fit.run.descent_settings)


def _build_model(fit: GroupFit) -> LinearModel:
    model = fit.model or build_linear_model(fit.run)
    assert model
    return model


def _score(fit: GroupFit, *, checks_data: bool) -> tuple[LinearModel, Metrics]:
    run = fit.run
    diagnostics: tuple[Diagnostic, ...] = ()
    if checks_data:
        require_unbatched(run.scaled_theta, 1)
        diagnostics = diagnose_data(run.prepared_data, run.descent_settings.loss)
    model = _build_model(fit)
    return model, compute_regression_metrics(run, model, diagnostics)


def _map_groups[Output](
    groups: TrainedGroups,
    description: str,
    step: Callable[[GroupFit], Output],
    batches: Iterable[GroupBatch[GroupFit]],
) -> Iterator[tuple[GroupBatch[GroupFit], Output]]:
    """Apply `step` to `batches` with a progress bar. Yield each part with its output."""
    setting_keys = build_training_record(groups).flatten_settings()
    has_plugins = any(key.endswith(TARGET_KEY) for key in setting_keys)
    is_portable = groups.prepared_data.split.train.is_in_memory and not has_plugins
    unbatched = []
    with track_progress(description, len(groups.runs), "group") as advance:
        for batch, output in map_batches(step, batches):
            if output is None:
                unbatched.append(batch)
                advance(0)  # shows the bar while batches are being divided
            else:
                yield batch, output
                advance(batch.size)
        fits = [batch.value for batch in unbatched]
        outputs = map_in_workers(step, fits, is_portable=is_portable) if fits else ()
        for result in zip(unbatched, outputs, strict=True):
            yield result
            advance(1)


def _unstack_by_code[Value](batches: Iterable[tuple[Any, Value]]) -> list[Value]:
    """Return the value of each member of `batches`, in the order of the groups' codes."""
    values: dict[int, Value] = {}
    for codes, value in batches:
        if is_batched(codes):
            values.update(zip(codes.tolist(), unstack_members(value, len(codes)), strict=True))
        else:
            values[codes] = value
    return [values[code] for code in sorted(values)]


def _build_group_run(
    runs: Mapping[str, TrainedRun], models: Mapping[str, LinearModel], metrics: Metrics
) -> Run:
    assert metrics.group is not None
    return build_run(runs[metrics.group], models[metrics.group], metrics)


def _combine_models(groups: TrainedGroups, models: Sequence[LinearModel]) -> GroupedModel | None:
    """Index `models`, which are in the order of `groups.runs`, by their groups' key values."""
    if not models:
        return None
    metadata = groups.prepared_data.dataset.metadata
    is_fitted = [label in groups.runs for label in metadata.group_labels]
    keys = {name: list(compress(values, is_fitted)) for name, values in metadata.group_keys.items()}
    return GroupedModel(*encode_group_keys(keys, len(models)), tuple(models))
