"""What `init` makes of a sample. Each config that it writes must run on that sample."""

import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest

from stream_drift.config import Const, load_config
from stream_drift.config.registry_url import registry_settings
from stream_drift.errors import ConfigError
from stream_drift.timeline import DAY, HOUR, MINUTE, WEEK, to_datetime
from tests.support.traffic import START, labels_for, payments, rankings, run, write_lines

PAYMENT_FEATURES = {
    "amount": "numeric",
    "credit_score": "numeric",
    "country": "categorical",
    "zip": "categorical",
    "mcc": "categorical",
    "is_new": "categorical",
}


@pytest.fixture
def init(tmp_path, capsys):
    def init(predictions, outcomes=None, *options, suffix="jsonl"):
        """The monitors of the config."""
        files = []
        for role, records in (("predictions", predictions), ("outcomes", outcomes)):
            path = tmp_path / f"{role}.{suffix}"
            if records and suffix == "jsonl":
                files += [f"--{role}", write_lines(path, records)]
            elif records:
                getattr(pl.DataFrame(records), f"write_{suffix}")(path)
                files += [f"--{role}", path]
        result = run(capsys, "init", *files, *options, "--config", tmp_path / "config.yaml")
        assert result.code == 0, result.text
        return load_config(tmp_path / "config.yaml").monitors

    return init


def kinds(monitor):
    return {name: feature.type for name, feature in monitor.features.items()}


