from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from outlast import Arm, Context, Env, FileRead, ToolCall
from outlast.bench.plugins.built_in.agent_compaction import (
    after_history,
    compacted,
    is_due,
    newest_step,
)
from outlast.bench.plugins.built_in.agent_tool_results import (
    LIFETIMES,
    is_shell,
    is_uncut,
    numbered,
)

RESERVE_TOKENS = 33_000
SUMMARY_TOKENS = 3_600  # This is the median of 11 public compactions.
PREVIEW_CHARS = 2_200
FILES_NAMED = 5
CHARS_A_TOKEN = 3  # This is Claude Code's own estimate.
# The real program showed its summariser a step of 59,051 characters, but not one of 63,427.
LONGEST_STEP_SHOWN = 60_000


class ClaudeCode(Arm):
    """Models Claude Code 2.1.358, which shortens long shell output and summarises a full history.

    It summarises 33,000 tokens before the window is full. Only the summary and the newest step
    survive, and no file is loaded again. Idle compaction, and the file that takes the whole of a
    long output, are not modelled.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    autoCompactEnabled: bool = True
    autoCompactWindow: Annotated[int, Field(ge=100_000)] | None = None
    """Default: the model's window."""
    promptCacheTtl: Literal["5m", "1h"] | None = None
    """Default: the provider's or the log's. It is 1h on a subscription, and else 5m."""
    subagentPromptCacheTtl: Literal["5m", "1h"] | None = "5m"
    bashOutputMaxChars: Annotated[int, Field(ge=4_000, le=128_000)] = 30_000
    """Of a longer output, only the first 2,200 characters are sent."""

    def __call__(self, context: Context, env: Env) -> Context:
        if ttl := self.subagentPromptCacheTtl if env.is_sub_agent else self.promptCacheTtl:
            context = context.with_cache(lifetime=LIFETIMES[ttl])
        context = numbered(self._with_previews(context), "\t")
        if not self.autoCompactEnabled:
            return context
        threshold = min(self.autoCompactWindow or env.limit, env.limit) - RESERVE_TOKENS
        if not is_due(context, env, threshold, bytes_a_token=CHARS_A_TOKEN):
            return context
        write = partial(_summary, context, env)
        after = compacted(context, env, newest_step(context), SUMMARY_TOKENS, after_history, write)
        return after if after is context else _with_files_named(context, after)

    def _with_previews(self, context: Context) -> Context:
        limit = self.bashOutputMaxChars
        too_long = [call for call in context.of(ToolCall) if len(call.text) > limit]
        to_cut = [call for call in too_long if is_shell(call.name) and is_uncut(call)]
        return context.swap({call: call.with_text(call.text[:PREVIEW_CHARS]) for call in to_cut})


def _summary(context: Context, env: Env, old: Context) -> str | None:
    """Return a summary of `old`. Its call also sees the step that is kept, unless that is long."""
    kept_chars = sum(len(item.text) for item in context.items[len(old.items) :])
    fits = env.tokens(after_history(context)) + SUMMARY_TOKENS <= env.limit
    shown = context if fits and kept_chars <= LONGEST_STEP_SHOWN else old
    return env.complete(after_history(shown), SUMMARY_TOKENS)


def _with_files_named(before: Context, after: Context) -> Context:
    """Return `after` with a note in its summary for each recent file that is no longer there."""
    recent = dict.fromkeys(read.path for read in reversed(before.of(FileRead)))
    still_there = {read.path for read in after.of(FileRead)}
    notes = [
        f"\n\n{path} was in use before this summary. Read it again if you need its text."
        for path in [*recent][:FILES_NAMED]
        if path not in still_there
    ]
    summary = after.items[0]
    return after.swap({summary: summary.with_text(summary.text + "".join(notes))})
