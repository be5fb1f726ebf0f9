"""`route` as a process, on real Kafka, with a real Alertmanager."""

import json
import socket
import time
from datetime import datetime
from itertools import pairwise

import requests
from confluent_kafka import Producer

from stream_drift.events import encode_event
from stream_drift.timeline import DAY, HOUR, now, to_datetime
from tests.support.alert_events import alert_event
from tests.support.tools import free_port, wait_for

KEY = "0123456789abcdef0123456789abcdef"


def changes(hook):
    return [(event["type"].split(".")[-1], event["subject"]) for event in hook.accepted]


def test_an_incident_reaches_every_kind_of_receiver(service, alertmanager, stand_in):
    pager, chat, hook = stand_in(202), stand_in(), stand_in()
    service.configure(
        [
            {"type": "alertmanager", "urls": [alertmanager.url]},
            {"type": "pagerduty", "routing_key": KEY, "url": pager.url},
            {"type": "slack", "url": chat.url},
            {"type": "webhook", "url": hook.url},
        ]
    )
    router = service.start_router()
    about = {"labels": {"team": "risk"}, "runbook": "https://wiki.example/drift"}
    firing = alert_event("firing", "m", **about)
    service.publish(firing)
    (alert,) = router.wait_for(lambda: alertmanager.notified("firing", severity="warning"))
    assert alert["labels"].items() >= {"alertname": "DataDrift", "monitor": "m", "team": "risk"}.items()
    assert alert["annotations"]["summary"] == firing.data.summary
    assert alert["annotations"]["runbook_url"] == about["runbook"]
    assert datetime.fromisoformat(alert["startsAt"]) == firing.data.since

    service.publish(alert_event("updated", "m", severity="critical", **about))
    router.wait_for(lambda: alertmanager.notified("firing", severity="critical"))
    assert [alert["labels"]["severity"] for alert in alertmanager.active()] == ["critical"]

    service.publish(alert_event("resolved", "m", severity="warning", **about))
    router.wait_for(lambda: alertmanager.notified("resolved", severity="critical"))
    assert alertmanager.active() == []

    router.wait_for(lambda: all(len(each.accepted) == 3 for each in (pager, chat, hook)))
    assert [event["event_action"] for event in pager.accepted] == ["trigger", "trigger", "resolve"]
    assert {(event["dedup_key"], event["routing_key"]) for event in pager.accepted} == {("m", KEY)}
    assert [message["text"].split()[0] for message in chat.accepted] == ["Firing", "Updated", "Resolved:"]
    assert all(later.at - earlier.at >= 1 for earlier, later in pairwise(chat.requests))
    assert hook.accepted[0] == json.loads(encode_event(firing))
    assert hook.requests[0].headers["Content-Type"] == "application/cloudevents+json"
    assert router.stop() == 0


def test_restarts_keep_alertmanager_informed_and_repeat_nothing_else(service, alertmanager, stand_in):
    hook = stand_in()
    service.configure(
        [{"type": "alertmanager", "urls": [alertmanager.url], "resend": "1s"}, {"type": "webhook", "url": hook.url}]
    )
    router = service.start_router()
    service.publish(alert_event("firing", "a"), alert_event("firing", "b"))
    router.wait_for(lambda: len(alertmanager.active()) == 2 and len(hook.accepted) == 2)

    alertmanager.stop()
    alertmanager.start()
    router.wait_for(lambda: len(alertmanager.active()) == 2, "open alerts to be sent again")

    router.kill()
    service.publish(alert_event("updated", "a", severity="critical"))
    router = service.start_router()
    router.wait_for(lambda: alertmanager.active(severity="critical") and len(hook.accepted) == 3)
    assert len(alertmanager.active(monitor="a")) == 1

    assert router.stop() == 0
    alertmanager.stop()
    alertmanager.start()
    service.publish(alert_event("resolved", "a"))
    router = service.start_router()
    router.wait_for(lambda: alertmanager.active(monitor="b") and len(hook.accepted) == 4)
    assert alertmanager.active(monitor="a") == []
    assert sorted(changes(hook)) == [("firing", "a"), ("firing", "b"), ("resolved", "a"), ("updated", "a")]


