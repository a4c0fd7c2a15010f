"""Scoring of fitted or saved models on new labelled rows."""

from collections.abc import Iterable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slopelab.api.predictor import Predictor
from slopelab.api.references import load_reference
from slopelab.api.typing import ColumnSelector, FormulaData, MatrixLike
from slopelab.errors import SlopelabError
from slopelab.evaluation.candidates import CandidateModel
from slopelab.evaluation.model_scores import Evaluation, LabelledRows
from slopelab.evaluation.training_summary import TrainingSummary
from slopelab.experiment.model_evaluation import NoScoredRowsError, evaluate_models
from slopelab.readers.frames.labelled_rows import read_labelled_frame
from slopelab.readers.labelled_rows import LabelledRowsRequest, read_labelled_file
from slopelab.reporting.text.diagnostics import Interface, format_diagnostics

if TYPE_CHECKING:
    import pandas as pd

type ModelReference = Predictor | str | PathLike[str]


def evaluate(
    models: ModelReference | Iterable[ModelReference],
    data: FormulaData | MatrixLike | str | PathLike[str],
    y: ColumnSelector | None = None,
    *,
    weights: str | None = None,
    cluster: str | None = None,
    plugins: Iterable[type] = (),
) -> pd.DataFrame:
    """Score models on the same new rows, and test each later model against the first.

    A row that any model cannot predict, such as one with an unseen level, is left out for all.

    Parameters
    ----------
    models : Predictor, str or path-like, or a list of them
        Results, loaded models, paths or MLflow URIs. A result with a ``horizon`` is scored by its
        forecaster, as its saved model would be.
    data : table, array-like of shape (n_rows, n_columns), str or path-like
        The new rows, or a file of them, which may exceed memory.
    y : str or array-like of shape (n_rows,), optional
        The observed target. By default it is the column that the models predict.
    weights, cluster : str, optional
        The columns of weights and of clusters. By default they are those of training.
    plugins : iterable of type, default=()
        The plug-in classes that saved models need.

    Returns
    -------
    DataFrame
        One row for each model, with the columns ``model``, ``rows``, ``loss``, ``cost``, ``rmse``,
        ``mae``, ``coverage``, ``drifted_inputs`` and ``verdict``. Its ``attrs`` hold ``notes``,
        which count the rows left out, and each model's ``training_loss``.

    Raises
    ------
    SlopelabError
        If a model cannot be loaded, a column is missing or invalid, or no row can be scored.

    Examples
    --------
    >>> import slopelab
    >>> x, y = [1, 2, 3, 4, 5, 6], [2.1, 3.9, 6.2, 7.8, 10.1, 11.9]
    >>> constant, line = (slopelab.fit(f, {"x": x, "y": y}) for f in ("y ~ 1", "y ~ x"))
    >>> new_rows = {"x": [7, 8, 9, 7, 8, 9], "y": [14.2, 15.9, 18.1, 13.8, 16.1, 17.8]}
    >>> slopelab.evaluate([constant, line], new_rows)["verdict"].tolist()
    [None, 'better']
    """
    import pandas as pd

    if hasattr(models, "columns"):
        raise SlopelabError("models is a table. Pass the models first: evaluate(models, data).")
    references = [models] if isinstance(models, Predictor | str | PathLike) else list(models)
    candidates = load_candidates(references, list(plugins))
    roles = {role: name for role, name in {"weights": weights, "cluster": cluster}.items() if name}
    request = LabelledRowsRequest(candidates, roles=roles)
    if not isinstance(data, str | PathLike):
        rows = read_labelled_frame(data, y, request)
    elif isinstance(y, str | None):
        rows = read_labelled_file(Path(data), LabelledRowsRequest(candidates, y, roles))
    else:
        raise SlopelabError("With a file as data, y must be the name of a column.")
    evaluation = score_candidates(candidates, rows, "python")
    records = build_score_records(evaluation)
    table = pd.DataFrame(records).astype({"coverage": float})
    table["verdict"] = pd.Series([record["verdict"] for record in records], dtype=object)
    table.attrs = {
        "notes": format_diagnostics(evaluation.diagnostics, "python"),
        "training_loss": [s.training_loss and s.training_loss.value for s in evaluation.scores],
    }
    return table


def load_candidates(
    references: Sequence[ModelReference], plugins: Sequence[type] | None = None
) -> list[CandidateModel]:
    """Load and name each model. A model in memory is named by its position, from 1."""
    if not references:
        raise SlopelabError("Give at least one model to evaluate.")
    candidates = []
    for number, reference in enumerate(references, 1):
        if isinstance(reference, Predictor):
            name, (model, summary) = f"model {number}", reference._get_served_model()
        elif isinstance(reference, str | PathLike):
            saved = load_reference(reference, plugins)
            name, model, summary = fspath(reference), saved.predictor, saved.training_summary
        else:
            raise SlopelabError(
                "A model must be a result, a loaded model, a path or an MLflow URI; got "
                f"{type(reference).__name__}."
            )
        candidates.append(CandidateModel(name, model, summary or TrainingSummary()))
    return candidates


def score_candidates(
    candidates: Sequence[CandidateModel], rows: LabelledRows, interface: Interface
) -> Evaluation:
    """Run the evaluation. If no row can be scored, raise an error that gives the causes."""
    try:
        return evaluate_models(candidates, rows)
    except NoScoredRowsError as error:
        causes = format_diagnostics(error.diagnostics, interface)
        raise SlopelabError(" ".join([str(error), *causes])) from None


def build_score_records(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Return the fields of each model, as the DataFrame and `--json` have them."""
    return [
        {
            "model": scores.name,
            "rows": evaluation.row_count,
            "loss": scores.loss,
            "cost": scores.cost,
            "rmse": scores.rmse,
            "mae": scores.mae,
            "coverage": scores.coverage,
            "drifted_inputs": scores.drifted_inputs,
            "verdict": scores.test.verdict if scores.test else None,
        }
        for scores in evaluation.scores
    ]
