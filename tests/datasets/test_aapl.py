"""The bundled AAPL data, which does not depend on Yahoo's response."""

import pytest

from tests.datasets.responses import JUNE_CLOSES
from tests.fakes import (
    make_chart_response,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "expected_message"),
    [
        (make_chart_response(JUNE_CLOSES), "Downloaded"),
        (make_chart_response({day: close / 4 for day, close in JUNE_CLOSES.items()}), "restated"),
        (make_chart_response(dict(list(JUNE_CLOSES.items())[:-1])), "20 of the 21"),
        (429, "limiting the rate"),
        ("unreachable", "could not be reached"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_aapl_output_is_independent_of_yahoo_response(
    run_untracked, yahoo, monkeypatch, reply, expected_message
):
    yahoo.replies = [reply]
    fetched = run_untracked()
    monkeypatch.setenv("SLOPELAB_OFFLINE", "1")
    request_count = len(yahoo.chart_urls)
    assert expected_message in fetched.err
    assert fetched.out == run_untracked().out
    assert len(yahoo.chart_urls) == request_count
