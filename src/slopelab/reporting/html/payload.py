"""Quantization of arrays to short JSON integers. `scripts/groups/payload.js` decodes them."""

import math
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from slopelab.data.arrays import Array, is_datetime

FULL_DETAIL_ROWS = 240  # with a lower row limit, values keep only the digits that a chart resolves


def quantize(values: Array, max_rows: int) -> Any:
    """Return a step size, and `values` as integer multiples of it. Dates are in milliseconds.

    Numbers keep seven digits of their range, or three if `max_rows` is below `FULL_DETAIL_ROWS`.
    """
    if is_datetime(values):
        return _quantize_dates(values.astype("M8[ms]").tobytes())
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    span = max(high - low or abs(high), 1e-9 * abs(high))
    decimals = 6 if max_rows >= FULL_DETAIL_ROWS else 2
    exponent = math.floor(math.log10(span)) - decimals if 0 < span < math.inf else 0
    step = 10.0 ** max(exponent, -300) if exponent > 0 or (values % 1).any() else 1
    return step, _round_to_integers(values / step)


def quantize_by_exponents(values: Array, exponents: Array) -> list[Any]:
    """Return `values` as integer multiples of `10 ** (exponents - 1)`.

    The digit beyond the displayed ones keeps lines smooth. Truncation avoids double rounding.
    """
    return _round_to_integers(np.trunc(values / 10.0 ** (exponents - 1)))


@lru_cache(maxsize=16)  # groups usually have the same dates
def _quantize_dates(date_bytes: bytes) -> msgspec.Raw:
    milliseconds = np.frombuffer(date_bytes, np.int64)
    step = int(np.gcd.reduce(milliseconds)) or 1
    return msgspec.Raw(msgspec.json.encode([step, (milliseconds // step).tolist()]))


def _round_to_integers(values: Array) -> list[Any]:
    """Return ints if all values fit int64, or else floats, whose NaN and infinity become null."""
    values = np.rint(values)
    return (values.astype(np.int64) if np.abs(values).max() < 1e18 else values).tolist()
