"""Matches the paths of a config to the columns of a file."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from stream_drift.columns import KAFKA_TIME
from stream_drift.config.monitor import Feature, Predictions, Source
from stream_drift.decode.metadata import ENVELOPE, HEADER, INDEX, KEY, is_metadata
from stream_drift.errors import InputError, listed

_NAMES_LISTED = 40


class Place(NamedTuple):
    """A column, and the path that is left to follow inside its values."""

    column: str
    rest: str = ""


def fold(name: str) -> str:
    """What is left of a name whichever way it was typed: `Unit Price`, `unit_price` and `UNITPRICE` are one."""
    return re.sub(r"[\s_.\-]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_from_kafka(path: str) -> bool:
    return path in (KAFKA_TIME, KEY) or path.startswith((f"{KEY}.", f"{HEADER}."))


def locate(paths: Collection[str], columns: Sequence[str], source: Source) -> dict[str, Place]:
    """Where each path is. A column that one path names exactly is never taken for a loose match of another."""
    loose = defaultdict(list)
    for column in columns:
        if column not in paths:
            loose[fold(column)].append(column)
    known, other_names = set(columns), _feature_names(source)

    def places(path: str) -> Iterator[Place]:
        parts = path.split(".")
        splits = [(".".join(parts[:cut]), ".".join(parts[cut:])) for cut in range(len(parts), 0, -1)]
        if path.endswith(f".{INDEX}") and path not in known:
            yield from places(path.removesuffix(f".{INDEX}"))
        yield from (Place(start, rest) for start, rest in splits if start in known)
        if is_metadata(path):
            for name in (f"_{path}", path[1:], path.removeprefix(f"{HEADER}.").removeprefix(f"{ENVELOPE}.")):
                yield from places(name) if name != path else ()
        splits += [(name, "") for name in other_names.get(path, ())]
        if source.explode and path.startswith(f"{source.explode}."):
            splits.append((path.removeprefix(f"{source.explode}."), ""))
        for start, rest in splits:
            if len(alike := loose.get(fold(start), [])) == 1 or start in alike:
                yield Place(start if start in alike else alike[0], rest)

    return {path: place for path in paths if (place := next(places(path), None))}


def _feature_names(source: Source) -> dict[str, list[str]]:
    """What a flat table, such as a training set, may call the features that a record nests."""
    if not isinstance(source, Predictions):
        return {}
    names = {}
    for position, (name, feature) in enumerate(source.features.items()):
        if isinstance(feature, Feature):
            names[feature.path] = [name]
        else:
            names[f"{source.feature_array}.{position}" if source.feature_array else name] = [name]
    if len(names) > 1 and not source.feature_array and len({path.rpartition(".")[0] for path in names}) == 1:
        for path in names:
            names[path].append(path.rpartition(".")[2])
    return names


def lacking(name: str, absent: Sequence[str], found: Sequence[str]) -> InputError:
    """The error for paths that a file does not have."""
    path = absent[0]
    if path == KAFKA_TIME:
        remedy = "A file has no Kafka timestamp: set `time` to the column with the event time, or name it `timestamp`."
    elif is_from_kafka(path):
        remedy = f"A file has no Kafka keys or headers: add a column named `{path}` or `{path[1:]}`."
    elif close := difflib.get_close_matches(path, [other for other in found if other != path], n=1):
        remedy = f"Did you mean `{close[0]}`?"
    else:
        remedy = "Add the column, or correct the path in the config."
    columns = listed(found, _NAMES_LISTED) or "no columns"
    return InputError(f"{name} lacks {listed(absent, _NAMES_LISTED)}. It has {columns}. {remedy}")
