"""Why a logged call lost its cache, as far as the log shows. Nothing is guessed."""

import re
from typing import NamedTuple

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.llm.prompt.difference import RequestSection
from outlast.llm.providers.price_book import maker_name
from outlast.llm.providers.profile import Provider
from outlast.logs.sessions.transcript import ModelCall, Transcript, UserMessage

_SLACK = 256
"""Tokens. A prompt's framing can differ by so many."""
_DROPS_THINKING = re.compile(r"claude-(3|(sonnet|haiku)-4[-.]5|(sonnet|opus)-4($|-20|[-.][01]\b))")
"""By Anthropic's guide to context editing, all before Opus 4.5 and Sonnet 4.6."""


class LoggedCause(NamedTuple):
    cause: Cause
    detail: str = ""
    section: RequestSection | None = None
    """Where the request differs from the one before, if it is known to."""


class LoggedTurn(NamedTuple):
    first_prompt: int
    thought: bool


# In the order of the prompt, as only the first difference matters.
_CHANGES: dict[str, tuple[Cause, RequestSection, str]] = {
    "model": (Cause.MODEL, "params", "the model"),
    "tools": (Cause.TOOLS, "tools", "the tools"),
    "system": (Cause.SYSTEM, "system", "the system prompt"),
    "parameters": (Cause.PARAMETERS, "params", "effort, thinking or another parameter"),
    "history": (Cause.HISTORY, "history", "earlier messages"),
}
_SAID_BY_THE_API = {f"{name}_changed": name for name in _CHANGES} | {"messages_changed": "history"}


class LogEvidence:
    """What one context of a log shows."""

    def __init__(self, transcript: Transcript) -> None:
        self._ended = _ended_turns(transcript)
        usages = [call.usage for call in transcript.billed]
        # Some gateways report hits, but a zero for every write.
        writes = any(usage.cache_write_tokens for usage in usages)
        self._counts_writes = writes or not any(usage.cached_tokens for usage in usages)

    def reason(self, call: ModelCall, before: ModelCall, provider: Provider) -> LoggedCause:
        """For a loss that no pause explains."""
        opens_turn = call in self._ended
        when = "It opens a user's turn." if opens_turn else "It came in the middle of a turn."
        return (
            _stated(call, before)
            or self._shrunk(call, before, provider)
            or self._never_stored(call, before, provider)
            or LoggedCause(Cause.UNKNOWN, when)
        )

    def _shrunk(self, call: ModelCall, before: ModelCall, provider: Provider) -> LoggedCause | None:
        """A request that only appends holds all of the last prompt, and the reply to it."""
        sent, cached = before.usage.prompt_tokens or 0, call.usage.cached_tokens or 0
        shrunk = sent - (call.usage.prompt_tokens or 0)
        missing = shrunk + (before.usage.output_tokens or 0) * before.finished
        turn = self._ended.get(call)
        if turn and turn.thought and cached and _DROPS_THINKING.search(maker_name(call.model)):
            detail = "A turn with thinking ended, and this model then drops it. Later ones keep it."
            return LoggedCause(Cause.REASONING, detail, "history")
        if turn and turn.thought and missing > _SLACK:
            # That loses the turn alone, but a cache of marked prefixes may fall back much further.
            least = 1 if provider.quirks.cache_control else 0.9 * turn.first_prompt
            detail = f"A turn with reasoning ended, and {missing:,} tokens were not sent again."
            return LoggedCause(Cause.REASONING, detail, "history") if cached >= least else None
        # With no hit at all, what shrank a little may as well be the system prompt.
        if shrunk > (_SLACK if cached else sent / 10):
            return LoggedCause(Cause.HISTORY, f"The prompt shrank by {shrunk:,} tokens.", "history")
        return None

    def _never_stored(
        self, call: ModelCall, before: ModelCall, provider: Provider
    ) -> LoggedCause | None:
        old, minimum, cached = before.usage, provider.cache.minimum, call.usage.cached_tokens or 0
        sent, written = old.prompt_tokens or 0, old.cache_write_tokens
        if sent < minimum and not cached:
            detail = f"{sent:,} tokens are under the model's minimum of {minimum:,}."
            return LoggedCause(Cause.MINIMUM, detail)
        if written is None or not (provider.quirks.cache_control and self._counts_writes):
            return None
        stored = (old.cached_tokens or 0) + written
        if sent - stored <= _SLACK or cached < stored:
            return None
        detail = f"The request before had only {stored:,} of its {sent:,} tokens cached or written."
        partly = Cause.STUCK if call.usage.cache_write_tokens else Cause.UNMARKED
        return LoggedCause(partly if stored else Cause.NO_MARKERS, detail)


def _stated(call: ModelCall, before: ModelCall) -> LoggedCause | None:
    if maker_name(call.model) != maker_name(before.model) and call.model and before.model:
        return LoggedCause(Cause.MODEL, f"{before.model} gave way to {call.model}.", "params")
    if call.follows_compaction or "summary" in (call.purpose, before.purpose):
        asks = call.purpose == "summary" and not call.follows_compaction
        detail = "It asks for the summary." if asks else "It follows a compaction."
        return LoggedCause(Cause.COMPACTION, detail, "history")
    if said := _SAID_BY_THE_API.get(call.miss_reason):
        cause, section, _ = _CHANGES[said]
        return LoggedCause(cause, f"The API's cache_miss_reason is {call.miss_reason}.", section)
    for name, (cause, section, what) in _CHANGES.items():
        if name in call.changed:
            return LoggedCause(cause, f"The log shows a change to {what}.", section)
    if call.tier != before.tier and "fast" in (call.tier, before.tier):
        return LoggedCause(Cause.PARAMETERS, "Fast mode was switched.", "params")
    if "process" in call.changed:
        return LoggedCause(Cause.RESUMED, "The agent was started again just before it.", "system")
    if before.purpose == "abandoned" != call.purpose:
        return LoggedCause(Cause.HISTORY, "The session went back on the request before.", "history")
    return None


def _ended_turns(transcript: Transcript) -> dict[ModelCall, LoggedTurn]:
    """For each call that opens a user's turn, the turn before it."""
    found, asked = {}, False
    calls: list[ModelCall] = []
    for event in transcript.events:
        if isinstance(event, UserMessage):
            asked = True
        elif isinstance(event, ModelCall):
            if asked and calls:
                thought = any(call.thought or call.usage.reasoning_tokens for call in calls)
                found[event], calls = LoggedTurn(calls[0].usage.prompt_tokens or 0, thought), []
            calls.append(event)
            asked = False
    return found
