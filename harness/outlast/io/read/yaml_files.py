"""Reads YAML files, and remembers the line of every value for error messages.

Three traps of YAML are avoided. Scalars stay text until a field gives them a type, so `no` does not
become False. A repeated key is an error. No tag can construct an object. The document is built from
the parser's events, so that the limits on nesting and aliases apply before memory is spent.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.text import read_text

Place = Sequence[str | int]
"""The keys and list indexes that lead to a value."""

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {
    case(str(value)): value for value in (True, False) for case in (str, str.lower, str.upper)
}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,17})")
_FRACTION = re.compile(r"[-+]?(0|[1-9]\d{0,17}|(?=\.\d))(\.\d+)?([eE][-+]?\d{1,2})?")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq")}


class Unquoted(str):
    """A scalar written without quotes. The field that receives it decides its type."""

    __slots__ = ()


def as_json(value: Any) -> Any:
    """Return free-form data with unquoted numbers and booleans given their types."""
    if isinstance(value, dict):
        return {str(key): as_json(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [as_json(inner) for inner in value]
    if not isinstance(value, Unquoted):
        return value
    if _INTEGER.fullmatch(value):
        return int(value)
    return float(value) if _FRACTION.fullmatch(value) else _BOOLEANS.get(value, str(value))


@dataclass
class YamlDocument:
    """The data of a YAML file, which can make an error that points to any of its values."""

    path: Path
    data: Any = None
    lines: dict[tuple[int, str | int], int] = field(default_factory=dict)
    """The line of each entry, by the identity of its container and its key."""

    def where(self, place: Place) -> str:
        """Return the file, line and keys of `place`, or of its nearest parent that exists."""
        value = self.data
        line = 1
        trail = ""
        for key in place:
            if (id(value), key) in self.lines:
                line = self.lines[id(value), key]
                value = value[key]
                trail += f"[{key}]" if isinstance(key, int) else f".{key}"
        return f"{self.path}:{line}" + (f": {trail.removeprefix('.')}" if trail else "")

    def error(self, place: Place, problem: str) -> InputError:
        return InputError(f"{self.where(place)}: {problem}")


def read_yaml(path: Path) -> YamlDocument:
    text = read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f'{path}:{line}: YAML cannot hold a raw NUL. Write "\\0" in double quotes.'
        )
    try:
        return _parse(path, text)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except (ValueError, OverflowError):
        raise InputError(f"{path}: a \\U escape names no character. Correct it.") from None


def _parse(path: Path, text: str) -> YamlDocument:
    try:
        return _Builder(path).build(yaml.parse(text, yaml.CSafeLoader))
    except (yaml.YAMLError, UnicodeError) as error:
        # libyaml is many times faster, but refuses control characters and surrogates.
        if isinstance(error, yaml.MarkedYAMLError) and "escape" not in str(error.problem):
            raise
    return _Builder(path).build(yaml.parse(text, _PermissiveLoader))


class _PermissiveLoader(yaml.SafeLoader):
    def check_printable(self, data: str) -> None:
        """Accept every character, including control characters."""


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> InputError:
    """Return the parser's error, with the fix that the text near it suggests."""
    mark = error.problem_mark
    start = error.context_mark
    place = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else str(path)
    context = f" ({error.context} from line {start.line + 1})" if start else ""
    fix = "Check the indentation and brackets, and quote text that holds ': ' or starts with '{'."
    line = "".join(text.split("\n")[mark.line : mark.line + 1]) if mark else ""
    if re.match(r" *\t", line):
        fix = "Indent with spaces, not tabs."
    elif "nesting" in str(error.problem):
        fix = "Flatten it."
    elif line.startswith("```"):
        fix = "Remove the Markdown fence."
    elif re.search(r"(?m)^\s*\u00a0|[:-]\u00a0", text):
        fix = "The file has no-break spaces, as text copied from a page does. Use plain ones."
    return InputError(f"{place}: broken YAML: {error.problem}{context}. {fix}")


@dataclass
class _OpenCollection:
    """A list or mapping whose end has not been reached."""

    value: Any
    anchor: str | None
    nodes_before: int
    """How many values the document had when this collection started."""
    line: int
    key: str | None = None
    """The key whose value comes next, in a mapping."""
    key_line: int = 0
    depth: int = 1
    merged: list[Any] = field(default_factory=list)
    """The values of its `<<` keys."""


class _Anchored(NamedTuple):
    """A value that an alias can repeat, with its size for the limits."""

    value: Any
    nodes: int
    depth: int


