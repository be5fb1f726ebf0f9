"""Makes Kafka clients from the `kafka` section, and turns their failures into clear errors."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from stream_drift.config import Config
from stream_drift.errors import ClusterError, ConfigError

TIMEOUT = 10.0  # seconds, for any one call to the cluster
TRANSACTION_TIMEOUT = 20_000  # milliseconds

Client = TypeVar("Client")

_FIXED = {
    "group.id": "the consumer group is `name`",
    "transactional.id": "each worker makes its own, starting with `name`",
    "auto.offset.reset": "`start` says where a new group begins",
    "enable.auto.commit": "offsets are committed in transactions",
    "enable.partition.eof": "it is always on",
    "isolation.level": "only committed records are read",
    "allow.auto.create.topics": "topics are only created on purpose",
}
_FETCH_SIZES = {"fetch.max.bytes", "fetch.message.max.bytes", "max.partition.fetch.bytes", "queued.max.messages.kbytes"}
_REFUSALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}
_REMEDIES = {
    KafkaError._AUTHENTICATION: "the `sasl` settings",
    KafkaError._SSL: "`ssl.ca.location` and the other `ssl` settings, and that this listener uses TLS",
    None: "`bootstrap.servers` and `security.protocol`, and that it is up",
}


class RefusedError(ClusterError):
    """The cluster will not allow this, so trying again is no use."""


def failure(error: KafkaError, doing: str) -> ClusterError:
    cause = error.str().rstrip(".")
    if error.code() in _REFUSALS:
        return RefusedError(f"Kafka refused {doing}: {cause}. Grant what `stream-drift check --print-acls` lists.")
    return ClusterError(f"Kafka failed at {doing}: {cause}.")


def _make(kind: Callable[..., Client], config: Config, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Client:
    if "bootstrap.servers" not in config.kafka:
        raise ConfigError("The config names no broker. Add `kafka: {bootstrap.servers: HOST:PORT}`.")
    for setting, reason in _FIXED.items():
        if setting in config.kafka:
            raise ConfigError(f"kafka: `{setting}` would have no effect, since {reason}. Remove it.")
    # librdkafka would log each failed connection; failures that matter surface as errors of calls.
    common = {"client.id": config.name, "log_level": 2, "allow.auto.create.topics": False}
    settings = {**common, "reconnect.backoff.max.ms": 2_000, **defaults, **config.kafka, **fixed}
    try:
        return kind({name: str(value) if isinstance(value, int | float) else value for name, value in settings.items()})
    except KafkaException as error:
        raise ConfigError(f"kafka: {error.args[0].str()}. Correct that librdkafka setting.") from None


def make_consumer(
    config: Config, group: str | None = None, settings: Mapping[str, Any] | None = None, *, patience: int = 0
) -> Consumer:
    """Reads committed records, reports the ends of partitions, and commits nothing by itself.

    With `patience`, brokers hold live records for up to so many milliseconds, to send fewer and larger answers.
    """
    defaults: dict[str, Any] = {
        "group.protocol": "classic",
        "topic.metadata.refresh.interval.ms": 15_000,
        # A short queue that refills at once costs no more CPU than the default, in less than half the memory.
        "queued.min.messages": 20_000,
        "queued.max.messages.kbytes": 16_384,
        "fetch.queue.backoff.ms": 5,
    }
    if patience and not config.kafka.keys() & _FETCH_SIZES:  # below the least size, even a backlog would be held
        defaults |= {"fetch.min.bytes": 2**19, "fetch.wait.max.ms": patience}
    if config.kafka.get("group.protocol", "classic") == "classic":
        defaults |= {"partition.assignment.strategy": "cooperative-sticky", "session.timeout.ms": 15_000}
    fixed = {
        "group.id": group or config.name,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "auto.offset.reset": "error",
    }
    return _make(Consumer, config, defaults, {**fixed, **(settings or {})})


def make_producer(config: Config, transactional_id: str | None = None) -> Producer:
    defaults: dict[str, Any] = {"compression.type": "lz4", "enable.idempotence": True, "partitioner": "murmur2_random"}
    if transactional_id is None:
        return _make(Producer, config, defaults, {})
    defaults |= {
        "transaction.timeout.ms": TRANSACTION_TIMEOUT,
        "retry.backoff.ms": 10,
        "queue.buffering.max.kbytes": 8_192,
        # A commit sends at once anyway. librdkafka's thread spins while records past their linger wait for the socket.
        "linger.ms": 30,
    }
    # Even log level 0 prints a fatal error, which the caller also reports. The queue is never served.
    defaults["log.queue"] = not config.kafka.keys() & {"debug", "log_level"}
    return _make(Producer, config, defaults, {"transactional.id": transactional_id})


def connect(config: Config, patience: float = TIMEOUT) -> AdminClient:
    """An admin client whose broker has answered."""
    heard: list[KafkaError] = []

    def hear(error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            heard[:] = [error]

    admin = _make(AdminClient, config, {}, {"error_cb": hear})
    deadline = time.monotonic() + patience
    while True:
        try:
            admin.list_topics(config.topics.alerts, timeout=1)
        except KafkaException:
            admin.poll(0)
        else:
            return admin
        denied = heard and heard[0].code() == KafkaError._AUTHENTICATION
        if denied or time.monotonic() > deadline:
            code, cause = (heard[0].code(), heard[0].str()) if heard else (None, "no answer")
            # Under TLS 1.3 a refused client certificate shows only after the handshake, as a broken connection.
            remedy = _REMEDIES.get(KafkaError._SSL if "SSL alert" in cause else code, _REMEDIES[None])
            raise ClusterError(f"Cannot reach Kafka at {config.kafka['bootstrap.servers']} ({cause}). Check {remedy}.")
