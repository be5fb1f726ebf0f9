"""`state_dir` is only a cache, even when the state has outgrown memory."""

import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest

from stream_drift.timeline import DAY
from tests.support.streams import MONDAY, monitor
from tests.support.trials import FIXED, briefly_under

DAYS, ROWS, FEATURES = 12, 3_000, [f"f{number}" for number in range(150)]


@pytest.fixture(scope="module")
def wide_rows():
    values = np.random.default_rng(0).normal(size=(DAYS * ROWS, len(FEATURES))).round(5).tolist()
    return [
        {"id": str(number), "ts": MONDAY + number * DAY // ROWS, "score": 0.5, **dict(zip(FEATURES, row, strict=True))}
        for number, row in enumerate(values)
    ]


def spilled(trial):
    return list(Path(trial.config.state_dir).glob("*/scratch-*/*"))


@briefly_under("kip848")
def test_a_state_dir_that_is_full_truncated_or_deleted_loses_nothing(begin, wide_rows):
    watching = monitor(predictions={"features": dict.fromkeys(FEATURES, "numeric")}, outcomes=False, **FIXED)
    trial = begin((wide_rows, None), [watching], {"predictions": 2})
    # The second partition lags, so all windows stay open, and go to disk.
    lagging = wide_rows[::10]
    trial.produce("predictions", [row for number, row in enumerate(wide_rows) if number % 10], partition=0)

    full = trial.start()
    psutil.Process(full.pid).rlimit(psutil.RLIMIT_FSIZE, (100_000, 100_000))
    assert full.process.wait(240) == 1
    assert full.output.splitlines()[-1].startswith(f"stream-drift: The disk cache in {trial.config.state_dir}")

    worker = trial.start()
    harms = [lambda: [os.truncate(path, 100) for path in spilled(trial)], lambda: shutil.rmtree(trial.config.state_dir)]
    for failures, harm in enumerate(harms):
        worker.wait_until_ready()
        worker.wait_for(lambda: spilled(trial) and not worker.metric("stream_drift_lag_records"), "files on disk")
        harm()
        trial.produce("predictions", lagging[failures * 500 : (failures + 1) * 500], partition=1)
        worker.wait_for(lambda n=failures: worker.output.count("Going back to the last commit") > n, "the failure")
    trial.produce("predictions", lagging[1_000:], partition=1)
    trial.day = DAYS
    trial.assert_undisturbed()
    assert worker.running
