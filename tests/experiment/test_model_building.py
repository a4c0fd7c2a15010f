import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_gamma_deviance

import slopelab


def test_model_with_an_eliminated_category_is_evaluated_by_its_own_loss():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"firm": np.arange(900) % 150, "a": rng.normal(size=900)})
    frame["y"] = rng.gamma(5, 100 * np.exp(0.3 * frame.a))
    result = slopelab.fit("y ~ a + C(firm)", frame, loss="gamma")

    actual = slopelab.evaluate(result, frame).loss.item()

    assert actual == pytest.approx(mean_gamma_deviance(frame.y, result.predict(frame)) / 2)
