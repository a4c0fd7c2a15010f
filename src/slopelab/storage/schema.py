"""The schemas of format version 4, which declare every key of every stored JSON file.

Each `NameSchema` mirrors the dataclass `Name`, which documents the fields. Conversion in both
directions matches attributes by name. To rename an attribute, rename it here too and preserve its
JSON key with `field(name="old_key")`. registry.py maps each top-level class to its schema.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field

from slopelab.data.arrays import Array

FORMAT_VERSION = 4

type Document = dict[str, Any]
type Migrations = dict[type[Struct], Callable[[Document], Document]]
type Status = Literal["converged", "stopped_early", "max_iterations", "diverged"]


class ComponentConfig:
    """The stored form of a component, such as an encoding: its name and options, as in conf/."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config


class NullableArray(np.ndarray[Any, Any]):
    """An array of floats that may hold NaN, which is stored as null."""


class DiagnosticSchema(Struct):
    """A note or warning: its code, and the parameters of its message."""

    code: str
    parameters: dict[str, Any] = {}


# data/raw/NAME/dataset.json


class ColumnFormatSchema(Struct):
    """How a column was written, so that new inputs are parsed the same way."""

    utc_offset: int | None = None
    numeric_date_format: str | None = field(default=None, name="packing")
    levels: list[str] = []
    offset_changes: list[tuple[int, int]] = []


class DroppedRowsSchema(Struct):
    """The rows of one file that were dropped for one cause."""

    file: str
    count: int
    line_numbers: list[int] = field(name="lines")
    cause: DiagnosticSchema
    reason: str = "with a missing value"  # the message of `cause`


class DatasetMetadataSchema(Struct):
    """The top level of dataset.json."""

    name: str
    title: str
    hash: str
    row_count: int = field(name="rows")
    input_names: list[str] = field(name="inputs")
    target_name: str = field(name="target")
    dropped: list[DroppedRowsSchema]
    notes: list[str]  # the messages of `diagnostics`
    diagnostics: list[DiagnosticSchema]
    origin: str | None
    is_simulated_fallback: bool = field(name="stand_in")
    column_formats: list[ColumnFormatSchema] = field(default_factory=list, name="notations")
    role_columns: dict[str, str] = field(default_factory=dict, name="roles")
    group_labels: list[str] = field(default_factory=list, name="groups")
    group_keys: dict[str, list[str]] = field(default_factory=dict, name="keys")
    currency: str | None = None
    formula: str | None = None
    class_labels: list[str] = field(default_factory=list, name="outcomes")


# data/settings/NAME/STAGE.json


class StagePlanSchema(Struct):
    """The top level of a stage's plan."""

    settings: dict[str, Any]
    file_hashes: dict[str, str | None] = {}
    overrides: dict[str, Any] = {}


# data/features/NAME.json


class InputColumnSchema(Struct):
    """A model input, with its date encoding if it has one."""

    name: str
    encoding: ComponentConfig | None
    column_format: ColumnFormatSchema = field(default_factory=ColumnFormatSchema, name="notation")


class InstructionSchema(Struct, omit_defaults=True):
    """One postfix instruction: an operand to push, an operator or a function."""

    operation: str
    value: float = 0.0


class ExpressionSchema(Struct):
    """Arithmetic on inputs. `text` is only a label, and is never parsed."""

    instructions: list[InstructionSchema]
    input_indices: list[int] = field(name="inputs")
    text: str


class SplineSchema(Struct):
    """One basis function of a natural cubic spline: its value and slope at each knot."""

    knots: list[float]
    values: list[float]
    slopes: list[float]


class FactorSchema(Struct, omit_defaults=True):
    """One factor of a term: a transformed component of an input."""

    input_index: int = field(name="input")
    component_index: int = field(default=0, name="part")
    power: float = 1
    centre: float = 0.0
    radius: float = 1.0
    reference: int | None = None
    function: Literal["log", "log1p", "sqrt", "exp", "abs"] | None = None
    expression: ExpressionSchema | None = None
    spline: SplineSchema | None = None


class TermSchema(Struct):
    """A product of factors."""

    factors: list[FactorSchema]


class FeatureMapSchema(Struct):
    """The mapping from input columns to features."""

    inputs: list[InputColumnSchema]
    terms: list[TermSchema]
    feature_names: list[str] = field(name="names")
    offset_terms: list[TermSchema] = field(default_factory=list, name="offsets")
    formula: str | None = None


class ScalingSchema(Struct):
    """The affine map from features to scaled features."""

    name: str
    shift: Array
    scale: Array
    whitening: Array | None


