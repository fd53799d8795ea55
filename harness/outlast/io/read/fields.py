"""Lenient access to JSON that others wrote. A value of the wrong kind is no value."""

import json
from typing import Any

Record = dict[str, Any]


def at(value: Any, path: str) -> Any:
    """What a dotted path leads to in JSON of any shape, or None. `0` is a list's first entry."""
    for name in path.split("."):
        if isinstance(value, dict):
            value = value.get(name)
        elif name == "0" and isinstance(value, list) and value:
            value = value[0]
        else:
            return None
    return value


def as_dict(value: Any, *keys: str) -> Record:
    """The object under `keys`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Record]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def as_str(value: Any) -> str:
    """A name or an id."""
    return value if type(value) is str else str(value) if isinstance(value, int | str) else ""


def parsed(text: str) -> Any:
    """The JSON that `text` holds, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
