"""The binary form of blocks and state: a checked header, MessagePack for structure, then aligned raw arrays."""

import struct
from typing import Any, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from stream_drift.arrays import Array
from stream_drift.errors import StateError

FORMAT = 2

T = TypeVar("T")
Buffer = bytes | bytearray | memoryview

_MAGIC = b"SD"
_HEADER = struct.Struct("<2sHIQ")  # magic, format, length of the structure, checksum of all that follows
_ALIGNMENT = 8
_WORTH_NARROWING = 256


def pack(value: object, *, narrow: bool = True) -> bytearray:
    """Encode Structs, containers, scalars and numeric arrays. `narrow` stores whole numbers in fewer bytes."""
    parts: list[Any] = []
    size = 0

    def place(item: Any) -> Any:
        nonlocal size
        if isinstance(item, np.generic):
            return item.item()
        if not isinstance(item, np.ndarray) or item.dtype.kind not in "biuf":
            raise TypeError(f"cannot store {type(item)}")
        stored, base = _narrowed(item) if narrow else (item, 0)
        offset, padding = size, bytes(-stored.nbytes % _ALIGNMENT)
        parts.extend((np.ascontiguousarray(stored), padding))
        size += stored.nbytes + len(padding)
        return item.dtype.str, item.shape, offset, stored.dtype.str, base

    structure = msgspec.msgpack.encode(value, enc_hook=place)
    packed = bytearray().join([bytes(_HEADER.size), structure, bytes(-len(structure) % _ALIGNMENT), *parts])
    _HEADER.pack_into(packed, 0, _MAGIC, FORMAT, len(structure), xxh3_64_intdigest(memoryview(packed)[_HEADER.size :]))
    return packed


def _narrowed(array: Array) -> tuple[Array, int]:
    """The array as small distances from its least value, if that is exact and shorter."""
    if array.size < _WORTH_NARROWING or array.dtype.kind not in "if":
        return array, 0
    first, last = array.item(0), array.item(-1)
    if not (abs(first - last) < 2**32 and first % 1 == last % 1 == 0):  # two values rule out most arrays
        return array, 0
    low, high = array.min().item(), array.max().item()
    if not high - low < 2**32:
        return array, 0
    dtype = np.min_scalar_type(int(high - low))
    if dtype.itemsize >= array.itemsize or (array.dtype.kind == "f" and not _is_whole(array, max(-low, high))):
        return array, 0
    return np.subtract(array, int(low), out=np.empty(array.shape, dtype), casting="unsafe"), int(low)


def _is_whole(floats: Array, largest: float) -> bool:
    return floats.itemsize == 8 and largest < 2**53 and bool((floats == np.floor(floats)).all())


def checksum_of(packed: Buffer) -> int:
    return _HEADER.unpack_from(packed)[3]


def verify(packed: Buffer) -> None:
    """Refuse bytes that this release did not or could not write. Call it on whatever comes from outside."""
    if len(packed) < _HEADER.size or packed[:2] != _MAGIC:
        raise StateError("An internal record is not from stream-drift. Give each deployment its own `name`.")
    _, version, _, checksum = _HEADER.unpack_from(packed)
    if version > FORMAT:
        raise StateError(
            f"The stored state has format {version}, and this release reads up to format {FORMAT}. "
            "Upgrade stream-drift, or start afresh under another `name`."
        )
    if checksum != xxh3_64_intdigest(memoryview(packed)[_HEADER.size :]):
        raise StateError("An internal record is damaged. Start afresh under another `name`.")


def unpack(packed: Buffer, kind: type[T], *, copy: bool = True) -> T:
    """Decode as `kind`, in which arrays are annotated `Array`. Without `copy` they may be read-only views."""
    view = memoryview(packed).toreadonly()
    end = _HEADER.size + _HEADER.unpack_from(view)[2]
    arrays = view[end + -end % _ALIGNMENT :]

    def fetch(_: type, placed: Any) -> Array:
        dtype, shape, offset, stored, base = placed
        array: Array = np.ndarray(shape, stored, arrays, offset)
        if stored != dtype:
            return np.add(array, base, dtype=dtype, casting="unsafe")
        return array.copy() if copy else array

    try:
        return msgspec.msgpack.decode(view[_HEADER.size : end], type=kind, dec_hook=fetch)
    except msgspec.DecodeError as error:
        raise StateError(f"An internal record cannot be read ({error}). Start afresh under another `name`.") from None
