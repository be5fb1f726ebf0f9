"""The command line, and the Python API beside it."""

import json
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_drift
from tests.support.deployment import COMMAND
from tests.support.streams import assert_same_events, backtested, config, monitor, traffic, write_lines

FIXED = {"reference": {"method": "fixed", "length": "3d"}, "thresholds": {"method": "fixed"}}
PREDICTIONS, OUTCOMES = traffic(9, rows=400, shifted=[5, 6])


@pytest.fixture
def backtest(tmp_path):
    write_lines(tmp_path / "p.jsonl", PREDICTIONS)
    write_lines(tmp_path / "o.jsonl", OUTCOMES)

    def backtest(*words, monitors=None):
        (tmp_path / "c.yaml").write_text(json.dumps({"monitors": monitors or [monitor(**FIXED)]}))
        words = ["backtest", "--config", "c.yaml", "--predictions", "p.jsonl", *words]
        return subprocess.run([*COMMAND, *words], cwd=tmp_path, capture_output=True, text=True)

    return backtest


def test_json_prints_alerts_and_nothing_else(backtest, tmp_path):
    done = backtest("--outcomes", "o.jsonl", "--json", "--scores", "s.jsonl")
    alerts = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(event["type"], event["time"]) for event in alerts] == [
        ("streamdrift.alert.firing", "2024-01-07T00:05:00Z"),
        ("streamdrift.alert.resolved", "2024-01-09T00:05:00Z"),
    ]
    assert len({event["data"]["alert_id"] for event in alerts}) == 1
    scores = [json.loads(line) for line in (tmp_path / "s.jsonl").read_text().splitlines()]
    assert_same_events(scores + alerts, backtested(tmp_path, config(monitor(**FIXED)), PREDICTIONS, OUTCOMES).events)


def test_the_summary_is_for_people(backtest):
    shown = " ".join(backtest("--outcomes", "o.jsonl").stdout.split())
    for part in ("amount", "Predictions 3,600 accepted", "9 of 1d", "Pages 1 (1 data)", "would have raised 1 page"):
        assert part in shown


def test_a_terminal_that_cannot_show_a_name_gets_it_escaped(backtest, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    renamed = {"mod\xe8le": {"type": "numeric", "path": "amount"}}
    assert "mod\\xe8le" in backtest(monitors=[monitor(predictions={"features": renamed}, **FIXED)]).stdout


def test_the_summary_names_a_feature_that_could_not_be_read(backtest):
    done = backtest(monitors=[monitor(predictions={"features": {"amount": "numeric", "shop": "numeric"}})])
    unwatched = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("Unwatched")]
    assert unwatched == ["shop"]


@pytest.mark.parametrize(
    ("words", "monitors", "message"),
    [
        (["--outcomes", "missing.csv"], None, "missing.csv"),
        (["--scores", "p.jsonl"], None, "would be overwritten"),
        (["--report", "no/such/folder.html"], None, "Cannot write"),
        (["--monitor", "other"], None, "No monitor is named 'other'"),
        (["--outcomes", "o.jsonl"], [monitor(outcomes=False)], "would go unread"),
        ([], [monitor("a"), monitor("b", {"topic": "other"})], "Pick one with --monitor"),
        ([], [monitor(predictions={"time": "shop"})], "shop"),
        ([], [monitor(predictions={"where": {"shop": "z"}})], "`where`"),
        ([], [monitor(reference={"file": "train.csv"})], "train.csv"),
        ([], [monitor(window="soon")], "monitors[0].window"),
    ],
)
def test_a_mistake_gives_one_message(backtest, words, monitors, message):
    done = backtest(*words, monitors=monitors)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert message in done.stderr


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_data_frames_give_the_events_of_files(tmp_path, table):
    result = stream_drift.backtest({"monitors": [monitor(**FIXED)]}, table(PREDICTIONS), table(OUTCOMES))
    assert_same_events(result.events, backtested(tmp_path, config(monitor(**FIXED)), PREDICTIONS, OUTCOMES).events)


@pytest.mark.parametrize("columns", [["amount", "age", "shop"], ["id", "ts", "score", "amount", "age", "shop"]])
def test_a_reference_file_shows_skew_from_the_first_window(tmp_path, columns):
    pd.DataFrame(traffic(10, seed=5)[0])[columns].to_csv(tmp_path / "train.csv", index=False)
    reference = {"method": "fixed", "file": str(tmp_path / "train.csv")}
    settings = config(monitor(outcomes=False, **FIXED | {"reference": reference}))
    result = backtested(tmp_path, settings, traffic(1, rows=2_000, shifted=[0])[0])
    assert [result.windows[0].features[name].level for name in ("amount", "age")] == ["drift", "stable"]
    assert [event.data.findings[0].feature for event in result.alerts] == ["amount"]


def test_a_backtest_of_a_mapping_needs_no_secrets():
    settings = {"monitors": [monitor()], "kafka": {"sasl.password": "${NOT_EXPORTED}"}}
    assert len(stream_drift.backtest(settings, pa.Table.from_pylist(PREDICTIONS)).windows) == 9


def test_a_backtest_without_its_outcomes_does_not_miss_them(tmp_path):
    result = backtested(tmp_path, config(), traffic(12)[0])
    assert (len(result.windows), result.cohorts, result.alerts) == (12, [], [])


def test_a_reference_row_without_a_time_costs_no_history(tmp_path):
    history, settings = traffic(14, seed=5)[0], config(monitor(reference={"file": str(tmp_path / "train.jsonl")}))
    until = []
    for rows in (history, [*history, history[0] | {"ts": None}]):
        write_lines(tmp_path / "train.jsonl", rows)
        until.append(backtested(tmp_path, settings, traffic(15)[0][-200:]).windows[0].learning_until)
    assert until[0] == until[1] != backtested(tmp_path, config(), traffic(15)[0][-200:]).windows[0].learning_until


def test_the_stages_import_no_kafka_http_or_prometheus():
    code = "import sys, stream_drift.judge.docket, stream_drift.summarise.stage; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "stream_drift.judge.join" in loaded
    assert not {"confluent_kafka", "http.client", "prometheus_client", "pyarrow", "sklearn", "river"} & set(loaded)
