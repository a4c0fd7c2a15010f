"""The evaluation of saved models on new rows: scores, verdicts, drift and error breakdowns."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array, format_value
from slopelab.data.blocks import iter_block_slices, iter_column_blocks, map_blocks
from slopelab.data.rows import Rows
from slopelab.data.spool import Spool
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.candidates import CandidateModel
from slopelab.evaluation.drift import InputDrift, measure_drift
from slopelab.evaluation.error_breakdown import break_down_by_date, break_down_by_group
from slopelab.evaluation.model_scores import (
    Evaluation,
    LabelledRows,
    ModelScores,
    ScoredRows,
    score_rows,
)
from slopelab.evaluation.paired_test import compute_paired_test
from slopelab.forecasting.forecaster import Forecaster, convert_years_to_dates

# A series' forecast errors share an origin, so each is a cluster, if there are enough to test.
MIN_CLUSTERED_SERIES = 10


class RowGroups(NamedTuple):
    """The name of a grouping, the code of each scored row, and the label of a code."""

    column_name: str
    codes: Array
    format_label: Callable[[int], str]


class NoScoredRowsError(SlopelabError):
    """No row can be scored by every model. `diagnostics` gives the causes."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__("No row can be scored by every model.")
        self.diagnostics = diagnostics


def evaluate_models(candidates: Sequence[CandidateModel], rows: LabelledRows) -> Evaluation:
    """Score each model on the rows that all can predict, and test the later ones against the first.

    A test compares the two models' loss if they share it, and otherwise their cost.
    """
    first, first_rows = candidates[0], rows.model_rows[0]
    has_one_loss = all(map(first.has_same_loss, candidates))
    scored = score_rows(candidates, rows.model_rows)
    diagnostics = [*rows.diagnostics, *_diagnose_exclusions(candidates, rows, scored)]
    if not len(scored.weights):
        raise NoScoredRowsError(diagnostics)

    date_name, dates = _select_dates(candidates, rows, scored)
    groups = _select_groups(candidates, rows, scored)
    is_classification = has_one_loss and first.is_classifier
    errors = scored.losses if is_classification else scored.absolute_errors
    by_date = (
        None if dates is None else break_down_by_date(date_name, dates, errors, scored.weights)
    )
    by_group = break_down_by_group(*groups, errors, scored.weights) if groups else None
    clusters = None
    if first_rows.cluster_codes is not None:
        clusters = _select_scored(first_rows.cluster_codes, scored)
    elif groups and by_group and len(by_group.keys) >= MIN_CLUSTERED_SERIES:
        clusters = groups.codes if any(item.is_forecaster for item in candidates) else None

    scores = []
    for index, (candidate, own_rows) in enumerate(zip(candidates, rows.model_rows, strict=True)):
        loss, cost, mae, coverage = scored.means[index].tolist()
        test, has_same_loss = None, first.has_same_loss(candidate)
        if index:
            losses = [
                scored.losses[j]
                if has_same_loss
                else map_blocks(_compute_costs, scored.absolute_errors[j])
                for j in (0, index)
            ]
            test = compute_paired_test(
                *losses, weights=scored.weights, dates=dates, clusters=clusters
            )
        scores.append(
            ModelScores(
                name=candidate.name,
                loss_name=candidate.loss_name,
                loss=loss,
                cost=cost,
                mae=mae,
                coverage=None if math.isnan(coverage) or candidate.is_classifier else coverage,
                training_loss=candidate.summary.loss,
                drifts=_measure_drifts(candidate, own_rows, scored),
                test=test,
                tested_loss_name=first.loss_name if has_same_loss else "cost",
            )
        )
    if not has_one_loss:
        diagnostics.append(Diagnostic("losses_differ"))
    diagnostics += _diagnose_training_overlap(candidates, rows, scored) + _diagnose_drift(scores)
    return Evaluation(
        title=rows.title,
        target_name=first_rows.target_name,
        row_count=len(scored.weights),
        scores=scores,
        error_name=first.loss_name if is_classification else "MAE",
        by_date=by_date,
        by_group=by_group,
        diagnostics=diagnostics,
    )


def _compute_costs(errors: Array) -> Array:
    return errors**2 / 2


