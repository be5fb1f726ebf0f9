"""docs/examples.md, by its own commands and configs, from `init` to an alert that fires and resolves."""

import json
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml
from confluent_kafka import Producer
from confluent_kafka.schema_registry.avro import AvroSerializer

from stream_drift.timeline import DAY, now
from tests.support import stories
from tests.support.broker import running_broker
from tests.support.docs import code_blocks, section
from tests.support.receivers import Alertmanager
from tests.support.registry import StandInRegistry, serialized
from tests.support.tools import Child

WRONG_DAYS, DAYS = range(63, 73), 110


@pytest.fixture(scope="module")
def cluster():
    """A broker of its own, since the page fixes the topics' names."""
    with running_broker() as node:
        yield node


def is_within(part, whole):
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(name in whole and is_within(value, whole[name]) for name, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(is_within, part, whole))
    return part == whole


def send(cluster, registry, records):
    producer, avro = Producer(cluster.settings), AvroSerializer(registry.client(), json.dumps(stories.PAYMENT_SCHEMA))
    for topic, _, key, record in records:
        value = serialized(avro, record, topic).value() if topic == "scored-payments" else record and json.dumps(record)
        producer.produce(topic, value, key)
    assert producer.flush(120) == 0


@pytest.mark.parametrize(
    ("name", "team", "culprit"),
    [("fraud", "risk", "channel=app"), ("ranking", "search", "device=phone"), ("revenue", "growth", None)],
)
def test_example(name, team, culprit, cluster, tmp_path):
    with ExitStack() as stack:
        registry, alertmanager = stack.enter_context(StandInRegistry()), stack.enter_context(Alertmanager(tmp_path))
        text = section("examples.md", name.title()).replace("\\\n", "").replace("localhost:9092", cluster.bootstrap)
        text = text.replace("http://localhost:8081", registry.url).replace("http://localhost:9093", alertmanager.url)
        lines = "".join(code_blocks(text, "sh")).splitlines()
        init, check, run, route = ([sys.executable, "-m", "stream_drift", *shlex.split(line)[1:]] for line in lines)
        (documented,) = code_blocks(text, "yaml")
        config, config_file = yaml.safe_load(documented), tmp_path / f"{name}.yaml"

        def succeed(command):
            result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr

        def send_days(first, end):
            send(cluster, registry, (each for each in records if first <= (each[1] - start) // DAY < end))

        start = (now() // DAY - DAYS) * DAY
        records = stories.told(getattr(stories, name), start, DAYS, WRONG_DAYS)
        cluster.create_topic(config["monitors"][0]["predictions"]["topic"], 3)
        cluster.create_topic(config["monitors"][0]["outcomes"]["topic"], 2)
        send_days(0, WRONG_DAYS.start)

        succeed(init)
        unedited = "\n".join(line for line in documented.splitlines() if not line.endswith("# edit"))
        assert is_within(yaml.safe_load(unedited), yaml.safe_load(config_file.read_text())), config_file.read_text()
        config["routes"][0]["settle"] = "3s"
        config_file.write_text(yaml.safe_dump(config | {"flush": "500ms", "http": "127.0.0.1:0"}, sort_keys=False))
        succeed(check)

        send_days(WRONG_DAYS.start, WRONG_DAYS.stop)
        worker = stack.enter_context(Child(run, tmp_path / "run.log", cwd=tmp_path))
        router = stack.enter_context(Child(route, tmp_path / "route.log", cwd=tmp_path))
        labels = {"alertname": "ConceptDrift", "monitor": name, "team": team}
        alert, *_ = worker.wait_for(lambda: alertmanager.notified("firing", **labels), "the alert to fire", 120)
        assert culprit is None or culprit in alert["annotations"]["description"]

        send_days(WRONG_DAYS.stop, DAYS)
        worker.wait_for(lambda: alertmanager.notified("resolved", **labels) and not alertmanager.active(**labels))
        assert worker.stop() == router.stop() == 0

    events = cluster.read_json(config["topics"]["alerts"])
    (firing,) = (event for event in events if event["type"].endswith("firing") and event["data"]["kind"] != "pipeline")
    assert stories.text(start + WRONG_DAYS.start * DAY) < firing["time"]
