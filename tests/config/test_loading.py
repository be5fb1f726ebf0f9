import json

import pytest

from stream_drift.config import load_config
from stream_drift.config.service import host_and_port
from stream_drift.errors import ConfigError
from stream_drift.timeline import DAY, HOUR, MINUTE
from tests.support.streams import MONDAY, config, monitor

SMALLEST = "monitors: [{name: m, predictions: {topic: p, features: {x: numeric}}}]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "drift.yaml").write_text(text)
        return load_config(tmp_path / "drift.yaml", **options)

    return load


def test_the_smallest_config_gets_safe_defaults(load):
    settings = load(SMALLEST)
    (only,) = settings.monitors
    assert (settings.http, settings.idle, only.window, only.grace) == ("127.0.0.1:9464", MINUTE, HOUR, 5 * MINUTE)
    assert (only.reference.method, only.thresholds.method) == ("decomposed", "learned")


def test_variables_come_from_the_environment_and_stay_text(load, monkeypatch):
    text = SMALLEST + "kafka:\n  sasl.password: ${PASSWORD}\n"
    with pytest.raises(ConfigError, match=r"\$\{PASSWORD\}, which is not in the environment"):
        load(text)
    assert load(text, unused=["kafka"]).kafka == {}
    monkeypatch.setenv("PASSWORD", "a: b #{c")
    assert load(text).kafka == {"sasl.password": "a: b #{c"}


def test_yaml_keeps_words_and_codes_as_written(load):
    settings = load(
        "monitors: [{name: m, predictions: {topic: p, where: {country: NO, zip: 01234}, features: {on: numeric}}}]"
    )
    assert settings.monitors[0].predictions.where == {"country": "NO", "zip": "01234"}
    assert list(settings.monitors[0].features) == ["on"]


def test_short_spellings_mean_the_same():
    days = {"from": "2024-01-01", "to": "2024-01-02"}
    short = monitor(reference="fixed", thresholds="fixed", special_days=[[*days.values()]], labels={"tier": 1})
    short["outcomes"]["max_silence"] = "learned"
    fixed = {"method": "fixed"}
    assert config(short) == config(
        monitor(reference=fixed, thresholds=fixed, special_days=[days], labels={"tier": "1"})
    )


def test_a_reference_file_is_found_beside_the_config(load, tmp_path):
    settings = load(json.dumps({"monitors": [monitor(reference={"file": "train.csv"})]}))
    assert settings.monitors[0].reference.file == str(tmp_path / "train.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        (SMALLEST + "name: a\nname: b", "line 3: `name` is set twice"),
        (SMALLEST + "kafka:\n  sasl.password: *hunter2", "line 3"),
        (SMALLEST + "kafka:\n  sasl.password: 'hunter2\n", "line"),
        (SMALLEST + "routes: [{type: slack, url: hunter2}]", r"routes\[0\].url"),
        (SMALLEST + "kafka: &a {x: *a}", "contains itself"),
        ("\0", "not YAML"),
    ],
)
def test_bad_files_name_the_place_and_quote_no_secret(load, text, message):
    with pytest.raises(ConfigError, match=message) as error:
        load(text)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"windw": "1h"}, r"monitors\[0\].*`windw`.*Did you mean `window`"),
        ({"window": 60}, "with a unit"),
        ({"window": "40d"}, "between 1s and 31d"),
        ({"timezone": "Paris"}, "unknown `timezone`"),
        ({"task": None}, "`outcomes` needs `task`"),
        ({"thresholds": {"psi": 0.3}}, "`psi` only has an effect with `method: fixed`"),
        ({"thresholds": {"method": "fixed", "false_pages_per_year": 2}}, "only has an effect with `method: learned`"),
        ({"reference": {"current": "1d"}}, "only has an effect with `method: rolling`"),
        ({"reference": {"method": "rolling", "current": "1h"}}, "cannot be shorter than `window`"),
        ({"predictions": {"envelope": "kserve", "explode": "instances"}}, "remove `explode`"),
        ({"classes": ["a"]}, "only has an effect with `task: multiclass`"),
        ({"ignore": ["amout"]}, "'amout', which is not a feature"),
        ({"redact": ["email"]}, "'email', which is not a feature"),
        ({"special_days": ["xmas"]}, "write 2026-12-25"),
        ({"predictions": {"features": {"x": "numerical"}}}, "Did you mean `numeric`"),
        ({"predictions": {"features": {f"x{n}": "numeric" for n in range(2_001)}}}, "length <= 2000"),
        ({"segments": list("abcdefghi")}, "length <= 8"),
        ({"predictions": {"id": ["a", "b"]}}, "same number of parts"),
        ({"predictions": {"format": "avro"}}, "needs `schema_registry`"),
        ({"predictions": {"topic": "drift-events"}}, "both read and written"),
        ({"outcomes": {"horizon": "2000d"}, "window": "1m"}, "spans over 100,000 windows"),
        ({"outcomes": {"if_absent": "never"}}, "`outcomes.if_absent` must be 0 or 1"),
        ({"outcomes": {"map": {"fraud": 2}}}, "`outcomes.map` must be 0 or 1"),
        ({"outcomes": {"reduce": "sum"}}, "sum of binary labels"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        config(monitor(**settings))


def test_special_days_are_local_dates_ranges_and_month_ends():
    days = ["2024-01-03", "2024-01-10..2024-01-11", {"from": "2024-02-02", "to": "2024-02-02"}, "month_end"]
    (only,) = config(monitor(special_days=days, timezone="Asia/Tokyo")).monitors
    midnights = [MONDAY - 9 * HOUR + day * DAY for day in range(61)]
    assert [day for day, at in enumerate(midnights) if only.is_special(at, at + DAY)] == [2, 9, 10, 30, 32, 59]


@pytest.mark.parametrize(
    ("address", "host"),
    [("0.0.0.0:9464", "0.0.0.0"), ("[::1]:9464", "::1"), (":9464", "127.0.0.1"), ("9464", "127.0.0.1")],
)
def test_an_address_leaves_loopback_only_if_it_names_a_host(address, host):
    assert host_and_port(address) == (host, 9464)