class _Builder:
    """Builds a document from parser events, with a stack of the collections still open."""

    def __init__(self, path: Path) -> None:
        self.document = YamlDocument(path)
        self.open: list[_OpenCollection] = []
        self.anchors: dict[str, _Anchored] = {}
        self.nodes = 0
        self.aliased_nodes = 0
        self.line = 0

    def build(self, events: Iterable[Any]) -> YamlDocument:
        for event in events:
            self.line = event.start_mark.line + 1
            if getattr(event, "tag", None) not in (None, "!") and event.tag not in _TAGS:
                raise self.error(f"the tag {event.tag!r} is not allowed. Remove it, or add quotes.")
            if isinstance(event, yaml.ScalarEvent):
                self.scalar(event)
            elif isinstance(event, yaml.AliasEvent):
                self.alias(event.anchor or "")
            elif isinstance(event, yaml.CollectionStartEvent):
                self.start({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor)
            elif isinstance(event, yaml.CollectionEndEvent):
                self.end()
        return self.document

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.document.path}:{self.line}: {problem}")

    def scalar(self, event: Any) -> None:
        value = event.value
        if not value.isascii():
            # JSON writers escape a rare character as a surrogate pair, which this joins again.
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if not event.style and event.tag != "tag:yaml.org,2002:str":
            value = None if value in _NULLS and not self.awaits_key() else Unquoted(value)
        self.nodes += 1
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, nodes=1, depth=0)
        self.add(value, self.line, depth=0)

    def alias(self, name: str) -> None:
        if name not in self.anchors:
            raise self.error(
                f"*{name} names no finished anchor. Define &{name} first, or add quotes."
            )
        value, nodes, depth = self.anchors[name]
        self.nodes += nodes
        self.aliased_nodes += nodes
        if self.aliased_nodes > limits.ALIAS_NODES:
            raise self.error(f"aliases expand beyond {limits.ALIAS_NODES:,} values. Use `repeat`.")
        self.check_depth(depth)
        self.add(value, self.line, depth)

    def start(self, value: Any, anchor: str | None) -> None:
        self.check_depth(1)
        self.open.append(_OpenCollection(value, anchor, self.nodes, self.line))
        self.nodes += 1

    def end(self) -> None:
        collection = self.open.pop()
        for source in collection.merged:
            if not isinstance(source, dict):
                raise self.error("`<<` merges mappings only. Point it at one.")
            for key in [key for key in source if key not in collection.value]:
                collection.value[key] = source[key]
                self.document.lines[id(collection.value), key] = collection.line
        if collection.anchor:
            nodes = self.nodes - collection.nodes_before
            self.anchors[collection.anchor] = _Anchored(collection.value, nodes, collection.depth)
        self.add(collection.value, collection.line, collection.depth)

    def check_depth(self, more: int) -> None:
        if len(self.open) + more > limits.NESTING:
            raise self.error(f"nested deeper than the limit of {limits.NESTING}. Flatten it.")

    def awaits_key(self) -> bool:
        return (
            bool(self.open) and isinstance(self.open[-1].value, dict) and self.open[-1].key is None
        )

    def add(self, value: Any, line: int, depth: int) -> None:
        """Add a finished value as the document, a list's entry, a key or a key's value."""
        if not self.open:
            if value is not None and self.document.data is not None:
                raise self.error("a second document follows `---`. Put it in its own file.")
            self.document.data = self.document.data if value is None else value
            return
        parent = self.open[-1]
        parent.depth = max(parent.depth, depth + 1)
        if isinstance(parent.value, list):
            self.document.lines[id(parent.value), len(parent.value)] = line
            parent.value.append(value)
        elif parent.key is not None:
            self.set_entry(parent, parent.key, value)
            parent.key = None
        elif isinstance(value, str):
            parent.key, parent.key_line = str(value), line
        else:
            raise self.error('a key must be text. Put quotes around text such as "{{turn}}".')

    def set_entry(self, parent: _OpenCollection, key: str, value: Any) -> None:
        mapping = parent.value
        if key == "<<":
            parent.merged += value if isinstance(value, list) else [value]
        elif value is None and _continues_number(mapping, key):
            last = next(reversed(mapping))
            mapping[last] = Unquoted(f"{mapping[last]},{key}")
        elif key in mapping:
            first = self.document.lines[id(mapping), key]
            self.line = parent.key_line
            raise self.error(f"the key {key!r} is repeated (first on line {first}). Keep one.")
        else:
            mapping[key] = value
            self.document.lines[id(mapping), key] = parent.key_line


def _continues_number(mapping: dict[str, Any], key: str) -> bool:
    """Whether `key` is the rest of a number, as YAML reads {tokens: 1,900} as two entries."""
    last = mapping[next(reversed(mapping))] if mapping else None
    return isinstance(last, Unquoted) and last[-1:].isdigit() and key[:1].isdigit()
