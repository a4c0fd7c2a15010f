"""Stopping rules and the detection of divergence."""

import numpy as np
import pytest

import slopelab
from tests.descent.problems import (
    make_fixed_step_rules,
    make_linear_data,
)


@pytest.mark.parametrize("rule", ["cost", "cost_change", "step"])
def test_stop_rule_applies_at_first_qualifying_step(rule):
    X, y = make_linear_data(column_count=1)
    full = slopelab.fit(X, y, scaling="none", alpha=0.01, stop=make_fixed_step_rules(3000))
    monitored_values = {
        "cost": full.costs[1:],
        "cost_change": -np.diff(full.costs),
        "step": np.linalg.norm(np.diff(full.thetas, axis=0), axis=1),
    }[rule]
    result = slopelab.fit(
        X, y, scaling="none", alpha=0.01, stop={rule: monitored_values[498:500].mean()}
    )
    assert (result.status, result.iterations) == ("stopped_early", 500)
    assert f"stop.{rule} fired" in result.explanation


@pytest.mark.parametrize("optimizer", ["batch", "momentum", "sgd"])
@pytest.mark.parametrize("excess", [1, 1.0001, 10, 1e300])
def test_divergence_stops_descent_within_eight_steps(optimizer, excess):
    X, y = make_linear_data()
    limit = slopelab.fit(X, y, optimizer=optimizer).stable_alpha
    result = slopelab.fit(X, y, optimizer=optimizer, alpha=limit * excess)
    assert (result.status, result.theta) == ("diverged", None)
    assert result.iterations <= 8
    assert np.isfinite(result.costs).all()
    with pytest.raises(slopelab.SlopelabError, match="largest stable α"):
        result.predict(X)
