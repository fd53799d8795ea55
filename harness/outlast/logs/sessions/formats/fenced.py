"""Agents without tool calls: the command is in the reply's text, and its result comes as text."""

import re

from outlast.logs.sessions.transcript import ModelCall, ToolUse, Transcript

_COMMAND = re.compile(
    r"```(?:bash|sh|mswea_bash_command)?[ \t]*\r?\n(.*)\n```|<mswea_bash_command>(.*)</mswea_\w+>",
    re.DOTALL,
)
_OPENING = re.compile(r"```(?:bash|mswea_bash_command)\b|<mswea_bash_command>")


def observe(transcript: Transcript, output: str, failed: bool = False) -> None:
    """Take `output` as the result of whatever the last reply asked for."""
    last = transcript.events[-1] if transcript.events else None
    if not isinstance(last, ModelCall):
        transcript.user(output)
    elif waiting := next((call for call in last.calls if not call.output), None):
        waiting.output, waiting.failed = output, failed
    elif last.calls:
        transcript.inject(output)
    else:
        last.calls.append(ToolUse("bash", _take_command(last), output, failed))


def _take_command(reply: ModelCall) -> str:
    """Move the fenced command out of a reply, so that it counts once and can be recognised."""
    opening = _OPENING.search(reply.text)
    found = _COMMAND.match(reply.text, opening.start() if opening else reply.text.find("```"))
    if not found:
        return ""
    reply.text = (reply.text[: found.start()] + reply.text[found.end() :]).strip()
    return (found[1] or found[2] or "").strip()
