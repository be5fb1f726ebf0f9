"""Backtests from Python."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from stream_drift.backtesting import Backtest, chosen_monitors
from stream_drift.config import Config, Role, config_from
from stream_drift.events import AlertEvent, AnyEvent, CohortScore, CohortScored, WindowScore, WindowScored


@dataclass
class BacktestResult:
    """`counts` has, by monitor and source, how many records came in and were accepted, rejected or filtered."""

    events: list[AnyEvent] = field(default_factory=list)
    counts: dict[str, dict[Role, Counter[str]]] = field(default_factory=dict)

    @property
    def alerts(self) -> list[AlertEvent]:
        return [event for event in self.events if isinstance(event, AlertEvent)]

    @property
    def windows(self) -> list[WindowScore]:
        return [event.data for event in self.events if isinstance(event, WindowScored)]

    @property
    def cohorts(self) -> list[CohortScore]:
        return [event.data for event in self.events if isinstance(event, CohortScored)]

    def report(self, title: str = "Backtest") -> str:
        """One self-contained HTML page."""
        from stream_drift.report import render_report

        return render_report(self.events, title)


def backtest(
    config: Config | Mapping[str, Any] | str | PathLike[str],
    predictions: Any,
    outcomes: Any = None,
    *,
    features: Any = None,
    monitor: str | None = None,
) -> BacktestResult:
    """Run monitors over pandas, Polars or Arrow tables, or over files. `config` is a path or a mapping."""
    config = config_from(config, unused=("kafka", "routes"))
    inputs: dict[Role, Any] = {"predictions": predictions, "outcomes": outcomes, "features": features}
    result = BacktestResult()
    for chosen in chosen_monitors(config, monitor, inputs):
        run = Backtest(config, chosen, inputs)
        result.events += run.events()
        result.counts[chosen.name] = run.counts
    return result
