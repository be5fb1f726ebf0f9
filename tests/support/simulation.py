"""A cluster in memory: the real stages, chunks and state log, under scripted partitions, clocks and crashes."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

from stream_drift.codec import pack, unpack
from stream_drift.events import AlertEvent, CohortScored, WindowScored
from stream_drift.judge.docket import Docket
from stream_drift.judge.scratch import Scratch
from stream_drift.kafka.seat import Seat
from stream_drift.kafka.transactions import judge_records
from stream_drift.summarise.stage import Bookmark, Summariser
from tests.support.streams import MONDAY

TODAY = MONDAY + 1_000 * 86_400_000


@dataclass
class Stored:
    """A record, with the methods of confluent_kafka.Message."""

    _offset: int
    _key: bytes | None
    _value: bytes | None
    _time: int = 0

    def offset(self):
        return self._offset

    def key(self):
        return self._key

    def value(self):
        return self._value

    def timestamp(self):
        return 1, self._time

    def headers(self):
        return None


class _Replay:
    def __init__(self, records):
        self._records, self.done = list(records), False

    def read(self, timeout):
        self.done = True
        return self._records

    def close(self):
        pass


class Simulation:
    """One judge and any number of summarisers. Only the logs, the bookmarks and `events` outlast a crash."""

    def __init__(self, config, folder, partitions=None, workers=1, now=TODAY, memory_bytes=2**25):
        self.config, self.now, self.set_aside = config, now, frozenset()
        topics = {source.topic for monitor in config.monitors for source in monitor.sources.values()}
        self.counts = {topic: (partitions or {}).get(topic, 1) for topic in sorted(topics)}
        self.logs = {(topic, number): [] for topic, count in self.counts.items() for number in range(count)}
        self.blocks, self.state, self.bookmarks, self.events = [], [], {}, []
        self.totals = defaultdict(Counter)
        self.scratch, self.seat = Scratch(folder, memory_bytes), None
        self.workers, self.configs = [None] * workers, [config] * workers
        self.rebalance({place: number % workers for number, place in enumerate(self.logs)})
        self.restart_judge()

    def produce(self, topic, values, partition=None):
        """`partition` is a number, or gives one for each value. By default the values are dealt round."""
        for number, value in enumerate(values):
            chosen = number % self.counts[topic] if partition is None else partition
            log = self.logs[topic, chosen(value) if callable(chosen) else chosen]
            payload = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
            log.append(Stored(len(log), None, payload, self.now))

    def rebalance(self, owners):
        self.owners = owners
        for worker in range(len(self.workers)):
            self.restart_worker(worker)

    def places_of(self, worker):
        return [place for place, owner in self.owners.items() if owner == worker]

    def restart_worker(self, worker):
        stage = self.workers[worker] = Summariser(self.configs[worker])
        for place in self.places_of(worker):
            stored = self.bookmarks.get(place)
            stage.assign(place, unpack(stored, Bookmark) if stored else Bookmark(0, self.counts[place[0]]), self.now)

    def read(self, place, count=10**9, siblings=False):
        """With `siblings`, the batch also has records of the worker's other partitions of that topic."""
        stage, near = self.workers[self.owners[place]], self.places_of(self.owners[place]) if siblings else [place]
        runs = {at[1]: self.logs[at][stage.offsets[at] :][:count] for at in near if at[0] == place[0]}
        if batch := {partition: run for partition, run in runs.items() if run}:
            stage.consume(place[0], batch, self.now)

    def flush(self, *workers, commit=True):
        """The chunks of several workers' blocks are interleaved, as concurrent transactions leave them."""
        outputs = []
        for worker in workers:
            stage, places = self.workers[worker], self.places_of(worker)
            caught_up = {place: self.now for place in places if stage.offsets[place] == len(self.logs[place])}
            flush = stage.flush(self.now, places, self.counts, caught_up)
            if not commit:
                self.restart_worker(worker)
                continue
            outputs.append([record for block in flush.blocks for record in judge_records(self.config, block, 1)])
            self.bookmarks |= {place: pack(bookmark) for place, bookmark in flush.bookmarks.items()}
            self.events += flush.events
            for feed, counts in flush.counts.items():
                self.totals[feed] += counts
        for position in range(max(map(len, outputs), default=0)):
            self._append(self.blocks, [records[position] for records in outputs if position < len(records)])

    def command(self, message):
        self._append(self.blocks, judge_records(self.config, message, 1))
        self.judge()

    @staticmethod
    def _append(log, records):
        log += [Stored(offset, r.key.encode(), r.value) for offset, r in enumerate(records, len(log))]

    def restart_judge(self):
        if self.seat:
            self.seat.close()
        docket = Docket(self.config, self.scratch, self.set_aside, lambda judge: None)
        self.seat = Seat("state", 0, docket, _Replay(self.state))
        self.seat.restore()
        self._position = max(self.seat.start_offset, 0)

    def compact(self, through=1.0):
        """Drop the outdated records from the first part of the state log."""
        latest = {record.key(): record for record in self.state}
        edge = len(self.state) * through
        self.state = [record for at, record in enumerate(self.state) if at >= edge or latest[record.key()] is record]

    def judge(self, records=10**9, steps=10**9, ending="commit"):
        """`ending` is commit, abort, nothing, crash before (the commit) or crash after."""
        for message in self.blocks[self._position :][:records]:
            self.seat.receive(message)
            self._position += 1
        while steps and self.seat.docket.step():
            steps -= 1
        if ending == "nothing":
            return
        self.seat.docket.save()
        written = list(self.seat.state_records())
        if ending in ("commit", "crash after"):
            self.events += self.seat.docket.events
            self._append(self.state, written)
        if ending.startswith("crash"):
            self.restart_judge()
        else:
            self.seat.end_transaction(ending == "commit")

    def run(self, wait=1):
        """Let `wait` milliseconds pass, then read, commit and judge all that there is."""
        self.now += wait
        for place in self.logs:
            self.read(place)
        self.flush(*range(len(self.workers)))
        self.judge()
        return self

    def settle(self):
        """Run until every partition has long been idle."""
        for wait in (1, self.config.idle, self.config.idle, self.config.idle):
            self.run(wait)
        return self

    def _data(self, kind):
        return [event.data for event in self.events if isinstance(event, kind)]

    @property
    def windows(self):
        return self._data(WindowScored)

    @property
    def cohorts(self):
        return self._data(CohortScored)

    @property
    def alerts(self):
        return self._data(AlertEvent)
