"""Finds the values at dotted paths, a whole batch of documents at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from operator import attrgetter, countOf, itemgetter
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import astuple

from stream_drift.decode.values import flatten

Values = Sequence[Any]
# The other classes whose objects are documents, each with the attributes that are its keys.
ATTRIBUTES: WeakKeyDictionary[type, list[str]] = WeakKeyDictionary()
_NOTHING: dict[str, Any] = {}


class Paths:
    """Some paths, seen from one place in a document. The empty path is that place itself."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = dict.fromkeys(paths)

    @cached_property
    def branches(self) -> dict[str, Paths]:
        """What is left of the paths after each key. A dot may be part of a key, so a path begins in several ways."""
        rests: dict[str, list[str]] = {}
        for path in filter(None, self.paths):
            parts = path.split(".")
            for cut in range(len(parts), 0, -1):
                if parts[cut:] != [""]:
                    rests.setdefault(".".join(parts[:cut]), []).append(".".join(parts[cut:]))
        return {key: Paths(rest) for key, rest in rests.items()}

    @cached_property
    def indexes(self) -> dict[str, int]:
        """The keys that may be positions in a list."""
        return {key: int(key) for key in self.branches if key.isdecimal()}

    @cached_property
    def _leaves(self) -> set[str]:
        return {key for key, branch in self.branches.items() if not any(branch.paths)}

    def find(self, values: Values) -> dict[str, Values]:
        """For each path, a value or None for each document. A path that no document has may be left out.

        Documents are dicts and lists, the Structs of a layout, or listed in ATTRIBUTES. Where a path can be read in
        two ways, the longer key wins.
        """
        found = {"": values} if "" in self.paths else {}
        if not (self.branches and values):
            return found
        children = self._children(values)
        found.update({key: column for key, column in children.items() if key in self._leaves})
        for key in sorted(children.keys() - self._leaves, key=len, reverse=True):
            for rest, column in self.branches[key].find(children[key]).items():
                path = f"{key}.{rest}" if rest else key
                found[path] = first_present(found[path], column) if path in found else column
        return found

    def _children(self, values: Values) -> dict[str, Values]:
        try:
            children = self._of_structs(type(values[0]), flatten(map(astuple, values)))
        except TypeError:
            children = self._of_mixture(values)
        return {key: column for key, column in children.items() if _any_present(column)}

    def _of_structs(self, layout: type[Struct], flat: list[Any]) -> dict[str, Values]:
        keys = layout.__struct_encode_fields__
        return {key: flat[place :: len(keys)] for place, key in enumerate(keys) if key in self.branches}

    def _of_mixture(self, values: Values) -> dict[str, Values]:
        types = set(map(type, values))
        if listed := {kind: ATTRIBUTES[kind] for kind in types if kind in ATTRIBUTES}:
            return self._of_objects(values, types, listed)
        if layout := next((kind for kind in types if issubclass(kind, Struct)), None):
            keys = layout.__struct_encode_fields__
            rows = [astuple(value) if type(value) is layout else _row(value, keys) for value in values]
            return self._of_structs(layout, flatten(rows))
        children = self._of_dicts(values, types) if dict in types else {}
        if list in types and self.indexes:
            for key, column in self._of_lists(values, types).items():
                children[key] = first_present(children[key], column) if key in children else column
        return children

    def _of_objects(self, values: Values, types: set[type], listed: dict[type, list[str]]) -> dict[str, Values]:
        if len(types) == 1:
            return {key: list(map(attrgetter(key), values)) for key in listed[type(values[0])] if key in self.branches}
        dicts = [{key: getattr(v, key) for key in listed[type(v)]} if type(v) in listed else v for v in values]
        return self._of_mixture(dicts)

    def _of_dicts(self, values: Values, types: set[type]) -> dict[str, Values]:
        if len(types) > 1:
            values = [value if type(value) is dict else _NOTHING for value in values]
        keys = list(self.branches)
        if not self.branches.keys() <= values[0].keys():
            keys = list(self.branches.keys() & set().union(*values))
        if len(keys) > 1:
            with suppress(KeyError):
                flat = flatten(map(itemgetter(*keys), values))
                return {key: flat[place :: len(keys)] for place, key in enumerate(keys)}
        return {key: list(map(dict.get, values, repeat(key))) for key in keys}

    def _of_lists(self, values: Values, types: set[type]) -> dict[str, Values]:
        width = max(self.indexes.values()) + 1
        if width > 4 * len(self.indexes):
            return {key: [item_at(value, index) for value in values] for key, index in self.indexes.items()}
        if len(types) > 1 or countOf(map(len, values), width) < len(values):
            blank = [None] * width
            values = [
                blank if type(row) is not list else row[:width] if len(row) >= width else row + blank[len(row) :]
                for row in values
            ]
        flat = flatten(values)
        return {key: flat[index::width] for key, index in self.indexes.items()}


def item_at(value: Any, index: int) -> Any:
    return value[index] if type(value) is list and index < len(value) else None


def first_present(preferred: Values, other: Values) -> Values:
    return [second if first is None else first for first, second in zip(preferred, other, strict=True)]


def _row(value: Any, keys: Sequence[str]) -> Iterable[Any]:
    return map(value.get, keys) if type(value) is dict else repeat(None, len(keys))


def _any_present(column: Values) -> bool:
    return column[0] is not None or column[-1] is not None or column.count(None) < len(column)
