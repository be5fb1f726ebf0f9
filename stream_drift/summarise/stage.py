"""Records in, blocks out. It holds nothing between flushes but each partition's progress."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, groupby

import msgspec

from stream_drift.blocks import Block, Parcel, Report, definition_print
from stream_drift.columns import Message
from stream_drift.config import Config, Role
from stream_drift.decode import RegistryOutage, SharedDecoder, Want
from stream_drift.decode.values import flatten
from stream_drift.errors import ClusterError
from stream_drift.events import RecordRejected, attributes
from stream_drift.summarise.feed import RAW_BYTES, Feed
from stream_drift.summarise.origin import Origin, Run
from stream_drift.summarise.progress import Progress
from stream_drift.timeline import NEVER

_HELD_BYTES, _BLOCK_BYTES = 80 * 2**20, 2**20
_WORTH_HOLDING = 0.75  # summaries larger than this share of their rows are of thin windows, and would not merge
_ORIGIN_BYTES = 24  # for each record

Place = tuple[str, int]  # topic and partition


class Bookmark(msgspec.Struct):
    """The next offset to read in a partition, and the progress there of each feed, by `monitor/role`.

    `first_partitions` is how many partitions the topic had when the group began to read it.
    """

    offset: int
    first_partitions: int
    progress: dict[str, Progress] = {}


@dataclass
class Flush:
    """All of it is committed together, or none."""

    blocks: deque[Block] = field(default_factory=deque)
    events: list[RecordRejected] = field(default_factory=list)
    bookmarks: dict[Place, Bookmark] = field(default_factory=dict)
    counts: dict[tuple[str, Role], Counter[str]] = field(default_factory=dict)


@dataclass
class _Pulse:
    """Wall-clock times for one feed in one partition."""

    active_at: int
    moved_at: int
    sent: Report | None = None


class _Reader:
    """Decodes a topic once for all the feeds that read it in the same way."""

    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = feeds
        self.decoder = SharedDecoder(feeds[0].source, [Want(f.selector.fields, f.selector.where) for f in feeds])
        self.runs: list[Run] = []
        self.size = 0  # in bytes, of all that it and its feeds hold
        self._reduced = self._records = 0

    def note(self, runs: list[Run], now: int) -> bool:
        """Call after each batch. Returns whether a flush is due, since waiting would save nothing.

        Rows are left as they are until each feed may have many, since a summary of few is no smaller.
        """
        self.runs += runs
        self._records += sum(len(run.offsets) for run in runs)
        raw = self.decoder.size + _ORIGIN_BYTES * self._records
        self.size, before = raw + self._reduced, self._reduced
        if raw > RAW_BYTES * len(self.feeds):
            self.reduce(now)
            self.size = self._reduced = sum(feed.reduced_bytes for feed in self.feeds)
        return self._reduced - before > _WORTH_HOLDING * raw

    def reduce(self, now: int) -> None:
        if self.runs:
            tables, origin = self.decoder.take(), Origin.of(self.runs)
            for feed, table in zip(self.feeds, tables, strict=True):
                feed.add(table, origin)
                feed.reduce(now)
        self.runs, self.size, self._records, self._reduced = [], 0, 0, 0

    def discard(self) -> None:
        self.decoder.take()
        self.runs, self.size, self._records, self._reduced = [], 0, 0, 0
        for feed in self.feeds:
            feed.discard()


class Summariser:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.feeds: dict[str, list[Feed]] = {}
        alike: dict[bytes, list[Feed]] = {}
        for monitor in config.monitors:
            for role, source in monitor.sources.items():
                feed = Feed(monitor, role)
                self.feeds.setdefault(source.topic, []).append(feed)
                way = (source.topic, source.format, source.envelope, source.explode, source.schema_registry)
                alike.setdefault(msgspec.json.encode(way), []).append(feed)
        self._readers: dict[str, list[_Reader]] = {topic: [] for topic in self.feeds}
        for feeds in alike.values():
            self._readers[feeds[0].source.topic].append(_Reader(feeds))
        self._definitions = {monitor.name: definition_print(monitor) for monitor in config.monitors}
        self.offsets: dict[Place, int] = {}
        self._flushed: dict[Place, Bookmark] = {}
        self._pulses: dict[tuple[Feed, int], _Pulse] = {}
        self._size, self.full = 0, False

    def assign(self, place: Place, bookmark: Bookmark, now: int) -> None:
        """Start reading a partition, or go back to its bookmark after `discard`."""
        topic, partition = place
        self.offsets[place] = bookmark.offset
        for feed in self.feeds[topic]:
            # A feed that starts in mid-partition, after retention or in a rolling deploy, has missed what came before.
            feed.progress[partition] = _copy(bookmark.progress.get(_key(feed), Progress(after_gap=bookmark.offset > 0)))
            self._pulses.setdefault((feed, partition), _Pulse(now, now)).sent = None
        self._flushed[place] = bookmark

    def revoke(self, place: Place) -> None:
        """Stop speaking for a partition. Flush or discard first."""
        if self.offsets.pop(place, None) is not None:
            for feed in self.feeds[place[0]]:
                del self._pulses[feed, place[1]]

    def discard(self) -> None:
        for readers in self._readers.values():
            for reader in readers:
                reader.discard()
        self._size, self.full = 0, False

    def skip(self, place: Place, offset: int, reason: str) -> None:
        """Go on from another offset. Flush first: the windows around the gap become partial."""
        for feed in self.feeds[place[0]]:
            feed.report(place[1], self.offsets[place], reason)
            feed.progress[place[1]].after_gap = True
        self.offsets[place] = offset

    def consume(self, topic: str, by_partition: Mapping[int, Sequence[Message]], now: int) -> None:
        """Take the next records of some partitions. After a RegistryOutage, offer the same ones again."""
        readers, messages = self._readers[topic], flatten(by_partition.values())
        for position, reader in enumerate(readers):
            try:
                reader.decoder.feed(messages)
            except RegistryOutage as outage:
                # Once another reader has taken the records, only going back to the bookmarks undoes that.
                raise ClusterError(str(outage)) if position else outage from None
        latest_time = max(reader.decoder.latest_time() for reader in readers)
        runs = [Run.of(partition, own, now, latest_time) for partition, own in by_partition.items()]
        for reader in readers:
            self._size -= reader.size
            is_due = reader.note(runs, now)
            self._size += reader.size
            self.full |= is_due or self._size > _HELD_BYTES
        for run in runs:
            self.offsets[topic, run.partition] = run.offsets[-1] + 1

    def _all_feeds(self) -> Iterable[Feed]:
        return (feed for feeds in self.feeds.values() for feed in feeds)

    def flush(
        self,
        now: int,
        places: Collection[Place],
        partition_counts: Mapping[str, int],
        caught_up_at: Mapping[Place, int],
    ) -> Flush:
        """Speak for these partitions. `caught_up_at` has the latest moment up to which each has been read in full."""
        for readers in self._readers.values():
            for reader in readers:
                reader.reduce(now)
        flush, last_blocks = Flush(), dict[str, Block]()
        owned: dict[str, list[Place]] = {}
        for place in sorted(places):
            owned.setdefault(place[0], []).append(place)
        moved = {place for place in places if self._flushed[place].offset != self.offsets[place]}
        for feed in self._all_feeds():
            monitor, topic = feed.monitor, feed.source.topic
            parcels, ledger = feed.flush(now)
            reports = []
            for place in owned.get(topic, ()):
                active, caught_up = place[1] in ledger.active, caught_up_at.get(place, NEVER)
                if report := self._report(feed, place[1], partition_counts[topic], active, caught_up, now):
                    reports.append(report)
                    moved.add(place)
            if parcels or reports:
                new_block = partial(Block, monitor=monitor.name, definition=self._definitions[monitor.name])
                flush.blocks += [new_block(parcels=load) for load in _loads(parcels)]
                block = last_blocks.setdefault(monitor.name, new_block())
                block.reports += reports
                block.gaps += ledger.gaps
            if ledger.counts:
                flush.counts[monitor.name, feed.role] = ledger.counts
            for data in ledger.rejections:
                about = ("rejected", feed.role, topic, data.partition, data.offset, data.reason)
                time = feed.progress[data.partition].latest
                stamp = attributes(self.config.name, monitor.name, now if time == NEVER else time, *about)
                flush.events.append(RecordRejected(**stamp, data=data))
        flush.blocks += last_blocks.values()  # reports follow the data that they speak for
        for place in moved:
            progress = {_key(feed): _copy(feed.progress[place[1]]) for feed in self.feeds[place[0]]}
            flush.bookmarks[place] = Bookmark(self.offsets[place], self._flushed[place].first_partitions, progress)
        self._flushed |= flush.bookmarks
        self._size, self.full = 0, False
        return flush

    def _report(self, feed: Feed, partition: int, count: int, active: bool, caught_up: int, now: int) -> Report | None:
        """What the judge does not know yet about this partition, if anything."""
        pulse, progress, idle = self._pulses[feed, partition], feed.progress[partition], self.config.idle
        if active:
            pulse.active_at = now
        if caught_up - pulse.moved_at >= idle:
            progress.hurry(now)
        sent = pulse.sent
        if sent and progress.mark != sent.progress:
            pulse.moved_at = now
        is_idle = caught_up - pulse.active_at >= idle
        report = Report(
            role=feed.role,
            topic=feed.source.topic,
            partition=partition,
            partitions=count,
            progress=progress.mark,
            latest=progress.latest,
            active_at=pulse.active_at,
            idle_at=caught_up if is_idle else NEVER,
        )
        recent = sent and is_idle and report.idle_at - sent.idle_at < idle // 4
        if report == sent or (recent and sent and sent.partitions == count):
            return None
        pulse.sent = report
        return report


def _loads(parcels: list[Parcel]) -> Iterator[list[Parcel]]:
    """Packing and unpacking copy a block several times over, so blocks are kept small."""
    starts = accumulate((len(parcel.piece) for parcel in parcels), initial=0)
    for _, load in groupby(zip(parcels, starts, strict=False), lambda placed: placed[1] // _BLOCK_BYTES):
        yield [parcel for parcel, _ in load]


def _key(feed: Feed) -> str:
    return f"{feed.monitor.name}/{feed.role}"


def _copy(progress: Progress) -> Progress:
    return msgspec.structs.replace(progress)  # its list is replaced, never changed
