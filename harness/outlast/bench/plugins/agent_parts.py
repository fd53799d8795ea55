"""Provides the steps that the arms modelled on real agents share, such as capping and pruning.

Most steps apply another built-in arm, with its settings given in the units that agents use.
"""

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
"""The size of a token by the estimate that Codex and OpenCode use."""
CUT_ALREADY = 1.05
"""An output within this multiple of a cap was already cut. The excess is the agent's note."""
_SHELL = re.compile("bash|shell|command|exec|terminal", re.IGNORECASE)
_MIN_COMPACTION_THRESHOLD = 20_000
_CUT_MARKER = "\n[…]\n"


def built_in(name: str, context: Context, env: Env, **settings: Any) -> Context:
    """Apply the built-in arm `name` with these settings, and return the resulting context."""
    result: Context = _definition(name)(**settings)(context, env)
    return result


def is_shell(tool: str) -> bool:
    """Return whether a tool's name suggests that it runs shell commands."""
    return bool(_SHELL.search(tool))


def capped(
    context: Context, max_chars: int, *, lines: int = 0, shell_only: bool = False
) -> Context:
    """Return the context with each new command output cut to its head and its tail.

    An output keeps `max_chars` characters, and about `lines` lines if that is given. A file that
    the shell prints is cut too. Output that is fetched again is not, as it comes in pieces.
    """
    changes = {}
    always_fits = min(max_chars, lines or max_chars)
    for call in context.of(ToolCall):
        text = call.text
        if len(text) <= always_fits or call.refetched or not call.intact:
            continue
        line_count = text.count("\n") if lines else 0
        room = min(max_chars, len(text) * lines // line_count) if line_count > lines else max_chars
        applies = is_shell(call.name) or (isinstance(call, Command) and not shell_only)
        if applies and len(text) > room * CUT_ALREADY:
            half = (room - len(_CUT_MARKER)) // 2
            changes[call] = call.with_text(text[:half] + _CUT_MARKER + text[len(text) - half :])
    return context.swap(changes)


def pruned(context: Context, env: Env, *, protect: int, at_least: int) -> Context:
    """Return the context with the tool results before the newest `protect` tokens cleared.

    Nothing is cleared unless that would free `at_least` tokens.
    """
    calls = context.of(ToolCall)
    in_last_batch = sum(call.batch == calls[-1].batch for call in calls)
    keep = max(in_last_batch, len(newest_within(calls, protect, env)))
    return built_in(
        "clear-tool-results", context, env, trigger=protect, keep=keep, at_least=at_least
    )


def compacted(context: Context, env: Env, *, at: float, **settings: Any) -> Context:
    """Apply the `summarise` arm once the context reaches `at` tokens.

    An agent's reserve is meant for a large window, and could leave no room in a small one. So the
    threshold has a floor, which is at most half of the window.
    """
    threshold = max(at, min(env.limit / 2, _MIN_COMPACTION_THRESHOLD))
    return built_in("summarise", context, env, threshold=threshold, **settings)


def restored(before: Context, after: Context, wanted: Iterable[Item]) -> Context:
    """Return `after` with the `wanted` items that a compaction removed placed after its summary."""
    if after is before or not isinstance(after.items[0], Summary):
        return after
    summary, *rest = after.items
    to_restore = set(wanted) - set(rest)
    return after.with_items(
        [summary, *(item for item in before.items if item in to_restore), *rest]
    )


def newest_within(items: Iterable[Item], tokens: int, env: Env) -> list[Item]:
    """Return the newest items that together fit in `tokens`, newest first."""
    newest_first = [*items][::-1]
    running_totals = accumulate(map(env.tokens, newest_first))
    return [
        item for item, total in zip(newest_first, running_totals, strict=True) if total <= tokens
    ]


@cache
def _definition(name: str) -> Any:
    return installed_arm(name).parts[0].definition()
