"""Tests for wide-format tables."""

import pandas as pd
import pytest
from pytest import approx


@pytest.mark.slow
@pytest.mark.parametrize("year", ["{}", "{0} [YR{0}]", "Y{}"])
@pytest.mark.parametrize("variant", ["csv", "xlsx", "parquet"])
def test_run_transposes_a_wide_table(run_untracked, year, variant):
    frame = pd.DataFrame([["Kenya", 1, None, 5, 7], ["Peru", 9, 1, 1, 1]])
    frame.columns = ["Country", *map(year.format, range(2001, 2005))]
    getattr(frame, f"to_{variant.replace('xlsx', 'excel')}")(f"a.{variant}", index=False)
    run = run_untracked(f"a.{variant}", "--y", "kenya").json
    assert run["theta"] == approx([-4001, 2])
    assert run["rows"]["dropped"] == 1
