"""Decides how a log's text goes into a scenario: as it is, or redacted to its size alone."""

import re
from collections import defaultdict
from typing import Any

from outlast.logs.importer.sizes import opening_size, tokens_in
from outlast.logs.sessions.transcript import ToolUse, Transcript

_SIMPLE_KEY = re.compile(r"[A-Za-z_$-][\w.$-]{0,99}")
_MAX_DEPTH = 20
_MIN_NUMBER, _MAX_NUMBER = 1e-9, 1e15
_SHORTEST_SENTENCE = "A."


class AsWritten:
    """Keeps all text, in the form that is easiest to read in a scenario file."""

    def text(self, text: str) -> Any:
        return text

    def name(self, kind: str, name: str) -> str:
        """Return the name to use for a model, a tool, a file or a part of a file."""
        return name

    def arguments(self, call: ToolUse) -> Any:
        """Return a call's arguments as a mapping if YAML can hold them exactly, or else as text."""
        # To a scenario, {tokens: N} would mean generated text.
        readable = _survives_yaml(call.arguments) and "tokens" not in call.arguments
        return call.arguments if readable else call.argument_text

    def tool(self, definition: dict[str, Any]) -> dict[str, Any]:
        return definition


class AsSent(AsWritten):
    """Keeps all text, with tool arguments as raw strings, for a scenario that nobody will read."""

    def arguments(self, call: ToolUse) -> Any:
        return call.argument_text


class Redacted(AsWritten):
    """Replaces text with generated text of the same size, and names with numbered ones.

    Equal texts get the same seed and equal names the same number, so they stay equal.
    """

    def __init__(self) -> None:
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def text(self, text: str) -> Any:
        return self._generated(text, tokens_in(text)) if text else ""

    def name(self, kind: str, name: str) -> str:
        return f"{kind}{self._number(kind, name)}"

    def arguments(self, call: ToolUse) -> Any:
        size = tokens_in(call.argument_text) + self._tokens_lost_by_renaming(call.name)
        return self._generated(f"{call.name} {call.argument_text}", size)

    def tool(self, definition: dict[str, Any]) -> dict[str, Any]:
        bare = {"name": self.name("tool", definition["name"])}
        # Generated text ends in a full stop, which shares a token with the closing quote.
        minimal = {**bare, "description": _SHORTEST_SENTENCE}
        original_size = opening_size(Transcript(definitions=[definition]))
        minimal_size = opening_size(Transcript(definitions=[minimal]))
        size = round((original_size - minimal_size).sum()) + tokens_in(_SHORTEST_SENTENCE)
        return {**bare, "description": {"tokens": size}} if size > 0 else bare

    def _tokens_lost_by_renaming(self, tool: str) -> int:
        return tokens_in(tool) - tokens_in(self.name("tool", tool))

    def _generated(self, text: str, size: int) -> dict[str, int]:
        return {"tokens": max(0, size), "seed": self._number("text", text)}

    def _number(self, kind: str, text: str) -> int:
        numbers = self._numbers[kind]
        return numbers.setdefault(text, len(numbers) + 1)


def _survives_yaml(value: Any, depth: int = _MAX_DEPTH) -> bool:
    """Return whether a value comes back from YAML as the very same JSON."""
    if isinstance(value, dict) and not all(map(_SIMPLE_KEY.fullmatch, value)):
        return False
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_survives_yaml(member, depth - 1) for member in members)
    return (
        not isinstance(value, int | float) or value == 0 or _MIN_NUMBER < abs(value) < _MAX_NUMBER
    )
