"""Tells which of Claude Code's log lines belong to one response.

The lines of a response share a message id. But some gateways give every response the same id, and
then only the usage tells them apart: each line repeats the size of its response's prompt.
"""

from dataclasses import dataclass, field

from outlast.io.read.fields import Record


@dataclass
class ResponseNames:
    """Gives each response of a session a name of its own, which is usually its message id."""

    _by_prompt: dict[tuple[str, str], str] = field(default_factory=dict)
    """The name of each response, by its message id and its prompt."""
    _latest: dict[str, str] = field(default_factory=dict)
    """The name of the latest response with a known prompt, by its message id."""

    def name(self, line: Record, prompt: str, continued: str | None) -> str:
        """Returns the name of the response that an assistant's line belongs to.

        `prompt` is the line's `prompt_of`. `continued` names the response of the line before,
        unless the user's side came in between.
        """
        message_id = str(line["message"].get("id") or line.get("requestId") or id(line))
        if not prompt:
            return self._latest.get(message_id, message_id)
        if (name := self._by_prompt.get((message_id, prompt))) is None:
            latest = self._latest.get(message_id)
            name = latest or message_id
            if latest not in (None, continued):
                name = f"{message_id} {len(self._by_prompt)}"
            self._by_prompt[message_id, prompt] = name
        self._latest[message_id] = name
        return name


def prompt_of(line: Record) -> str:
    """Returns the prompt's counts on an assistant's line as a key, or "" if it has none."""
    usage = line["message"].get("usage")
    if type(usage) is not dict:
        return ""
    fresh, read = usage.get("input_tokens"), usage.get("cache_read_input_tokens")
    written = usage.get("cache_creation_input_tokens")
    return f"{fresh} {read or 0} {written or 0}" if fresh or read or written else ""
