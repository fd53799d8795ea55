"""Which parts of a profile are credentials, going by their names."""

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
    return bool(_SECRET_NAME.search(name))


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Each text in a JSON value that stands under a secret's name."""
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from secrets_in(inner, name if is_secret(name) else inner_name)
    elif isinstance(value, list):
        for inner in value:
            yield from secrets_in(inner, name)
    elif isinstance(value, str) and is_secret(name):
        yield value


def without_secret_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not any(secrets_in(value, name))}


def hide_secrets(value: Any) -> Any:
    """A JSON value with whatever stands under a secret's name blanked."""
    if isinstance(value, dict):
        return {
            name: HIDDEN
            if is_secret(name) and any(secrets_in(inner, name))
            else hide_secrets(inner)
            for name, inner in value.items()
        }
    return [hide_secrets(inner) for inner in value] if isinstance(value, list) else value
