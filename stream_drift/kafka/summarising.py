"""Drives the summarise stage: source partitions in, blocks and bookmarks out."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from stream_drift.codec import pack, unpack, verify
from stream_drift.config import Config
from stream_drift.decode import RegistryOutage
from stream_drift.kafka.clients import make_consumer
from stream_drift.kafka.intake import Intake
from stream_drift.kafka.membership import Membership
from stream_drift.kafka.metrics import Metrics
from stream_drift.kafka.reading import Place, Replay, is_end, offsets_at
from stream_drift.kafka.state_log import StateLog
from stream_drift.kafka.topics import progress_topic, source_topics
from stream_drift.kafka.transactions import Record, Transactions, event_record, judge_records
from stream_drift.kafka.watermarks import Watermarks
from stream_drift.summarise.stage import Bookmark, Flush, Summariser
from stream_drift.timeline import SECOND, now

_log = logging.getLogger(__name__)
_BATCH = 500
_SLICE = 0.2  # seconds of reading before the judge gets its turn
_WAIT = 0.1  # seconds to wait for records when there is no other work
_PATIENCE = 250  # milliseconds
_REGISTRY_RETRY = 2 * SECOND


class Summarising:
    """It keeps so little that any upset has one cure: forget all, and start again from the committed bookmarks."""

    def __init__(self, config: Config, admin: AdminClient, worker_id: str, metrics: Metrics, partitions: int) -> None:
        self._config, self._admin, self._metrics, self._judge_partitions = config, admin, metrics, partitions
        self._stage = Summariser(config)
        self._interval = min(config.flush, config.idle)
        self._watermarks = Watermarks(admin, source_topics(config), self._interval // 2)
        self._transactions = Transactions(config, f"{config.name}-summarise-{worker_id}")
        self._fetcher = make_consumer(config, patience=min(_PATIENCE, self._interval // 4))
        self._intake = Intake(self._is_read)
        self._member = Membership(config, config.name, source_topics(config))
        self._log = StateLog(progress_topic(config), 0)
        self._reading: set[Place] = set()
        self._resting: dict[Place, int] = {}  # until when, while the schema registry is out
        self._outages: dict[Place, str] = {}  # until a batch has been read again
        self._replay: Replay | None = None
        self._acquiring: dict[Place, int] = {}  # the group's offsets for the partitions that the replay is for
        self._bookmarks: dict[str, bytes] = {}
        self._flushed_at = now()

    @property
    def problem(self) -> str | None:
        waiting = "waiting for the last commits to settle" if self._reading != self._member.owned else None
        outage = next(iter(self._outages.values()), None)
        return self._watermarks.problem or self._member.problem or self._transactions.problem or outage or waiting

    def turn(self, brief: bool) -> None:
        """A `brief` turn neither waits for records nor reads for long, since events are waiting to be judged."""
        self._member.poll()
        if self._member.revoked:
            self.reset()
        self._acquire()
        deadline = time.monotonic() + (_SLICE / 4 if brief else _SLICE)
        while (
            self._read(0 if brief else 0.01 if self._replay else _WAIT)
            and not self._stage.full
            and time.monotonic() < deadline
        ):
            pass
        if self._stage.full or now() >= self._flushed_at + self._interval:
            self.commit()
        else:
            self._check_ends()

    def _check_ends(self) -> None:
        self._watermarks.refresh({place: self._stage.offsets[place] for place in self._reading})
        self._metrics.lag = self._watermarks.lag

    def reset(self) -> None:
        self._stage.discard()
        self._intake = Intake(self._is_read)
        for place in self._member.revoked:
            self._stage.revoke(place)
        self._member.revoked.clear()
        self._fetcher.unassign()
        self._watermarks.caught_up_at.clear()
        self._reading, self._resting, self._outages, self._acquiring = set(), {}, {}, {}
        if self._replay:
            self._replay.close()
            self._replay = None

    def close(self) -> None:
        self.reset()
        self._member.close()
        self._fetcher.close()

    def _acquire(self) -> None:
        """Find where to start in the partitions that are owned but not yet read."""
        for place in [place for place, until in self._resting.items() if until <= now()]:
            del self._resting[place]
            self._fetch(place)
        self._transactions.open()  # even with no partitions: this ends the transaction that a crash left open
        wanted = self._member.owned - self._reading
        if self._replay is None and wanted and (committed := self._member.settled_offsets(wanted)):
            self._acquiring, self._bookmarks = committed, {}
            self._replay = Replay(self._config, self._admin, [self._log.place])
        if self._replay:
            deadline = time.monotonic() + _SLICE
            while time.monotonic() < deadline and (messages := self._replay.read()):
                self._bookmarks |= {key: value for key, value in filter(None, map(self._log.read, messages)) if value}
            if self._replay.done:
                self._replay.close()
                self._replay = None
                self._begin(self._acquiring)

    def _bookmark(self, topic: str, partition: int) -> Bookmark | None:
        if (packed := self._bookmarks.get(f"{topic}/{partition}")) is None:
            return None
        verify(packed)
        return unpack(packed, Bookmark)

    def _begin(self, committed: dict[Place, int]) -> None:
        firsts, ends = offsets_at(self._admin, committed, "first"), offsets_at(self._admin, committed, "last")
        for place, group_offset in committed.items():
            topic, partition = place
            if (bookmark := self._bookmark(topic, partition)) is None:
                counts = self._watermarks.partition_counts
                sibling = next(filter(None, (self._bookmark(topic, other) for other in range(partition))), None)
                first_partitions = sibling.first_partitions if sibling else counts[topic]
                # A partition that was added to a topic being read holds nothing from before the start.
                at_end = self._config.start == "latest" and partition < first_partitions
                offset = group_offset if group_offset >= 0 else (ends if at_end else firsts)[place]
                bookmark = Bookmark(offset, first_partitions)
            self._stage.assign(place, bookmark, now())
            offset, cause = bookmark.offset, ""
            if 0 <= group_offset != offset:
                offset, cause = group_offset, "the group's offset was moved"
            if not firsts[place] <= offset <= ends[place]:
                offset, cause = firsts[place], "records were deleted before they were read"
            if cause:
                reason = f"gap: {cause}, so reading goes on from offset {offset}"
                _log.warning("%s partition %d, offset %d: %s", *place, bookmark.offset, reason)
                self._metrics.gaps.labels(topic).inc()
                self._stage.skip(place, offset, reason)
            self._reading.add(place)
            self._fetch(place)
        self._bookmarks = {}
        _log.info("Reading %d source partitions", len(self._reading))

    def _fetch(self, place: Place) -> None:
        self._fetcher.incremental_assign([TopicPartition(*place, self._stage.offsets[place])])

    def _read(self, wait: float) -> bool:
        """Take one batch, and return whether more is likely to be waiting."""
        batch = self._fetcher.consume(_BATCH, wait)
        messages, notices = batch, []
        if any(map(Message.error, batch)):
            messages = [message for message in batch if message.error() is None]
            notices = [message for message in batch if message.error() is not None]
        for topic in self._intake.add(messages):
            self._consume(topic)
        for notice in notices:
            self._notice(notice)
        return len(batch) == _BATCH

    def _is_read(self, place: Place) -> bool:
        return place in self._reading and place not in self._resting

    def _consume(self, topic: str) -> None:
        gathered = self._intake.take(topic)
        if gathered.records:
            self._offer(topic, gathered.records)
        for partition, end in gathered.ends.items():  # transaction markers at the end take offsets too
            if self._is_read(place := (topic, partition)):
                self._stage.offsets[place] = max(self._stage.offsets[place], end)

    def _offer(self, topic: str, records: Mapping[int, Sequence[Any]]) -> None:
        try:
            self._stage.consume(topic, records, now())
        except RegistryOutage as outage:
            for partition, own in records.items():  # only those that need the registry must wait for it
                if len(records) > 1:
                    self._offer(topic, {partition: own})
                else:
                    self._rest((topic, partition), outage)
        else:
            for partition in records:
                self._outages.pop((topic, partition), None)

    def _rest(self, place: Place, outage: RegistryOutage) -> None:
        if place not in self._outages:
            _log.warning("%s partition %d waits: %s", *place, outage)
        self._outages[place] = str(outage).rstrip(".")
        self._fetcher.incremental_unassign([TopicPartition(*place)])
        self._resting[place] = now() + _REGISTRY_RETRY

    def _notice(self, notice: Message) -> None:
        if (error := notice.error()) and error.code() == KafkaError._AUTO_OFFSET_RESET:
            self.commit()
            self.reset()
        elif is_end(notice):
            self._intake.note_end((notice.topic() or "", notice.partition() or 0), notice.offset() or 0)

    def commit(self) -> None:
        for topic in self._intake.topics:
            self._consume(topic)
        self._check_ends()
        self._flushed_at, watermarks = now(), self._watermarks
        flush = self._stage.flush(self._flushed_at, self._reading, watermarks.partition_counts, watermarks.caught_up_at)
        if not flush.bookmarks:
            return
        proof = self._member.proof()
        offsets = {place: bookmark.offset for place, bookmark in flush.bookmarks.items()}
        committed = proof is not None and self._transactions.commit(self._records(flush), offsets, proof)
        self._log.end_transaction(committed)
        self._metrics.transaction("summarise", committed, self._transactions)
        if not committed:
            self.reset()
            return
        self._metrics.count_records(flush.counts)
        for rejection in {
            event.data.topic: event.data for event in reversed(flush.events) if event.data.total
        }.values():
            place = rejection.topic, rejection.partition, rejection.offset
            _log.warning(
                "Rejected %d records, first %s partition %d offset %d: %s", rejection.total, *place, rejection.reason
            )

    def _records(self, flush: Flush) -> Iterator[Record]:
        while flush.blocks:
            yield from judge_records(self._config, flush.blocks.popleft(), self._judge_partitions)
        for event in flush.events:
            yield event_record(self._config, event)
        for (topic, partition), bookmark in flush.bookmarks.items():
            yield from self._log.records(f"{topic}/{partition}", pack(bookmark))
