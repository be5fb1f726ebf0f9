"""Writes the simulated traffic to a real cluster: the story up to today, and then on as time passes."""

import threading

from stream_drift.config import Config
from stream_drift.demo.traffic import DAYS, Traffic
from stream_drift.kafka.clients import connect, make_producer
from stream_drift.kafka.reading import offsets_at
from stream_drift.kafka.topics import Topic, create_missing, partition_count
from stream_drift.timeline import DAY, now


def produce(config: Config, stop: threading.Event) -> None:
    monitor, admin = config.monitor(None), connect(config)
    topics = [source.topic for source in monitor.sources.values()]
    create_missing(admin, [Topic(topic, 4, {}) for topic in topics])
    places = [(topic, partition) for topic in topics for partition in range(partition_count(admin, topic))]
    traffic = Traffic(make_producer(config), monitor, now() // DAY * DAY - DAYS * DAY)
    if any(offsets_at(admin, places, "last").values()):
        traffic.take_until(now())  # the story has been told before
    while not stop.is_set():
        traffic.send_until(now())
        stop.wait(1)
