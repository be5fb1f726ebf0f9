"""Config changes between restarts and during a rolling deploy, and monitors that fail."""

import pytest

from stream_drift import limits
from stream_drift.blocks import Retire
from stream_drift.errors import StateError
from stream_drift.judge.assessor import Assessor
from stream_drift.judge.docket import MonitorError
from tests.support.simulation import Simulation
from tests.support.streams import assert_same_events, backtested, config, monitor, traffic

FIXED = {"reference": {"method": "fixed", "length": "3d"}, "thresholds": {"method": "fixed"}, "outcomes": False}


@pytest.fixture(autouse=True, params=[0, 8_192], ids=["summaries", "raw rows"])
def raw_rows(request, monkeypatch):
    monkeypatch.setattr(limits, "RAW_ROWS", request.param)


def watching(**features):
    return config(monitor(predictions={"features": features}, **FIXED))


def deploy(cluster, settings, workers=None, judge=True):
    for worker in range(len(cluster.workers)) if workers is None else workers:
        cluster.configs[worker] = settings
        cluster.restart_worker(worker)
    if judge:
        cluster.config = settings
        cluster.restart_judge()


def partial(cluster):
    return [window.window.start.day for window in cluster.windows if window.state == "partial"]


def test_adding_a_feature_keeps_the_history_of_the_others(tmp_path):
    cluster, predictions = Simulation(watching(amount="numeric"), tmp_path), traffic(12, 400, shifted=[10, 11])[0]
    cluster.produce("predictions", predictions[:2_200])
    deploy(cluster.run(), watching(amount="numeric", shop="categorical"))
    cluster.produce("predictions", predictions[2_200:])
    windows, unchanged = cluster.settle().windows, backtested(tmp_path, watching(amount="numeric"), predictions).windows
    assert partial(cluster) == [6]
    assert [window.rows for window in windows] == [400] * 12
    assert [window.features["amount"] for window in windows] == [window.features["amount"] for window in unchanged]
    assert windows[-1].features["shop"].psi < 0.1
    assert [alert.findings[0].feature for alert in cluster.alerts] == ["amount"]


@pytest.mark.parametrize("changed", [{"type": "numeric", "path": "age"}, {"type": "categorical", "path": "shop"}])
def test_a_feature_that_is_redefined_starts_afresh_and_pages_nobody(tmp_path, changed):
    cluster, predictions = Simulation(watching(amount="numeric"), tmp_path), traffic(12, 400)[0]
    cluster.produce("predictions", predictions[:2_200])
    deploy(cluster.run(), watching(amount=changed))
    cluster.produce("predictions", predictions[2_200:])
    assert cluster.settle().alerts == []
    assert cluster.windows[-1].features["amount"].psi < 0.1


@pytest.mark.parametrize("judge_first", [True, False])
def test_windows_that_two_configs_covered_are_partial(tmp_path, judge_first):
    old, new = (config(monitor(predictions={"features": {name: "numeric"}})) for name in ("amount", "age"))
    new.monitors[0].segments = ["shop"]
    cluster, (predictions, outcomes) = Simulation(old, tmp_path, {"predictions": 2}, workers=2), traffic(12, 400)
    cluster.produce("outcomes", outcomes)
    cluster.produce("predictions", predictions[:1_800])
    deploy(cluster.run(), new, [0], judge=judge_first)
    cluster.produce("predictions", predictions[1_800:3_000])
    deploy(cluster.run(), new)
    cluster.produce("predictions", predictions[3_000:])
    assert partial(cluster.settle()) == [5, 6, 7, 8]
    assert [window.rows for window in cluster.windows] == [400] * 12
    assert {cohort.labelled for cohort in cluster.cohorts if cohort.final} == {400}
    assert cluster.alerts == []


