"""Packed values that one process keeps: in memory while they are few, and past that in files."""

from __future__ import annotations

import itertools
import mmap
import os
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from stream_drift.codec import Buffer, unpack
from stream_drift.errors import StateError

T = TypeVar("T")

_MOST_OPEN, _OPEN_BYTES = 128, 96 * 2**20  # each open map holds a file descriptor


class CacheError(StateError):
    """The disk cache failed. Committed state is unharmed, and can be restored to a new Scratch."""


class Scratch:
    """Past a memory budget the least recently written values go to files that no later run reads."""

    def __init__(self, parent: Path | None = None, memory_bytes: int = 64 * 2**20) -> None:
        self._folder = (parent or Path(tempfile.gettempdir())) / f"scratch-{uuid.uuid4().hex}"
        self._room, self._open_room = memory_bytes, _OPEN_BYTES
        self._held: dict[int, Buffer] = {}
        self._spilled_sizes: dict[int, int] = {}
        self._open: dict[int, tuple[Any, int]] = {}
        self._numbers = itertools.count()

    def add(self, value: Buffer) -> int:
        number = next(self._numbers)
        self._held[number] = value
        self._room -= len(value)
        while self._room < 0:
            self._spill(next(iter(self._held)))
        return number

    def _path(self, number: int) -> str:
        return f"{self._folder}/{number}"

    def _spill(self, number: int) -> None:
        try:
            if not self._spilled_sizes:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with open(self._path(number), "wb") as file:
                self._spilled_sizes[number] = file.write(self._held[number])
        except OSError as error:
            raise self._failure(error.strerror) from None
        self.shut(number)
        self._room += len(self._held.pop(number))

    def read(self, number: int) -> Buffer:
        if number in self._held:
            return self._held[number]
        try:
            with open(self._path(number), "rb", buffering=0) as file:
                return memoryview(mmap.mmap(file.fileno(), self._spilled_sizes[number], access=mmap.ACCESS_READ))
        except (OSError, ValueError):
            raise self._failure("a file was deleted or cut short") from None

    def open(self, number: int, kind: type[T]) -> T:
        """The value, unpacked. It stays so until `shut`, if there is room.

        Nothing makes way for a newcomer: searches go round the same values, so each would push out the next one due.
        """
        if number in self._open:
            return self._open[number][0]
        packed = self.read(number)
        value = unpack(packed, kind, copy=False)
        if len(self._open) < _MOST_OPEN and len(packed) <= self._open_room:
            self._open[number] = value, len(packed)
            self._open_room -= len(packed)
        return value

    def shut(self, number: int) -> None:
        if number in self._open:
            self._open_room += self._open.pop(number)[1]

    def remove(self, number: int) -> None:
        self.shut(number)
        if number in self._held:
            self._room += len(self._held.pop(number))
        else:
            del self._spilled_sizes[number]
            with suppress(FileNotFoundError):
                os.unlink(self._path(number))

    def close(self) -> None:
        self._open.clear()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _failure(self, problem: str | None) -> CacheError:
        return CacheError(f"The disk cache in {self._folder.parent} failed: {problem}. Make room there, or move it.")
