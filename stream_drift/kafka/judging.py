"""Drives the judge stage: blocks in, events and state out."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path

from confluent_kafka import KafkaError, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from stream_drift.config import Config
from stream_drift.errors import StateError, StreamDriftError
from stream_drift.events import AlertEvent, AnyEvent
from stream_drift.judge.docket import Docket, MonitorError
from stream_drift.judge.scratch import Scratch
from stream_drift.judge.stage import Judge
from stream_drift.kafka.clients import TIMEOUT, make_consumer
from stream_drift.kafka.membership import Membership
from stream_drift.kafka.metrics import Metrics
from stream_drift.kafka.reading import Replay, is_end
from stream_drift.kafka.seat import Seat
from stream_drift.kafka.topics import blocks_topic, judge_group, state_topic
from stream_drift.kafka.transactions import Record, Transactions, event_record
from stream_drift.reference_file import digest_of, read_seed

_log = logging.getLogger(__name__)
_SLICE = 0.3  # seconds for each of restoring, reading and stepping in one turn
_EVENT_DELAY = 1.0  # how long events may wait for more steps, to share a transaction
_CHECKPOINT_INTERVAL, _CHECKPOINT_BYTES = 30.0, 96 * 2**20
_PURGE_INTERVAL = 300.0


class Judging:
    def __init__(self, config: Config, admin: AdminClient, worker_id: str, metrics: Metrics, cache: Path) -> None:
        self._config, self._admin, self._metrics, self._cache = config, admin, metrics, cache
        self._topic = blocks_topic(config)
        self._digests = {monitor.name: digest_of(monitor) for monitor in config.monitors}
        self._scratch: Scratch | None = None
        self._transactions = Transactions(config, f"{config.name}-judge-{worker_id}")
        self._fetcher = make_consumer(config, judge_group(config), {"enable.partition.eof": False})
        self._member = Membership(config, judge_group(config), [self._topic])
        self._seats: dict[int, Seat] = {}
        self._missing: set[tuple[int, int]] = set()  # partitions and offsets that could not be read
        self._committed_at = self._purged_at = self._quiet_at = time.monotonic()
        self.busy = False
        self.on_events: Callable[[list[AnyEvent]], None] = _log_alerts

    @property
    def problem(self) -> str | None:
        if self._metrics.failed:
            return f"set aside after an error: {', '.join(sorted(self._metrics.failed))}"
        restoring = len(self._judging()) < len(self._member.owned)
        return self._member.problem or self._transactions.problem or ("restoring state" if restoring else None)

    def _judging(self) -> list[Seat]:
        return [seat for seat in self._seats.values() if seat.replay is None]

    def turn(self) -> None:
        self._member.poll()
        while self._member.revoked:
            self._leave(self._member.revoked.pop()[1])
        try:
            self._acquire()
            restoring = self._repeat([seat for seat in self._seats.values() if seat.replay], self._restore)
            reading = self._read()
            stepping = self._repeat(self._judging(), lambda seat: seat.docket.step())
            self.busy = restoring or reading or stepping
            if self._commit_is_due():
                self.commit()
        except MonitorError as error:
            self._set_aside(error)

    def _repeat(self, seats: list[Seat], work: Callable[[Seat], bool]) -> bool:
        """Give the seats work in turn for one slice, and return whether any has more."""
        deadline = time.monotonic() + _SLICE
        while seats and time.monotonic() < deadline:
            seats = [seat for seat in seats if work(seat)]
        return bool(seats)

    def _acquire(self) -> None:
        self._transactions.open()  # even with no partitions: this ends the transaction that a crash left open
        if wanted := {place for place in self._member.owned if place[1] not in self._seats}:
            self._scratch = self._scratch or Scratch(self._cache)
            for (_, partition), offset in (self._member.settled_offsets(wanted) or {}).items():
                docket = Docket(self._config, self._scratch, frozenset(self._metrics.failed), self._seed)
                replay = Replay(self._config, self._admin, [(state_topic(self._config), partition)])
                self._seats[partition] = Seat(state_topic(self._config), partition, docket, replay)
                self._seats[partition].expects_state = offset >= 0

    def _restore(self, seat: Seat) -> bool:
        more = seat.restore()
        if seat.replay is None:
            if seat.expects_state and not seat.checkpoint.applied:
                topic = state_topic(self._config)
                _log.warning("%s partition %d has lost its state, so its monitors start afresh.", topic, seat.partition)
                self._metrics.gaps.labels(topic).inc()
            self._fetcher.incremental_assign([TopicPartition(self._topic, seat.partition, seat.start_offset)])
        return more

    def _seed(self, judge: Judge) -> None:
        digest = self._digests[judge.monitor.name]
        if digest and digest != judge.assessor.seed_digest:
            judge.assessor.seed(read_seed(judge.monitor), digest)
        self._metrics.show_judge(judge)
        _log.info("Judging %s", judge.monitor.name)

    def _read(self) -> bool:
        deadline = time.monotonic() + _SLICE
        while messages := self._fetcher.consume(16, 0):
            for message in messages:
                self._receive(message)
            if time.monotonic() > deadline or sum(seat.unsaved_bytes for seat in self._judging()) > _CHECKPOINT_BYTES:
                return True
        return False

    def _receive(self, message: Message) -> None:
        seat, error = self._seats.get(message.partition() or 0), message.error()
        if error and error.code() == KafkaError._AUTO_OFFSET_RESET:
            if seat:
                self._restore_again(seat)
        elif not is_end(message) and seat and not seat.replay:
            try:
                seat.receive(message)
            except MonitorError as failed:
                self._set_aside(failed)  # here, so that the other seats get the rest of the batch

    def _restore_again(self, seat: Seat) -> None:
        """Its next block is gone. That is no loss if another owner has judged it while this worker was cut off."""
        if (missing := (seat.partition, seat.checkpoint.resume)) in self._missing:
            raise StateError(f"Unread records of {self._topic} were deleted. Start afresh under another `name`.")
        self._missing.add(missing)
        self._leave(seat.partition)

    def _commit_is_due(self) -> bool:
        clock, seats = time.monotonic(), self._judging()
        if any(seat.docket.events for seat in seats):
            return not self.busy or clock > self._quiet_at + _EVENT_DELAY
        self._quiet_at, unsaved = clock, sum(seat.unsaved_bytes for seat in seats)
        return unsaved > _CHECKPOINT_BYTES or (unsaved > 0 and clock > self._committed_at + _CHECKPOINT_INTERVAL)

    def commit(self) -> None:
        """An abort costs nothing: the seats keep their changes and events, and offer them again."""
        seats = [seat for seat in self._judging() if seat.unsaved_bytes or seat.docket.events]
        for seat in seats:
            seat.docket.save()
        if not seats or (proof := self._member.proof()) is None:
            return
        offsets = {(self._topic, seat.partition): seat.checkpoint.resume for seat in seats}
        committed = self._transactions.commit(self._records(seats), offsets, proof)
        self._metrics.transaction("judge", committed, self._transactions)
        self._committed_at = self._quiet_at = time.monotonic()
        for seat in seats:
            if committed:
                self._metrics.show_docket(seat.docket)
                self.on_events(seat.docket.events)
            seat.end_transaction(committed)
        if committed and self._committed_at > self._purged_at + _PURGE_INTERVAL:
            self._purge()

    def _records(self, seats: list[Seat]) -> Iterator[Record]:
        for seat in seats:
            yield from (event_record(self._config, event) for event in seat.docket.events)
            yield from seat.state_records()

    def _purge(self) -> None:
        """Blocks are kept until they are judged, however long that takes, and no longer."""
        self._purged_at = time.monotonic()
        judged = [
            TopicPartition(self._topic, s.partition, s.committed_offset) for s in self._judging() if s.committed_offset
        ]
        for future in self._admin.delete_records(judged, request_timeout=TIMEOUT).values() if judged else ():
            future.add_done_callback(self._note_purge)

    def _note_purge(self, purge: Future[object]) -> None:
        if error := purge.exception():
            _log.warning("%s keeps growing, since judged blocks cannot be deleted: %s", self._topic, error)

    def _set_aside(self, error: MonitorError) -> None:
        cause = error.__cause__
        _log.error(
            "Monitor %s is set aside until this worker restarts; its input is kept. %s",
            error.monitor,
            cause,
            exc_info=None if isinstance(cause, StreamDriftError) else cause,
        )
        self._metrics.failed.add(error.monitor)
        for seat in list(self._seats.values()):
            if seat.docket.holds(error.monitor):
                self._leave(seat.partition)

    def _leave(self, partition: int) -> None:
        if seat := self._seats.pop(partition, None):
            if seat.replay is None:
                self._fetcher.incremental_unassign([TopicPartition(self._topic, partition)])
            self._metrics.hide(seat.docket.judges)
            seat.close()

    def reset(self) -> None:
        """Forget all that is not committed, and the disk cache with it."""
        for partition in list(self._seats):
            self._leave(partition)
        if self._scratch:
            self._scratch.close()
            self._scratch = None

    def close(self) -> None:
        self.reset()
        self._member.close()
        self._fetcher.close()


def _log_alerts(events: list[AnyEvent]) -> None:
    for event in events:
        if isinstance(event, AlertEvent):
            _log.info("%s: %r", event.type, event.data.summary)
