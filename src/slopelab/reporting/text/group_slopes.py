"""Formatting of the groups' slopes and their 95% confidence intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from slopelab.data.arrays import Array
from slopelab.experiment import GroupedRun
from slopelab.experiment.group_slopes import SlopeComparison
from slopelab.reporting.text.effects import describe_offset, format_event, format_unit
from slopelab.reporting.text.interpretation import describe_baseline
from slopelab.reporting.text.numbers import format_estimates, format_number
from slopelab.reporting.text.phrases import format_list

MAX_LOG_RATIO = 300  # keeps exp from overflowing
MAX_LISTED_GROUPS = 5


@dataclass(frozen=True)
class GroupSlopes:
    """One input's effect in each group, in display units and with its labels."""

    response_label: str  # such as "Units"
    step_label: str  # such as "per year"
    unit_suffix: str  # "%", or empty for the units of y
    values: Array  # (3, groups): estimates, lower bounds and upper bounds; NaN if unavailable
    is_categorical: bool
    is_imprecise: Array  # the mask of the groups that have an estimate but no rank

    @property
    def title(self) -> str:
        """The column header and axis label."""
        unit = f", {self.unit_suffix}" if self.unit_suffix else ""
        return f"{self.response_label}{unit} {self.step_label}"

    @property
    def table_order(self) -> Array:
        """The indices of the ranked groups from highest to lowest, and then of the others."""
        estimates = self.values[0]
        return np.lexsort((-estimates, self.is_imprecise, ~np.isfinite(estimates)))

    @property
    def descending_order(self) -> Array:
        """The indices of the ranked groups, from highest to lowest."""
        return self.table_order[: (np.isfinite(self.values[0]) & ~self.is_imprecise).sum()]

    def describe_slope(self, group: int, interval_prefix: str = "") -> str:
        """Format the estimate and the interval of the group with index `group`."""
        values = self.values[:, group]
        estimate, lower, upper = (
            text + self.unit_suffix for text in next(format_estimates(values))
        )
        description = f"{estimate} {self.step_label}"
        if lower != upper and np.isfinite(values).all():
            description += f" ({interval_prefix}{lower} to {upper})"
        return description

    def iter_table_cells(self) -> Iterator[tuple[str, str]]:
        """Yield each group's formatted estimate and interval."""
        for estimate, lower, upper in format_estimates(self.values.T):
            if lower == "-":
                yield estimate, "-"
            else:
                yield estimate, "exact" if lower == upper else f"{lower} to {upper}"


def label_group_slopes(comparisons: list[SlopeComparison]) -> list[GroupSlopes]:
    """Label each comparison, and express changes on a log or logit scale as percentages."""
    return [_label_comparison(comparison) for comparison in comparisons]


def describe_extreme_slopes(run: GroupedRun, slopes: GroupSlopes) -> str:
    """Describe the groups with the highest and the lowest estimate, in one sentence."""
    group_column = run.prepared_data.dataset.metadata.role_columns["by"]
    labels, order, response = list(run.runs), slopes.descending_order, slopes.response_label
    if not len(order):
        return f"{response} has a fit for each {group_column}, {len(labels):,} in all."
    first, last = order[[0, -1]]
    first_slope = slopes.describe_slope(first, "95% interval ")
    first_clause = f"for {group_column} = {labels[first]}, at {first_slope}"
    if first == last:
        return f"{response} changes {first_clause}."
    highest, lowest = slopes.values[0, [first, last]]
    if slopes.is_categorical:
        first_verb, last_verb = "is highest", "lowest"
    elif highest > 0:
        first_verb, last_verb = "rises fastest", "falls fastest" if lowest < 0 else "slowest"
    else:
        first_verb, last_verb = "falls slowest", "falls fastest" if lowest < 0 else "least"
    last_clause = f"for {labels[last]}, at {slopes.describe_slope(last)}"
    return f"{response} {first_verb} {first_clause}, and {last_verb} {last_clause}."


def describe_slope_significance(run: GroupedRun, slopes: GroupSlopes) -> str:
    """Report how many groups' intervals lie above 0, lie below it or include it."""
    _, lower, upper = slopes.values
    counts = {
        "clearly above 0": (lower > 0).sum(),
        "clearly below 0": (upper < 0).sum(),
        "unclear, since the 95% interval includes 0": ((lower <= 0) & (upper >= 0)).sum(),
        "with no interval": np.isnan(lower).sum(),
    }
    sentences = []
    if len(slopes.descending_order):
        clauses = "; ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        sentences.append(f"Of the {len(lower):,} groups: {clauses}.")
    if slopes.is_imprecise.any():
        labels = list(compress(run.runs, slopes.is_imprecise))
        sentences.append(
            f"{len(labels):,} {'is' if len(labels) == 1 else 'are'} too imprecise to rank, and "
            f"listed last: {format_list(labels, MAX_LISTED_GROUPS)}."
        )
    if run.failures:
        sentences.append(f"{len(run.failures):,} more could not be fitted.")
    return " ".join(sentences)


def iter_group_table_rows(run: GroupedRun, compared: list[GroupSlopes]) -> Iterator[list[str]]:
    """Yield the table's header, followed by a row for each fitted group."""
    groups = run.metrics.groups or []
    has_test_rows = any(group.test for group in groups)
    header = [run.prepared_data.dataset.metadata.role_columns["by"]]
    for slopes in compared:
        header += [slopes.title, "95% interval"]
    header += ["rows", "R²", "train cost"]
    if has_test_rows:
        header.append("test cost")
    yield [*header, "status"]

    slope_columns = [slopes.iter_table_cells() for slopes in compared]
    for group, is_imprecise, *cell_pairs in zip(
        groups, compared[0].is_imprecise, *slope_columns, strict=True
    ):
        scores = [group.train.r2 if group.train else None, group.train_cost]
        if has_test_rows:
            scores.append(group.test_cost)
        yield [
            str(group.group),
            *(cell for pair in cell_pairs for cell in pair),
            f"{group.row_counts.train:,}",
            *(format_number(score, 4) for score in scores),
            f"{group.status}, not ranked" if is_imprecise else group.status,
        ]


def _label_comparison(comparison: SlopeComparison) -> GroupSlopes:
    model, profile, values = comparison.model, comparison.profile, comparison.values
    link, target = model.response_transform.name, model.target_name
    event = format_event(model)
    make_slopes = partial(GroupSlopes, is_imprecise=comparison.is_imprecise)
    if profile is None:
        response = f"P({event})" if link == "logit" else target
        return make_slopes(response, describe_baseline(model), "", values, is_categorical=True)

    is_categorical = bool(profile.levels)
    if is_categorical:
        step = f"for {profile.input.name}={comparison.level} beside {profile.reference}"
    elif profile.has_single_slope and profile.has_unit_range:
        step = f"for {profile.input.name}=1 beside 0"
    elif profile.has_single_slope:
        step = f"per {format_unit(profile)}"
    else:
        step = f"per {format_unit(profile)} on average"
    if link not in ("log", "logit"):
        response = model.response_transform.format_label(target) + describe_offset(model)
        return make_slopes(response, step, "", values, is_categorical)
    response = (target if link == "log" else f"odds({event})") + describe_offset(model)
    percentages = 100 * np.expm1(values.clip(max=MAX_LOG_RATIO))
    return make_slopes(response, step, "%", percentages, is_categorical)
