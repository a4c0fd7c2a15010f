"""Prediction from a fitted or saved model."""

from collections.abc import Iterable
from os import PathLike

from slopelab.api.typing import PredictionInput
from slopelab.data.arrays import Array, Columns
from slopelab.errors import SlopelabError
from slopelab.evaluation.overflow import require_no_overflow
from slopelab.evaluation.training_summary import TrainingSummary
from slopelab.models.protocol import IntervalKind, Model
from slopelab.readers.frames.prediction_inputs import read_model_inputs


class Predictor:
    """A fitted model that predicts new rows. `load_model` returns one.

    `Result` and `GroupedResult` have the same methods.

    Examples
    --------
    >>> import slopelab
    >>> model = slopelab.fit([1, 2, 3, 4], [3.1, 4.9, 7.2, 8.8])
    >>> model.predict([5]).round(2).tolist()
    [10.85]
    >>> lower, upper = model.predict_interval([5], level=0.9)
    >>> bool(lower[0] < 10.85 < upper[0])
    True
    """

    def __init__(self, model: Model, training_summary: TrainingSummary | None = None) -> None:
        self._model = model
        self._training_summary = training_summary

    def _get_served_model(self) -> tuple[Model, TrainingSummary | None]:
        """Return the model that `slopelab.evaluate` scores, with the summary of its training."""
        return self._model, self._training_summary

    @property
    def model(self) -> Model:
        """The underlying model, which takes already parsed columns."""
        return self._model

    def _get_model(self, kind: IntervalKind | None = None) -> Model:
        """Return a model that suffices for predictions and, if given, intervals of `kind`."""
        return self.model

    def read_inputs(self, X: PredictionInput) -> Columns:
        """Parse `X` into the columns that `model` takes."""
        model = self._get_model()
        has_formula = model.formula is not None
        return read_model_inputs(model.inputs, X, model.last_date, has_formula=has_formula)

    def predict(self, X: PredictionInput) -> Array:
        """Predict the target, on its original scale.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_rows,) or (n_rows, n_columns)
            The inputs. A table's columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (n_rows,)
            Probabilities for the logistic loss. NaN for a row that the training data does not
            identify.

        Raises
        ------
        SlopelabError
            If `X` is invalid, a prediction overflows, or the descent diverged.
        """
        x = self.read_inputs(X)
        predictions = self._get_model().predict(x)
        require_no_overflow(self._get_model(), x, predictions)
        return predictions

    def predict_interval(
        self, X: PredictionInput, level: float = 0.95, kind: IntervalKind = "observation"
    ) -> tuple[Array, Array]:
        """Compute prediction intervals for new observations, or confidence intervals for the mean.

        For time series they account for autocorrelated errors.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_rows,) or (n_rows, n_columns)
            The inputs. A table's columns are matched by name, and others by position.
        level : float, default=0.95
            The coverage probability, between 0 and 1.
        kind : {"observation", "mean"}, default="observation"
            What the interval covers. For ``loss="logistic"``, both give the probability's interval.

        Returns
        -------
        lower, upper : ndarray of shape (n_rows,)
        """
        return self.predict_with_interval(X, level, kind)[1:]

    def predict_with_interval(
        self, X: PredictionInput, level: float = 0.95, kind: IntervalKind = "observation"
    ) -> tuple[Array, Array, Array]:
        """Compute the results of `predict` and `predict_interval` in one pass.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_rows,) or (n_rows, n_columns)
            The inputs. A table's columns are matched by name, and others by position.
        level : float, default=0.95
            The coverage probability, between 0 and 1.
        kind : {"observation", "mean"}, default="observation"
            What the interval covers. For ``loss="logistic"``, both give the probability's interval.

        Returns
        -------
        predictions, lower, upper : ndarray of shape (n_rows,)
        """
        x = self.read_inputs(X)
        model = self._get_model(kind)
        if kind == "mean" and (reason := model.explain_missing_mean_interval()):
            raise SlopelabError(f"There is no interval for the mean, {reason}.")
        predictions, lower, upper = model.predict_with_interval(x, level, kind)
        require_no_overflow(self._get_model(), x, predictions)
        return predictions, lower, upper


def load_model(path: str | PathLike[str], plugins: Iterable[type] = ()) -> Predictor:
    """Load a model that this or any earlier release saved.

    No code that the file names is imported or run.

    Parameters
    ----------
    path : str or path-like
        A ``model.json``, the directory that contains it, or an MLflow URI such as
        ``"models:/sales@champion"`` or ``"runs:/ID/model"``.
    plugins : iterable of type, default=()
        The plug-in classes that the model needs, such as a custom date encoding.

    Returns
    -------
    Predictor
        The regression or, for a run with a horizon, the forecaster.

    Raises
    ------
    SlopelabError
        If the model is missing, corrupt or of a newer format.

    Examples
    --------
    >>> import subprocess, sys, tempfile
    >>> import slopelab
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     arguments = "run dataset=toy tracking=none report=false hydra.run.dir=toy".split()
    ...     command = [sys.executable, "-m", "slopelab", *arguments]
    ...     process = subprocess.run(command, cwd=directory, capture_output=True, check=True)
    ...     model = slopelab.load_model(f"{directory}/toy")
    >>> model.predict([10]).round(6).tolist()
    [80.0]
    """
    from slopelab.api.references import load_reference

    saved = load_reference(path, plugins)
    return Predictor(saved.predictor, saved.training_summary)