class SufficientStatisticsSchema(Struct):
    """The sufficient statistics for least squares."""

    row_count: int = field(name="rows")
    shift: Array
    factor: Array
    total_weight: float = field(default=0.0, name="weight")


class PrincipalAxesSchema(Struct):
    """The singular value decomposition of the standardised training features."""

    statistics: SufficientStatisticsSchema = field(name="summary")
    has_intercept: bool = field(name="intercept")
    mean: Array
    standard_deviation: Array = field(name="spread")
    directions: Array
    singular_values: Array = field(name="singular")
    projected_factor: Array = field(name="reduced")
    ols_half_mse: float = field(name="least_cost")
    y_mean: float
    y_standard_deviation: float = field(name="y_spread")


class DesignSchema(Struct):
    """The top level of the `features` stage's output."""

    feature_map: FeatureMapSchema = field(name="features")
    axes: PrincipalAxesSchema
    scaling: ScalingSchema


# training.json


class HistorySchema(Struct):
    """The cost and the scaled coefficients at each recorded iteration."""

    steps: Array
    costs: Array
    scaled_thetas: Array = field(name="path")


class TraceSchema(Struct):
    """The outcome and history of a descent."""

    solver: str
    status: Status
    stop_reason: str = field(name="rule")
    iterations: int
    alpha: float | None
    stable_alpha: float | None
    condition_number: float = field(name="condition")
    distance: float | None
    steps_needed: float | None
    history: HistorySchema


class ForecastFailureSchema(Struct):
    """The reason that a group has no backtest."""

    reason: str
    has_duplicate_dates: bool


class GroupBacktestsSchema(Struct):
    """The backtest results, by group code."""

    mae: NullableArray
    last_value_mae: NullableArray
    last_season_mae: NullableArray
    coverage: NullableArray
    point_counts: Array
    overlap: NullableArray
    origin_error_sums: NullableArray
    origin_point_counts: Array
    dates: Array
    actual: NullableArray
    forecast: NullableArray
    lower: NullableArray
    upper: NullableArray
    failures: dict[int, ForecastFailureSchema]


class TrainingRecordSchema(Struct):
    """The top level of training.json."""

    metadata: DatasetMetadataSchema = field(name="data")
    settings: dict[str, Any]
    feature_map: FeatureMapSchema = field(name="features")
    scaling: ScalingSchema
    trace: TraceSchema
    validation: ValidationResultSchema | None = None
    backtests: GroupBacktestsSchema | None = None


# model.json


class WhitenerSchema(Struct):
    """The linear map that decorrelates the features."""

    has_intercept: bool = field(name="intercept")
    mean: Array
    basis: Array


class NullSpaceSchema(Struct):
    """The feature directions that the training rows do not identify."""

    mean: Array
    standard_deviation: Array = field(name="spread")
    null_basis: Array = field(name="unseen")


class TemporalErrorsSchema(Struct):
    """The model of errors that are correlated over time."""

    date_count: int = field(name="steps")
    autocorrelation: float
    last_date: str
    segment_boundaries: Array = field(name="edges")
    endpoint_features: Array = field(name="ends")
    grid_days: Array = field(name="days")
    level_mean: Array
    level_variance: Array
    cross_covariance: Array = field(name="cross")
    coefficient_bias: Array = field(name="line_mean")
    coefficient_covariance: Array = field(name="line_covariance")
    degrees_of_freedom: float = field(name="freedom")
    row_variance: float
    row_degrees_of_freedom: float = field(name="row_freedom")


class StandardErrorsSchema(Struct):
    """Standard errors, with their method and degrees of freedom."""

    method: str
    values: Array
    degrees_of_freedom: Array = field(name="freedom")


class AutoregressiveErrorsSchema(Struct):
    """The AR(1) error model of models migrated from format version 1."""

    date_count: int = field(name="steps")
    first_date: str
    last_date: str
    spacing_days: float
    first_endpoint: Array = field(name="first")
    last_endpoint: Array = field(name="last")
    rho: Array
    weight: Array
    noise: Array
    correction: Array
    covariance: Array
    volatility: float
    row_variance: float
    degrees_of_freedom: float = field(name="freedom")


class PowerVarianceSchema(Struct):
    """The variance of a continuous response, as a power of its mean."""

    power: float
    centre: float
    dispersion: float
    degrees_of_freedom: float
    zero_rate: float | None
    is_nonnegative: bool


class PredictiveDistributionSchema(Struct):
    """The predictive distribution of a model with a log or logit link."""

    kind: Literal["probability", "count", "continuous"]
    precision: float
    overdispersion: float
    power_variance: PowerVarianceSchema | None = None


