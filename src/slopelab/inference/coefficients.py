"""The coefficient table, with standard errors, 95% confidence intervals and hypothesis tests."""

import math
from dataclasses import dataclass

import numpy as np

from slopelab.data.arrays import Array
from slopelab.data.batch import is_batched, require_unbatched
from slopelab.features.design import Design
from slopelab.inference.estimator import UncertaintyEstimator
from slopelab.models.intervals.quantiles import interpolate_t_quantiles
from slopelab.models.intervals.uncertainty import Uncertainty
from slopelab.models.linear_model import LinearModel


@dataclass(frozen=True)
class Coefficient:
    """An estimate with its 95% confidence interval and two-sided p-value.

    The optional fields are None if it is not identified or there are no residual degrees of
    freedom.
    """

    name: str
    estimate: float
    standard_error: float | None
    lower: float | None
    upper: float | None
    p_value: float | None


@dataclass(frozen=True)
class JointTest:
    """The Wald test that a term has no effect, under the covariance of the fit."""

    name: str
    start_index: int  # of the term's first coefficient in θ
    coefficient_count: int
    p_value: float | None
    reason: str | None = None  # why there is no p-value


def build_coefficient_table(model: LinearModel) -> list[Coefficient]:
    """Build one row for the intercept and one for each feature."""
    names = ["intercept", *model.feature_map.feature_names]
    degrees_of_freedom = model.uncertainty.coefficient_degrees_of_freedom
    return tabulate_estimates(names, model.theta, model.standard_errors, degrees_of_freedom)


def compute_coefficient_statistics(model: LinearModel) -> Array:
    """Return the numbers of `build_coefficient_table`, of shape (5, ..., 1 + n_features).

    A missing value is NaN.
    """
    degrees_of_freedom = model.uncertainty.coefficient_degrees_of_freedom
    statistics = _compute_statistics(model.theta, model.standard_errors, degrees_of_freedom)
    return np.where(np.isfinite(statistics), statistics, np.nan)


def build_estimate_table(
    names: list[str], estimates: Array, uncertainty: Uncertainty, contrasts: Array | None
) -> list[Coefficient]:
    """Build one row for each estimate.

    The rows of `contrasts` express the estimates as linear combinations of the coefficients. Pass
    None for a penalised fit, which has no standard errors.
    """
    errors = np.nan if contrasts is None else uncertainty.compute_standard_errors(contrasts)
    return tabulate_estimates(names, estimates, errors, uncertainty.coefficient_degrees_of_freedom)


def tabulate_estimates(
    names: list[str], estimates: Array, errors: Array | float, degrees_of_freedom: Array | float
) -> list[Coefficient]:
    """Build one row for each estimate, given its standard error or NaN."""
    statistics = _compute_statistics(estimates, errors, degrees_of_freedom)
    cells = statistics.astype(object)
    cells[1:][~np.isfinite(statistics[1:])] = None
    columns = cells.transpose(2, 0, 1) if is_batched(estimates, 1) else cells.T.tolist()
    return [Coefficient(name, *column) for name, column in zip(names, columns, strict=True)]


def _compute_statistics(
    estimates: Array, errors: Array | float, degrees_of_freedom: Array | float
) -> Array:
    """Return the numeric fields of `Coefficient` along a new first axis."""
    from scipy.special import stdtr

    errors = errors + np.zeros(estimates.shape)
    half_width = interpolate_t_quantiles(degrees_of_freedom, 0.95) * errors
    with np.errstate(all="ignore"):
        p_values = 2 * stdtr(degrees_of_freedom, -np.abs(estimates) / errors)
    return np.array([estimates, errors, estimates - half_width, estimates + half_width, p_values])


def compute_joint_tests(
    model: LinearModel, design: Design, estimator: UncertaintyEstimator
) -> list[JointTest] | None:
    """Test each term that has several coefficients. Return None if there is no such term."""
    tests = []
    for name, _, term_slice in model.feature_map.term_groups:
        if (count := term_slice.stop - term_slice.start) < 2:
            continue
        require_unbatched(model.scaled_coefficients, 1)
        contrasts = _build_term_contrasts(design, term_slice)
        result: float | str = "since the term is constant"
        if len(contrasts):
            result = estimator.compute_p_value(contrasts, contrasts[:, 1:] @ model.slopes)
        p_value, reason = (None, result) if isinstance(result, str) else (result, None)
        tests.append(JointTest(name, term_slice.start + 1, count, p_value, reason))
    return tests or None


def _build_term_contrasts(design: Design, term_slice: slice) -> Array:
    """Build the contrasts that are 0 if the term has no effect.

    They select its non-constant features. A category with a dummy for every level contains the
    intercept, so its contrasts are the differences from the first level.
    """
    axes = design.axes
    indices = term_slice.start + np.flatnonzero(~axes.is_constant[term_slice])
    contrasts = np.zeros((len(indices), 1 + len(axes.mean)))
    contrasts[np.arange(len(indices)), 1 + indices] = 1
    means = (axes.statistics.shift + axes.statistics.factor[0, 1:])[indices]
    is_category = design.feature_map.is_dummy[indices].all()
    if not axes.has_intercept and is_category and math.isclose(means.sum(), 1):
        return contrasts[1:] - contrasts[0]
    return contrasts
