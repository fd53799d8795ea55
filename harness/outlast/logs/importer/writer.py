"""Formats data as YAML that people can read and edit.

PyYAML folds any text that holds a tab or a trailing space into one quoted line, and most source
files in a log do. This module writes such texts as they are, in blocks.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

# YAML cannot hold these characters raw or reads them as line breaks, or a terminal acts on them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
# These strings need no quotes: words, paths, ranges such as 10-20, and durations such as 30s.
_PLAIN = re.compile(r"(?:[A-Za-z_/]|\d+(?=-\d+$|\.?\d*s$))(?:[\w./-]| (?=[\w./]))*", re.ASCII)
_KEYWORDS = {"true", "false", "yes", "no", "on", "off", "null"}
_WIDTH = 100


def to_yaml(data: dict[str, Any]) -> str:
    return "".join(f"{line}\n" for line in _collection_lines(data, ""))


def _collection_lines(value: dict[str, Any] | list[Any], indent: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _entry_lines(f"{indent}{_scalar(key)}:", member, f"{indent}  ")
        return
    for member in value:
        if isinstance(member, dict) and not _flow_style(member):
            lines = _collection_lines(member, f"{indent}  ")
            yield f"{indent}- {next(lines).lstrip()}"
            yield from lines
        else:
            yield from _entry_lines(f"{indent}-", member, f"{indent}  ")


def _entry_lines(head: str, value: Any, indent: str) -> Iterator[str]:
    """Yield the lines of one value. `head` is the indented key or dash that introduces it."""
    if flow := _flow_style(value):
        yield f"{head} {flow}"
    elif isinstance(value, dict | list):
        yield head
        yield from _collection_lines(value, indent)
    elif not isinstance(value, str) or "\n" not in value.strip():
        yield f"{head} {_scalar(value)}"
    elif _UNSAFE.search(value):
        yield from _quoted_block(head, value, indent)
    else:
        yield from _literal_block(head, value, indent)


def _quoted_block(head: str, text: str, indent: str) -> Iterator[str]:
    """Yield text that needs escapes as one double-quoted string, keeping its lines apart."""
    # In double quotes, a backslash joins two lines, and guards a space that starts one.
    yield f'{head} "\\'
    for line in text.splitlines(keepends=True):
        escaped = _double_quoted(line)[1:-1]
        guard = "\\" if escaped.startswith(" ") else ""
        yield f"{indent}{guard}{escaped}\\"
    yield f'{indent}"'


def _literal_block(head: str, text: str, indent: str) -> Iterator[str]:
    """Yield text as a `|` block whose header preserves its leading and trailing whitespace."""
    if text.endswith("\n\n"):
        chomping = "+"
    elif text.endswith("\n"):
        chomping = ""
    else:
        chomping = "-"
    indent_indicator = "2" if text[0].isspace() else ""
    yield f"{head} |{indent_indicator}{chomping}"
    for line in text.removesuffix("\n").split("\n"):
        yield indent + line if line else ""


def _flow_style(value: Any) -> str | None:
    """Return a list or mapping on one line, if it is short and holds only simple values."""
    if not isinstance(value, dict | list):
        return None
    members = value.values() if isinstance(value, dict) else value
    if any(isinstance(member, dict | list) or "\n" in str(member) for member in members):
        return None
    if isinstance(value, list):
        line = f"[{', '.join(map(_scalar, value))}]"
    else:
        pairs = ", ".join(f"{_scalar(key)}: {_scalar(member)}" for key, member in value.items())
        line = "{" + pairs + "}"
    return line if len(line) <= _WIDTH else None


def _scalar(value: Any) -> str:
    if isinstance(value, float) and "e" in repr(value):
        return format(Decimal(repr(value)), "f")  # YAML 1.1 takes 1e-05 for a string.
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    if '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return _double_quoted(value)


def _double_quoted(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)
