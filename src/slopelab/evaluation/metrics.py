"""The contents of metrics.json, and the steps that compute them."""

from dataclasses import dataclass, replace

import numpy as np

from slopelab.data.arrays import DATE_DTYPE, Array
from slopelab.data.batch import (
    as_column,
    get_uniform,
    map_members,
    require_unbatched,
    to_optional,
    to_scalar,
)
from slopelab.data.blocks import find_first_index, iter_column_blocks, map_blocks
from slopelab.data.dataset import DatasetMetadata
from slopelab.data.date_formatting import format_times
from slopelab.data.frequency import generate_next_dates
from slopelab.data.holidays import HolidayCalendar
from slopelab.data.rows import Rows
from slopelab.data.split import TrainTestSplit
from slopelab.descent.trace import Status, Trace
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.baselines import compute_last_value, fit_null_model, get_last_value_name
from slopelab.evaluation.cross_validation import ValidationResult
from slopelab.evaluation.diagnostics import diagnose_coverage, diagnose_inputs
from slopelab.evaluation.outliers import get_row_parameters
from slopelab.evaluation.overflow import require_no_overflow
from slopelab.features.response import ResponseTransform
from slopelab.forecasting.backtest import BacktestScores
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.forecasting.diagnostics import (
    diagnose_assumptions,
    diagnose_backtest,
    diagnose_effects,
    diagnose_failures,
)
from slopelab.forecasting.series import MAX_HORIZON
from slopelab.inference.coefficients import (
    Coefficient,
    JointTest,
    build_coefficient_table,
)
from slopelab.models.linear_model import LinearModel
from slopelab.models.losses.base import LinkLoss
from slopelab.models.losses.residual import SQUARED
from slopelab.settings.validation import (
    DATE,
    NULL,
    NUMBER,
    STRING,
    declare_setting,
    make_integer_constraint,
)

MAX_AUC_ROWS = 2**21
MAX_FREQUENCY_ROWS = 100_000  # the latest rows, from which the next date is inferred


@dataclass(frozen=True)
class ForecastSettings:
    """What to predict: the input `forecast`, and `horizon` periods with a calendar's `holidays`."""

    forecast: str | float | None = declare_setting(None, DATE | NUMBER | NULL)
    horizon: int | None = declare_setting(None, make_integer_constraint(1, MAX_HORIZON) | NULL)
    holidays: str | None = declare_setting(None, STRING | NULL)

    def __post_init__(self) -> None:
        if self.holidays is not None:
            HolidayCalendar(self.holidays)  # raises for an unknown calendar


@dataclass(frozen=True)
class RowCounts:
    """The numbers of training, test and dropped rows."""

    train: int
    test: int
    dropped: int


@dataclass(frozen=True)
class Scores:
    """A model's weighted scores on one set of rows. The errors are in y's original units."""

    rmse: float
    mae: float
    r2: float | None  # None if y is constant
    auc: float | None = None  # the area under the ROC curve, for the logit link
    # Not stored: `Metrics` derives its losses from `loss`, and groups are pooled by weight.
    loss: float | None = None
    total_weight: float = 0.0


@dataclass(frozen=True)
class PointForecast:
    """A prediction at the input labelled `x`, with its 95% prediction interval."""

    x: str
    value: float
    lower: float | None  # None if there are no residual degrees of freedom
    upper: float | None


@dataclass(frozen=True)
class BaselineScore:
    """The test scores of the baseline named `rule`."""

    rule: str
    test_cost: float
    test_loss: float | None = None  # of the null model, unless the loss is the squared loss


