"""The data that runs share if they have the same dataset and feature settings."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from slopelab.data.dataset import Dataset
from slopelab.data.rows import Rows
from slopelab.data.split import TrainTestSplit
from slopelab.diagnostics import Diagnostic
from slopelab.errors import SlopelabError
from slopelab.evaluation.diagnostics import diagnose_columns, diagnose_fit, has_binary_target
from slopelab.features.design import (
    Design,
    FeatureSettings,
    build_feature_map,
    check_dummy_count,
    fit_design,
)
from slopelab.features.feature_map import FeatureMap
from slopelab.features.levels import MIN_ELIMINATED_LEVELS, find_eliminable_term
from slopelab.features.response import ResponseTransform
from slopelab.features.term_builder import MAX_FEATURES
from slopelab.features.within_design import WithinDesign, fit_within_design
from slopelab.inference.least_squares import LeastSquaresProblem
from slopelab.inference.level_covariance import WithinProblem
from slopelab.models.linear_model import InputRange
from slopelab.models.losses.base import LinkLoss

MAX_NAMED_FEATURES = 20


class ResultCache:
    """Results by key. It is pickled with its `PreparedData`, so a sweep's workers share it."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result for `key`, calling `compute` only if there is none yet."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]


@dataclass(frozen=True)
class PreparedData:
    """A split dataset with its design, and a cache of the results that depend only on these."""

    dataset: Dataset
    split: TrainTestSplit
    response_transform: ResponseTransform
    transformed_train: Rows  # the training rows, with the response transform applied to y
    design: Design
    cache: ResultCache = field(default_factory=ResultCache, repr=False, compare=False)


def prepare_split(
    dataset: Dataset, split: TrainTestSplit, settings: FeatureSettings, design: Design | None = None
) -> PreparedData:
    """Transform the training rows' response and, unless it is given, fit the `design` to them."""
    response_transform = ResponseTransform(settings.target)
    if design and any(
        len(spec.levels) >= MIN_ELIMINATED_LEVELS for spec in design.feature_map.inputs
    ):
        design = None  # a stored design has no level means
    if design:
        feature_map = design.feature_map
    else:
        feature_map = build_feature_map(split.train, settings, dataset.metadata.formula)
    transformed_train = response_transform.transform_rows(split.train, feature_map)
    design = design or _fit_design(dataset, transformed_train, settings, feature_map)
    return PreparedData(dataset, split, response_transform, transformed_train, design)


def _fit_design(
    dataset: Dataset, rows: Rows, settings: FeatureSettings, feature_map: FeatureMap
) -> Design:
    """Fit the design, without its largest category if that can be eliminated."""
    if term := find_eliminable_term(feature_map, settings.intercept):
        is_grouped = "by" in dataset.metadata.role_columns
        if is_grouped or settings.scaling != "auto":
            check_dummy_count(feature_map, "by" if is_grouped else f"scaling={settings.scaling}")
        elif len(feature_map.feature_names) - feature_map.is_dummy.sum() <= MAX_FEATURES:
            return fit_within_design(term, rows)
        else:
            check_dummy_count(feature_map, f"over {MAX_FEATURES:,} numeric features")
    return fit_design(rows, settings, feature_map)


def check_features_vary(design: Design) -> None:
    """Raise `SlopelabError` if there are features and all of them are constant."""
    names = design.feature_map.feature_names
    if names and not design.absorbed_count and design.axes.is_constant.all():
        raise SlopelabError(
            f"Every feature ({', '.join(names[:MAX_NAMED_FEATURES])}) is constant in the training "
            "rows, so there is no slope to fit. Choose another column, encoding or split."
        )


def sort_train_rows(data: PreparedData) -> Rows:
    """Return the training rows in date order. The result is cached."""
    return data.cache.get_or_compute("sorted train", data.split.train.sort_by_date)


def build_ols_problem(data: PreparedData) -> LeastSquaresProblem:
    """Return the least-squares problem on the training rows. The result is cached."""
    design, rows = data.design, data.transformed_train
    return data.cache.get_or_compute(
        "ols problem",
        lambda: (
            WithinProblem(design, rows)
            if isinstance(design, WithinDesign)
            else LeastSquaresProblem(design, rows)
        ),
    )


def compute_input_ranges(data: PreparedData) -> tuple[InputRange, ...]:
    """Compute the range of each input in the training rows. The result is cached."""
    return data.cache.get_or_compute(
        "input ranges", lambda: tuple(map(InputRange.from_column, data.split.train.x))
    )


def diagnose_data(data: PreparedData, loss: LinkLoss) -> tuple[Diagnostic, ...]:
    """Check the columns and, unless `loss` has a link, the least-squares residuals."""
    if loss.link != "raw":
        return tuple(diagnose_columns(data.dataset.metadata, data.design, data.split.train))
    return data.cache.get_or_compute("ols diagnostics", lambda: _diagnose_least_squares(data))


def _diagnose_least_squares(data: PreparedData) -> tuple[Diagnostic, ...]:
    train = sort_train_rows(data)
    column_diagnostics = tuple(diagnose_columns(data.dataset.metadata, data.design, train))
    if has_binary_target(train):
        return *column_diagnostics, Diagnostic("binary_target")
    if not data.design.axes.is_decomposed:
        return column_diagnostics
    rows = data.response_transform.transform_rows(train, data.design.feature_map)
    temporal_errors = build_ols_problem(data).uncertainty.temporal_errors
    return *column_diagnostics, *diagnose_fit(data.design, rows, temporal_errors)
