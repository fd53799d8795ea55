"""Renders a difference between two requests for a person to read.

`outlast report --call`, `explain`, `compare` and the errors of a replay all show one through
`DifferenceText`: either as two short excerpts, or as a diff by lines.
"""

import difflib
import json
from dataclasses import dataclass
from typing import Self

from outlast.io.write.formatting import plural
from outlast.llm.prompt.difference import Difference, common_prefix, excerpts
from outlast.llm.prompt.messages import Message, Request, compact_json

_DIFF_LEAD_CHARACTERS = 50
_DIFF_HEADER_LINES = 3
_MOST_LINES_SHOWN = 30
# Only the start of a diff is shown, and difflib is slow on long texts.
_MOST_LINES_COMPARED = 2_000


@dataclass(frozen=True)
class DifferenceText:
    """The part of a request that changed, as text, before and after the change."""

    before: str
    after: str

    @classmethod
    def of_json(cls, before: object, after: object) -> Self:
        """Show two values as JSON. None stands for a value that is absent."""
        return cls(*("" if value is None else compact_json(value) for value in (before, after)))

    @classmethod
    def of_messages(cls, before: Message, after: Message | None) -> Self:
        """Show two messages in the plainest form that tells them apart. `after` may be absent."""
        if after is None:
            return cls(_in_brief(before), "")
        if before.role != after.role:
            return cls(f"{before.role}: {_in_brief(before)}", f"{after.role}: {_in_brief(after)}")
        has_calls = before.calls or after.calls
        if before.text != after.text and not has_calls and before.reasoning == after.reasoning:
            return cls(before.text, after.text)
        if _in_brief(before) != _in_brief(after):
            return cls(_in_brief(before), _in_brief(after))
        return cls.of_json(before.body, after.body)

    @classmethod
    def of_requests(cls, before: Request, after: Request, difference: Difference) -> Self:
        """Show the whole of the message, the tools or the parameters that `difference` names."""
        return cls(_part_in_full(before, difference), _part_in_full(after, difference))

    @property
    def position(self) -> int:
        """The index of the first character that differs."""
        return common_prefix(self.before, self.after)

    def excerpts(self) -> tuple[str, str]:
        """Return a short piece of each side, from around the first character that differs."""
        return excerpts(self.before, self.after)

    def line_diff(self, width: int) -> str:
        """Return a short unified diff, in lines of at most `width` characters.

        It begins just before the first character that differs, which may be deep in a long line.
        """
        position = self.position
        line_start = self.before.rfind("\n", 0, position) + 1
        start = max(line_start, position - _DIFF_LEAD_CHARACTERS)
        lead = "..." if start > line_start else ""
        before, after = (
            (lead + text[start:]).split("\n")[:_MOST_LINES_COMPARED] if text[start:] else []
            for text in (self.before, self.after)
        )
        diff = list(difflib.unified_diff(before, after, n=1, lineterm=""))[_DIFF_HEADER_LINES:]
        lines = ["..." if line.startswith("@@") else _clipped(line, width) for line in diff]
        if len(lines) > _MOST_LINES_SHOWN:
            half = _MOST_LINES_SHOWN // 2
            lines[half:-half] = [f"... {plural(len(lines) - 2 * half, 'more line')} ..."]
        return "\n".join(lines)


def message_content(message: Message) -> str:
    """Return a message's reasoning, text and tool calls, each starting on a new line."""
    calls = [f"{name}({arguments})" for _, name, arguments in message.calls]
    return "\n".join(filter(None, (message.reasoning, message.text, *calls)))


def _in_brief(message: Message) -> str:
    """Return a message's parts side by side, or its JSON if it has no text and no calls."""
    reasoning = [f"(reasoning) {message.reasoning}"] if message.reasoning else []
    calls = [f"{name}({arguments}) id {call_id}" for call_id, name, arguments in message.calls]
    return " ".join(filter(None, [*reasoning, message.text, *calls])) or compact_json(message.body)


def _part_in_full(request: Request, difference: Difference) -> str:
    if difference.section == "params":
        return json.dumps(request.cache_params, indent=1, ensure_ascii=False)
    if difference.message is None:
        return "\n".join(map(compact_json, request.tools.unmarked if request.tools else ()))
    if difference.message >= len(request.messages):
        return ""
    message = request.messages[difference.message]
    labels = [message.body.get(name) for name in ("role", "name", "tool_call_id")]
    labels += [call_id for call_id, _, _ in message.calls]
    heading = " ".join(str(label) for label in labels if label)
    return f"[{heading}]\n{message_content(message)}"


def _clipped(line: str, width: int) -> str:
    return line if len(line) <= width else line[: width - 3] + "..."
