"""Runs a forwarder for each receiver, and watches the scores topic for them all."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime

import msgspec
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from stream_drift.config import Config
from stream_drift.errors import ClusterError
from stream_drift.kafka.clients import TIMEOUT, RefusedError, connect
from stream_drift.kafka.following import fetch, make_follower
from stream_drift.kafka.topics import partition_count
from stream_drift.routing.catch_up import LONGEST_PAUSE, CatchUps
from stream_drift.routing.forwarder import Forwarder
from stream_drift.routing.receivers import receivers_of
from stream_drift.timeline import now, to_instant

_log = logging.getLogger(__name__)


class _Score(msgspec.Struct):
    subject: str
    time: datetime


def route(config: Config, stop: threading.Event) -> None:
    """Work until `stop` is set. An outage after the start is waited out."""
    admin = connect(config)
    if not partition_count(admin, config.topics.alerts):
        _log.warning("Waiting for topic %s, which `stream-drift run` creates.", config.topics.alerts)
        while not _partitions(admin, config.topics.alerts):
            if stop.wait(1):
                return
    catch_ups = CatchUps()
    forwarders = [Forwarder(config, receiver, catch_ups) for receiver in receivers_of(config.routes)]
    with ThreadPoolExecutor(len(forwarders) + 1) as pool:
        tasks = [pool.submit(forwarder.run, stop) for forwarder in forwarders]
        tasks.append(pool.submit(_watch_scores, config, admin, catch_ups, stop))
        for task in tasks:
            task.add_done_callback(lambda _: stop.set())  # half a router must not look like a whole one
        for task in tasks:
            task.result()


def _partitions(admin: AdminClient, topic: str) -> range:
    """Empty while the topic is missing or the cluster is away."""
    admin.poll(0)
    try:
        return range(partition_count(admin, topic))
    except RefusedError:
        raise
    except ClusterError:
        return range(0)


def _watch_scores(config: Config, admin: AdminClient, catch_ups: CatchUps, stop: threading.Event) -> None:
    decode = msgspec.json.Decoder(_Score).decode
    with closing(make_follower(config, f"{config.name}-route")) as consumer:
        while not (behind := _assign_recent(consumer, admin, config.topics.scores)):
            catch_ups.is_informed = True  # with no scores to go by, `settle` alone decides
            if stop.wait(1):
                return
        while not stop.is_set():
            for item in fetch(consumer, 500, 0.25):
                if item.error():
                    behind.discard(item.partition())
                    continue
                behind.add(item.partition())
                with suppress(ValueError, TypeError, RecursionError, msgspec.DecodeError):  # the topic may be shared
                    score = decode(item.value() or b"")
                    catch_ups.scored(score.subject, to_instant(score.time), item.timestamp()[1])
            catch_ups.is_informed = not behind


def _assign_recent(consumer: Consumer, admin: AdminClient, topic: str) -> set[int | None]:
    recent = [TopicPartition(topic, partition, now() - LONGEST_PAUSE) for partition in _partitions(admin, topic)]
    with suppress(KafkaException):
        if recent:
            consumer.assign(consumer.offsets_for_times(recent, TIMEOUT))
        return {place.partition for place in recent}
    return set()
