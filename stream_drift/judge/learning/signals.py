"""What a signal is, and state that holds one column for each."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, structs

from stream_drift.arrays import Array, run_lengths


class Signal(NamedTuple):
    """One number that is measured in every window.

    `floor` is the least spread it is credited with, so a lasting change under about twice that never pages.
    A `share` is given as it is, with noise 1/rows, and is judged on the arcsine scale, where its floor lies too.
    `side` is 1 or -1 if only a rise or a fall matters. While one signal of a `group` is in alarm, none of it teaches.
    A change under `least`, in its own units, never pages. A `family` is moved by the same lumps of rows.
    """

    name: str
    group: str
    floor: float
    share: bool = False
    side: int = 0
    least: float = 0.0
    family: str | None = None


class Alarm(NamedTuple):
    """A signal that has left its normal range, in its own units. `strength` counts spreads.

    It is `fading` once a period has looked normal again.
    """

    position: int
    name: str
    observed: float
    expected: float
    limit: float
    strength: float
    since: int
    fading: bool = False


def arcsine(shares: Array) -> Array:
    """On this scale a share of n rows has variance 1/n, whatever its size."""
    return 2 * np.arcsin(np.sqrt(np.minimum(np.maximum(shares, 0), 1)))


def share_of(angles: Array) -> Array:
    """The inverse of `arcsine`."""
    return np.sin(np.minimum(np.maximum(angles, 0), np.pi) / 2) ** 2


def former_positions(names: list[str], former: list[str]) -> Array:
    """Where each name was, or -1."""
    known = {name: position for position, name in enumerate(former)}
    return np.array([known.get(name, -1) for name in names], int)


class Traits:
    """A list of signals as arrays."""

    def __init__(self, signals: list[Signal]) -> None:
        self.floor = np.array([signal.floor for signal in signals], float)
        self.share = np.array([signal.share for signal in signals], bool)
        self._has_shares = bool(self.share.any())
        self.side = np.array([signal.side for signal in signals], float)
        self.least = np.array([signal.least for signal in signals], float)
        families = [signal.family or signal.name for signal in signals]
        starts = [i for i, family in enumerate(families) if not i or family != families[i - 1]]
        self.families = np.array(starts, int)  # where each run of one family begins
        self._family_sizes = run_lengths(self.families, len(signals))
        groups: dict[str, int] = {}
        self._group = np.array([groups.setdefault(signal.group, len(groups)) for signal in signals], int)

    def stabilised(self, values: Array) -> Array:
        return np.where(self.share, arcsine(values), values) if self._has_shares else values.copy()

    def plain(self, stabilised: Array) -> Array:
        return np.where(self.share, share_of(stabilised), stabilised) if self._has_shares else stabilised.copy()

    def matter(self, expected: Array, gaps: Array) -> Array:
        return np.asarray(np.abs(self.plain(expected + gaps) - self.plain(expected)) >= self.least)

    def family_sum(self, values: Array) -> Array:
        return np.repeat(np.add.reduceat(values, self.families), self._family_sizes)

    def family_maximum(self, values: Array) -> Array:
        return np.repeat(np.maximum.reduceat(values, self.families), self._family_sizes)

    def of_strongest(self, values: Array, strengths: Array) -> Array:
        """For each signal, the value of the strongest in its group."""
        order = np.lexsort((-strengths, self._group))
        return np.asarray(values[order[np.unique(self._group[order], return_index=True)[1]]][self._group])

    def with_group(self, chosen: Array) -> Array:
        """The chosen signals and all that share a group with one."""
        return np.bincount(self._group, chosen)[self._group] > 0


class Columns(Struct, eq=False):
    """Arrays whose last axis runs over the signals."""

    def take(self, source: Self, columns: Array, source_columns: Array | None = None) -> None:
        """Overwrite the columns that a mask chooses with another's: the same ones, or those at `source_columns`."""
        if not columns.any():
            return
        for mine, theirs in zip(structs.astuple(self), structs.astuple(source), strict=True):
            if not isinstance(mine, np.ndarray):
                continue
            if source_columns is None:
                np.copyto(mine, theirs, "unsafe", columns)
            else:
                mine[..., columns] = theirs.take(source_columns, -1)


class Pool(Columns):
    """The windows of one hour or day so far, as a weighted mean."""

    weight: Array
    total: Array
    variance: Array
    withheld: Array

    @classmethod
    def blank(cls, size: int) -> Pool:
        return cls(np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size, bool))

    def add(self, values: Array, noise: Array, weights: Array) -> None:
        """Where the weight is 0, the value and its noise must be finite."""
        self.weight += weights
        self.total += weights * values
        self.variance += weights * weights * noise

    def mean(self) -> tuple[Array, Array]:
        """The values and their noise: NaN where nothing was seen."""
        weight = np.where(self.weight > 0, self.weight, np.nan)
        return self.total / weight, self.variance / weight**2
