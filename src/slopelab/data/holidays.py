"""Public holidays and the days on which a market is closed, from the `holidays` package."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import NamedTuple

import numpy as np

from slopelab.data.arrays import Array
from slopelab.errors import SlopelabError

OBSERVED_SUFFIX = " (observed)"
REFERENCE_YEAR = 2025  # for the properties of a calendar that rarely change
MIN_SUBDIVISION_FRACTION = 2 / 3  # that must share a holiday for it to count as the country's
MAX_SUBSTITUTION_DAYS = 7  # between a substituted day off and the holiday that it extends
ESTIMATED_PATTERN = re.compile(r" \(estimated\)|, estimated(?=\))")
IN_LIEU_PATTERN = re.compile(r"^Alternative holiday for | \((observed|in lieu|substitute day)\)")
SUBSTITUTED_PATTERN = re.compile(r" \(substituted from [^)]*\)")


class _CalendarYear(NamedTuple):
    """One year of a calendar of the `holidays` package."""

    holidays: frozenset[tuple[date, str]]
    working_weekend_days: list[date]
    is_covered: bool  # whether the package has all the year's holidays
    is_market: bool
    weekmask: tuple[bool, ...]
    subdivisions: tuple[str, ...]  # empty unless the calendar is a whole country's


@dataclass(frozen=True)
class HolidayCalendar:
    """A holiday calendar, whose `code` is validated on construction."""

    code: str  # a country, a country and its subdivision, or a market

    def __post_init__(self) -> None:
        _load_year(str(self.code), REFERENCE_YEAR)

    @property
    def is_market(self) -> bool:
        """Whether the calendar is that of a financial market."""
        return _load_year(self.code, REFERENCE_YEAR).is_market

    @property
    def weekmask(self) -> tuple[bool, ...]:
        """Whether each day of the week, from Monday, is a working day."""
        return _load_year(self.code, REFERENCE_YEAR).weekmask

    @property
    def subdivisions(self) -> tuple[str, ...]:
        """The codes of a country's subdivisions, such as GB-ENG; empty for any other calendar."""
        return _load_year(self.code, REFERENCE_YEAR).subdivisions

    def list_holidays(self, dates: Array) -> tuple[Array, Array]:
        """Return the holiday days and names in the years of sorted `dates`, and the next.

        A holiday has the same name in every year, and its days in lieu add OBSERVED_SUFFIX.
        """
        years = _list_years(dates, extra_year_count=1)
        holidays = [holiday for year in years for holiday in _list_year_holidays(self.code, year)]
        days = np.array([day for day, _ in holidays], "M8[D]")
        return days, np.array([name for _, name in holidays], str)

    def list_working_weekend_days(self, dates: Array) -> Array:
        """Return the weekend days that are worked in exchange for a day off, in the same years."""
        years = [_load_year(self.code, year) for year in _list_years(dates, extra_year_count=1)]
        return np.array([day for year in years for day in year.working_weekend_days], "M8[D]")

    def list_uncovered_years(self, dates: Array) -> list[int]:
        """Return the years of sorted `dates` for which the calendar is empty or incomplete."""
        return [year for year in _list_years(dates) if not _load_year(self.code, year).is_covered]

    def list_regional_holidays(self) -> tuple[list[str], list[str]]:
        """Return the names of the subdivisions' holidays that are included, and of the others."""
        shared, other = _split_regional_holidays(self.code, REFERENCE_YEAR)
        included = dict.fromkeys(name.removesuffix(OBSERVED_SUFFIX) for _, name in shared)
        omitted = dict.fromkeys(name.removesuffix(OBSERVED_SUFFIX) for _, name in other)
        return list(included), [name for name in omitted if name not in included]


def _list_years(dates: Array, extra_year_count: int = 0) -> range:
    first_year, last_year = (dates[[0, -1]].astype("M8[Y]").astype(int) + 1970).clip(2, 9997)
    return range(first_year, last_year + 1 + extra_year_count)


