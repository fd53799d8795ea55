"""What a command found, and the one place that chooses a format for it."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from outlast.io.write.document import Block


@dataclass(frozen=True)
class CommandResult:
    """Each form is made only when it is asked for."""

    data: Callable[[], dict[str, Any]]
    blocks: Callable[[], Iterable[Block]]
    formats: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    """Those that it writes in a way of its own."""
    conclusion: str = ""
    """What to tell someone who sent the result to a file."""
    finish: Callable[[], int] = lambda: 0
    """Logs what belongs after the result, and gives the exit code."""
    private: bool = False
    """Whether it may quote a log or a trace, so that its file is for its owner alone."""

    def render(self, format: str) -> str:
        from outlast.io.write.text import as_markdown, as_terminal

        if format in self.formats:
            return self.formats[format]()
        if format == "json":
            return json.dumps(self.data(), indent=2, default=repr)
        return (as_markdown if format == "markdown" else as_terminal)(self.blocks())
