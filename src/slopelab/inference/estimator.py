"""The uncertainty of a fit with any loss, from least squares on the loss's working response.

Every loss therefore allows for serial correlation, clusters and heteroskedasticity in the same way.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import get_uniform
from slopelab.data.blocks import compute_min_max
from slopelab.data.threads import limit_blas_threads_for_rows
from slopelab.descent.objective import Objective
from slopelab.inference.covariance import NORMAL_DEGREES_OF_FREEDOM, ClassicalCovariance, Covariance
from slopelab.inference.heteroskedasticity import estimate_local_scales, is_heteroskedastic
from slopelab.inference.least_squares import LeastSquaresProblem
from slopelab.inference.shrinkage import adjust_for_penalty, estimate_wide_uncertainty
from slopelab.models.dispersion import Dispersion
from slopelab.models.families import FittedValues
from slopelab.models.intervals.covariance import CoefficientCovariance
from slopelab.models.intervals.standard_errors import StandardErrors
from slopelab.models.intervals.uncertainty import Uncertainty
from slopelab.models.losses.base import WorkingResponse
from slopelab.models.losses.residual import SQUARED
from slopelab.models.penalties import NO_PENALTY
from slopelab.settings.validation import declare_setting, make_choice_constraint

RESIDUAL_RESOLUTION = 1e-6  # relative to the scale of y
MAX_DECREMENT = 1e-3  # below which the finite estimates of a separated fit count as converged
UNCONVERGED = "since the descent has not converged"


@dataclass(frozen=True)
class InferenceSettings:
    """The choice of covariance estimator."""

    errors: str = declare_setting("auto", make_choice_constraint("auto", "classical", "robust"))


class UncertaintyEstimator:
    """The estimator of standard errors and prediction uncertainty for one fit.

    Parameters
    ----------
    ols : LeastSquaresProblem
        Least squares on the training rows with their observed response.
    objective : Objective
        The objective that was minimised.
    theta : ndarray of shape (coefficients,)
        The scaled coefficients at the end of the descent.
    method : {"auto", "classical", "robust"}
        The `errors` setting.
    is_converged : bool
        Whether `theta` is the optimum.
    is_separated : ndarray of shape (rows,), optional
        A mask of the rows that are perfectly separated.
    """

    def __init__(
        self,
        ols: LeastSquaresProblem,
        objective: Objective,
        theta: Array,
        *,
        method: str = "auto",
        is_converged: bool = True,
        is_separated: Array | None = None,
    ) -> None:
        self.is_separated = is_separated
        self._method = method
        self._ols = ols
        self._objective = objective
        self._theta = theta
        self._is_converged = is_converged
        self._is_penalised = bool(objective.penalty.l1 or objective.penalty.l2)
        self._loss = objective.get_scaled_loss(theta - objective.get_theta_offset())
        self._has_link = self._loss.link != "raw"

    def find_divergent(self, contrasts: Array | None = None) -> Array:
        """Return a mask of the `contrasts`, by default θ, that separation leaves unbounded."""
        if contrasts is None:
            contrasts = self._ols.design.feature_map.build_expansion_matrix()
        if self.is_separated is None:
            return np.zeros(len(contrasts), bool)
        is_divergent = np.ones(len(contrasts), bool)
        if self._overlap_estimator is not None:
            is_divergent = self._overlap_estimator._ols.find_unidentified(contrasts)
        return is_divergent & ~self._ols.find_unidentified(contrasts)

    def estimate_prediction_uncertainty(self) -> Uncertainty:
        """Estimate the uncertainty of predictions.

        The distance from θ to the least-squares solution counts as bias, which widens the intervals
        of an unfinished descent or a quantile fit.
        """
        axes = self._ols.design.axes
        is_wide = not axes.is_decomposed or (~axes.is_constant).sum() >= len(self._ols.rows)
        if self._is_penalised and is_wide and not self._has_link:
            return estimate_wide_uncertainty(self._objective, self._theta, self._fitted_values)
        if not axes.is_decomposed:  # there are no residual degrees of freedom
            whitener = axes.build_whitener()
            return Uncertainty(whitener.rank, 0.0, whitener, np.zeros(whitener.rank), None, None)
        problem, design = self._interval_problem, self._objective.design
        if problem.design.axes is not design.axes:
            design = replace(problem.design, scaling=design.scaling)
        distribution = None
        if self._has_link:
            fitted_values = (self._overlap_estimator or self)._fitted_values
            distribution = self._loss.fit_predictive_distribution(fitted_values)
        whitened_theta = np.matvec(design.gram_factor, self._theta)
        uncertainty = replace(
            problem.uncertainty,
            optimization_error=design.axes.whitened_ols_coefficients - whitened_theta,
            predictive_distribution=distribution,
        )
        if not self._is_penalised:
            return uncertainty
        return adjust_for_penalty(
            uncertainty, self._objective, self._theta, lambda: self._fitted_values
        )

    @cached_property
    def covariance(self) -> Covariance | str:
        """The covariance behind every error, test and interval, or why there is none."""
        if self._is_penalised:
            return "since a penalty biases the estimates on purpose"
        if self.is_separated is not None:
            return self._select_overlap_covariance()
        if not self._is_converged:
            return UNCONVERGED
        problem = self._ols
        if self._is_glm:
            problem = self._interval_problem
        elif self._loss != SQUARED:
            response = self._loss.compute_working_response(self._fitted_values)
            if isinstance(response, str):
                return response
            problem = self._build_problem(response)
        covariance: Covariance | None = None
        with self._limit_threads():
            if self._method == "auto":
                covariance = self._select_automatic_covariance(problem)
            elif self._method == "robust":
                covariance = self._build_sandwich_problem().hc3_covariance
        return covariance or self._build_classical_covariance(problem)

    def estimate_standard_errors(
        self, contrasts: Array, link_contrasts: Array | None = None
    ) -> StandardErrors | None:
        """Estimate the standard errors of `contrasts`, of shape (n_contrasts, 1 + n_features).

        Returns None where the classical least-squares formula applies. If `contrasts` are the
        gradients of changes in the prediction, `link_contrasts` are those of the changes in η.
        Where the latter diverge, the delta method would treat a probability of 0 or 1 as exact.
        """
        if isinstance(self.covariance, str):
            return StandardErrors.make_unavailable(self.covariance, self._theta.shape[:-1])
        if self._is_classical_least_squares:
            return None
        with self._limit_threads():
            errors = self.covariance.compute_standard_errors(contrasts)
        errors = replace(errors, method=", ".join([errors.method, *self._list_method_details()]))
        return errors.drop(
            self.find_divergent(contrasts if link_contrasts is None else link_contrasts)
        )

    def factorize_covariance(self, uncertainty: Uncertainty) -> CoefficientCovariance | None:
        """Return the covariance to store in `uncertainty`, or None if its other fields suffice."""
        if self._is_classical_least_squares:
            return None
        with self._limit_threads():
            # Under separation, `covariance` does not describe the divergent directions.
            if isinstance(self.covariance, str) or self.is_separated is not None:
                factorization = self._factorize_probability_covariance(uncertainty)
            else:
                factorization = self.covariance.factorize()
        if factorization and get_uniform(np.isfinite(factorization.loadings).all(axis=(-2, -1))):
            return factorization
        return None

    def compute_p_value(self, contrasts: Array, estimates: Array) -> float | str:
        """Test that all `contrasts` are 0, given their `estimates`, or say why there is no test."""
        if isinstance(self.covariance, str):
            return self.covariance
        if self._ols.find_unidentified(contrasts).any():
            return "since the coefficients are not identified"
        if self.find_divergent(contrasts).any():
            return "since an estimate diverges under separation"
        with self._limit_threads():
            p_value = self.covariance.compute_p_value(contrasts, estimates)
        if p_value is None or np.isnan(p_value):
            return "since there are too few independent rows or clusters"
        return p_value

    @property
    def _is_classical_least_squares(self) -> bool:
        return self._loss == SQUARED and isinstance(self.covariance, ClassicalCovariance)

    def _factorize_probability_covariance(
        self, uncertainty: Uncertainty
    ) -> CoefficientCovariance | None:
        """Widen the Fisher interval of a probability for dates and clusters, if there are any."""
        distribution = uncertainty.predictive_distribution
        if self._method != "auto" or distribution is None or distribution.kind != "probability":
            return None
        covariance = self._interval_problem.build_dependent_covariance(is_heteroskedastic=None)
        if covariance is None:
            return None
        return covariance.factorize(uncertainty.whitener, min_variance=1 / distribution.precision)

    def _limit_threads(self) -> AbstractContextManager[object]:
        feature_count = len(self._ols.design.feature_map.feature_names)
        return limit_blas_threads_for_rows(self._ols.rows, feature_count)

    def _list_method_details(self) -> list[str]:
        if overlap := self._overlap_estimator:
            subset = f"from the {len(overlap._ols.rows):,} rows that are not separated"
            return [*overlap._list_method_details(), subset]
        details = [] if self._loss == SQUARED else [f"for {self._loss.name} loss"]
        if self._method == "auto" and self._dispersion and self._dispersion.label:
            details.append(self._dispersion.label)
        return details

    def _select_automatic_covariance(self, problem: LeastSquaresProblem) -> Covariance | None:
        """Allow for whichever of dates, clusters and heteroskedasticity the rows have."""
        dispersion = self._dispersion
        needs_sandwich = self._needs_sandwich()
        if needs_sandwich:
            problem = self._build_sandwich_problem()
        is_frequency_table = dispersion is not None and dispersion.is_frequency_table
        if dependent := problem.build_dependent_covariance(
            is_heteroskedastic=None if is_frequency_table else needs_sandwich
        ):
            return dependent
        if needs_sandwich:
            return problem.hc3_covariance
        if dispersion is None:
            return None
        axes = problem.design.axes
        return ClassicalCovariance(
            axes.build_whitener(),
            dispersion.value / axes.statistics.total_weight,
            min(dispersion.degrees_of_freedom, NORMAL_DEGREES_OF_FREEDOM),
        )

    def _select_overlap_covariance(self) -> Covariance | str:
        """Use the unseparated rows: in the limit the others have no information."""
        overlap = self._overlap_estimator
        if overlap is None or self.find_divergent().all():
            return "since every estimate diverges under separation"
        if not overlap._compute_newton_decrement() < MAX_DECREMENT:
            return UNCONVERGED
        rows = overlap._ols.rows
        if rows.cluster_codes is not None and len(set(compute_min_max(rows.cluster_codes))) == 1:
            return "since the rows that are not separated form one cluster"
        return overlap.covariance

    def _compute_newton_decrement(self) -> float:
        """Return √(m·∇JᵀH⁻¹∇J), the distance from θ to the optimum in standard errors."""
        gradient = self._objective.gradient(self._theta)
        step = self._objective.hessian(self._theta).solve(gradient)
        return float(np.sqrt(len(self._objective.rows) * abs(gradient @ step)))

    def _needs_sandwich(self) -> bool:
        """Return whether no single dispersion describes the rows' variances."""
        if dispersion := self._dispersion:
            if dispersion.kind == "known" or dispersion.is_frequency_table:
                return False
            return dispersion.kind == "undefined" or self._interval_problem.is_heteroskedastic
        if self._loss == SQUARED:
            return get_uniform(self._ols.is_heteroskedastic)
        return is_heteroskedastic(self._ols.design, self._ols.rows, self._fitted_values.eta)

    def _build_problem(self, response: WorkingResponse | None) -> LeastSquaresProblem:
        return self._ols.with_working_response(response, self._has_link)

    def _build_sandwich_problem(self) -> LeastSquaresProblem:
        """Build the problem whose HC3 covariance is the sandwich covariance of the loss."""
        if self._is_glm or self._loss == SQUARED:
            return self._interval_problem
        fitted_values = self._fitted_values
        scales = estimate_local_scales(self._ols.design, self._ols.rows, fitted_values.eta)
        return self._build_problem(self._loss.compute_sandwich_response(fitted_values, scales))

    def _build_classical_covariance(self, problem: LeastSquaresProblem) -> ClassicalCovariance:
        axes = problem.design.axes
        whitener = axes.build_whitener()
        degrees_of_freedom: float = len(problem.rows) - whitener.rank
        if self._loss.has_known_variance:  # the working weights are the inverse variances
            variance = 1 / axes.statistics.total_weight
        else:
            variance = 2 * axes.ols_half_mse / degrees_of_freedom if degrees_of_freedom else np.nan
        if self._loss != SQUARED and self._loss.uses_normal_quantiles:
            degrees_of_freedom = NORMAL_DEGREES_OF_FREEDOM
        return ClassicalCovariance(whitener, variance, degrees_of_freedom or np.nan)

    @cached_property
    def _is_glm(self) -> bool:
        return self._has_link and self._loss.is_glm(self._fitted_values)

    @cached_property
    def _dispersion(self) -> Dispersion | None:
        """The dispersion of the loss's family, or None for a loss of the residual alone."""
        if not self._has_link:
            return None
        return self._loss.family.estimate_dispersion(self._fitted_values)

    @cached_property
    def _overlap_estimator(self) -> UncertaintyEstimator | None:
        """The estimator on the unseparated rows, under quasi-complete separation."""
        if self.is_separated is None or self.is_separated.all():
            return None
        rows = self._ols.rows.filter_by_mask(~self.is_separated)
        ols = LeastSquaresProblem(self._objective.design, rows).with_rows(rows)
        objective = Objective(rows, ols.design, self._loss, NO_PENALTY)
        return UncertaintyEstimator(ols, objective, self._theta, method=self._method)

    @cached_property
    def _interval_problem(self) -> LeastSquaresProblem:
        """The problem whose residual variance determines the prediction intervals."""
        if self._loss == SQUARED:
            return self._ols
        return self._build_problem(self._loss.compute_interval_response(self._fitted_values))

    @cached_property
    def _fitted_values(self) -> FittedValues:
        objective, weights = self._objective, self._ols.rows.weights
        theta = self._theta - objective.get_theta_offset()
        blocks = objective.design_blocks.map_blocks(
            lambda block: (block.compute_linear_predictor(theta), block.y)
        )
        eta_blocks, y_blocks = zip(*blocks, strict=True)
        return FittedValues(
            np.concatenate(eta_blocks) + objective.y_offset,
            np.concatenate(y_blocks) + objective.y_offset,
            None if weights is None else np.asarray(weights),
            objective.design.axes.build_whitener().rank,
            RESIDUAL_RESOLUTION * objective.y_scale,
        )
