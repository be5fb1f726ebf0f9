"""The marks at which a feature is measured, so that every window gives the same few shares."""

from __future__ import annotations

import numpy as np
from msgspec import Struct, field

from stream_drift.arrays import Array, locate
from stream_drift.columns import NO_HASH
from stream_drift.judge.learning.signals import arcsine
from stream_drift.sketches.categories import Categories, bucket_of, is_common
from stream_drift.sketches.compare import split_heavy_cells
from stream_drift.sketches.grid import Grid

LEVELS = np.array([0.003, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99, 0.997, 0.997])
MARKS = len(LEVELS)
FENCES = [0, MARKS - 1]  # these lie half as far again from the median
DECILES = slice(4, 13)
OTHER = MARKS - 1  # the last of a categorical feature's marks counts all categories that have none
LOW_MARK, HIGH_MARK = 3, 13  # the 3rd and 97th percentiles
# A feature's line of shares: one at each mark, one between each two from the low to the high mark, and four more.
RULED = MARKS + HIGH_MARK - LOW_MARK
MISSING, INVALID, REPEATED, UNSEEN = range(RULED, RULED + 4)
WIDTH = RULED + 4
GROUPS = slice(MARKS, RULED)  # in place of bins, a feature with many categories has its other ones split by hash

_KNOWN_CATEGORIES, _MANY_CATEGORIES = 8_192, 50
_FLOAT32_STEP = 2.0**-23


def _no_hashes() -> Array:
    return np.empty(0, np.uint64)


