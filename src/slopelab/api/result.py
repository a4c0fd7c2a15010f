"""The result of `slopelab.fit`."""

# String annotations let inspect.signature work without the imports under TYPE_CHECKING.
from __future__ import annotations

import html
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from slopelab.api.effects import build_coefficient_frame, build_effect_frame
from slopelab.api.predictor import Predictor
from slopelab.api.typing import PlotKind
from slopelab.data.arrays import Array
from slopelab.descent.initialization import make_objective, scale_theta
from slopelab.descent.objective import Objective
from slopelab.descent.trace import Status
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.diagnostics import diagnose_features
from slopelab.evaluation.metrics import Metrics
from slopelab.evaluation.training_summary import TrainingSummary
from slopelab.experiment import Run, TrainedRun, evaluate_run, select_served_model
from slopelab.experiment.elimination import compute_full_thetas, evaluate_full_theta
from slopelab.experiment.model_building import (
    add_standard_errors,
    build_point_model,
    build_uncertainty_estimator,
)
from slopelab.experiment.training_summary import build_training_summary
from slopelab.features.scaling import build_standard_scaling
from slopelab.features.sufficient_statistics import (
    SufficientStatistics,
    compute_sufficient_statistics,
)
from slopelab.features.within_design import WithinDesign
from slopelab.inference.estimator import UncertaintyEstimator
from slopelab.models.grouped_model import GroupedModel
from slopelab.models.linear_model import IntervalKind, LinearModel, unscale_theta
from slopelab.models.protocol import Model
from slopelab.reporting.text.convergence import explain_descent
from slopelab.reporting.text.diagnostics import format_diagnostics
from slopelab.reporting.text.numbers import format_number

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class SummaryText(str):
    """A string that a REPL or notebook displays without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


class BaseResult(Predictor):
    """The lazily computed outputs that `Result` and `GroupedResult` share."""

    _index: Any  # the pandas index of the rows, or None

    @property
    def trained_run(self) -> TrainedRun:
        """The descent with its rows and settings."""
        raise NotImplementedError

    @property
    def run(self) -> Run:
        """The evaluated run. The first access scores, cross-validates and forecasts."""
        raise NotImplementedError

    @cached_property
    def _metrics(self) -> Metrics:
        return self.run.metrics

    @cached_property
    def _served_model(self) -> tuple[Model, TrainingSummary]:
        regression = self.model  # raises if the descent diverged
        model = select_served_model(self.trained_run, regression) or regression
        return model, build_training_summary(self.run, model)

    def _get_served_model(self) -> tuple[Model, TrainingSummary]:
        return self._served_model

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficient table."""
        raise NotImplementedError

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The scores, baselines and notes, as in ``metrics.json``."""
        from slopelab.storage.documents import to_document

        return to_document(self._metrics, "python")

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The notes and warnings, as records with a `code` and `parameters`."""
        return list(self._metrics.diagnostics)

    @property
    def notes(self) -> list[str]:
        """The message of each of `diagnostics`."""
        return format_diagnostics(self.diagnostics, "python")

    @cached_property
    def residuals(self) -> pd.Series:
        """A Series of y minus the prediction for training and test rows, with their labels."""
        import pandas as pd

        rows = self.trained_run.prepared_data.dataset.rows
        return pd.Series(rows.y - self._compute_fitted_values(), self._index, name="residual")

    def summary(self) -> SummaryText:
        """Return the summary that ``slopelab run`` prints.

        Returns
        -------
        str
        """
        return self._summary

    def _compute_fitted_values(self) -> Array:
        model = self._get_model()
        assert isinstance(model, LinearModel | GroupedModel)
        return model.predict_unmasked(self.trained_run.prepared_data.dataset.rows.x)

    @cached_property
    def _summary(self) -> SummaryText:
        from slopelab.reporting.text.terminal import format_run_summary

        return SummaryText(format_run_summary(self.run, interface="python"))

    def _repr_html_(self) -> str:
        with suppress(SlopelabError):
            table = self.coefficients.to_html(float_format=format_number, na_rep="", max_rows=60)
            return table + self.summary()._repr_html_()
        return f"<pre>{html.escape(repr(self))}</pre>"


