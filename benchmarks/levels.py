"""Fits with a large category, beside pyfixest. Each checks that both give the same answer."""

import warnings

import numpy as np
import pandas as pd

import slopelab
from benchmarks.timing import print_comparison, time_function


def make_panel(row_count: int, level_count: int, loss: str) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    firm = rng.integers(0, level_count, row_count)
    intercepts = rng.normal(0, 0.5, level_count)[firm]
    frame = pd.DataFrame({"firm": firm, "year": rng.integers(2000, 2020, row_count)})
    frame["a"] = rng.normal(intercepts)
    eta = 0.5 * frame.a + intercepts
    if loss == "squared":
        return frame.assign(y=rng.normal(eta))
    if loss == "poisson":
        return frame.assign(y=rng.poisson(np.exp(eta)))
    return frame.assign(y=rng.binomial(1, 1 / (1 + np.exp(-eta))))


def compare_with_pyfixest(workload: str, fit_slopelab, fit_peer) -> None:
    actual, expected = fit_slopelab().loc["a"], fit_peer().loc["a"]
    np.testing.assert_allclose(actual.estimate, expected["Estimate"], rtol=1e-6)
    np.testing.assert_allclose(actual.standard_error, expected["Std. Error"], rtol=5e-3)
    print_comparison(workload, time_function(fit_slopelab), "pyfixest", time_function(fit_peer), 2)


def benchmark_least_squares(row_count: int, level_count: int) -> None:
    import pyfixest

    frame = make_panel(row_count, level_count, "squared")
    compare_with_pyfixest(
        f"{level_count:,} firms and 20 years, clustered, {row_count:,} rows",
        lambda: slopelab.fit("y ~ a + C(firm) + C(year)", frame, cluster="firm").coefficients,
        lambda: pyfixest.feols("y ~ a | firm + year", frame, vcov={"CRV1": "firm"}).tidy(),
    )


def benchmark_glm(loss: str, family: str) -> None:
    import pyfixest

    frame = make_panel(100_000, 300, loss)

    def fit_slopelab() -> slopelab.Result:
        return slopelab.fit("y ~ a + C(firm)", frame, loss=loss)

    def fit_peer():
        if family == "poisson":
            return pyfixest.fepois("y ~ a | firm", frame).tidy()
        return pyfixest.feglm("y ~ a | firm", frame, family=family).tidy()

    workload = f"{loss}, 300 levels, 100,000 rows"
    compare_with_pyfixest(workload, lambda: fit_slopelab().coefficients, fit_peer)
    summary_time = time_function(lambda: fit_slopelab().summary())
    print(f"| {workload}, with `summary()` | {summary_time} | | | | 1 s |", flush=True)


def run_benchmarks() -> None:
    with warnings.catch_warnings(action="ignore"):  # raised by the peer
        benchmark_least_squares(500_000, 1500)
        benchmark_least_squares(500_000, 30_000)
        benchmark_least_squares(5_000_000, 1_000_000)
        benchmark_glm("poisson", "poisson")
        benchmark_glm("logistic", "logit")
