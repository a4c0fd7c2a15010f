"""scikit-learn estimators for slopelab's gradient descent and date encodings."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from slopelab.api.fitting import fit_dataset
from slopelab.api.result import Result
from slopelab.api.typing import (
    AlphaSetting,
    ColumnLike,
    CovarianceName,
    EncodingSetting,
    InitSetting,
    LossSetting,
    MatrixLike,
    OptimizerSetting,
    PenaltySetting,
    ScalingName,
    StopOptions,
    TargetName,
)
from slopelab.data.arrays import Array, Columns
from slopelab.data.rows import Rows
from slopelab.errors import SlopelabError
from slopelab.evaluation.overflow import require_no_overflow
from slopelab.features.encodings import resolve_encoding
from slopelab.features.feature_map import FeatureMap
from slopelab.features.term_builder import fit_feature_map
from slopelab.features.within_design import WithinDesign
from slopelab.readers.frames.arrow import convert_arrow
from slopelab.readers.frames.columns import NUMERIC_KINDS, check_same_index
from slopelab.readers.frames.prediction_inputs import read_model_inputs
from slopelab.readers.frames.training_rows import read_xy

__all__ = ["DateEncoder", "GradientDescentClassifier", "GradientDescentRegressor"]


class _BaseGradientDescent(BaseEstimator):
    """The validation, fitting and prediction that the regressor and the classifier share."""

    result_: Result
    coef_: Array
    n_iter_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate_training_data(
        self, X: Any, y: Any, sample_weight: Any, **check_params: Any
    ) -> tuple[Any, Any]:
        """Return X and y. Text and dates, which scikit-learn rejects, are validated later."""
        check_same_index(X, y)
        check_same_index(X, sample_weight, "sample_weight")
        frame, target = convert_arrow(X), convert_arrow(y)
        if y is not None and (frame is not X or target is not y):
            X, y = frame, np.asarray(target)  # Arrow data has no index, so rows pair by position
        dtypes = getattr(X, "dtypes", ()) if hasattr(X, "columns") else ()
        if y is None or all(getattr(dtype, "kind", "f") in NUMERIC_KINDS for dtype in dtypes):
            return validate_data(self, X, y, accept_sparse="csr", **check_params)
        validate_data(self, X, y, skip_check_array=True)
        return X, y

    def _fit_theta(self, X: Any, y: Any, sample_weight: Any, **overrides: Any) -> Array:
        """Run the descent, set `result_` and `n_iter_`, and return θ."""
        if sample_weight is not None:
            sample_weight = np.asarray(convert_arrow(sample_weight), float)
            if sample_weight.ndim == 0:
                sample_weight = np.full(len(y), sample_weight)
        params = self.get_params(deep=False)
        config = {key: value for key, value in params.items() if value is not None} | overrides
        index = X.index if hasattr(X, "iloc") else None
        result = fit_dataset(read_xy(X, y, literal=True, weights=sample_weight), config, index)
        assert isinstance(result, Result)
        theta = result.theta
        if theta is None:
            raise SlopelabError(result.explanation)
        if result.status != "converged":
            warnings.warn(result.explanation, ConvergenceWarning, stacklevel=3)
        self.result_ = result
        self.n_iter_ = result.iterations
        return theta

    def _read_columns(self, X: Any) -> Columns:
        check_is_fitted(self)
        needs_parsing = any(spec.encoding or spec.levels for spec in self.result_.model.inputs)
        X = validate_data(
            self, convert_arrow(X), accept_sparse="csr", reset=False, skip_check_array=needs_parsing
        )
        return self.result_.read_inputs(X)

    def _compute_column_coefficients(self, slopes: Array) -> Array:
        """Return one coefficient for each input column, which selectors such as RFE require.

        For a column with several features, it is the slope at which the first feature alone would
        contribute as much variance as all of them do.
        """
        if len(slopes) == self.n_features_in_:
            return slopes
        design = self.result_.trained_run.design
        feature_map, axes = design.feature_map, design.axes
        model = self.result_.model
        term, model_slopes = model.eliminated_term, model.slopes
        coef = np.zeros(self.n_features_in_)
        if term and isinstance(design, WithinDesign):
            model_slopes, _ = term.split_features(model_slopes)
            fractions, first_code = design.means.weight_fractions, term.dummy_codes[0]
            effects = model.level_intercepts - model.level_intercepts @ fractions
            first_variance = fractions[first_code] * (1 - fractions[first_code]) or np.inf
            sign = np.sign(effects[first_code]) or 1.0
            coef[term.input_index] = sign * np.sqrt(effects**2 @ fractions / first_variance)
        input_indices = np.repeat(
            [term.factors[0].input_index for term in feature_map.terms],
            [term_slice.stop - term_slice.start for term_slice in feature_map.term_slices],
        )
        for j in np.unique(input_indices):
            feature_indices = np.flatnonzero(input_indices == j)
            first_index = feature_indices[0]
            contribution = axes.projected_factor[:, feature_indices] @ model_slopes[feature_indices]
            sign = np.sign(contribution @ axes.projected_factor[:, first_index]) or 1.0
            deviation = axes.standard_deviation[first_index] or np.inf
            coef[j] = sign * np.linalg.norm(contribution) / deviation
        return coef


class GradientDescentRegressor(RegressorMixin, _BaseGradientDescent):
    """Linear and generalised linear regression by gradient descent.

    Parameters
    ----------
    loss : {"squared", "huber", "quantile", "logistic", "poisson", "gamma"}, dict or Loss
        The loss to minimise, by default "squared".
        `slopelab.fit` lists the options that each dict takes.
    target : {"raw", "log", "log1p", "sqrt"}, default="raw"
        The transform of y. Predictions are on the original scale.
    penalty : {"none", "ridge", "lasso", "elastic_net"} or dict, default="none"
        The regularisation. By default cross-validation selects its ``strength``.
    alpha : float or "auto", default="auto"
        The learning rate. Unlike in scikit-learn's linear models, it is not a penalty strength.
    optimizer : {"batch", "momentum", "adam", "sgd"}, dict or Optimizer, default="batch"
        The update rule.
    scaling : {"auto", "standard", "minmax", "whiten", "none"}, default="auto"
        The coordinates of the descent. ``coef_`` is always in the features' units.
    degree : int, default=1
        The highest power of each feature, from 1 to 15.
    intercept : bool, default=True
        Whether to fit an intercept.
    init : {"zeros", "ones", "random"} or list of float, default="zeros"
        The initial θ.
    seed : int, default=0
        The random seed for ``init="random"`` and ``optimizer="sgd"``.
    errors : {"auto", "classical", "robust"}, default="auto"
        The covariance estimator for the standard errors in ``result_``.
    stop : dict, optional
        The stopping criteria, such as ``{"max_iterations": 100}``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes. For a column that generates several features, it is the slope at which the
        first alone would contribute as much variance as all do; ``result_.theta`` has each.
    intercept_ : float
        The intercept θ₀.
    result_ : Result
        The full result, with standard errors and diagnostics.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> model = GradientDescentRegressor().fit([[5], [6], [7]], [30, 40, 50])
    >>> model.predict([[9]]).round(9).tolist()
    [70.0]
    """

    intercept_: float

    def __init__(
        self,
        *,
        loss: LossSetting = "squared",
        penalty: PenaltySetting = "none",
        target: TargetName = "raw",
        alpha: AlphaSetting = "auto",
        optimizer: OptimizerSetting = "batch",
        scaling: ScalingName = "auto",
        degree: int = 1,
        intercept: bool = True,
        init: InitSetting = "zeros",
        seed: int = 0,
        errors: CovarianceName = "auto",
        stop: StopOptions | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.target = target
        self.alpha = alpha
        self.optimizer = optimizer
        self.scaling = scaling
        self.degree = degree
        self.intercept = intercept
        self.init = init
        self.seed = seed
        self.errors = errors
        self.stop = stop

    def fit(self, X: MatrixLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_samples, n_features)
            The inputs. A table may have date and text columns.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : float or array-like of shape (n_samples,), optional
            The row weights.

        Returns
        -------
        self

        Raises
        ------
        SlopelabError
            If the input is invalid or the descent diverges.

        Warns
        -----
        ConvergenceWarning
            If the descent stops before the optimum.
        """
        X, y = self._validate_training_data(X, y, sample_weight, y_numeric=True)
        theta = self._fit_theta(X, y, sample_weight)
        self.intercept_ = theta[0]
        self.coef_ = self._compute_column_coefficients(theta[1:])
        return self

    def predict(self, X: MatrixLike) -> Array:
        """Predict the target, even for rows that the training data does not identify.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_samples, n_features)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        x = self._read_columns(X)
        model = self.result_.model
        eta = model.compute_linear_predictor(x)
        predictions = np.where(np.isnan(eta), np.inf, model.response_transform.inverse(eta))
        require_no_overflow(model, x, predictions)
        return predictions


class GradientDescentClassifier(ClassifierMixin, _BaseGradientDescent):
    """Binary logistic regression by gradient descent, unpenalised by default.

    Parameters
    ----------
    penalty : {"none", "ridge", "lasso", "elastic_net"} or dict, default="none"
        The regularisation. By default cross-validation selects its ``strength``.
    alpha : float or "auto", default="auto"
        The learning rate. Unlike in scikit-learn's linear models, it is not a penalty strength.
    optimizer : {"batch", "momentum", "adam", "sgd"}, dict or Optimizer, default="batch"
        The update rule.
    scaling : {"auto", "standard", "minmax", "whiten", "none"}, default="auto"
        The coordinates of the descent. ``coef_`` is always in the features' units.
    degree : int, default=1
        The highest power of each feature, from 1 to 15.
    intercept : bool, default=True
        Whether to fit an intercept.
    init : {"zeros", "ones", "random"} or list of float, default="zeros"
        The initial θ.
    seed : int, default=0
        The random seed for ``init="random"`` and ``optimizer="sgd"``.
    errors : {"auto", "classical", "robust"}, default="auto"
        The covariance estimator for the standard errors in ``result_``.
    stop : dict, optional
        The stopping criteria, such as ``{"max_iterations": 100}``.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The sorted class labels. The second is the positive class.
    coef_ : ndarray of shape (1, n_features)
        The slopes of the log-odds, one for each column as in `GradientDescentRegressor`.
    intercept_ : ndarray of shape (1,)
        The intercept θ₀.
    result_ : Result
        The full result, with standard errors and diagnostics.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> model = GradientDescentClassifier().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
    >>> model.predict([[0], [5]]).tolist()
    ['no', 'yes']
    """

    classes_: Array
    intercept_: Array

    def __init__(
        self,
        *,
        penalty: PenaltySetting = "none",
        alpha: AlphaSetting = "auto",
        optimizer: OptimizerSetting = "batch",
        scaling: ScalingName = "auto",
        degree: int = 1,
        intercept: bool = True,
        init: InitSetting = "zeros",
        seed: int = 0,
        errors: CovarianceName = "auto",
        stop: StopOptions | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.optimizer = optimizer
        self.scaling = scaling
        self.degree = degree
        self.intercept = intercept
        self.init = init
        self.seed = seed
        self.errors = errors
        self.stop = stop

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: MatrixLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_samples, n_features)
            The inputs. A table may have date and text columns.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : float or array-like of shape (n_samples,), optional
            The row weights.

        Returns
        -------
        self

        Raises
        ------
        SlopelabError
            If the input is invalid or the descent diverges.

        Warns
        -----
        ConvergenceWarning
            If the descent stops before the optimum.
        """
        X, labels = self._validate_training_data(X, y, sample_weight)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise SlopelabError(
                f"Only binary classification is supported, and y has {len(self.classes_)} "
                "class(es). For more, wrap this in OneVsRestClassifier."
            )
        theta = self._fit_theta(X, codes, sample_weight, loss="logistic")
        self.intercept_ = np.array([theta[0]])
        self.coef_ = self._compute_column_coefficients(theta[1:])[None]
        return self

    def decision_function(self, X: MatrixLike) -> Array:
        """Compute the log-odds of ``classes_[1]``, even for rows that are not identified.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_samples, n_features)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        x = self._read_columns(X)
        return self.result_.model.compute_linear_predictor(x)

    def predict_proba(self, X: MatrixLike) -> Array:
        """Compute the probability of each class, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_samples, n_features)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        eta = self.decision_function(X)
        return self.result_.model.response_transform.inverse(np.column_stack([-eta, eta]))

    def predict(self, X: MatrixLike) -> Array:
        """Predict the more probable class.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_samples, n_features)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]


class DateEncoder(TransformerMixin, BaseEstimator):
    """A transformer that encodes date columns as numbers and passes numeric columns through.

    Parameters
    ----------
    encoding : str, dict or Encoding, default="elapsed"
        "timestamp", "elapsed", "ordinal", "extraction", "periodic" or "seasonal", or a dict with
        a ``name`` and the options ``origin``, ``cycle`` and ``harmonics``.

    Attributes
    ----------
    features_ : FeatureMap
        The fitted mapping, including each date column's origin.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> DateEncoder("extraction").fit_transform([["2023-06-10"]]).tolist()
    [[6.0, 10.0, 2023.0]]
    """

    def __init__(self, encoding: EncodingSetting = "elapsed") -> None:
        self.encoding = encoding

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Detect the date columns and their origins.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            Dates and numbers.
        y : object, optional
            Ignored.

        Returns
        -------
        self
        """
        data = convert_arrow(X)

        def read_rows() -> Rows:
            shape = np.shape(data if hasattr(data, "shape") else np.asarray(data))
            return read_xy(data, np.zeros(shape[:1]), literal=True).rows

        rows = self._read_and_validate(data, read_rows, reset=True)
        self.features_ = self._fit_feature_map(rows)
        self._first_row = rows.take(np.zeros(1, int))
        return self

    def transform(self, X: MatrixLike) -> Array:
        """Encode the date columns.

        Parameters
        ----------
        X : array-like, sparse matrix or table of shape (n_samples, n_features)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        check_is_fitted(self)
        X = convert_arrow(X)
        inputs = self.features_.inputs
        x = self._read_and_validate(X, lambda: read_model_inputs(inputs, X), reset=False)
        return self.features_.transform(list(x)).T

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input columns. They must match any names seen in `fit`.

        Returns
        -------
        ndarray of str of shape (n_features_out,)
        """
        check_is_fitted(self)
        feature_map = self.features_
        if input_features is not None:
            # This raises scikit-learn's error if they differ from the fitted names.
            names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            feature_map = self._fit_feature_map(replace(self._first_row, input_names=tuple(names)))
        return np.array(feature_map.feature_names, dtype=object)

    def _fit_feature_map(self, rows: Rows) -> FeatureMap:
        return fit_feature_map(rows, resolve_encoding(self.encoding), degree=1, intercept=True)

    def _read_and_validate[T](self, X: Any, read: Callable[[], T], *, reset: bool) -> T:
        """Return `read()`. For invalid `X`, raise scikit-learn's error if it has one."""
        # scikit-learn's array checks accept only numbers.
        is_numeric = np.asarray(X).dtype.kind in NUMERIC_KINDS + "c" or hasattr(X, "tocsr")
        try:
            value = read()
        except SlopelabError:
            validate_data(self, X, reset=reset)
            raise
        validate_data(self, X, reset=reset, skip_check_array=not is_numeric)
        return value
