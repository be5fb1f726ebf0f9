"""Takes the login out of a schema registry's URL, which is logged and written to files."""

import re
from urllib.parse import unquote, urlsplit

from stream_drift.errors import ConfigError

# A pasted key may hold a bare / or #, where urlsplit would end the host and so leave the key in the URL.
_URL = re.compile(r"(?i)(?P<scheme>https?://|(?=\$\{))(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?(?P<rest>[^@]+)")
_AT_SIGN_IN_PATH = re.compile(r"(?i)https?://([^/]*@)?([^/:@]+|\[.*\])(:\d+)?/.*@")


def registry_settings(urls: str, given_as: str) -> dict[str, str]:
    """The client's settings for one URL or several. `given_as` names the option or key, for an error."""
    addresses, logins = [], []
    for url in re.split(r"(?i),\s*(?=https?://)", urls.strip()):
        if _AT_SIGN_IN_PATH.match(url):
            raise ConfigError(
                f"{given_as} can be read in two ways. Write @ in its path as %40, and / in its login as %2F."
            )
        parts = _URL.fullmatch(url)
        if not parts or not _is_usable(address := parts["scheme"].lower() + parts["rest"].strip()):
            raise ConfigError(f"{given_as} needs a URL such as https://registry.example:8081.")
        addresses.append(address)
        if parts["user"] or parts["password"]:
            logins.append(f"{unquote(parts['user'])}:{unquote(parts['password'] or '')}")
    return {"url": ",".join(addresses)} | ({"basic.auth.user.info": logins[0]} if logins else {})


def _is_usable(address: str) -> bool:
    try:
        return "${" in address or ("," not in address and bool((url := urlsplit(address)).hostname) and url.port != 0)
    except ValueError:
        return False
