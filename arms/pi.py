from typing import Literal

from pydantic import NonNegativeInt

from outlast import Arm, Context, Env
from outlast.bench.plugins.agent_parts import LIFETIMES, capped, compacted

SUMMARY_TOKENS = 1_000  # the mean of 2 public compactions
MOST_BYTES, MOST_LINES = 51_200, 2_000
WARM_SECONDS, WORTH_WARMING = 1_800, 0.05


class Pi(Arm):
    """Pi 1.10: caps output, keeps the cache warm, and summarises all but the recent history.

    Assumed: it pings if a miss would cost $0.05 more than a hit, and `long` lengthens only
    Claude's cache.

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
        context = capped(context, MOST_BYTES, lines=MOST_LINES)
        if self.enabled:
            context = compacted(
                context,
                env,
                at=env.limit - self.reserveTokens,
                keep=min(self.keepRecentTokens, env.limit // 4),
                summary_tokens=SUMMARY_TOKENS,
                reuse_prefix=False,
            )
        if self.cacheWarming == "off" or not env.cache.ttl or not (prices := env.prices):
            return context
        at_stake = env.tokens(context) * (prices.cache_write - prices.cached) / 1e6
        return context.with_cache(keep_warm=WARM_SECONDS * (at_stake >= WORTH_WARMING))
