"""Comparison of the groups' slopes, with 95% confidence intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.evaluation.metrics import Metrics
from slopelab.experiment.groups import GroupedRun
from slopelab.experiment.model_building import build_effect_table
from slopelab.experiment.runs import Run
from slopelab.experiment.slope_ranking import find_imprecise_slopes
from slopelab.inference.coefficients import Coefficient
from slopelab.inference.effects import find_unidentified_contrasts
from slopelab.inference.input_profiles import InputProfile, build_input_profiles
from slopelab.inference.input_summaries import compute_secant_slope, select_leading_input
from slopelab.models.linear_model import LinearModel

MAX_COMPARED_INPUTS = 4
MAX_GROUPS_WITH_INTERVALS = 1000  # a secant slope's interval takes another pass over the rows


@dataclass(frozen=True)
class SlopeComparison:
    """One input's effect in each fitted group.

    Attributes
    ----------
    model : LinearModel
        The model of the group with the most training rows, which determines the units.
    profile : InputProfile or None
        The input. It is None for a model with no terms, whose intercepts are compared.
    values : ndarray of shape (3, groups)
        The estimates, lower bounds and upper bounds, with NaN where unavailable. They are changes
        in η per `profile.step_size`, or intercepts on the scale of the predictions.
    is_imprecise : ndarray of shape (groups,)
        The mask of the groups whose estimate is too imprecise to rank.
    level : str or None
        For a categorical input, the level that is compared with the reference level.
    """

    model: LinearModel
    profile: InputProfile | None
    values: Array
    is_imprecise: Array
    level: str | None = None


class _Group(NamedTuple):
    """A group's results. `runs` has every group's run, and is slow to access."""

    model: LinearModel
    metrics: Metrics
    runs: Mapping[str, Run]


def compare_group_slopes(run: GroupedRun) -> list[SlopeComparison]:
    """Compare the date's or the leading input's effect, then other inputs with a single slope."""
    groups = [
        _Group(model, metrics, run.runs)
        for model, metrics in zip(run.models.values(), run.metrics.groups or [], strict=True)
    ]
    largest = max(groups, key=lambda group: group.metrics.row_counts.train)
    model = largest.model
    if not model.feature_map.terms:
        intercepts = _stack_estimates([(group.metrics.coefficients or [])[0] for group in groups])
        values = model.response_transform.inverse(intercepts)
        return [SlopeComparison(model, None, values, _find_imprecise_groups(groups, intercepts))]

    profiles = build_input_profiles(model)
    date_profiles = (
        profile
        for profile in profiles
        if profile.input.encoding and profile.range_width and profile.trends and profile.factors
    )
    leading = (
        next(date_profiles, None)
        or select_leading_input(model, largest.metrics.coefficients or [], profiles)
        or profiles[0]
    )
    others = [
        profile for profile in profiles if profile.has_single_slope and profile is not leading
    ]
    selected = [leading, *others][:MAX_COMPARED_INPUTS]
    return [_compare_input(groups, model, profile) for profile in selected]


def _compare_input(
    groups: list[_Group], model: LinearModel, profile: InputProfile
) -> SlopeComparison:
    name, step_size, level = profile.input.name, profile.step_size, None
    if profile.levels:
        reference = profile.reference
        level = next((level for level in profile.levels if level != reference), reference)
        rows = [_find_level_effect(group, profile, level) for group in groups]
    elif profile.has_single_slope:
        feature_name = model.feature_map.feature_names[profile.theta_indices[0] - 1]
        step_size *= profile.trend_rate or 1
        rows = [_find_identified_coefficient(group, feature_name) for group in groups]
    else:
        with_interval = len(groups) <= MAX_GROUPS_WITH_INTERVALS
        # The effect of one unit depends on how many rows are next to a jump, and does not scale.
        has_jump = model.feature_map.is_discontinuous(model.inputs.index(profile.input))
        rows = [
            (None if has_jump else _find_row(group.metrics.average_effects, name))
            or _estimate_secant_slope(group, name, with_interval)
            for group in groups
        ]
    values = _stack_estimates(rows) * step_size
    return SlopeComparison(model, profile, values, _find_imprecise_groups(groups, values), level)


def _find_imprecise_groups(groups: list[_Group], values: Array) -> Array:
    variances = [group.model.uncertainty.residual_variance for group in groups]
    return find_imprecise_slopes(values, np.sqrt(variances))


def _stack_estimates(rows: list[Coefficient | None]) -> Array:
    values = [(row.estimate, row.lower, row.upper) if row else (None, None, None) for row in rows]
    return np.array(values, float).T


def _find_row(table: list[Coefficient] | None, name: str) -> Coefficient | None:
    return next((row for row in table or () if row.name == name), None)


def _find_level_effect(group: _Group, profile: InputProfile, level: str) -> Coefficient | None:
    """Return the effect of `level`, or None if this group has a different reference level."""
    feature_map, metrics = group.model.feature_map, group.metrics
    j = [column.name for column in feature_map.inputs].index(profile.input.name)
    if feature_map.inputs[j].levels[feature_map.get_reference_code(j)] != profile.reference:
        return None
    name = f"{profile.input.name}={level}"
    if profile.has_interaction or any(factor.reference is None for factor in profile.factors):
        return _find_row(metrics.average_effects, name)
    return _find_identified_coefficient(group, name)


def _find_identified_coefficient(group: _Group, name: str) -> Coefficient | None:
    table = group.metrics.coefficients or []
    if group.model.uncertainty.null_space:
        expansion = group.model.feature_map.build_expansion_matrix()
        table = list(compress(table, ~find_unidentified_contrasts(group.model, expansion)))
    return _find_row(table, name)


def _estimate_secant_slope(group: _Group, name: str, with_interval: bool) -> Coefficient | None:
    slope = compute_secant_slope(group.model, name)
    if slope and not with_interval:
        return Coefficient(name, float(slope.estimates[0]), None, None, None, None)
    assert group.metrics.group is not None
    run = group.runs[group.metrics.group]
    return _find_row(build_effect_table(run, group.model, slope), name)
