"""Asks the brokers, without waiting, where the source partitions end and how many there are."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient

from stream_drift.kafka.clients import TIMEOUT
from stream_drift.kafka.reading import Place, ask_offsets
from stream_drift.kafka.topics import partition_count
from stream_drift.timeline import now


class Watermarks:
    """A quiet consumer may only be cut off or stalled, so only the broker's word counts as being caught up.

    Records in a producer's open transaction are a backlog too, although they cannot be read yet.
    """

    def __init__(self, admin: AdminClient, topics: list[str], interval: int) -> None:
        self._admin, self._interval = admin, interval
        self.partition_counts = {topic: partition_count(admin, topic) for topic in topics}
        self.caught_up_at: dict[Place, int] = {}
        self.lag: dict[Place, int] = {}
        self.problem: str | None = None
        self._asked_at = 0
        self._goals: dict[Place, tuple[int, int]] = {}  # an end that is not yet reached, and when it was the end
        self._ends: dict[Place, Future[Any]] = {}
        self._descriptions: dict[str, Future[Any]] = {}

    def refresh(self, offsets: Mapping[Place, int]) -> None:
        """`offsets` are the next to be read."""
        futures = *self._descriptions.values(), *self._ends.values()
        if not all(future.done() for future in futures):
            return
        error = next(filter(None, map(Future.exception, futures)), None)
        self.problem = f"cannot find the ends of the source topics: {error.args[0].str()}" if error else None
        for topic, future in self._descriptions.items():
            if not future.exception():
                self.partition_counts[topic] = max(self.partition_counts[topic], len(future.result().partitions))
        ends = {place: end.result().offset for place, end in self._ends.items() if not end.exception()}
        self.lag = {place: max(0, ends[place] - offset) for place, offset in offsets.items() if place in ends}
        for place, lag in self.lag.items():
            newest = ends[place], self._asked_at
            end, seen_at = self._goals.setdefault(place, newest) if lag else newest
            if offsets[place] >= end:
                self.caught_up_at[place], self._goals[place] = seen_at, newest
        if now() >= self._asked_at + self._interval:
            self._asked_at, topics = now(), TopicCollection(list(self.partition_counts))
            self._ends = ask_offsets(self._admin, offsets, "last")
            self._descriptions = self._admin.describe_topics(topics, request_timeout=TIMEOUT)