def _measure_drifts(candidate: CandidateModel, rows: Rows, scored: ScoredRows) -> list[InputDrift]:
    """Use the scored rows of a number, and all rows of a category, so that unseen levels count."""
    return [
        measure_drift(
            name, histogram, _select_scored(column, scored) if histogram.edges else column
        )
        for name, histogram, column in zip(
            rows.input_names, candidate.summary.histograms, rows.x, strict=False
        )
        if histogram
    ]


def _select_scored(column: Array, scored: ScoredRows) -> Array:
    spool = Spool()
    for rows in iter_block_slices(len(column), 1):
        spool.append(0, np.asarray(column[rows])[np.asarray(scored.is_scored[rows])])
    return spool.pop_column(0)


def _select_dates(
    candidates: Sequence[CandidateModel], rows: LabelledRows, scored: ScoredRows
) -> tuple[str, Array | None]:
    """Return the name of the time column, and its dates. A forecaster's may hold years."""
    for candidate, own_rows in zip(candidates, rows.model_rows, strict=True):
        if isinstance(model := candidate.model, Forecaster) and own_rows.dates is None:
            years = _select_scored(own_rows.x[model.time_index], scored)
            return model.input_names[model.time_index], map_blocks(convert_years_to_dates, years)
    if rows.dates is None:
        return "", None
    return rows.column_names["date"], _select_scored(rows.dates, scored)


def _select_groups(
    candidates: Sequence[CandidateModel], rows: LabelledRows, scored: ScoredRows
) -> RowGroups | None:
    """Return the groups of the first grouped model, or else the clusters."""
    for candidate, own_rows in zip(candidates, rows.model_rows, strict=True):
        if count := candidate.group_column_count:
            name, columns = " / ".join(own_rows.input_names[:count]), list(own_rows.x[:count])
            levels = [model_input.levels for model_input in candidate.model.inputs[:count]]
            break
    else:
        if (clusters := rows.model_rows[0].cluster_codes) is None:
            return None
        name, columns, levels = rows.column_names["cluster"], [clusters], [(*rows.cluster_labels,)]
    columns = [_select_scored(column, scored) for column in columns]
    shape = tuple(map(len, levels))

    def format_label(code: int) -> str:
        level_codes = np.unravel_index(code, shape)
        return " / ".join(labels[j] for labels, j in zip(levels, level_codes, strict=True))

    def combine_codes(*blocks: Array) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(np.array(blocks, np.intp)), shape))

    return RowGroups(name, map_blocks(combine_codes, *columns), format_label)


def _diagnose_exclusions(
    candidates: Sequence[CandidateModel], rows: LabelledRows, scored: ScoredRows
) -> list[Diagnostic]:
    diagnostics = []
    if scored.unlabelled_count:
        role_names = [name for role, name in rows.column_names.items() if role != "date"]
        columns = [rows.model_rows[0].target_name, *role_names]
        diagnostics.append(
            make_diagnostic("unlabelled_rows", row_count=scored.unlabelled_count, columns=columns)
        )
    model_names = defaultdict(list)
    for candidate, exclusions in zip(candidates, scored.exclusions, strict=True):
        for (cause, column), count in exclusions.items():
            model_names[cause, column, count].append(candidate.name)
    return diagnostics + [
        make_diagnostic(
            "unpredictable_rows", models=names, row_count=count, cause=cause, column=column
        )
        for (cause, column, count), names in model_names.items()
    ]


def _diagnose_training_overlap(
    candidates: Sequence[CandidateModel], rows: LabelledRows, scored: ScoredRows
) -> list[Diagnostic]:
    """Report the scored rows that are dated within a model's training period."""
    diagnostics = []
    for candidate, own_rows in zip(candidates, rows.model_rows, strict=True):
        if own_rows.dates is None or not candidate.regressions:
            continue
        last_date = min(model.last_date for model in candidate.regressions if model.last_date)
        blocks = iter_column_blocks(_select_scored(own_rows.dates, scored))
        if count := sum(np.count_nonzero(block <= last_date) for block in blocks):
            diagnostics.append(
                make_diagnostic(
                    "rows_in_training_period",
                    model=candidate.name,
                    row_count=count,
                    last_date=format_value(last_date),
                )
            )
    return diagnostics


def _diagnose_drift(scores: list[ModelScores]) -> list[Diagnostic]:
    model_names = defaultdict(list)
    for model_scores in scores:
        if columns := model_scores.drifted_inputs:
            model_names[tuple(columns)].append(model_scores.name)
    return [
        make_diagnostic("inputs_drifted", models=names, columns=columns)
        for columns, names in model_names.items()
    ]