def scored(outputs, count=300):
    generator = random.Random(2)
    return [
        {"id": f"p{number}", "ts": START + number * MINUTE, "x": generator.random(), **outputs(generator)}
        for number in range(count)
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_every_part_is_found_and_the_config_runs(suffix, init, tmp_path, capsys):
    (monitor,) = init(payments(), labels_for(payments(), delay=20 * DAY), suffix=suffix)
    predictions, outcomes = monitor.predictions, monitor.outcomes
    assert (monitor.task, monitor.window, kinds(monitor)) == ("binary", HOUR, PAYMENT_FEATURES)
    assert (predictions.id, predictions.time) == ("transaction_id", "event_time")
    assert (predictions.prediction, predictions.version) == ("fraud_probability", "model_version")
    assert (outcomes.id, outcomes.time, outcomes.label, outcomes.horizon) == ("txn", "ts", "is_fraud", 30 * DAY)

    files = [word for role in ("predictions", "outcomes") for word in (f"--{role}", tmp_path / f"{role}.{suffix}")]
    assert run(capsys, "backtest", "-c", tmp_path / "config.yaml", *files, "--scores", tmp_path / "scores").code == 0
    events = [json.loads(line)["data"] for line in (tmp_path / "scores").read_text().splitlines()]
    assert sum(event["rows"] for event in events if "features" in event) == 600
    assert sum({event["window"]["start"]: event["labelled"] for event in events if "age" in event}.values()) == 600


@pytest.mark.parametrize(("step", "window"), [(MINUTE, DAY), (2 * HOUR, WEEK)])
def test_slow_traffic_gets_longer_windows(step, window, init):
    assert init(payments(step=step))[0].window == window


@pytest.mark.parametrize(
    ("outputs", "task", "path", "classes"),
    [
        (lambda g: {"prediction": g.random() * 90}, "regression", "prediction", []),
        (lambda g: {"predictedLabel": g.choice("abc")}, "multiclass", "predictedLabel", []),
        (lambda g: {"y_pred": g.randrange(5)}, "multiclass", "y_pred", []),
        (lambda g: {"output": {"label": g.choice("ab"), "score": g.random()}}, "binary", "output.score", []),
        (lambda g: {"proba": [p := g.random(), 1 - p]}, "binary", "proba.1", []),
        (lambda g: {"proba": [p := g.random() / 2, p, 1 - 2 * p]}, "multiclass", "proba", [0, 1, 2]),
        (lambda g: {"scores": {"cat": (p := g.random()), "no": 1 - p}}, "multiclass", "scores", ["cat", "no"]),
        (lambda g: {}, None, None, []),
    ],
)
def test_the_task_follows_from_the_output(outputs, task, path, classes, init):
    (monitor,) = init(scored(outputs))
    assert (monitor.task, monitor.predictions.prediction, monitor.classes) == (task, path, classes)
    assert kinds(monitor) == {"x": "numeric"}


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_ranked_lists_are_exploded_and_clicks_are_positives(suffix, init):
    clicks = [{"item": row["items"][1]["item_id"], "request": row["request_id"], "ts": row["ts"]} for row in rankings()]
    (monitor,) = init(rankings(), clicks, suffix=suffix)
    predictions, outcomes = monitor.predictions, monitor.outcomes
    assert (predictions.explode, predictions.prediction) == ("items", "items.score")
    assert (predictions.id, outcomes.id) == (["request_id", "items.item_id"], ["request", "item"])
    assert (outcomes.label, outcomes.if_absent) == (Const(1), 0)
    assert {name: feature.path for name, feature in monitor.features.items()} == {
        "device": "device",
        "price": "items.price",
    }


def test_parallel_lists_are_read_side_by_side(init):
    (monitor,) = init(scored(lambda g: {"item_ids": g.sample(range(999), 3), "scores": [g.random() for _ in "abc"]}))
    assert (monitor.predictions.explode, monitor.predictions.id) == ("scores", ["id", "item_ids.$index"])


def test_several_purchases_are_summed_once_each(init):
    predictions = scored(lambda g: {"predicted_revenue": g.random() * 90})
    purchases = [
        {"order_id": f"o{number}", "prediction_id": row["id"], "ts": row["ts"] + HOUR, "amount": number % 70 + 0.5}
        for number, row in enumerate(predictions + predictions[:50])
    ]
    outcomes = init(predictions, purchases)[0].outcomes
    assert (outcomes.id, outcomes.label, outcomes.reduce) == ("prediction_id", "amount", "sum")
    assert outcomes.dedupe == "order_id"


def test_a_list_of_scores_takes_its_classes_from_the_labels(init):
    predictions = scored(lambda g: {"proba": [p := g.random() / 2, p, 1 - 2 * p]})
    labels = [{"id": row["id"], "ts": row["ts"], "label": "cab"[int(row["x"] * 3)]} for row in predictions]
    assert init(predictions, labels)[0].classes == ["a", "b", "c"]


def test_labels_in_words_are_mapped(init):
    predictions = scored(lambda g: {"score": g.random()})
    labels = [{"id": row["id"], "ts": row["ts"], "label": "yes" if row["x"] > 0.3 else "no"} for row in predictions]
    assert init(predictions, labels)[0].outcomes.map == {"yes": 1, "no": 0}


@pytest.mark.parametrize(
    ("envelope", "wrap"),
    [
        ("connect", lambda row: {"schema": {"type": "struct", "fields": []}, "payload": row}),
        ("debezium", lambda row: {"op": "c", "before": None, "after": row}),
        ("cloudevents", lambda row: {"specversion": "1.0", "id": "1", "source": "/", "type": "t", "data": row}),
    ],
)
def test_envelopes_are_opened(envelope, wrap, init):
    (monitor,) = init(list(map(wrap, payments())))
    assert (monitor.predictions.envelope, kinds(monitor)) == (envelope, PAYMENT_FEATURES)


def test_only_the_members_of_a_features_object_are_watched(init):
    (monitor,) = init(scored(lambda g: {"features": {"score": g.random(), "v": [g.random(), 2]}, "p": g.random()}))
    assert monitor.predictions.prediction == "p"
    assert [feature.path for feature in monitor.features.values()] == ["features.score", "features.v.0", "features.v.1"]


def test_each_model_of_a_shared_source_gets_a_monitor(init):
    first, second = init(scored(lambda g: g.choice([{"model": "a/1", "u": 1}, {"model": "b", "w": 2}]) | {"p": 0.5}))
    assert (first.name, first.predictions.where, list(first.features)) == ("a-1", {"model": "a/1"}, ["x", "u"])
    assert (second.name, second.predictions.where, list(second.features)) == ("b", {"model": "b"}, ["x", "w"])


def test_any_field_name_stays_text(init):
    names = ["no", "007", "a: b", "# c", "x\nroutes: []", "*star", "{z}", "é\u2028\x85\x1b", '"q"', "1e3", "~", "a.b c"]
    left_out = {"bad\nkafka: {}": "2020-01-01", "${HOME}": 1, "email\nname: x": None}
    (monitor,) = init(scored(lambda g: {name: g.random() for name in names} | left_out))
    assert [feature.path for feature in monitor.features.values()] == ["x", *names]


def test_local_dates_get_their_format_or_a_question(init, tmp_path, capsys):
    rows = [row | {"event_time": f"{to_datetime(row['event_time']):%d/%m/%Y %H:%M}"} for row in payments(step=HOUR)]
    assert init(rows, suffix="csv")[0].predictions.time_format == "%d/%m/%Y %H:%M"
    result = run(capsys, "init", "--predictions", write_lines(tmp_path / "a.jsonl", rows[:100]), "--config", "-")
    assert result.code == 1 and "may have the day or the month first" in result.text
    (monitor,) = init(rows[:100], labels_for(payments(100)), "--time-format", "%m/%d/%Y %H:%M", "--force")
    assert (monitor.predictions.time_format, monitor.outcomes.time_format) == ("%m/%d/%Y %H:%M", None)


def test_a_file_with_no_times_is_a_training_set(init, tmp_path):
    (monitor,) = init([{"x": number / 7, "label": number % 2} for number in range(99)], suffix="csv")
    assert (kinds(monitor), monitor.reference.file) == ({"x": "numeric"}, str(tmp_path / "predictions.csv"))


def test_a_time_that_stands_for_never_is_no_obstacle(init, tmp_path):
    never = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
    rows = pl.DataFrame(scored(lambda g: {"valid_to": never}))
    rows = rows.with_columns(pl.col("valid_to").dt.convert_time_zone("Asia/Tokyo"))
    rows.write_parquet(path := tmp_path / "a.parquet")
    assert kinds(init(None, None, "--predictions", path)[0]) == {"x": "numeric"}


def test_no_file_is_replaced_unasked(tmp_path, capsys):
    data, config = write_lines(tmp_path / "a.jsonl", payments()), tmp_path / "config.yaml"
    config.write_text("mine")
    assert "--force" in run(capsys, "init", "--predictions", data, "--config", config).text
    assert "is an input" in run(capsys, "init", "--predictions", data, "--config", data, "--force").text
    assert (config.read_text(), len(data.read_text().splitlines())) == ("mine", 600)


def test_secrets_become_variables(tmp_path, capsys, monkeypatch):
    (tmp_path / "client.properties").write_text("# login\nsasl.username=app\nsasl.password = first=secret\n")
    monkeypatch.setenv("MINE", "third-secret")
    result = run(
        capsys,
        *("init", "--predictions", write_lines(tmp_path / "a.jsonl", payments()), "--config", "-"),
        *("--kafka-config", tmp_path / "client.properties", "-X", "ssl.key.password=${MINE}"),
        *("--schema-registry", "http://app:second-secret@127.0.0.1:1"),
    )
    assert not any(secret in result.text for secret in ("first=secret", "second-secret", "third-secret"))
    assert 'sasl.password: "${KAFKA_SASL_PASSWORD}"' in result.text and '"${MINE}"' in result.text
    assert "Export KAFKA_SASL_PASSWORD, SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO before" in result.text


@pytest.mark.parametrize("password", ["ab/cd+e", "ab#cd", "ab?cd", "ab,cd", "ab@cd", "ab[cd"])
def test_a_registry_password_is_kept_out_of_the_config_whatever_it_holds(password, init, monkeypatch):
    monkeypatch.setenv("SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO", "exported")
    urls = f"http://app:{password}@127.0.0.1:1, http://app:{password}@127.0.0.1:2/sr"
    assert registry_settings(urls, "it")["basic.auth.user.info"] == f"app:{password}"
    assert init(payments(), None, "--schema-registry", urls)[0].predictions.schema_registry == {
        "url": "http://127.0.0.1:1,http://127.0.0.1:2/sr",
        "basic.auth.user.info": "exported",
    }


def test_a_registry_is_a_url_or_a_variable():
    assert registry_settings("${REGISTRY}", "it") == {"url": "${REGISTRY}"}
    with pytest.raises(ConfigError, match="needs a URL"):
        registry_settings("app:secret@127.0.0.1:1", "it")
