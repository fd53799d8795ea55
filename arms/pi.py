from functools import partial
from typing import Literal

from pydantic import NonNegativeInt

from outlast import Arm, Context, Env, FileRead, User
from outlast.bench.plugins.built_in.agent_compaction import (
    compacted,
    cut_within,
    cuts,
    is_due,
    transcript,
)
from outlast.bench.plugins.built_in.agent_tool_results import (
    BYTES_A_TOKEN,
    LIFETIMES,
    capped,
    tool_outputs,
)

SUMMARY_TOKENS = 1_000  # This is the mean of 2 public compactions.
MOST_BYTES, MOST_LINES = 51_200, 2_000
WARM_SECONDS = 1_800
# Pi pings if it expects to save this many dollars, given this chance that the user comes back.
LEAST_SAVING, CHANCE_OF_RETURN = 0.05, 0.15


class Pi(Arm):
    """Models Pi 1.11, which caps tool output, summarises old history and keeps a large cache warm.

    If the cut splits a turn, the start of that turn gets a summary of its own. Pi pings only if it
    expects to save $0.05, which on Sonnet 5.5 takes about 192,000 tokens. Assumed: `long` lengthens
    only Claude's cache.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    enabled: bool = True
    """This and the next two stand under `compaction`."""
    reserveTokens: NonNegativeInt = 16_384
    keepRecentTokens: NonNegativeInt = 20_000
    cacheWarming: Literal["idle", "off"] = "idle"
    PI_CACHE_RETENTION: Literal["short", "long"] | None = None
    """Default: the provider's or the log's lifetime."""

    def __call__(self, context: Context, env: Env) -> Context:
        if self.PI_CACHE_RETENTION:
            ttl = "1h" if self.PI_CACHE_RETENTION == "long" else "5m"
            context = context.with_cache(lifetime=LIFETIMES[ttl])
        context = capped(context, tool_outputs(context), MOST_BYTES, head=0, lines=MOST_LINES)
        context = capped(context, context.of(FileRead), MOST_BYTES, head=1, lines=MOST_LINES)
        threshold = env.limit - self.reserveTokens
        if self.enabled and is_due(context, env, threshold, bytes_a_token=BYTES_A_TOKEN):
            context = self._compacted(context, env)
        if self.cacheWarming == "off" or not env.cache.ttl or not (prices := env.prices):
            return context
        millions = env.tokens(context) / 1e6
        miss, hit = millions * prices.cache_write, millions * prices.cached
        expected_saving = CHANCE_OF_RETURN * (miss - hit) - hit
        return context.with_cache(keep_warm=WARM_SECONDS if expected_saving >= LEAST_SAVING else 0)

    def _compacted(self, context: Context, env: Env) -> Context:
        # The last message stays, however long it is.
        keep = min(self.keepRecentTokens, env.limit // 2)
        cut = min(cut_within(context, keep), cuts(context)[-2])
        write = partial(_summaries, context, env)
        return compacted(context, env, cut, SUMMARY_TOKENS, transcript, write)


def _summaries(context: Context, env: Env, old: Context) -> str | None:
    """Return a summary of the whole turns in `old`, and one of the turn that its end splits."""
    up_to_first_kept = context.items[: len(old.items) + 1]
    turn_starts = (at for at, item in enumerate(up_to_first_kept) if isinstance(item, User))
    split = max(turn_starts, default=0)
    earlier, split_turn = old.items[:split], old.items[split:]
    texts = []
    for part in filter(None, (earlier, split_turn)):
        text = env.complete(transcript(old.with_items(part)), SUMMARY_TOKENS)
        if text is None:
            return None
        texts.append(text)
    return "\n\n".join(texts)