@dataclass(frozen=True)
class Metrics:
    """The results of a run. Fields that do not apply to it are None.

    Attributes
    ----------
    status : str or None
        How the descent ended. None for `slopelab forecast`, which has no descent.
    train_cost, test_cost, validation_cost : float
        Half the mean squared error, in y's original units.
    train_loss, test_loss, validation_loss : float
        The mean of the fitted loss.
    distance : float
        The distance of θ from the optimum, as `Trace.distance` defines it.
    theta, standard_errors : list
        The intercept and the slopes, in the features' original units.
    forecast, forecaster : PointForecast
        The prediction of the regression, and the next value of the time-series forecaster.
    backtest, forecast_test : BacktestScores
        The forecaster's scores from earlier origins, and on the test rows within the horizon.
    average_effects, probability_effects : list of Coefficient
        Average marginal effects on the fitted response, such as log y, and on the probability.
    penalty_strength, penalty_l1_ratio : float
        The values that were fitted, after resolving `auto`.
    group, groups : str, list of Metrics
        The label of a group's metrics, and the groups of pooled metrics.
    """

    dataset: str
    status: Status | None
    iterations: int
    row_counts: RowCounts
    train_cost: float | None = None
    test_cost: float | None = None
    validation_cost: float | None = None
    train_loss: float | None = None
    test_loss: float | None = None
    validation_loss: float | None = None
    distance: float | None = None
    theta: list[float] | None = None
    standard_errors: list[float | None] | None = None
    coefficients: list[Coefficient] | None = None
    train: Scores | None = None
    test: Scores | None = None
    baseline: BaselineScore | None = None
    validation: ValidationResult | None = None
    forecast: PointForecast | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    standard_error_method: str | None = None
    joint_tests: list[JointTest] | None = None
    average_effects: list[Coefficient] | None = None
    probability_effects: list[Coefficient] | None = None
    adjusted_r2: float | None = None
    penalty_strength: float | None = None
    penalty_l1_ratio: float | None = None
    forecaster: PointForecast | None = None
    backtest: BacktestScores | None = None
    forecast_test: BacktestScores | None = None
    group: str | None = None
    groups: list[Metrics] | None = None

    @property
    def has_model(self) -> bool:
        """Whether the descent produced a model, even an unconverged one."""
        return self.status != "diverged"

    def with_scores(
        self, train: Scores | None, test: Scores | None, validation: ValidationResult | None
    ) -> Metrics:
        """Return a copy with these scores, and with the costs and losses derived from them."""
        # The folds are fitted to the optimum, so their scores are not those of an unconverged θ.
        applicable = validation if self.status == "converged" else None
        return replace(
            self,
            train=train,
            test=test,
            validation=validation,
            train_cost=train.rmse**2 / 2 if train else None,
            test_cost=test.rmse**2 / 2 if test else None,
            validation_cost=applicable.cost if applicable else None,
            train_loss=train.loss if train else None,
            test_loss=test.loss if test else None,
            validation_loss=applicable.loss if applicable else None,
        )


def build_base_metrics(
    metadata: DatasetMetadata,
    split: TrainTestSplit,
    trace: Trace,
    diagnostics: tuple[Diagnostic, ...],
) -> Metrics:
    """Return the metrics that need no model, and so exist even if the descent diverged."""
    dropped_count = sum(rows.count for rows in metadata.dropped)
    distance = None if trace.distance is None else map_members(_round_distance, trace.distance)
    return Metrics(
        dataset=metadata.name,
        status=trace.status,
        iterations=trace.iterations,
        row_counts=RowCounts(len(split.train), len(split.test or ()), dropped_count),
        distance=distance,
        diagnostics=diagnostics,
    )


def evaluate_model(
    metrics: Metrics,
    split: TrainTestSplit,
    model: LinearModel,
    loss: LinkLoss,
    validation: ValidationResult | None,
    settings: ForecastSettings,
) -> Metrics:
    """Return `metrics` with the scores, coefficients and point forecast of `model`.

    Dated training rows must be in time order.
    """
    train = split.train
    test, diagnostics = _select_estimable_rows(model, split.test)
    train_scores = compute_scores(model, train, loss)
    test_scores = compute_scores(model, test, loss) if test else None
    if test:
        diagnostics += diagnose_coverage(model, test)
    forecast = None
    x = get_forecast_input(train, settings)
    if x is not None:
        if settings.forecast is not None:
            require_unbatched(model.scaled_coefficients, 1)
            require_no_overflow(model, [x], model.predict([x]))
        label = format_times(x, x if train.dates is None else np.asarray(train.dates[-2:]))[0]
        forecast = _build_point_forecast(model, [x], label)
        diagnostics += diagnose_inputs(model, [x])
    coefficients = build_coefficient_table(model)
    adjusted_r2 = _compute_adjusted_r2(model, train, train_scores) if loss.link == "raw" else None
    return replace(
        metrics.with_scores(train_scores, test_scores, validation),
        theta=[coefficient.estimate for coefficient in coefficients],
        standard_errors=[coefficient.standard_error for coefficient in coefficients],
        coefficients=coefficients,
        standard_error_method=model.uncertainty.method,
        adjusted_r2=adjusted_r2,
        baseline=_score_baseline(model, train, test, loss) if test else None,
        forecast=forecast,
        diagnostics=(*metrics.diagnostics, *diagnostics),
    )


