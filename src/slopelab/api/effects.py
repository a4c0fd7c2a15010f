"""The tables of coefficients and of average effects that a result exposes."""

from typing import TYPE_CHECKING

import numpy as np

from slopelab.experiment import TrainedRun
from slopelab.experiment.effect_summaries import estimate_response_effects
from slopelab.inference.coefficients import compute_coefficient_statistics
from slopelab.models.linear_model import LinearModel

if TYPE_CHECKING:
    import pandas as pd

EFFECT_COLUMNS = ["estimate", "standard_error", "lower", "upper"]


def build_coefficient_frame(model: LinearModel) -> pd.DataFrame:
    """Return the coefficient table, indexed by name. A separated level has no estimate."""
    import pandas as pd

    statistics = compute_coefficient_statistics(model)
    if (term := model.eliminated_term) and (block := model.level_block):
        is_separated = np.isin(term.dummy_codes, block.separated_codes)
        statistics[0, 1:][term.feature_slice][is_separated] = np.nan
    index = pd.Index(["intercept", *model.feature_map.feature_names], name="name")
    return pd.DataFrame(statistics.T, index, [*EFFECT_COLUMNS, "p_value"])


def build_effect_frame(run: TrainedRun, model: LinearModel) -> pd.DataFrame:
    """Return the average effects on the prediction, indexed by input or by "input=level"."""
    import pandas as pd

    rows = [vars(row) for row in estimate_response_effects(run, model)]
    return pd.DataFrame(rows, columns=["name", *EFFECT_COLUMNS]).set_index("name").astype(float)
