"""The source for a local data file."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from slopelab.data.arrays import format_value
from slopelab.data.blocks import is_constant
from slopelab.data.conditions import Condition
from slopelab.data.dataset import Dataset
from slopelab.data.progress import track_disk_reads
from slopelab.data.rows import Rows
from slopelab.datasets.base import LoadContext, Source
from slopelab.errors import SlopelabError
from slopelab.experiment.settings import ExperimentSettings
from slopelab.formula import parse_formula
from slopelab.settings.validation import (
    NULL,
    STRING,
    declare_setting,
    make_choice_constraint,
    make_list_constraint,
)

STRING_OR_LIST = STRING | make_list_constraint(STRING, "a list of strings") | NULL


@dataclass(frozen=True)
class FileSource(Source):
    """A local table, with the settings that select its columns and rows and control parsing."""

    name: str = "file"
    path: str | None = declare_setting(None, STRING | NULL)
    x: str | tuple[str, ...] | None = declare_setting(None, STRING_OR_LIST)
    y: str | None = declare_setting(None, STRING | NULL)
    formula: str | None = declare_setting(None, STRING | NULL)
    where: str | tuple[str, ...] | None = declare_setting(None, STRING_OR_LIST)
    by: str | tuple[str, ...] | None = declare_setting(None, STRING_OR_LIST)
    weights: str | None = declare_setting(None, STRING | NULL)
    cluster: str | None = declare_setting(None, STRING | NULL)
    test: str | None = declare_setting(None, STRING | NULL)
    missing: str | tuple[str, ...] | None = declare_setting(None, STRING_OR_LIST)
    decimal: str | None = declare_setting(None, make_choice_constraint("point", "comma") | NULL)
    date_order: str | None = declare_setting(
        None, make_choice_constraint("dmy", "mdy", "ymd") | NULL
    )
    sheet: str | None = declare_setting(None, STRING | NULL)
    charset: str | None = declare_setting(None, STRING | NULL)

    def __post_init__(self) -> None:
        if self.path is None:
            raise SlopelabError("dataset=file needs dataset.path, as in `slopelab run prices.csv`.")
        if self.formula is not None and (self.x is not None or self.y is not None):
            raise SlopelabError(
                "dataset.formula cannot be combined with dataset.x or dataset.y. Omit --x and --y."
            )
        if self.formula is not None:
            parse_formula(self.formula)
        for text in _as_tuple(self.where):
            Condition.parse(text)

    def to_config(self) -> dict[str, Any]:
        """Return the settings without a null `charset`, to match stored hashes without that key."""
        config = super().to_config()
        if self.charset is None:
            del config["charset"]
        return config

    def local_files(self) -> list[Path]:
        """Return the training file and, if set, the test file."""
        return [Path(name) for name in (self.path, self.test) if name is not None]

    def load(self, context: LoadContext) -> Dataset:
        """Read the file, and raise SlopelabError if it has too few rows or no variation."""
        dataset = self.read_dataset(context.base, context.settings)
        rows = dataset.rows
        _check_fittable(context.base / self.local_files()[0], rows)
        if self.x is None and self.y is None and not self.formula and rows.dates is None:
            context.log(
                f"Predicting {rows.target_name} from {rows.input_names[0]}. "
                "To choose another target, pass --y."
            )
        return dataset

    def read_dataset(
        self,
        base: Path,
        settings: ExperimentSettings | None = None,
        is_series: bool = False,
        regressors: tuple[str, ...] = (),
    ) -> Dataset:
        """Read the files relative to the directory `base`.

        With `settings`, a file that is too large for the descent is rejected before it is loaded.
        `is_series` reads a time series to forecast, with `regressors` as its exogenous columns.
        """
        from slopelab.readers.parsing.columns import ReadOptions
        from slopelab.readers.request import ReadRequest
        from slopelab.readers.training_rows import read_dataset

        paths = [base / name for name in self.local_files()]
        roles = {"weights": self.weights, "cluster": self.cluster}
        request = ReadRequest(
            _as_tuple(self.x),
            self.y,
            tuple(map(Condition.parse, _as_tuple(self.where))),
            _as_tuple(self.by),
            {role: name for role, name in roles.items() if name is not None},
            formula=parse_formula(self.formula) if self.formula else None,
            check_size=partial(_check_descent_memory, settings)
            if settings and not self.by
            else None,
            is_series=is_series,
            regressors=regressors,
        )
        read_options = ReadOptions(
            _as_tuple(self.missing), self.decimal, self.date_order, self.sheet, self.charset
        )
        title = paths[0].name
        if request.where:
            title += " where " + " and ".join(map(str, request.where))
        with track_disk_reads():
            return read_dataset(self.name, title, paths, request, read_options)


def _as_tuple(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value or ()


def _check_descent_memory(settings: ExperimentSettings, row_count: int, input_count: int) -> None:
    """Check memory for the training rows, unless a split by date leaves their count unknown."""
    split = settings.features.split
    if not isinstance(split, str):
        settings.descent.check_memory(int(row_count * (1 - (split or 0))), input_count + 1)


def _check_fittable(path: Path, rows: Rows) -> None:
    if len(rows) < 2:
        raise SlopelabError(f"{path} has {len(rows)} usable row(s), and a fit needs at least 2.")
    for names, columns in ((rows.input_names, rows.x), ((rows.target_name,), [rows.y])):
        if names and all(map(is_constant, columns)):
            raise SlopelabError(
                f"{path}: column {names[0]!r} is constant (always {format_value(columns[0][0])}), "
                "so there is no trend to fit. Choose another column."
            )
