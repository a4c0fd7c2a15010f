"""`slopelab.fit`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack, overload

import numpy as np

from slopelab import experiment
from slopelab.api.grouped_result import GroupedResult
from slopelab.api.result import Result
from slopelab.api.typing import ColumnLike, ColumnSelector, FitSettings, FormulaData, MatrixLike
from slopelab.data.blocks import BLOCK_CELLS
from slopelab.data.dataset import Dataset
from slopelab.data.progress import track_descent_progress
from slopelab.data.rows import Rows, to_role_fields
from slopelab.data.sparse import SparseColumns
from slopelab.errors import SlopelabError
from slopelab.experiment.settings import SETTING_KEYS, ExperimentSettings
from slopelab.models.losses.residual import SQUARED
from slopelab.readers.frames.training_rows import read_formula, read_xy
from slopelab.settings.validation import check_known_keys

DEFAULT_SETTINGS = ExperimentSettings()


@overload
def fit(
    X: MatrixLike,
    y: ColumnLike,
    *,
    weights: ColumnSelector | None = None,
    where: ColumnSelector | None = None,
    by: None = None,
    cluster: ColumnSelector | None = None,
    **settings: Unpack[FitSettings],
) -> Result: ...


@overload
def fit(
    X: MatrixLike,
    y: ColumnLike,
    *,
    weights: ColumnSelector | None = None,
    where: ColumnSelector | None = None,
    by: ColumnSelector,
    cluster: ColumnSelector | None = None,
    **settings: Unpack[FitSettings],
) -> GroupedResult: ...


@overload
def fit(
    X: str,
    y: FormulaData | None = None,
    *,
    data: FormulaData | None = None,
    weights: ColumnSelector | None = None,
    where: ColumnSelector | None = None,
    by: None = None,
    cluster: ColumnSelector | None = None,
    **settings: Unpack[FitSettings],
) -> Result: ...


@overload
def fit(
    X: str,
    y: FormulaData | None = None,
    *,
    data: FormulaData | None = None,
    weights: ColumnSelector | None = None,
    where: ColumnSelector | None = None,
    by: ColumnSelector,
    cluster: ColumnSelector | None = None,
    **settings: Unpack[FitSettings],
) -> GroupedResult: ...


def fit(
    X: MatrixLike | str,
    y: ColumnLike | FormulaData | None = None,
    *,
    data: FormulaData | None = None,
    weights: ColumnSelector | None = None,
    where: ColumnSelector | None = None,
    by: ColumnSelector | None = None,
    cluster: ColumnSelector | None = None,
    **settings: Unpack[FitSettings],
) -> Result | GroupedResult:
    """Fit a linear or generalised linear model by gradient descent.

    The linear predictor is h(x) = θ₀ + θ₁x₁ + … + θₙxₙ. The inputs are never modified.

    Parameters
    ----------
    X : array-like, sparse matrix or table of shape (n_rows,) or (n_rows, n_columns), or str
        Numbers, dates or text, from NumPy, pandas, Polars or Arrow. A string is a formula, such
        as ``"log(y) ~ a + b"``; rows with a missing value in a column that the fit uses are then
        dropped.
    y : array-like of shape (n_rows,)
        The target. After a formula, this position takes `data` instead.
    data : table or dict of array-like, optional
        The columns that the formula refers to.
    weights : str or array-like of shape (n_rows,), optional
        The row weights, or the name of their column.
    where : str, list of str or array-like of shape (n_rows,), optional
        Conditions such as ``"region=North"``, or a boolean mask, that select the rows to fit.
    by : str, array-like of shape (n_rows,), or a list of these, optional
        The columns that define groups. Each group gets a separate model.
    cluster : str or array-like of shape (n_rows,), optional
        The cluster labels for cluster-robust standard errors, or the name of their column.
    **settings
        The keywords below. A setting with options takes a dict, such as
        ``optimizer={"name": "momentum", "beta": 0.5}``.

    Other Parameters
    ----------------
    loss : {"squared", "huber", "quantile", "logistic", "poisson", "gamma"}, dict or Loss
        The loss to minimise, by default "squared".
        Its option is ``quantile``.
    penalty : {"none", "ridge", "lasso", "elastic_net"} or dict, default="none"
        The regularisation. Its options are ``strength``, which cross-validation selects by
        default, and ``l1_ratio``.
    encoding : str, dict or Encoding, default="elapsed"
        The encoding of dates: "timestamp", "elapsed", "ordinal", "extraction", "periodic" or
        "seasonal". Its options are ``origin``, ``cycle`` and ``harmonics``.
    degree : int, default=1
        The highest power of each feature, from 1 to 15. No interactions are added.
    intercept : bool, default=True
        If False, θ₀ is 0 and no feature is centred.
    target : {"raw", "log", "log1p", "sqrt"}, default="raw"
        The transform of `y`. Predictions are on the original scale.
    scaling : {"auto", "standard", "minmax", "whiten", "none"}, default="auto"
        The coordinates of the descent. θ is always reported in the features' units.
    optimizer : {"batch", "momentum", "adam", "sgd"}, dict or Optimizer, default="batch"
        The update rule. The options are ``beta`` for momentum; ``beta1``, ``beta2`` and
        ``epsilon`` for Adam; and ``batch_size`` and ``growth`` for SGD.
    alpha : float or "auto", default="auto"
        The learning rate.
    init : {"zeros", "ones", "random"} or list of float, default="zeros"
        The initial θ: a rule in scaled coordinates, or values in the features' units.
    seed : int, default=0
        The random seed for ``init="random"`` and ``optimizer="sgd"``.
    stop : dict, optional
        The stopping criteria ``tolerance``, ``cost``, ``cost_change``, ``step`` and
        ``max_iterations``. The first that is met ends the descent.
    errors : {"auto", "classical", "robust"}, default="auto"
        The covariance estimator for standard errors.
    split : str, date or float, optional
        The first test date, or the fraction of rows to hold out as a test set.
    forecast : str, date or float, optional
        A date or number at which the summary evaluates the model.
    horizon : int, optional
        The number of periods that the summary forecasts and backtests.
    holidays : str, optional
        The forecaster's holiday calendar, such as "US", "AU-VIC" or "NYSE".

    Returns
    -------
    Result or GroupedResult
        A `GroupedResult` if `by` is given. Divergence is reported in ``status``, not raised.

    Raises
    ------
    SlopelabError
        If the data or a setting is invalid, or a keyword is unknown.

    Examples
    --------
    >>> import slopelab
    >>> x, y = [5, 6, 7, 8, 9], [30, 40, 50, 60, 70]
    >>> result = slopelab.fit(x, y)
    >>> result.status, result.theta.round(9).tolist()
    ('converged', [-20.0, 10.0])
    >>> slopelab.fit(x, y, scaling="none", alpha=0.1).status
    'diverged'
    >>> slopelab.fit(x, y, optimizer="momentum", stop={"max_iterations": 3}).status
    'max_iterations'
    >>> slopelab.fit("y ~ x + log(x)", data={"x": x, "y": y}).feature_names
    ('x', 'log(x)')
    """
    roles: dict[str, Any] = {"weights": weights, "where": where, "by": by, "cluster": cluster}
    if isinstance(X, str):
        table = data if y is None else y
        dataset = read_formula(X, table, **roles)
        return fit_dataset(dataset, settings, _find_pandas_index(table), owns_rows=True)
    if y is None or data is not None:
        raise SlopelabError("Pass X and y, or a formula and its data: fit('y ~ x', data=frame).")
    return fit_dataset(read_xy(X, y, **roles), settings, _find_pandas_index(y, X))


def fit_dataset(
    dataset: Dataset, config: Mapping[str, Any], index: Any, *, owns_rows: bool = False
) -> Result | GroupedResult:
    """Fit `dataset` with the settings in `config`.

    `index` is None, or the pandas index of the caller's rows before any were excluded. `owns_rows`
    says that no column is a view of the caller's arrays.
    """
    check_known_keys(config, SETTING_KEYS)
    settings = ExperimentSettings.parse(config) if config else DEFAULT_SETTINGS
    rows = dataset.rows
    if rows.line_numbers is not None and (index is None or len(index) > len(rows)):
        positions = np.asarray(rows.line_numbers) - 1
        index = positions if index is None else index[positions]

    # A copy protects the result from later changes to the caller's arrays. Its cost matters only
    # relative to a large numeric least-squares fit.
    is_numeric_least_squares = settings.descent.loss == SQUARED and not (
        dataset.metadata.group_labels or rows.column_formats
    )
    is_copied = not is_numeric_least_squares or len(rows) * len(rows.input_names) <= BLOCK_CELLS
    rows = _copy_rows(rows) if is_copied and not owns_rows else replace(rows, line_numbers=None)
    dataset = replace(dataset, rows=rows)

    # Constant features are allowed, since scikit-learn expects a fit even on a single row.
    prepared_data = experiment.prepare_data(dataset, settings, allow_constant_features=True)
    with track_descent_progress(settings.descent.stop.max_iterations) as progress:
        run = experiment.train_model(prepared_data, settings, progress)
    if isinstance(run, experiment.TrainedGroups):
        return GroupedResult(run, index)
    return Result(run, index, is_copied or owns_rows)


def _find_pandas_index(*arguments: Any) -> Any:
    """Return the index of the first pandas object in `arguments`, or None."""
    return next((argument.index for argument in arguments if hasattr(argument, "iloc")), None)


def _copy_rows(rows: Rows) -> Rows:
    x = rows.x
    if isinstance(x, SparseColumns):
        x = SparseColumns(x.matrix.copy())
    elif isinstance(x, np.ndarray):
        x = x.copy(order="K")
    else:
        x = [column.copy() for column in x]
    role_columns = {role: column.copy() for role, column in rows.role_columns.items()}
    return replace(rows, x=x, y=rows.y.copy(), line_numbers=None, **to_role_fields(role_columns))
