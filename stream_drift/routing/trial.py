"""A made-up incident that shows whether each receiver can be reached."""

import time

import msgspec

from stream_drift import timeline
from stream_drift.config import Config, Monitor
from stream_drift.events import Alert, AlertFiring, AlertResolved, Span, attributes, encode_event, stable_id
from stream_drift.routing.endpoint import DeliveryError
from stream_drift.routing.ledger import Record
from stream_drift.routing.receivers import Alertmanager, Receiver
from stream_drift.timeline import MINUTE, to_datetime


def try_receiver(receiver: Receiver, config: Config, monitor: Monitor, open_for: int) -> str | None:
    """Fire a trial alert and resolve it after `open_for`. Returns the problem, if there is one."""
    now = timeline.now()
    name = f"{monitor.name}-trial"  # under the monitor's own name it could end a real alert in Alertmanager
    alert = Alert(
        monitor=name,
        alert_id=stable_id(config.name, name, now),
        status="firing",
        severity="warning",
        kind="data",
        summary="This is a test from `stream-drift route --test`. Nothing has drifted.",
        since=to_datetime(now),
        window=Span.between(now - monitor.window, now),
        findings=[],
        labels=monitor.labels,
        runbook=monitor.runbook,
    )
    ended = msgspec.structs.replace(alert, status="resolved")
    events = (
        AlertFiring(**attributes(config.name, name, now, "firing", now), data=alert),
        AlertResolved(**attributes(config.name, name, now + open_for, "resolved", now), data=ended),
    )
    firing, resolved = (Record(0, now, event, encode_event(event)) for event in events)
    try:
        if isinstance(receiver, Alertmanager):
            # It is left to lapse, since Alertmanager tells nobody of an alert that ends within its `group_wait`.
            receiver.lifetime = open_for + 2 * MINUTE
            receiver.send(firing, None, now)
        else:
            receiver.send(firing, None, now)
            time.sleep(open_for / 1000)
            receiver.send(resolved, firing, timeline.now())
    except DeliveryError as error:
        return str(error)
    return None
