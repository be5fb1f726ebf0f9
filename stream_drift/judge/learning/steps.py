"""Changes so large that the first weeks prove them, before any limit is learned.

The latest periods are split into a run and what came before it. The one period between the two belongs to neither,
since a change seldom begins at midnight.
"""

from __future__ import annotations

import numpy as np

from stream_drift.arrays import Array
from stream_drift.judge.learning.baseline import History
from stream_drift.judge.learning.rules import Rules
from stream_drift.judge.learning.signals import Columns, Traits

SHORTEST_STEP = 3  # longer than a weekend
_FEWEST_BEFORE = 2
_REPEATED_WEEKDAYS = 2  # so many of a run's periods must fall on weekdays seen before it, or it may be the weekly round
_FEWEST_DEGREES = 5
_SPREADS, _SUSPECT_SPREADS = 7.0, 5.0


class Steps(Columns):
    """Each signal's longest run that is a step; its `length` is 0 if there is none. A `brewing` one may become one."""

    length: Array
    shift: Array
    expected: Array
    spread: Array
    brewing: Array

    @classmethod
    def find(cls, history: History, latest: int, traits: Traits, rules: Rules) -> Steps:
        """`history` runs back from the `latest` period."""
        values, size = history.values, history.values.shape[1]
        steps = cls(np.zeros(size, int), np.zeros(size), np.zeros(size), np.ones(size), np.zeros(size, bool))
        periods = latest - np.arange(len(values))
        seen, least = ~np.isnan(values), np.maximum(history.noise, traits.floor**2)
        if not (np.abs(values - values[0]) > 0.99 * _SUSPECT_SPREADS * np.sqrt(least[0])).any():
            return steps  # the latest period is near every other, and so near any mean of them
        kinds = np.array([min(rules.days_like(rules.periods.start(period))) for period in periods.tolist()])
        same_kind, same_place = kinds[:, None] == kinds, (periods[:, None] - periods) % rules.cycle == 0
        for length in range(1, int(np.flatnonzero(seen.any(axis=1)).max(initial=0)) + 1 - _FEWEST_BEFORE):
            run, before = slice(length), slice(length + 1, None)
            expected = _usual(values[before], same_kind[:, before])
            gaps = values - expected
            shift = _mean(gaps[run])
            degrees = seen[run].sum(axis=0) + seen[before].sum(axis=0) - 1 - len(set(kinds[before].tolist()))
            squares = np.nansum(gaps[before] ** 2, axis=0) + np.nansum((gaps[run] - shift) ** 2, axis=0)
            spreads = np.sqrt(np.maximum(squares / np.maximum(degrees, 1), least[run]))
            nearest = np.fmin.reduce(gaps[run] * np.sign(shift) / spreads)
            possible = seen[0] & seen[length - 1] & (seen[before].sum(axis=0) >= _FEWEST_BEFORE)
            possible &= (shift * traits.side >= 0) & traits.matter(expected[0], shift)
            repeated = (seen[run] & (same_place[run, before] @ seen[before])).sum(axis=0)
            comparable = (seen[run] & (same_kind[run, before] @ seen[before])).sum(axis=0)
            proven = (comparable >= SHORTEST_STEP) & (repeated >= _REPEATED_WEEKDAYS)
            proven &= (degrees >= _FEWEST_DEGREES) & (nearest >= _SPREADS)
            steps.brewing |= possible & (nearest >= _SUSPECT_SPREADS)
            steps.take(cls(np.full(size, length), shift, expected[0], spreads[0], steps.brewing), possible & proven)
        return steps


def _mean(values: Array) -> Array:
    count = (~np.isnan(values)).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(count > 0, count, np.nan))


def _usual(values: Array, alike: Array) -> Array:
    """For each line of `alike`, the mean of the periods that it marks, or of all if none of those has a value."""
    counts = alike.astype(float) @ ~np.isnan(values)
    return np.where(counts > 0, alike @ np.nan_to_num(values) / np.maximum(counts, 1), _mean(values))
