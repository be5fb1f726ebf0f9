"""Times in any usual spelling, as int64 milliseconds since the epoch."""

import re
from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import repeat
from operator import sub
from struct import error as PackError
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from stream_drift.arrays import Array, integers, packer
from stream_drift.columns import NO_TIME, as_text

MICROSECONDS_IN = {"epoch_s": 1e6, "epoch_ms": 1e3, "epoch_us": 1.0, "epoch_ns": 1e-3}
_UNIT_BOUNDS = [1e11, 1e14, 1e17]  # each is the year 5138 in one unit and 1973 in the next
_UNITS = list(MICROSECONDS_IN.values())
_MILLISECOND = 1_000
_EARLIEST, _LATEST = -62_104_060_800e6, 253_370_764_800e6  # years 2 to 9998, which every time zone can show
_NAIVE_EPOCH = datetime(1970, 1, 1)
_EPOCH = _NAIVE_EPOCH.replace(tzinfo=UTC)


def to_milliseconds(values: Sequence[Any], zone: str = "UTC", time_format: str = "") -> Array:
    """Epoch numbers, texts, dates and datetimes, in any mixture; NO_TIME for what cannot be read.

    `zone` is for times that carry no offset. `time_format` is a key of MICROSECONDS_IN or a strptime pattern.
    """
    local = ZoneInfo(zone)
    if not is_pattern(time_format):
        if (whole := integers(values)) is not None and whole.min(initial=2) > 1:  # so none was a boolean
            return from_epoch(whole, time_format)
        types = set(map(type, values))
        with suppress(ValueError, TypeError, PackError):
            if types <= {int, float}:
                return from_epoch(np.frombuffer(packer(len(values), "d")(*values)), time_format)
            if types == {datetime}:
                return _from_datetimes(values, local)
            if types == {str}:
                with suppress(ValueError):
                    return from_epoch(np.fromiter(values, np.float64, len(values)), time_format)
                # Digits alone are an epoch number, though ISO 8601 would read some of them as a date.
                if all(map(str.__contains__, values, repeat(":"))):
                    return _from_datetimes(list(map(datetime.fromisoformat, values)), local)
    return _from_mixture(values, local, time_format)


def is_pattern(time_format: str) -> bool:
    return bool(time_format) and time_format not in MICROSECONDS_IN


def from_epoch(numbers: Array, time_format: str = "") -> Array:
    """Epoch numbers in the unit that `time_format` names, or else each in the unit that its size implies."""
    if numbers.dtype == np.int64 and len(numbers):
        low, high = int(numbers.min()), int(numbers.max())
        lowest, highest = (MICROSECONDS_IN.get(time_format) or _UNITS[bisect(_UNIT_BOUNDS, n)] for n in (low, high))
        if low >= 0 and lowest == highest >= 1 and high * highest < 2**53:  # all in one unit, and none to be rounded
            return numbers if highest == _MILLISECOND else numbers * int(highest) // _MILLISECOND
    numbers = numbers.astype(np.float64, copy=False)
    unit = MICROSECONDS_IN.get(time_format) or np.take(_UNITS, np.searchsorted(_UNIT_BOUNDS, np.abs(numbers), "right"))
    with np.errstate(over="ignore"):
        microseconds = np.rint(numbers * unit)  # rounding undoes the error of a binary fraction such as .123
    usable = (microseconds >= _EARLIEST) & (microseconds < _LATEST)
    return np.where(usable, np.where(usable, microseconds, 0).astype(np.int64) // _MILLISECOND, NO_TIME)


def _from_datetimes(moments: Sequence[datetime], local: ZoneInfo) -> Array:
    """Raises TypeError unless all of them have an offset, or none."""
    if moments and moments[0].tzinfo is None:
        elapsed = map(sub, map(sub, moments, repeat(_NAIVE_EPOCH)), map(local.utcoffset, moments))
    else:
        elapsed = map(sub, moments, repeat(_EPOCH))
    return from_epoch(np.fromiter(map(timedelta.total_seconds, elapsed), np.float64, len(moments)), "epoch_s")


def _from_mixture(values: Sequence[Any], local: ZoneInfo, time_format: str) -> Array:
    pattern = time_format if is_pattern(time_format) else ""
    texts = {text: _parse(text, pattern) for text in {value for value in values if type(value) is str}}
    parsed = np.fromiter(
        (texts[value] if type(value) is str else _parse(value, pattern) for value in values), object, len(values)
    )
    forms = np.array([0 if type(item) is float else 1 if item.tzinfo else 2 for item in parsed])
    times = np.empty(len(values), np.int64)
    times[forms == 0] = from_epoch(parsed[forms == 0].astype(np.float64), time_format)
    for form in (1, 2):
        times[forms == form] = _from_datetimes(parsed[forms == form].tolist(), local)
    return times


def _parse(value: Any, pattern: str) -> Any:
    """An epoch number as a float, which is NaN if there is no time, or a datetime."""
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        return np.nan
    try:
        if pattern:
            return datetime.strptime(as_text(value).strip(), pattern)  # type: ignore[arg-type]
        if isinstance(value, str) and (":" in value or value.count("-") > 1):
            # Java may end with the zone's name in brackets.
            return datetime.fromisoformat(value.partition("[")[0].strip().upper().replace(" UTC", "Z"))
        return float(value)
    except (ValueError, OverflowError, re.error):
        return np.nan
