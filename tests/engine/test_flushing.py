"""What the summarise stage sends, and when it asks for a flush before one is due by the clock."""

import numpy as np
import pytest

from stream_drift.blocks import TIME
from stream_drift.frame import Frame
from stream_drift.summarise import stage
from stream_drift.summarise.rows import FEATURE
from stream_drift.summarise.sketching import OFFSET, PARTITION, Sketcher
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


@pytest.mark.parametrize(("features", "raw"), [(20, True), (300, False)])
def test_only_a_small_table_travels_raw(features, raw):
    names, numbers = [f"f{number}" for number in range(features)], np.arange(8_000)
    (watching,) = config(monitor(predictions={"features": dict.fromkeys(names, "numeric")}, outcomes=False)).monitors
    columns = dict.fromkeys((TIME, PARTITION, OFFSET), numbers) | {FEATURE + name: numbers % 100.0 for name in names}
    piece = Sketcher(watching).piece("predictions", Frame(columns))
    assert (piece.raw is not None, piece.summary is None, piece.accepted) == (raw, raw, 8_000)
