"""The names of trials' MLflow runs, which start with what distinguishes them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from slopelab.config.run_metadata import MAX_SUMMARY_LENGTH, summarise_overrides

FORMULA_KEY = "dataset.formula"
TERM_SEPARATOR_PATTERN = re.compile(r"\+(?![^()]*\))")  # a plus sign outside parentheses


def format_run_name(title: str, overrides: Mapping[str, Any], formulas: Collection[str]) -> str:
    """Return the name of the trial with these swept `overrides`, among trials with `formulas`.

    MLflow truncates names, and formulas usually share a prefix. So the terms that some formula
    lacks precede the whole formula, as in "homes +age: price ~ size + age".
    """
    formula = overrides.get(FORMULA_KEY)
    if not isinstance(formula, str):
        return f"{title} {summarise_overrides(overrides)}".strip()
    term_lists = [_split_terms(text) for text in formulas]
    distinct_terms = [
        f"+{term}"
        for term in _split_terms(formula)
        if any(term not in terms for terms in term_lists)
    ]
    other_overrides = {key: value for key, value in overrides.items() if key != FORMULA_KEY}
    label = " ".join([*distinct_terms, summarise_overrides(other_overrides)]).strip()
    prefix = f"{title} {label[:MAX_SUMMARY_LENGTH]}".strip()
    return f"{prefix}: {formula[:MAX_SUMMARY_LENGTH]}"


def _split_terms(formula: str) -> list[str]:
    return [term.strip() for term in TERM_SEPARATOR_PATTERN.split(formula.partition("~")[2])]