class CoefficientCovarianceSchema(Struct):
    """The covariance of the coefficients, as uncorrelated components."""

    mean: Array
    loadings: Array
    degrees_of_freedom: Array


class UncertaintySchema(Struct):
    """The quantities that standard errors and prediction intervals require."""

    row_count: int = field(name="rows")
    ols_half_mse: float = field(name="least_cost")
    whitener: WhitenerSchema
    optimization_error: Array = field(name="shortfall")
    temporal_errors: TemporalErrorsSchema | None = field(name="errors")
    null_space: NullSpaceSchema | None = None
    robust_errors: StandardErrorsSchema | None = field(default=None, name="robust")
    version1_errors: AutoregressiveErrorsSchema | None = field(default=None, name="version1")
    predictive_distribution: PredictiveDistributionSchema | None = field(
        default=None, name="outcome"
    )
    effective_rank: int | None = None
    covariance: CoefficientCovarianceSchema | None = None


class InputRangeSchema(Struct):
    """An input's range in the training rows."""

    low: float | str
    high: float | str


class ResponseTransformSchema(Struct):
    """The transform or link function of the response."""

    name: Literal["raw", "log", "log1p", "sqrt", "logit"] = "raw"


class StoredLossSchema(Struct):
    """The loss by which a model is judged."""

    name: str
    options: dict[str, Any]
    scale: float | None
    response_transform: ResponseTransformSchema = field(name="transform")


class LevelMeansSchema(Struct):
    """The means of the remaining features and of y in each level of an eliminated category."""

    input_index: int = field(name="input")
    weight_fractions: Array
    centre: Array
    deviations: Array
    tolerances: Array


class LevelCovarianceSchema(Struct):
    """The covariances of each level's mean."""

    variances: Array
    degrees_of_freedom: Array
    slope_covariances: Array | None = None
    reference_covariances: Array | None = None
    mean_variance: float = 0.0


class LevelBlockSchema(Struct):
    """The state of an eliminated category that intervals require."""

    term_index: int = field(name="term")
    means: LevelMeansSchema
    separated_codes: Array
    covariance: LevelCovarianceSchema | None = None


class LinearModelSchema(Struct):
    """A fitted model."""

    target_name: str = field(name="target")
    feature_map: FeatureMapSchema = field(name="features")
    scaling: ScalingSchema
    scaled_coefficients: Array = field(name="coefficients")
    uncertainty: UncertaintySchema
    input_ranges: list[InputRangeSchema] = field(name="spans")
    response_transform: ResponseTransformSchema = field(
        default_factory=ResponseTransformSchema, name="transform"
    )
    is_penalised: bool = field(default=False, name="penalised")
    event_label: str | None = field(default=None, name="event")
    level_block: LevelBlockSchema | None = None
    loss: StoredLossSchema | None = None


class GroupedModelSchema(Struct):
    """One fitted model for each group."""

    group_columns: list[InputColumnSchema] = field(name="by")
    group_codes: Array = field(name="keys")
    models: list[LinearModelSchema]


class SeriesHistorySchema(Struct):
    """The rows that a forecaster is conditioned on."""

    series_indices: Array
    timestamps: Array
    y: NullableArray
    regressors: list[NullableArray]


class FittedForecastsSchema(Struct):
    """The forecasts made at training time."""

    level: float
    origin_timestamps: Array
    timestamps: Array
    forecast: NullableArray
    lower: NullableArray
    upper: NullableArray
    regressors: list[NullableArray]


class ForecasterSchema(Struct):
    """A fitted forecaster."""

    target_name: str = field(name="target")
    inputs: list[InputColumnSchema]
    time_index: int
    group_codes: Array = field(name="keys")
    holidays: str | None
    max_y: float | None
    formula: str | None
    fitted: FittedForecastsSchema
    history: SeriesHistorySchema


class TrainingLossSchema(Struct):
    """A model's loss at training time."""

    value: float
    source: Literal["validation", "backtest", "training rows"]


class HistogramSchema(Struct):
    """An input's distribution in the training rows."""

    edges: list[float]
    counts: list[int]


class TrainingSummarySchema(Struct):
    """What `slopelab evaluate` compares new rows with."""

    loss: TrainingLossSchema | None
    histograms: list[HistogramSchema | None]
    role_columns: dict[str, str]
    class_labels: list[str]


