"""Factorisation of labels."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from slopelab.data import categories

LABELS = st.text("aAß 01-.\n\tﬁ", max_size=3) | st.integers(-20, 20).map(str)


@settings(max_examples=150)
@given(st.lists(LABELS, min_size=1, max_size=4, unique=True))
def test_factorize_labels_gives_same_levels_without_fast_path(labels):
    codes = np.array([*range(len(labels)), 0, np.nan])
    actual_codes, actual_levels = categories.factorize_labels(codes, labels)
    with mock.patch.object(categories, "_sort_distinct_labels", return_value=None):
        expected_codes, expected_levels = categories.factorize_labels(codes, labels)
    assert actual_levels == expected_levels
    np.testing.assert_array_equal(actual_codes, expected_codes)
