"""The uncertainty of an eliminated category's levels, in memory linear in their number.

The error of η in level l is that of aₗ, the level's η at its mean features, plus that of the
remaining slopes times the features' distance from that mean. `Uncertainty` describes the slopes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array, Columns, take_rows
from slopelab.data.blocks import iter_block_slices
from slopelab.data.rows import count_rows
from slopelab.features.feature_map import FeatureMap
from slopelab.features.levels import EliminatedTerm, LevelMeans
from slopelab.features.null_space import NullSpace
from slopelab.models.intervals.covariance import CoefficientCovariance
from slopelab.models.intervals.quantiles import interpolate_t_quantiles
from slopelab.models.intervals.uncertainty import Uncertainty

CANCELLATION_TOLERANCE = 1e-9  # a smaller fraction of a sum's terms is rounding error


class LevelContrasts(NamedTuple):
    """Contrasts `weights`·aₗ + `reference_weights`·aᵣ + `directions`·slopes, with l in `codes`."""

    codes: Array
    weights: Array
    reference_weights: Array
    directions: Array  # of shape (n_remaining_features, n_contrasts)


@dataclass(frozen=True)
class LevelCovariance:
    """The covariances of each aₗ. An array that would be 0 is None.

    Attributes
    ----------
    variances, degrees_of_freedom : ndarray of shape (n_levels,)
        The variance of aₗ and its degrees of freedom.
    slope_covariances : ndarray of shape (n_remaining_features, n_levels)
        Its covariance with each remaining slope.
    reference_covariances : ndarray of shape (n_levels,)
        Its covariance with the reference level's aᵣ.
    mean_variance : float
        The variance of the weighted mean of all aₗ, if clusters correlate them, and otherwise 0.
    """

    variances: Array
    degrees_of_freedom: Array
    slope_covariances: Array | None = None
    reference_covariances: Array | None = None
    mean_variance: float = 0.0

    def compute_errors(
        self, contrasts: LevelContrasts, reference: int, slope_covariance: CoefficientCovariance
    ) -> tuple[Array, Array]:
        """Return the standard errors of `contrasts`, and Satterthwaite's degrees of freedom."""
        errors, degrees_of_freedom = np.empty((2, len(contrasts.codes)))
        for block in iter_block_slices(len(errors), len(contrasts.directions)):
            errors[block], degrees_of_freedom[block] = self._compute_block_errors(
                LevelContrasts(*(array[..., block] for array in contrasts)),
                reference,
                slope_covariance,
            )
        return errors, degrees_of_freedom

    def _compute_block_errors(
        self, contrasts: LevelContrasts, reference: int, slope_covariance: CoefficientCovariance
    ) -> tuple[Array, Array]:
        codes, weights, reference_weights, directions = contrasts
        loadings = slope_covariance.loadings
        components = loadings[:, 1:] @ directions + loadings[:, :1] * (weights + reference_weights)
        components *= components
        own = weights**2 * self.variances[codes]
        other = reference_weights**2 * self.variances[reference]
        slope_variance = components.sum(axis=0)
        total = own + other + slope_variance + 1e-300
        inverse_degrees = (own / total) ** 2 / self.degrees_of_freedom[codes]
        inverse_degrees += (other / total) ** 2 / self.degrees_of_freedom[reference]
        inverse_degrees += (slope_covariance.degrees_of_freedom**-0.5 @ components / total) ** 2
        degrees_of_freedom = 1 / np.maximum(inverse_degrees, 1e-300)
        if (covariances := self.slope_covariances) is not None:
            total += 2 * weights * (covariances[:, codes] * directions).sum(axis=0)
            total += 2 * reference_weights * (covariances[:, reference] @ directions)
        if self.reference_covariances is not None:
            total += 2 * weights * reference_weights * self.reference_covariances[codes]
        # The parts come from the same residuals, so their sum is no more precise than the best.
        max_degrees = np.maximum(self.degrees_of_freedom[codes], self.degrees_of_freedom[reference])
        max_degrees = max_degrees.clip(min=slope_covariance.degrees_of_freedom.max())
        return np.sqrt(total.clip(min=0)), np.minimum(degrees_of_freedom, max_degrees)


