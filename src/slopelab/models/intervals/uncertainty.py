"""The state from which a fitted model computes standard errors and prediction intervals."""

from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import as_column, get_uniform
from slopelab.features.null_space import NullSpace
from slopelab.features.principal_axes import Whitener, compute_column_norms
from slopelab.models.intervals.covariance import CoefficientCovariance
from slopelab.models.intervals.predictive import PredictiveDistribution
from slopelab.models.intervals.quantiles import interpolate_t_quantiles
from slopelab.models.intervals.standard_errors import SERIAL_CORRELATION_METHOD, StandardErrors
from slopelab.models.intervals.student_t import compute_biased_half_width
from slopelab.models.intervals.temporal import TemporalErrors
from slopelab.models.intervals.version1 import AutoregressiveErrors


@dataclass(frozen=True)
class Uncertainty:
    """The sampling uncertainty of a LinearModel.

    Attributes
    ----------
    row_count : int
        The number of training rows.
    ols_half_mse : float
        Half the mean squared residual of the least-squares fit.
    whitener : Whitener
        Maps features to coordinates z in which the Gram matrix is the identity.
    optimization_error : ndarray of shape (rank,)
        The optimum minus θ, whitened. It widens the intervals of an unconverged descent.
    temporal_errors : TemporalErrors or None
        None if the rows are treated as independent.
    null_space : NullSpace or None
        None if the design has full rank.
    robust_errors : StandardErrors or None
        None if the classical standard errors apply.
    version1_errors : AutoregressiveErrors or None
        Replaces `temporal_errors` and `robust_errors` in a model of format version 1.
    predictive_distribution : PredictiveDistribution or None
        Set for a log or logit link.
    effective_rank : int or None
        Set for a penalised fit whose intervals come from its own residuals: the rows minus their
        degrees of freedom. `ols_half_mse` is then such that `residual_variance` is that fit's, and
        `whitener` shrinks each axis as the penalty does.
    covariance : CoefficientCovariance or None
        The covariance that `robust_errors` summarises. Format versions 1 to 3 do not store it.
    """

    row_count: int
    ols_half_mse: float
    whitener: Whitener
    optimization_error: Array
    temporal_errors: TemporalErrors | None
    null_space: NullSpace | None
    robust_errors: StandardErrors | None = None
    version1_errors: AutoregressiveErrors | None = None
    predictive_distribution: PredictiveDistribution | None = None
    effective_rank: int | None = None
    covariance: CoefficientCovariance | None = None

    @property
    def degrees_of_freedom(self) -> int:
        """The residual degrees of freedom."""
        rank = self.whitener.rank if self.effective_rank is None else self.effective_rank
        return self.row_count - rank

    @property
    def method(self) -> str:
        """The name of the method that estimates the standard errors."""
        if self.robust_errors:
            return self.robust_errors.method
        return SERIAL_CORRELATION_METHOD if self.version1_errors else "classical"

    @property
    def coefficient_degrees_of_freedom(self) -> float | Array:
        """The degrees of freedom of the t statistics: a scalar, or one per coefficient."""
        return (self.robust_errors or self.version1_errors or self).degrees_of_freedom

    @property
    def residual_variance(self) -> float:
        """The unbiased estimate s², or NaN without residual degrees of freedom."""
        if self.degrees_of_freedom <= 0:
            return np.nan
        return 2 * self.ols_half_mse * self.row_count / self.degrees_of_freedom

    def compute_standard_errors(self, expansion: Array) -> Array:
        """Return the standard errors of θ, with NaN for unidentified coefficients.

        `expansion` maps the coefficients of centred features to the reported coefficients.
        """
        errors = self.compute_unmasked_errors(expansion).copy()
        if self.null_space:
            errors[self.null_space.find_unidentified_coefficients(expansion)] = np.nan
        return errors

    def compute_unmasked_errors(self, expansion: Array) -> Array:
        """Return the standard errors of θ without masking unidentified coefficients."""
        if robust_errors := self.robust_errors:
            return robust_errors.mask_missing(len(expansion))
        coefficient_map = self.whitener.build_coefficient_map(expansion)
        if self.version1_errors:
            return self.version1_errors.compute_standard_errors(
                coefficient_map, self.whitener.has_intercept
            )
        scale = (self.residual_variance / self.row_count) ** 0.5
        return compute_column_norms(coefficient_map.mT) * as_column(scale)

    def explain_missing_covariance(self) -> str | None:
        """Return the clause that says why the coefficients have no covariance, if they lack one."""
        if self.covariance:
            return None
        if self.robust_errors and not self.robust_errors.is_available:
            return self.method.removeprefix("none, ")
        if self.degrees_of_freedom <= 0:
            return "since there are no residual degrees of freedom"
        if self.robust_errors and not self.robust_errors.degrees_of_freedom.all():
            return "since some estimates diverge under separation"
        if self.robust_errors or self.version1_errors:
            return "since the model's file has no covariance matrix; fit it again"
        return None

    def compute_mean_half_width(self, features: Array, level: float) -> Array:
        """Return the half-width of the confidence interval of η for each row.

        `features` has shape (n_features, n_rows).
        """
        degrees_of_freedom: Array | int = self.degrees_of_freedom
        if self.covariance:
            errors, degrees_of_freedom = self.covariance.compute_eta_errors(features)
        else:
            norms = compute_column_norms(self.whitener.transform(features))
            errors = norms * (self.residual_variance / self.row_count) ** 0.5
        return interpolate_t_quantiles(degrees_of_freedom, level) * errors

    def compute_half_width(self, features: Array, dates: Array | None, level: float) -> Array:
        """Return the half-width of the prediction interval, on the scale of η, for each row.

        `features` has shape (n_features, n_rows).
        """
        z = self.whitener.transform(features)
        bias = np.vecmat(self.optimization_error, z)
        residual_variance = as_column(self.residual_variance)

        def compute_classical_half_width(z: Array, bias: Array) -> Array:
            variance = np.einsum("...ij,...ij->...j", z, z)
            variance *= residual_variance / self.row_count
            variance += residual_variance
            return compute_biased_half_width(bias, variance, max(self.degrees_of_freedom, 1), level)

        if dates is not None and self.temporal_errors:
            return self.temporal_errors.compute_half_width(
                compute_classical_half_width, z, bias, get_uniform(dates, 1), level
            )
        if dates is not None and self.version1_errors:
            return self.version1_errors.widen_interval(
                compute_classical_half_width(z, bias), z, bias, dates, level
            )
        return compute_classical_half_width(z, bias)
