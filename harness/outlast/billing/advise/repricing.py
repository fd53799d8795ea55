"""Works out from logged token counts alone roughly what a session would cost under other settings.

This is quick enough for every log, so a sample of replays has only to measure how far it is off.
It also shows how much a saving depends on the cache's grace period.
"""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from outlast.bench.plugins.built_in.agent_tool_results import LIFETIMES
from outlast.llm.prompt.usage import CacheLifetime
from outlast.llm.providers.families import family
from outlast.llm.providers.prices import MILLION, Rates
from outlast.logs.importer.logged_provider import CLAUDE_GRACE, ModelKey
from outlast.logs.sessions.transcript import ModelCall, Transcript

_SUMMARY_TOKENS = 3_600
_LARGEST_OPENING = 50_000  # A longer first prompt holds history too, which a compaction removes.


class Repricing(NamedTuple):
    """The changes that arithmetic can follow. The defaults leave a session as it was."""

    lifetime: CacheLifetime | None = None
    sub_agent_lifetime: CacheLifetime | None = None
    compacts_at: float = inf
    grace: float = CLAUDE_GRACE


class CountedCall(NamedTuple):
    """What repricing needs of one logged call."""

    prompt: int
    cached: int
    idle: float
    follows_compaction: bool
    rates: Rates
    lifetime: CacheLifetime | None
    """The lifetime of Claude's cache. It is None for another maker's model."""


Contexts = list[list[CountedCall]]
"""The calls of the main context, and then those of each sub-agent."""


def counted_calls(
    transcript: Transcript, served: Mapping[ModelCall, ModelKey]
) -> list[CountedCall]:
    """Return the transcript's replies that have a prompt size and a price."""
    calls, last_time = [], None
    for call in transcript.replies:
        model, prompt = served[call], call.usage.prompt_tokens
        if prompt and model.prices:
            idle = call.time - last_time if call.time and last_time else 0
            lifetime = model.lifetime if family(model.name) == "anthropic" else None
            cached, rates = min(prompt, call.usage.cached_tokens or 0), model.prices.at(prompt)
            calls.append(
                CountedCall(prompt, cached, idle, call.follows_compaction, rates, lifetime)
            )
        last_time = call.time or last_time
    return calls


def rough_cost(contexts: Contexts, change: Repricing) -> float:
    """Return the dollars for a session's prompts and added summaries under the change."""
    main, *agents = contexts
    cost = _context_cost(main, change.lifetime, change)
    cost += sum(_context_cost(calls, change.sub_agent_lifetime, change) for calls in agents)
    return cost / MILLION


def _context_cost(
    calls: list[CountedCall], lifetime: CacheLifetime | None, change: Repricing
) -> float:
    """Return the microdollars for one context, with its cache set to any given `lifetime`."""
    opening = min(calls[0].prompt, _LARGEST_OPENING) if calls else 0
    cost, removed, previous_prompt = 0.0, 0, 0
    for prompt, cached, idle, follows_compaction, rates, logged_lifetime in calls:
        new_lifetime = logged_lifetime and (lifetime or logged_lifetime)
        if logged_lifetime and new_lifetime and new_lifetime != logged_lifetime:
            if idle > LIFETIMES[new_lifetime] + change.grace:
                cached = 0
            elif idle > LIFETIMES[logged_lifetime] and not follows_compaction:
                cached = min(prompt, previous_prompt)
        previous_prompt = prompt
        if follows_compaction or prompt - removed < opening:
            removed = 0
        cached = max(cached - removed, min(cached, opening))
        if prompt - removed > max(change.compacts_at, opening + 2 * _SUMMARY_TOKENS):
            unread = prompt - removed - cached
            cost += rates.microdollars(fresh=unread, cached=cached, output=_SUMMARY_TOKENS)
            removed = prompt - opening - _SUMMARY_TOKENS
            cached = min(cached, opening)
        write_rate = rates.one_hour_write if new_lifetime == "1h" else rates.cache_write
        cost += cached * rates.cached + (prompt - removed - cached) * write_rate
    return cost
