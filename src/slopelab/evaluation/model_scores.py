"""The scores of several fitted models on the same new rows, computed block by block."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import iter_slices
from slopelab.data.progress import track_progress
from slopelab.data.rows import Rows
from slopelab.data.spool import Spool
from slopelab.diagnostics import Diagnostic
from slopelab.evaluation.candidates import CandidateModel
from slopelab.evaluation.drift import InputDrift
from slopelab.evaluation.error_breakdown import ErrorBreakdown
from slopelab.evaluation.paired_test import PairedTest
from slopelab.evaluation.training_summary import TrainingLoss

BLOCK_CELLS = 2**22  # large, since a grouped model has a fixed cost for each group in a block
MIN_BLOCK_ROWS = 2**11
# Of the losses whose formula is finite even for an impossible y.
TARGET_DOMAINS = {"logistic": (0, 1), "poisson": (0, np.inf)}

type ExclusionCause = tuple[str, str]  # the cause, and the column that it concerns


@dataclass(frozen=True)
class LabelledRows:
    """The same new rows, as each model parses them.

    Attributes
    ----------
    model_rows : list of Rows
        One for each model. A missing value is NaN, and an unseen level has the code `len(levels)`.
    column_names : dict of str to str
        The names of the "weights", "cluster" and "date" columns that are present.
    cluster_labels : sequence of str
        The label of each cluster code.
    """

    title: str
    model_rows: list[Rows]
    dates: Array | None
    column_names: dict[str, str]
    cluster_labels: Sequence[str]
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class ModelScores:
    """One model's weighted scores. `test` compares its `tested_loss_name` with the first's."""

    name: str
    loss_name: str
    loss: float
    cost: float
    mae: float
    coverage: float | None  # of the 95% prediction intervals; None for a probability
    training_loss: TrainingLoss | None
    drifts: list[InputDrift]
    test: PairedTest | None
    tested_loss_name: str

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return math.sqrt(2 * self.cost)

    @property
    def drifted_inputs(self) -> list[str]:
        """The distinct names of the inputs that have drifted."""
        return list(dict.fromkeys(drift.name for drift in self.drifts if drift.has_drifted))


@dataclass(frozen=True)
class Evaluation:
    """The scores of each model. `error_name` names the score in `by_date` and `by_group`."""

    title: str
    target_name: str
    row_count: int
    scores: list[ModelScores]
    error_name: str
    by_date: ErrorBreakdown | None
    by_group: ErrorBreakdown | None
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class ScoredRows:
    """The rows that every model can score. The arrays may be on disk.

    Attributes
    ----------
    is_scored : array of bool
        A mask over all the rows. The other arrays have only the scored rows.
    losses, absolute_errors : list of arrays
        Each model's losses, and its errors in y's units. A loss that is the first model's has that
        model's scale.
    means : ndarray of shape (n_models, 4)
        Each model's own loss, cost, MAE and coverage.
    unlabelled_count : int
        The number of rows without a target, a weight or a cluster.
    exclusions : list of Counter
        For each model, the number of labelled rows that it cannot score, by cause.
    """

    is_scored: Array
    weights: Array
    losses: list[Array]
    absolute_errors: list[Array]
    means: Array
    unlabelled_count: int
    exclusions: list[Counter[ExclusionCause]]


def score_rows(candidates: Sequence[CandidateModel], model_rows: Sequence[Rows]) -> ScoredRows:
    """Predict and score `model_rows`, in one pass whose memory does not grow with their number."""
    spool = Spool()
    sums = np.zeros((len(candidates), 5))
    exclusions: list[Counter[ExclusionCause]] = [Counter() for _ in candidates]
    total_weight, unlabelled_count = 0.0, 0
    row_count = len(model_rows[0])
    width = sum(len(rows.input_names) + 8 for rows in model_rows)
    with track_progress("scoring", row_count, "row") as advance_progress:
        for block_slice in iter_slices(row_count, max(BLOCK_CELLS // width, MIN_BLOCK_ROWS)):
            blocks = [rows.load_rows(block_slice) for rows in model_rows]
            advance_progress(len(blocks[0]))
            weights = np.ones(len(blocks[0])) if blocks[0].weights is None else blocks[0].weights
            columns = blocks[0].y, *blocks[0].role_columns.values()
            is_labelled = (weights > 0) & np.isfinite(columns).all(axis=0)
            unlabelled_count += int(np.count_nonzero(~is_labelled))
            results = [
                _predict_block(candidate, block, is_labelled, counter)
                for candidate, block, counter in zip(candidates, blocks, exclusions, strict=True)
            ]
            is_scored = np.all([~np.isnan(result[0]) for result in results], axis=0)
            weights, first_x = weights[is_scored], blocks[0].take(is_scored).x
            total_weight += float(weights.sum())
            spool.append("is_scored", is_scored)
            spool.append("weights", weights)
            for index, (block, result) in enumerate(zip(blocks, results, strict=True)):
                y, (predictions, lower, upper, losses) = block.y[is_scored], result[:, is_scored]
                errors = np.abs(predictions - y)
                costs = errors**2 / 2
                has_interval = np.isfinite(lower) & np.isfinite(upper)
                is_covered = has_interval & (lower <= y) & (y <= upper)
                sums[index] += np.array([losses, costs, errors, is_covered, has_interval]) @ weights
                if index and len(y) and candidates[0].has_same_loss(candidates[index]):
                    losses = candidates[0].model.compute_losses(first_x, y, predictions)
                spool.append(("losses", index), losses.copy())
                spool.append(("errors", index), errors)
    with np.errstate(invalid="ignore"):  # NaN if no row is scored or has an interval
        means = np.column_stack([sums[:, :3] / total_weight, sums[:, 3] / sums[:, 4]])
    indices = range(len(candidates))
    return ScoredRows(
        spool.pop_column("is_scored"),
        spool.pop_column("weights"),
        [spool.pop_column(("losses", index)) for index in indices],
        [spool.pop_column(("errors", index)) for index in indices],
        means,
        unlabelled_count,
        exclusions,
    )


@np.errstate(all="ignore")
def _predict_block(
    candidate: CandidateModel, block: Rows, is_labelled: Array, exclusions: Counter[ExclusionCause]
) -> Array:
    """Return the predictions, their bounds and the losses, with shape (4, n_rows).

    They are NaN for the rows that the model cannot score, which are added to `exclusions`.
    """
    model, is_valid = candidate.model, is_labelled.copy()

    def exclude_rows(mask: Array, cause: str, column_name: str = "") -> None:
        if count := int(np.count_nonzero(mask & is_valid)):
            exclusions[cause, column_name] += count
            is_valid[mask] = False

    for model_input, column in zip(model.inputs, block.x, strict=True):
        exclude_rows(~np.isfinite(column), "missing_input", model_input.name)
        if model_input.levels:
            exclude_rows(column == len(model_input.levels), "unseen_level", model_input.name)
    exclude_rows(candidate.find_undefined_rows(block.x), "undefined_term")
    if is_valid.any():
        is_inestimable = is_valid.copy()
        is_inestimable[is_valid] = model.find_inestimable_rows(block.take(is_valid).x)
        exclude_rows(is_inestimable, "no_forecast" if candidate.is_forecaster else "inestimable")
    results = np.full((4, len(block)), np.nan)
    if is_valid.any():
        rows = block.take(is_valid)
        bands = model.predict_with_interval(rows.x)
        results[:, is_valid] = *bands, model.compute_losses(rows.x, rows.y, bands[0])
    exclude_rows(~np.isfinite((results[0] - block.y) ** 2), "inestimable")
    low, high = TARGET_DOMAINS.get(model.scoring_loss.name, (-np.inf, np.inf))
    is_undefined = ~np.isfinite(results[3]) | (block.y < low) | (block.y > high)
    exclude_rows(is_undefined, "undefined_loss", model.target_name)
    results[:, ~is_valid] = np.nan
    return results
