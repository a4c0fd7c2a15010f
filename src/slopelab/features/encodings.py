"""Encodings of dates as numeric features. The examples are for 10 June 2023."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from slopelab.data.arrays import ONE_DAY, Array
from slopelab.errors import SlopelabError
from slopelab.settings.components import TARGET_KEY, Component
from slopelab.settings.validation import (
    DATE,
    NULL,
    declare_setting,
    make_choice_constraint,
    make_integer_constraint,
    resolve_component,
)

EPOCH = np.datetime64("1970-01-01", "us")
CYCLE_DAYS = {"yearly": 365.2425, "weekly": 7.0, "daily": 1.0}


class Encoded(NamedTuple):
    """The features that an `Encoding` computes, by name.

    Parameters
    ----------
    trends : dict of str to ndarray of shape (n_rows,)
        Features of which the ``degree`` setting adds powers.
    waves : dict of str to ndarray of shape (n_rows,)
        Features that are used as they are, such as sines and cosines.
    """

    trends: dict[str, Array]
    waves: dict[str, Array]


class Encoding(Component, ABC):
    """The base class of date encodings.

    A subclass is a frozen dataclass with a ``name`` field; its other fields are its options.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import slopelab
    >>> @dataclass(frozen=True)
    ... class Year(Encoding):
    ...     name: str = "year"
    ...
    ...     def encode(self, dates):
    ...         return Encoded({"year": dates.astype("datetime64[Y]").astype(float) + 1970}, {})
    >>> dates = ["2020-05-01", "2021-05-01", "2022-05-01"]
    >>> slopelab.fit(dates, [1, 3, 5], encoding=Year()).feature_names
    ('year',)
    """

    @abstractmethod
    def encode(self, dates: Array) -> Encoded:
        """Compute the features of dates.

        Parameters
        ----------
        dates : ndarray of shape (n_rows,) and dtype datetime64[us]
            Any subset of the rows. A row's features must depend on its date alone.

        Returns
        -------
        Encoded
            The same feature names, in the same order, on every call.
        """

    def with_default_origin(self, origin: str) -> Encoding:
        """Return this encoding with an origin, if it uses one and has none yet.

        Parameters
        ----------
        origin : str
            An ISO 8601 date.

        Returns
        -------
        Encoding
        """
        return self


@dataclass(frozen=True)
class Timestamp(Encoding):
    """Milliseconds since the epoch: 1686355200000."""

    name: str = "timestamp"

    def encode(self, dates: Array) -> Encoded:
        """Return the trend `timestamp`."""
        return Encoded({"timestamp": (dates - EPOCH) / np.timedelta64(1, "ms")}, {})


@dataclass(frozen=True)
class Elapsed(Encoding):
    """Days since the origin: 15520 from 12 December 1980."""

    name: str = "elapsed"
    origin: str | None = declare_setting(None, DATE | NULL)

    def with_default_origin(self, origin: str) -> Encoding:
        """Return a copy that counts from `origin`, unless an origin is set already."""
        return replace(self, origin=self.origin or origin)

    def encode(self, dates: Array) -> Encoded:
        """Return the trend `days`."""
        return Encoded({"days": (dates - np.datetime64(self.origin, "us")) / ONE_DAY}, {})


@dataclass(frozen=True)
class Ordinal(Encoding):
    """month·10⁶ + day·10⁴ + year: 6102023."""

    name: str = "ordinal"

    def encode(self, dates: Array) -> Encoded:
        """Return the trend `ordinal`."""
        month, day, year = _split_dates(dates)
        return Encoded({"ordinal": month * 1e6 + day * 1e4 + year}, {})


@dataclass(frozen=True)
class Extraction(Encoding):
    """Month, day and year: 6, 10, 2023."""

    name: str = "extraction"

    def encode(self, dates: Array) -> Encoded:
        """Return the trends `month`, `day` and `year`."""
        month, day, year = _split_dates(dates)
        return Encoded({"month": month, "day": day, "year": year}, {})


@dataclass(frozen=True)
class Periodic(Encoding):
    """Sine and cosine of 2π · day of year / days in that year: 0.361714, −0.932289."""

    name: str = "periodic"

    def encode(self, dates: Array) -> Encoded:
        """Return the waves `sin` and `cos`."""
        years = dates.astype("datetime64[Y]")
        year_start = years.astype("datetime64[D]")
        day_of_year = (dates.astype("datetime64[D]") - year_start) / ONE_DAY + 1
        next_year_start = (years + np.timedelta64(1, "Y")).astype("datetime64[D]")
        days_in_year = (next_year_start - year_start) / ONE_DAY
        return Encoded({}, _compute_fourier_pair(day_of_year / days_in_year, ""))


@dataclass(frozen=True)
class Seasonal(Elapsed):
    """Elapsed days, and the sine and cosine of each harmonic of a cycle."""

    name: str = "seasonal"
    cycle: str = declare_setting("yearly", make_choice_constraint(*CYCLE_DAYS))
    harmonics: int = declare_setting(2, make_integer_constraint(1, 24))

    def encode(self, dates: Array) -> Encoded:
        """Return the trend `days` and the Fourier terms `sin1`, `cos1`, `sin2`, …."""
        period = np.timedelta64(round(CYCLE_DAYS[self.cycle] * 86_400), "s")
        phase = (dates - EPOCH) % period / period
        waves: dict[str, Array] = {}
        for harmonic in range(1, self.harmonics + 1):
            waves |= _compute_fourier_pair(harmonic * phase, str(harmonic))
        return Encoded(super().encode(dates).trends, waves)


class UnloadedEncoding(Encoding):
    """A placeholder for a stored plug-in, since loading a file never imports what it names."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.name = str(config.get("name"))

    def to_config(self) -> dict[str, Any]:
        """Return the stored configuration unchanged."""
        return self.config

    def encode(self, dates: Array) -> Encoded:
        """Raise an error that names the missing plug-in."""
        raise SlopelabError(
            f"This model needs the plug-in {self.config[TARGET_KEY]}. If you trust its code, "
            "pass the class: slopelab.load_model(path, plugins=[...])."
        )


ENCODINGS: dict[str, type[Encoding]] = {
    cls.name: cls for cls in (Timestamp, Elapsed, Ordinal, Extraction, Periodic, Seasonal)
}


def resolve_encoding(value: Any) -> Encoding:
    """Return the encoding that a name, a dict of options or an instance specifies."""
    return resolve_component("encoding", Encoding, ENCODINGS, value)


def _split_dates(dates: Array) -> tuple[Array, Array, Array]:
    """Return the month, the day of the month and the year, as floats."""
    months = dates.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64), 12)
    return month + 1.0, (dates.astype("datetime64[D]") - months) / ONE_DAY + 1, year + 1970.0


def _compute_fourier_pair(phase: Array, suffix: str) -> dict[str, Array]:
    """Return the sine and cosine of `phase`, which is in cycles."""
    # Rounding makes sin π exactly 0. Scaling would otherwise amplify its 1e-16 into a feature.
    angle = 2 * np.pi * (phase % 1)
    return {f"sin{suffix}": np.sin(angle).round(14), f"cos{suffix}": np.cos(angle).round(14)}
