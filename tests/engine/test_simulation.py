"""The same records give the same events, however they are split, read, committed and interrupted."""

import random

import pytest

from stream_drift import limits
from stream_drift.events import AlertFiring
from stream_drift.kafka import chunks
from tests.support.simulation import Simulation
from tests.support.streams import assert_same_events, backtested, config, monitor, traffic

SCENARIOS = {
    "learned": (
        config(monitor(segments=["shop"])),
        traffic(52, rows=120, shifted=range(42, 46), flipped=range(44, 52)),
    ),
    "two fixed monitors on one topic": (
        config(
            monitor("all", reference={"method": "fixed", "length": "3d"}, thresholds={"method": "fixed"}),
            monitor("a", {"where": {"shop": "a"}}, {"if_absent": 0}, timezone="America/Chicago", window="12h"),
        ),
        traffic(10, rows=300, shifted=[6, 7], flipped=[8, 9]),
    ),
}
ENDINGS = ["commit", "commit", "nothing", "abort", "crash before", "crash after"]


@pytest.fixture(scope="module", params=SCENARIOS)
def scenario(request, tmp_path_factory):
    settings, (predictions, outcomes) = SCENARIOS[request.param]
    expected = backtested(tmp_path_factory.mktemp("expected"), settings, predictions, outcomes).events
    assert any(isinstance(event, AlertFiring) for event in expected)
    return settings, predictions, outcomes, expected


@pytest.mark.parametrize("seed", range(8))
def test_any_schedule_gives_the_events_of_a_backtest(scenario, seed, tmp_path, monkeypatch):
    settings, predictions, outcomes, expected = scenario
    dice = random.Random(seed)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", dice.choice([3_000, 480_000]))
    monkeypatch.setattr(limits, "RAW_ROWS", [0, 10, 50, 8_192][seed % 4])
    counts, workers = {"predictions": dice.randint(1, 6), "outcomes": dice.randint(1, 4)}, dice.randint(1, 3)
    cluster = Simulation(settings, tmp_path, counts, workers, memory_bytes=dice.choice([0, 2**25]))
    cluster.produce("predictions", predictions, lambda _: dice.randrange(counts["predictions"]))
    cluster.produce("outcomes", outcomes, lambda _: dice.randrange(counts["outcomes"]))
    for _ in range(400):
        cluster.read(dice.choice(list(cluster.logs)), dice.choice([1, 7, 64, 300]), siblings=dice.random() < 0.3)
        chance = dice.random()
        if chance < 0.25:
            cluster.flush(*dice.sample(range(workers), dice.randint(1, workers)), commit=chance > 0.03)
        elif chance < 0.45:
            cluster.judge(dice.choice([1, 5, 1_000]), dice.choice([0, 1, 3, 1_000]), dice.choice(ENDINGS))
        elif chance < 0.47:
            cluster.rebalance({place: dice.randrange(workers) for place in cluster.logs})
        elif chance < 0.50:
            cluster.compact(dice.random())
    cluster.settle()

    assert_same_events(cluster.events, expected)
    for (_, role), totals in cluster.totals.items():
        assert totals["in"] == len(predictions if role == "predictions" else outcomes)
        assert totals["in"] == totals["accepted"] + totals["filtered"]


def test_cutting_the_input_short_changes_no_earlier_event(scenario, tmp_path):
    settings, predictions, outcomes, expected = scenario
    for share in (0.71, 0.88):
        cut = predictions[int(share * len(predictions))]["ts"]
        inputs = ([row for row in rows if row["ts"] < cut] for rows in (predictions, outcomes))
        early = [e for e in backtested(tmp_path, settings, *inputs).events if e.time.timestamp() * 1000 < cut]
        assert_same_events(early, [event for event in expected if event.time.timestamp() * 1000 < cut])


def test_the_order_of_a_file_does_not_matter(scenario, tmp_path):
    settings, predictions, outcomes, expected = scenario
    shuffled = (random.Random(1).sample(rows, len(rows)) for rows in (predictions, outcomes))
    assert_same_events(backtested(tmp_path, settings, *shuffled).events, expected)
