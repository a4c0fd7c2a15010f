"""The compiled Adam and SGD kernels produce the iterates of the interpreted loops."""

import numpy as np
import pytest
from pytest import approx

import slopelab
from slopelab.descent.quadratic import fast_steps
from tests.support import run_shell

RIDGE = {"name": "ridge", "strength": 0.3}


@pytest.mark.slow
@pytest.mark.parametrize("max_cached_cells", [0, fast_steps.MAX_CACHED_CELLS])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "optimizer", ["adam", {"name": "sgd", "batch_size": 3, "growth": 1.01}], ids=["adam", "sgd"]
)
def test_compiled_iterates_match_interpreted_iterates(
    monkeypatch, optimizer, is_weighted, max_cached_cells
):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(500, 3)), rng.normal(9, size=500), rng.uniform(1, 3, 500)
    settings = {"optimizer": optimizer, "alpha": 1e-3, "stop": {"max_iterations": 4500}}
    settings |= {"weights": weights, "penalty": RIDGE} if is_weighted else {}
    monkeypatch.setattr(fast_steps, "MAX_CACHED_CELLS", max_cached_cells)
    compiled = slopelab.fit(X, y, **settings).run.training_record.trace.history
    monkeypatch.setattr(fast_steps, "_load_kernels", lambda: None)
    interpreted = slopelab.fit(X, y, **settings).run.training_record.trace.history
    assert interpreted.steps[-1] == 4500
    assert compiled.scaled_thetas == approx(interpreted.scaled_thetas, abs=1e-11)


def test_short_descent_does_not_import_numba():
    fits = "[slopelab.fit(range(700), range(700), optimizer=name) for name in ('adam', 'sgd')]"
    assert "False" in run_shell(
        f"""python -c "import slopelab, sys; {fits}; print('numba' in sys.modules)" """
    )
