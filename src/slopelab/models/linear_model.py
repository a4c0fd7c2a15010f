"""The fitted linear model, which holds the state needed to predict and no training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopelab.data.arrays import (
    DATE_DTYPE,
    Array,
    Columns,
    find_date_column,
    format_value,
    is_datetime,
    take_rows,
)
from slopelab.data.batch import is_batched
from slopelab.data.blocks import compute_min_max, iter_block_slices
from slopelab.data.rows import count_rows
from slopelab.features.feature_map import FeatureMap
from slopelab.features.levels import EliminatedTerm
from slopelab.features.response import ResponseTransform
from slopelab.features.scaling import Scaling
from slopelab.features.terms import InputColumn
from slopelab.models.intervals.discrete import compute_discrete_interval
from slopelab.models.intervals.uncertainty import Uncertainty
from slopelab.models.level_block import LevelBlock
from slopelab.models.protocol import IntervalKind as IntervalKind
from slopelab.models.protocol import validate_interval_request
from slopelab.models.stored_loss import StoredLoss


@dataclass(frozen=True)
class InputRange:
    """The minimum and maximum of an input in training. Dates are ISO 8601 strings."""

    low: float | str
    high: float | str

    @staticmethod
    def from_column(column: Array) -> InputRange:
        """Compute the range of a numeric or datetime column."""
        if is_batched(column, 1):
            if not is_datetime(column):
                return InputRange(*np.array([column.min(axis=1), column.max(axis=1)], float))
            column = column[0]
        low, high = compute_min_max(column)
        if is_datetime(column):
            return InputRange(format_value(low), format_value(high))
        return InputRange(float(low), float(high))

    def to_array(self, is_date: bool) -> Array:
        """Return [low, high] as datetimes if `is_date`, or else as floats."""
        return np.array([self.low, self.high], DATE_DTYPE if is_date else float)


@dataclass(frozen=True)
class LinearModel:
    """A fitted generalised linear model. It implements `Model`.

    Attributes
    ----------
    target_name : str
        The name of y.
    feature_map : FeatureMap
        Maps inputs to features.
    scaling : Scaling
        Maps features to the coordinates of the descent.
    scaled_coefficients : ndarray of shape (n_features + 1,)
        The coefficients of the scaled features, intercept first.
    uncertainty : Uncertainty
        The state for standard errors and prediction intervals.
    input_ranges : tuple of InputRange
        The training range of each input.
    response_transform : ResponseTransform
        The link function or transformation of y, whose inverse maps η to a prediction.
    is_penalised : bool
        Whether a penalty determines the coefficients that the data does not identify.
    event_label : str or None
        The class label that y = 1 encodes.
    loss : StoredLoss or None
        The fitted loss. None for a plug-in, and in files of format versions 1 to 3.
    level_block : LevelBlock or None
        Set if a category was eliminated. `uncertainty` then describes the remaining features,
        centred within levels, except that its standard errors are those of the whole θ.
    """

    target_name: str
    feature_map: FeatureMap
    scaling: Scaling
    scaled_coefficients: Array
    uncertainty: Uncertainty
    input_ranges: tuple[InputRange, ...] = ()
    response_transform: ResponseTransform = ResponseTransform()
    is_penalised: bool = False
    event_label: str | None = None
    loss: StoredLoss | None = None
    level_block: LevelBlock | None = None

    @property
    def inputs(self) -> tuple[InputColumn, ...]:
        """The input columns, in the order that `x` must have."""
        return self.feature_map.inputs

    @property
    def input_names(self) -> list[str]:
        """The names of `inputs`."""
        return [column.name for column in self.inputs]

    @property
    def formula(self) -> str | None:
        """The formula of the fit, if it had one."""
        return self.feature_map.formula

    @property
    def scoring_loss(self) -> StoredLoss:
        """`loss` or, if there is none, the loss that the predictive distribution implies."""
        if self.loss:
            return self.loss
        distribution = self.uncertainty.predictive_distribution
        name = "poisson" if distribution and self.response_transform.name == "log" else "squared"
        if self.response_transform.name == "logit":
            name = "logistic"
        return StoredLoss(name, response_transform=self.response_transform)

    def compute_losses(self, x: Columns, y: Array, predictions: Array) -> Array:
        """Return `scoring_loss` for each row."""
        return self.scoring_loss.compute(y, predictions)

    @property
    def last_date(self) -> np.datetime64 | None:
        """The last training date, or None without a date input."""
        for input_range in self.input_ranges:
            if isinstance(input_range.high, str):
                return np.datetime64(input_range.high)
        return None

    @property
    def theta(self) -> Array:
        """The coefficients in feature units. `predict` avoids them, as they lose precision."""
        return unscale_theta(self.feature_map, self.scaling, self.scaled_coefficients)

    @cached_property
    def slopes(self) -> Array:
        """The slope of each feature, for features centred at `scaling.shift`."""
        return self.scaling.unscale_slopes(self.scaled_coefficients)

    @cached_property
    def eliminated_term(self) -> EliminatedTerm | None:
        """The category whose levels were solved exactly, if there is one."""
        block = self.level_block
        return EliminatedTerm(self.feature_map, block.term_index) if block else None

    @cached_property
    def level_intercepts(self) -> Array:
        """The intercept of each level of `eliminated_term`, for features at `scaling.shift`."""
        term = self.eliminated_term
        assert term
        intercepts = np.full(len(term.input.levels), self.scaled_coefficients[0])
        intercepts[term.dummy_codes] += self.slopes[term.feature_slice]
        return intercepts

    @property
    def uncertainty_map(self) -> FeatureMap:
        """The feature map of `uncertainty`, which has no eliminated term."""
        return self.eliminated_term.remaining_map if self.eliminated_term else self.feature_map

    def compute_uncertainty_features(self, x: Columns) -> Array:
        """Return the features that `uncertainty` describes, of shape (n_features, n_rows)."""
        features = self.uncertainty_map.transform(x)
        if block := self.level_block:
            return block.means.centre_features(features, block.means.get_codes(x))
        return features

    @property
    def standard_errors(self) -> Array:
        """The standard error of each element of `theta`, or NaN where there is none."""
        if self.is_penalised:
            return np.full(self.scaled_coefficients.shape, np.nan)
        if self.level_block and (errors := self.uncertainty.robust_errors):
            return errors.mask_missing(len(self.scaled_coefficients))
        return self.uncertainty.compute_standard_errors(self.feature_map.build_expansion_matrix())

    @np.errstate(over="ignore", invalid="ignore")
    def compute_linear_predictor(self, x: Columns) -> Array:
        """Return η, including offsets, for each row of `x`."""
        eta = np.empty((*self.scaled_coefficients.shape[:-1], count_rows(x)))
        column_count = 1 if self.feature_map.is_sparse(x) else len(self.feature_map.feature_names)
        for block_slice in iter_block_slices(eta.shape[-1], column_count):
            block = take_rows(x, block_slice)
            eta[..., block_slice] = self.feature_map.compute_linear_combination(
                block, self.slopes, self.scaling.shift
            )
            eta[..., block_slice] += self.feature_map.compute_offset(block)
        eta += self.scaled_coefficients[..., :1]
        return eta

    def predict_unmasked(self, x: Columns) -> Array:
        """Return predictions in y's units, clipped against overflow, for metrics and charts."""
        return self.response_transform.invert_clipped(self.compute_linear_predictor(x))

    def predict(self, x: Columns) -> Array:
        """Return predictions in y's units, with NaN for inestimable rows and inf on overflow."""
        return self._compute_predictions(x, self.compute_linear_predictor(x))

    @np.errstate(over="ignore", invalid="ignore")
    def _compute_predictions(self, x: Columns, eta: Array) -> Array:
        # A NaN in η is the result of inf − inf.
        predictions = np.where(np.isnan(eta), np.inf, self.response_transform.inverse(eta))
        predictions[..., self.find_inestimable_rows(x)] = np.nan
        return predictions

    def find_inestimable_rows(self, x: Columns) -> Array:
        """Return a mask of rows with an unseen level or outside the training row space."""
        is_inestimable = np.zeros(count_rows(x), bool)
        null_space, block = self.uncertainty.null_space, self.level_block
        if block:
            return block.find_inestimable_rows(self.uncertainty_map, null_space, x)
        if not null_space:
            return is_inestimable
        feature_count = len(self.feature_map.feature_names)
        for block_slice in iter_block_slices(len(is_inestimable), feature_count):
            features = self.feature_map.transform(take_rows(x, block_slice))
            is_changed = null_space.find_changed_constants(features)
            is_inestimable[block_slice] = is_changed[self.feature_map.is_dummy].any(axis=0)
            if not self.is_penalised:
                is_inestimable[block_slice] |= null_space.find_inestimable_rows(features)
        return is_inestimable

    @property
    def predicts_probability(self) -> bool:
        """Whether both kinds of interval are the confidence interval of a probability."""
        distribution = self.uncertainty.predictive_distribution
        return distribution is not None and distribution.kind == "probability"

    def explain_missing_mean_interval(self) -> str | None:
        """Return the clause that says why the mean has no interval, or None if it has one."""
        if self.predicts_probability:
            return None
        if self.is_penalised:
            return "since a penalty biases the estimates on purpose"
        return self.uncertainty.explain_missing_covariance()

    def predict_with_interval(
        self, x: Columns, level: float = 0.95, kind: IntervalKind = "observation"
    ) -> tuple[Array, Array, Array]:
        """Return the predictions and the lower and upper bounds at confidence `level`.

        `kind` selects the interval of a new observation or of the mean. The latter has NaN bounds
        if `explain_missing_mean_interval` gives a reason.
        """
        validate_interval_request(level, kind)
        eta = self.compute_linear_predictor(x)
        lower, upper = np.empty((2, *eta.shape))
        for block_slice in iter_block_slices(
            eta.shape[-1], len(self.uncertainty_map.feature_names)
        ):
            lower[..., block_slice], upper[..., block_slice] = self._compute_interval(
                take_rows(x, block_slice), eta[..., block_slice], level, kind
            )
        return self._compute_predictions(x, eta), lower, upper

    @np.errstate(over="ignore", invalid="ignore")
    def _compute_interval(
        self, x: Columns, eta: Array, level: float, kind: IntervalKind
    ) -> tuple[Array, Array]:
        """Return the bounds for one block of rows. Their variance is infinite in the null space."""
        uncertainty = self.uncertainty
        features, block = self.compute_uncertainty_features(x), self.level_block
        level_leverage = block.compute_leverage(x) if block else 0.0
        is_unbounded = np.isinf(level_leverage)
        if null_space := uncertainty.null_space:
            has_changed_constant = null_space.find_changed_constants(features).any(axis=0)
            is_unbounded = (
                is_unbounded | has_changed_constant | null_space.find_inestimable_rows(features)
            )
        if self.predicts_probability:
            # Without a covariance, as under a penalty, the Fisher information gives the interval.
            kind = "mean" if uncertainty.covariance else "observation"
        if kind == "mean":
            if self.explain_missing_mean_interval():
                return np.full(len(eta), np.nan), np.full(len(eta), np.nan)
            half_width = (
                block.compute_mean_half_width(uncertainty, x, features, level)
                if block
                else uncertainty.compute_mean_half_width(features, level)
            )
        elif distribution := uncertainty.predictive_distribution:
            z = uncertainty.whitener.transform(features)
            leverage = np.vecdot(z.T, z.T) + np.where(is_unbounded, np.inf, level_leverage)
            if uncertainty.covariance:  # it allows for dates and clusters
                errors, _ = (
                    block.compute_eta_errors(uncertainty, x, features)
                    if block
                    else uncertainty.covariance.compute_eta_errors(features)
                )
                leverage = np.maximum(leverage, errors**2 * distribution.precision)
            return compute_discrete_interval(distribution, eta, leverage, level)
        else:
            half_width = uncertainty.compute_half_width(features, find_date_column(x), level)
            if block:
                z = uncertainty.whitener.transform(features)
                half_width *= np.sqrt(
                    1 + level_leverage / (uncertainty.row_count + np.vecdot(z.T, z.T))
                )
        half_width = np.where(is_unbounded, np.inf, half_width)
        inverse = self.response_transform.inverse
        return inverse(eta - half_width), inverse(eta + half_width)

    def iter_group_inputs(self, x: Columns) -> Iterator[tuple[LinearModel, Columns, slice]]:
        """Yield this model as the only group, like `GroupedModel.iter_group_inputs`."""
        yield self, x, slice(None)


def unscale_theta(feature_map: FeatureMap, scaling: Scaling, coefficients: Array) -> Array:
    """Convert scaled `coefficients` to feature units, along the last axis."""
    return feature_map.expand_coefficients(scaling.unscale_coefficients(coefficients))
