import random

import pytest

from stream_drift.config.monitor import Source
from stream_drift.decode import SharedDecoder, Want, shared
from tests.support.decoding import decode, message, number, rows, text

MODEL = text("model")


def want(*models, where=True):
    fields = [MODEL, *(number(f"m{models[0]}_{place}") for place in range(10))]
    return Want(fields, {MODEL: set(map(str, models))} if where else {})


def record(rng, wrap):
    model = rng.randrange(9)
    content = {"model": rng.choice([model, str(model), None])} | {
        f"m{model}_{place}": rng.random() for place in range(10)
    }
    return rng.choice([b"{", None, *[wrap(content)] * 20])


@pytest.mark.parametrize(
    ("settings", "wrap"),
    [
        ({}, lambda content: content),
        ({"envelope": "connect"}, lambda content: {"schema": None, "payload": content}),
        ({"explode": "items"}, lambda content: content | {"items": [[1, 2], [], 3][len(str(content)) % 3]}),
        ({"envelope": "kserve"}, lambda content: {"instances": [content, {"model": 1, "m1_0": 5}]}),
    ],
)
def test_each_monitor_gets_the_rows_that_it_would_alone(settings, wrap, monkeypatch):
    monkeypatch.setattr(shared, "_HELD_RAW_BYTES", 30_000)
    monkeypatch.setattr(shared, "_HELD_PARSED_BYTES", 30_000)
    rng = random.Random(1)
    wants = [*map(want, range(6)), want(0), want(1, 2), want(7, where=False), want(99)]
    decoder = SharedDecoder(Source(topic="topic", **settings), wants)
    for _ in range(2):
        records = [message(record(rng, wrap)) for _ in range(400)]
        for start in range(0, 400, 50):
            decoder.feed(records[start : start + 50])
        tables = decoder.take()
        for (fields, where), table in zip(wants, tables, strict=True):
            alone = decode(records, fields, **settings)
            chosen = [
                [row for row in rows(each, fields) if not where or row[1] in where[MODEL]] for each in (table, alone)
            ]
            assert chosen[0] == chosen[1]
            assert (table.records, table.rejected) == (400, alone.rejected)
        assert set(tables[3].columns) == set(wants[3].fields)
        assert 0 < len(tables[3].record) < 100


@pytest.mark.parametrize("everything", [[], [Want([MODEL, number("m1_0")], {})]])
def test_many_monitors_with_the_same_fields_each_get_their_own_rows(everything):
    rng, fields = random.Random(2), [MODEL, number("m1_0")]
    records = [message(record(rng, lambda content: content)) for _ in range(400)]
    wants = [Want(fields, {MODEL: set(names)}) for names in ("0", "1", "1", "21", "3", "45", "x")] + everything
    decoder, whole = SharedDecoder(Source(topic="topic"), wants), decode(records, fields)
    decoder.feed(records)
    for (_, where), table in zip(wants, decoder.take(), strict=True):
        assert rows(table, fields) == [row for row in rows(whole, fields) if not where or row[1] in where[MODEL]]
        assert (table.entries, table.rejected) == (400, whole.rejected)


def test_monitors_with_the_same_fields_share_one_table():
    decoder = SharedDecoder(Source(topic="topic"), [Want([MODEL, number("x")], {MODEL: {name}}) for name in "ab"])
    decoder.feed([message({"model": "a", "x": 1})])
    first, second = decoder.take()
    assert first is second
