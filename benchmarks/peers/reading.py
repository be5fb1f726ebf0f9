"""Loops that only read the topics. Like every peer, it takes a contestant's name and a job, and prints its counts."""

import json
import sys
from functools import partial

import orjson
from confluent_kafka import Consumer, TopicPartition

BATCH = 1_000
# As a worker's: a short queue that refills at once, and large answers from the brokers.
FETCHING = {"queued.min.messages": 20_000, "queued.max.messages.kbytes": 16_384, "fetch.queue.backoff.ms": 5}
FETCHING |= {"fetch.min.bytes": 2**19, "fetch.wait.max.ms": 250}


def consumer_of(job, *roles, fetching=FETCHING):
    settings = {"bootstrap.servers": job["bootstrap"], "group.id": "benchmark", "enable.auto.commit": False}
    consumer = Consumer(settings | fetching | {"enable.auto.offset.store": False})
    for topic in (job["topics"][role] for role in roles):
        partitions = consumer.list_topics(topic, timeout=60).topics[topic].partitions
        consumer.incremental_assign([TopicPartition(topic, partition, 0) for partition in partitions])
    return consumer


def batches(job, role):
    consumer, left = consumer_of(job, role), job["counts"][role]
    while left:
        batch = consumer.consume(min(BATCH, left), 1)
        left -= len(batch)
        yield batch
    consumer.close()


def consume(job):
    return sum(len(batch) for role in job["topics"] for batch in batches(job, role))


def poll(job, fetching=FETCHING):
    consumer, parsed = consumer_of(job, *job["topics"], fetching=fetching), 0
    total = sum(job["counts"][role] for role in job["topics"])
    while parsed < total:
        if (message := consumer.poll(1)) is not None:
            orjson.loads(message.value())
            parsed += 1
    consumer.close()
    return parsed


if __name__ == "__main__":
    loop = {"consume": consume, "poll": poll, "untuned": partial(poll, fetching={})}[sys.argv[1]]
    print(json.dumps({"messages": loop(json.loads(sys.argv[2]))}))
