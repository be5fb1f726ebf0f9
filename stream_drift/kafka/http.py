"""A worker's HTTP port: metrics, health and the report. Nothing that it serves changes anything."""

from __future__ import annotations

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from msgspec import DecodeError
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from stream_drift.config import Config
from stream_drift.config.service import host_and_port
from stream_drift.errors import ConfigError, StreamDriftError
from stream_drift.events import AnyEvent, decode_event
from stream_drift.kafka.clients import connect
from stream_drift.kafka.reading import read_topic

_log = logging.getLogger(__name__)
_REPORT_EVENTS = 200_000  # the most recent of each partition
_REPORT_REST = 5  # a report is kept for this many times as long as it took, so that viewers cannot starve the worker


class LiveReport:
    """Built from the scores and alerts topics, so any worker can show every monitor."""

    def __init__(self, config: Config) -> None:
        self._config, self._lock = config, threading.Lock()
        self._page, self._fresh_until = b"", 0.0

    def page(self) -> bytes:
        from stream_drift.report import render_report

        with self._lock:
            if (began := time.monotonic()) >= self._fresh_until:
                self._page = render_report(self._events(), self._config.name).encode()
                self._fresh_until = time.monotonic() + _REPORT_REST * (time.monotonic() - began)
            return self._page

    def _events(self) -> Iterator[AnyEvent]:
        config, admin = self._config, connect(self._config)
        monitors = {monitor.name.encode() for monitor in config.monitors}
        for topic in dict.fromkeys((config.topics.scores, config.topics.alerts)):
            for message in read_topic(config, admin, topic, _REPORT_EVENTS):
                with suppress(DecodeError):  # the topics may be shared
                    if message.key() in monitors:
                        event = decode_event(message.value() or b"")
                        if event.source == f"/stream-drift/{config.name}":
                            yield event


class _Ipv6Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6


def serve(
    config: Config, registry: CollectorRegistry, checks: dict[str, Callable[[], str | None]]
) -> ThreadingHTTPServer:
    """Start serving in the background. `checks` maps a path to what is wrong, if anything."""
    report = LiveReport(config)

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def handle(self) -> None:
            with suppress(ConnectionError):  # probes and browsers hang up at any moment
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._reply(HTTPStatus.OK, encode(registry), content_type)
            elif path in checks:
                problem = checks[path]()
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, (problem or "").encode())
            elif path in ("/", "/report"):
                self._report()
            else:
                self._reply(HTTPStatus.NOT_FOUND)

        def _report(self) -> None:
            from stream_drift.report import CONTENT_SECURITY_POLICY

            try:
                self._reply(HTTPStatus.OK, report.page(), "text/html; charset=utf-8", CONTENT_SECURITY_POLICY)
            except StreamDriftError as error:
                _log.warning("No report: %s", error)
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE)

        def _reply(
            self, status: HTTPStatus, body: bytes = b"", kind: str = "text/plain", policy: str = "default-src 'none'"
        ) -> None:
            body = body or f"{status.phrase}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", policy)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object, **__: object) -> None:
            pass

    try:
        host, port = host_and_port(config.http)
        server = (_Ipv6Server if ":" in host else ThreadingHTTPServer)((host, port), Handler)
    except (OSError, OverflowError, ValueError) as error:
        raise ConfigError(
            f"Cannot listen on {config.http}: {error}. Give each worker on a host its own HOST:PORT in `http` or "
            "--http; port 0 picks a free one."
        ) from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    _log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, server.server_port)
    return server
