"""Summarises files and data frames. Their rows may be in any order, so none is late."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from stream_drift.arrays import locate
from stream_drift.blocks import ID, TIME, Block, Piece, Report, definition_print
from stream_drift.codec import unpack
from stream_drift.columns import KAFKA_TIME, NO_TIME, Table
from stream_drift.files import read_tables
from stream_drift.frame import Frame
from stream_drift.summarise.feed import RAW_BYTES, Feed, Ledger
from stream_drift.summarise.origin import CLOCK_TOLERANCE, Origin
from stream_drift.summarise.rows import Selector, composite_ids
from stream_drift.timeline import FOREVER, now


class PredictionTimes:
    """For a file of labels that has no times: each label then counts as known when its prediction was made."""

    def __init__(self) -> None:
        self._parts = [Frame({ID: np.zeros(1, np.uint64), TIME: np.full(1, NO_TIME)})]

    def note(self, block: Block) -> None:
        for parcel in block.parcels:
            piece = unpack(parcel.piece, Piece, copy=False) if parcel.role == "predictions" else Piece()
            if rows := piece.rows or piece.raw:
                self._parts.append(Frame({name: rows[name].copy() for name in (ID, TIME)}))

    @cached_property
    def _known(self) -> Frame:
        known = Frame.concat(self._parts)
        return known.take(np.lexsort((known[TIME], known[ID])))

    def fill(self, table: Table, selector: Selector) -> None:
        positions, found = locate(self._known[ID], composite_ids(table, selector.ids, slice(None)))
        known, field = self._known[TIME], selector.direct[TIME]
        own = np.asarray(table.columns[field])
        table.columns[field] = np.where(own != NO_TIME, own, np.where(found, known[positions], known.max()))


def blocks_of(
    feed: Feed, data: Any, on_progress: Callable[[float], None], times: PredictionTimes | None
) -> Iterator[tuple[Block, Ledger]]:
    """The last block says that the source has ended. Without `data` it is the only one."""

    def flush(reports: list[Report]) -> tuple[Block, Ledger]:
        parcels, ledger = feed.flush(FOREVER)
        definition = definition_print(feed.monitor)
        return Block(monitor=feed.monitor.name, definition=definition, parcels=parcels, reports=reports), ledger

    first, latest_allowed = 0, now() + CLOCK_TOLERANCE
    optional = [KAFKA_TIME] if times else []
    for table in () if data is None else read_tables(data, feed.source, feed.selector.fields, optional, on_progress):
        if times:
            times.fill(table, feed.selector)
        offsets, first = np.arange(first, first + table.records), first + table.records
        feed.add(table, Origin(np.zeros(table.records, np.int32), offsets, np.full(table.records, latest_allowed)))
        if feed.raw_bytes > RAW_BYTES:
            yield flush([])
    feed.reduce(FOREVER)
    place = {"role": feed.role, "topic": feed.source.topic, "partition": 0, "partitions": 1}
    ended = dict.fromkeys(("progress", "active_at", "idle_at"), FOREVER)
    yield flush([Report(**place, **ended, latest=feed.progress[0].latest)])  # type: ignore[arg-type]
