"""When windows close, and what is late."""

from datetime import UTC, datetime

import numpy as np
import pytest

from stream_drift.events import RecordRejected
from stream_drift.summarise.sketching import by_window
from stream_drift.timeline import DAY, HOUR, MINUTE, Calendar, to_instant
from tests.support.simulation import Simulation
from tests.support.streams import MONDAY, assert_same_events, backtested, config, monitor, traffic

UNLABELLED = config(monitor(outcomes=False))


def rows_of(cluster):
    return [window.rows for window in cluster.windows]


def test_the_last_window_closes_once_the_stream_is_idle(tmp_path):
    cluster = Simulation(UNLABELLED, tmp_path)
    cluster.produce("predictions", traffic(3)[0])
    assert rows_of(cluster.run()) == [200, 200]
    assert rows_of(cluster.run(MINUTE)) == [200, 200, 200]


def test_an_idle_stream_does_not_close_a_window_that_is_still_running(tmp_path):
    cluster = Simulation(UNLABELLED, tmp_path, now=MONDAY + DAY // 2)
    cluster.produce("predictions", traffic(1)[0][:100])
    assert rows_of(cluster.settle()) == []
    assert rows_of(cluster.run(DAY // 2 + 5 * MINUTE)) == [100]


def test_a_backlog_is_never_idle(tmp_path):
    cluster = Simulation(UNLABELLED, tmp_path)
    cluster.produce("predictions", traffic(1, rows=500)[0])
    for _ in range(5):
        cluster.read(("predictions", 0), 100)
        cluster.flush(0)
        cluster.now += HOUR
        cluster.flush(0)
        cluster.judge()
    assert rows_of(cluster) == [500]


def test_an_unheard_partition_holds_windows_open(tmp_path):
    cluster = Simulation(UNLABELLED, tmp_path, {"predictions": 2}, workers=2)
    cluster.produce("predictions", traffic(3)[0])
    cluster.read(("predictions", 0))
    for _ in range(3):
        cluster.now += HOUR
        cluster.flush(0)
        cluster.judge()
    assert rows_of(cluster) == []
    assert rows_of(cluster.settle()) == [200, 200, 200]


def test_a_backfill_into_idle_partitions_loses_nothing(tmp_path):
    cluster = Simulation(UNLABELLED, tmp_path, {"predictions": 2}, workers=2).settle()
    cluster.produce("predictions", traffic(5)[0])
    cluster.read(("predictions", 0))
    cluster.flush(0)
    cluster.judge()  # partition 1's last word is still that it is idle
    assert rows_of(cluster.settle()) == [200] * 5


def test_a_paused_backfill_loses_no_prediction_and_no_label(tmp_path):
    cluster, (predictions, outcomes) = Simulation(config(), tmp_path), traffic(12)
    cluster.produce("outcomes", outcomes)
    cluster.produce("predictions", predictions[:600])
    cluster.settle().produce("predictions", predictions[600:])
    assert rows_of(cluster.settle()) == [200] * 12
    assert list({cohort.window: cohort.labelled for cohort in cluster.cohorts}.values()) == [200] * 12


def test_an_empty_partition_stops_holding_a_live_stream(tmp_path):
    cluster, predictions = Simulation(UNLABELLED, tmp_path, {"predictions": 2}), traffic(6)[0]
    for start in range(0, len(predictions), 50):
        cluster.produce("predictions", predictions[start : start + 50], partition=0)
        cluster.run(20_000)
    assert len(cluster.windows) >= 4
    assert set(rows_of(cluster)) == {200}


def test_a_row_from_the_future_is_rejected_and_makes_nothing_late(tmp_path):
    cluster, predictions = Simulation(UNLABELLED, tmp_path, now=MONDAY + 2 * DAY), traffic(2)[0]
    cluster.produce("predictions", [*predictions[:300], predictions[0] | {"ts": MONDAY + 3 * DAY}, *predictions[300:]])
    cluster.settle().run(HOUR)
    assert [(w.rows, w.rejected, w.late) for w in cluster.windows] == [(200, 0, 0), (200, 1, 0)]
    (rejection,) = (event.data for event in cluster.events if isinstance(event, RecordRejected))
    assert (rejection.offset, rejection.reason) == (300, "the event time is over an hour in the future")


@pytest.mark.parametrize("batch", [1, 7, 1_000])
def test_a_backlog_rejects_the_times_that_were_in_the_future_when_they_were_written(tmp_path, batch):
    cluster, predictions = Simulation(UNLABELLED, tmp_path), traffic(2)[0]
    for number, row in enumerate(predictions):
        cluster.now = row["ts"]
        cluster.produce("predictions", [row | {"ts": row["ts"] + {50: 61, 60: 59}.get(number, 0) * MINUTE}])
    cluster.now += 100 * DAY
    for _ in range(0, 400, batch):
        cluster.read(("predictions", 0), batch)
    assert [(w.rows, w.rejected) for w in cluster.settle().windows] == [(199, 1), (200, 0)]


def test_a_few_fast_clocks_make_nothing_late(tmp_path):
    predictions = [row | {"ts": row["ts"] + 2 * DAY * (n % 9 == 0)} for n, row in enumerate(traffic(4)[0])]
    cluster = Simulation(UNLABELLED, tmp_path)
    cluster.produce("predictions", predictions)
    assert sum(rows_of(cluster.settle())) == 800


@pytest.mark.parametrize("batch", [1, 50, 10_000])
def test_every_record_is_counted_once_whatever_the_batch_size(tmp_path, batch):
    good = [row | {"model": "ours"} for row in traffic(4)[0]]
    odd = [good[0], good[1], None, b"{broken", {"id": "x", "model": "ours"}, good[700] | {"model": "theirs"}]
    cluster = Simulation(config(monitor(predictions={"where": {"model": "ours"}}, outcomes=False)), tmp_path)
    cluster.produce("predictions", [*good[:500], *odd, *good[500:]])
    for _ in range(0, 806, batch):
        cluster.read(("predictions", 0), batch)
        cluster.flush(0)
    cluster.settle()
    assert cluster.totals["model", "predictions"] == {
        "in": 806,
        "accepted": 800,
        "late": 2,
        "rejected": 3,
        "filtered": 1,
    }
    assert [(w.rows, w.late, w.rejected) for w in cluster.windows] == [
        (200, 0, 0),
        (200, 0, 0),
        (200, 2, 3),
        (200, 0, 0),
    ]


def test_rows_for_a_window_that_idleness_closed_are_counted_as_late(tmp_path):
    cluster, predictions = Simulation(UNLABELLED, tmp_path), traffic(3)[0]
    cluster.produce("predictions", predictions[:300])
    cluster.settle().produce("predictions", predictions[300:])
    windows = cluster.settle().windows
    assert [(w.rows, w.late, w.state == "partial") for w in windows[1:]] == [(100, 0, True), (200, 100, False)]


def test_a_window_that_the_input_enters_late_is_partial(tmp_path):
    windows = backtested(tmp_path, UNLABELLED, traffic(3)[0][100:]).windows
    assert [window.state == "partial" for window in windows] == [True, False, False]


def test_a_stray_ancient_row_costs_one_window(tmp_path):
    predictions = traffic(3)[0]
    result = backtested(tmp_path, UNLABELLED, [predictions[0] | {"ts": 1}, *predictions])
    assert [window.rows for window in result.windows] == [1, 200, 200, 200]


def test_traffic_that_stops_pages_by_the_wall_clock_and_resolves_when_it_returns(tmp_path):
    cluster, predictions = Simulation(UNLABELLED, tmp_path, now=MONDAY + 42 * DAY), traffic(50)[0]
    cluster.produce("predictions", predictions[: 42 * 200])
    assert cluster.settle().run(HOUR).alerts == []
    assert [(alert.kind, alert.status) for alert in cluster.run(3 * DAY).alerts] == [("pipeline", "firing")]
    cluster.now = MONDAY + 50 * DAY
    cluster.produce("predictions", predictions[45 * 200 :])
    assert [alert.status for alert in cluster.run().alerts] == ["firing", "resolved"]


def test_replay_speed_does_not_matter(tmp_path):
    cluster, (predictions, outcomes) = Simulation(config(), tmp_path, now=MONDAY), traffic(6, rows=480)
    for hour in range(8 * 24):
        cluster.now = MONDAY + (hour + 1) * HOUR
        for topic, rows in (("predictions", predictions), ("outcomes", outcomes)):
            cluster.produce(topic, [row for row in rows if (row["ts"] - MONDAY) // HOUR == hour])
        cluster.run().run(2 * MINUTE)
    scores = [event for event in cluster.run(DAY).events if ".alert." not in event.type]
    expected = backtested(tmp_path, config(), predictions, outcomes).events
    assert_same_events(scores, [event for event in expected if ".alert." not in event.type])


@pytest.mark.parametrize(("day", "hours"), [((2024, 3, 31), 23), ((2024, 10, 27), 25), ((2024, 6, 1), 24)])
def test_days_follow_the_local_clock(day, hours):
    calendar = Calendar(DAY, "Europe/Paris")
    window = calendar.window_at(to_instant(datetime(*day, 12, tzinfo=UTC)))
    assert calendar.end(window) - calendar.start(window) == hours * HOUR
    assert calendar.local(calendar.start(window)).hour == 0


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kathmandu", "Pacific/Kiritimati"])
@pytest.mark.parametrize("size", [1_700, HOUR, 90 * MINUTE, 2 * HOUR, DAY, 7 * DAY])
def test_every_time_falls_in_its_window(zone, size):
    calendar = Calendar(size, zone)
    changes = [to_instant(datetime(2024, *day, tzinfo=UTC)) for day in ((3, 10), (11, 3))]
    times = np.concatenate([np.arange(change, change + DAY, 7 * MINUTE) for change in changes])
    for window, positions in by_window(calendar, times):
        for time in times[positions].tolist():
            assert calendar.start(window) <= time < calendar.end(window)
            assert calendar.window_at(time) == window
