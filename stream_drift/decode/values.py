"""Python values as a column of each kind. A value of the wrong type costs only itself."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from itertools import count, islice, repeat
from math import inf, nan
from operator import countOf, iadd, itemgetter
from struct import error as PackError
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from stream_drift import limits
from stream_drift.arrays import Array, hash_texts, integers, packer
from stream_drift.columns import NO_HASH, NO_TIME, WRONG_TYPE, Coded, Field, as_text
from stream_drift.decode.times import to_milliseconds

_WORDS = {"": nan, "null": nan, "true": 1.0, "false": 0.0}
_EMPTY_HASH = hash_texts([""])[0]


def to_column(field: Field, values: Sequence[Any]) -> Array | Coded:
    """None is a missing value."""
    column = builder_for(field)
    column.extend(values)
    return column.finish()


def flatten(rows: Iterable[Iterable[Any]]) -> list[Any]:
    """The items of some lists or tuples, end to end. This is twice as fast as itertools.chain."""
    return reduce(iadd, rows, [])


def as_dicts(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return list(map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))))


def to_number(value: Any) -> float:
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if value is None:
        return nan
    try:
        return float(value)
    except OverflowError:
        return inf if value > 0 else -inf
    except (TypeError, ValueError):
        return _WORDS.get(value.strip().lower(), WRONG_TYPE) if isinstance(value, str) else WRONG_TYPE


def spell(value: Any) -> str:
    """A value as text that UTF-8 can hold; empty if it is missing or not a single value."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if value is None or isinstance(value, list | tuple | dict) or value != value:
        return ""
    if isinstance(value, Decimal):
        return format(value, "f").partition(".")[0] if value == value.to_integral_value() else as_text(float(value))
    return as_text(value)


def shorten(text: str) -> str:
    """A long category ends in a hash of the whole, so that distinct values stay distinct."""
    if len(text) <= limits.CATEGORY_CHARACTERS:
        return text
    ending = f"…{xxh3_64_hexdigest(text.encode())}"
    return text[: limits.CATEGORY_CHARACTERS - len(ending)] + ending


def _pack_numbers(values: Sequence[Any]) -> bytes:
    """Each way takes more types than the one before it, and more time."""
    if values and type(values[0]) is type(values[-1]) is int and (whole := integers(values)) is not None:
        return whole.astype(np.float64).tobytes()
    try:
        return packer(len(values), "d")(*values)
    except PackError:
        if str in map(type, values[:8]):
            with suppress(msgspec.ValidationError, UnicodeError):
                values = msgspec.convert(values, list[float | None], strict=False)
    try:
        return np.fromiter(values, np.float64, len(values)).tobytes()
    except (TypeError, ValueError, OverflowError):
        return packer(len(values), "d")(*[value if type(value) is float else to_number(value) for value in values])


class Builder:
    """Collects one column from batches of values, each converted while it is still in the processor's cache."""

    missing: bytes

    def __init__(self, field: Field) -> None:
        self.field = field
        self.parts: list[Any] = []  # buffers, joined only at the end: growing one would copy it many times
        self.names: list[str] = []

    def extend(self, values: Sequence[Any]) -> None:
        raise NotImplementedError

    def skip(self, rows: int) -> None:
        self.parts.append(self.missing * rows)

    def finish(self) -> Array | Coded:
        raise NotImplementedError

    def _joined(self, dtype: type) -> Array:
        whole = bytearray().join(self.parts)
        self.parts.clear()
        return np.frombuffer(whole, dtype)


class _Numbers(Builder):
    missing = np.float64(nan).tobytes()

    def extend(self, values: Sequence[Any]) -> None:
        self.parts.append(_pack_numbers(values))

    def finish(self) -> Array:
        return self._joined(np.float64)


class _Scores(Builder):
    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.missing = _Numbers.missing * len(field.options)

    def extend(self, values: Sequence[Any]) -> None:
        if set(map(type, values)) != {list} or set(map(len, values)) != {len(self.field.options)}:
            values = list(map(self._in_class_order, values))
        self.parts.append(_pack_numbers(flatten(values)))

    def _in_class_order(self, value: Any) -> Sequence[Any]:
        classes = self.field.options
        if isinstance(value, dict):
            return list(map(value.get, classes))
        return value if isinstance(value, list | tuple) and len(value) == len(classes) else [nan] * len(classes)

    def finish(self) -> Array:
        return self._joined(np.float64).reshape(-1, len(self.field.options))


class _Times(Builder):
    missing = np.int64(NO_TIME).tobytes()

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self._zone, self._format = field.options or ("UTC", "")

    def extend(self, values: Sequence[Any]) -> None:
        self.parts.append(to_milliseconds(values, self._zone, self._format))

    def finish(self) -> Array:
        return self._joined(np.int64)


class _Ids(Builder):
    missing = NO_HASH.tobytes()

    def extend(self, values: Sequence[Any]) -> None:
        try:
            hashes = hash_texts(values)
        except (TypeError, UnicodeError):
            hashes = hash_texts(list(map(str if set(map(type, values)) == {int} else spell, values)))
        self.parts.append(hashes)

    def finish(self) -> Array:
        hashes = self._joined(np.uint64)
        hashes[hashes == _EMPTY_HASH] = NO_HASH
        return hashes


class _Texts(Builder):
    missing = np.int32(-1).tobytes()

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self._codes: dict[Any, int] = defaultdict(count().__next__, {None: -1, "": -1})

    def extend(self, values: Sequence[Any]) -> None:
        if not values:
            return
        known = len(self._codes)
        try:
            codes = itemgetter(*values)(self._codes)
            # To a dict, True is 1 and False is 0.
            respell = (0 in self._codes or 1 in self._codes) and bool in set(map(type, values))
        except TypeError:
            respell = True
        if respell:
            codes = itemgetter(*map(spell, values))(self._codes)
        self.parts.append(packer(len(values), "i")(*codes) if len(values) > 1 else packer(1, "i")(codes))
        if len(self._codes) > known:
            self._name(list(islice(reversed(self._codes), len(self._codes) - known))[::-1])

    def _name(self, values: list[Any]) -> None:
        names = values
        if countOf(map(type, values), str) < len(values) or not all(map(str.isascii, values)):
            names = [normalize("NFC", spell(int(value) if isinstance(value, bool) else value)) for value in values]
        if max(map(len, names)) > limits.CATEGORY_CHARACTERS:
            for value, name in zip(values, names, strict=True):
                if len(name) > limits.CATEGORY_CHARACTERS:
                    del self._codes[value]  # a long text is not kept, even until the column is finished
            names = list(map(shorten, names))
        self.names += names

    def finish(self) -> Coded:
        codes = self._joined(np.int32)
        if not all(self.names):
            codes[np.isin(codes, [code for code, name in enumerate(self.names) if not name])] = -1
        return Coded(codes, self.names)


_BUILDERS = {"number": _Numbers, "text": _Texts, "id": _Ids, "time": _Times, "scores": _Scores}


def builder_for(field: Field) -> Builder:
    return _BUILDERS[field.kind](field)
