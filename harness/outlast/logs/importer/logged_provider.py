"""How a log's calls were served: by which models, and with what in the cache."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from outlast.bench.runner.logged_models import window_for
from outlast.llm.prompt.usage import CacheLifetime, cache_lifetime
from outlast.llm.providers.families import provider_for
from outlast.llm.providers.price_book import PriceBook, maker_name
from outlast.llm.providers.profile import Provider, offers_lifetimes
from outlast.logs.importer.fit import TokenFit
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    UserMessage,
)

UNNAMED = "unnamed"
FULL = 0.75
"""A compaction from this share of the window on was automatic, if the log does not say."""
_LARGE_MISS, _LARGE_SHARE = 2_000, 0.1
_LIFETIMES = (300, 600, 1_800, 3_600, 86_400)
_CLAUDES_GRACE = 70  # seconds; half of the public logs' calls in that time still hit
_SHOWS_A_HABIT = 3  # calls
_ROOM = 1.01  # for a reply that we count longer than the log did
# Means over public logs. The first that matches wins.
_SHORTFALLS = (("gpt-5.5", 600), ("gpt-5.6", 600), ("gpt-6", 600), ("gpt-", 170), ("gemini", 860))


class ModelKey(NamedTuple):
    """One model of a log, at one tier and lifetime."""

    name: str
    tier: str
    lifetime: CacheLifetime


def served_by(log: Log) -> dict[ModelCall, ModelKey]:
    """Returns the model, tier and cache lifetime of each reply.

    The calls before a conversation's first write get the lifetime of that write.
    """
    found = {}
    for transcript in log.transcripts:
        of_writes = filter(None, (cache_lifetime(call.usage) for call in transcript.replies))
        lifetime = next(of_writes, None)
        name = next((call.model for call in (*transcript.replies, *log.replies) if call.model), "")
        for call in transcript.replies:
            lifetime = cache_lifetime(call.usage, lifetime)
            name = call.model or name
            found[call] = ModelKey(name or UNNAMED, call.tier, lifetime or "5m")
    return found


def profiles(
    log: Log, served: Mapping[ModelCall, ModelKey], book: PriceBook
) -> dict[ModelKey, Provider]:
    calls, pauses = defaultdict(list), defaultdict(list)
    for call, how in served.items():
        calls[how.name].append(call)
    for transcript in log.transcripts:
        for before, call in pairwise(transcript.replies):
            if served[before] == served[call] and not call.follows_compaction:
                pauses[served[call].name].append((before, call))
    found = {}
    for how in dict.fromkeys(served.values()):
        listed = provider_for(how.name, lifetime=how.lifetime, tier=how.tier, book=book)
        cache = listed.cache.model_copy(update=_habits(listed, calls[how.name], pauses[how.name]))
        window = _window(log, listed, calls[how.name])
        found[how] = listed.model_copy(update={"cache": cache, "context_limit": window})
    return found


def cache_events(
    transcript: Transcript, models: Mapping[ModelCall, Provider], fit: TokenFit
) -> Iterator[tuple[ModelCall, str, int]]:
    """What its first call found cached, and each large miss that the rules do not explain."""
    held: dict[str | None, _Held] = {}
    lasting: dict[str | None, float] = {}
    opening, turn_start, is_first = fit.openings[transcript], inf, True
    for event in transcript.events:
        if not isinstance(event, ModelCall):
            cut = opening if isinstance(event, LoggedCompaction) else inf
            if isinstance(event, UserMessage) and fit.sending == "turn":
                cut, turn_start = turn_start, inf
            held = {name: each._replace(size=min(cut, each.size)) for name, each in held.items()}
            continue
        model, cached, scale = models[event], event.usage.cached_tokens, fit.scales.get(event, 1)
        size = (event.usage.prompt_tokens or 0) / scale
        last = held.get(model.model, _Held(0, inf))
        warm = last.size if (event.time or 0) <= last.until else 0
        expected = min(size, max(warm, lasting.get(model.model, 0))) * scale - model.cache.shortfall
        if cached is not None and size and model.cache.rule != "none":
            if is_first:
                lasting[model.model] = min(cached / scale, opening)
                yield event, "found_cached", cached
            elif expected - cached > max(_LARGE_MISS, _LARGE_SHARE * expected):
                yield event, "cache_miss", cached
        until = event.time + model.cache.lifetime if event.time else inf
        held[model.model], is_first = _Held(size or last.size, until), False
        turn_start = min(turn_start, size) if event.thought else turn_start


class _Held(NamedTuple):
    size: float
    until: float


def _habits(
    listed: Provider, calls: Sequence[ModelCall], pairs: Sequence[tuple[ModelCall, ModelCall]]
) -> dict[str, Any]:
    """Where the log shows its provider to differ from the maker's own."""
    name, usages = maker_name(listed.model or ""), [call.usage for call in calls]
    shortfall = next((tokens for start, tokens in _SHORTFALLS if name.startswith(start)), 0)
    habits: dict[str, Any] = {"shortfall": shortfall, "source": None, "assumed": ()}
    counted = [usage for usage in usages if usage.cached_tokens is not None]
    writes = any(usage.cache_write_tokens for usage in usages)
    could_hit = [u for u in counted if (u.prompt_tokens or 0) > listed.cache.minimum + _LARGE_MISS]
    if len(could_hit) >= _SHOWS_A_HABIT and not (writes or any(u.cached_tokens for u in counted)):
        return habits | {"rule": "none"}
    if counted and not writes:
        habits["bills_writes"] = listed.cache.rule != "breakpoint"
    if offers_lifetimes(listed):
        habits["grace"] = _CLAUDES_GRACE
    elif listed.cache.ttl:
        habits["ttl"] = _lifetime(listed.cache.ttl, pairs)
    return habits


def _lifetime(usual: float, pairs: Sequence[tuple[ModelCall, ModelCall]]) -> float:
    """Of the lifetimes that providers have, the one that best parts the hits from the misses."""
    pauses = [
        (call.time - before.time, 2 * cached > (before.usage.prompt_tokens or 0))
        for before, call in pairs
        if call.time and before.time and (cached := call.usage.cached_tokens) is not None
    ]
    return min((usual, *_LIFETIMES), key=lambda ttl: sum((p <= ttl) != hit for p, hit in pauses))


def _window(log: Log, listed: Provider, calls: Sequence[ModelCall]) -> int:
    """An agent may use less of a model's window than is listed, as its compactions show."""
    usages = (call.usage for call in calls)
    longest = round(_ROOM * max((u.prompt_tokens or 0) + (u.output_tokens or 0) for u in usages))
    known = log.context_limit or listed.context_limit or 0
    events = log.main.events if log.main.replies[-1] in calls else ()
    if not log.context_limit and any(
        isinstance(e, LoggedCompaction) and e.automatic for e in events
    ):
        known = min(known, window_for(longest))
    return known if known > longest else window_for(longest)
