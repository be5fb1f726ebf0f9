"""Serves one receiver, in a consumer group of its own, so that it keeps its own place and waits for no other."""

import logging
import random
import threading
from functools import partial

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, TopicPartition

from stream_drift import timeline
from stream_drift.config import Config
from stream_drift.kafka import clients
from stream_drift.kafka.following import alert_in, fetch, make_follower
from stream_drift.routing import metrics
from stream_drift.routing.catch_up import CatchUps
from stream_drift.routing.endpoint import DeliveryError
from stream_drift.routing.ledger import Ledger, Record
from stream_drift.routing.receivers import Receiver
from stream_drift.timeline import MINUTE, SECOND

_log = logging.getLogger(__name__)

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = SECOND, MINUTE


class _Partition:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.end: int | None = None  # known only while everything up to it has been read
        self.committed: tuple[int, str] | None = None


class Forwarder:
    def __init__(self, config: Config, receiver: Receiver, catch_ups: CatchUps) -> None:
        self._topic = config.topics.alerts
        self._receiver = receiver
        self._catch_ups = catch_ups
        self._consumer = make_follower(config, f"{config.name}-route-{receiver.name}")
        self._partitions: dict[int, _Partition] = {}
        self._unloaded: set[int] = set()
        self._fetched: list[Message] = []
        self._failures = 0
        self._next_attempt = self._next_reminder = 0
        for result in ("delivered", "failed", "refused"):
            metrics.MESSAGES.labels(receiver.name, result)

    def run(self, stop: threading.Event) -> None:
        try:
            self._consumer.subscribe([self._topic], on_assign=self._gain, on_revoke=self._lose, on_lost=self._time_out)
            busy = False
            while not stop.is_set():
                try:
                    self._read(0 if busy else 0.25)
                    busy = self._send()
                except KafkaException as error:
                    problem = clients.failure(error.args[0], f"keeping the place of {self._receiver.name}")
                    if isinstance(problem, clients.RefusedError):
                        raise problem from None
                    _log.warning("%s Trying again.", problem)
                    busy = False
                    stop.wait(1)
                metrics.QUEUED.labels(self._receiver.name).set(sum(len(ledger.queue) for ledger in self._ledgers()))
                metrics.FAILING.labels(self._receiver.name).set(self._failures > 0)
        finally:
            self._consumer.close()

    def _ledgers(self) -> list[Ledger]:
        return [partition.ledger for partition in self._partitions.values()]

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        numbers = [place.partition for place in partitions]
        consumer.incremental_assign([TopicPartition(self._topic, number, OFFSET_BEGINNING) for number in numbers])
        self._unloaded.update(numbers)

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        for place in partitions:
            self._partitions.pop(place.partition, None)
            self._unloaded.discard(place.partition)

    def _time_out(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        _log.warning("%s: lost touch with Kafka; sending nothing until it is back", self._receiver.name)
        self._lose(consumer, partitions)

    def _read(self, timeout: float) -> None:
        # What was fetched is kept until its ledger is loaded, which can fail and so is not done in the callback.
        self._fetched = self._fetched or fetch(self._consumer, 1000, timeout)
        if self._unloaded:
            self._load()
        for item in self._fetched:
            partition, offset = self._partitions.get(item.partition() or 0), item.offset() or 0
            if partition is None:
                continue
            partition.end = offset if item.error() else None
            if not item.error() and (event := alert_in(item)):
                partition.ledger.read(Record(offset, item.timestamp()[1], event, item.value() or b""))
        self._fetched = []

    def _load(self) -> None:
        places = [TopicPartition(self._topic, number) for number in self._unloaded]
        for place in self._consumer.committed(places, clients.TIMEOUT):
            if place.error:
                raise KafkaException(place.error)
            ledger = Ledger(self._receiver.policy, place.offset if place.offset >= 0 else None, place.metadata)
            self._partitions[place.partition] = _Partition(ledger)
        self._unloaded, self._next_reminder = set(), 0
        _log.info("%s: forwarding %s", self._receiver.name, self._topic)

    def _send(self) -> bool:
        """Make at most one attempt, and say whether the next could follow at once."""
        now = timeline.now()
        ready = {number: each for number, each in self._partitions.items() if each.end is not None}
        for partition in ready.values():
            partition.ledger.review(partition.end or 0, now, partial(self._is_catching_up, now))
        due = [(record, each.ledger) for each in ready.values() if (record := each.ledger.due(now))]
        self._commit(ready)  # first, or a crash could leave an incident open at the receiver and unknown here
        if now < self._next_attempt:
            return False
        if due:
            record, ledger = min(due, key=lambda candidate: candidate[0].written)
            if self._deliver(record, ledger.told.get(record.incident), now):
                ledger.done(record)
                self._commit(ready)
            return True
        if self._receiver.resend and ready and len(ready) == len(self._partitions) and now >= self._next_reminder:
            self._remind(now, self._receiver.resend)
        return False

    def _is_catching_up(self, now: int, record: Record) -> bool:
        return self._catch_ups.is_under_way(record.event.data.monitor, record.written, now, self._receiver.settle)

    def _commit(self, partitions: dict[int, _Partition]) -> None:
        for number, partition in partitions.items():
            if (position := partition.ledger.position()) != partition.committed:
                self._consumer.commit(offsets=[TopicPartition(self._topic, number, *position)], asynchronous=False)
                partition.committed = position

    def _deliver(self, record: Record, previous: Record | None, now: int) -> bool:
        """Whether the record is done with."""
        name, event = self._receiver.name, record.event
        result = "delivered"
        try:
            self._receiver.send(record, previous, now)
            _log.info("%s: sent %s for %r", name, event.type, event.subject)
        except DeliveryError as error:
            result = "failed" if error.retry else "refused"
            if error.retry:
                self._back_off(error)
            else:
                _log.error("%s: gave up on %s for %r, as %s", name, event.type, event.subject, error)
        metrics.MESSAGES.labels(name, result).inc()
        if result != "failed":
            self._failures, self._next_attempt = 0, timeline.now() + self._receiver.spacing
        return result != "failed"

    def _remind(self, now: int, interval: int) -> None:
        try:
            self._receiver.remind([record for ledger in self._ledgers() for record in ledger.told.values()], now)
            self._failures, self._next_reminder = 0, now + interval
        except DeliveryError as error:
            self._back_off(error)

    def _back_off(self, error: DeliveryError) -> None:
        longest = min(_FIRST_BACK_OFF << min(self._failures, 10), _LONGEST_BACK_OFF)
        wait = max(error.retry_after, round(longest * random.uniform(0.8, 1)))
        self._failures += 1
        self._next_attempt = timeline.now() + wait
        _log.warning("%s: %s; trying again in %.0f s", self._receiver.name, error, wait / SECOND)
