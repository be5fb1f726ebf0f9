"""One member of the group: both stages, in turn, on one thread."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from confluent_kafka import KafkaException

from stream_drift.config import Config
from stream_drift.errors import ClusterError
from stream_drift.events import AnyEvent
from stream_drift.judge.docket import MonitorError
from stream_drift.judge.scratch import CacheError
from stream_drift.kafka.clients import RefusedError, connect, failure
from stream_drift.kafka.grants import require_grants
from stream_drift.kafka.health import Health
from stream_drift.kafka.holdups import Holdups
from stream_drift.kafka.http import serve
from stream_drift.kafka.judging import Judging
from stream_drift.kafka.metrics import Metrics
from stream_drift.kafka.slot import Slot
from stream_drift.kafka.summarising import Summarising
from stream_drift.kafka.topics import JUDGE_PARTITIONS, prepare_topics

_log = logging.getLogger(__name__)
_CACHE_FAILURES, _CACHE_FAILURE_SPAN = 3, 600.0


class Worker:
    """`embedded_partitions` is for librdkafka's embedded cluster, whose topics can be neither made nor checked."""

    def __init__(
        self,
        config: Config,
        stop: threading.Event,
        on_events: Callable[[list[AnyEvent]], None] | None = None,
        embedded_partitions: int | None = None,
    ) -> None:
        self._config, self._stop, self._on_events, self._embedded = config, stop, on_events, embedded_partitions
        self._health = Health()
        self._metrics = Metrics(config)
        self._cache_failures: list[float] = []

    def run(self) -> None:
        """Work until `stop` is set. An outage after the start is waited out."""
        try:
            self._work()
        except KafkaException as error:
            raise failure(error.args[0], "running the worker") from None
        _log.info("Stopped")

    def _work(self) -> None:
        config, metrics = self._config, self._metrics
        with ExitStack() as stack:
            slot = stack.enter_context(closing(Slot(config.state_dir)))
            checks = {"/healthz": self._health.why_not_alive, "/readyz": self._health.why_not_ready}
            server = stack.enter_context(serve(config, metrics.registry, checks))
            stack.callback(server.shutdown)
            admin = connect(config)
            if not self._embedded:
                prepare_topics(admin, config)
                require_grants(admin, config)
            partitions = self._embedded or JUDGE_PARTITIONS
            judging = stack.enter_context(closing(Judging(config, admin, slot.worker_id, metrics, slot.folder)))
            judging.on_events = self._on_events or judging.on_events
            summarising = stack.enter_context(closing(Summarising(config, admin, slot.worker_id, metrics, partitions)))
            holdups = None if self._embedded else Holdups(config, admin)
            while not self._stop.is_set():
                self._guarded("summarise", lambda: summarising.turn(brief=judging.busy), summarising.reset)
                self._guarded("judge", judging.turn, judging.reset)
                admin.poll(0)
                self._health.turned((holdups.problem() if holdups else None) or summarising.problem or judging.problem)
            # Whatever cannot be committed now is simply read again by the next owner.
            with suppress(ClusterError, KafkaException, CacheError, MonitorError):
                summarising.commit()
                judging.commit()

    def _guarded(self, stage: str, turn: Callable[[], None], reset: Callable[[], None]) -> None:
        """After a failure, a stage goes back to what is committed."""
        began = time.thread_time()
        try:
            turn()
            self._metrics.cpu.labels(stage).inc(time.thread_time() - began)
        except RefusedError:
            raise
        except (ClusterError, KafkaException, CacheError) as error:
            if isinstance(error, CacheError):
                self._cache_failures.append(time.monotonic())
                if sum(at > time.monotonic() - _CACHE_FAILURE_SPAN for at in self._cache_failures) > _CACHE_FAILURES:
                    raise
            self._health.failed(
                failure(error.args[0], f"the {stage} stage") if isinstance(error, KafkaException) else error
            )
            reset()
            self._stop.wait(1)
