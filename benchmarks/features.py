"""Families, splines, effects, intervals and saved models, beside statsmodels and pandas."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import slopelab
from benchmarks.timing import print_comparison, time_function

ROWS_PER_GROUP = 40


def make_frame(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=row_count), rng.uniform(0, 5, row_count)
    eta, trials = 0.3 * a + np.sin(b) / 2, rng.integers(5, 30, row_count)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-eta)))
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "kind": pd.Categorical(rng.choice(list("pqrst"), row_count)),
            "shop": rng.permutation(row_count) // ROWS_PER_GROUP,
            "y": rng.normal(eta),
            "amount": rng.gamma(3, np.exp(eta) / 3),
            "trials": trials,
            "share": successes / trials,
            "event": (2 * successes > trials).astype(int),
        }
    )


def compare(workload: str, run_slopelab, peer: str, run_peer) -> None:
    """Check that both sides return the same numbers, and time them."""
    np.testing.assert_allclose(run_slopelab(), run_peer(), rtol=1e-4, atol=1e-6)
    print_comparison(workload, time_function(run_slopelab), peer, time_function(run_peer))


def get_slope(peer_result) -> float:
    """Return the slope of `a`, after statsmodels has computed its lazy p-values."""
    assert peer_result.pvalues.notna().all()
    return peer_result.params["a"]


def benchmark_fits(row_count: int) -> None:
    frame, size = make_frame(row_count), f"{row_count:,} rows"
    gamma = sm.families.Gamma(sm.families.links.Log())
    knots = frame.b.quantile([0.2, 0.4, 0.6, 0.8]).tolist()
    fits = {
        "gamma": (
            lambda: slopelab.fit("amount ~ a + b + kind", frame, loss="gamma"),
            lambda: smf.glm("amount ~ a + b + kind", frame, family=gamma).fit(),
        ),
        "proportions": (
            lambda: slopelab.fit("share ~ a + b + kind", frame, loss="logistic", weights="trials"),
            lambda: smf.glm(
                "share ~ a + b + kind",
                frame,
                family=sm.families.Binomial(),
                var_weights=frame.trials,
            ).fit(),
        ),
        "`ns(b, 5)`": (
            lambda: slopelab.fit("y ~ a + ns(b, 5) + kind", frame),
            lambda: smf.ols(
                f"y ~ a + cr(b, knots={knots}, constraints='center') + kind", frame
            ).fit(),
        ),
    }
    for name, (fit_slopelab, fit_peer) in fits.items():
        compare(
            f"{name}, with standard errors, {size}",
            lambda fit=fit_slopelab: fit().coefficients.estimate["a"],
            "statsmodels",
            lambda fit=fit_peer: get_slope(fit()),
        )
        print_comparison(
            f"{name}, with `summary()`, {size}",
            time_function(lambda fit=fit_slopelab: fit().summary()),
            "statsmodels",
            time_function(lambda fit=fit_peer: fit().summary()),
        )


def benchmark_inference(row_count: int) -> None:
    frame, size = make_frame(row_count), f"{row_count:,} rows"
    formula = "event ~ a + b + kind"
    compare(
        f"logistic, with average effects, {size}",
        lambda: slopelab.fit(formula, frame, loss="logistic").effects.estimate["a"],
        "statsmodels",
        lambda: smf.logit(formula, frame).fit(disp=False).get_margeff(dummy=True).margeff[-2],
    )
    formula = "y ~ a + b + kind"
    result, peer = slopelab.fit(formula, frame, errors="classical"), smf.ols(formula, frame).fit()
    compare(
        f"intervals for the mean, {size}",
        lambda: result.predict_interval(frame, kind="mean"),
        "statsmodels",
        lambda: peer.get_prediction(frame).conf_int().T,
    )

    def evaluate_peer() -> tuple[float, float]:
        prediction = peer.get_prediction(frame)
        lower, upper = prediction.conf_int(obs=True).T
        mae = (frame.y - prediction.predicted_mean).abs().mean()
        return mae, frame.y.between(lower, upper).mean()

    print_comparison(
        f"`evaluate`, {size}",
        time_function(lambda: slopelab.evaluate(result, frame)),
        "statsmodels, for MAE and coverage",
        time_function(evaluate_peer),
    )


def benchmark_group_predictions(group_count: int) -> None:
    frame = make_frame(group_count * ROWS_PER_GROUP)
    result = slopelab.fit("y ~ a + b", frame, by="shop")
    theta = result.theta.set_axis(result.theta.index.astype(int))

    def predict_peer() -> pd.Series:
        rows = frame.join(theta, on="shop", rsuffix="_slope")
        return rows.intercept + rows.a * rows.a_slope + rows.b * rows.b_slope

    workload = f"predictions of {group_count:,} groups"
    compare(workload, lambda: result.predict(frame), "a pandas join", predict_peer)


def run_benchmarks() -> None:
    with warnings.catch_warnings(action="ignore"):  # raised by the peers
        benchmark_fits(1000)
        benchmark_fits(200_000)
        benchmark_inference(200_000)
        benchmark_group_predictions(5000)
