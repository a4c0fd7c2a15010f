"""Diagnostic records, and how results expose them."""

import json

import numpy as np
import pandas as pd

import slopelab
from slopelab.diagnostics import Diagnostic, make_diagnostic


def test_make_diagnostic_converts_parameters_to_json_values():
    diagnostic = make_diagnostic(
        "rows_dropped",
        row_count=np.int64(2),
        line_numbers=np.array([3, 4]),
        cause=make_diagnostic("missing_close", dates=np.array(["2023-01-02"], "M8[us]")),
    )
    assert json.loads(json.dumps(diagnostic.parameters)) == {
        "row_count": 2,
        "line_numbers": [3, 4],
        "cause": {"code": "missing_close", "parameters": {"dates": ["2023-01-02"]}},
    }


def test_fit_result_words_diagnostics_for_python():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"zip": np.arange(60) % 6, "y": rng.normal(size=60)})
    result = slopelab.fit("y ~ zip", data=frame)
    assert result.diagnostics == [Diagnostic("identifier_as_number", {"column": "zip"})]
    assert result.notes[0].endswith("C(zip) in a formula.")
    assert result.metrics["notes"] == result.notes
    assert result.notes[0] in result.summary()
