"""The `kafka` and `schema_registry` sections that `init` writes, with each secret replaced by a variable."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from stream_drift.config.loading import VARIABLE
from stream_drift.errors import ConfigError

_SECRET = re.compile(r"password|secret|passphrase|token$|user\.info|key\.pem|jaas|oauthbearer\.(config|extensions)")
# A pasted key may hold a bare / or #, where urlsplit would end the host and so leave the key in the URL.
_URL = re.compile(r"(?P<scheme>https?://|(?=\$\{))(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?(?P<rest>[^@]+)")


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


def registry_settings(url: str) -> dict[str, str]:
    """A login in the URL becomes a setting of its own."""
    addresses, logins = [], []
    for each in re.split(r",\s*(?=https?://)", url.strip()):
        if not (parts := _URL.fullmatch(each)):
            raise ConfigError("--schema-registry needs a URL such as https://registry.example:8081.")
        addresses.append(parts["scheme"] + parts["rest"])
        if parts["user"] is not None:
            logins.append(f"{unquote(parts['user'])}:{unquote(parts['password'] or '')}")
    return {"url": ",".join(addresses)} | ({"basic.auth.user.info": logins[0]} if logins else {})


def without_secrets(settings: Mapping[str, str], prefix: str) -> tuple[dict[str, str], list[str]]:
    """The settings to write, and the variables in them that the user has yet to export."""
    written, to_export = dict(settings), []
    for name, value in settings.items():
        if _SECRET.search(name) and not VARIABLE.fullmatch(value):
            variable = re.sub(r"\W", "_", f"{prefix}_{name}").upper()
            written[name] = f"${{{variable}}}"
            to_export += [variable] * (os.environ.get(variable) != value)
    return written, to_export
