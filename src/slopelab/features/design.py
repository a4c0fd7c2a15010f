"""The design: the features of the training rows, and the scaled coordinates of the descent."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array, Columns
from slopelab.data.batch import as_column
from slopelab.data.dataset import Dataset
from slopelab.data.memory import check_memory_for_rows
from slopelab.data.rows import Rows
from slopelab.errors import SlopelabError
from slopelab.features.encodings import Elapsed, Encoding, resolve_encoding
from slopelab.features.feature_map import FeatureMap
from slopelab.features.formula_terms import FormulaTermBuilder
from slopelab.features.principal_axes import (
    PrincipalAxes,
    Whitener,
    compute_column_norms,
    compute_principal_axes,
    invert_nonzero,
)
from slopelab.features.response import TARGET_TRANSFORMS
from slopelab.features.scaling import SCALINGS, Scaling, fit_scaling
from slopelab.features.sufficient_statistics import compute_sufficient_statistics
from slopelab.features.term_builder import MAX_DUMMIES, MAX_FEATURES, TermBuilder, fit_feature_map
from slopelab.formula import parse_formula
from slopelab.settings.validation import (
    BOOLEAN,
    DATE,
    NULL,
    declare_section,
    declare_setting,
    make_choice_constraint,
    make_integer_constraint,
    make_number_constraint,
)

MAX_DEGREE = 15
FRACTION = make_number_constraint("a fraction between 0 and 1", lambda value: 0 < value < 1)


@dataclass(frozen=True)
class FeatureSettings:
    """The settings that determine the train/test split and the design."""

    split: str | float | None = declare_setting(None, DATE | FRACTION | NULL)
    encoding: Encoding = declare_section(Elapsed(), resolve_encoding)
    degree: int = declare_setting(1, make_integer_constraint(1, MAX_DEGREE))
    intercept: bool = declare_setting(True, BOOLEAN)
    scaling: str = declare_setting("auto", make_choice_constraint(*SCALINGS))
    target: str = declare_setting("raw", make_choice_constraint(*TARGET_TRANSFORMS))

    def resolve_for_dataset(self, dataset: Dataset) -> FeatureSettings:
        """Return the settings that apply to `dataset`.

        Its formula can set `target` and remove the intercept, and its origin is the encoding's
        default origin. Without a date column, `encoding` is reset to its default.
        """
        settings, metadata = self, dataset.metadata
        if metadata.formula:
            formula = parse_formula(metadata.formula)
            settings = replace(
                self,
                target=formula.target.function or self.target,
                intercept=self.intercept and formula.has_intercept,
            )
        if dataset.rows.dates is None:
            default = FeatureSettings.encoding
            return settings if self.encoding is default else replace(settings, encoding=default)
        if metadata.origin:
            return replace(settings, encoding=self.encoding.with_default_origin(metadata.origin))
        return settings


@dataclass(frozen=True)
class Design:
    """An implicit design matrix X of m rows, whose first column belongs to the intercept.

    Attributes
    ----------
    feature_map : FeatureMap
        Maps input columns to features.
    axes : PrincipalAxes
        The moments and the SVD of the training rows' features.
    scaling : Scaling
        Maps features to the columns of X.
    """

    feature_map: FeatureMap
    axes: PrincipalAxes
    scaling: Scaling

    def transform_features(self, x: Columns) -> Array:
        """Return the features that `axes` describes, of shape (..., n_features, n_rows)."""
        return self.feature_map.transform(x)

    def transform_response(self, block: Rows) -> Array:
        """Return the response that `axes` describes."""
        return block.y

    def compute_absorbed_leverage(self, block: Rows) -> Array | float:
        """Return each row's leverage on the coefficients that are eliminated from the design."""
        return 0.0

    @property
    def absorbed_count(self) -> int:
        """The number of coefficients that are eliminated from the design."""
        return 0

    def build_matrix(self, block: Rows) -> Array:
        """Return X for `block`: x₀ (1, or 0 without an intercept), then the scaled features."""
        X = np.empty((len(block), len(self.feature_map.feature_names) + 1), order="F")
        X[:, 0] = self.axes.has_intercept
        centred = self.transform_features(block.x).T - self.scaling.shift
        self.scaling.scale_features(centred, out=X[:, 1:])
        return X

    def whiten_block(self, whitener: Whitener, block: Rows) -> tuple[Array, Array]:
        """Return the whitened features, of shape (rank, n_rows), and the OLS residuals.

        Both are multiplied by the square roots of the weights, normalised to a mean of 1.
        """
        z = whitener.transform(self.transform_features(block.x))
        fitted = np.vecmat(self.axes.whitened_ols_coefficients, z)
        residuals = self.transform_response(block) - fitted
        if block.weights is None:
            return z, residuals
        statistics = self.axes.statistics
        inverse_mean = as_column(statistics.row_count / statistics.total_weight)
        sqrt_weights = np.sqrt(block.weights * inverse_mean)
        return z * sqrt_weights[..., None, :], residuals * sqrt_weights

    @cached_property
    def gram_factor(self) -> Array:
        """The factor F with FᵀF = XᵀX/m, which is the Hessian of the squared loss."""
        axes, statistics, scaling = self.axes, self.axes.statistics, self.scaling
        *batch_shape, rank, column_count = axes.projected_factor.shape
        factor = np.zeros((*batch_shape, rank + 1, column_count))
        factor[..., 0, 0] = 1.0
        # The scaled features' means. Subtracting the two shifts first avoids cancellation.
        factor[..., 0, 1:] = scaling.scale_features(
            statistics.shift[..., :-1] - scaling.shift + statistics.factor[..., 0, 1:-1]
        )
        factor[..., 1:, 1:] = scaling.scale_features(axes.projected_factor[..., :-1])
        return factor if axes.has_intercept else factor[..., 1:, :]

    @cached_property
    def gram(self) -> Array:
        """The Gram matrix XᵀX/m."""
        return self.gram_factor.T @ self.gram_factor

    @cached_property
    def gram_factor_transpose(self) -> Array:
        """Fᵀ in row-major order, so that indexing it by coefficient is fast."""
        return np.ascontiguousarray(self.gram_factor.T)

    @cached_property
    def standardised_slope_scales(self) -> Array:
        """The factors that convert θ to slopes on standardised features, absent whitening."""
        return np.append(0, self.axes.standard_deviation * invert_nonzero(self.scaling.scale))

    @cached_property
    def column_norms(self) -> Array:
        """The root mean square of each column of X."""
        return compute_column_norms(self.gram_factor)

    @cached_property
    def gradient_whitening(self) -> Array:
        """F⁻ᵀ, which maps a gradient to whitened coordinates."""
        inverse_norms = invert_nonzero(self.column_norms)
        return np.linalg.pinv((self.gram_factor * inverse_norms).T, rcond=1e-14) * inverse_norms


