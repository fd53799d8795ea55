"""Holds a command's result, and renders it in the format that the user chose."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from outlast.io.write.document import Block


@dataclass(frozen=True)
class CommandResult:
    """A command's result, as functions, so that only the format that is asked for is built."""

    data: Callable[[], dict[str, Any]]
    """Returns the JSON object, which is also what a Python caller gets."""
    blocks: Callable[[], Iterable[Block]]
    """Returns the report for a terminal or for Markdown."""
    formats: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    """Renderers by format name, for the formats that the command writes in its own way."""
    conclusion: str = ""
    """The message to print when the result itself goes to a file."""
    finish: Callable[[], int] = lambda: 0
    """Logs what belongs after the result, and gives the exit code."""
    private: bool = False
    """Whether the result may quote a log or a trace, so that only its owner may read its file."""

    def render(self, format: str) -> str:
        from outlast.io.write.text import as_markdown, as_terminal

        if format in self.formats:
            return self.formats[format]()
        if format == "json":
            return json.dumps(self.data(), indent=2, default=repr)
        if format == "markdown":
            return as_markdown(self.blocks())
        return as_terminal(self.blocks())
