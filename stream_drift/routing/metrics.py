"""The router's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from stream_drift.config.service import host_and_port
from stream_drift.errors import ConfigError

REGISTRY = CollectorRegistry()
MESSAGES = Counter(
    "stream_drift_route_messages_total",
    "Attempts to send an alert event, by result: delivered, failed (to be retried) or refused (given up).",
    ["receiver", "result"],
    registry=REGISTRY,
)
QUEUED = Gauge("stream_drift_route_queued_events", "Alert events waiting to be sent.", ["receiver"], registry=REGISTRY)
FAILING = Gauge("stream_drift_route_failing", "1 while the last attempt has failed.", ["receiver"], registry=REGISTRY)


def serve_metrics(address: str) -> None:
    try:
        host, port = host_and_port(address)
        start_http_server(port, host, REGISTRY)
    except (OSError, ValueError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {address}: {error}. Give --http a free HOST:PORT.") from None
