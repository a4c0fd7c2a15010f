"""Regular expressions for missing values, numbers and dates, valid in both `re` and RE2 (Arrow)."""

import re

MISSING_MARKERS = ["", *". .. ... … : - -- – — ? na n/a n.a. #n/a nan nat null none".split()]  # noqa: SIM905
TOTAL_PATTERN = (
    r"(?i)^\W*(?:(?:grand|sub)[ -]?totals?|totals?\b.*|.*\btotals?|sum|all|overall|average|avg|"
    r"mean|summe|(?:ins)?gesamt|totale|totaal|totalt|somme)\W*$"
)

UNIT_PATTERN = "(?:US\\$|[A-Z]?\\$|[€£¥₹₩₽₺%]|USD|EUR|GBP|CHF|JPY)"
SPACES = " \u00a0\u202f\u2009"
THOUSANDS_SEPARATORS = SPACES + "'’"
DECIMAL_MARKS = {"point": ".", "comma": ","}


def build_number_pattern(decimal: str, unit: str = f"{UNIT_PATTERN}?") -> str:
    """Return the pattern of a number whose decimal mark is `decimal` ("point" or "comma").

    The pattern `unit` may precede or follow the number. A negative number has a leading minus
    sign, a trailing minus sign or parentheses.
    """
    decimal_mark, grouping_mark = (r"\.", ",") if decimal == "point" else (",", ".")
    separator = f"[{grouping_mark}{THOUSANDS_SEPARATORS}]"
    western_grouping = f"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"
    indian_grouping = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # 1,23,456
    integer = f"(?:{western_grouping}|{indian_grouping}|[0-9]+)"
    magnitude = f"(?:{integer}(?:{decimal_mark}[0-9]*)?|{decimal_mark}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    prefix = f"{unit}[{SPACES}]*"
    suffix = f"[{SPACES}]*{unit}"
    leading_sign = f"(?:[+−-]?{prefix}|{prefix}[+−-]){magnitude}{suffix}"
    trailing_sign = f"{prefix}{magnitude}{suffix}[−-]"
    parenthesized = f"{prefix}\\({prefix}{magnitude}{suffix}\\)"
    return f"^(?:{leading_sign}|{trailing_sign}|{parenthesized})$"


MONTH_ABBREVIATIONS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_FIELD_SEPARATOR = "(?:st|nd|rd|th)?(?:[-/]|[.,] ?| +'?)"
TIME_PATTERN = (
    "(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-9]{2})(?:[:.](?P<seconds>[0-9]{2}(?:[.,][0-9]+)?))?"
    f"[{SPACES}]*(?:(?P<meridiem>[ap])\\.?m\\.?)? *(?P<zone>z|utc|[a-z]{{2,3}}t)? *"
    "(?:(?P<sign>[+-])(?P<offset_hours>[0-9]{1,2})(?::?(?P<offset_minutes>[0-9]{2}))?)?"
)
DATE_PATTERN = (
    "(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    f"(?P<first>[0-9]{{1,4}}|{_MONTH}){_FIELD_SEPARATOR}"
    f"(?P<second>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})"
    f"(?:{_FIELD_SEPARATOR}(?P<third>[0-9]{{1,4}}))?(?:(?:t|,? +){TIME_PATTERN})?$"
)

_YEAR = "((?:1[5-9]|2[01])[0-9]{2})"
_SEPARATOR = "[-/ .,_:]*"
# Groups: year, period code (quarter, half-year, month, week or day), period number, weekday.
PERIOD_PATTERN = (
    f"(?i)^{_YEAR}{_SEPARATOR}([qhsmwd])(?:uarter|tr|eek|k|onth)?{_SEPARATOR}"
    "([0-9]{1,3})(?:-?([1-7]))?$"
)
# (pattern, replacement) pairs that normalize other formats to DATE_PATTERN or PERIOD_PATTERN.
DATE_SUBSTITUTIONS = [
    # Q1 2019
    (f"(?i)^[kc]?([qhsmw])(?:uarter|tr|eek|k)? ?([0-9]{{1,2}}?){_SEPARATOR}{_YEAR}$", r"\3\1\2"),
    (f"(?i)^([1-4])(?:st|nd|rd|th)?\\.? ?([qh])[a-z]*{_SEPARATOR}{_YEAR}$", r"\3\2\1"),  # 1Q2019
    ("(?i)^(?:q([1-4])[-/ ']+|([1-4])q)([0-2][0-9])$", r"20\3Q\1\2"),  # Q1 19, 1Q19
    ("(?i)^(?:q([1-4])[-/ ']+|([1-4])q)([3-9][0-9])$", r"19\3Q\1\2"),
    (f"(?i)^{_YEAR}{_SEPARATOR}w([0-9]{{2}})([1-7])$", r"\1W\2-\3"),  # 2022W401
    (f"^{_YEAR}[-/]([0-9]{{3}})$", r"\1D\2"),  # 2020-345
    (f"(?i)^([0-9]+)({_MONTH})([0-9]+)$", r"\1 \2 \3"),  # 10JUN2023
    (f"(?i)^({_MONTH})'?([0-9]+)$|^([0-9]{{4}})({_MONTH})$", r"\1\3 \2\4"),  # Jun2023, 2023Jun
    (r"^([0-9]{4})([01][0-9])([0-3][0-9]) +([0-9]+:)", r"\1-\2-\3 \4"),  # 20230610 14:30
    (r"^([0-9]{4})(\d\d)(\d\d)[T _-](\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
]

# Compiled on first use: compiling all takes longer than reading a small file, which needs few.
_NUMBER_PATTERNS = {decimal: build_number_pattern(decimal) for decimal in DECIMAL_MARKS}
_DATE_PATTERNS = [DATE_PATTERN, PERIOD_PATTERN, *(pattern for pattern, _ in DATE_SUBSTITUTIONS)]


def is_missing(cell: str) -> bool:
    """Return whether `cell` is a missing-value marker, ignoring case."""
    return cell.lower() in MISSING_MARKERS


def find_valid_decimal_marks(cell: str) -> list[str]:
    """Return the keys of `DECIMAL_MARKS` under which `cell` is a number."""
    return [decimal for decimal, pattern in _NUMBER_PATTERNS.items() if re.match(pattern, cell)]


def is_date(cell: str) -> bool:
    """Return whether `cell` has the syntax of a date or period. The ranges are not validated."""
    has_digit = any(map(str.isdigit, cell))
    return has_digit and any(re.match(pattern, cell) for pattern in _DATE_PATTERNS)


def is_value(cell: str) -> bool:
    """Return whether `cell` is a value, which in this package means a number or a date."""
    return any(re.match(pattern, cell) for pattern in _NUMBER_PATTERNS.values()) or is_date(cell)
