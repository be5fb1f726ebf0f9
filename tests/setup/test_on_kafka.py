"""`init` and `check` against a real broker."""

import json
import shlex
import subprocess
import sys
from itertools import pairwise

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from stream_drift.config import load_config, parse_config
from stream_drift.errors import ClusterError
from stream_drift.kafka.clients import connect
from stream_drift.setup.cluster_checks import check_cluster
from stream_drift.timeline import DAY, HOUR, SECOND
from tests.support.registry import StandInRegistry, serialized
from tests.support.tools import free_port, wait_for
from tests.support.traffic import START, labels_for, payments, run

PAYMENTS = payments(12_000, step=SECOND)


@pytest.fixture
def topic(broker, unique):
    def topic(values, partitions=1, **options):
        name = broker.create_topic(unique(), partitions)
        broker.produce(name, values, **options)
        return name

    return topic


@pytest.fixture
def init(broker, unique, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(*options):
        """The config's first monitor, once `check` has passed it."""
        result = run(capsys, "init", "-b", broker.bootstrap, "--group", unique(), *options)
        assert result.code == 0, result.text
        checked = run(capsys, "check", "--config", "stream-drift.yaml")
        assert checked.code == 0 and "100% of the newest" in checked.text, checked.text
        return load_config("stream-drift.yaml").monitors[0], checked.text

    return init


@pytest.fixture
def check(broker, unique, tmp_path, capsys):
    def check(predictions, outcomes=None, *options, monitor=None, **settings):
        fields = {"id": "transaction_id", "time": "event_time", "prediction": "fraud_probability"}
        own = {"name": "m", "task": "binary", "predictions": fields | {"features": {"amount": "numeric"}} | predictions}
        if outcomes:
            own["outcomes"] = {"id": "txn", "time": "ts", "label": "is_fraud"} | outcomes
        usual = {"name": unique(), "http": "127.0.0.1:0", "state_dir": str(tmp_path / "s")}
        usual["kafka"] = {"bootstrap.servers": broker.bootstrap}
        (tmp_path / "c.yaml").write_text(json.dumps(usual | settings | {"monitors": [own | (monitor or {})]}))
        return run(capsys, "check", "--config", tmp_path / "c.yaml", *options)

    return check


def test_from_two_topics_to_a_checked_config_with_nothing_changed(broker, topic, init, tmp_path):
    # The labels are for the oldest predictions, which only a search of the topic finds.
    predictions, outcomes = topic(PAYMENTS, 3), topic(labels_for(PAYMENTS[:3_000]), 2)
    admin = broker.admin()

    def cluster():
        groups = {group.group_id for group in admin.list_consumer_groups().result().valid}
        return groups, {name for name in admin.list_topics(timeout=60).topics if name != "__consumer_offsets"}

    before = cluster()
    monitor, report = init("--topic", predictions, "--outcomes-topic", outcomes)
    assert (monitor.predictions.id, monitor.outcomes.id, monitor.window) == ("transaction_id", "txn", HOUR)
    assert "100% of 2,000 ids from the newest outcomes are among the predictions" in report
    rows = int(report.partition("A window of 1h holds about ")[2].split()[0].replace(",", ""))
    assert rows == pytest.approx(3_600, rel=0.03)
    assert "MB of disk" in report and "Ready to run: 0 failure(s), 0 warning(s)" in report
    assert cluster() == before and [path.name for path in tmp_path.iterdir()] == ["stream-drift.yaml"]


def test_the_key_and_the_kafka_timestamp_serve_where_the_value_has_no_id_or_time(topic, init):
    values = [{"x": row["amount"], "score": 0.5, "signup_date": row["signup_date"]} for row in PAYMENTS[:300]]
    keys, times = (f"k{number}" for number in range(300)), iter(range(START, START + 300 * SECOND, SECOND))
    predictions = topic(values, key=lambda _: next(keys), timestamp=lambda _: next(times))
    outcomes = topic([{"prediction_id": f"k{number}", "label": number % 2} for number in range(300)])
    monitor, _ = init("--topic", predictions, "--outcomes-topic", outcomes)
    assert (monitor.predictions.id, monitor.predictions.time, monitor.outcomes.id) == ("$key", None, "prediction_id")


def avro_serializer(registry):
    types = {"transaction_id": "string", "amount": "double", "country": "string", "fraud_probability": "float"}
    types["event_time"] = {"type": "long", "logicalType": "timestamp-millis"}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    serializer = AvroSerializer(registry.client(), json.dumps({"type": "record", "name": "P", "fields": fields}))
    return lambda row: serialized(serializer, row).value()


def protobuf_serializer(registry):
    types = {"transaction_id": "STRING", "amount": "DOUBLE", "country": "STRING", "fraud_probability": "FLOAT"}
    types["event_time"] = "INT64"
    file = FileDescriptorProto(name="p.proto", syntax="proto3")
    message = file.message_type.add(name="P")
    for number, (name, kind) in enumerate(types.items(), 1):
        message.field.add(name=name, number=number, type=FieldDescriptorProto.Type.Value(f"TYPE_{kind}"))
    pool = DescriptorPool()
    pool.Add(file)
    kind = GetMessageClass(pool.FindMessageTypeByName("P"))
    serializer = ProtobufSerializer(kind, registry.client())
    return lambda row: serialized(serializer, kind(**{name: row[name] for name in types})).value()


@pytest.mark.parametrize(("format", "serializer"), [("avro", avro_serializer), ("protobuf", protobuf_serializer)])
def test_registry_formats_with_debezium_chargebacks(format, serializer, broker, topic, init, capsys, monkeypatch):
    chargebacks = [
        {"op": "c", "after": {"id": number, "txn_id": row["transaction_id"]}, "ts_ms": row["event_time"] + 40 * DAY}
        for number, row in enumerate(PAYMENTS[:500:5])
    ]
    monkeypatch.setenv("SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO", "app:secret")
    with StandInRegistry("app:secret") as registry:
        topics = (
            "--topic",
            topic(list(map(serializer(registry), PAYMENTS[:500]))),
            "--outcomes-topic",
            topic(chargebacks),
        )
        assert "--schema-registry" in run(capsys, "init", "-b", broker.bootstrap, *topics).text
        monitor, _ = init(*topics, "--schema-registry", registry.url.replace("//", "//app:secret@"))
        registry.fail_with = 503
        outage = run(capsys, "check", "--config", "stream-drift.yaml")
    assert outage.code == 1 and "registry answered with HTTP 503" in outage.text
    predictions, outcomes = monitor.predictions, monitor.outcomes
    assert (predictions.format, predictions.time, list(monitor.features)) == (
        format,
        "event_time",
        ["amount", "country"],
    )
    assert (outcomes.envelope, outcomes.id, outcomes.time) == ("debezium", "txn_id", "$envelope.ts_ms")
    assert (outcomes.if_absent, outcomes.horizon) == (0, 60 * DAY)


def test_kserve_requests_and_responses_on_one_topic(topic, init):
    events = [
        {"specversion": "1.0", "id": f"r{number}", "source": "/", "type": f"org.kubeflow.serving.inference.{kind}"}
        | {"data": body}
        for number, row in enumerate(PAYMENTS[:200])
        for kind, body in (
            ("request", {"instances": [[row["amount"], 1], [2, row["latency_ms"]]]}),
            ("response", {"predictions": [row["fraud_probability"], 0.5]}),
        )
    ]
    monitor, report = init("--topic", topic(events))
    assert (monitor.predictions.id, monitor.predictions.prediction) == (["$envelope.id", "$index"], "predictions")
    assert list(monitor.features) == ["instances.0", "instances.1"]
    assert "100% of 400 ids from the newest predictions are among the features" in report


def test_aborted_records_and_transaction_markers_are_not_counted(broker, unique, check):
    name = broker.create_topic(unique())
    producer = Producer(broker.settings | {"transactional.id": name})
    producer.init_transactions(60)
    for values, finish in ((PAYMENTS[:300], producer.commit_transaction), (["junk"], producer.abort_transaction)):
        producer.begin_transaction()
        for value in values:
            producer.produce(name, json.dumps(value))
        producer.flush()
        finish(60)
    assert "100% of the newest 300 records" in check({"topic": name}).text


def test_each_fault_in_the_data_is_named_with_its_remedy(topic, unique, check):
    sample = PAYMENTS[:400]
    good, labels = {"topic": topic(sample)}, {"topic": topic(labels_for(sample))}
    shuffled = [row | {"event_time": row["event_time"] - HOUR * (number % 5 == 0)} for number, row in enumerate(sample)]
    cases = [
        (check({"topic": unique()}), 1, "does not exist. Create it"),
        (check({"topic": topic([])}), 0, "is empty"),
        (check({"topic": topic([b"junk"] * 100 + sample)}), 0, "80.0% of the newest 500 records"),
        (check(good | {"time": "when"}), 1, "`when` is missing or is not a time"),
        (check(good | {"prediction": "scor"}), 1, "No sampled record has `prediction`"),
        (check(good | {"where": {"country": "XX"}}), 0, "correct `where`"),
        (check(good | {"features": {"country": "numeric"}}), 0, "`country` are not numbers"),
        (check(good | {"prediction": "amount"}, None, "--strict"), 1, "outside 0 to 1"),
        (check({"topic": topic(shuffled)}), 0, "further out of order than `grace`"),
        (check(good, monitor={"window": "10s"}), 0, "holds about 10 rows"),
        (check(good | {"id": "customer_id"}, labels), 1, "0% of 400 ids"),
        (check(good, labels | {"horizon": "2h"}), 0, "A `horizon` of 24 hours"),
        (check(good, labels | {"max_pending": 1_000}), 0, "a uniform sample of 0.2%"),
        (check(good, labels | {"label": "txn"}), 1, "the label is missing or is not 0 or 1"),
        (check(good, monitor={"reference": {"file": "gone.csv"}}), 1, "No such file"),
        (check(good, routes=[{"type": "slack", "url": "${NOT_EXPORTED}"}]), 0, "`route` would not start here"),
        (check(good | {"prediction": "country"}, labels, monitor={"task": "multiclass"}), 1, "predicted classes"),
        (check(good, state_dir=__file__), 1, "cannot be written"),
    ]
    for result, code, message in cases:
        assert result.code == code and message in result.text, result.text


def test_labels_that_outlast_the_retention_of_their_predictions_are_no_failure(broker, topic, check):
    predictions = topic(PAYMENTS[:400])
    admin = broker.admin()
    for deletion in admin.delete_records([TopicPartition(predictions, 0, 200)]).values():
        deletion.result()
    result = check({"topic": predictions}, {"topic": topic(labels_for(PAYMENTS[:200]))})
    assert result.code == 0 and "retention has removed their predictions" in result.text


def test_a_single_broker_with_kafkas_default_replicas_fails(start_broker, check):
    lone = start_broker(properties={"transaction.state.log.replication.factor": 3})
    result = check({"topic": lone.create_topic("any")}, kafka={"bootstrap.servers": lone.bootstrap})
    assert result.code == 1 and "transaction.state.log.replication.factor=3" in result.text


def test_an_internal_topic_that_would_lose_state_fails(broker, topic, unique, check):
    name = unique()
    broker.create_topic(f"{name}-state", 16)
    result = check({"topic": topic(PAYMENTS[:10])}, name=name)
    assert result.code == 1 and "cleanup.policy=delete" in result.text


def test_an_unreachable_broker_fails(check):
    result = check({"topic": "any"}, kafka={"bootstrap.servers": f"127.0.0.1:{free_port()}"})
    assert result.code == 1 and "FAIL  Cannot reach Kafka" in result.text


def test_a_broker_that_goes_away_during_the_check_is_a_failure(start_broker):
    lone = start_broker()
    monitors = [{"name": "m", "predictions": {"topic": "any", "prediction": "p"}}]
    config = parse_config({"kafka": {"bootstrap.servers": lone.bootstrap}, "monitors": monitors})
    admin = connect(config)
    lone.kill()
    with pytest.raises(ClusterError, match="listing the brokers"):
        list(check_cluster(config, admin))


def printed_calls(config, option, folder):
    """The arguments that Kafka's tools get when a shell runs what `check` prints."""
    for tool in ("kafka-acls.sh", "kafka-topics.sh"):
        (folder / tool).write_text(f"#!{sys.executable}\nimport shlex, sys\nprint(shlex.join(sys.argv[1:]))\n")
        (folder / tool).chmod(0o755)
    command = [
        sys.executable,
        "-m",
        "stream_drift",
        "check",
        "-c",
        config,
        option,
        "--principal",
        "app",
        "--replicas=1",
    ]
    script = subprocess.run(command, capture_output=True, check=True).stdout
    shell = subprocess.run(["/bin/sh"], input=script, env={"PATH": folder, "BOOTSTRAP": "b"}, capture_output=True)
    return [shlex.split(line) for line in shell.stdout.decode().splitlines()]


def values_of(option, words):
    return [value for word, value in pairwise(words) if word == option]


def test_permissions_are_judged_as_the_broker_judges_them(start_broker, check, tmp_path):
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="secret";'
    secure = start_broker(
        listeners={"SECURE": "SASL_PLAINTEXT"},
        properties={
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.secure.plain.sasl.jaas.config": login,
        },
    )
    secure.produce(secure.create_topic("payments"), PAYMENTS[:200])
    kafka = {"bootstrap.servers": secure.address("SECURE"), "security.protocol": "SASL_PLAINTEXT"}
    kafka |= {"sasl.mechanism": "PLAIN", "sasl.username": "app", "sasl.password": "secret"}

    wrong = check({"topic": "payments"}, name="sd", kafka=kafka | {"sasl.password": "mistaken"})
    assert wrong.code == 1 and "`sasl` settings" in wrong.text and "mistaken" not in wrong.text
    refused = check({"topic": "payments"}, name="sd", kafka=kafka)
    assert refused.code == 1 and "may not Read topic payments" in refused.text and "join group sd." in refused.text
    assert "join group sd-judge." in refused.text

    admin = secure.admin()
    for words in printed_calls(tmp_path / "c.yaml", "--print-acls", tmp_path):
        kind = next(kind for kind in ("topic", "group", "transactional-id") if f"--{kind}" in words)
        resource = ResourceType[kind.upper().replace("-", "_")], values_of(f"--{kind}", words)[0]
        pattern = ResourcePatternType.PREFIXED if "prefixed" in words else ResourcePatternType.LITERAL
        for name in values_of("--operation", words):
            operation = AclOperation[name.upper().replace("CONFIGS", "_CONFIGS")]
            principal = values_of("--allow-principal", words)[0]
            binding = AclBinding(*resource, pattern, principal, "*", operation, AclPermissionType.ALLOW)
            admin.create_acls([binding])[binding].result()
    wait_for(lambda: "may not" not in check({"topic": "payments"}, name="sd", kafka=kafka).text, "the ACLs")
    lacking = check({"topic": "payments"}, name="sd", kafka=kafka)
    assert lacking.code == 1 and "could not create" in lacking.text and "--print-topics" in lacking.text

    for words in printed_calls(tmp_path / "c.yaml", "--print-topics", tmp_path):
        settings = dict(pair.split("=") for pair in values_of("--config", words))
        secure.create_topic(values_of("--topic", words)[0], int(values_of("--partitions", words)[0]), settings)
    ready = check({"topic": "payments"}, name="sd", kafka=kafka)
    assert ready.code == 0 and "are safe" in ready.text and "0 warning(s)" in ready.text, ready.text
    assert "transactional ids that start with sd-, were not tried" in ready.text