def test_dead_receivers_block_nobody_and_lose_nothing(service, alertmanager, stand_in, stack):
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    failing, healthy = stand_in(503), stand_in()
    peers = [f"http://127.0.0.1:{silent.getsockname()[1]}", f"http://user:hunter2@127.0.0.1:{free_port()}"]
    service.configure(
        [
            {"type": "alertmanager", "urls": [*peers, alertmanager.url]},
            {"type": "webhook", "url": f"{failing.url}/hunter2", "headers": {"Authorization": "Bearer hunter2"}},
            {"type": "webhook", "url": healthy.url},
        ]
    )
    port = free_port()
    router = service.start_router("--http", f"127.0.0.1:{port}")
    service.publish(alert_event("firing", "a"))
    router.wait_for(lambda: alertmanager.active() and healthy.accepted)
    assert "no answer" not in router.output  # the silent peer's first attempt has not even timed out
    service.publish(alert_event("resolved", "a"))
    router.wait_for(lambda: len(failing.requests) >= 3 and len(healthy.accepted) == 2)
    first, second, third = (request.at for request in failing.requests[:3])
    assert second - first >= 0.8
    assert third - second >= 1.6
    metrics = requests.get(f"http://127.0.0.1:{port}/metrics", timeout=30).text
    assert any(line.startswith("stream_drift_route_failing") and line.endswith("1.0") for line in metrics.splitlines())

    silent.close()
    assert router.stop() == 0
    assert "hunter2" not in router.output + metrics
    failing.status = 200
    service.start_router().wait_for(lambda: len(failing.accepted) == 2)
    assert changes(failing) == changes(healthy) == [("firing", "a"), ("resolved", "a")]
    assert failing.requests[-1].headers["Authorization"] == "Bearer hunter2"


def test_a_refused_or_unreadable_message_is_passed_over_and_a_throttled_one_waits(service, stand_in):
    hook = stand_in(answers=[(400, {}), (429, {"Retry-After": "3"})])
    service.configure([{"type": "webhook", "url": hook.url}])
    router = service.start_router()
    service.broker.produce(service.alerts, [b"not json", None, {"type": "streamdrift.alert.firing"}], key="a")
    service.publish(alert_event("firing", "a"), alert_event("resolved", "a"))
    router.wait_for(lambda: hook.accepted)
    assert [(request.body["data"]["status"], request.status) for request in hook.requests] == [
        ("firing", 400),
        ("resolved", 429),
        ("resolved", 200),
    ]
    assert hook.requests[2].at - hook.requests[1].at >= 3


def test_a_replay_under_a_live_router_pages_only_for_what_is_still_open(bare_service, stand_in):
    service, pager, start = bare_service, stand_in(202), now() - 90 * DAY
    service.configure([{"type": "pagerduty", "routing_key": KEY, "url": pager.url, "settle": "3s"}])
    router = service.start("route")
    router.wait_for(lambda: "Waiting" in router.output, "the router to find that its topic is not there yet")
    service.create_topics()
    router.wait_for(lambda: "forwarding" in router.output)

    scores = Producer(service.broker.settings)
    service.publish(alert_event("firing", "over", start, monitor="m"))
    for hour in range(30):  # twice as long as `settle`
        scores.produce(
            service.scores, json.dumps({"subject": "m", "time": to_datetime(start + hour * HOUR).isoformat()})
        )
        scores.flush()
        time.sleep(0.2)
    service.publish(alert_event("resolved", "over", start + 2 * DAY, monitor="m"))
    service.publish(alert_event("firing", "open", start + 3 * DAY, monitor="m"))
    router.wait_for(lambda: pager.accepted)
    service.publish(alert_event("resolved", "open", start + 4 * DAY, monitor="m"))
    router.wait_for(lambda: len(pager.accepted) > 1)
    assert [(event["event_action"], event["dedup_key"]) for event in pager.accepted] == [
        ("trigger", "open"),
        ("resolve", "open"),
    ]


def test_two_routers_share_the_work_and_skip_aborted_events(service, stand_in):
    hook = stand_in()
    service.configure([{"type": "webhook", "url": hook.url}])
    first, second = service.start_router(), service.start_router()
    producer = Producer(service.broker.settings | {"transactional.id": service.name})
    producer.init_transactions()
    for finish, names in [(producer.abort_transaction, "xyz"), (producer.commit_transaction, "abcdef")]:
        producer.begin_transaction()
        for name in names:
            producer.produce(service.alerts, encode_event(alert_event("firing", name)), key=name)
        producer.flush()
        finish()
    wait_for(lambda: len(hook.accepted) >= 6)
    assert first.stop() == 0
    service.publish(*(alert_event("resolved", name) for name in "abcdef"))
    second.wait_for(lambda: len(hook.accepted) >= 12)
    assert sorted(changes(hook)) == [(change, name) for change in ("firing", "resolved") for name in "abcdef"]
    admin = service.broker.admin()
    groups = [group.group_id for group in admin.list_consumer_groups().result().valid]
    assert any(group.startswith(f"{service.name}-route-webhook-") for group in groups)


def test_the_router_outlives_its_broker_under_the_new_group_protocol(bare_service, start_broker, stand_in):
    service, hook = bare_service, stand_in()
    service.broker = start_broker()
    service.create_topics()
    service.configure([{"type": "webhook", "url": hook.url}], {"group.protocol": "consumer"})
    router = service.start_router()
    service.publish(alert_event("firing", "a"))
    router.wait_for(lambda: hook.accepted)
    service.broker.restart()
    service.publish(alert_event("resolved", "a"))
    router.wait_for(lambda: len(hook.accepted) > 1)
    assert changes(hook) == [("firing", "a"), ("resolved", "a")]
