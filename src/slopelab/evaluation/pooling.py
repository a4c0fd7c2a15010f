"""Pooling of the groups' metrics into metrics for the whole dataset."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from slopelab.data.dataset import DatasetMetadata
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.evaluation.cross_validation import ValidationResult
from slopelab.evaluation.metrics import Metrics, RowCounts, Scores

STATUSES_BY_SEVERITY = "diverged", "max_iterations", "stopped_early", "converged"


def pool_metrics(
    metadata: DatasetMetadata, groups: list[Metrics], failures: Mapping[str, Diagnostic]
) -> Metrics:
    """Compute the metrics over all rows, each predicted by its own group's model."""
    baselines, test_weights = [], []
    for group in groups:
        if group.test and group.baseline:
            baselines.append(group.baseline)
            test_weights.append(group.test.total_weight)
    failure_diagnostics = [
        make_diagnostic(
            "group_not_fitted", column=metadata.role_columns["by"], group=label, cause=cause
        )
        for label, cause in failures.items()
    ]
    row_counts = RowCounts(
        sum(group.row_counts.train for group in groups),
        sum(group.row_counts.test for group in groups),
        sum(rows.count for rows in metadata.dropped),
    )
    metrics = Metrics(
        metadata.name,
        min((group.status for group in groups), key=STATUSES_BY_SEVERITY.index),
        max(group.iterations for group in groups),
        row_counts,
        distance=max(group.distance or 0.0 for group in groups),
        baseline=_average_fields(baselines, test_weights, "test_cost", "test_loss"),
        diagnostics=(*metadata.collect_diagnostics(), *failure_diagnostics),
        groups=groups,
    )
    return metrics.with_scores(
        _pool_scores([group.train for group in groups if group.train]),
        _pool_scores([group.test for group in groups if group.test]),
        _pool_validations([group.validation for group in groups if group.validation]),
    )


def _pool_scores(group_scores: list[Scores]) -> Scores | None:
    if not group_scores:
        return None
    weights = [scores.total_weight for scores in group_scores]
    rmse = math.sqrt(np.average([scores.rmse**2 for scores in group_scores], weights=weights))
    pooled = _average_fields(group_scores, weights, "mae", "loss", "auc")
    return replace(pooled, rmse=rmse, r2=None, total_weight=sum(weights))


def _pool_validations(results: list[ValidationResult]) -> ValidationResult | None:
    if not results:
        return None
    weights = [result.total_weight for result in results]
    names = "cost", "mean_cost", "last_value_cost", "one_step_cost", "loss"
    pooled = _average_fields(results, weights, *names)
    if loss_baselines := pooled.loss_baselines:
        group_losses = [list(result.baselines.values()) for result in results]
        mean_losses = np.average(group_losses, axis=0, weights=weights).tolist()
        scales = [
            result.loss_baselines.scale
            for result in results
            if result.loss_baselines and result.loss_baselines.scale
        ]
        loss_baselines = replace(
            loss_baselines,
            baselines=dict(zip(loss_baselines.baselines, mean_losses, strict=True)),
            scale=float(np.average(scales, weights=weights)) if scales else None,
        )
    return replace(
        pooled,
        fold_costs=_pool_folds([result.fold_costs for result in results], weights),
        fold_losses=_pool_folds([result.fold_losses for result in results], weights),
        horizon=max(result.horizon or 0 for result in results) or None,
        loss_baselines=loss_baselines,
        total_weight=sum(weights),
    )


def _pool_folds(group_scores: list[tuple[float, ...]], weights: list[float]) -> tuple[float, ...]:
    """Average the groups' scores fold by fold. A group with fewer folds repeats its last score."""
    fold_count = max(map(len, group_scores))
    padded = [scores + scores[-1:] * (fold_count - len(scores)) for scores in group_scores]
    return tuple(np.average(padded, axis=0, weights=weights).tolist())


def _average_fields(records: Sequence[Any], weights: list[float], *names: str) -> Any:
    """Return the first record, with the weighted mean over `records` in each named field.

    A field that is None in any record becomes None. With no records, the result is None.
    """
    if not records:
        return None
    means = {}
    for name in names:
        values = [getattr(record, name) for record in records]
        means[name] = None if None in values else float(np.average(values, weights=weights))
    return replace(records[0], **means)
