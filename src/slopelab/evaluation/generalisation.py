"""Diagnosis of overfitting, and of underfitting by too strong a penalty."""

from slopelab.descent.settings import DescentSettings
from slopelab.diagnostics import Diagnostic, make_diagnostic
from slopelab.evaluation.metrics import Metrics
from slopelab.features.design import Design
from slopelab.models.losses.residual import SQUARED

MIN_R2_GAP = 0.25  # a smaller loss of R² is usual in cross-validation on few rows
# Ratios to the training cost. A test set is often small, so its cost varies more.
MIN_VALIDATION_COST_RATIO = 1.5
MIN_TEST_COST_RATIO = 3
# A model with fewer features, or more rows for each, is too rigid to overfit. Its held-out cost
# can still be high, as after a change of trend.
MIN_FLEXIBLE_FEATURES = 3
MAX_ROWS_PER_FEATURE = 20
MIN_FLEXIBLE_DEGREE = 4  # such a polynomial is unstable near the ends of any number of rows


def diagnose_overfitting(
    metrics: Metrics, design: Design, settings: DescentSettings
) -> list[Diagnostic]:
    """Report a flexible model whose held-out R² is far below its training R²."""
    train, degree = metrics.train, design.feature_map.degree
    feature_count = int((~design.axes.is_constant).sum())
    has_few_rows = metrics.row_counts.train < MAX_ROWS_PER_FEATURE * feature_count
    is_flexible = feature_count >= MIN_FLEXIBLE_FEATURES and (
        has_few_rows or degree >= MIN_FLEXIBLE_DEGREE
    )
    is_tuned = settings.penalty.strength == "auto"
    if is_tuned or not is_flexible or not train or train.r2 is None or not metrics.validation_cost:
        return []
    assert metrics.validation
    assert metrics.train_cost is not None
    validation_r2 = 1 - metrics.validation_cost / (metrics.validation.mean_cost or float("inf"))
    test_r2 = metrics.test.r2 if metrics.test else None
    for name, r2, cost, min_ratio in (
        ("test", test_r2, metrics.test_cost or 0, MIN_TEST_COST_RATIO),
        ("validation", validation_r2, metrics.validation_cost, MIN_VALIDATION_COST_RATIO),
    ):
        if r2 is not None and train.r2 - r2 > MIN_R2_GAP and cost > min_ratio * metrics.train_cost:
            return [
                make_diagnostic(
                    "overfitting",
                    train_r2=train.r2,
                    held_out_set=name,
                    held_out_r2=r2,
                    degree=degree,
                    overrides=_get_tuned_penalty(settings),
                )
            ]
    return []


def diagnose_excessive_penalty(
    metrics: Metrics, design: Design, settings: DescentSettings
) -> list[Diagnostic]:
    """Report a given strength whose training cost exceeds least squares' expected cost on new rows.

    That expected cost is Akaike's final prediction error. y must be untransformed.
    """
    axes, train, strength = design.axes, metrics.train, settings.penalty.strength
    is_applicable = settings.loss == SQUARED and strength and strength != "auto"
    if not (is_applicable and axes.is_decomposed and metrics.validation_cost and train):
        return []
    row_count, parameter_count = metrics.row_counts.train, len(axes.singular_values) + 1
    if train.r2 is None or row_count <= 2 * parameter_count or not metrics.train_cost:
        return []
    expected_cost = (
        axes.ols_half_mse * (row_count + parameter_count) / (row_count - parameter_count)
    )
    expected_r2 = 1 - (1 - train.r2) * expected_cost / metrics.train_cost
    is_costly = metrics.train_cost > MIN_VALIDATION_COST_RATIO * expected_cost
    if not is_costly or expected_r2 - train.r2 < MIN_R2_GAP:
        return []
    return [
        make_diagnostic(
            "excessive_penalty",
            train_r2=train.r2,
            unpenalised_r2=expected_r2,
            overrides=_get_tuned_penalty(settings),
        )
    ]


def _get_tuned_penalty(settings: DescentSettings) -> dict[str, str]:
    """Return the overrides that select the strength by cross-validation."""
    if settings.penalty.name == "none":
        return {"penalty": "ridge"}
    return {"penalty": settings.penalty.name, "penalty.strength": "auto"}
