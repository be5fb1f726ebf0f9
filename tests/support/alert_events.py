"""Made-up alert events, for testing what reads them."""

from stream_drift.events import Alert, AlertFiring, AlertResolved, AlertUpdated, Finding, Span, attributes
from stream_drift.timeline import HOUR, now, to_datetime

_TYPES = {"firing": AlertFiring, "updated": AlertUpdated, "resolved": AlertResolved}


def alert_event(change, incident, at=None, **fields):
    """`change` is firing, updated or resolved. The incident's name is also its monitor's, unless that is given."""
    at = now() if at is None else at
    finding = Finding(feature="amount", test="psi", observed=0.5, expected=0.0, limit=0.2, text="amount rose")
    defaults = {
        "monitor": incident,
        "alert_id": incident,
        "status": "resolved" if change == "resolved" else "firing",
        "severity": "warning",
        "kind": "data",
        "summary": "amount rose from 10 to 20",
        "since": to_datetime(at - 2 * HOUR),
        "window": Span.between(at - HOUR, at),
        "findings": [finding],
    }
    alert = Alert(**defaults | fields)
    return _TYPES[change](**attributes("test", alert.monitor, at, incident, change, at), data=alert)
