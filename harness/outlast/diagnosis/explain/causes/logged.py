"""Finds why a call in an agent's log lost its cache.

A log holds token counts and events, but not the requests themselves. A cause is given only when the
log has evidence for it. Otherwise the cause is `unknown`.
"""

from typing import NamedTuple

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.llm.prompt.difference import RequestSection
from outlast.llm.providers.claude import drops_thinking
from outlast.llm.providers.price_book import maker_name
from outlast.llm.providers.profile import Provider
from outlast.logs.sessions.transcript import ModelCall, Transcript, UserMessage

_FRAMING_TOKENS = 256
"""How much two prompts can differ in size through their framing alone."""
_MIN_CACHED_SHARE = 0.9
"""How much of a turn's first prompt must still be cached if only its reasoning was dropped."""


class LoggedCause(NamedTuple):
    """A cause, with a sentence that gives the log's evidence for it."""

    cause: Cause
    detail: str = ""
    section: RequestSection | None = None
    """Where the request differs from the one before, if it is known to."""


class LoggedTurn(NamedTuple):
    """A finished turn: the size of its first prompt, and whether the model reasoned in it."""

    first_prompt_tokens: int
    had_reasoning: bool


# These are in the order of the prompt, because only the first difference matters.
_CHANGES: dict[str, tuple[Cause, RequestSection, str]] = {
    "model": (Cause.MODEL, "params", "the model"),
    "tools": (Cause.TOOLS, "tools", "the tools"),
    "system": (Cause.SYSTEM, "system", "the system prompt"),
    "parameters": (Cause.PARAMETERS, "params", "effort, thinking or another parameter"),
    "results": (Cause.PRUNED, "history", "old tool results, which were cleared"),
    "history": (Cause.HISTORY, "history", "earlier messages"),
}
_CHANGE_BY_MISS_REASON = {f"{name}_changed": name for name in _CHANGES} | {
    "messages_changed": "history"
}
_MISS_REASON_MEANINGS = {
    "unavailable": ": it could not tell what had changed",
    "previous_message_not_found": ": it no longer knew the request before",
}


class LogEvidence:
    """Explains the cache losses of one transcript from what that transcript shows."""

    def __init__(self, transcript: Transcript) -> None:
        self._previous_turns = _previous_turns(transcript)
        usages = [call.usage for call in transcript.billed]
        # Some gateways report hits, but a zero for every write.
        has_writes = any(usage.cache_write_tokens for usage in usages)
        has_hits = any(usage.cached_tokens for usage in usages)
        self._reports_writes = has_writes or not has_hits

    def reason(self, call: ModelCall, before: ModelCall, provider: Provider) -> LoggedCause:
        """Return why `call` lost the cache of the call `before`, when no pause explains it."""
        opens_turn = call in self._previous_turns
        when = "It opens a user's turn." if opens_turn else "It came in the middle of a turn."
        return (
            _recorded_cause(call, before)
            or self._shrinkage_cause(call, before, provider)
            or self._storage_cause(call, before, provider)
            or LoggedCause(Cause.UNKNOWN, when)
        )

    def is_first_write(self, call: ModelCall, before: ModelCall) -> bool:
        """Whether `call` read all that was ever cached, and then cached the rest of `before`.

        Claude Code at times leaves the end of a prompt after its last marker, to be written by the
        next call. No cache is lost then, and the marker is not stuck.
        """
        stored_before, stored_now = _stored_tokens(before), _stored_tokens(call)
        if not (stored_before and stored_now and self._reports_writes):
            return False
        resent = min(before.usage.prompt_tokens or 0, call.usage.prompt_tokens or 0)
        read_it_all = (call.usage.cached_tokens or 0) >= stored_before
        return read_it_all and stored_now >= resent - _FRAMING_TOKENS

    def _shrinkage_cause(
        self, call: ModelCall, before: ModelCall, provider: Provider
    ) -> LoggedCause | None:
        """Return the cause if reasoning or history was dropped from the prompt.

        A request that only appends holds all of the previous prompt, and the reply to it.
        """
        previous_size = before.usage.prompt_tokens or 0
        cached = call.usage.cached_tokens or 0
        shrinkage = previous_size - (call.usage.prompt_tokens or 0)
        reply_tokens = (before.usage.output_tokens or 0) if before.finished else 0
        missing = shrinkage + reply_tokens
        turn = self._previous_turns.get(call)
        if turn and turn.had_reasoning:
            if cached and drops_thinking(call.model):
                detail = "This model drops its thinking when a turn ends. Newer models keep it."
                return LoggedCause(Cause.REASONING, detail, "history")
            if missing > _FRAMING_TOKENS:
                # Dropping reasoning loses only that turn, but a cache that needs markers may
                # fall back much further.
                uses_markers = provider.quirks.cache_control
                min_cached = 1 if uses_markers else _MIN_CACHED_SHARE * turn.first_prompt_tokens
                if cached < min_cached:
                    return None
                detail = f"A turn with reasoning ended, and {missing:,} tokens were not sent again."
                return LoggedCause(Cause.REASONING, detail, "history")
        # With no hit at all, a prompt that shrank a little may just have a shorter system prompt.
        if shrinkage > (_FRAMING_TOKENS if cached else previous_size / 10):
            return LoggedCause(
                Cause.HISTORY, f"The prompt shrank by {shrinkage:,} tokens.", "history"
            )
        return None

    def _storage_cause(
        self, call: ModelCall, before: ModelCall, provider: Provider
    ) -> LoggedCause | None:
        """Return the cause if the previous prompt was never stored whole in the cache."""
        minimum = provider.cache.minimum
        cached = call.usage.cached_tokens or 0
        sent = before.usage.prompt_tokens or 0
        stored = _stored_tokens(before)
        if sent < minimum and not cached:
            detail = f"{sent:,} tokens are under the model's minimum of {minimum:,}."
            return LoggedCause(Cause.MINIMUM, detail)
        if stored is None or not (provider.quirks.cache_control and self._reports_writes):
            return None
        if sent - stored <= _FRAMING_TOKENS or cached < stored:
            return None
        detail = f"The request before had only {stored:,} of its {sent:,} tokens cached or written."
        partial_cause = Cause.STUCK if call.usage.cache_write_tokens else Cause.UNMARKED
        return LoggedCause(partial_cause if stored else Cause.NO_MARKERS, detail)


