"""How a log's words go into a scenario: as they are, or as sizes alone."""

import re
from collections import defaultdict
from typing import Any

from outlast.logs.importer.sizes import opening_size, tokens_in
from outlast.logs.sessions.transcript import ToolUse, Transcript

_SIMPLE_KEY = re.compile(r"[A-Za-z_$-][\w.$-]{0,99}")
_SIMPLE_DEPTH = 20
_SHORTEST_SENTENCE = "A."


class AsWritten:
    def text(self, text: str) -> Any:
        return text

    def name(self, kind: str, name: str) -> str:
        """Of a model, a tool, a file or a part of a file."""
        return name

    def arguments(self, call: ToolUse) -> Any:
        # To a scenario, {tokens: N} would mean generated text.
        readable = _is_simple(call.arguments) and "tokens" not in call.arguments
        return call.arguments if readable else call.argument_text

    def tool(self, definition: dict[str, Any]) -> dict[str, Any]:
        return definition


class AsSent(AsWritten):
    """For a scenario that nobody will read."""

    def arguments(self, call: ToolUse) -> Any:
        return call.argument_text


class Redacted(AsWritten):
    """Generated text of the same size. What was equal stays equal, by its seed or its number."""

    def __init__(self) -> None:
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def text(self, text: str) -> Any:
        return self._generated(text, tokens_in(text)) if text else ""

    def name(self, kind: str, name: str) -> str:
        return f"{kind}{self._number(kind, name)}"

    def arguments(self, call: ToolUse) -> Any:
        size = tokens_in(call.argument_text) + self._shortening(call.name)
        return self._generated(f"{call.name} {call.argument_text}", size)

    def tool(self, definition: dict[str, Any]) -> dict[str, Any]:
        bare = {"name": self.name("tool", definition["name"])}
        # Generated text ends in a full stop, which shares a token with the closing quote.
        least = {**bare, "description": _SHORTEST_SENTENCE}
        sent, left = (opening_size(Transcript(definitions=[tool])) for tool in (definition, least))
        size = round((sent - left).sum()) + tokens_in(_SHORTEST_SENTENCE)
        return {**bare, "description": {"tokens": size}} if size > 0 else bare

    def _shortening(self, tool: str) -> int:
        return tokens_in(tool) - tokens_in(self.name("tool", tool))

    def _generated(self, text: str, size: int) -> dict[str, int]:
        return {"tokens": max(0, size), "seed": self._number("text", text)}

    def _number(self, kind: str, text: str) -> int:
        numbers = self._numbers[kind]
        return numbers.setdefault(text, len(numbers) + 1)


def _is_simple(value: Any, depth: int = _SIMPLE_DEPTH) -> bool:
    """Whether it comes back from YAML as the very same JSON."""
    if isinstance(value, dict) and not all(map(_SIMPLE_KEY.fullmatch, value)):
        return False
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_simple(member, depth - 1) for member in members)
    return not isinstance(value, int | float) or value == 0 or 1e-9 < abs(value) < 1e15
