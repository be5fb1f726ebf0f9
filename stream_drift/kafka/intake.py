"""Gathers each topic's fetched records into batches, since a batch of few costs many times as much for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from confluent_kafka import Message

from stream_drift.kafka.reading import Place

_ENOUGH_RECORDS, _MOST_BYTES = 200, 16 * 2**20


@dataclass
class Gathered:
    """By partition: its records and, if it was read to its end, that offset. The end counts only after the records."""

    records: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))
    ends: dict[int, int] = field(default_factory=dict)
    count: int = 0
    size: int = 0


class Intake:
    """What comes from a partition that is not `wanted` at that moment is dropped."""

    def __init__(self, wanted: Callable[[Place], bool]) -> None:
        self._wanted = wanted
        self._topics: dict[str, Gathered] = defaultdict(Gathered)
        self._size = 0

    def add(self, messages: Iterable[Any]) -> list[str]:
        """Returns the topics that should now be taken."""
        due = {}
        for topic, of_topic in groupby(messages, Message.topic):
            for partition, run in groupby(of_topic, Message.partition):
                if self._wanted(place := (topic or "", partition or 0)) and self._hold(place, list(run)):
                    due[place[0]] = True
        return list(self._topics if self._size > _MOST_BYTES else due)

    def _hold(self, place: Place, run: list[Any]) -> bool:
        gathered = self._topics[place[0]]
        gathered.records[place[1]] += run
        gathered.count += len(run)
        if gathered.count < _ENOUGH_RECORDS:
            size = sum(map(len, run))
            gathered.size += size
            self._size += size
        return gathered.count >= _ENOUGH_RECORDS

    def note_end(self, place: Place, offset: int) -> None:
        if self._wanted(place):
            self._topics[place[0]].ends[place[1]] = offset

    @property
    def topics(self) -> list[str]:
        return list(self._topics)

    def take(self, topic: str) -> Gathered:
        gathered = self._topics.pop(topic)
        self._size -= gathered.size
        return gathered
