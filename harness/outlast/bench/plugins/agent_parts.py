"""What the arms that model real agents are made of: other built-in arms, in an agent's units."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from typing import Any

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import Command, Item, Summary, ToolCall
from outlast.bench.plugins.arm_spec import installed_arm

AGENTS = ("claude-code", "codex", "gemini-cli", "opencode", "pi")
LIFETIMES = {"5m": 300, "1h": 3_600}
BYTES_A_TOKEN = 4
"""As Codex and OpenCode reckon."""
CUT_ALREADY = 1.05
"""An output that is no further over a cap has been cut, and carries the agent's note of that."""
_SHELL = re.compile("bash|shell|command|exec|terminal", re.IGNORECASE)
_LEAST_TRIGGER = 20_000
_GAP = "\n[…]\n"


def built_in(name: str, context: Context, env: Env, **settings: Any) -> Context:
    """What that arm would do at this call."""
    result: Context = _definition(name)(**settings)(context, env)
    return result


def is_shell(tool: str) -> bool:
    return bool(_SHELL.search(tool))


def capped(context: Context, most: int, *, lines: int = 0, shell_only: bool = False) -> Context:
    """With each new output cut to `most` characters: its head and its tail.

    A file that the shell prints is cut too. What is fetched again is not, as it comes in pieces.
    """
    changes, least = {}, min(most, lines or most)
    for call in context.of(ToolCall):
        if len(text := call.text) <= least or call.refetched or not call.intact:
            continue
        count = text.count("\n") if lines else 0
        room = min(most, len(text) * lines // count) if count > lines else most
        applies = is_shell(call.name) or (isinstance(call, Command) and not shell_only)
        if applies and len(text) > room * CUT_ALREADY:
            half = (room - len(_GAP)) // 2
            changes[call] = call.with_text(text[:half] + _GAP + text[len(text) - half :])
    return context.swap(changes)


def pruned(context: Context, env: Env, *, protect: int, at_least: int) -> Context:
    """With the results before the newest `protect` tokens cleared, if enough would go."""
    calls = context.of(ToolCall)
    newest = sum(call.batch == calls[-1].batch for call in calls)
    keep = max(newest, len(newest_within(calls, protect, env)))
    return built_in(
        "clear-tool-results", context, env, trigger=protect, keep=keep, at_least=at_least
    )


def compacted(context: Context, env: Env, *, at: float, **settings: Any) -> Context:
    """`summarise`, from `at` tokens on. A reserve that is meant for a large window gives way."""
    threshold = max(at, min(env.limit / 2, _LEAST_TRIGGER))
    return built_in("summarise", context, env, threshold=threshold, **settings)


def restored(before: Context, after: Context, wanted: Iterable[Item]) -> Context:
    """With those of `wanted` that a compaction took put back behind its summary."""
    if after is before or not isinstance(after.items[0], Summary):
        return after
    summary, *rest = after.items
    back = set(wanted) - set(rest)
    return after.with_items([summary, *(item for item in before.items if item in back), *rest])


def newest_within(items: Iterable[Item], tokens: int, env: Env) -> list[Item]:
    newest = [*items][::-1]
    sizes = accumulate(map(env.tokens, newest))
    return [item for item, size in zip(newest, sizes, strict=True) if size <= tokens]


@cache
def _definition(name: str) -> Any:
    return installed_arm(name).parts[0].definition()
