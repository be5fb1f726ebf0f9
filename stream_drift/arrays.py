"""Small NumPy helpers that several stages share."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from struct import Struct
from struct import error as PackError
from typing import Any, Literal

import numpy as np
from xxhash import xxh3_64_intdigest

Array = np.ndarray[Any, Any]

# As arrays, since NumPy would convert a scalar at every use.
_HALF, _NEARLY_HALF, _GOLDEN = (np.array(number, np.uint64) for number in (32, 29, 0x9E3779B97F4A7C15))


def as_array(numbers: Sequence[int]) -> Array:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else np.array(numbers, int)


@lru_cache(64)
def packer(length: int, code: str) -> Callable[..., bytes]:
    return Struct(f"{length}{code}").pack


def integers(values: Sequence[Any]) -> Array | None:
    """The values as int64, if all are integers or booleans that fit."""
    try:
        return np.frombuffer(packer(len(values), "n")(*values), np.intp)  # three times as fast as "q" or "d"
    except (PackError, TypeError, OverflowError):
        return None


def select(array: Array, rows: Array | slice, axis: Literal[0, -1] = 0) -> Array:
    """Indexes one axis with a slice, a mask or positions, in half of the time that brackets take."""
    if isinstance(rows, slice):
        return array[..., rows] if axis else array[rows]
    return array.compress(rows, axis) if rows.dtype == bool else array.take(rows, axis)


def hash_texts(texts: Sequence[str]) -> Array:
    """64-bit hashes of the UTF-8 bytes."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts))


def combine_hashes(first: Array, *others: Array) -> Array:
    """One well-mixed hash for each row of several 64-bit columns, whose order matters."""
    mixed = first
    for other in others:
        mixed = _scramble(_scramble(mixed) + other)
    return mixed


def _scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> _HALF)) * _GOLDEN
    return bits ^ (bits >> _NEARLY_HALF)


def run_starts(ordered: Array) -> Array:
    """Where each run of equal values begins."""
    changes = np.empty(len(ordered), bool)
    changes[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:])
    return changes.nonzero()[0]


def run_lengths(starts: Array, total: int) -> Array:
    lengths = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1:] = total - starts[-1:]
    return lengths


def sum_by_key(keys: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and the total count of each. No count may be 0."""
    if counts.dtype.kind == "i" and counts.sum() < 2 * len(keys):  # few repeats: a plain sort beats an argsort
        keys = keys.repeat(counts)
        keys.sort()
        starts = run_starts(keys)
        return keys.take(starts), run_lengths(starts, len(keys))
    order = keys.argsort(kind="stable")  # callers join sorted runs, which a stable sort merges quickly
    keys = keys.take(order)
    starts = run_starts(keys)
    return keys.take(starts), np.add.reduceat(counts.take(order), starts)


def groups(keys: Array) -> Iterator[tuple[int, Array | slice]]:
    """Each distinct integer key with the positions that hold it, in their original order."""
    order = None
    if (keys[1:] < keys[:-1]).any():
        low, high = int(keys.min()), int(keys.max())
        order = np.argsort((keys - low).astype(np.uint16) if high - low < 2**16 else keys, kind="stable")  # radix sort
        keys = keys.take(order)
    for start, end in pairwise([*run_starts(keys).tolist(), len(keys)]):
        yield int(keys[start]), slice(start, end) if order is None else order[start:end]


def locate(ordered: Array, keys: Array) -> tuple[Array, Array]:
    """For each key, its position in a sorted array, and whether it is really there."""
    if not len(ordered):
        return np.zeros(len(keys), np.intp), np.zeros(len(keys), bool)
    positions = np.minimum(ordered.searchsorted(keys), len(ordered) - 1)
    return positions, ordered.take(positions) == keys
