"""The scores and verdicts of `slopelab evaluate` as text."""

import math

from slopelab.evaluation.model_scores import Evaluation, ModelScores
from slopelab.reporting.text.numbers import format_number
from slopelab.reporting.text.phrases import format_count

SIGNIFICANT_DIGITS = 4
VERDICT_PHRASES = {"better": "is better than", "worse": "is worse than", "tie": "ties with"}


def format_evaluation_title(evaluation: Evaluation) -> str:
    """Return the target, the number of scored rows and their source."""
    rows = format_count(evaluation.row_count, "row")
    return f"{evaluation.target_name} on {rows} of {evaluation.title}"


def format_score_table(evaluation: Evaluation) -> list[list[str]]:
    """Return a header and one row for each model."""
    loss_names = {scores.loss_name for scores in evaluation.scores}
    has_one_loss = len(loss_names) == 1
    loss_label = loss_names.pop() if has_one_loss else "loss"
    table = [["model", "verdict", loss_label, "at training", "RMSE", "MAE", "95% coverage"]]
    for scores in evaluation.scores:
        loss = _format_score(scores.loss)
        training = scores.training_loss
        table.append(
            [
                scores.name,
                scores.test.verdict if scores.test else "-",
                loss if has_one_loss else f"{loss} ({scores.loss_name})",
                f"{_format_score(training.value)} ({training.source})" if training else "-",
                _format_score(scores.rmse),
                _format_score(scores.mae),
                "-" if scores.coverage is None else f"{scores.coverage:.1%}",
            ]
        )
    omitted_indices = {1} if len(evaluation.scores) == 1 else set()
    if loss_label == "MAE":
        omitted_indices.add(5)
    return [[cell for j, cell in enumerate(row) if j not in omitted_indices] for row in table]


def describe_results(evaluation: Evaluation) -> list[str]:
    """Return each later model's verdict or, for a single model, its loss."""
    first, *others = evaluation.scores
    if others:
        return [_describe_verdict(evaluation, scores) for scores in others]
    message = f"The {first.loss_name} is {_format_score(first.loss)}"
    if training := first.training_loss:
        message += f", against {_format_score(training.value)} at training ({training.source})"
    return [f"{message}."]


def _describe_verdict(evaluation: Evaluation, scores: ModelScores) -> str:
    test = scores.test
    assert test
    subject = f"{scores.name} {VERDICT_PHRASES[test.verdict]} {evaluation.scores[0].name}"
    if test.is_negligible:
        return f"{subject}: the {scores.tested_loss_name} is the same."
    direction = "lower" if test.difference < 0 else "higher"
    margin = f"±{format_number(test.margin, 3)} at 95%"
    return (
        f"{subject}: its {scores.tested_loss_name} is {direction} by "
        f"{format_number(abs(test.difference), 3)} "
        f"({'too few independent rows to test' if math.isinf(test.margin) else margin})."
    )


def _format_score(value: float) -> str:
    return format_number(value, SIGNIFICANT_DIGITS)
