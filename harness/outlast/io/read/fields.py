"""Gets values out of JSON that other programs wrote. A value of the wrong type counts as absent."""

import json
from typing import Any

Record = dict[str, Any]


def at(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or None. In the path, `0` is a list's first entry."""
    for name in path.split("."):
        if isinstance(value, dict):
            value = value.get(name)
        elif name == "0" and isinstance(value, list) and value:
            value = value[0]
        else:
            return None
    return value


def as_dict(value: Any, *keys: str) -> Record:
    """Return the object that is nested under `keys`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Record]:
    """Return the objects in a list, or no objects if `value` is not a list."""
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def as_str(value: Any) -> str:
    """Return a name or an id as text. Anything but a string or an integer gives ""."""
    if type(value) is str:
        return value
    return str(value) if isinstance(value, int | str) else ""


def parsed(text: str) -> Any:
    """Return the JSON value that `text` holds, or the text itself if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
