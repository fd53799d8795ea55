"""Checks, normalises and compares the base URLs of providers."""

import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit, urlunsplit

from outlast.llm.providers.secrets import is_secret

_ROUTE = re.compile(r"/chat/completions$|(?<=/v1)/(messages|responses)$")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def clean_base_url(text: str) -> str:
    """Checks an address, and returns it without a trailing slash or a route such as /messages.

    The error never quotes the address, as that may hold a key.
    """
    text = text.strip()
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").encode("idna")
        usable = bool(host) and parts.scheme in _DEFAULT_PORTS and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not text.isprintable() or " " in text:
        raise ValueError("this is not an HTTP address. Write it like http://localhost:8080/v1")
    if "@" in parts.netloc or any(is_secret(name) for name, _ in parse_qsl(parts.query)):
        raise ValueError(
            "the address holds a credential, which would be recorded with the run. Put the key in "
            "an environment variable and name that with --api-key-env"
        )
    path = _ROUTE.sub("", parts.path.rstrip("/"))
    return urlunsplit(parts._replace(path=path, fragment=""))


def versioned(base_url: str) -> str:
    """Returns the address with /v1 added if it names no version, as Anthropic's clients do."""
    has_version = re.search(r"/v\d\w*(/|$)", urlsplit(base_url).path)
    return base_url if has_version else url_for(base_url, "/v1")


def url_for(base_url: str, route: str) -> str:
    """Returns the URL of a route under `base_url`, keeping any query string at the end."""
    parts = urlsplit(base_url)
    return urlunsplit(parts._replace(path=parts.path.rstrip("/") + route))


def origin(url: str) -> str:
    """Returns the URL's scheme, host and port. A key is sent only to its own origin."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or _DEFAULT_PORTS[parts.scheme]}"


def is_loopback(url: str) -> bool:
    """Returns whether the URL leads to this machine."""
    return is_local_host(urlsplit(url).hostname or "")


def is_local_host(host: str) -> bool:
    """Returns whether a host's name or IP address stands for this machine."""
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host == "localhost"
