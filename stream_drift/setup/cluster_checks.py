"""Asks the cluster what `run` would meet, with requests that change nothing."""

import time
from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from stream_drift.config import Config
from stream_drift.errors import ClusterError
from stream_drift.kafka.clients import TIMEOUT, failure, make_consumer, make_producer
from stream_drift.kafka.grants import granted_names, lacking
from stream_drift.kafka.topics import Topic, judge_group, least_acls, topic_problems, wanted_topics
from stream_drift.setup.verdicts import Verdict

_GRANT = "Grant what `stream-drift check --print-acls` lists."
_REPLICA_SETTINGS = ("transaction.state.log.replication.factor", "offsets.topic.replication.factor")


def check_cluster(config: Config, admin: AdminClient) -> Iterator[Verdict]:
    try:
        brokers = list(admin.list_topics(config.topics.alerts, timeout=TIMEOUT).brokers)
    except KafkaException as error:
        raise failure(error.args[0], "listing the brokers") from None
    yield Verdict("ok", f"Kafka answers at {config.kafka['bootstrap.servers']}, with {len(brokers)} broker(s).")
    make_producer(config, f"{config.name}-check")  # tests the settings; no transaction begins
    broker_settings = _broker_settings(admin, brokers[0])
    yield from _replicas(broker_settings, len(brokers))

    acls = least_acls(config)
    granted, missing = _topic_grants(admin, [acl.name for acl in acls if acl.resource == "topic"])
    own = wanted_topics(config)
    yield from _creation(admin, [topic for topic in own if topic.name in missing], min(3, len(brokers)))
    refusals = [
        Verdict("fail", f"This client may not {' or '.join(denied)} topic {acl.name}.", _GRANT)
        for acl in acls
        if acl.resource == "topic" and (denied := lacking(acl.operations, granted.get(acl.name)))
    ]
    refusals += [
        Verdict("fail", f"This client may not join group {group}.", _GRANT)
        for group in (config.name, judge_group(config))
        if _is_refused(config, group)
    ]
    yield from refusals or [Verdict("ok", "This client may see its groups, and use those of its topics that exist.")]
    if broker_settings.get("authorizer.class.name", "unknown"):
        untested = f"Read on its groups, and Write on transactional ids that start with {config.name}-, were not tried."
        yield Verdict("note", untested, "`run` says at once if either is refused.")
    yield from _settings(admin, [topic for topic in own if topic.name in granted and granted[topic.name] != set()])


def _topic_grants(admin: AdminClient, topics: list[str]) -> tuple[dict[str, set[str] | None], set[str]]:
    """What this client may do with each topic that exists or is hidden from it, and which topics are missing."""
    granted: dict[str, set[str] | None] = {}
    missing = set()
    asked = TopicCollection(sorted(set(topics)))
    for name, future in admin.describe_topics(
        asked, include_authorized_operations=True, request_timeout=TIMEOUT
    ).items():
        try:
            granted[name] = granted_names(future.result().authorized_operations)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                granted[name] = set()
            elif error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                missing.add(name)
            else:
                raise failure(error.args[0], f"describing topic {name}") from None
    return granted, missing


def _creation(admin: AdminClient, topics: list[Topic], replicas: int) -> Iterator[Verdict]:
    if not topics:
        return
    requests = [NewTopic(topic.name, topic.partitions, replicas, config=topic.settings) for topic in topics]
    trials = admin.create_topics(requests, validate_only=True, request_timeout=TIMEOUT)
    if refused := {name: error.args[0].str() for name, trial in trials.items() if (error := trial.exception())}:
        yield Verdict(
            "fail",
            f"`run` could not create {', '.join(refused)}: {next(iter(refused.values())).rstrip('.')}.",
            "Have them made as `stream-drift check --print-topics` shows.",
        )
    else:
        yield Verdict("ok", f"`run` will create {', '.join(trials)}.")


def _settings(admin: AdminClient, topics: list[Topic]) -> Iterator[Verdict]:
    problems: list[str] = []
    for topic in topics:
        try:
            problems += topic_problems(admin, topic)
        except ClusterError as error:
            problems.append(str(error))
    yield from (Verdict("fail", problem) for problem in problems)
    if topics and not problems:
        yield Verdict("ok", f"The settings of {', '.join(topic.name for topic in topics)} are safe.")


def _is_refused(config: Config, group: str) -> bool:
    """A consumer asks, since librdkafka can abort the process if an admin's request about a group loses its broker."""
    deadline = time.monotonic() + TIMEOUT
    with closing(make_consumer(config, group)) as consumer:
        while time.monotonic() < deadline:
            try:
                consumer.committed([TopicPartition(config.topics.alerts, 0)], timeout=0.5)
                return False
            except KafkaException as error:
                # A refusal to name the group's coordinator comes as a message, while the call only times out.
                errors = [error.args[0], *(message.error() for message in consumer.consume(10, 0))]
                if any(each and each.code() == KafkaError.GROUP_AUTHORIZATION_FAILED for each in errors):
                    return True
    return False


def _broker_settings(admin: AdminClient, broker: int) -> dict[str, str | None]:
    """Empty if they are refused, as they are to most clients."""
    (future,) = admin.describe_configs([ConfigResource("broker", str(broker))], request_timeout=TIMEOUT).values()
    return {} if future.exception() else {name: entry.value for name, entry in future.result().items()}


def _replicas(settings: dict[str, str | None], brokers: int) -> Iterator[Verdict]:
    """A small cluster with Kafka's default of three replicas takes records, but never serves a group or a commit."""
    for name in _REPLICA_SETTINGS:
        if int(settings.get(name) or 0) > brokers:
            yield Verdict(
                "fail",
                f"The brokers have {name}={settings[name]}, but the cluster has only {brokers}.",
                f"Start the others, or lower it, and transaction.state.log.min.isr, to {brokers} on the brokers.",
            )
