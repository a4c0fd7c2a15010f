"""Every hint is applied as written, and must solve the problem that it is given for."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slopelab

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(60, 2))
DESIGNS = {"round": Z, "correlated": Z @ [[1, 1], [0, 0.02]], "raw": Z * [1e4, 1] + [1.7e9, 0]}
TARGETS = {
    "squared": Z @ [2, -1] + 50 + RNG.normal(size=60),
    "huber": Z @ [2, -1] + RNG.standard_t(2, 60),
    "logistic": (Z[:, 0] + RNG.logistic(size=60) > 0) * 1.0,
    "poisson": RNG.poisson(np.exp(2 + Z[:, 0] / 2)),
}


def parse_python_hints(result):
    """Return the keyword arguments of each alternative in the result's explanation."""
    match = re.search(r"Use (\w+=.*?['}])\.(?: |$)", result.explanation)
    return [eval(f"dict({text})") for text in match[1].split(", or ")] if match else []


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.sampled_from(sorted(DESIGNS)),
    st.fixed_dictionaries(
        {
            "loss": st.sampled_from(sorted(TARGETS)),
            "alpha": st.sampled_from([1e-25, 1e-4, 0.1, 1.99, 30, "auto"]),
            "scaling": st.sampled_from(["auto", "none", "standard", "minmax"]),
            "optimizer": st.sampled_from(["batch", "momentum", "adam", "sgd"]),
            "penalty": st.sampled_from(["none", {"name": "lasso", "strength": 0.01}]),
            "stop": st.sampled_from([{}, {"cost_change": 1e-3}, {"tolerance": 0.1}]).map(
                lambda rules: rules | {"max_iterations": 40}
            ),
        }
    ),
)
def test_every_hint_makes_the_descent_converge(design, options):
    X, y = DESIGNS[design], TARGETS[options["loss"]]
    result = slopelab.fit(X, y, **options)
    hints = parse_python_hints(result)
    assert bool(hints) == (result.status != "converged")
    for hint in hints:
        assert slopelab.fit(X, y, **options | hint).status == "converged", hint


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "alpha=0.1 encoding=timestamp scaling=none",
        "alpha=5e-25 encoding=timestamp scaling=none stop.max_iterations=1000",
        "alpha=0.01 stop.max_iterations=10",
        "alpha=0.01 stop.cost_change=0.1",
    ],
)
def test_printed_hints_can_be_appended_to_the_command(run_cli, run_untracked, command):
    output = run_cli("run", "tracking=none", "report=false", *command.split())
    alternatives = re.search(r"Use (\S+=.*)\.\n", output.out + output.err)[1].split(", or ")
    for hint in alternatives:
        assert run_untracked(*command.split(), *hint.split()).json["status"] == "converged"


def test_slow_convergence_names_a_small_alpha():
    result = slopelab.fit(Z, TARGETS["squared"], alpha=1e-4)
    (hint,) = parse_python_hints(result)
    assert "α is too small" in result.explanation
    assert slopelab.fit(Z, TARGETS["squared"], **hint).iterations < result.iterations / 100


def test_separation_hint_gives_a_finite_fit():
    x, y = np.arange(12.0), np.arange(12) > 5
    (hint,) = parse_python_hints(slopelab.fit(x, y, loss="logistic"))
    assert slopelab.fit(x, y, loss="logistic", **hint).status == "converged"


def test_nonquadratic_limit_is_called_a_bound():
    result = slopelab.fit(Z, TARGETS["poisson"], loss="poisson", alpha=30)
    assert "conservative bound" in result.explanation
    assert "largest stable" not in result.explanation
