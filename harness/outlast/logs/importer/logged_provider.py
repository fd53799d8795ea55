"""Infers from a log which models served its calls, and how their prompt caches behaved."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from msgspec.structs import replace

from outlast.bench.runner.planning.logged_models import window_for
from outlast.llm.prompt.usage import CacheLifetime, cache_lifetime
from outlast.llm.providers.families import provider_for
from outlast.llm.providers.price_book import UNNAMED, PriceBook, maker_name
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import Provider, offers_lifetimes
from outlast.logs.importer.fit import TokenFit
from outlast.logs.sessions.charges import prices_of
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    UserMessage,
)

# A cache miss is large if it exceeds both this many tokens and this share of the expected hit.
_LARGE_MISS, _LARGE_SHARE = 2_000, 0.1
# These are the cache lifetimes that providers have, in seconds.
_LIFETIMES = (300, 600, 1_800, 3_600, 86_400)
# In public logs, half of Claude's calls within this many seconds after expiry still hit.
CLAUDE_GRACE = 70
# A provider is taken to have no cache once this many calls could have hit, and none did.
_CALLS_TO_RULE_OUT_CACHE = 3
# This factor leaves room in the window for a reply that we count longer than the log did.
_WINDOW_MARGIN = 1.01
# Hits fall short of the cached prefix by this many tokens, as a mean over public logs. The first
# prefix that matches the model's name wins.
_SHORTFALLS = (("gpt-5.5", 600), ("gpt-5.6", 600), ("gpt-6", 600), ("gpt-", 170), ("gemini", 860))


class ModelKey(NamedTuple):
    """One model of a log, at one tier, lifetime and set of prices."""

    name: str
    tier: str
    lifetime: CacheLifetime
    prices: Prices | None

    @property
    def without_prices(self) -> "ModelKey":
        return self._replace(prices=None)


def served_by(log: Log, book: PriceBook) -> dict[ModelCall, ModelKey]:
    """Return the model, tier, cache lifetime and prices of each reply.

    The calls before a conversation's first write get the lifetime of that write.
    """
    keys = {}
    for transcript in log.transcripts:
        write_lifetimes = filter(None, (cache_lifetime(call.usage) for call in transcript.replies))
        lifetime = next(write_lifetimes, None)
        name = next((call.model for call in (*transcript.replies, *log.replies) if call.model), "")
        time = transcript.started
        for call in transcript.replies:
            time = call.time or time
            lifetime = cache_lifetime(call.usage, lifetime)
            name = call.model or name
            named = call if call.model else replace(call, model=name or UNNAMED)
            prices = prices_of(named, book, time)
            keys[call] = ModelKey(named.model, call.tier, lifetime or "5m", prices)
    return keys


def infer_profiles(
    log: Log, served: Mapping[ModelCall, ModelKey], book: PriceBook
) -> dict[ModelKey, Provider]:
    """Return each model's profile, with the cache behaviour and window that the log shows."""
    calls, consecutive = defaultdict(list), defaultdict(list)
    for call, key in served.items():
        calls[key.name].append(call)
    for transcript in log.transcripts:
        for before, call in pairwise(transcript.replies):
            shares_cache = served[before].without_prices == served[call].without_prices
            if shares_cache and not call.follows_compaction:
                consecutive[served[call].name].append((before, call))
    profiles = {}
    for key in dict.fromkeys(served.values()):
        listed = provider_for(key.name, lifetime=key.lifetime, tier=key.tier, book=book)
        cache = listed.cache.model_copy(
            update=_observed_cache_settings(listed, calls[key.name], consecutive[key.name])
        )
        window = _context_window(log, listed, calls[key.name])
        prices = key.prices and key.prices.for_lifetime(key.lifetime)
        profiles[key] = listed.model_copy(
            update={"cache": cache, "context_limit": window, "prices": prices}
        )
    return profiles


