"""Counts of numbers on a grid over the float's own ordered bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array, run_lengths, run_starts, sum_by_key
from stream_drift.columns import is_wrong_type
from stream_drift.limits import GRID_CELLS

_MAGNITUDE = np.int64(2**63 - 1)
_LANDMARKS = np.array([np.finfo(np.float64).min, 0, np.inf, np.nan])  # in the order of a sort


def cells_of(values: Array, shift: int) -> Array:
    """The cell of each finite float64. Cells sort as their values do, and -0 is 0."""
    bits = (values + 0.0).view(np.int64)
    return (bits ^ ((bits >> 63) & _MAGNITUDE)) >> shift


def lower_edges(cells: Array, shift: int) -> Array:
    """The least value that falls in each cell."""
    bits = cells << shift
    return (bits ^ ((bits >> 63) & _MAGNITUDE)).view(np.float64)


class Grid(Struct, eq=False):
    """Drops the fewest low bits (`shift`) that leave at most GRID_CELLS cells occupied."""

    shift: int
    cells: Array
    counts: Array
    missing: int = 0
    infinite: int = 0
    wrong_type: int = 0

    @classmethod
    def of(cls, values: Array) -> Grid:
        ordered = values + 0.0
        ordered.sort()
        lowest, zero, highest, numbers = ordered.searchsorted(_LANDMARKS).tolist()
        wrong_type = int(np.count_nonzero(is_wrong_type(values))) if numbers < len(values) else 0
        cells = ordered.view(np.int64)
        cells[:zero] ^= _MAGNITUDE  # as `cells_of` does, in less time since the signs are known
        cells = cells[lowest:highest]
        if shift := _bits_to_drop(cells, GRID_CELLS):
            cells >>= shift
        starts = run_starts(cells)
        others = len(values) - numbers - wrong_type, numbers - len(cells), wrong_type
        return cls(shift, cells.take(starts), run_lengths(starts, len(cells)), *others)

    @classmethod
    def merge(cls, grids: Sequence[Grid]) -> Grid:
        if len(grids) == 1:
            return grids[0]
        shift = max(grid.shift for grid in grids)
        cells, counts = sum_by_key(
            np.concatenate([grid.cells >> (shift - grid.shift) for grid in grids]),
            np.concatenate([grid.counts for grid in grids]),
        )
        missing, infinite = sum(grid.missing for grid in grids), sum(grid.infinite for grid in grids)
        return cls(shift, cells, counts, missing, infinite, sum(grid.wrong_type for grid in grids)).within(GRID_CELLS)

    def within(self, most_cells: int) -> Grid:
        """The same values on the finest grid with no more than so many occupied cells."""
        return self.at(self.shift + _bits_to_drop(self.cells, most_cells))

    def at(self, shift: int) -> Grid:
        """The same values on a coarser grid."""
        if shift == self.shift:
            return self
        cells = self.cells >> (shift - self.shift)
        starts = run_starts(cells)
        counts = np.add.reduceat(self.counts, starts)
        return Grid(shift, cells.take(starts), counts, self.missing, self.infinite, self.wrong_type)

    @property
    def present(self) -> int:
        return int(self.counts.sum())

    @property
    def invalid(self) -> int:
        return self.infinite + self.wrong_type

    @property
    def total(self) -> int:
        return self.present + self.missing + self.invalid

    @property
    def values(self) -> Array:
        """The lower edge of each cell: the values themselves while `shift` is 0."""
        return lower_edges(self.cells, self.shift)

    def quantiles(self, shares: Array) -> Array:
        """For each share, the first cell's value at which the CDF reaches it. The grid must hold a value."""
        reached = np.cumsum(self.counts)
        return lower_edges(self.cells[np.searchsorted(reached, np.asarray(shares) * reached[-1])], self.shift)

    def count_up_to(self, points: Array) -> Array:
        """How many values lie in each point's cell or below it."""
        reached = np.zeros(len(self.counts) + 1, self.counts.dtype)
        self.counts.cumsum(out=reached[1:])
        return reached.take(self.cells.searchsorted(cells_of(points, self.shift), "right"))


def _bits_to_drop(ordered: Array, most_cells: int) -> int:
    if len(ordered) <= most_cells:
        return 0
    # Neighbours share a cell once all their differing bits are dropped; at most `most_cells - 1` pairs may not.
    differences = (ordered[1:] ^ ordered[:-1]).view(np.uint64)
    if np.count_nonzero(differences) < most_cells:
        return 0
    differences.partition(-most_cells)
    return int(differences[-most_cells]).bit_length()