def test_a_version_field_that_is_added_in_mid_window_counts_from_then_on(tmp_path):
    cluster, predictions = Simulation(watching(amount="numeric"), tmp_path), traffic(3, 400)[0]
    cluster.produce("predictions", predictions[:600])
    deploy(cluster.run(), config(monitor(predictions={"features": {"amount": "numeric"}, "version": "model"}, **FIXED)))
    cluster.produce("predictions", [row | {"model": "v2"} for row in predictions[600:]])
    assert [(window.rows, window.version) for window in cluster.settle().windows] == [(400, None), *[(400, "v2")] * 2]


def test_rows_from_before_there_were_ids_are_not_taken_for_unlabelled(tmp_path):
    before, after = (
        config(monitor(predictions={"id": None}, outcomes=False)),
        config(monitor(outcomes={"if_absent": 0})),
    )
    cluster, (predictions, outcomes) = Simulation(before, tmp_path), traffic(6, 400)
    cluster.produce("predictions", predictions[:600])
    cluster.run()
    cluster.counts["outcomes"], cluster.logs["outcomes", 0], cluster.owners["outcomes", 0] = 1, [], 0
    deploy(cluster, after)
    cluster.produce("predictions", predictions[600:])
    cluster.produce("outcomes", outcomes)
    assert next(cohort for cohort in cluster.settle().cohorts if cohort.final).rows == 200


def test_a_new_window_length_resolves_alerts_and_starts_afresh(tmp_path):
    cluster, predictions = Simulation(config(monitor(**FIXED)), tmp_path), traffic(9, 800, shifted=range(4, 9))[0]
    cluster.produce("predictions", predictions[:5_000])
    deploy(cluster.run(), config(monitor(window="12h", **FIXED)))
    cluster.produce("predictions", predictions[5_000:])
    assert [alert.status for alert in cluster.settle().alerts] == ["firing", "resolved"]
    assert [(w.rows, w.state == "partial") for w in cluster.windows[6:]] == [(200, True), *[(400, False)] * 5]


def test_input_for_a_monitor_that_the_judge_does_not_know_yet_is_kept(tmp_path):
    both, (predictions, outcomes) = config(monitor("old"), monitor("new")), traffic(6)
    cluster = Simulation(config(monitor("old")), tmp_path)
    deploy(cluster, both, judge=False)
    cluster.produce("predictions", predictions)
    cluster.produce("outcomes", outcomes)
    assert {event.subject for event in cluster.run().events} == {"old"}
    deploy(cluster, both)
    assert_same_events(cluster.settle().events, backtested(tmp_path, both, predictions, outcomes).events)


def test_a_monitor_that_raises_is_set_aside_and_loses_nothing(tmp_path, monkeypatch):
    both, (predictions, outcomes) = config(monitor("sound"), monitor("faulty")), traffic(6)
    expected, assess = backtested(tmp_path, both, predictions, outcomes).events, Assessor.assess
    cluster = Simulation(both, tmp_path)
    cluster.produce("predictions", predictions)
    cluster.produce("outcomes", outcomes)
    with monkeypatch.context() as patch:
        patch.setattr(
            Assessor, "assess", lambda self, *rest: 1 / (self._monitor.name == "sound") and assess(self, *rest)
        )
        with pytest.raises(MonitorError, match="faulty"):
            cluster.run()
        cluster.set_aside = frozenset(["faulty"])
        cluster.restart_judge()
        assert {event.subject for event in cluster.settle().events} == {"sound"}
    cluster.set_aside = frozenset()
    cluster.restart_judge()
    assert_same_events(cluster.settle().events, expected)


def test_too_many_open_windows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_WINDOWS", 3)
    with pytest.raises(StateError, match=r"over 3 windows open.*lengthen `window`"):
        backtested(tmp_path, config(), traffic(5)[0])


def test_a_retired_monitor_stays_quiet(tmp_path):
    cluster, predictions = Simulation(config(monitor(**FIXED)), tmp_path), traffic(9, shifted=range(4, 9))[0]
    cluster.produce("predictions", predictions[:1_300])
    cluster.run().command(Retire(monitor="model"))
    cluster.restart_judge()
    cluster.produce("predictions", predictions[1_300:])
    assert [alert.status for alert in cluster.settle().alerts] == ["firing", "resolved"]
    assert len(cluster.windows) == 6
