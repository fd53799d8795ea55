"""Tells which of Claude Code's log lines belong to one response.

The lines of a response share a message id. But some gateways give every response the same id, and
then only the usage tells them apart: each line repeats the size of its response's prompt.
"""

from dataclasses import dataclass, field

from outlast.logs.sessions.formats.claude_records import ClaudeUsage

PromptCounts = tuple[int | None, int, int]
"""The tokens of a prompt that were uncached, read from the cache and written to it."""


@dataclass(slots=True)
class ResponseNames:
    """Gives each response of a session a name of its own, which is usually its message id."""

    _by_prompt: dict[tuple[str, PromptCounts], str] = field(default_factory=dict)
    """The name of each response, by its message id and its prompt."""
    _latest: dict[str, str] = field(default_factory=dict)
    """The name of the latest response with a known prompt, by its message id."""
    _lines_without_id: int = 0

    def name(
        self, message_id: str | None, prompt: PromptCounts | None, continued: str | None
    ) -> str:
        """Returns the name of the response that an assistant's line belongs to.

        `continued` names the response of the line before, unless the user's side came in between.
        """
        if not message_id:
            self._lines_without_id += 1
            message_id = f"line {self._lines_without_id}"
        if not prompt:
            return self._latest.get(message_id, message_id)
        if (name := self._by_prompt.get((message_id, prompt))) is None:
            latest = self._latest.get(message_id)
            name = latest or message_id
            if latest and latest != continued:
                name = f"{message_id} {len(self._by_prompt)}"
            self._by_prompt[message_id, prompt] = name
        self._latest[message_id] = name
        return name


def prompt_counts(usage: ClaudeUsage | None) -> PromptCounts | None:
    """Returns the counts of a usage's prompt, or None if it has none."""
    if usage is None:
        return None
    fresh, read = usage.input_tokens, usage.cache_read_input_tokens
    written = usage.cache_creation_input_tokens
    return (fresh, read or 0, written or 0) if fresh or read or written else None
