"""numbers.js formats numbers as `reporting.text.numbers` does."""

import numpy as np
import pytest

from slopelab.reporting.html.page import ASSET_DIRECTORY
from slopelab.reporting.text.numbers import format_number, format_rounded

pytestmark = pytest.mark.slow


def evaluate_script(browser, expression, cases):
    source = (ASSET_DIRECTORY / "scripts" / "numbers.js").read_text().replace("export ", "")
    with browser.new_page() as page:
        return page.evaluate(f"cases => {{ {source}; return {expression} }}", cases)


def test_number_script_matches_python_formatting(browser):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=400) * 10.0 ** rng.integers(-9, 20, 400)).tolist()
    cases, expected = [], []
    for value in values:
        digits = int(rng.integers(1, 9))
        exponent = int(np.log10(abs(value))) - digits
        cases.append((value, digits, exponent))
        texts = format_number(value, digits), format_rounded(value, exponent)
        expected.append([text.replace("e-0", "e-") for text in texts])
    statement = "cases.map(([v, d, e]) => [formatNumber(v, d), formatRounded(v, e)])"
    assert evaluate_script(browser, statement, cases) == expected


def test_parse_date_accepts_only_month_names_and_their_abbreviations(browser):
    expected = dict.fromkeys(["1 Marzipan 2023", "Maybe 2023", "Junk 5, 2023", "1 May 2, 2023"])
    expected |= {"1 March 2023": "2023-03-01", "sept 5, 2023": "2023-09-05"}
    statement = "cases.map(parseDate).map((time) => (isNaN(time) ? null : formatDate(time)))"
    assert evaluate_script(browser, statement, list(expected)) == list(expected.values())