def with_api_reason(detail: str, call: ModelCall) -> str:
    """Return a finding's detail, followed by the API's own reason for the miss if it gave one."""
    if not call.miss_reason:
        return detail
    meaning = _MISS_REASON_MEANINGS.get(call.miss_reason, "")
    return f"{detail} The API's cache_miss_reason is {call.miss_reason}{meaning}.".strip()


def _stored_tokens(call: ModelCall) -> int | None:
    """Return how much of a call's prompt was in the cache after it, if the usage says."""
    written = call.usage.cache_write_tokens
    return None if written is None else (call.usage.cached_tokens or 0) + written


def _recorded_cause(call: ModelCall, before: ModelCall) -> LoggedCause | None:
    """Return the cause if the log records a change between the two calls."""
    if maker_name(call.model) != maker_name(before.model) and call.model and before.model:
        return LoggedCause(
            Cause.MODEL, f"The model changed from {before.model} to {call.model}.", "params"
        )
    if call.follows_compaction or "summary" in (call.purpose, before.purpose):
        asks_for_summary = call.purpose == "summary" and not call.follows_compaction
        detail = "It asks for the summary." if asks_for_summary else "It follows a compaction."
        return LoggedCause(Cause.COMPACTION, detail, "history")
    if change := _CHANGE_BY_MISS_REASON.get(call.miss_reason):
        cause, section, _ = _CHANGES[change]
        return LoggedCause(cause, section=section)
    for name, (cause, section, description) in _CHANGES.items():
        if name in call.changed:
            return LoggedCause(cause, f"The log shows a change to {description}.", section)
    if call.tier != before.tier and "fast" in (call.tier, before.tier):
        return LoggedCause(Cause.PARAMETERS, "Fast mode was switched.", "params")
    if "process" in call.changed:
        return LoggedCause(Cause.RESUMED, "The agent was started again just before it.", "system")
    if before.purpose == "abandoned" and call.purpose != "abandoned":
        return LoggedCause(
            Cause.HISTORY, "The session was rewound past the previous request.", "history"
        )
    return None


def _previous_turns(transcript: Transcript) -> dict[ModelCall, LoggedTurn]:
    """Map each call that opens a user's turn to the turn before it."""
    turns = {}
    follows_user = False
    calls: list[ModelCall] = []
    for event in transcript.events:
        if isinstance(event, UserMessage):
            follows_user = True
        elif isinstance(event, ModelCall):
            if follows_user and calls:
                had_reasoning = any(call.thought or call.usage.reasoning_tokens for call in calls)
                turns[event] = LoggedTurn(calls[0].usage.prompt_tokens or 0, had_reasoning)
                calls = []
            calls.append(event)
            follows_user = False
    return turns
