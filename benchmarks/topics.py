"""A broker, and topics on it that hold a workload. On STREAM_DRIFT_TEST_BROKER, filled topics are used again."""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np
import polars as pl
from confluent_kafka import KafkaException, Producer

from benchmarks.workload import ROLES, Workload
from tests.support.broker import Broker, Cluster

RUNNING_BROKER = os.environ.get("STREAM_DRIFT_TEST_BROKER")
FULL_JIT = ("-Xmx1g", "-XX:+UseSerialGC")
BURSTS_A_SECOND = 200
SPARE_DISK = 5 * 2**30


@contextmanager
def cluster():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that child processes are ended too
    if RUNNING_BROKER:
        yield Cluster(RUNNING_BROKER)
    else:
        with Broker({"log.segment.delete.delay.ms": 1000}, jvm=FULL_JIT) as broker:
            yield broker


def delete_topics(kafka, part):
    admin = kafka.admin()
    if names := [name for name in admin.list_topics(timeout=60).topics if part in name]:
        for future in admin.delete_topics(names).values():
            future.result(60)


@dataclass
class Stream:
    """A workload's topics, and how much has been written to them."""

    kafka: Cluster
    workload: Workload
    prefix: str
    written: dict = field(default_factory=lambda: dict.fromkeys(("predictions", "outcomes", "bytes", "rows", "bad"), 0))
    encoders: dict = field(default_factory=dict)  # by role, for formats other than JSON

    @property
    def messages(self):
        return self.written["predictions"] + self.written["outcomes"]

    def topic(self, role, number=0):
        return f"{self.prefix}-{role}-{0 if self.workload.shared_topic else number}"

    @property
    def monitors(self):
        numbers = range(self.workload.monitors)
        return [self.workload.monitor(n, self.topic("predictions", n), self.topic("outcomes", n)) for n in numbers]

    def create(self):
        for role, partitions in zip(ROLES, self.workload.partitions, strict=True):
            for name in {self.topic(role, number) for number in range(self.workload.monitors)}:
                self.kafka.create_topic(name, partitions, {"retention.ms": "-1"})

        def check(error, _):
            raise KafkaException(error)

        batching = {"linger.ms": 100, "queue.buffering.max.messages": 0, "compression.type": self.workload.compression}
        safe = {"enable.idempotence": True, "delivery.report.only.error": True, "on_delivery": check}
        self._producer = Producer(self.kafka.settings | batching | safe | {"partitioner": "murmur2"})

    def write(self, role, table, partition=-1):
        """Records are keyed by id and stamped with their event time, as a live producer would have done."""
        if shutil.disk_usage(tempfile.gettempdir()).free < SPARE_DISK:
            sys.exit("The disk is nearly full. Free some of it, or lower --rows.")
        if table.is_empty():
            return
        self.written["rows"] += len(table) * (role == "predictions")
        groups = {("model-0",): table} if self.workload.shared_topic else table.partition_by("model", as_dict=True)
        for (model,), rows in groups.items():
            topic, produce = self.topic(role, int(model.removeprefix("model-"))), self._producer.produce
            if role == "predictions" and self.workload.items > 1:
                rows = _listed(rows, self.workload.items)
            values = self._encoded(role, rows)
            for value, key, stamp in zip(values, rows["id"].to_list(), rows["ts"].to_list(), strict=True):
                produce(topic, value, key, partition, timestamp=stamp)
            self.written[role] += len(values)
            self.written["bytes"] += sum(map(len, values))
        self._producer.flush()

    def _encoded(self, role, rows):
        if self.encoders:
            return list(map(self.encoders[role], rows.iter_rows(named=True)))
        if self.workload.text_times:
            rows = rows.with_columns(pl.from_epoch("ts", "ms").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))
        values = rows.write_ndjson().encode().splitlines()
        if role == "predictions" and self.workload.bad_share and rows["ts"][0] < self.workload.end:
            for place in np.flatnonzero(np.random.default_rng(0).random(len(values)) < self.workload.bad_share):
                values[place] = values[place][:-40]
                self.written["bad"] += 1
        return values

    @contextmanager
    def live(self, predictions_a_second):
        """Write predictions as they happen, each with its outcome, until the block ends."""
        stop, rng, producer = threading.Event(), np.random.default_rng(0), Producer(self.kafka.settings)
        topics = [[self.topic(role, number) for role in ROLES] for number in range(self.workload.monitors)]
        step = -(-predictions_a_second // BURSTS_A_SECOND)

        def write():
            due = time.time()
            while not stop.is_set():
                times = int(due * 1000) + np.arange(predictions_a_second) * 1000 // predictions_a_second
                tables = self.workload.rows_at(times, 0, rng)
                rows = zip(cycle(topics), tables[0]["id"].to_list(), *map(self._encoded, ROLES, tables))
                while burst := list(islice(rows, step)):
                    for (first, second), key, prediction, outcome in burst:
                        producer.produce(first, prediction, key)
                        producer.produce(second, outcome, key)
                    producer.poll(0)
                    for role in ROLES:
                        self.written[role] += len(burst)
                    due += len(burst) / predictions_a_second
                    stop.wait(due - time.time())
            producer.flush()

        thread = threading.Thread(target=write)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def _listed(rows, items):
    """One row for every `items` rows, with those as a list."""
    item = pl.struct(pl.exclude("ts", "model", "record")).alias("items")
    records = rows.with_columns(record=pl.int_range(pl.len()) // items).group_by("record", maintain_order=True)
    return records.agg(pl.first("id", "ts", "model"), item).drop("record")


@contextmanager
def empty(kafka, workload):
    stream = Stream(kafka, workload, f"bench-{uuid.uuid4().hex[:8]}")
    try:
        stream.create()
        yield stream
    finally:
        delete_topics(kafka, stream.prefix)


@contextmanager
def filled(kafka, workload, encoders=None):
    """Topics are named after the workload. A further topic marks them as complete."""
    stream, marker = (
        Stream(kafka, workload, f"bench-{workload.name}", encoders=encoders or {}),
        f"bench-{workload.name}-written",
    )
    if marker in kafka.admin().list_topics(timeout=60).topics:
        (stream.written,) = kafka.read_json(marker)
    else:
        print(f"Writing {workload.rows:,} predictions to {stream.prefix}-*", file=sys.stderr)
        delete_topics(kafka, stream.prefix)
        stream.create()
        for predictions, outcomes in workload.tables(closing=True):
            stream.write("predictions", predictions)
            stream.write("outcomes", outcomes)
        kafka.produce(kafka.create_topic(marker, config={"retention.ms": "-1"}), [stream.written])
    yield stream
    if not RUNNING_BROKER:
        delete_topics(kafka, stream.prefix)
