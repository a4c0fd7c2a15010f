"""Detection of slopes that are too imprecise to rank."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slopelab.experiment.slope_ranking import find_imprecise_slopes


def make_slopes(seed, count, *extra_slopes):
    rng = np.random.default_rng(seed)
    estimates, margins = rng.normal(0, 10, count), rng.uniform(1, 5, count)
    return np.column_stack([[estimates, estimates - margins, estimates + margins], *extra_slopes])


@given(
    st.integers(0, 1000),
    st.integers(1, 30),
    st.integers(0, 3),
    st.sampled_from([(1100, -4000, 6200), (-900, np.nan, np.nan), (5, -np.inf, np.inf)]),
)
def test_find_imprecise_slopes_marks_only_uninformative_groups(seed, count, noisy_count, slope):
    values = make_slopes(seed, count, *[slope] * noisy_count)
    mask = find_imprecise_slopes(values, np.ones(count + noisy_count))
    assert mask.tolist() == [False] * count + [True] * noisy_count


def test_find_imprecise_slopes_keeps_clear_slope_with_wide_interval():
    assert not find_imprecise_slopes(make_slopes(0, 20, (5000, 4000, 6000)), np.ones(21)).any()


def test_find_imprecise_slopes_keeps_group_with_large_y():
    values = make_slopes(0, 20, (1100, -4000, 6200))
    assert not find_imprecise_slopes(values, np.append(np.ones(20), 2000)).any()


def test_find_imprecise_slopes_keeps_all_groups_without_intervals():
    values = np.array([[1, 900], [np.nan] * 2, [np.nan] * 2])
    assert not find_imprecise_slopes(values, np.ones(2)).any()
