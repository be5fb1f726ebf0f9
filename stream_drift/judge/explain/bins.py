"""Features cut into a few bins, and the sets of bins that a condition on one feature may name."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from stream_drift.arrays import Array
from stream_drift.columns import NO_HASH
from stream_drift.sketches.rows import RowSample

BINS = 32
MISSING = BINS - 1
OTHER = BINS - 2

# Inputs often shift into what was a tail, so tails get fine bins.
_SHARES = np.array([1, 2.5, 5, 10, 15, 22, 30, 40, 50, 60, 70, 78, 85, 90, 95, 97.5, 99]) / 100

_up_to, _only = np.tri(BINS, dtype=bool), np.eye(BINS, dtype=bool)
_above = ~_up_to & ~_only[MISSING]
# One line for each condition, true in the bins that meet it. Condition `UP_TO + b` is met up to bin b, and so on.
CONDITIONS = np.vstack([_up_to, _above, _only, ~_only])
UP_TO, ABOVE, ONLY = range(0, 3 * BINS, BINS)
ALWAYS = UP_TO + MISSING
_MEMBERSHIP = CONDITIONS.T.astype(np.float64)


class Binning(Struct, eq=False):
    """`marks` holds the upper edges of a number's bins, or the hashes of the commonest categories, in order."""

    name: str
    marks: Array

    @classmethod
    def of(cls, name: str, values: Array) -> Binning:
        if values.dtype == np.uint64:
            hashes, counts = np.unique(values[values != NO_HASH], return_counts=True)
            return cls(name, np.sort(hashes[np.argsort(-counts, kind="stable")[:OTHER]]))
        ordered = np.sort(values[np.isfinite(values)])
        edges = ordered[(_SHARES * len(ordered)).astype(np.intp)] if len(ordered) else ordered
        heavy = edges[1:][edges[1:] == edges[:-1]]
        return cls(name, np.union1d(edges, np.nextafter(heavy, -np.inf)))  # a heavy value gets its own bin

    @property
    def categorical(self) -> bool:
        return self.marks.dtype == np.uint64

    def codes(self, values: Array) -> Array:
        below = (values > self.marks[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)  # so few need no search
        if self.categorical:
            found = np.append(self.marks, NO_HASH).take(below) == values
            return np.where(values == NO_HASH, MISSING, np.where(found, below, OTHER))
        return np.where(np.isfinite(values), below, MISSING)

    def column(self, sample: RowSample) -> Array:
        """A name may be both a numeric feature and a segment."""
        return sample.categories[sample.categorical.index(self.name)] if self.categorical else sample.column(self.name)


def bin_columns(sample: RowSample) -> tuple[list[Binning], Array]:
    """The binning of each column, and the rows' bins with one line for each column."""
    columns = [*sample.numbers, *sample.categories]
    binnings = list(map(Binning.of, [*sample.numeric, *sample.categorical], columns))
    codes = np.array(list(map(Binning.codes, binnings, columns)), np.intp)
    return binnings, codes.reshape(len(columns), len(sample))


def condition_sums(codes: Array, values: Array) -> Array:
    """For each column and condition, the sum of `values` over the rows that meet it."""
    return np.array([np.bincount(line, values, BINS) for line in codes]).reshape(-1, BINS) @ _MEMBERSHIP
