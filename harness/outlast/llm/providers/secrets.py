"""Finds and hides the credentials in headers and request bodies, going by their field names."""

import re
from collections.abc import Iterator
from typing import Any

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(api|access|private|subscription|license|virtual|master).?key|^(x-)?key$|token$|^sig$"
    r"|auth(?!or(?!i))|secret|passw|credential|cookie",
    re.IGNORECASE,
)


def is_secret(name: str) -> bool:
    """Returns whether a header, field or query parameter of this name holds a credential."""
    return bool(_SECRET_NAME.search(name))


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Yields each string in a JSON value that stands, at any depth, under a secret's name."""
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from secrets_in(inner, name if is_secret(name) else inner_name)
    elif isinstance(value, list):
        for inner in value:
            yield from secrets_in(inner, name)
    elif isinstance(value, str) and is_secret(name):
        yield value


def without_secret_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields that hold no credential at any depth."""
    return {name: value for name, value in fields.items() if not any(secrets_in(value, name))}


def hide_secrets(value: Any) -> Any:
    """Returns a copy of a JSON value in which each credential is replaced by `HIDDEN`."""
    if isinstance(value, list):
        return [hide_secrets(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    shown = {}
    for name, inner in value.items():
        holds_secret = is_secret(name) and any(secrets_in(inner, name))
        shown[name] = HIDDEN if holds_secret else hide_secrets(inner)
    return shown
