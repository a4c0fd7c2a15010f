import numpy as np
import pytest

from slopelab.data.holidays import HolidayCalendar


def make_year_span(first_year, last_year):
    return np.array([f"{first_year}-01-01", f"{last_year}-12-31"], "M8[D]")


def get_holiday_name(code, day):
    days, names = HolidayCalendar(code).list_holidays(np.array([day], "M8[D]"))
    return "; ".join(names[days == np.datetime64(day)])


@pytest.mark.parametrize(
    ("code", "day", "expected"),
    [
        ("US", "2021-07-05", "Independence Day (observed)"),
        ("KR", "2025-10-08", "Chuseok (observed)"),
        ("CN", "2025-05-05", "Labor Day (observed)"),
        ("GB", "2022-04-18", "Easter Monday"),
        ("CH", "2024-03-29", "Good Friday"),
        ("GB-SCT", "2022-04-18", ""),
    ],
)
def test_list_holidays_names_days_in_lieu_and_shared_regional_days(code, day, expected):
    assert get_holiday_name(code, day) == expected


@pytest.mark.parametrize("code", ["PK", "MY", "ID", "CN", "RU"])
def test_list_holidays_removes_parts_of_names_that_vary_by_year(code):
    _, names = HolidayCalendar(code).list_holidays(make_year_span(2024, 2030))
    assert [name for name in names if "estimated" in name or "/20" in name] == []


@pytest.mark.parametrize(
    ("code", "expected"), [("NASDAQ", True), ("nyse", True), ("LSE", True), ("GB", False)]
)
def test_is_market_recognises_aliases(code, expected):
    assert HolidayCalendar(code).is_market is expected


@pytest.mark.parametrize(("code", "expected"), [("DE", [1989, 1990]), ("US", [])])
def test_list_uncovered_years_returns_years_before_calendar_starts(code, expected):
    assert HolidayCalendar(code).list_uncovered_years(make_year_span(1989, 1992)) == expected


def test_list_uncovered_years_includes_years_without_lunar_dates():
    assert HolidayCalendar("IN").list_uncovered_years(make_year_span(2035, 2036)) == [2036]
