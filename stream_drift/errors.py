"""Errors that users can act on. Each message gives the place, the problem and the remedy."""

from collections.abc import Iterable


class StreamDriftError(Exception):
    """The command line prints these as one message, without a traceback."""


class ConfigError(StreamDriftError):
    """The config file, or a command's arguments, cannot be used."""


class InputError(StreamDriftError):
    """A file or table cannot be read without guessing."""


class StateError(StreamDriftError):
    """Stored state, or a block on an internal topic, is damaged or from a newer release."""


class ClusterError(StreamDriftError):
    """Kafka, or a service beside it, is unreachable or refuses what is needed."""


def listed(names: Iterable[str], most: int) -> str:
    """Users' names for a message, each once, and with nothing that a terminal would act on."""
    distinct = list(dict.fromkeys(names))
    shown = [f"`{name[:80] if name.isprintable() else ascii(name[:80])}`" for name in distinct[:most]]
    return ", ".join(shown) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")
