"""Data as YAML that people can read and edit.

PyYAML folds any text that holds a tab or a trailing space into one quoted line, and most source
files in a log do. This writes them as they are, in blocks.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

# What YAML cannot hold raw, would read as a line break, or a terminal would act on.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
_PLAIN = re.compile(r"(?:[A-Za-z_/]|\d+(?=-\d+$|\.?\d*s$))(?:[\w./-]| (?=[\w./]))*", re.ASCII)
_KEYWORDS = {"true", "false", "yes", "no", "on", "off", "null"}
_WIDTH = 100
_GUARD = "\\"


def to_yaml(data: dict[str, Any]) -> str:
    return "".join(f"{line}\n" for line in _entries(data, ""))


def _entries(value: dict[str, Any] | list[Any], indent: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _entry(f"{indent}{_scalar(key)}:", inner, f"{indent}  ")
        return
    for inner in value:
        if isinstance(inner, dict) and not _flow(inner):
            lines = _entries(inner, f"{indent}  ")
            yield f"{indent}- {next(lines).lstrip()}"
            yield from lines
        else:
            yield from _entry(f"{indent}-", inner, f"{indent}  ")


def _entry(head: str, value: Any, indent: str) -> Iterator[str]:
    if flow := _flow(value):
        yield f"{head} {flow}"
    elif isinstance(value, dict | list):
        yield head
        yield from _entries(value, indent)
    elif not isinstance(value, str) or "\n" not in value.strip():
        yield f"{head} {_scalar(value)}"
    elif _UNSAFE.search(value):
        # In double quotes, a backslash joins two lines, and guards a space that starts one.
        lines = (_escaped(line)[1:-1] for line in value.splitlines(keepends=True))
        yield f'{head} "\\'
        yield from (f"{indent}{_GUARD * line.startswith(' ')}{line}\\" for line in lines)
        yield f'{indent}"'
    else:
        ending = "+" if value.endswith("\n\n") else "" if value.endswith("\n") else "-"
        yield f"{head} |{'2' if value[0].isspace() else ''}{ending}"
        yield from (line and indent + line for line in value.removesuffix("\n").split("\n"))


def _flow(value: Any) -> str | None:
    """A list or mapping on one line, if it is short and holds only simple values."""
    if not isinstance(value, dict | list):
        return None
    members = value.values() if isinstance(value, dict) else value
    if any(isinstance(each, dict | list) or "\n" in str(each) for each in members):
        return None
    if isinstance(value, list):
        line = f"[{', '.join(map(_scalar, value))}]"
    else:
        line = f"{{{', '.join(f'{_scalar(key)}: {_scalar(each)}' for key, each in value.items())}}}"
    return line if len(line) <= _WIDTH else None


def _scalar(value: Any) -> str:
    if isinstance(value, float) and "e" in repr(value):
        return format(Decimal(repr(value)), "f")  # YAML 1.1 takes 1e-05 for a string
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    if '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return _escaped(value)


def _escaped(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