class SavedModelSchema(Struct):
    """The top level of model.json."""

    theta: Array | None
    dataset: str
    title: str
    status: Status | None
    model: LinearModelSchema | None
    grouped_model: GroupedModelSchema | None = field(default=None, name="groups")
    forecaster: ForecasterSchema | None = None
    training_summary: TrainingSummarySchema | None = None


# metrics.json


class RowCountsSchema(Struct):
    """The numbers of training, test and dropped rows."""

    train: int
    test: int
    dropped: int


class ScoresSchema(Struct, omit_defaults=True):
    """The error metrics on one set of rows."""

    rmse: float
    mae: float
    r2: float | None
    auc: float | None = None


class BaselineScoreSchema(Struct):
    """The test scores of the baseline predictor."""

    rule: str
    test_cost: float
    test_loss: float | None = None


class LossBaselinesSchema(Struct):
    """The baselines' validation scores under the run's loss."""

    name: str
    baselines: dict[str, float]
    scale: float | None


class BlockScoresSchema(Struct):
    """The validation scores by block of rows."""

    costs: list[float]
    losses: list[float]
    weights: list[float]


class ValidationResultSchema(Struct):
    """The results of cross-validation."""

    method: str
    cost: float
    mean_cost: float
    last_value_cost: float | None
    fold_costs: list[float] = []
    horizon: int | None = None
    one_step_cost: float | None = None
    loss: float | None = None
    loss_baselines: LossBaselinesSchema | None = field(default=None, name="own")
    fold_losses: list[float] = []
    blocks: BlockScoresSchema | None = None


class PointForecastSchema(Struct):
    """A prediction and its interval at one input value."""

    x: str
    value: float
    lower: float | None
    upper: float | None


class BacktestScoresSchema(Struct):
    """The forecaster's backtest errors and interval coverage."""

    horizon: int
    points: int
    mae: float | None
    last_value_mae: float | None
    last_season_mae: float | None
    coverage: float | None
    origin_maes: list[float] = []
    overlap: float = 0.0


class CoefficientSchema(Struct):
    """An estimate with its standard error, confidence interval and p-value."""

    name: str
    estimate: float
    standard_error: float | None
    lower: float | None
    upper: float | None
    p_value: float | None


class JointTestSchema(Struct):
    """A joint significance test of consecutive coefficients."""

    name: str
    start_index: int = field(name="first")
    coefficient_count: int = field(name="count")
    p_value: float | None
    reason: str | None = None


class MetricsSchema(Struct):
    """The top level of metrics.json, and the entry of each group in it."""

    dataset: str
    status: Status | None
    iterations: int
    row_counts: RowCountsSchema = field(name="rows")
    train_cost: float | None
    test_cost: float | None
    validation_cost: float | None
    distance: float | None
    theta: list[float] | None
    standard_errors: list[float | None] | None
    train: ScoresSchema | None
    test: ScoresSchema | None
    baseline: BaselineScoreSchema | None
    validation: ValidationResultSchema | None
    forecast: PointForecastSchema | None
    notes: list[str]  # the messages of `diagnostics`
    diagnostics: list[DiagnosticSchema]
    train_loss: float | None = None
    test_loss: float | None = None
    validation_loss: float | None = None
    coefficients: list[CoefficientSchema] | None = None
    standard_error_method: str | None = None
    joint_tests: list[JointTestSchema] | None = None
    average_effects: list[CoefficientSchema] | None = None
    probability_effects: list[CoefficientSchema] | None = None
    adjusted_r2: float | None = None
    penalty_strength: float | None = None
    penalty_l1_ratio: float | None = None
    forecaster: PointForecastSchema | None = None
    backtest: BacktestScoresSchema | None = None
    forecast_test: BacktestScoresSchema | None = None
    group: str | None = None
    groups: list[MetricsSchema] | None = None


# run.json


class GitStateSchema(Struct):
    """A commit, and whether the working tree differed from it."""

    commit: str | None
    is_dirty: bool = field(name="dirty")


class RunMetadataSchema(Struct):
    """The top level of run.json."""

    kind: Literal["pipeline", "run", "sweep", "forecast"]
    name: str
    identity: str
    command: str
    git: GitStateSchema
    is_tracked: bool = field(name="tracked")
    sweep_key: str | None = field(name="sweep")
    user: str | None = None
    config: dict[str, Any] = {}
    location: str | None = None
    entry: str | None = None
    dvc_experiment: str | None = None


# sweep.json


class SweepRecordSchema(Struct):
    """The top level of sweep.json."""

    key: str
    name: str
    command: str
    git: GitStateSchema
    user: str | None
    trial_identities: list[str] = field(name="points")
    has_winner: bool
    description: str = ""
    ranks_within_noise: list[int] = []
