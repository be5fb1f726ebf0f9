"""Ranks, for the correlations and the classifier."""

import numpy as np

from stream_drift.arrays import Array, run_lengths


def mid_ranks(lines: Array) -> Array:
    """Each value's place in its line, from 1/2 up. Ties get the mean of their places. There may be no NaN."""
    size = lines.shape[1]
    order = lines.argsort(axis=1)
    order += size * np.arange(len(lines))[:, None]
    ordered = lines.take(order)
    fresh = np.ones(lines.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=fresh[:, 1:])
    starts = fresh.ravel().nonzero()[0]
    ties = run_lengths(starts, lines.size)
    ranks = np.empty(lines.shape)
    ranks.ravel()[order.ravel()] = (starts + ties / 2).repeat(ties)
    ranks -= size * np.arange(len(lines))[:, None]
    return ranks


def centred_ranks(lines: Array) -> Array:
    """Each line's mid-ranks, from -1/2 to 1/2, and 0 where the value is not finite."""
    finite = np.isfinite(lines)
    if finite.all():
        return mid_ranks(lines) / lines.shape[1] - 0.5
    ranks = mid_ranks(np.where(finite, lines, np.inf))
    return (ranks / np.maximum(finite.sum(axis=1, keepdims=True), 1) - 0.5) * finite
