"""Reads the YAML file. No message quotes a line of it, since a line may hold a password."""

import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from stream_drift.config.monitor import Section
from stream_drift.config.service import Config
from stream_drift.config.shorthand import spelled_out
from stream_drift.errors import ConfigError
from stream_drift.timeline import Duration

VARIABLE = re.compile(r"\$\{(\w+)\}")
_MERGE_KEY = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """Keeps keys, dates and the likes of `NO` and `01234` as written, and refuses a repeated key."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        misread = {"timestamp": r".*", "bool": r"(?i)yes|no|on|off", "int": r"0\d+|.*[:_].*"}.get(tag.split(":")[-1])
        return self.DEFAULT_SCALAR_TAG if misread and re.fullmatch(misread, value) else tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE_KEY:
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = self.DEFAULT_SCALAR_TAG
        return node


def config_from(given: Config | Mapping[str, Any] | str | os.PathLike[str], *, unused: Collection[str]) -> Config:
    """Whichever form a caller of the Python API gives."""
    if isinstance(given, Config):
        return given
    if isinstance(given, Mapping):
        return parse_config(given, unused=unused)
    return load_config(os.fspath(given), unused=unused)


def load_config(path: str | Path, *, unused: Collection[str] = ()) -> Config:
    """Read a config file. The `unused` sections are skipped, so a command needs only its own secrets."""
    path = Path(path)
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. `stream-drift init` writes a config.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = re.sub(r" '[^']{3,}'", "", error.problem or "")
        raise ConfigError(f"{path}{line}: {problem}. Correct the YAML there.") from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{path} is not YAML text. Save it as UTF-8.") from None
    config = parse_config(document, str(path), unused=unused)
    for monitor in config.monitors:
        if monitor.reference.file:
            monitor.reference.file = str(path.parent / Path(monitor.reference.file).expanduser())
    return config


def parse_config(document: Mapping[str, Any], origin: str = "config", *, unused: Collection[str] = ()) -> Config:
    """Check a config that is already a mapping."""
    if not isinstance(document, Mapping):
        raise ConfigError(f"{origin} holds no settings. It needs `monitors:`; `stream-drift init` writes an example.")
    try:
        settings = _expand({key: value for key, value in document.items() if key not in unused}, origin)
        if isinstance(settings.get("monitors"), list):
            settings["monitors"] = list(map(spelled_out, settings["monitors"]))
        return msgspec.convert(settings, Config, strict=False, dec_hook=_parse_duration)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        place = place.replace("`", "").replace("$.", "")
        raise ConfigError(f"{origin}{': ' + place if place else ''}: {problem}.{_remedy(problem)}") from None
    except RecursionError:
        raise ConfigError(f"{origin} contains itself. Remove the YAML alias that points to its own parent.") from None


def _parse_duration(_: type, value: object) -> Duration:
    return Duration.parse(value)


def _expand(node: Any, origin: str) -> Any:
    def variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(f"{origin} uses {match[0]}, which is not in the environment. Export it first.")
        return os.environ[match[1]]

    if isinstance(node, Mapping):
        return {key: _expand(value, origin) for key, value in node.items()}
    if isinstance(node, list):
        return [_expand(value, origin) for value in node]
    return VARIABLE.sub(variable, node) if isinstance(node, str) else node


def _remedy(problem: str) -> str:
    if wrong := re.search(r"unknown field `(.*)`|Invalid (?:enum )?value '(.*)'", problem):
        close = difflib.get_close_matches(wrong[1] or wrong[2], set(_words(Section, values=not wrong[1])), n=1)
        if close and close[0] != (wrong[1] or wrong[2]):
            return f" Did you mean `{close[0]}`?"
    return " docs/configuration.md lists the settings." if problem[:1].isupper() else ""


def _words(section: type[Section], values: bool) -> Iterator[str]:
    """Every setting's name, or else every value that a setting offers as a choice."""
    for field in msgspec.structs.fields(section):
        yield from re.findall(r"'(\w+)'", str(field.type)) if values else [field.encode_name]
    for child in section.__subclasses__():
        yield from _words(child, values)
