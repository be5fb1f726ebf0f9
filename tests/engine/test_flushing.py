"""When the summarise stage asks for a flush before one is due by the clock."""

import pytest

from stream_drift.summarise import stage
from stream_drift.timeline import DAY, MINUTE
from tests.support.simulation import Simulation
from tests.support.streams import config, monitor, traffic


@pytest.mark.parametrize(
    ("window", "span", "held_bytes", "full"),
    [("1d", DAY, 2**30, False), ("1d", DAY, 100_000, True), ("1m", 200 * MINUTE, 2**30, True)],
    ids=["summaries that merge", "too much held", "thin windows"],
)
def test_it_asks_when_waiting_costs_or_saves_nothing(tmp_path, monkeypatch, window, span, held_bytes, full):
    monkeypatch.setattr(stage, "RAW_BYTES", 2_000_000)
    monkeypatch.setattr(stage, "_HELD_BYTES", held_bytes)
    cluster = Simulation(config(monitor(window=window, outcomes=False)), tmp_path)
    cluster.produce("predictions", traffic(1, 40_000, span=span)[0])
    for _ in range(80):
        cluster.read(("predictions", 0), 500)
    assert cluster.workers[0].full == full
    assert sum(window.rows for window in cluster.settle().windows) == 40_000
    assert not cluster.workers[0].full
