"""The recorded history of a descent."""

import numpy as np

import slopelab
from tests.descent.problems import (
    make_fixed_step_rules,
    make_linear_data,
)


def test_history_is_thinned_after_ten_thousand_steps():
    result = slopelab.fit(*make_linear_data(), alpha=1e-6, stop=make_fixed_step_rules(3_000_001))
    assert (result.steps[:10_001] == np.arange(10_001)).all()
    assert result.steps[-1] == 3_000_001
    assert len(result.steps) == len(result.costs) == len(result.thetas) < 20_000
    assert (np.diff(result.steps) > 0).all()
    assert (np.diff(result.costs) < 0).all()