def cache_events(
    transcript: Transcript, models: Mapping[ModelCall, Provider], fit: TokenFit
) -> Iterator[tuple[ModelCall, str, int]]:
    """Yield the cache results that a simulation could not predict, as (call, field, tokens).

    These are what the first call found cached (`found_cached`), and each large miss that the
    provider's cache rules do not explain (`cache_miss`).
    """
    prefixes: dict[str | None, _CachedPrefix] = {}
    # What the first call found of the tools and system prompt is assumed to stay cached.
    always_cached: dict[str | None, float] = {}
    opening = fit.openings[transcript]
    reasoning_start = inf
    is_first = True
    for event in transcript.events:
        if not isinstance(event, ModelCall):
            # A compaction, or the dropping of a turn's reasoning, shortens the reusable prefix.
            cut = opening if isinstance(event, LoggedCompaction) else inf
            if isinstance(event, UserMessage) and fit.sending == "turn":
                cut = reasoning_start
                reasoning_start = inf
            for name, prefix in prefixes.items():
                prefixes[name] = prefix._replace(size=min(cut, prefix.size))
            continue
        profile = models[event]
        cached = event.usage.cached_tokens
        scale = fit.scales.get(event, 1)
        size = (event.usage.prompt_tokens or 0) / scale
        last = prefixes.get(profile.model, _CachedPrefix(size=0, expires=inf))
        unexpired = last.size if (event.time or 0) <= last.expires else 0
        reusable = min(size, max(unexpired, always_cached.get(profile.model, 0)))
        expected = reusable * scale - profile.cache.shortfall
        if cached is not None and size and profile.cache.rule != "none":
            if is_first:
                always_cached[profile.model] = min(cached / scale, opening)
                yield event, "found_cached", cached
            elif expected - cached > max(_LARGE_MISS, _LARGE_SHARE * expected):
                yield event, "cache_miss", cached
        expires = event.time + profile.cache.lifetime if event.time else inf
        prefixes[profile.model] = _CachedPrefix(size or last.size, expires)
        is_first = False
        if event.thought:
            reasoning_start = min(reasoning_start, size)


class _CachedPrefix(NamedTuple):
    size: float
    expires: float


def _observed_cache_settings(
    listed: Provider, calls: Sequence[ModelCall], pairs: Sequence[tuple[ModelCall, ModelCall]]
) -> dict[str, Any]:
    """Return the cache settings in which the log differs from the listed profile."""
    name = maker_name(listed.model or "")
    usages = [call.usage for call in calls]
    shortfall = next((tokens for start, tokens in _SHORTFALLS if name.startswith(start)), 0)
    settings: dict[str, Any] = {"shortfall": shortfall, "source": None, "assumed": ()}
    counted = [usage for usage in usages if usage.cached_tokens is not None]
    writes = any(usage.cache_write_tokens for usage in usages)
    could_hit = [
        usage
        for usage in counted
        if (usage.prompt_tokens or 0) > listed.cache.minimum + _LARGE_MISS
    ]
    uses_cache = writes or any(usage.cached_tokens for usage in counted)
    if len(could_hit) >= _CALLS_TO_RULE_OUT_CACHE and not uses_cache:
        return settings | {"rule": "none"}
    if counted and not writes:
        settings["bills_writes"] = listed.cache.rule != "breakpoint"
    if offers_lifetimes(listed):
        settings["grace"] = CLAUDE_GRACE
    elif listed.cache.ttl:
        settings["ttl"] = _best_fitting_ttl(listed.cache.ttl, pairs)
    return settings


def _best_fitting_ttl(usual: float, pairs: Sequence[tuple[ModelCall, ModelCall]]) -> float:
    """Return the known cache lifetime that best separates the hits from the misses."""
    outcomes = []
    for before, call in pairs:
        cached = call.usage.cached_tokens
        if call.time and before.time and cached is not None:
            is_hit = 2 * cached > (before.usage.prompt_tokens or 0)
            outcomes.append((call.time - before.time, is_hit))

    def mispredictions(ttl: float) -> int:
        return sum((pause <= ttl) != is_hit for pause, is_hit in outcomes)

    return min((usual, *_LIFETIMES), key=mispredictions)


def _context_window(log: Log, listed: Provider, calls: Sequence[ModelCall]) -> int:
    """Return the context window that the agent worked within, large enough for every call.

    An agent may use less of a model's window than is listed, as its automatic compactions show.
    """
    sizes = ((call.usage.prompt_tokens or 0) + (call.usage.output_tokens or 0) for call in calls)
    longest = round(_WINDOW_MARGIN * max(sizes))
    window = log.context_limit or listed.context_limit or 0
    events = log.main.events if log.main.replies[-1] in calls else ()
    compacted = any(isinstance(event, LoggedCompaction) and event.automatic for event in events)
    if compacted and not log.context_limit:
        window = min(window, window_for(longest))
    return window if window > longest else window_for(longest)
