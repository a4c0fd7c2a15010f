"""The coverage of a logistic slope's interval, by its estimated incidental-parameter bias.

Run `python -m benchmarks.incidental_bias [REPETITIONS]`.
"""

import sys

import numpy as np

from slopelab.data.column_format import ColumnFormat
from slopelab.data.rows import Rows
from slopelab.descent.level_fit import make_level_objective, make_level_start
from slopelab.descent.loop import minimise_objective
from slopelab.descent.settings import DescentSettings
from slopelab.experiment.incidental_bias import (
    MAX_BIAS_IN_STANDARD_ERRORS,
    MIN_TRIALS_PER_LEVEL,
    measure_incidental_bias,
)
from slopelab.features.design import FeatureSettings, build_feature_map
from slopelab.features.levels import find_eliminable_term
from slopelab.features.within_design import fit_within_design
from slopelab.models.losses.glm import Logistic

CASES = [  # levels, rows in each, true slope
    (200, 2, 0),
    (200, 3, 0),
    (200, 4, 0),
    (200, 6, 0),
    (200, 2, 1),
    (200, 10, 0.2),
    (30, 20, 1),
    (50, 30, 1),
    (100, 30, 1),
    (100, 20, 1),
    (200, 20, 1),
    (200, 10, 1),
]


def simulate_fit(rng, level_count, rows_per_level, slope):
    """Return the estimate, its standard error, its estimated bias in those, and the trials."""
    codes = np.arange(level_count).repeat(rows_per_level)
    intercepts = rng.normal(size=level_count)[codes]
    x = rng.normal(intercepts / 2)
    y = rng.binomial(1, 1 / (1 + np.exp(-slope * x - intercepts / 2))).astype(float)
    formats = ColumnFormat(), ColumnFormat(levels=tuple(map(str, range(level_count))))
    rows = Rows(("x", "level"), [x, codes.astype(float)], "y", y, formats)
    term = find_eliminable_term(build_feature_map(rows, FeatureSettings(), None), True, 2)
    design = fit_within_design(term, rows)
    objective = make_level_objective(rows, design, DescentSettings(Logistic()))
    theta = minimise_objective(objective, make_level_start(objective), 1e-6)
    estimate = objective.design.scaling.unscale_slopes(theta)[0]
    error = objective.compute_logit_bias(theta)[1][0, 0] ** 0.5 * estimate / theta[1]
    ratios, trials = measure_incidental_bias(objective, theta)
    return estimate, error, ratios[0], trials


if __name__ == "__main__":
    repetitions, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 1000, np.random.default_rng(0)
    print("| levels | rows in each | slope | mean estimate | bias / error | coverage | refused |")
    print(f"{'| --- ' * 7}|")
    for case in CASES:
        estimates, errors, ratios, trials = np.transpose(
            [simulate_fit(rng, *case) for _ in range(repetitions)]
        )
        coverage = np.mean(np.abs(estimates - case[2]) <= 1.96 * errors)
        refused = np.mean((ratios > MAX_BIAS_IN_STANDARD_ERRORS) | (trials < MIN_TRIALS_PER_LEVEL))
        cells = *case, f"{estimates.mean():.2f}", f"{ratios.mean():.2f}", f"{coverage:.0%}"
        print("|", " | ".join(map(str, cells)), f"| {refused:.0%} |", flush=True)
