"""What receivers are sent, and `route --test`. No broker is needed."""

import json
import subprocess
import sys

import pytest
import yaml

from stream_drift.config import parse_config
from stream_drift.errors import ConfigError
from stream_drift.events import Finding, encode_event
from stream_drift.routing.endpoint import DeliveryError
from stream_drift.routing.ledger import Record
from stream_drift.routing.receivers import receivers_of
from stream_drift.timeline import DAY, now
from tests.support.alert_events import alert_event
from tests.support.tools import free_port

MONITORS = [{"name": "m", "predictions": {"topic": "unused", "prediction": "p"}, "labels": {"team": "risk"}}]


def receiver(**route):
    (only,) = receivers_of(parse_config({"monitors": MONITORS, "routes": [route]}).routes)
    return only


def record(*arguments, **fields):
    event = alert_event(*arguments, **fields)
    return Record(0, now(), event, encode_event(event))


def enormous():
    finding = Finding(test="psi", observed=1, expected=0, limit=0.2, text="\N{GRINNING FACE}" * 100_000)
    return record("firing", "m" * 100, summary="é" * 5000, findings=[finding] * 10)


def test_pagerduty_limits_are_kept(stand_in):
    pager = stand_in(202)
    receiver(type="pagerduty", routing_key="k" * 32, url=pager.url).send(enormous(), None, now())
    (request,) = pager.requests
    assert 500 < len(request.body["payload"]["summary"]) <= 1024
    assert request.body["payload"]["severity"] == "warning"
    assert request.body["payload"]["source"]
    assert int(request.headers["Content-Length"]) < 512_000


def test_slack_limits_are_kept(stand_in):
    chat = stand_in()
    receiver(type="slack", url=chat.url).send(enormous(), None, now())
    header, *sections = chat.accepted[0]["blocks"]
    assert len(header["text"]["text"]) <= 150
    assert [0 < len(section["text"]["text"]) <= 3000 for section in sections] == [True, True]


def test_a_value_cannot_mention_or_link_in_slack(stand_in):
    chat = stand_in()
    text = "<!channel> <https://evil.example|click> *now*"
    finding = Finding(test="psi", observed=1, expected=0, limit=0.2, text=text)
    receiver(type="slack", url=chat.url).send(record("firing", "m", summary=text, findings=[finding]), None, now())
    (message,) = chat.accepted
    assert "&lt;!channel&gt;" in message["text"]
    assert "<" not in json.dumps(message)
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}


def test_a_redirect_is_a_failure_and_is_not_followed(stand_in):
    elsewhere = stand_in()
    moved = stand_in(answers=[(307, {"Location": elsewhere.url})])
    with pytest.raises(DeliveryError, match="307"):
        receiver(type="webhook", url=moved.url).send(record("firing", "m"), None, now())
    assert elsewhere.requests == []


def test_repeating_an_end_does_not_end_the_next_incident_in_alertmanager(alertmanager):
    peer = receiver(type="alertmanager", urls=[alertmanager.url])
    first, second = (record("firing", name, monitor="m") for name in ("first", "second"))
    peer.send(first, None, now())
    peer.send(record("resolved", "first", monitor="m"), first, now())
    assert alertmanager.active() == []
    peer.send(second, None, now())
    peer.remind([], now())
    assert [alert["annotations"]["alert_id"] for alert in alertmanager.active()] == ["second"]


def test_an_onset_ahead_of_the_clock_fires_and_resolves_in_alertmanager(alertmanager):
    peer = receiver(type="alertmanager", urls=[f"{alertmanager.url}/"])
    firing = record("firing", "m", now() + DAY, labels={"severity": "page", "monitor": "other"})
    peer.send(firing, None, now())
    assert alertmanager.active(monitor="m", severity="page")
    peer.send(record("resolved", "m", now() + DAY), firing, now())
    assert alertmanager.active() == []


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ({"type": "slack", "url": "hooks.example/hunter2"}, "url"),
        ({"type": "webhook", "url": "http://127.0.0.1", "headers": {"Authorization": "hunter2\n"}}, "line break"),
        ({"type": "webhook", "url": "http://127.0.0.1/hunter2", "match": {"severity": "error"}}, "warning or critical"),
        ({"type": "pagerduty", "routing_key": "hunter2\n", "url": "http://127.0.0.1"}, "line break"),
        ({"type": "slack", "url": "http://127.0.0.1/hunter2\n"}, "line break"),
    ],
)
def test_a_bad_route_is_refused_without_showing_its_secret(route, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        receiver(**route)
    assert "hunter2" not in str(refusal.value)


def run_trial(folder, routes):
    (folder / "drift.yaml").write_text(yaml.safe_dump({"monitors": MONITORS, "routes": routes}))
    command = [sys.executable, "-m", "stream_drift", "route", "--config", "drift.yaml", "--test", "--for", "0"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_trial_alert_reaches_every_receiver_and_leaves_nothing_open(tmp_path, alertmanager, stand_in):
    pager = stand_in(202)
    routes = [
        {"type": "alertmanager", "urls": [alertmanager.url]},
        {"type": "pagerduty", "routing_key": "k" * 32, "url": pager.url, "match": {"severity": "critical"}},
    ]
    assert run_trial(tmp_path, routes).returncode == 0
    assert alertmanager.child.wait_for(lambda: alertmanager.notified("firing", monitor="m-trial", team="risk"))
    assert [event["event_action"] for event in pager.accepted] == ["trigger", "resolve"]


def test_a_trial_names_the_receiver_that_fails(tmp_path, stand_in):
    hook = stand_in()
    dead = f"http://127.0.0.1:{free_port()}/hunter2"
    result = run_trial(tmp_path, [{"type": "slack", "url": dead}, {"type": "webhook", "url": hook.url}])
    assert result.returncode == 1
    assert "slack-" in result.stdout
    assert "cannot connect" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr
    assert len(hook.accepted) == 2


def test_a_config_without_routes_is_refused(tmp_path):
    result = run_trial(tmp_path, [])
    assert result.returncode == 1
    assert "has no `routes`" in result.stderr
