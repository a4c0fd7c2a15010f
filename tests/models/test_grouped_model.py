import numpy as np
import pandas as pd
import pytest

import slopelab


@pytest.mark.parametrize(
    "formula", ["y ~ a + kind", "log(y) ~ a + offset(b)", "y ~ a + a^2", "y ~ date + b"]
)
def test_predict_matches_each_groups_own_model(formula):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 2, (48, 3)), columns=["a", "b", "y"])
    frame["shop"] = np.arange(48) // 12
    frame["kind"] = np.where((frame.shop == 2) | (frame.index % 2 == 0), "p", "q")
    frame["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.index % 24, "D")
    result = slopelab.fit(formula, frame, by="shop")
    new_rows = frame.assign(kind=rng.choice(["p", "q"], 48)).sample(frac=1, random_state=0)
    expected = pd.concat(
        pd.Series(result.groups[str(shop)].predict(rows), rows.index)
        for shop, rows in new_rows.groupby("shop")
    )

    np.testing.assert_allclose(result.predict(new_rows), expected[new_rows.index], rtol=1e-8)
