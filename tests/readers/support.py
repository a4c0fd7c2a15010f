"""Sample data and helpers that several reader test modules use."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd

from slopelab.datasets.file import FileSource
from slopelab.errors import SlopelabError

DATES = [dt.datetime(2023, 6, day) for day in (1, 2, 5, 13, 14, 22)]
PRICES = [1180.5, 1181.25, 979.75, 1190.0, 1187.5, 1201.75]
EXPECTED_THETA = np.polyfit([day.day - 1 for day in DATES], PRICES, 1)[::-1]


def format_prices_csv(
    date="%Y-%m-%d", number="{}".format, row="{},{}", head="Date,Close\n", tail=""
):
    rows = (
        row.format(day.strftime(date), number(price))
        for day, price in zip(DATES, PRICES, strict=True)
    )
    return head + "\n".join(rows) + "\n" + tail


def format_european(price):
    return f"{price:,.2f}".translate(str.maketrans(",.", ".,"))


def write_file(content, name="prices.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


CLEAN_CSV = format_prices_csv()
SEMICOLON_FORMAT = {"row": "{};{}", "head": "Date;Close\n"}
EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "BOM": CLEAN_CSV.encode("utf-8-sig"),
    "BOM, no header": format_prices_csv(head="").encode("utf-8-sig"),
    "BOM, no header, ragged": format_prices_csv(head="", tail=" \n").encode("utf-8-sig"),
    "CRLF": CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "UTF-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "Windows euros": format_prices_csv(
        "%d.%m.%Y", lambda p: format_european(p) + " €", **SEMICOLON_FORMAT
    ).encode("cp1252"),
    "no final newline": CLEAN_CSV.strip(),
    "no header": format_prices_csv(head=""),
    "title": format_prices_csv(head="Prices, June 2023\n\nDate,Close\n"),
    "title that is a date": format_prices_csv(head="June 2023\nDate,Close\n"),
    "export details": format_prices_csv(head="Exported,2024-01-31\nRows,6\n\nDate,Close\n"),
    "comments": format_prices_csv(head="# source: a, b, c\nDate,Close\n"),
    "three header rows": format_prices_csv(head="Price,Close\nTicker,AAPL\nDate,\n"),
    "units": format_prices_csv(head="Date,Close\n,USD\n"),
    "a year as a name": format_prices_csv(head="Date,2023\n"),
    "sep line": format_prices_csv(row="{};{}", head="sep=;\nDate;Close\n"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "aligned": format_prices_csv(row="  {}   {} ", head="Date   Close\n"),
    "spaces after commas": format_prices_csv(row="{}, {} ", head="Date, Close \n"),
    "spaces before quotes": format_prices_csv(number="{:,}".format, row='{}, "{}"'),
    "trailing separator": format_prices_csv(row="{},{},"),
    "blank rows": CLEAN_CSV.replace("\n2023-06-05", "\n\n,\n2023-06-05") + "\n\n,\n",
    "line of spaces": CLEAN_CSV.replace("\n2023-06-05", "\n   \n2023-06-05"),
    "newest first": "\n".join(["Date,Close", *reversed(CLEAN_CSV.splitlines()[1:])]),
    "columns swapped": format_prices_csv(row="{1},{0}", head="Close,Date\n"),
    "decimal commas": format_prices_csv(number=format_european, **SEMICOLON_FORMAT),
    "dollars": format_prices_csv(number="${:,.2f}".format, row='"{}","{}"'),
    "Swiss": format_prices_csv(number=lambda p: f"CHF {p:,}".replace(",", "'")),
    "no-break spaces": format_prices_csv(
        number=lambda p: format_european(p).replace(".", "\u00a0"), **SEMICOLON_FORMAT
    ),
    "percent": format_prices_csv(number="{}%".format),
    "signs and exponents": format_prices_csv(number="{:+.6E}".format),
    **{
        date: format_prices_csv(date, row='"{}",{}')
        for date in (
            *("%m/%d/%Y", "%d/%m/%Y", "%d/%m/%y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y"),
            *("%d %B %Y", "%b %d, %Y", "%a, %d %b %Y 09:30:00 GMT", "%m/%d/%Y 4:00 PM"),
            *("%Y-%m-%dT00:00:00.000Z", "%d.%m.%Y 18.00.00"),
        )
    },
    "mixed offsets": format_prices_csv("%Y-%m-%d 00:00:00-05:00").replace("-05:00", "+02:00", 2),
    "serial dates": "Date,Close\n"
    + "".join(f"{45077 + d.day},{p}\n" for d, p in zip(DATES, PRICES, strict=True)),
}


def write_elapsed_days(dates, format_date, header):
    """Write a file in which y is the days since the first date, so that θ is (0, 1)."""
    days = (dates - dates[0]) / pd.Timedelta(days=1)
    rows = (f"{format_date(date)},{day}\n" for date, day in zip(dates, days, strict=True))
    return write_file(f"{header},y\n" + "".join(rows))


def make_date_formatter(date_format):
    return lambda date: date.strftime(date_format).format(q=date.quarter, h=(date.quarter + 1) // 2)


def read_frame(frame, **options):
    frame.to_csv("a.csv", index=False)
    return FileSource(path="a.csv", **{"x": "x", "y": "y"} | options).read_dataset(Path())


def count_dropped(dataset):
    return sum(record.count for record in dataset.metadata.dropped)


def make_survey(seed, levels, row_count=60, is_discrete=False):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 4, (2, row_count)) if is_discrete else rng.normal(50, 9, (2, row_count))
    labels = rng.permutation(np.resize(levels, row_count))
    return pd.DataFrame({"label": labels, "x": x.round(2), "y": y.round(2)})


ROW_COUNT = 600


def make_sales():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "when": pd.date_range("2021-03-01", periods=ROW_COUNT, freq="h"),
            "size": rng.uniform(1, 9, ROW_COUNT).round(2),
            "region": np.repeat(["NA", "EU", "US"], ROW_COUNT // 3),
            "price": (np.arange(ROW_COUNT) / 9 + rng.uniform(1, 5, ROW_COUNT)).round(2),
        }
    )


def replace_cells(frame, row, name, value):
    frame = frame.astype({name: object})
    frame.loc[row, name] = value
    return frame


DATE_COLUMNS, SIZE_COLUMNS = {"x": "when", "y": "price"}, {"x": "size", "y": "price"}


def read_metadata_or_error(path, **options):
    try:
        dataset = FileSource(path=path, **options).read_dataset(Path())
    except SlopelabError as error:
        return str(error), None
    return (
        dataset.metadata,
        np.asarray(dataset.rows.line_numbers).tolist(),
    ), dataset.rows.is_in_memory


def read_metadata(path, **options):
    return FileSource(path=path, **options).read_dataset(Path()).metadata


def get_dropped_lines(metadata):
    return [line for record in metadata.dropped for line in record.line_numbers]


def get_diagnostic_codes(metadata):
    return [diagnostic.code for diagnostic in metadata.diagnostics]