class Result(BaseResult):
    """A fitted model with its convergence diagnostics. `fit` returns one.

    Standard errors, scores and residuals are computed on first access. A pickled result holds the
    model, the metrics and the summary, but no rows.

    Attributes
    ----------
    status : {"converged", "stopped_early", "max_iterations", "diverged"}
        How the descent ended.
    feature_names : tuple of str
        The name of each entry of ``theta[1:]``.
    iterations : int
        The number of iterations.
    solver : str
        The method that ran.
    scaling : str
        The scaling that was used, with "auto" resolved.
    alpha : float or None
        The learning rate that was used. None for Newton steps.
    stable_alpha : float or None
        The largest stable learning rate for squared loss without an L1 penalty. For other
        objectives it is a conservative bound.
    condition : float
        The condition number of the Hessian in scaled coordinates.
    distance : float or None
        The distance from the optimum, which ``stop={"tolerance": ...}`` bounds.
    steps_needed : float or None
        An estimate of the number of iterations that convergence takes.
    steps, costs : ndarray of shape (n_recorded,)
        The recorded iteration numbers, from 0, and the cost at each. Beyond 10,000 iterations the
        history is subsampled.

    Examples
    --------
    >>> import slopelab
    >>> result = slopelab.fit([1, 2, 3, 4], [3.1, 4.9, 7.2, 8.8])
    >>> result.status
    'converged'
    >>> result.coefficients["estimate"].round(2).tolist()
    [1.15, 1.94]
    >>> result.residuals.round(2).tolist()
    [0.01, -0.13, 0.23, -0.11]
    >>> round(result.cost(result.theta), 5)
    0.01025
    """

    def __init__(self, run: TrainedRun, index: Any = None, is_copied: bool = True) -> None:
        self._trained_run: TrainedRun | None = run
        self._evaluated_run: Run | None = None
        self._is_copied = is_copied
        if not is_copied:  # computed eagerly, before the caller can modify the rows
            self._point_model = self._build_point_model()
            self._dataset_statistics = _compute_dataset_statistics(run)
        self._design = run.design
        self._index = index
        self._trace = trace = run.trace
        self.status: Status = trace.status
        self.solver = trace.solver
        self.iterations = trace.iterations
        self.alpha = trace.alpha
        self.stable_alpha = trace.stable_alpha
        self.condition = trace.condition_number
        self.distance = trace.distance
        self.steps_needed = trace.steps_needed
        self.steps = trace.history.steps
        self.costs = trace.history.costs
        self._is_eliminated = isinstance(run.design, WithinDesign)
        feature_map = (
            run.design.term.feature_map
            if isinstance(run.design, WithinDesign)
            else run.design.feature_map
        )
        self.feature_names = feature_map.feature_names
        self.scaling = run.design.scaling.name

    @cached_property
    def _estimator(self) -> UncertaintyEstimator:
        assert self._trained_run
        return build_uncertainty_estimator(self._trained_run)

    def _build_point_model(self) -> LinearModel | None:
        run = self._trained_run
        if run is None or run.trace.status == "diverged":
            return None
        return build_point_model(run, self._estimator)

    @cached_property
    def _point_model(self) -> LinearModel | None:
        return self._build_point_model()

    @property
    def model(self) -> LinearModel:
        """The underlying model. Access raises `SlopelabError` if the descent diverged."""
        return self._model_with_errors

    def _get_model(self, kind: IntervalKind | None = None) -> LinearModel:
        if self._point_model is None:
            raise SlopelabError(f"There is no model to predict from. {self.explanation}")
        if kind == "mean" or (kind and self._point_model.uncertainty.predictive_distribution):
            return self._model_with_errors
        return self._point_model

    @cached_property
    def _model_with_errors(self) -> LinearModel:
        point_model = self._get_model()  # raises if the descent diverged
        return add_standard_errors(self.trained_run, self._estimator, point_model)

    def _get_optional_model(self) -> LinearModel | None:
        return None if self.status == "diverged" else self._model_with_errors

    @property
    def trained_run(self) -> TrainedRun:
        """The descent with its rows. Inputs too large to copy are checked for modification."""
        if self._trained_run is None:
            raise SlopelabError("A pickled result has no rows to compute that from. Fit again.")
        if not self._is_copied and _has_data_changed(self._trained_run, self._dataset_statistics):
            raise SlopelabError("X or y has changed since the fit. Fit again, or pass a copy.")
        return self._trained_run

    @property
    def run(self) -> Run:
        """The evaluated run. The first access scores, cross-validates and forecasts."""
        trained_run = self.trained_run
        if self._evaluated_run is None:
            self._evaluated_run = evaluate_run(trained_run, self._get_optional_model())
        return self._evaluated_run

    @property
    def theta(self) -> Array | None:
        """The intercept, then a slope for each of ``feature_names``. None after divergence."""
        if self.status == "diverged":
            return None
        if self._is_eliminated:
            return self._get_model().theta
        return unscale_theta(
            self._design.feature_map, self._design.scaling, self._trace.history.scaled_thetas[-1]
        )

    @property
    def standard_errors(self) -> Array:
        """The standard error of each entry of `theta`."""
        return self._model_with_errors.standard_errors

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficient table, as a DataFrame indexed by name.

        Its columns are ``estimate``, ``standard_error``, the 95% confidence limits ``lower`` and
        ``upper``, and ``p_value``.
        """
        return build_coefficient_frame(self._model_with_errors)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The average effects on the prediction, as a DataFrame indexed by input or "input=level".

        An effect is the mean change over the training rows, in y's units or in probability: per
        unit of a number, per day of a date, or from the reference for a level. The columns are
        ``estimate``, ``standard_error``, and the 95% confidence limits ``lower`` and ``upper``.
        An effect that is not identified is NaN.
        """
        return build_effect_frame(self.trained_run, self._model_with_errors)

    @property
    def thetas(self) -> Array:
        """θ at each of ``steps``, of shape (n_recorded, n_features + 1)."""
        if self._is_eliminated:
            return compute_full_thetas(
                self.trained_run.objective, self._trace.history.scaled_thetas
            )
        return unscale_theta(
            self._design.feature_map, self._design.scaling, self._trace.history.scaled_thetas
        )

    @property
    def explanation(self) -> str:
        """A description of how the descent ended and, if it fell short, what to change."""
        descent = explain_descent(self._trace, self._training_config, "python")
        return " ".join([descent, *format_diagnostics(diagnose_features(self._design), "python")])

    def cost(self, theta: ArrayLike) -> float:
        """Compute the objective J(θ): the mean training loss plus the penalty.

        Huber's scale is fixed at its fitted value.

        Parameters
        ----------
        theta : array-like of shape (n_features + 1,)
            The coefficients in the features' units, intercept first.

        Returns
        -------
        float
        """
        if self._is_eliminated:
            return evaluate_full_theta(
                self.trained_run.prepared_data, self.trained_run.objective, theta
            )[0]
        objective = self._objective
        scaled = self._scale_theta(theta)
        return objective.compute_mean_loss(scaled).value + float(objective.penalty.evaluate(scaled))

    def gradient(self, theta: ArrayLike) -> Array:
        """Compute ∇J(θ), in the features' units.

        Where a coefficient is 0, the subgradient of an L1 penalty is taken to be 0.

        Parameters
        ----------
        theta : array-like of shape (n_features + 1,)
            The coefficients in the features' units, intercept first.

        Returns
        -------
        ndarray of shape (n_features + 1,)
        """
        if self._is_eliminated:
            return evaluate_full_theta(
                self.trained_run.prepared_data, self.trained_run.objective, theta
            )[1]
        objective = self._objective
        scaled = self._scale_theta(theta)
        feature_map, scaling = objective.design.feature_map, objective.design.scaling
        gradient = objective.gradient(scaled) + objective.penalty.thresholds * np.sign(scaled)
        gradient[1:] = gradient[1:] * scaling.scale + gradient[0] * scaling.shift
        if feature_map.is_centred:
            return np.linalg.solve(feature_map.build_expansion_matrix().T, gradient)
        return gradient

    def plot(self, kind: PlotKind | None = None) -> Figure:
        """Plot the model, its residuals or the cost curve.

        Parameters
        ----------
        kind : {"fit", "cost", "residuals", "effects", "roc", "confusion", "boundary"}, optional
            The chart to draw. By default the first three are drawn. "effects" has one subplot per
            input. The last three need ``loss="logistic"``, and "boundary" two numeric inputs.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from slopelab.reporting.plots.matplotlib_renderer import render_figure
        from slopelab.reporting.plots.result_charts import build_result_charts

        return render_figure(
            build_result_charts(self.trained_run, self._get_optional_model(), kind)
        )

    def _scale_theta(self, theta: ArrayLike) -> Array:
        return (
            scale_theta(self._objective.design, theta, "theta") - self._objective.get_theta_offset()
        )

    @cached_property
    def _objective(self) -> Objective:
        """The objective in standardised coordinates, for `cost` and `gradient`."""
        run = self.trained_run
        design = replace(run.design, scaling=build_standard_scaling(run.design.axes))
        loss = run.objective.get_scaled_loss(run.scaled_theta - run.objective.get_theta_offset())
        return make_objective(
            run.prepared_data.transformed_train, design, replace(run.descent_settings, loss=loss)
        )

    @cached_property
    def _training_config(self) -> dict[str, Any]:
        assert self._trained_run  # pickling fills this property first
        return self._trained_run.settings.to_training_config()

    def __getstate__(self) -> dict[str, Any]:
        """Return the computed outputs without the rows."""
        with suppress(SlopelabError):
            names = "_point_model", "metrics", "_summary", "_model_with_errors", "effects"
            for name in ("_training_config", *names, "_served_model"):
                getattr(self, name)  # fills the cached property
        row_attributes = "_estimator", "_index", "_objective", "residuals"
        state = {key: value for key, value in vars(self).items() if key not in row_attributes}
        return state | {"_trained_run": None, "_evaluated_run": None}

    def __repr__(self) -> str:
        return f"<Result {self.status}, theta={self.theta}. {self.explanation}>"


def _compute_dataset_statistics(run: TrainedRun) -> SufficientStatistics | None:
    """Return the statistics of all rows, or None if there is no test set."""
    data = run.prepared_data
    if not data.split.test:
        return None
    return compute_sufficient_statistics(run.design.feature_map, data.dataset.rows)


def _has_data_changed(run: TrainedRun, dataset_statistics: SufficientStatistics | None) -> bool:
    """Return whether the rows' sufficient statistics differ from those at the time of the fit."""
    expected = dataset_statistics or run.design.axes.statistics
    actual = _compute_dataset_statistics(run)
    if actual is None:
        data = run.prepared_data
        train = data.response_transform.transform_rows(data.split.train)
        actual = compute_sufficient_statistics(run.design.feature_map, train)
    tolerance = 1e-12 * np.abs(expected.factor).max(axis=0)
    has_factor_changed = (np.abs(actual.factor - expected.factor) > tolerance).any()
    return bool(has_factor_changed or any(actual.shift != expected.shift))
