"""A uniform sample of whole rows, for whatever needs several features at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from stream_drift.arrays import Array, combine_hashes, run_starts, select

_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 2_048, 512, 2**17


def sample_size(columns: int) -> int:
    return max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_VALUES // max(columns, 1)))


def smallest(keys: Array, count: int) -> Array:
    """The positions of all keys that equal one of the `count` smallest distinct keys."""
    rank = count
    while rank < len(keys):
        chosen = np.flatnonzero(keys <= np.partition(keys, rank)[rank])
        if len(run_starts(np.sort(keys[chosen]))) >= count:
            return chosen
        rank *= 4
    return np.arange(len(keys))


def hash_rows(numbers: Sequence[Array], categories: Sequence[Array], rows: int) -> Array:
    """Equal rows get equal hashes."""
    columns = [*((column + 0.0).view(np.uint64) for column in numbers), *categories]
    return combine_hashes(np.zeros(rows, np.uint64), *columns)


class RowSample(Struct, eq=False):
    """One row for each of the smallest keys, in order of key, so that any prefix is a uniform sample too.

    The key is the hash of the row's id or, without ids, of its time and values. `numbers` (float64) and
    `categories` (hashes) hold one line for each name in `numeric` and `categorical`, and one column for each row.
    """

    numeric: list[str]
    categorical: list[str]
    keys: Array
    numbers: Array
    categories: Array
    partitions: Array
    offsets: Array

    @classmethod
    def merge(cls, samples: Sequence[RowSample], size: int | None = None) -> RowSample:
        """Also puts rows in order and drops repeated keys. The samples must have the same columns."""
        first = samples[0]
        arrays = ("keys", "numbers", "categories", "partitions", "offsets")
        whole = structs.replace(first, **{a: np.concatenate([getattr(s, a) for s in samples], axis=-1) for a in arrays})
        order = np.argsort(whole.keys)
        starts = run_starts(whole.keys[order])
        if len(starts) < len(order):
            order = np.lexsort((whole.offsets, whole.partitions, whole.content_hashes(), whole.keys))
        return whole[order[starts[: size or sample_size(len(first.numeric) + len(first.categorical))]]]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Array | slice) -> RowSample:
        arrays = self.keys, self.numbers, self.categories, self.partitions, self.offsets
        return RowSample(self.numeric, self.categorical, *(select(array, rows, -1) for array in arrays))

    def column(self, name: str) -> Array:
        """A name that is both a numeric feature and a segment gives the numbers."""
        if name in self.numeric:
            return self.numbers[self.numeric.index(name)]
        return self.categories[self.categorical.index(name)]

    def content_hashes(self) -> Array:
        """Copies of a row share a hash, so that a train and test split can keep them together."""
        return hash_rows(list(self.numbers), list(self.categories), len(self))

    def with_columns(self, numeric: list[str], categorical: list[str]) -> RowSample:
        """The same rows under other columns. One that this sample lacks is missing throughout."""
        if (numeric, categorical) == (self.numeric, self.categorical):
            return self
        numbers = _lines(self.numbers, self.numeric, numeric, np.nan)
        categories = _lines(self.categories, self.categorical, categorical, 0)
        return RowSample(numeric, categorical, self.keys, numbers, categories, self.partitions, self.offsets)


def _lines(matrix: Array, held: list[str], wanted: list[str], missing: float) -> Array:
    line = {name: position for position, name in enumerate(held)}
    padded = np.vstack([matrix, np.full((1, matrix.shape[1]), missing, matrix.dtype)])
    return padded[[line.get(name, -1) for name in wanted]]
