"""A monitor's state as keys and values, with changes tracked for commits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from stream_drift.codec import Buffer, pack, unpack, verify
from stream_drift.errors import StateError
from stream_drift.frame import Frame
from stream_drift.judge.scratch import CacheError, Scratch

T = TypeVar("T")


class Store:
    """Values are anything that `codec.pack` takes. Only `durable` ones are committed and survive a restart."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._places: dict[str, int] = {}
        self._committed: set[str] = set()
        self._changed: set[str] = set()

    def get(self, key: str, kind: type[T], *, copy: bool = True) -> T | None:
        return self.read(key, kind, copy=copy) if key in self._places else None

    def read(self, key: str, kind: type[T], *, copy: bool = False) -> T:
        """The value of a key that must exist."""
        return unpack(self.packed(key), kind, copy=copy)

    def open(self, key: str) -> Frame:
        """For a frame that is read again and again until `shut`. All readers get one object: never change it."""
        return self._scratch.open(self._places[key])

    def shut(self, key: str) -> None:
        self._scratch.shut(self._places[key])

    def packed(self, key: str) -> Buffer:
        return self._scratch.read(self._places[key])

    def put(self, key: str, value: object, *, durable: bool = True) -> None:
        self.put_packed(key, pack(value, narrow=durable), durable=durable)

    def put_packed(self, key: str, packed: Buffer, *, durable: bool = True) -> None:
        self.delete(key)
        self._places[key] = self._scratch.add(packed)
        if durable:
            self._changed.add(key)

    def delete(self, key: str) -> None:
        if key in self._places:
            self._scratch.remove(self._places.pop(key))
            if key in self._committed:
                self._changed.add(key)
            else:
                self._changed.discard(key)

    def keys(self, prefix: str = "") -> list[str]:
        """Looks at every key: for start-up, not for each window."""
        return sorted(key for key in self._places if key.startswith(prefix))

    def clear(self, prefix: str = "") -> None:
        for key in self.keys(prefix):
            self.delete(key)

    def restore(self, key: str, packed: Buffer | None) -> None:
        """Apply a committed change."""
        self._committed.discard(key)
        self.delete(key)
        if packed is not None:
            verify(packed)
            self.put_packed(key, packed, durable=False)
            self._committed.add(key)

    def changes(self) -> Iterator[tuple[str, Buffer | None]]:
        """What the next commit must write; None deletes. After an aborted commit it gives the same again."""
        for key in sorted(self._changed):
            packed = self.packed(key) if key in self._places else None
            if packed is not None:
                try:
                    verify(packed)
                except StateError:
                    raise CacheError("A file in `state_dir` was changed by another program.") from None
            yield key, packed

    def mark_committed(self) -> None:
        for key in self._changed:
            (self._committed.add if key in self._places else self._committed.discard)(key)
        self._changed.clear()
