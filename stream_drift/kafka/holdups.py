"""Notices a transaction that never ends. It hides all later records, so readers would only seem to have caught up."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

from confluent_kafka.admin import AdminClient

from stream_drift.config import Config
from stream_drift.kafka.clients import TRANSACTION_TIMEOUT
from stream_drift.kafka.reading import Place, ask_offsets
from stream_drift.kafka.topics import wanted_topics
from stream_drift.timeline import now


class Holdups:
    """Watches the internal topics, without waiting for the brokers."""

    def __init__(self, config: Config, admin: AdminClient) -> None:
        self._admin = admin
        self._places = [(t.name, number) for t in wanted_topics(config) if t.vital for number in range(t.partitions)]
        self._patience = 2 * int(config.kafka.get("transaction.timeout.ms", TRANSACTION_TIMEOUT))
        self._asked_at = now()
        self._answers: dict[Place, tuple[Future[Any], Future[Any]]] = {}
        self._open_since: dict[tuple[Place, int], int] = {}  # by the offset at which each begins
        self._problem: str | None = None

    def problem(self) -> str | None:
        if now() < self._asked_at + self._patience // 4:
            return self._problem
        offsets = {
            place: [future.result().offset for future in pair]
            for place, pair in self._answers.items()
            if all(future.done() and not future.exception() for future in pair)
        }
        held = [(place, stable) for place, (stable, last) in offsets.items() if stable < last]
        self._open_since = {start: self._open_since.get(start, self._asked_at) for start in held}
        self._problem = None
        for ((topic, partition), offset), since in self._open_since.items():
            if self._asked_at - since >= self._patience:
                self._problem = (
                    f"a transaction has stayed open at {topic} partition {partition}, offset {offset}; "
                    "`kafka-transactions.sh find-hanging` shows it, and `abort` ends it"
                )
        self._asked_at, lasts = now(), ask_offsets(self._admin, self._places, "last")
        stables = ask_offsets(self._admin, self._places, "stable")
        self._answers = {place: (stables[place], lasts[place]) for place in self._places}
        return self._problem