def build_feature_map(rows: Rows, settings: FeatureSettings, formula: str | None) -> FeatureMap:
    """Return the feature map of `formula`, or of all input columns if it is None."""
    if formula is None:
        return fit_feature_map(rows, settings.encoding, settings.degree, settings.intercept)
    term_builder = TermBuilder(rows, settings.encoding, settings.intercept)
    formula_builder = FormulaTermBuilder(
        parse_formula(formula), rows, term_builder, settings.degree, settings.intercept
    )
    unique_terms = dict(formula_builder.iter_named_terms())
    return replace(
        term_builder.build_feature_map(unique_terms.items()),
        offset_terms=formula_builder.build_offset_terms(),
        formula=formula,
    )


def check_dummy_count(feature_map: FeatureMap, setting: str) -> None:
    """Raise SlopelabError if the dummies are too many to fit without elimination, for `setting`."""
    if (dummy_count := int(feature_map.is_dummy.sum())) > MAX_DUMMIES:
        raise SlopelabError(
            f"With {setting}, the descent runs on a dummy for every level, and the limit is "
            f"{MAX_DUMMIES:,}; got {dummy_count:,}. Remove that setting, so that the largest "
            "category is solved exactly, or merge levels."
        )


def fit_design(
    rows: Rows, settings: FeatureSettings, feature_map: FeatureMap | None = None
) -> Design:
    """Compute the design of `rows`, whose y is already transformed and net of any offset."""
    feature_map = feature_map or build_feature_map(rows, settings, None)
    feature_count = len(feature_map.feature_names)
    max_decomposed = MAX_DUMMIES if feature_map.is_sparse(rows.x) else MAX_FEATURES
    is_decomposable = feature_count - feature_map.is_dummy.sum() <= max_decomposed
    if not is_decomposable:
        if settings.scaling == "whiten":
            raise SlopelabError(
                f"scaling=whiten supports up to {MAX_FEATURES:,} features; got {feature_count:,}. "
                "Use scaling=auto."
            )
        check_memory_for_rows(
            min(len(rows), feature_count),
            20 * feature_count,
            f"A fit with {feature_count:,} features",
        )
    statistics = compute_sufficient_statistics(feature_map, rows)
    axes = compute_principal_axes(statistics, settings.intercept, decomposed=is_decomposable)
    return Design(feature_map, axes, fit_scaling(settings.scaling, axes, feature_map, rows))
