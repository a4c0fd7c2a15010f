"""`where` conditions on a column that mixes numbers and labels."""

import pandas as pd
import pytest

import slopelab

FRAME = pd.DataFrame({"site": ["007"] * 5 + ["north"], "x": range(6), "y": [1, 3, 2, 5, 4, 9]})


def test_unquoted_number_gets_an_error_with_the_quoted_condition():
    with pytest.raises(slopelab.SlopelabError, match="quote the value: site='007'"):
        slopelab.fit("y ~ x", FRAME, where="site=007")


def test_quoted_number_matches_the_label():
    result = slopelab.fit("y ~ x", FRAME, where="site='007'")
    assert result.run.metrics.row_counts.train == 5
