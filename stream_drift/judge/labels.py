"""Settles the outcomes of each prediction into one label. The order in which they arrived cannot matter."""

import numpy as np

from stream_drift.arrays import Array, run_lengths, run_starts
from stream_drift.blocks import CHANGE, DEDUPE, TIME, VALUE
from stream_drift.columns import INSERT, NO_HASH, RETRACT
from stream_drift.frame import Frame

ROW = "row"


def settle(outcomes: Frame, rows: int, reduce: str) -> Array:
    """A label for each of `rows` predictions, or NaN. An outcome's ROW column says which one it is for."""
    labels = np.full(rows, np.nan)
    labels[outcomes[ROW]] = outcomes[VALUE]
    if CHANGE not in outcomes.arrays and rows - np.count_nonzero(np.isnan(labels)) == len(outcomes):
        return labels  # no prediction has two
    contested = np.bincount(outcomes[ROW], minlength=rows)[outcomes[ROW]] > 1
    if CHANGE in outcomes.arrays:
        contested |= outcomes[CHANGE] == RETRACT
    if contested.any():
        outcomes = outcomes.take(contested)
        labels[outcomes[ROW]] = np.nan
        standing = _standing(outcomes)
        standing = standing.take(np.lexsort((standing[VALUE], standing[TIME], standing[ROW])))
        starts, values = run_starts(standing[ROW]), standing[VALUE]
        if reduce in ("sum", "max"):
            settled = (np.add if reduce == "sum" else np.maximum).reduceat(values, starts)
        else:
            settled = values[starts if reduce == "first" else _run_ends(starts, len(values))]
        labels[standing[ROW][starts]] = settled
    return labels


def _run_ends(starts: Array, length: int) -> Array:
    return np.append(starts, length)[1:] - 1


def _standing(outcomes: Frame) -> Frame:
    """Without redeliveries, and without whatever a later correction or retraction replaced."""
    if DEDUPE not in outcomes.arrays and CHANGE not in outcomes.arrays:
        return outcomes
    outcomes.arrays.setdefault(DEDUPE, np.zeros(len(outcomes), np.uint64))
    outcomes.arrays.setdefault(CHANGE, np.zeros(len(outcomes)))
    outcomes = outcomes.take(np.lexsort([outcomes[name] for name in (VALUE, CHANGE, TIME, DEDUPE, ROW)]))
    # One fact is one `dedupe` value of one prediction; without `dedupe`, all of a prediction's outcomes.
    starts = np.union1d(run_starts(outcomes[ROW]), run_starts(outcomes[DEDUPE]))
    sizes, position = run_lengths(starts, len(outcomes)), np.arange(len(outcomes))
    revisions = np.where(outcomes[CHANGE] == INSERT, -1, position + (outcomes[CHANGE] == RETRACT))
    first_standing = np.repeat(np.maximum(starts, np.maximum.reduceat(revisions, starts)), sizes)
    return outcomes.take(np.where(outcomes[DEDUPE] == NO_HASH, position >= first_standing, position == first_standing))
