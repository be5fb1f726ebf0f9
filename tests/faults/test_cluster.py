"""Trouble on the cluster's side: restarts, retention, lost offsets, new partitions and outages."""

import json
import signal
import time
from functools import partial
from pathlib import Path

from confluent_kafka import OFFSET_END, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions
from confluent_kafka.schema_registry.avro import AvroSerializer

from stream_drift.kafka.topics import judge_group, partition_of, state_topic
from stream_drift.timeline import DAY
from tests.support.registry import StandInRegistry, serialized
from tests.support.streams import MONDAY, monitor, traffic
from tests.support.trials import FIXED, ROWS, briefly_under

CLIENTS = 7  # an admin client, and for each stage a producer and two consumers
UNLABELLED = [monitor(outcomes=False, **FIXED)]


def predictions(days):
    return traffic(days, ROWS)[0], None


def states(windows):
    return [(window["rows"], window["state"] == "partial") for window in windows]


def read_and_stop(trial, days):
    worker = trial.start()
    trial.feed(days)
    trial.catch_up()
    assert worker.stop() == 0


@briefly_under("classic")
def test_workers_wait_out_a_broker_that_dies_during_a_commit(begin, start_broker):
    # A lone node that times out a transaction while it is still starting can leave that transaction open for good.
    broker = start_broker(properties={"transaction.abort.timed.out.transaction.cleanup.interval.ms": 20_000})
    trial = begin(traffic(8, ROWS, shifted=[3, 4]), broker=broker)
    trial.start_sharing(2)
    trial.feed(3)
    staying = trial.spring("judge-offered", "SIGSTOP")
    (leaving,) = set(trial.workers) - {staying}
    broker.kill()
    staying.process.send_signal(signal.SIGCONT)
    leaving.wait_for(lambda: leaving.get("/readyz")[0] == 503, "the worker not to be ready")
    assert leaving.stop(timeout=15) == 0
    staying.wait_for(lambda: "WARNING" in staying.output, "a warning")
    assert [staying.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    broker.start()
    trial.feed(4)
    trial.assert_undisturbed()
    staying.wait_until_ready()
    threads = [path.read_text() for path in Path(f"/proc/{staying.pid}/task").glob("*/comm")]
    assert threads.count("rdk:main\n") == CLIENTS, "a producer that was given up on lives on"


def test_added_partitions_are_read_from_their_start(begin):
    trial = begin(traffic(8, ROWS), start="latest")
    worker = trial.start().wait_until_ready()
    trial.feed(3)
    trial.catch_up()
    topic = trial.topic("predictions")
    trial.admin.create_partitions([NewPartitions(topic, 4)])[topic].result(60)
    trial.until(lambda: len(trial.broker.end_offsets(topic)) == 4, "the new partition")
    trial.feed(5)
    trial.assert_undisturbed()
    assert worker.metric("stream_drift_records_total", source="predictions", result="accepted") == 8 * ROWS


@briefly_under("classic")
def test_unread_records_that_retention_removed_are_reported_as_a_gap(begin):
    trial = begin(predictions(10), UNLABELLED, {"predictions": 1})
    read_and_stop(trial, 3)
    trial.feed(7)
    trial.trim("predictions", 0, 5 * ROWS + 100)
    worker = trial.start()
    windows = states(trial.windows())
    assert windows[3:] == [(0, True), (0, True), (ROWS - 100, True), *[(ROWS, False)] * 3]
    (gap,) = (event["data"] for event in trial.events("rejected"))
    assert (gap["offset"], gap["reason"].startswith("gap: records were deleted")) == (3 * ROWS, True)
    assert worker.metric("stream_drift_gaps_total") == 1
    assert trial.events("alerts") == []


@briefly_under("kip848")
def test_a_first_start_trusts_no_window_that_retention_has_thinned(begin):
    trial = begin(predictions(6), UNLABELLED, {"predictions": 2})
    trial.feed(6, partition=lambda row: int(row["id"][-1]) % 2)
    trial.trim("predictions", 1, ROWS + 10)
    trial.start()
    assert states(trial.windows()) == [*[(ROWS // 2, True)] * 2, (ROWS - 10, True), *[(ROWS, False)] * 2]


@briefly_under("classic")
def test_nothing_depends_on_offsets_that_can_expire(begin):
    trial = begin(traffic(8, ROWS, shifted=[3, 4]))
    read_and_stop(trial, 5)
    for future in trial.admin.delete_consumer_groups([trial.name, judge_group(trial.config)]).values():
        future.result(60)
    trial.feed(3)
    trial.configure([monitor(**FIXED)], start="latest")
    trial.start()
    trial.assert_undisturbed()
    assert trial.events("rejected") == []


@briefly_under("kip848")
def test_an_operator_can_skip_records_by_moving_the_offset(begin):
    trial = begin(predictions(7), UNLABELLED, {"predictions": 1})
    read_and_stop(trial, 3)
    trial.feed(4)
    moved = ConsumerGroupTopicPartitions(trial.name, [TopicPartition(trial.topic("predictions"), 0, 4 * ROWS + 100)])
    trial.admin.alter_consumer_group_offsets([moved])[trial.name].result(60)
    trial.start()
    assert states(trial.windows())[3:] == [(0, True), (ROWS - 100, True), (ROWS, False)]
    assert "offset was moved" in trial.events("rejected")[0]["data"]["reason"]


@briefly_under("classic")
def test_the_loss_of_the_state_topic_is_reported(begin):
    trial = begin(predictions(3), UNLABELLED)
    read_and_stop(trial, 3)
    topic = state_topic(trial.config)
    trial.admin.delete_topics([topic])[topic].result(60)
    trial.until(lambda: topic not in trial.admin.list_topics(timeout=60).topics, "the topic to go")
    worker = trial.start().wait_until_ready()
    assert "has lost its state" in worker.output
    assert worker.metric("stream_drift_gaps_total", topic=topic) == 1


@briefly_under("kip848")
def test_blocks_that_were_deleted_before_they_were_judged_stop_the_worker(begin):
    trial = begin(predictions(3), UNLABELLED)
    read_and_stop(trial, 3)
    trial.produce("blocks", [b"unjudged"], partition=partition_of("model"))
    trial.trim("blocks", partition_of("model"), OFFSET_END)
    worker = trial.start()
    assert worker.process.wait(120) == 1
    assert worker.output.splitlines()[-1].startswith(f"stream-drift: Unread records of {trial.topic('blocks')}")


@briefly_under("classic")
def test_records_in_a_producer_s_open_transaction_are_not_taken_for_idleness(begin):
    records = predictions(2)
    trial = begin(records, UNLABELLED, {"predictions": 1}, idle="1s")
    producer = Producer(trial.broker.settings | {"transactional.id": trial.topic("producer")})
    producer.init_transactions(60)
    for rows in (records[0][: ROWS + 300], records[0][ROWS + 300 :]):
        producer.begin_transaction()
        for row in rows:
            producer.produce(trial.topic("predictions"), json.dumps(row))
        producer.flush(60)
        if rows[0]["ts"] > MONDAY + DAY:
            trial.start()
            trial.wait_for_events(1, "scores")
            time.sleep(4)  # several times `idle`
        producer.commit_transaction(60)
    assert states(event["data"] for event in trial.wait_for_events(2, "scores")) == [(ROWS, False)] * 2


@briefly_under("kip848")
def test_a_transaction_that_hangs_on_an_internal_topic_is_named(begin):
    trial = begin(predictions(4), UNLABELLED)
    worker = trial.start().wait_until_ready()
    hanging = Producer(trial.broker.settings | {"transactional.id": trial.name, "transaction.timeout.ms": 600_000})
    hanging.init_transactions(60)
    hanging.begin_transaction()
    hanging.produce(trial.topic("blocks"), b"never committed", partition=partition_of("model"))
    hanging.flush(60)
    trial.feed(4)
    worker.wait_for(lambda: f"stayed open at {trial.topic('blocks')}" in worker.get("/readyz")[1], "the problem")
    hanging.abort_transaction(60)
    trial.assert_undisturbed()
    worker.wait_until_ready()


@briefly_under("kip848")
def test_a_worker_whose_commits_keep_failing_says_so_and_is_not_ready(begin):
    trial = begin(traffic(5, ROWS))
    worker = trial.start().wait_until_ready()
    trial.set_topic("scores", "max.message.bytes", 100)
    trial.feed(5)
    worker.wait_for(lambda: "commits in a row have failed" in worker.get("/readyz")[1], "the worker not to be ready")
    assert any("WARNING" in line and "too large" in line for line in worker.output.splitlines())
    trial.set_topic("scores", "max.message.bytes", 1_000_000)
    trial.assert_undisturbed()
    worker.wait_until_ready()


@briefly_under("classic")
def test_a_schema_registry_outage_pauses_reading_and_rejects_nothing(begin):
    rows = predictions(6)[0]
    kinds = {"id": "string", "ts": "long", "score": "double", "amount": "double", "age": "long", "shop": "string"}
    with StandInRegistry() as registry:
        avro = [monitor(predictions={"format": "avro"}, outcomes=False, **FIXED)]
        trial = begin((rows, None), avro, {"predictions": 2}, schema_registry=registry.url)

        def framed(part, **changes):
            fields = [{"name": name, "type": kind} for name, kind in (kinds | changes).items()]
            write = AvroSerializer(registry.client(), json.dumps({"type": "record", "name": "Row", "fields": fields}))
            return [serialized(write, row).value() for row in part]

        old, new = framed(rows[: 3 * ROWS]), framed(rows[3 * ROWS :], age="int")
        worker = trial.start().wait_until_ready()
        trial.produce("predictions", old[:-10], key=bytes)
        trial.wait_for_events(2, "scores")
        registry.fail_with = 503
        worker.process.send_signal(signal.SIGSTOP)  # so that both partitions' records are in one batch
        trial.produce("predictions", new[:10], partition=0)
        trial.produce("predictions", old[-10:], partition=1)
        worker.process.send_signal(signal.SIGCONT)
        worker.wait_for(lambda: "schema registry" in worker.get("/readyz")[1], "the worker not to be ready")
        accepted = partial(worker.metric, "stream_drift_records_total", result="accepted")
        worker.wait_for(lambda: accepted() == len(old), "the partition that needs no new schema")
        trial.produce("predictions", new[10:], key=bytes)
        asked = len(registry.requests)
        worker.wait_for(lambda: len(registry.requests) > asked + 2, "further tries")
        assert (worker.get("/readyz")[0], "HTTP 503" in worker.output) == (503, True)
        registry.fail_with, trial.day = None, 6
        assert states(trial.windows()) == [(ROWS, False)] * 5
        assert trial.events("rejected") == []
        worker.wait_until_ready()


@briefly_under("classic")
def test_an_aborted_commit_reads_every_partition_again(begin):
    trial = begin(traffic(5, ROWS))
    worker = trial.start().wait_until_ready()
    trial.set_topic("rejected", "max.message.bytes", 100)
    trial.feed(2)
    trial.produce("outcomes", [b"unreadable"])
    trial.feed(3)
    worker.wait_for(lambda: worker.metric("stream_drift_transactions_total", result="aborted") > 1, "aborts")
    trial.set_topic("rejected", "max.message.bytes", 1_000_000)
    assert states(trial.windows()) == [(ROWS, False)] * 4
    assert len(trial.events("rejected")) == 1
    outcomes = sum(row["ts"] < MONDAY + 5 * DAY for row in trial.records["outcomes"])
    counted = partial(worker.metric, "stream_drift_records_total", result="accepted")
    worker.wait_for(lambda: counted() == 5 * ROWS + outcomes, "each record to be counted once")