def add_forecast_metrics(
    metrics: Metrics, forecast: DatasetForecast | None, settings: ForecastSettings
) -> Metrics:
    """Return `metrics` with the forecaster's next value and, given a horizon, its scores."""
    if forecast is None:
        return metrics
    diagnostics = (*metrics.diagnostics, *diagnose_failures(forecast))
    if settings.horizon:
        diagnostics = (
            *diagnose_backtest(forecast),
            *diagnostics,
            *diagnose_effects(forecast),
            *diagnose_assumptions(forecast),
        )
    forecasts = forecast.forecasts
    next_value = PointForecast(
        x=format_times(forecast.restore_time_format(forecasts.dates[:1]), forecasts.last_dates)[0],
        value=float(forecasts.forecast[0]),
        lower=float(forecasts.lower[0]),
        upper=float(forecasts.upper[0]),
    )
    return replace(
        metrics,
        forecaster=None if forecast.group_column else next_value,
        backtest=forecast.compute_backtest_scores() if settings.horizon else None,
        forecast_test=forecast.compute_test_scores() if settings.horizon else None,
        diagnostics=diagnostics,
    )


def get_forecast_input(train: Rows, settings: ForecastSettings) -> Array | None:
    """Return the input to predict at, with shape (1,): `settings.forecast`, or the next date."""
    value = settings.forecast
    is_dated = train.dates is not None
    has_single_input = len(train.input_names) == 1
    if value is None:
        if not (has_single_input and is_dated):
            return None
        assert train.dates is not None
        return generate_next_dates(np.asarray(train.dates[-MAX_FREQUENCY_ROWS:]), 1)
    if not has_single_input or (train.column_formats and train.column_formats[0].levels):
        raise SlopelabError(
            f"forecast={value} requires a model of one date or numeric input. For other models, "
            "use `slopelab predict`, or predict() in Python."
        )
    if isinstance(value, str) != is_dated:
        expected = "a date" if is_dated else "a number"
        raise SlopelabError(
            f"forecast must be {expected}, like {train.input_names[0]}; got {value}."
        )
    return np.array([value], DATE_DTYPE if is_dated else float)


def predict_point(model: LinearModel, x: list[Array], label: str) -> PointForecast | None:
    """Predict one row; return None if an input is missing or outside the model's domain."""
    if any(np.isnan(column[0]) for column in x):
        return None
    try:
        return _build_point_forecast(model, x, label)
    except SlopelabError:  # such as log(0); the forecaster takes the input untransformed
        return None


