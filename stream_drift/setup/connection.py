"""The `kafka` and `schema_registry` sections that `init` writes, with each secret replaced by a variable."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from stream_drift.config.loading import VARIABLE
from stream_drift.errors import ConfigError

_SECRET = re.compile(r"password|secret|passphrase|token$|user\.info|key\.pem|jaas|oauthbearer\.(config|extensions)")


def read_settings(pairs: Sequence[str], file: Path | None) -> dict[str, str]:
    """librdkafka settings from a properties file, and then from NAME=VALUE arguments."""
    try:
        lines = file.read_text("utf-8-sig").splitlines() if file else []
    except (OSError, UnicodeError):
        raise ConfigError(f"Cannot read {file}. It must be UTF-8 text with a NAME=VALUE on each line.") from None
    settings = {}
    for line in [*(line for line in map(str.strip, lines) if line and line[0] not in "#!"), *pairs]:
        name, equals, value = map(str.strip, line.partition("="))
        if not equals or not re.fullmatch(r"[\w.]+", name):
            raise ConfigError("Each Kafka setting must be NAME=VALUE, as in security.protocol=SASL_SSL.")
        settings[name] = value
    return settings


def without_secrets(settings: Mapping[str, str], prefix: str) -> tuple[dict[str, str], list[str]]:
    """The settings to write, and the variables in them that the user has yet to export."""
    written, to_export = dict(settings), []
    for name, value in settings.items():
        if _SECRET.search(name) and not VARIABLE.fullmatch(value):
            variable = re.sub(r"\W", "_", f"{prefix}_{name}").upper()
            written[name] = f"${{{variable}}}"
            to_export += [variable] * (os.environ.get(variable) != value)
    return written, to_export