@cache
def _list_year_holidays(code: str, year: int) -> list[tuple[date, str]]:
    """Return the date and name of each holiday in `year`, in date order."""
    holidays = _load_year(code, year).holidays
    # Loading every subdivision for every year is slow, and most countries gain nothing by it.
    if _split_regional_holidays(code, REFERENCE_YEAR)[0]:
        holidays = holidays.union(_split_regional_holidays(code, year)[0])
    return sorted(holidays)


@cache
def _split_regional_holidays(
    code: str, year: int
) -> tuple[list[tuple[date, str]], list[tuple[date, str]]]:
    """Return the holidays that most of a country's subdivisions add, and those that fewer add."""
    country = _load_year(code, year)
    national_days = {day for day, _ in country.holidays}
    counts = Counter(
        holiday
        for subdivision in country.subdivisions
        for holiday in sorted(_load_year(subdivision, year).holidays)
        if holiday[0] not in national_days
    )
    min_count = MIN_SUBDIVISION_FRACTION * len(country.subdivisions)
    return (
        [holiday for holiday, count in counts.most_common() if count >= min_count],
        [holiday for holiday, count in counts.most_common() if count < min_count],
    )


@cache
def _load_year(code: str, year: int) -> _CalendarYear:
    import holidays

    entity, _, subdivision = code.partition("-")
    entity = entity.upper()
    if len(subdivision) <= 3:  # a code rather than a name
        subdivision = subdivision.upper()
    try:
        # The package warns of a year for which it lacks the dates of lunar holidays.
        with warnings.catch_warnings(record=True, action="ignore") as incomplete_warnings:
            warnings.simplefilter("always", UserWarning)
            # This loads markets too, under all their aliases.
            calendar = holidays.country_holidays(
                entity, subdivision or None, years=year, language="en_US"
            )
    except NotImplementedError, TypeError:
        raise SlopelabError(
            f"There is no holiday calendar called {code!r}. Give a country (US), a country and its "
            "subdivision (AU-VIC) or a market (NYSE), as the holidays package names them."
        ) from None
    is_market = bool(getattr(calendar, "market", None))
    subdivisions = () if is_market or subdivision else calendar.subdivisions
    named_days = [(day, name) for day in sorted(calendar) for name in calendar.get_list(day)]
    return _CalendarYear(
        holidays=_normalise_names(named_days),
        working_weekend_days=sorted(day for day in calendar.weekend_workdays if day.year == year),
        is_covered=calendar.start_year <= year <= calendar.end_year and not incomplete_warnings,
        is_market=is_market,
        weekmask=tuple(weekday not in calendar.weekend for weekday in range(7)),
        subdivisions=tuple(f"{entity}-{name}" for name in subdivisions),
    )


def _normalise_names(named_days: list[tuple[date, str]]) -> frozenset[tuple[date, str]]:
    """Remove the parts of each name that vary by year, and name days in lieu for their holiday."""
    holidays, substituted = [], []
    for day, label in named_days:
        name, in_lieu_count = IN_LIEU_PATTERN.subn("", ESTIMATED_PATTERN.sub("", label))
        if SUBSTITUTED_PATTERN.search(name):
            substituted.append((day, SUBSTITUTED_PATTERN.sub("", name)))
        else:
            holidays.append((day, name + OBSERVED_SUFFIX if in_lieu_count else name))
    days_off = []
    for day, name in substituted:
        distances = [(abs((other - day).days), other_name) for other, other_name in holidays]
        distance, nearest_name = min(distances, default=(0, name))
        holiday_name = nearest_name if distance <= MAX_SUBSTITUTION_DAYS else name
        days_off.append((day, holiday_name.removesuffix(OBSERVED_SUFFIX) + OBSERVED_SUFFIX))
    return frozenset(holidays + days_off)
