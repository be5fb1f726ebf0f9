"""Durations, instants and window boundaries. An instant is whole milliseconds since the epoch."""

from __future__ import annotations

import re
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

SECOND, MINUTE, HOUR, DAY, WEEK = 1_000, 60_000, 3_600_000, 86_400_000, 604_800_000
NEVER = -(2**62)
FOREVER = 2**62

_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_PART = r"(\d+(?:\.\d+)?) ?(ms|[wdhms])"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_MONDAY = 4 * DAY
_MILLISECOND = timedelta(milliseconds=1)


class Duration(int):
    """Milliseconds, written like `90s`, `1h30m` or `2d`."""

    PATTERN = f"^(0|({_PART})+)$"

    @classmethod
    def parse(cls, text: object) -> Duration:
        if not re.match(cls.PATTERN, str(text)):
            raise ValueError("expected a duration with a unit (ms, s, m, h, d or w), such as 90s or 2d")
        return cls(round(sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, str(text)))))

    def __str__(self) -> str:
        unit = next(unit for unit, size in _UNITS.items() if self % size == 0 and unit != "w")
        return f"{self // _UNITS[unit]}{unit}"


def now() -> int:
    return time.time_ns() // 1_000_000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + int(instant) * _MILLISECOND


def to_instant(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


class Calendar:
    """Numbers a monitor's windows.

    Windows over an hour follow the local clock, so a day may last 23 or 25 hours and a week starts on
    Monday. Shorter ones all have the same length.
    """

    def __init__(self, size: int, timezone: str) -> None:
        self.size = int(size)
        self.zone = ZoneInfo(timezone)
        self.even = size <= HOUR or timezone == "UTC"
        # Any fixed date serves: only the zone's odd half or quarter hour matters to short windows.
        offset = self.zone.utcoffset(datetime(2025, 1, 1)) or timedelta()
        self.origin = (_FIRST_MONDAY - (offset // _MILLISECOND if self.even else 0)) % self.size

    def start(self, window: int) -> int:
        clock = self.origin + window * self.size
        return clock if self.even else to_instant(to_datetime(clock).replace(tzinfo=self.zone))

    def end(self, window: int) -> int:
        return self.start(window + 1)

    def window_at(self, instant: int) -> int:
        window = (instant - self.origin) // self.size
        while self.start(window) > instant:
            window -= 1
        while self.end(window) <= instant:
            window += 1
        return window

    def local(self, instant: int) -> datetime:
        return to_datetime(instant).astimezone(self.zone)
