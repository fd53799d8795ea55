"""Holds the token counts of a call, and says which cache lifetime they show."""

from dataclasses import dataclass
from typing import Literal

CacheLifetime = Literal["5m", "1h"]
"""The two lifetimes that Claude's cache offers."""


# A usage is never changed, but a frozen dataclass would take four times as long to make.
@dataclass(unsafe_hash=True)
class Usage:
    """The tokens, cost and energy that an endpoint reported. None means unknown, not zero."""

    prompt_tokens: int | None = None
    """The whole prompt, including the tokens read from and written to the cache."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    """The whole output, including reasoning."""
    reasoning_tokens: int | None = None
    billed_cost: float | None = None
    energy_joules: float | None = None
    last_pass_tokens: int | None = None
    """The prompt of the last pass, if the server made several and the other counts add them up."""
    excess_cached_tokens: int | None = None
    """Tokens reported as cached or written beyond the whole prompt. Those counts omit them."""
    service_tier: str | None = None
    """The tier as a live endpoint named it, such as `default` or `priority`."""
    speed: str | None = None
    """The speed as Anthropic named it, such as `standard` or `fast`."""
    cache_write_1h_tokens: int | None = None
    """The part of `cache_write_tokens` that went to the one-hour cache."""

    @property
    def context_tokens(self) -> int | None:
        """The number of prompt tokens that were in the context window."""
        return self.last_pass_tokens or self.prompt_tokens


def cache_lifetime(usage: Usage, previous: CacheLifetime | None = None) -> CacheLifetime | None:
    """Returns the lifetime that a call had: that of the majority of the tokens that it wrote.

    A call that writes nothing keeps `previous`, the lifetime of the last call that did write.
    """
    if not usage.cache_write_tokens:
        return previous
    return "1h" if 2 * (usage.cache_write_1h_tokens or 0) > usage.cache_write_tokens else "5m"