@dataclass(frozen=True)
class LevelBlock:
    """What a fitted model stores about its eliminated category.

    Attributes
    ----------
    term_index : int
        The category's index among the terms of the model's feature map.
    means : LevelMeans
        The level means, under the working weights of the fit.
    separated_codes : ndarray of shape (n_separated,)
        The levels whose intercept is infinite. Like levels without rows, they have no weight.
    covariance : LevelCovariance or None
        None if the model has no standard errors.
    """

    term_index: int
    means: LevelMeans
    separated_codes: Array
    covariance: LevelCovariance | None = None

    def __post_init__(self) -> None:
        # JSON does not record the type of an empty array.
        object.__setattr__(self, "separated_codes", np.asarray(self.separated_codes, np.intp))

    def find_unseen_levels(self, codes: Array) -> Array:
        """Return a mask of the `codes` of levels that had no training rows."""
        return (self.means.weight_fractions[codes] == 0) & ~np.isin(codes, self.separated_codes)

    def find_inestimable_rows(
        self, remaining_map: FeatureMap, null_space: NullSpace | None, x: Columns
    ) -> Array:
        """Return a mask of the rows with an unseen level, or outside their level's row space."""
        is_inestimable = np.empty(count_rows(x), bool)
        for row_slice in iter_block_slices(len(is_inestimable), len(self.means.centre)):
            block = take_rows(x, row_slice)
            codes = self.means.get_codes(block)
            is_inestimable[row_slice] = self.find_unseen_levels(codes)
            if null_space:
                features = self.means.centre_features(remaining_map.transform(block), codes)
                is_outside = null_space.find_inestimable_rows(features)
                # A numeric feature that is constant in all rows only leaves the interval unbounded.
                is_changed = null_space.find_changed_constants(features)
                is_outside |= is_changed[remaining_map.is_dummy | self._varies_between_levels].any(
                    0
                )
                is_inestimable[row_slice] |= is_outside & (self.means.weight_fractions[codes] > 0)
        return is_inestimable

    def compute_leverage(self, x: Columns) -> Array:
        """Return what each row's level adds to ‖z‖². It is infinite if the level has no weight."""
        inverse_fractions = self.means.inverse_fractions[self.means.get_codes(x)]
        return np.where(inverse_fractions > 0, inverse_fractions - 1, np.inf)

    def compute_eta_errors(
        self, uncertainty: Uncertainty, x: Columns, features: Array
    ) -> tuple[Array, Array]:
        """Return η's standard errors and degrees of freedom. `features` are centred by level."""
        assert self.covariance and uncertainty.covariance
        codes, directions = self.means.get_codes(x), features - self.means.centre[:-1, None]
        contrasts = LevelContrasts(codes, np.ones(len(codes)), np.zeros(len(codes)), directions)
        return self.covariance.compute_errors(contrasts, 0, uncertainty.covariance)

    def compute_mean_half_width(
        self, uncertainty: Uncertainty, x: Columns, features: Array, level: float
    ) -> Array:
        """Return the half-width of the confidence interval of η for each row."""
        errors, degrees_of_freedom = self.compute_eta_errors(uncertainty, x, features)
        return interpolate_t_quantiles(degrees_of_freedom, level) * errors

    @cached_property
    def _varies_between_levels(self) -> Array:
        return np.asarray(self.means.deviations[:-1].any(axis=1))


def compute_level_differences(term: EliminatedTerm, means: LevelMeans) -> LevelContrasts:
    """Return the contrasts that are the coefficients of the dummies of `term`."""
    codes, deviations = term.dummy_codes, means.deviations[:-1]
    ones = np.ones(len(codes))
    if term.reference is None:
        return LevelContrasts(codes, ones, 0 * ones, -deviations - means.centre[:-1, None])
    reference = deviations[:, term.reference, None]
    directions = np.delete(deviations, term.reference, axis=1)
    np.subtract(reference, directions, out=directions)
    return LevelContrasts(codes, ones, -ones, directions)


def split_contrasts(
    term: EliminatedTerm, means: LevelMeans, contrasts: Array
) -> tuple[Array, Array]:
    """Express `contrasts` of θ as weights of each aₗ and directions of the remaining slopes.

    The results have shapes (n_contrasts, n_levels) and (n_contrasts, n_remaining_features).
    """
    directions, dummies = term.split_features(contrasts[:, 1:])
    weights = dummies
    if term.reference is not None:
        reference_weights = _subtract(
            contrasts[:, 0], dummies.sum(axis=1), abs(dummies).sum(axis=1)
        )
        weights = np.insert(dummies, term.reference, reference_weights, axis=1)
    totals = weights.sum(axis=1, keepdims=True) if term.reference is None else contrasts[:, :1]
    deviations = means.deviations[:-1].T
    level_parts = weights @ deviations + totals * means.centre[:-1]
    magnitudes = np.abs(weights) @ np.abs(deviations) + np.abs(totals * means.centre[:-1])
    return weights, _subtract(directions, level_parts, magnitudes)


def find_unidentified_directions(
    means: LevelMeans, null_space: NullSpace | None, directions: Array, scales: Array | float = 1.0
) -> Array:
    """Return a mask of the rows of `directions` that the variation within levels leaves open.

    Each contains level means with weights of total size `scales`, and so their rounding error.
    """
    if null_space is None:
        return np.zeros(len(directions), bool)
    rounding = means.tolerances[:-1] + CANCELLATION_TOLERANCE * null_space.standard_deviation
    is_zero = np.abs(directions) <= np.multiply.outer(scales, rounding)
    contrasts = np.insert(np.where(is_zero, 0.0, directions), 0, 0.0, axis=1)
    return null_space.find_unidentified_coefficients(contrasts)


def find_unidentified_split_contrasts(
    term: EliminatedTerm,
    means: LevelMeans,
    null_space: NullSpace | None,
    contrasts: Array,
    separated_codes: Array | None = None,
) -> Array:
    """Return a mask of the `contrasts` of θ that the rows behind `means` do not identify.

    The levels in `separated_codes` count as identified, although they have no weight.
    """
    weights, directions = split_contrasts(term, means, contrasts)
    is_unobserved = means.weight_fractions == 0
    if separated_codes is not None:
        is_unobserved[separated_codes] = False
    magnitudes = np.abs(weights)
    has_unobserved_level = magnitudes @ is_unobserved > CANCELLATION_TOLERANCE * magnitudes.sum(1)
    return has_unobserved_level | find_unidentified_directions(
        means, null_space, directions, magnitudes.sum(1)
    )


def _subtract(minuend: Array, subtrahend: Array, magnitudes: Array) -> Array:
    """Return the difference, or 0 where it is rounding error of terms of these `magnitudes`."""
    difference = minuend - subtrahend
    return np.where(np.abs(difference) <= CANCELLATION_TOLERANCE * magnitudes, 0.0, difference)
