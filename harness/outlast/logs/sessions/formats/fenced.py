"""Reads the commands of agents that use no tool calls.

Such an agent writes its command in a fenced block of its reply, and gets the result as text.
"""

import re

from outlast.logs.sessions.transcript import ModelCall, ToolUse, Transcript

_COMMAND = re.compile(
    r"```(?:bash|sh|mswea_bash_command)?[ \t]*\r?\n(.*)\n```|<mswea_bash_command>(.*)</mswea_\w+>",
    re.DOTALL,
)
_OPENING = re.compile(r"```(?:bash|mswea_bash_command)\b|<mswea_bash_command>")


def observe(transcript: Transcript, output: str, failed: bool = False) -> None:
    """Records `output` as the result of whatever the last reply asked for."""
    last = transcript.events[-1] if transcript.events else None
    if not isinstance(last, ModelCall):
        transcript.user(output)
    elif unanswered := next((call for call in last.calls if not call.output), None):
        unanswered.output, unanswered.failed = output, failed
    elif last.calls:
        transcript.inject(output)
    else:
        last.calls.append(ToolUse("bash", _take_command(last), output, failed))


def _take_command(reply: ModelCall) -> str:
    """Cuts the fenced command out of a reply and returns it, so that it counts only once."""
    opening = _OPENING.search(reply.text)
    match = _COMMAND.match(reply.text, opening.start() if opening else reply.text.find("```"))
    if not match:
        return ""
    reply.text = (reply.text[: match.start()] + reply.text[match.end() :]).strip()
    return (match[1] or match[2] or "").strip()
