"""A batch of messages on its way to becoming rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct

from stream_drift.columns import Message

Results = tuple[list[Any], dict[int, str]]  # by position, the reason for each result that is None
Parse = Callable[[list[bytes]], Results]


class Unreadable(Exception):
    """One record cannot be read. The message is the reason, and never quotes a value."""


class Batch(Struct):
    """Parallel lists, with an entry for each record that is still being read. A list that is not needed is empty.

    Each step replaces `values`: first they are bytes, then parsed documents, then what their envelopes hold.
    """

    records: Sequence[int]
    messages: list[Message]
    values: list[Any] = []
    envelopes: list[Any] = []
    keys: list[Any] = []
    rejected: dict[int, str] = {}
    size: int = 0

    @property
    def lists(self) -> tuple[list[Any], ...]:
        return self.messages, self.values, self.envelopes, self.keys

    def ask(self, method: str) -> list[Any]:
        """Calls a method of every message."""
        return list(map(getattr(type(self.messages[0]), method), self.messages)) if self.messages else []

    def drop(self, reasons: dict[int, str]) -> None:
        """Takes out the entries at some positions. Those with an empty reason are not rejected: they hold no row."""
        if not reasons:
            return
        self.records = records = list(self.records)
        self.rejected.update({records[position]: reason for position, reason in reasons.items() if reason})
        for position in sorted(reasons, reverse=True):
            for entries in (records, *self.lists):
                del entries[position : position + 1]

    def transform(self, function: Callable[..., Any], *others: Iterable[Any]) -> None:
        """Replaces each value with the function's result, and drops those for which it raises Unreadable."""
        self.values, reasons = map_each(function, self.values, *others)
        self.drop(reasons)


def map_each(
    function: Callable[..., Any], *arguments: Iterable[Any], errors: Any = Unreadable, reason: str = ""
) -> Results:
    """Like map, but where the function raises one of `errors` the result is None, and the reason is kept."""
    results: list[Any] = []
    reasons: dict[int, str] = {}
    pending = map(function, *arguments)
    while True:
        try:
            results.extend(pending)
            return results, reasons
        except errors as problem:
            reasons[len(results)] = reason or str(problem)
            results.append(None)


def map_groups(parser_for: Callable[[Any], Parse], kinds: Sequence[Any], bodies: Sequence[bytes]) -> Results:
    """Parses together the bodies that are of one kind."""
    groups = defaultdict(list)
    for position, kind in enumerate(kinds):
        groups[kind].append(position)
    results: list[Any] = [None] * len(bodies)
    reasons = {}
    for kind, positions in groups.items():
        parsed, failures = parser_for(kind)([bodies[position] for position in positions])
        for position, result in zip(positions, parsed, strict=True):
            results[position] = result
        reasons.update({positions[place]: reason for place, reason in failures.items()})
    return results, reasons


def refuse(reason: str) -> Parse:
    return lambda bodies: ([None] * len(bodies), dict.fromkeys(range(len(bodies)), reason))