class Cuts(Struct, eq=False, tag=True):
    """A numeric feature's marks: points near its quantiles. Each measures the share of values up to it."""

    points: Array

    @classmethod
    def of(cls, grid: Grid) -> Cuts:
        """A cut falls on the nearer side of a tied value, and clear of that value's float32 twin."""
        values, reached = grid.values, np.cumsum(grid.counts) / grid.counts.sum()
        at = np.searchsorted(reached, LEVELS)
        below = LEVELS - np.append(0, reached)[at] < reached[at] - LEVELS
        halves = np.concatenate([[-np.inf], values / 2, [np.inf]])
        room = np.abs(halves[np.where(below, at, at + 2)] - halves[at + 1])
        with np.errstate(over="ignore", invalid="ignore"):
            step = np.minimum(room, np.abs(values[at]) * _FLOAT32_STEP)
            points = np.where(below, np.nextafter(values[at] - step, -np.inf), values[at] + step)
            points[FENCES] += points[FENCES] / 2 - points[MARKS // 2] / 2
        return cls(np.maximum.accumulate(np.nan_to_num(points)))

    def count(self, grid: Grid, sample: Array, counts: Array) -> None:
        """Fill in the feature's line of counts."""
        if grid.shift:
            grid = split_heavy_cells(grid, sample)
        counts[:MARKS] = grid.count_up_to(self.points)
        counts[MARKS:RULED] = counts[LOW_MARK + 1 : HIGH_MARK + 1] - counts[LOW_MARK:HIGH_MARK]
        counts[REPEATED] = grid.counts.max() - 1

    def misfit(self, other: Cuts, grid: Grid) -> float:
        """How far these cuts lie from the others, among the grid's values, on the arcsine scale."""
        mine, theirs = (arcsine(grid.count_up_to(cuts.points) / grid.present) for cuts in (self, other))
        return float(np.abs(mine - theirs).max())


class Slots(Struct, eq=False, tag=True):
    """A categorical feature's marks: its commonest categories. A name is kept only once it was common.

    `known` has the smallest hashes of the categories that have been seen, and `pending` those new in this period.
    """

    hashes: Array = field(default_factory=lambda: np.zeros(OTHER, np.uint64))
    names: list[str | None] = field(default_factory=lambda: [None] * OTHER)
    nameable: list[int] = []
    known: Array = field(default_factory=_no_hashes)
    pending: Array = field(default_factory=_no_hashes)

    @classmethod
    def of(cls, sketch: Categories, sample: Array) -> Slots:
        slots = cls(known=sketch.hashes.copy())
        slots.admit(sample)
        slots.find_common(sample, sketch.total)
        slots.name(sketch)
        return slots

    def admit(self, sample: Array) -> list[int]:
        """Give a slot to each category far commoner than the rarest that has one. Returns the marks that changed."""
        hashes, counts = np.unique(sample[sample != NO_HASH], return_counts=True)
        positions, found = locate(hashes, self.hashes)
        held = np.where(self.hashes == NO_HASH, -np.inf, np.append(counts, 0)[np.where(found, positions, -1)])
        newcomers = np.flatnonzero(~np.isin(hashes, self.hashes) & (counts > max(1, len(sample) // 200)))
        changed = []
        for newcomer, slot in zip(
            newcomers[np.argsort(-counts[newcomers], kind="stable")], held.argsort(kind="stable"), strict=False
        ):
            if counts[newcomer] > 3 * held[slot] + len(sample) / 50:
                self.hashes[slot], self.names[slot] = hashes[newcomer], None
                changed.append(int(slot))
        self.nameable = [slot for slot in self.nameable if slot not in changed]
        return [*changed, *range(OTHER, RULED)] if changed else []

    def find_common(self, sample: Array, rows: float) -> None:
        """Note the nameless slots that are common in a sample of so many rows."""
        shares = (sample == self.hashes[:, None]).mean(axis=1)
        nameless = [slot for slot, name in enumerate(self.names) if name is None and self.hashes[slot] != NO_HASH]
        self.nameable = [slot for slot in nameless if is_common(shares[slot] * rows, rows)]

    def name(self, sketch: Categories) -> None:
        positions, found = locate(sketch.hashes, self.hashes)
        for slot in self.nameable:
            if found[slot]:
                self.names[slot] = sketch.names[positions[slot]]
        self.nameable = [slot for slot in self.nameable if not found[slot]]

    def count(self, sketch: Categories, sample: Array, counts: Array) -> None:
        """Fill in the feature's line of counts. Past the sketch's cap they are estimates."""
        present, held = sketch.present, sketch.count_of(self.hashes).astype(float)
        counts[REPEATED] = sketch.counts.max() - 1
        if sketch.overflow is not None and (sampled := np.count_nonzero(sample)):
            estimates = (sample == self.hashes[:, None]).sum(axis=1) * present / sampled
            held = np.where(self.hashes > sketch.ceiling, estimates, held)
            counts[REPEATED] = sketch.buckets().max()
        counts[:OTHER], counts[OTHER] = held, max(present - held.sum(), 0)
        if len(self.known) > _MANY_CATEGORIES:
            others, groups = sketch.buckets().astype(float), RULED - MARKS
            np.subtract.at(others, bucket_of(self.hashes), held)
            counts[GROUPS] = np.bincount(np.arange(len(others)) % groups, np.maximum(others, 0))
        new, checked = self.unseen(sketch)
        if checked:
            counts[UNSEEN] = sketch.counts[:checked][new].sum() * present / sketch.counts[:checked].sum()

    def unseen(self, sketch: Categories) -> tuple[Array, int]:
        """Whether each of the sketch's first so many categories is new. Nothing is known of the rest."""
        full = len(self.known) >= _KNOWN_CATEGORIES
        checked = int(sketch.hashes.searchsorted(self.known[-1], "right")) if full else len(sketch.hashes)
        return ~locate(self.known, sketch.hashes[:checked])[1], checked

    def note(self, sketch: Categories) -> None:
        new, checked = self.unseen(sketch)
        self.pending = np.union1d(self.pending, sketch.hashes[:checked][new])[:_KNOWN_CATEGORIES]

    def settle(self, adopt: bool) -> None:
        """End a period, with or without making its new categories known."""
        if adopt and len(self.pending):
            self.known = np.union1d(self.known, self.pending)[:_KNOWN_CATEGORIES]
        self.pending = _no_hashes()


Ruler = Cuts | Slots
