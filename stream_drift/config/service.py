"""The settings that all monitors of one consumer group share."""

from collections import Counter
from typing import Annotated, Literal

from msgspec import Meta, field

from stream_drift import limits
from stream_drift.config.monitor import Monitor, Name, Registry, Scalar, Section, TopicName, require
from stream_drift.config.routes import Route, Url
from stream_drift.errors import ConfigError
from stream_drift.timeline import MINUTE, SECOND, Duration


def host_and_port(address: str) -> tuple[str, int]:
    """An IPv6 host comes without its brackets. A port alone is on loopback."""
    host, _, port = address.rpartition(":")
    return host.strip("[]") or "127.0.0.1", int(port)


class Topics(Section):
    """The topics that the service writes."""

    alerts: TopicName = "drift-events"
    scores: TopicName = "drift-scores"
    rejected: TopicName = "drift-rejected"


class Config(Section, kw_only=True):
    """The config file of stream-drift."""

    monitors: Annotated[list[Monitor], Meta(min_length=1, max_length=limits.MONITORS)]
    name: Name = "stream-drift"
    kafka: dict[str, Scalar] = {}
    schema_registry: Registry | None = None
    topics: Topics = field(default_factory=Topics)
    start: Literal["earliest", "latest"] = "earliest"
    http: Annotated[str, Meta(pattern=r"^.+:\d{1,5}$")] = "127.0.0.1:9464"
    public_url: Url | None = None
    state_dir: str = ".stream-drift"
    idle: Duration = Duration(MINUTE)
    flush: Duration = Duration(5 * SECOND)
    routes: list[Route] = []

    def __post_init__(self) -> None:
        name, uses = Counter(monitor.name for monitor in self.monitors).most_common(1)[0]
        require(uses == 1, f"two monitors are named {name!r}; rename one")
        require(self.idle > 0 and self.flush > 0, "`idle` and `flush` must be longer than 0")
        written = (self.topics.alerts, self.topics.scores, self.topics.rejected)
        for monitor in self.monitors:
            for source in monitor.sources.values():
                require(source.topic not in written, f"topic {source.topic!r} is both read and written; rename one")
                source.schema_registry = source.schema_registry or self.schema_registry
                require(
                    source.format == "json" or source.schema_registry,
                    f"monitor {monitor.name!r} reads {source.format}, which needs `schema_registry`; add its URL",
                )

    def monitor(self, name: str | None) -> Monitor:
        """The monitor that a command names, or the only one."""
        for monitor in self.monitors:
            if monitor.name == name or (name is None and len(self.monitors) == 1):
                return monitor
        names = ", ".join(monitor.name for monitor in self.monitors)
        raise ConfigError(f"{f'No monitor is named {name!r}' if name else 'Name a monitor'}: choose from {names}.")
