"""Decodes a few records into plain Python lists, for tests to compare."""

import json

import numpy as np
from confluent_kafka import Message

from stream_drift.columns import NO_TIME, Coded, Field, is_wrong_type
from stream_drift.config.monitor import Source
from stream_drift.decode import decoder_for

WRONG = "wrong type"
NEW_YEAR = 1_767_225_600_000  # 2026-01-01T00:00:00Z


def number(path):
    return Field(path, "number")


def text(path):
    return Field(path, "text")


def moment(path, zone="UTC", time_format=""):
    return Field(path, "time", (zone, time_format))


def message(record, **others):
    if isinstance(record, Message):
        return record
    return Message(
        value=record if record is None or isinstance(record, bytes) else json.dumps(record).encode(), **others
    )


def decode(records, fields, **settings):
    decoder = decoder_for(Source(topic="topic", **settings), fields)
    decoder.feed([message(record) for record in records])
    return decoder.take()


def plain(column):
    """None for what is missing, and WRONG for a wrong type."""
    if isinstance(column, Coded):
        return [column.names[code] if code >= 0 else None for code in column.codes]
    if column.ndim == 2:
        return [plain(row) for row in column]
    if column.dtype == np.float64:
        wrong = is_wrong_type(column)
        return [
            WRONG if bad else None if np.isnan(value) else value
            for value, bad in zip(column.tolist(), wrong, strict=True)
        ]
    return [None if value == (NO_TIME if column.dtype == np.int64 else 0) else value for value in column.tolist()]


def rows(table, fields):
    """Each row as its record's number and then its values."""
    return list(zip(table.record.tolist(), *(plain(table.columns[field]) for field in fields), strict=True))


def read(records, fields, **settings):
    """The values of each row, of records that must all be readable."""
    table = decode(records, fields, **settings)
    assert table.rejected == {}
    return [row[1:] for row in rows(table, fields)]


def damaged(rng, value):
    """With a few bytes cut, changed or added at a random place."""
    place = rng.randrange(len(value) + 1)
    insert = rng.choice(
        [b"", b"\0", b"\xff", b'"', b"NaN", b"\xfe\xff\xff\xff\x0f", rng.randbytes(1), rng.randbytes(4)]
    )
    return value[:place] + insert + value[place + rng.choice([0, 1, 1, 5, len(value)]) :]
