"""Alerts from Python."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Generator, Mapping
from contextlib import closing
from os import PathLike
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from stream_drift.config import Config, config_from
from stream_drift.errors import ClusterError
from stream_drift.events import AlertEvent
from stream_drift.kafka.clients import TIMEOUT, connect, failure
from stream_drift.kafka.following import alert_in, fetch, make_follower
from stream_drift.kafka.reading import Place, offsets_at
from stream_drift.kafka.topics import partition_count
from stream_drift.timeline import DAY, SECOND

_log = logging.getLogger(__name__)
# A subscriber may well retrain a model before it asks for the next alert. The topic may not exist yet.
_SETTINGS = {"max.poll.interval.ms": DAY, "topic.metadata.refresh.interval.ms": 5 * SECOND}


def subscribe(
    config: Config | Mapping[str, Any] | str | PathLike[str],
    *,
    group: str | None = None,
    from_beginning: bool = False,
    follow: bool = True,
) -> Generator[AlertEvent, None, None]:
    """The committed alert events that are published after this call, or all of them with `from_beginning`.

    With a consumer `group`, an event counts as handled once the next is asked for, and a later call resumes there.
    Without `follow`, the events end when there are no more for now.
    """
    config = config_from(config, unused=("routes",))
    admin, topic = connect(config), config.topics.alerts
    places = [(topic, partition) for partition in range(partition_count(admin, topic))]
    if not places:
        problem = f"Topic {topic} does not exist. `stream-drift run` creates it; else correct `topics.alerts`."
        if not follow:
            raise ClusterError(problem)
        _log.warning("%s Waiting for it.", problem)
    return _events(config, group, {} if from_beginning else offsets_at(admin, places, "stable"), follow)


def _events(
    config: Config, group: str | None, starts: dict[Place, int], follow: bool
) -> Generator[AlertEvent, None, None]:
    unread: set[int | None] | None = None
    reached: dict[int, int] = {}  # so that joining again after an outage repeats nothing
    failures: list[KafkaException] = []

    def gain(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        nonlocal unread
        try:
            places = consumer.committed(partitions, timeout=TIMEOUT) if group and partitions else partitions
            for place in places:
                place.offset = max(place.offset, reached.get(place.partition, -1))
                if place.offset < 0:
                    place.offset = starts.get((place.topic, place.partition), OFFSET_BEGINNING)
            consumer.incremental_assign(places)
        except KafkaException as error:
            failures.append(error)  # raised inside a callback, it would surface as a SystemError
        unread = (unread or set()) | {place.partition for place in partitions}

    def lose(_: Consumer, partitions: list[TopicPartition]) -> None:
        if unread:
            unread.difference_update(place.partition for place in partitions)

    topic = config.topics.alerts
    with closing(make_follower(config, group or f"{config.name}-reader-{uuid.uuid4()}", _SETTINGS)) as consumer:
        consumer.subscribe([topic], on_assign=gain, on_revoke=lose, on_lost=lose)
        while follow or unread is None or unread:
            items = fetch(consumer, 1, 0.25)
            if failures:
                raise failure(failures[0].args[0], f"finding where to read topic {topic}")
            for item in items:
                if item.error() and unread:
                    unread.discard(item.partition())
                elif not item.error() and (event := alert_in(item)):
                    yield event
                partition = item.partition() or 0
                reached[partition] = (item.offset() or 0) + (not item.error())
                if group:
                    consumer.commit(offsets=[TopicPartition(topic, partition, reached[partition])], asynchronous=True)