def compute_scores(model: LinearModel, rows: Rows, loss: LinkLoss) -> Scores:
    """Score `model` in one pass over `rows`."""
    transform = _get_target_transform(model, loss)
    is_least_squares = loss == SQUARED and transform.is_identity
    # Shifting y by one of its values avoids cancellation in its variance.
    y_offset = rows.load_rows(slice(len(rows) // 2, len(rows) // 2 + 1)).y.astype(float)
    sums = np.zeros((5, *y_offset.shape[:-1]))
    for block in rows.iter_blocks(len(model.inputs)):
        eta = model.compute_linear_predictor(block.x)
        y = block.y.astype(float, copy=False)
        errors = model.response_transform.invert_clipped(eta) - y
        deviations = y - y_offset
        summands = [errors**2, np.abs(errors), deviations, deviations**2]
        if not is_least_squares:
            with np.errstate(all="ignore"):  # a test row may be outside the transform's domain
                summands.append(loss.loss(eta, transform.forward(y)))
        sums[: len(summands)] += [block.compute_weighted_sum(summand) for summand in summands]
    total_weight = rows.sum_weights()
    mse, mae, first_moment, second_moment, mean_loss = map(to_scalar, sums / total_weight)
    variance = second_moment - first_moment**2
    has_variance = variance > (1e-14 * (y_offset[..., 0] + first_moment)) ** 2
    return Scores(
        rmse=to_scalar(np.sqrt(mse)),
        mae=mae,
        r2=1 - mse / variance if get_uniform(has_variance) else None,
        auc=_compute_auc(model, rows.sample_evenly(MAX_AUC_ROWS)) if loss.link == "logit" else None,
        loss=to_optional(mse / 2 if is_least_squares else mean_loss),
        total_weight=total_weight,
    )


def _compute_auc(model: LinearModel, rows: Rows) -> float | None:
    """Return the weighted Mann–Whitney statistic, in which a tie counts as half a pair."""
    ranks = np.unique(model.compute_linear_predictor(rows.x), return_inverse=True)[1]
    weights = 1.0 if rows.weights is None else rows.weights
    positives = np.bincount(ranks, weights * rows.y)
    negatives = np.bincount(ranks, weights * (1.0 - rows.y))
    pair_weight = positives.sum() * negatives.sum()
    if not pair_weight:
        return None
    return float(positives @ (negatives.cumsum() - negatives / 2) / pair_weight)


def _compute_adjusted_r2(model: LinearModel, train: Rows, scores: Scores) -> float | None:
    """Return the adjusted R² of the fitted response, which is log y under target=log."""
    row_count = model.uncertainty.row_count
    degrees_of_freedom = model.uncertainty.degrees_of_freedom
    if degrees_of_freedom < 1 or model.is_penalised:
        return None
    if not model.response_transform.is_identity:
        transformed_rows = model.response_transform.transform_rows(train)
        identity_model = replace(model, response_transform=ResponseTransform())
        scores = compute_scores(identity_model, transformed_rows, SQUARED)
    if scores.r2 is None:
        return None
    return 1 - (1 - scores.r2) * (row_count - 1) / degrees_of_freedom


def _score_baseline(model: LinearModel, train: Rows, test: Rows, loss: LinkLoss) -> BaselineScore:
    """Score the training mean or, for dated rows, the last training value on the test rows."""
    dates = train.dates
    if dates is None:
        name, prediction = "mean", train.compute_target_mean()
    else:
        name = get_last_value_name(len(dates) > 1 and dates[-2] == dates[-1])
        prediction = compute_last_value(train)
    sum_of_squares = sum(
        to_scalar(block.compute_weighted_sum((block.y - as_column(prediction)) ** 2))
        for block in test.iter_blocks()
    )
    cost = sum_of_squares / test.sum_weights() / 2
    if loss == SQUARED:
        return BaselineScore(name, cost)
    transformed_train = _get_target_transform(model, loss).transform_rows(train, model.feature_map)
    null_coefficients = np.zeros(len(model.scaled_coefficients))
    null_coefficients[0] = fit_null_model(loss, transformed_train)
    null_model = replace(model, scaled_coefficients=null_coefficients)
    return BaselineScore(name, cost, compute_scores(null_model, test, loss).loss)


def _select_estimable_rows(
    model: LinearModel, test: Rows | None
) -> tuple[Rows | None, list[Diagnostic]]:
    """Return the test rows whose predictions are estimable, and a diagnostic of any others."""
    if test is None or not (model.uncertainty.null_space or model.level_block):
        return test, []
    is_estimable = map_blocks(lambda *x: ~model.find_inestimable_rows(list(x)), *test.x)
    estimable_count = sum(int(block.sum()) for block in iter_column_blocks(is_estimable))
    if estimable_count == len(test):
        return test, []
    first_index = find_first_index(np.logical_not, is_estimable) or 0
    diagnostic = make_diagnostic(
        "inestimable_test_rows",
        row_count=len(test) - estimable_count,
        **get_row_parameters(test, first_index),
    )
    return test.filter_by_mask(is_estimable) if estimable_count else None, [diagnostic]


def _build_point_forecast(model: LinearModel, x: list[Array], label: str) -> PointForecast | None:
    """Return the prediction for one row, or None if it is not estimable."""
    value, lower, upper = (to_scalar(column[..., 0]) for column in model.predict_with_interval(x))
    if not get_uniform(np.isfinite(value)):
        return None
    return PointForecast(label, value, to_optional(lower), to_optional(upper))


def _round_distance(distance: float) -> float:
    """Drop the digits that are rounding error, which differs between machines."""
    return round(float(f"{distance:.2g}"), 13)


def _get_target_transform(model: LinearModel, loss: LinkLoss) -> ResponseTransform:
    """Return the transform applied to y before `loss`. A link transforms η instead of y."""
    return ResponseTransform() if loss.has_nonlinear_link else model.response_transform
