"""Builds an arm's own calls, such as a summary, so that they read the cache and write nothing.

The conversation never continues from such a call, so a cache write would be paid for and not read.
A provider that bills writes stores a prompt up to its last marker. The call therefore gets one
marker at most, at the end of the longest prefix that the conversation has already cached.
"""

from bisect import bisect_right

from outlast.llm.prompt.difference import Difference, first_difference
from outlast.llm.prompt.messages import Message, Request, Tools
from outlast.llm.providers.dialect import Dialect, with_marker
from outlast.llm.providers.profile import Provider


class CachedPrefixes:
    """Remembers where the cache entries of one conversation end, counted in messages."""

    def __init__(self) -> None:
        self._last_request = Request(())
        self._ends: list[int] = []

    def note_call(self, request: Request, difference: Difference | None, *, warm: bool) -> None:
        """Take in a main call. `difference` is where it breaks with the one before, if it does."""
        if not warm or difference:
            unchanged = (difference.message or 0) if warm and difference else 0
            del self._ends[bisect_right(self._ends, unchanged) :]
        messages = request.messages
        marks_system = bool(request.system_length) and messages[0].has_marker
        if marks_system and not self._ends:
            self._ends.append(1)
        # A provider that takes a request with no marker at all caches it to its end.
        if not marks_system or messages[-1].has_marker:
            self._ends.append(len(messages))
        self._last_request = request

    def longest_in(self, request: Request) -> int:
        """Return how many of the request's first messages are an entry of the cache."""
        difference = first_difference(self._last_request, request)
        shared = (difference.message or 0) if difference else len(self._last_request.messages)
        index = bisect_right(self._ends, shared)
        return self._ends[index - 1] if index else 0


def may_decline_writes(provider: Provider, messages: tuple[Message, ...]) -> bool:
    """Return whether the provider bills for writes that a request can do without.

    A request in which the arm has placed a marker has asked for its write.
    """
    cache, quirks = provider.cache, provider.quirks
    takes_markers = quirks.cache_control or quirks.markers == "prompt_cache_breakpoint"
    bills_writes = cache.rule == "breakpoint" and cache.bills_writes
    return bills_writes and takes_markers and not any(message.has_marker for message in messages)


def reading_only(
    dialect: Dialect, messages: tuple[Message, ...], tools: Tools | None, limit: int, cached: int
) -> Request:
    """Return the request that reads its first `cached` messages from the cache, and writes none."""
    if cached:
        marked = (*messages[: cached - 1], with_marker(messages[cached - 1]), *messages[cached:])
        return dialect.request(marked, tools, limit)
    return dialect.request(messages, tools, limit, cached=False)
