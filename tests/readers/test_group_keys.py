"""Tests for group key encoding."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slopelab
from slopelab.readers.cells import ParsedColumn
from slopelab.readers.group_keys import encode_with_groups, factorize_groups


@pytest.mark.slow
@given(st.integers(1, 8), st.integers(0, 2**32))
def test_factorize_groups_matches_numpy_for_any_column_count(column_count, seed):
    codes = np.random.default_rng(seed).choice([0, 298, 299], (column_count, 40))
    labels = [f"level {index}" for index in range(300)]
    columns = [ParsedColumn(element.astype(float), labels=labels) for element in codes]
    expected = codes[0] if column_count == 1 else np.unique(codes, axis=1, return_inverse=True)[1]
    group_ids, keys = factorize_groups(list("abcdefgh"[:column_count]), columns)
    np.testing.assert_array_equal(group_ids, expected.ravel())
    np.testing.assert_array_equal(encode_with_groups(keys, columns), expected.ravel())


def test_grouped_model_predicts_when_the_product_of_level_counts_exceeds_int64():
    group_ids = np.repeat(np.arange(8), 3)
    keys = {f"key{index}": [f"g{element}" for element in group_ids] for index in range(23)}
    frame = pd.DataFrame({"x": np.tile([1.0, 2, 4], 8), **keys})
    y = frame.x * (group_ids + 1)
    assert slopelab.fit(frame, y, by=list(keys)).predict(frame) == pytest.approx(y.to_numpy())
