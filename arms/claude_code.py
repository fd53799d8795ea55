from typing import Annotated, Literal

from pydantic import Field

from outlast import Arm, Context, Env, FileRead
from outlast.bench.plugins.agent_parts import LIFETIMES, capped, compacted, restored

RESERVE = 33_000
SUMMARY_TOKENS = 3_600  # the median of 11 public compactions
FILES_RELOADED, LARGEST_RELOADED = 5, 5_000


class ClaudeCode(Arm):
    """Claude Code 2.1.358: caps shell output, and summarises 33,000 tokens short of the window.

    Assumed: the summary call reuses the cache, and the last five small files come back after it.
    Idle compaction, and the file that takes the rest of a long output, are not modelled.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    autoCompactEnabled: bool = True
    autoCompactWindow: Annotated[int, Field(ge=100_000)] | None = None
    """Default: the model's window."""
    promptCacheTtl: Literal["5m", "1h"] | None = None
    """Default: the provider's or the log's. It is 1h on a subscription, and else 5m."""
    subagentPromptCacheTtl: Literal["5m", "1h"] | None = "5m"
    bashOutputMaxChars: Annotated[int, Field(ge=4_000, le=128_000)] = 30_000

    def __call__(self, context: Context, env: Env) -> Context:
        if ttl := self.subagentPromptCacheTtl if env.is_sub_agent else self.promptCacheTtl:
            context = context.with_cache(lifetime=LIFETIMES[ttl])
        context = capped(context, self.bashOutputMaxChars, shell_only=True)
        if not self.autoCompactEnabled:
            return context
        at = min(self.autoCompactWindow or env.limit, env.limit) - RESERVE
        after = compacted(context, env, at=at, keep=0, summary_tokens=SUMMARY_TOKENS)
        return after if after is context else restored(context, after, _recent_files(context, env))


def _recent_files(context: Context, env: Env) -> list[FileRead]:
    largest = min(LARGEST_RELOADED, env.limit // 40)
    newest: dict[str, FileRead] = {}
    for read in reversed(context.of(FileRead)):
        newest.setdefault(read.path, read)
    return [read for read in [*newest.values()][:FILES_RELOADED] if env.tokens(read) <= largest]
