"""The uncertainty of a fit with an eliminated category."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.blocks import count_codes
from slopelab.descent.profiled_objective import ProfiledObjective
from slopelab.features.null_space import find_null_space
from slopelab.inference.covariance import NORMAL_DEGREES_OF_FREEDOM, ClassicalCovariance
from slopelab.inference.estimator import RESIDUAL_RESOLUTION, UncertaintyEstimator
from slopelab.inference.heteroskedasticity import HC3Covariance
from slopelab.inference.least_squares import LeastSquaresProblem
from slopelab.inference.level_covariance import WithinProblem
from slopelab.inference.level_tests import compute_brown_forsythe_p_value, compute_wald_p_value
from slopelab.models.families import FittedValues
from slopelab.models.intervals.covariance import CoefficientCovariance
from slopelab.models.intervals.standard_errors import StandardErrors
from slopelab.models.intervals.uncertainty import Uncertainty
from slopelab.models.level_block import (
    LevelContrasts,
    LevelCovariance,
    compute_level_differences,
    find_unidentified_directions,
    find_unidentified_split_contrasts,
    split_contrasts,
)
from slopelab.models.losses.base import WorkingResponse
from slopelab.models.penalties import NO_PENALTY


class LevelEstimator(UncertaintyEstimator):
    """The estimator for a within design.

    The inherited methods take contrasts of the remaining coefficients. The others include the
    levels, and give no standard error to a contrast that is unidentified or divergent.
    """

    _ols: WithinProblem

    @property
    def working_problem(self) -> WithinProblem:
        """The least-squares problem that has the uncertainty of the fit."""
        problem = self._interval_problem
        assert isinstance(problem, WithinProblem)
        return problem

    def estimate_prediction_uncertainty(self) -> Uncertainty:
        """Estimate the uncertainty of predictions, with the levels counted in the rank."""
        uncertainty = super().estimate_prediction_uncertainty()
        uncertainty.optimization_error[0] = 0.0  # the levels are exact
        return replace(uncertainty, effective_rank=self.working_problem.design.rank)

    def factorize_covariance(self, uncertainty: Uncertainty) -> CoefficientCovariance | None:
        """Return the covariance of the remaining slopes to store, if it describes all of them."""
        if isinstance(self.covariance, str) or self.is_separated is not None:
            return None
        factorization = self._slope_covariance
        return factorization if np.isfinite(factorization.loadings).all() else None

    @cached_property
    def level_covariance(self) -> LevelCovariance:
        """The levels' part of `covariance`, which must be available."""
        covariance, problem = self.covariance, self._finite_problem
        if isinstance(covariance, ClassicalCovariance):
            return problem.build_iid_level_covariance(
                covariance.variance, covariance.degrees_of_freedom
            )
        if not isinstance(covariance, HC3Covariance) and problem.clusters:
            return problem.clusters.build_level_covariance()
        if isinstance(covariance, HC3Covariance) or self._finite_estimator._needs_sandwich():
            return problem.build_hc3_level_covariance()
        return problem.build_iid_level_covariance(problem.iid_variance, problem.residual_degrees)

    def estimate_theta_errors(self) -> StandardErrors:
        """Estimate the standard error of the intercept and of every feature's coefficient."""
        if isinstance(self.covariance, str):
            return StandardErrors.make_unavailable(self.covariance)
        design = self._finite_problem.design
        term, expansion = design.term, design.feature_map.build_expansion_matrix()
        with self._limit_threads():
            slopes = self.covariance.compute_standard_errors(expansion[1:])
        slopes = slopes.drop(self._finite_problem.find_unidentified(expansion[1:]))
        levels = self.estimate_level_errors(compute_level_differences(term, design.means))
        # The intercept is the reference level's η where the features are 0, or else is fixed at 0.
        has_intercept = np.array([term.reference is not None])
        origin = expansion[0, 1:] - design.means.centre[:-1]
        direction = origin - design.means.deviations[:-1, term.base_code]
        intercept = self.estimate_level_errors(
            LevelContrasts(np.array([term.base_code]), np.ones(1), np.zeros(1), direction[:, None])
        )
        values = term.merge_features(slopes.values, levels.values)
        degrees = term.merge_features(slopes.degrees_of_freedom, levels.degrees_of_freedom)
        return StandardErrors(
            levels.method,
            np.append(intercept.values * has_intercept, values),
            np.append(np.where(has_intercept, intercept.degrees_of_freedom, 1.0), degrees),
        )

    def estimate_level_errors(self, contrasts: LevelContrasts) -> StandardErrors:
        """Estimate the standard errors of `contrasts` between single levels and the reference."""
        if isinstance(self.covariance, str):
            return StandardErrors.make_unavailable(self.covariance)
        design = self._finite_problem.design
        values, degrees_of_freedom = self.level_covariance.compute_errors(
            contrasts, design.term.base_code, self._slope_covariance
        )
        errors = self._build_errors(values, degrees_of_freedom)
        return errors.drop(self._find_unidentified_levels(self._finite_problem, contrasts))

    def estimate_contrast_errors(
        self, contrasts: Array, link_contrasts: Array | None = None
    ) -> StandardErrors:
        """Estimate as `estimate_standard_errors` does, for a few contrasts of the whole θ."""
        if isinstance(self.covariance, str):
            return StandardErrors.make_unavailable(self.covariance)
        problem = self._finite_problem
        term, means = problem.design.term, problem.design.means
        weights, directions = split_contrasts(term, means, contrasts)
        totals = weights.sum(axis=1, keepdims=True) * self._has_temporal_intercept
        with self._limit_threads():
            slopes = self.covariance.compute_standard_errors(
                np.hstack([totals, directions + totals * means.centre[:-1]])
            )
        variances = slopes.values**2
        inverse_degrees = variances**2 / slopes.degrees_of_freedom
        if weights.any():
            levels = self.level_covariance
            level_variances = weights**2 @ levels.variances
            if levels.reference_covariances is not None:
                assert problem.clusters
                level_variances = problem.clusters.compute_level_variances(weights, levels)
            variances += level_variances
            inverse_degrees += weights**4 @ (levels.variances**2 / levels.degrees_of_freedom)
        degrees_of_freedom = np.minimum(
            (variances**2 + 1e-300) / (inverse_degrees + 1e-300),
            np.maximum(slopes.degrees_of_freedom, problem.residual_degrees),
        )
        if weights.any() and levels.slope_covariances is not None:
            variances += 2 * np.vecdot(weights @ levels.slope_covariances.T, directions)
        errors = self._build_errors(np.sqrt(variances.clip(min=0)), degrees_of_freedom)
        tested = contrasts if link_contrasts is None else link_contrasts
        null_space = find_null_space(problem.design.axes)
        return errors.drop(find_unidentified_split_contrasts(term, means, null_space, tested))

    def compute_level_p_value(self, intercepts: Array) -> float | str:
        """Test that the `intercepts` of the levels that have weight are equal, or say why not."""
        if isinstance(self.covariance, str):
            return self.covariance
        problem, levels = self._finite_problem, self.level_covariance
        means = problem.design.means
        (codes,) = means.weight_fractions.nonzero()
        deviations = means.deviations[:-1, codes]
        null_space = find_null_space(problem.design.axes)
        differences = deviations[:, 1:] - deviations[:, :1]
        if len(codes) < 2 or find_unidentified_directions(means, null_space, differences.T).any():
            return "since the coefficients are not identified"
        if levels.reference_covariances is not None:
            return "since the clusters cross the levels"
        if not (levels.variances[codes] >= 0).all() or not levels.variances[codes].any():
            return "since there are too few independent rows or clusters"
        loadings = self._slope_covariance.loadings[:, 1:] @ deviations
        variances, degrees_of_freedom = levels.variances[codes], levels.degrees_of_freedom[codes]
        if levels.slope_covariances is None:
            return compute_wald_p_value(
                intercepts[codes], variances, loadings, degrees_of_freedom[0]
            )
        # HC3 overstates a level's variance by n/(n − 1), which many levels would accumulate.
        row_counts = count_codes(problem.rows.x[means.input_index], len(intercepts))[codes]
        return compute_brown_forsythe_p_value(
            intercepts[codes],
            variances * np.where(row_counts > 1, 1 - 1 / row_counts, 1),
            loadings,
            np.maximum(row_counts - 1, 1),
            means.weight_fractions[codes],
        )

    @property
    def _is_classical_least_squares(self) -> bool:
        return False  # the levels' errors are always stored

    @property
    def _finite_estimator(self) -> LevelEstimator:
        return self._overlap_estimator or self

    @property
    def _finite_problem(self) -> WithinProblem:
        """The problem behind `covariance`: that of the rows that are not separated."""
        return self._finite_estimator.working_problem

    @property
    def _has_temporal_intercept(self) -> bool:
        """Whether `covariance` has shocks that are common to all levels, which their own omits."""
        is_independent = isinstance(self.covariance, ClassicalCovariance | HC3Covariance)
        return self._ols.rows.dates is not None and not is_independent

    @cached_property
    def _slope_covariance(self) -> CoefficientCovariance:
        assert not isinstance(self.covariance, str)
        with self._limit_threads():
            factorization = self.covariance.factorize()
        factorization.loadings[:, 0] *= self._has_temporal_intercept
        return factorization

    def _build_errors(self, values: Array, degrees_of_freedom: Array) -> StandardErrors:
        assert not isinstance(self.covariance, str)
        if isinstance(self.covariance, ClassicalCovariance):
            degrees_of_freedom = np.full(len(values), float(self.covariance.degrees_of_freedom))
        method = ", ".join([self.covariance.method, *self._list_method_details()])
        errors = StandardErrors(method, values, degrees_of_freedom)
        return errors.drop(~np.isfinite(values + degrees_of_freedom))

    @staticmethod
    def _find_unidentified_levels(problem: WithinProblem, contrasts: LevelContrasts) -> Array:
        design = problem.design
        is_unobserved = design.means.weight_fractions == 0
        return (
            is_unobserved[contrasts.codes]
            | (is_unobserved[design.term.base_code] & (contrasts.reference_weights != 0))
            | find_unidentified_directions(
                design.means,
                find_null_space(design.axes),
                contrasts.directions.T,
                np.abs(contrasts.weights),
            )
        )

    def _build_classical_covariance(self, problem: LeastSquaresProblem) -> ClassicalCovariance:
        assert isinstance(problem, WithinProblem)
        covariance = super()._build_classical_covariance(problem)
        if not self._loss.has_known_variance:
            covariance.variance = problem.iid_variance
        if covariance.degrees_of_freedom != NORMAL_DEGREES_OF_FREEDOM:
            covariance.degrees_of_freedom = problem.residual_degrees or np.nan
        return covariance

    @cached_property
    def _interval_problem(self) -> LeastSquaresProblem:
        objective = self._objective
        if not (isinstance(objective, ProfiledObjective) and self._loss.has_known_variance):
            return super()._interval_problem
        # Under a canonical link, the solver's curvatures are the Fisher weights.
        solution, fitted = objective.solve_levels(self._theta)[1], self._fitted_values
        curvatures = np.maximum(solution.curvatures, 1e-12 * solution.curvatures.max() + 1e-100)
        weights = curvatures if fitted.weights is None else curvatures * fitted.weights
        return self._build_problem(
            WorkingResponse(fitted.eta - solution.gradients / curvatures, weights)
        )

    @cached_property
    def _overlap_estimator(self) -> LevelEstimator | None:
        if self.is_separated is None or self.is_separated.all():
            return None
        problem = self._ols.with_rows(self._ols.rows.filter_by_mask(~self.is_separated))
        objective = ProfiledObjective(problem.rows, problem.design, self._loss, NO_PENALTY)
        return LevelEstimator(problem, objective, self._theta, method=self._method)

    @cached_property
    def _fitted_values(self) -> FittedValues:
        objective, weights = self._objective, self._ols.rows.weights
        assert isinstance(objective, ProfiledObjective)
        return FittedValues(
            objective.compute_linear_predictor(self._theta),
            objective.level_solver.y,
            None if weights is None else np.asarray(weights),
            objective.design.rank,
            RESIDUAL_RESOLUTION,
        )
