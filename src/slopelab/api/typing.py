"""The types of the public API's parameters. A test keeps them consistent with the settings."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, Required, TypedDict

from numpy.typing import ArrayLike

from slopelab.descent.optimizers.base import Optimizer
from slopelab.features.encodings import Encoding
from slopelab.models.losses.base import LinkLoss


class SupportsArrowStream(Protocol):
    """A table or chunked array that implements the Arrow PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None, /) -> Any: ...


class SupportsArrowArray(Protocol):
    """An array or record batch that implements the Arrow PyCapsule interface."""

    def __arrow_c_array__(self, requested_schema: Any = None, /) -> Any: ...


class SupportsToCSR(Protocol):
    """A SciPy sparse array or matrix."""

    def tocsr(self) -> Any:
        """Return the matrix in compressed sparse row format."""


# pandas objects implement `__array__`, so `ArrayLike` includes them.
type ColumnLike = ArrayLike | Sequence[Any] | SupportsArrowStream | SupportsArrowArray
type MatrixLike = ColumnLike | SupportsToCSR
type TableLike = ArrayLike | SupportsArrowStream | SupportsArrowArray
type FormulaData = TableLike | Mapping[str, Any]
type ColumnSelector = str | ColumnLike
type PredictionInput = MatrixLike | dt.date

type EncodingName = Literal["timestamp", "elapsed", "ordinal", "extraction", "periodic", "seasonal"]
type LossName = Literal["squared", "huber", "quantile", "logistic", "poisson", "gamma"]
type PenaltyName = Literal["none", "ridge", "lasso", "elastic_net"]
type OptimizerName = Literal["batch", "momentum", "adam", "sgd"]
type ScalingName = Literal["auto", "standard", "minmax", "whiten", "none"]
type TargetName = Literal["raw", "log", "log1p", "sqrt"]
type CovarianceName = Literal["auto", "classical", "robust"]
type PlotKind = Literal["fit", "cost", "residuals", "effects", "roc", "confusion", "boundary"]


class EncodingOptions(TypedDict, total=False):
    """A date encoding with its options."""

    name: Required[EncodingName]
    origin: str | dt.date | None
    cycle: Literal["yearly", "weekly", "daily"]
    harmonics: int


class LossOptions(TypedDict, total=False):
    """A loss with its options."""

    name: Required[LossName]
    quantile: float


class PenaltyOptions(TypedDict, total=False):
    """A penalty with its options."""

    name: Required[PenaltyName]
    strength: float | Literal["auto"]
    l1_ratio: float


class OptimizerOptions(TypedDict, total=False):
    """An optimizer with its options."""

    name: Required[OptimizerName]
    beta: float
    beta1: float
    beta2: float
    epsilon: float
    batch_size: int
    growth: float


class StopOptions(TypedDict, total=False):
    """The stopping criteria."""

    tolerance: float | None
    cost: float | None
    cost_change: float | None
    step: float | None
    max_iterations: int


type EncodingSetting = EncodingName | EncodingOptions | Encoding
type LossSetting = LossName | LossOptions | LinkLoss
type PenaltySetting = PenaltyName | PenaltyOptions
type OptimizerSetting = OptimizerName | OptimizerOptions | Optimizer
type AlphaSetting = float | Literal["auto"]
type InitSetting = Literal["zeros", "ones", "random"] | list[float] | tuple[float, ...]


class FitSettings(TypedDict, total=False):
    """The settings that `slopelab.fit` takes as keywords."""

    split: str | dt.date | float | None
    encoding: EncodingSetting
    degree: int
    intercept: bool
    scaling: ScalingName
    target: TargetName
    loss: LossSetting
    penalty: PenaltySetting
    optimizer: OptimizerSetting
    alpha: AlphaSetting
    init: InitSetting
    seed: int
    stop: StopOptions
    errors: CovarianceName
    forecast: str | dt.date | float | None
    horizon: int | None
    holidays: str | None
