"""Turns one Arrow column into the type that its Field asks for, exactly as the live decoders would."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_drift.arrays import Array
from stream_drift.columns import NO_TIME, Coded, Field
from stream_drift.decode.times import from_epoch, is_pattern
from stream_drift.decode.values import to_column
from stream_drift.files.arrow import distinct, is_list, is_map, is_text, plain, to_numpy
from stream_drift.files.nested import Values, list_lengths
from stream_drift.timeline import MINUTE, SECOND

_OFFSET_STEP = 15 * MINUTE  # clocks change only on a quarter of an hour
_PER_MILLISECOND = {"s": 1e-3, "ms": 1, "us": 1_000, "ns": 1_000_000}


def convert(values: Values, field: Field) -> Array | Coded:
    if isinstance(values, list):
        return to_column(field, values)
    if values.null_count == len(values):
        return spread(field, [], np.full(len(values), -1))
    fast = {"number": _numbers, "time": _times, "scores": _scores}.get(field.kind)
    if fast and (column := fast(values, field)) is not None:
        return column
    if field.kind == "id" or pa.types.is_nested(values.type) or isinstance(values, pa.ExtensionArray):
        return to_column(field, python_values(values))
    names, positions = distinct(values)
    return spread(field, python_values(names), positions)


def spread(field: Field, values: list[Any], positions: Array) -> Array | Coded:
    """The column whose rows are `values` at `positions`, where -1 is missing."""
    return to_column(field, [*values, None])[positions]


def python_values(array: pa.Array) -> list[Any]:
    """The values that JSON would carry for the same rows."""
    if pa.types.is_float32(array.type):
        array = array.cast(pa.string()).cast(pa.float64())  # 0.1, and not 0.10000000149
    elif pa.types.is_temporal(array.type) and getattr(array.type, "unit", None) == "ns":
        array = array.cast(pa.string())
    try:
        values: list[Any] = array.to_pylist()
    except OverflowError:
        values = list(map(_within_the_calendar, array))
    return [dict(pairs or ()) for pairs in values] if is_map(array) else values


def _within_the_calendar(value: pa.Scalar) -> Any:
    """None for a time past the year 9999, which is how databases write "never"."""
    with suppress(OverflowError):
        return value.as_py()
    return None


def _numbers(array: pa.Array, _: Field | None = None) -> Array | None:
    kind = array.type
    if pa.types.is_decimal(kind):  # Arrow's own conversion can be off in the last bit
        array = array.cast(pa.string())
    if is_text(array) or pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        with suppress(pa.ArrowInvalid):
            array[:8].cast(pa.float64(), safe=False)  # a cast that fails is slow, so try a few values first
            return to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
    return None


def _scores(array: pa.Array, field: Field) -> Array | None:
    if is_list(array) and (list_lengths(array) == len(field.options)).all():
        numbers = _numbers(plain(array.flatten()))
        return None if numbers is None else numbers.reshape(len(array), -1)
    return None


def _times(array: pa.Array, field: Field) -> Array | None:
    zone, time_format = field.options or ("UTC", "")
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if not pa.types.is_timestamp(array.type):
        if is_pattern(time_format) or pa.types.is_boolean(array.type):
            return None
        if array.type == pa.int64() and not array.null_count:
            return from_epoch(to_numpy(array, np.int64, NO_TIME), time_format)
        if (numbers := _numbers(array)) is not None:
            return from_epoch(numbers, time_format)
        if not is_text(array) or (array := _parse_iso(array)) is None:
            return None
    ticks, per_millisecond = to_numpy(array, np.int64, NO_TIME), _PER_MILLISECOND[array.type.unit]
    milliseconds = ticks // per_millisecond if per_millisecond >= 1 else ticks * float(SECOND)
    times = from_epoch(np.where(ticks == NO_TIME, np.nan, milliseconds), "epoch_ms")
    return times if array.type.tz or zone == "UTC" else _from_local(times, ZoneInfo(zone))


def _parse_iso(texts: pa.Array) -> pa.Array | None:
    for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            pc.cast(texts[:8], kind)
            return pc.cast(texts, kind)
    return None


def _from_local(clock: Array, zone: ZoneInfo) -> Array:
    known = clock != NO_TIME
    steps, positions = np.unique(np.where(known, clock, 0) // _OFFSET_STEP, return_inverse=True)
    moments = (datetime(1970, 1, 1) + timedelta(milliseconds=step * _OFFSET_STEP) for step in steps.tolist())
    offsets = np.array([zone.utcoffset(moment) for moment in moments], "m8[ms]").astype(np.int64)
    return np.where(known, clock - offsets[positions], NO_TIME)
