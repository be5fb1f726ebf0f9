"""Where records came from, asked of as few Kafka messages as possible."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from stream_drift.arrays import Array, as_array
from stream_drift.columns import Message
from stream_drift.timeline import HOUR

CLOCK_TOLERANCE = HOUR


class Run(NamedTuple):
    """Consecutive records of one partition. `stamps` has their Kafka timestamps, or one time that stands for all."""

    partition: int
    offsets: Sequence[int]
    stamps: Array | int

    @classmethod
    def of(cls, partition: int, messages: Sequence[Message], now: int, latest_time: int) -> Run:
        """`latest_time` is no earlier than any event time among them."""
        count, first, last = len(messages), messages[0], messages[-1]
        offsets: Sequence[int] = range(first.offset(), last.offset() + 1)
        if len(offsets) != count:
            offsets = list(map(type(first).offset, messages))
        earliest = min(first.timestamp()[1], last.timestamp()[1])
        # The wall clock says as much if the records are live, or if none claims to be from well after their writing.
        if earliest > now - CLOCK_TOLERANCE // 12 or latest_time <= earliest + CLOCK_TOLERANCE:
            return cls(partition, offsets, now)
        stamps = np.fromiter(map(itemgetter(1), map(type(first).timestamp, messages)), np.int64, count)
        return cls(partition, offsets, np.where(stamps > 0, np.minimum(stamps, now), now))


class Origin(NamedTuple):
    """For each record of a table: where it is, and the latest event time that is believable for it."""

    partitions: Array
    offsets: Array
    latest_allowed: Array

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Origin:
        sizes = [len(run.offsets) for run in runs]
        partitions = np.repeat(np.array([run.partition for run in runs], np.int32), sizes)
        offsets = np.concatenate([as_array(run.offsets) for run in runs])
        stamps = np.concatenate([np.full(size, run.stamps) for size, run in zip(sizes, runs, strict=True)])
        return cls(partitions, offsets, stamps + CLOCK_TOLERANCE)
