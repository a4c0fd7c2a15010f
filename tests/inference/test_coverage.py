"""A small run of the coverage simulation. The bounds allow for its Monte Carlo error."""

import pytest

from benchmarks.coverage import estimate_rates


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "structure_name"),
    [
        ("squared", "serial, heteroskedastic"),
        ("squared", "clustered"),
        ("squared", "serial, 30 dates"),
        ("poisson, small y", "independent"),
        ("logistic", "clustered"),
        ("logistic", "survey weights"),
        ("gamma", "heteroskedastic"),
    ],
)
def test_default_inference_has_nominal_error_rates(loss, structure_name):
    rates = estimate_rates(loss, structure_name, repetitions=40)
    assert rates.slope >= 0.85
    assert rates.mean >= 0.88
    assert rates.joint_test <= 0.15


@pytest.mark.slow
@pytest.mark.parametrize("structure_name", ["promotion days", "panel, heteroskedastic"])
def test_interval_for_the_mean_is_not_too_wide(structure_name):
    assert 0.9 <= estimate_rates("squared", structure_name, repetitions=30).mean <= 0.99
