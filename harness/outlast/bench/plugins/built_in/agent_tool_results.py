"""Provides what the models of real agents do to tool results: capping, numbering and pruning.

Sizes are in the units that agents use, which are characters, or tokens estimated from them.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from outlast.bench.context.context import Context
from outlast.bench.context.items import Command, FileRead, ToolCall, scripted

AGENTS = ("claude-code", "codex", "gemini-cli", "opencode", "pi")
LIFETIMES = {"5m": 300, "1h": 3_600}
BYTES_A_TOKEN = 4
"""The size of a token by the estimate that the agents use."""
CUT_ALREADY = 1.05
"""An output within this multiple of a cap was already cut. The excess is the agent's note."""
_SHELL = re.compile("bash|shell|command|exec|terminal", re.IGNORECASE)
_CUT_MARKER = "\n[…]\n"


@lru_cache(maxsize=1_000)
def is_shell(tool: str) -> bool:
    """Return whether a tool's name suggests that it runs shell commands."""
    return bool(_SHELL.search(tool))


def shell_outputs(context: Context) -> list[ToolCall]:
    """Return the results of the shell, including the files that it printed."""
    return [call for call in context.of(ToolCall) if is_shell(call.name)]


def tool_outputs(context: Context) -> list[ToolCall]:
    """Return the results of the shell, and of all other tools that do not read or edit a file."""
    return [*{*context.of(Command), *shell_outputs(context)}]


def is_uncut(call: ToolCall) -> bool:
    """Return whether a cap has yet to act on a result. One fetched again comes in pieces."""
    return call.intact and not call.refetched


def capped(
    context: Context, calls: Iterable[ToolCall], max_chars: int, *, head: float, lines: int = 0
) -> Context:
    """Return the context with each of these results cut to `max_chars`, and to about `lines`.

    The share `head` of what stays is the result's start, and the rest is its end.
    """
    changes = {}
    always_fits = min(max_chars, lines or max_chars)
    for call in calls:
        text = call.text
        if len(text) <= always_fits or not is_uncut(call):
            continue
        line_count = text.count("\n") if lines else 0
        room = min(max_chars, len(text) * lines // line_count) if line_count > lines else max_chars
        if len(text) > room * CUT_ALREADY:
            kept = max(0, room - len(_CUT_MARKER))
            start = int(kept * head)
            end = len(text) - (kept - start)
            changes[call] = call.with_text(text[:start] + _CUT_MARKER + text[end:])
    return context.swap(changes)


def numbered(context: Context, separator: str) -> Context:
    """Return the context with a number and the separator before each line of a file's text.

    A read from a log is left alone, as its size includes whatever the agent added.
    """
    changes = {}
    for read in context.of(FileRead):
        if read.intact and not read.recorded and not read.text.startswith(f"1{separator}"):
            lines = enumerate(read.text.split("\n"), 1)
            text = "\n".join(f"{number}{separator}{line}" for number, line in lines)
            # This is the tool's own result, so later arms of a chain must see a whole read.
            changes[read] = scripted(read.with_text(text))
    return context.swap(changes)


def pruned(
    context: Context,
    calls: Sequence[ToolCall],
    *,
    protect: float,
    at_least: float,
    shorten: Callable[[ToolCall], str],
) -> Context:
    """Return the context with these results shortened, except the newest `protect` characters.

    Nothing changes unless the older results have `at_least` characters between them.
    """
    old, total = [], 0
    for call in reversed(calls):
        total += len(call.text)
        if total > protect:
            old.append(call)
    if sum(len(call.text) for call in old) < at_least:
        return context
    texts = {call: shorten(call) for call in old}
    return context.swap(
        {call: call.with_text(text) for call, text in texts.items() if text != call.text}
    )
