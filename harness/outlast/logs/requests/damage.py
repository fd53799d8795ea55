"""Warns about the damaged lines that were left out of a trace or a recording."""

from outlast.io.write.terminal import warn

_MOST_NAMED = 5


class DamageWarnings:
    """Collects damaged lines while a file is read, and then names the first few."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    def add(self, problem: str, *, is_unfinished: bool = False) -> None:
        """Note a line. `problem` is a message that names its place and what is wrong with it."""
        line = "unfinished line" if is_unfinished else "line"
        self._messages.append(f"{problem} This {line} is left out.")

    def show(self) -> None:
        for message in self._messages[:_MOST_NAMED]:
            warn(message)
        if unnamed := len(self._messages[_MOST_NAMED:]):
            warn(f"More damaged lines are left out: {unnamed:,}.")
