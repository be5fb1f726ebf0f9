"""Sorted runs, whether they are in memory, on disk or merged."""

import numpy as np
import pytest

from stream_drift.frame import Frame
from stream_drift.judge import runs, scratch
from stream_drift.judge.runs import KEY, Runs
from stream_drift.judge.scratch import Scratch
from stream_drift.judge.store import Store


@pytest.mark.parametrize("memory_bytes", [0, 20_000, 2**30])
@pytest.mark.parametrize("most_open", [2, 128])
def test_a_search_finds_every_row_once_in_few_runs(tmp_path, monkeypatch, memory_bytes, most_open):
    monkeypatch.setattr(runs, "_MOST_MERGED_ROWS", 3_000)
    monkeypatch.setattr(scratch, "_MOST_OPEN", most_open)
    random, added = np.random.default_rng(0), []
    stored = Runs(Store(Scratch(tmp_path, memory_bytes)), "runs", durable=True)
    for window in range(200):
        keys = np.sort(random.integers(0, 10_000, 100))
        stored.add(window, Frame({KEY: keys, "window": np.full(100, window)}))
        added += [(key, window) for key in keys.tolist()]
        found, wanted = stored.between(4_000, 5_000, since=0), [row for row in added if 4_000 <= row[0] < 5_000]
        assert sorted(zip(found[KEY], found["window"], strict=True)) == sorted(wanted)
    assert [len(run) for run in stored.newest_first()] == [800] + [2_400] * 8


@pytest.mark.parametrize("memory_bytes", [0, 2**30])
def test_the_latest_row_of_each_hash_is_found_until_its_run_is_dropped(tmp_path, memory_bytes):
    random, store, latest = np.random.default_rng(0), Store(Scratch(tmp_path, memory_bytes)), {}
    hashes, stored = np.sort(random.integers(0, 2**64, 5_000, np.uint64)), Runs(store, "runs", durable=False)
    for window in range(80):
        keys = np.sort(random.choice(hashes, 60))
        stored.add(window, Frame({KEY: keys, "window": np.full(60, window)}))
        latest |= dict.fromkeys(keys.tolist(), window)
        wanted = np.sort(random.choice(hashes, 500))
        assert stored.latest(wanted, "window", -1).tolist() == [latest.get(key, -1) for key in wanted.tolist()]
    stored.drop_before(80)
    assert set(stored.latest(hashes, "window", -1).tolist()) == {-1}
    assert store.keys() == []


def test_a_run_from_before_a_column_was_configured_gets_zeros_and_is_not_changed(tmp_path):
    stored = Runs(Store(Scratch(tmp_path)), "runs", durable=True)
    stored.add(0, Frame({KEY: np.array([1])}))
    stored.add(1, Frame({KEY: np.array([2]), "new": np.array([7])}))
    assert stored.matching(np.array([1, 2]))["new"].tolist() == [7, 0]
    assert [list(run.arrays) for run in stored.newest_first()] == [[KEY, "new"], [KEY]]
