import json
import logging
import sys
import time

import pytest
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.avro import AvroSerializer

from stream_drift.config.monitor import Source
from stream_drift.decode import RegistryOutage, decoder_for
from stream_drift.decode import registry as registry_module
from stream_drift.errors import ConfigError
from tests.support.decoding import decode, message, number, rows
from tests.support.registry import StandInRegistry, serialized

X = number("x")


def written(registry, x, kind="double"):
    schema = {"type": "record", "name": "R", "fields": [{"name": "x", "type": kind}]}
    return serialized(AvroSerializer(registry.client(), json.dumps(schema)), {"x": x})


def decoder_at(registry):
    return decoder_for(Source(topic="topic", format="avro", schema_registry=registry), [X])


@pytest.mark.parametrize("status", [500, 503, 401, 403, 404, 408, 429])
def test_an_outage_takes_nothing_and_rejects_nothing(registry, status):
    old, new = written(registry, 1), written(registry, 2, "long")
    decoder, batch = decoder_at(registry.url), [old, message(None), new]
    decoder.feed([old])
    registry.fail_with, registry.requests = status, []
    with pytest.raises(RegistryOutage, match=str(status)):
        decoder.feed(batch)
    decoder.feed([old])
    assert len(registry.requests) == 1
    registry.fail_with = None
    decoder.feed(batch)
    table = decoder.take()
    assert (rows(table, [X]), list(table.rejected)) == ([(0, 1), (1, 1), (2, 1), (4, 2)], [3])


def test_a_stopped_registry_is_an_outage():
    with StandInRegistry() as registry:
        record = written(registry, 1)
    with pytest.raises(RegistryOutage, match="ConnectError"):
        decoder_at(registry.url).feed([record])


def test_a_silent_registry_is_not_waited_for(registry):
    record = written(registry, 1)
    registry.delay = 30
    with pytest.raises(RegistryOutage, match="Timeout"):
        decoder_at(registry.url).feed([record])


def test_only_the_registry_s_word_or_bad_framing_rejects(registry):
    other = registry.client().register_schema("json", Schema("{}", "JSON"))
    good = written(registry, 1)
    registry.requests.clear()
    records = [b"\0\0\0\0\x63\0"] * 50 + [b"\0" + other.to_bytes(4) + b"{}", b'{"x": 1}', b"", b"\0\xff\0\0\0\0", good]
    table = decode(records, [X], format="avro", schema_registry=registry.url)
    assert rows(table, [X]) == [(54, 1)]
    assert "does not have" in table.rejected[0]
    assert "is not Avro" in table.rejected[50]
    assert all("no Schema Registry prefix" in table.rejected[place] for place in (51, 52, 53))
    assert len(registry.requests) == 3


def test_an_unknown_id_is_asked_for_again_later(registry, monkeypatch):
    monkeypatch.setattr(registry_module, "_REMEMBER_UNKNOWN_SECONDS", 0)
    decoder, early = decoder_at(registry.url), message(b"\0\0\0\0\x01\x02")
    decoder.feed([early])
    written(registry, 1, "long")
    decoder.feed([early])
    assert rows(decoder.take(), [X]) == [(1, 1)]


def test_many_unknown_ids_are_looked_up_over_several_short_tries(registry, monkeypatch):
    monkeypatch.setattr(registry_module, "_LOOKUP_SECONDS", 0.1)
    decoder, batch = decoder_at(registry.url), [message(b"\0" + number.to_bytes(4)) for number in range(10)]
    registry.delay, tries, deadline = 0.05, 0, time.monotonic() + 60
    while time.monotonic() < deadline:
        tries += 1
        try:
            decoder.feed(batch)
            break
        except RegistryOutage:
            continue
    assert tries > 1
    assert len(decoder.take().rejected) == len(registry.requests) == 10


def test_credentials_are_used_and_never_shown(caplog):
    caplog.set_level(logging.DEBUG)
    with StandInRegistry("me:s3cret/") as registry:
        record = written(registry, 1)
        for settings in (
            registry.url.replace("//", "//me:s3cret%2F@"),
            registry.url.replace("//", "//me:s3cret/@"),
            {"url": registry.url.replace("http://", "HTTP://@"), "basic.auth.user.info": "me:s3cret/"},
        ):
            assert rows(decode([record], [X], format="avro", schema_registry=settings), [X]) == [(0, 1)]
        with pytest.raises(RegistryOutage, match="credentials") as outage:
            decoder_at(registry.url.replace("//", "//me:s3cret-not@")).feed([record])
    assert "s3cret" not in caplog.text + str(outage.value)


@pytest.mark.parametrize(
    "settings",
    [
        "me:s3cret@127.0.0.1",
        "http://me:s3cret",
        "http://me:s3cret@127.0.0.1/a@localhost",
        {},
        {"url": "http://127.0.0.1", "pasword": "s3cret"},
    ],
)
def test_bad_settings_are_config_errors(settings):
    with pytest.raises(ConfigError, match="schema_registry") as error:
        decoder_at(settings)
    assert "s3cret" not in str(error.value)


def test_a_missing_extra_is_named(registry, monkeypatch):
    monkeypatch.delitem(sys.modules, "stream_drift.decode.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(ConfigError, match=r"stream-drift\[avro\]"):
        decoder_at(registry.url)
