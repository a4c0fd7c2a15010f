"""Predictions and forecasts as CSV. Arrow formats the rows, so millions of them are fast."""

import csv
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from slopelab.data.arrays import Array, is_datetime
from slopelab.errors import SlopelabError
from slopelab.forecasting.dataset_forecast import DatasetForecast
from slopelab.storage import atomic
from slopelab.storage.csv_text import (
    FORMULA_PATTERN,
    NUMBER_PATTERN,
    escape_formula,
    format_csv,
    read_header,
)

RESULT_COLUMNS = "prediction", "lower", "upper"


def build_prediction_header(input_names: Sequence[str]) -> list[str]:
    """Return `input_names` followed by RESULT_COLUMNS, with a numeric suffix on duplicates."""
    used_names = {name.casefold() for name in input_names}
    header = []
    for j, name in enumerate(input_names):
        header += _reserve_names([name], used_names) if name in input_names[:j] else [name]
    return header + _reserve_names(RESULT_COLUMNS, used_names)


def _reserve_names(stems: Sequence[str], used_names: set[str]) -> list[str]:
    """Return `stems` with the first suffix that makes all unused, and add them to `used_names`."""
    suffixes = (f"_{number}" for number in itertools.count(2))
    names = list(stems)
    while any(name.casefold() in used_names for name in names):
        suffix = next(suffixes)
        names = [stem + suffix for stem in stems]
    used_names.update(name.casefold() for name in names)
    return names


def write_predictions(
    sink: BinaryIO, header: Sequence[str], blocks: Iterable[tuple[Sequence[Any], Sequence[Array]]]
) -> None:
    """Write UTF-8 CSV. Each block pairs Arrow string columns with numeric result columns."""
    sink.write(format_csv([header]).encode())
    for text_columns, result_columns in blocks:
        _write_block(sink, header, text_columns, result_columns)


def _write_block(
    sink: BinaryIO,
    header: Sequence[str],
    text_columns: Sequence[Any],
    result_columns: Sequence[Array],
) -> None:
    columns = [_escape_formula_column(column) for column in text_columns]
    needs_quotes = any(
        pc.any(pc.match_substring_regex(column, '[",\r\n]')).as_py() for column in columns
    )
    columns += [pa.array(values, from_pandas=True) for values in result_columns]
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    pyarrow.csv.write_csv(pa.table(columns, names=list(header)), sink, options)


def _escape_formula_column(column: Any) -> Any:
    """Apply `escape_formula` to an Arrow string column, vectorised."""
    is_formula = pc.match_substring_regex(column, FORMULA_PATTERN)
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, NUMBER_PATTERN))
    if not pc.any(is_formula).as_py():
        return column
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def write_forecast_csv(path: Path, forecast: DatasetForecast) -> None:
    """Write a row for each group and period, with the point forecast and its interval."""
    columns = forecast.build_columns()
    *key_columns, point_forecast, lower, upper = columns.values()
    text_columns = [pa.array(_format_key_column(column), pa.string()) for column in key_columns]
    with open_output(path) as sink:
        write_predictions(sink, list(columns), [(text_columns, [point_forecast, lower, upper])])


def _format_key_column(column: Array) -> Array:
    """Convert to strings. Dates use the coarsest unit that is exact for all of them."""
    if is_datetime(column):
        for unit in ("D", "s"):
            truncated = column.astype(f"M8[{unit}]")
            if (truncated == column).all():
                return truncated.astype(str)
    return column.astype(str)


def check_destination(
    path: Path, header: Sequence[str], force: bool, input_paths: Sequence[Path]
) -> None:
    """Validate the `--output` path.

    Unless `force` is set, an existing regular file must be empty or a previous output with this
    `header`, and must not be one of `input_paths`.
    """
    if path.is_dir():
        raise SlopelabError(f"--output {path} is a directory. Name a file, such as forecasts.csv.")
    if path.exists() and (not path.is_file() or is_standard_output(path)):
        return
    if path.suffix.lower() not in (".csv", ".txt", ""):
        raise SlopelabError(f"--output writes CSV. Name it {path.with_suffix('.csv')}.")
    if force or not path.exists():
        return
    if atomic.is_same_file_as_any(path, input_paths) or (
        path.stat().st_size > 0 and not is_previous_output(path, header)
    ):
        raise SlopelabError(f"--output would overwrite {path}. Name another file, or pass --force.")


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open `path` for writing, or stdout if it is None.

    A regular file is replaced atomically, following symlinks. A pipe or device is written directly.
    """
    if path is None or is_standard_output(path):
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():
        with path.open("wb") as sink:
            yield sink
    else:
        with atomic.replace_file(path) as temporary_path, temporary_path.open("wb") as sink:
            yield sink


def is_standard_output(path: Path) -> bool:
    """Return whether `path` is a name of file descriptor 1."""
    return path.as_posix() in ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def is_previous_output(path: Path, expected_header: Sequence[str]) -> bool:
    """Return whether the CSV has `expected_header`, and lower <= value <= upper in every row."""
    try:
        header = read_header(path)
        if list(map(escape_formula, header)) != list(map(escape_formula, expected_header)):
            return False
        result_names = header[-len(RESULT_COLUMNS) :]
        with pyarrow.csv.open_csv(
            path,
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(
                include_columns=result_names, column_types=dict.fromkeys(result_names, pa.float64())
            ),
        ) as batches:
            for batch in batches:
                value, lower, upper = batch.columns
                if pc.any(pc.or_(pc.less(value, lower), pc.greater(value, upper))).as_py():
                    return False
    except ValueError, KeyError, csv.Error:
        return False
    return True
