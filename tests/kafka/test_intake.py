"""Which fetched records wait for more, and which are decoded at once."""

from confluent_kafka import Message

from stream_drift.kafka.intake import Intake


def run(topic, partition, offsets, value=b"{}"):
    return [Message(topic=topic, partition=partition, offset=offset, value=value) for offset in offsets]


def offsets(gathered):
    return {partition: [message.offset() for message in own] for partition, own in gathered.records.items()}


def test_a_topic_is_due_once_its_partitions_have_enough_between_them():
    intake = Intake(lambda place: True)
    assert intake.add(run("a", 0, range(90)) + run("b", 0, [5]) + run("a", 1, range(90))) == []
    intake.note_end(("a", 1), 92)
    assert intake.add(run("a", 0, range(90, 120))) == ["a"]
    gathered = intake.take("a")
    assert (offsets(gathered), gathered.ends) == ({0: list(range(120)), 1: list(range(90))}, {1: 92})
    assert intake.topics == ["b"]


def test_large_records_do_not_wait():
    intake, large = Intake(lambda place: True), bytes(5 * 2**20)
    for _ in range(2):
        assert intake.add(run("a", 0, [0, 1], large) + run("b", 0, [0], large)) == []
        assert intake.add(run("b", 0, [1], large)) == ["a", "b"]
        assert [offsets(intake.take(topic)) for topic in "ab"] == [{0: [0, 1]}] * 2


def test_what_came_before_a_partition_was_wanted_is_never_given():
    wanted = set()
    intake = Intake(wanted.__contains__)
    intake.add(run("a", 0, [700]))
    intake.note_end(("a", 0), 701)
    wanted.add(("a", 0))
    intake.add(run("a", 0, [3]))
    gathered = intake.take("a")
    assert (offsets(gathered), gathered.ends) == ({0: [3]}, {})
