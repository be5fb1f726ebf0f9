"""The monitors that share one partition of the judge's input, and so one commit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_drift.blocks import JudgeInput, Retire
from stream_drift.codec import Buffer, unpack, verify
from stream_drift.config import Config
from stream_drift.events import AnyEvent
from stream_drift.judge.alerts import Alerts
from stream_drift.judge.scratch import CacheError, Scratch
from stream_drift.judge.stage import Judge
from stream_drift.judge.store import Store

_PARKED, _RETIRED = "parked/", "retired"


class MonitorError(Exception):
    """One monitor's judge raised, and its state in memory can no longer be trusted. Nor can this docket."""

    def __init__(self, monitor: str) -> None:
        super().__init__(monitor)
        self.monitor = monitor


class Docket:
    """Call `restore` with each committed value, then `start`.

    Input for a monitor that this worker cannot judge, because its config lacks it or it is `set_aside`, is parked
    in the monitor's state for the next worker that can. `prepare` is given each new judge.
    """

    def __init__(
        self, config: Config, scratch: Scratch, set_aside: frozenset[str], prepare: Callable[[Judge], None]
    ) -> None:
        self._config, self._scratch, self._prepare = config, scratch, prepare
        self._monitors = {monitor.name: monitor for monitor in config.monitors if monitor.name not in set_aside}
        self._set_aside = set_aside
        self._stores: dict[str, Store] = {}
        self._parked: dict[str, list[str]] = {}
        self._retired: set[str] = set()
        self._changed: set[str] = set()
        self._busy: dict[str, None] = {}  # in the order of their next turns
        self.judges: dict[str, Judge] = {}
        self.events: list[AnyEvent] = []

    def _store(self, name: str) -> Store:
        if name not in self._stores:
            self._stores[name] = Store(self._scratch)
        return self._stores[name]

    def holds(self, name: str) -> bool:
        return name in self._stores

    def restore(self, key: str, packed: Buffer | None) -> None:
        name, _, inner = key.partition("/")
        self._store(name).restore(inner, packed)

    def start(self) -> None:
        for name, store in self._stores.items():
            self._parked[name] = store.keys(_PARKED)
            if store.get(_RETIRED, bool):
                self._retired.add(name)
                if name not in self._monitors and name not in self._set_aside:
                    store.delete(_RETIRED)  # it has left the config, so its name is free from the next start on
            elif name in self._monitors and store.keys():
                self._busy[name] = None

    @contextmanager
    def _judging(self, name: str) -> Iterator[Judge]:
        try:
            if name not in self.judges:
                self.judges[name] = Judge(self._config, self._monitors[name], self._store(name))
                self._prepare(self.judges[name])
            judge = self.judges[name]
            yield judge
        except CacheError:
            raise
        except Exception as error:
            raise MonitorError(name) from error
        self.events += judge.events
        judge.events = []
        self._changed.add(name)

    def receive(self, packed: Buffer) -> None:
        verify(packed)
        message: JudgeInput = unpack(packed, JudgeInput)  # type: ignore[arg-type]
        name = message.monitor
        if name in self._retired:
            return
        if isinstance(message, Retire):
            self._retire(name)
        elif name not in self._monitors or self._parked.get(name):
            parked = self._parked.setdefault(name, [])
            parked.append(f"{_PARKED}{int(parked[-1].removeprefix(_PARKED)) + 1 if parked else 0:012d}")
            self._store(name).put_packed(parked[-1], packed)
        else:
            with self._judging(name) as judge:
                judge.receive(message)
            self._busy[name] = None

    def _retire(self, name: str) -> None:
        store = self._store(name)
        self.events += Alerts(self._config, name, store).resolve_all("was retired")
        store.clear()
        store.put(_RETIRED, True)
        self._retired.add(name)
        self._changed.discard(name)
        for by_name in (self.judges, self._busy, self._parked):
            by_name.pop(name, None)

    def step(self) -> bool:
        """Give the next monitor that has work one step, and return whether any may have more."""
        if not self._busy:
            return False
        name = next(iter(self._busy))
        del self._busy[name]
        with self._judging(name) as judge:
            if judge.step() or self._unpark(judge):
                self._busy[name] = None
        return bool(self._busy)

    def _unpark(self, judge: Judge) -> bool:
        if not (parked := self._parked.get(judge.monitor.name)):
            return False
        key, store = parked.pop(0), self._store(judge.monitor.name)
        judge.receive(store.read(key, JudgeInput, copy=True))  # type: ignore[arg-type]
        store.delete(key)
        return True

    def save(self) -> None:
        for name in sorted(self._changed):
            with self._judging(name) as judge:
                judge.save()
        self._changed.clear()

    def changes(self) -> Iterator[tuple[str, Buffer | None]]:
        """After `save`: what must be committed together with `events`."""
        for name, store in self._stores.items():
            for key, packed in store.changes():
                yield f"{name}/{key}", packed

    def mark_committed(self) -> None:
        self.events = []
        for store in self._stores.values():
            store.mark_committed()

    def close(self) -> None:
        for store in self._stores.values():
            store.clear()
