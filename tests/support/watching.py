"""Closed windows made from plain columns, and a harness that shows them to the input and pipeline watches."""

import msgspec
import numpy as np

from stream_drift.blocks import SEGMENT, TIME
from stream_drift.columns import Coded, class_codes
from stream_drift.config import Monitor
from stream_drift.frame import Frame
from stream_drift.judge.evidence import ClosedWindow, PredictionRows, Seed
from stream_drift.judge.inputs import InputWatch
from stream_drift.judge.scratch import Scratch
from stream_drift.judge.store import Store
from stream_drift.summarise.rows import FEATURE
from stream_drift.summarise.sketching import OFFSET, PARTITION, Sketcher
from stream_drift.timeline import DAY, Duration

MONDAY = 19_723 * DAY  # 1 January 2024

_scratch = Scratch(memory_bytes=2**40)
_scratch.close()  # nothing spills, so its folder is not needed


def new_store():
    return Store(_scratch)


def monitor_of(features, window="1d", prediction=False, **settings):
    predictions = {"topic": "t", "features": features, **({"prediction": "prediction"} if prediction else {})}
    settings = {"name": "model", "window": window, "predictions": predictions, **settings}
    return msgspec.convert(settings, Monitor, dec_hook=lambda _, text: Duration.parse(text))


def coded(values):
    """An empty text is a missing one."""
    names, codes = np.unique(np.asarray(values, str), return_inverse=True)
    return Coded(np.where(names[codes] == "", -1, codes).astype(np.int32), names.tolist())


def window_of(monitor, index, columns, **flags):
    start, end = monitor.calendar.start(index), monitor.calendar.end(index)
    size = len(next(iter(columns.values()), ()))
    if not size:
        summary = Sketcher(monitor).empty_summary()
        return ClosedWindow(index, start, end, summary, special=monitor.is_special(start, end), **flags)
    times = np.linspace(start, end - 1, size).astype(np.int64)
    rows = Frame({TIME: times, PARTITION: np.zeros(size, np.int64), OFFSET: np.arange(size)}, {})
    for name, values in columns.items():
        if name in monitor.watched and monitor.watched[name].type == "numeric":
            rows.arrays[FEATURE + name] = np.asarray(values, float)
        else:
            rows.texts[FEATURE + name] = rows.texts[SEGMENT + name] = coded(values)
    predictions = None
    if monitor.segments and {"prediction", *monitor.segments} <= {*columns}:
        classes = rows.texts.get(FEATURE + "prediction")
        values = class_codes(classes.hashes()) if classes else rows[FEATURE + "prediction"]
        predictions = PredictionRows(values, {name: rows.texts[SEGMENT + name] for name in monitor.segments})
    summary, special = Sketcher(monitor).summary(rows), monitor.is_special(start, end)
    return ClosedWindow(index, start, end, summary, special=special, predictions=predictions, **flags)


def seed_of(monitor, columns, windows=()):
    return Seed(window_of(monitor, 0, columns).summary, lambda: windows)


class Watching:
    """Feeds consecutive windows from a Monday. `pages` and `resolved` count the windows seen at each."""

    def __init__(self, features, window="1d", **settings):
        self.monitor, self.store = monitor_of(features, window, **settings), new_store()
        self.watch = InputWatch(self.monitor, self.store)
        self.index = self.monitor.calendar.window_at(MONDAY)
        self.scores, self.pages, self.resolved, self.findings = [], [], [], []
        self.muted = set(self.monitor.ignore)

    @property
    def is_open(self):
        return len(self.pages) > len(self.resolved)

    def feed(self, columns, **flags):
        scores = self.watch.observe(window_of(self.monitor, self.index, columns, **flags), self.muted)
        self.index += 1
        self.scores.append(scores)
        self.note(scores.verdict)
        return scores

    def note(self, verdict):
        if verdict.findings and not self.is_open:
            self.pages.append(len(self.scores))
            self.findings = verdict.findings
        elif self.is_open and not verdict.findings:
            self.resolved.append(len(self.scores))

    def run(self, windows, make, **flags):
        """`make` gets the number of windows seen so far."""
        for _ in range(windows):
            self.feed(make(len(self.scores)), **flags)
        return self.scores[-1] if windows else None

    def restart(self, monitor=None):
        self.watch.save()
        self.monitor = monitor or self.monitor
        self.watch = InputWatch(self.monitor, self.store)


SHOP = {"price": "numeric", "age": "numeric", "spend": "numeric", "city": "categorical"}


def shop(rng, rows=1_000, weekend=False):
    """Spend follows age, the prediction follows price, and weekends are dearer."""
    price, age = rng.lognormal(3 + 0.6 * weekend, 0.6, rows), rng.normal(40, 10, rows)
    return {
        "price": price,
        "age": age,
        "spend": age + rng.normal(0, 4, rows),
        "city": rng.choice(["Oslo", "Lima", "Pune"], rows, p=[0.5, 0.3, 0.2]).astype("U12"),
        "prediction": np.log(price) + rng.normal(0, 1, rows),
    }


def shop_days(seed=0, rows=1_000, change=None):
    """For `Watching.run` with daily windows. `change` alters a day's columns in place."""
    rng = np.random.default_rng(seed)

    def make(day):
        columns = shop(rng, rows, weekend=day % 7 >= 5)
        if change:
            change(columns, rng)
        return columns

    return make


def dearer(columns, _):
    columns["price"] *= 1.5
