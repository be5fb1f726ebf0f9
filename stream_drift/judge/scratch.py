"""Packed values that one process keeps: in memory while they are few, and past that in files."""

from __future__ import annotations

import itertools
import mmap
import os
import shutil
import tempfile
import uuid
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from stream_drift.codec import Buffer, unpack
from stream_drift.errors import StateError
from stream_drift.frame import Frame

_MOST_OPEN, _OPEN_BYTES = 1_024, 64 * 2**20
_MAPPED_BYTES = 2**21  # from this size on, a file is mapped and not copied
_SPARE_FILES = 64  # of each size: writing over a file costs a third as much as making one


class CacheError(StateError):
    """The disk cache failed. Committed state is unharmed, and can be restored to a new Scratch."""


class Scratch:
    """Past a memory budget the least recently written values go to files that no later run reads."""

    def __init__(self, parent: Path | None = None, memory_bytes: int = 48 * 2**20) -> None:
        self._folder = (parent or Path(tempfile.gettempdir())) / f"scratch-{uuid.uuid4().hex}"
        self._room, self._open_room = memory_bytes, _OPEN_BYTES
        self._held: dict[int, Buffer] = {}
        self._spilled: dict[int, tuple[str, int]] = {}  # each value's path and size
        self._spare: dict[int, list[str]] = defaultdict(list)  # by the bit length of their size
        self._open: dict[int, Frame] = {}
        self._numbers = itertools.count()

    def add(self, value: Buffer) -> int:
        number = next(self._numbers)
        self._held[number] = value
        self._room -= len(value)
        while self._room < 0:
            self._spill(next(iter(self._held)))
        return number

    def _spill(self, number: int) -> None:
        spare = self._spare[len(self._held[number]).bit_length()]
        path = spare.pop() if spare else f"{self._folder}/{number}"
        try:
            if not self._spilled:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:  # a spare is not truncated
                self._spilled[number] = path, file.write(self._held[number])
        except OSError as error:
            raise self._failure(error.strerror) from None
        self.shut(number)
        self._room += len(self._held.pop(number))

    def read(self, number: int) -> Buffer:
        if number in self._held:
            return self._held[number]
        path, size = self._spilled[number]
        with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
            if size >= _MAPPED_BYTES:
                return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ))
            if len(value := file.read(size)) == size:
                return value
        raise self._failure("a file was deleted or cut short")

    def open(self, number: int) -> Frame:
        """A frame, which stays unpacked until `shut`, if there is room.

        Nothing makes way for a newcomer: searches go round the same values, so each would push out the next one due.
        """
        if number in self._open:
            return self._open[number]
        frame = unpack(self.read(number), Frame, copy=False)
        if len(self._open) < _MOST_OPEN and frame.nbytes <= self._open_room / 2:  # half, to leave room for small ones
            self._open[number] = frame
            self._open_room -= frame.nbytes
        return frame

    def shut(self, number: int) -> None:
        if number in self._open:
            self._open_room += self._open.pop(number).nbytes

    def remove(self, number: int) -> None:
        self.shut(number)
        if number in self._held:
            self._room += len(self._held.pop(number))
            return
        path, size = self._spilled.pop(number)
        # A map may outlive its value, so only a file that is read by copying can be written over.
        if size < _MAPPED_BYTES and len(spare := self._spare[size.bit_length()]) < _SPARE_FILES:
            spare.append(path)
        else:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def close(self) -> None:
        self._open.clear()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _failure(self, problem: str | None) -> CacheError:
        return CacheError(f"The disk cache in {self._folder.parent} failed: {problem}. Make room there, or move it.")
