"""Detects what a live endpoint does without saying so, such as truncating a prompt.

Each answer's token count is compared with our own count of the same prompt. That shows how the
endpoint counts, which the context window and the budget need to know. A count that is far too
low then shows that the endpoint cut the prompt short, or left out the tool definitions.
"""

import threading
from dataclasses import dataclass, replace
from typing import NamedTuple

from outlast.llm.endpoints.base import Answer, Call, Endpoint
from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.difference import Difference, first_difference
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.providers.profile import Provider

TEMPLATE_TOKENS = 128
"""What a first call may find cached: a chat template's opening, and ours up to the salt."""

# The slope is the endpoint's tokens for each further token of ours. Between two prompts whose sizes
# are closer than this, it would mostly reflect the framing of messages.
_SHORTEST_SPAN = 200
# A slope above 1 is trusted for this many times the span over which it was measured.
_TRUSTED_SPANS = 4
_LEAST_SLOPE, _MOST_SLOPE = 0.5, 3.0
# A fixed overhead is only a small part of a prompt with this many tokens.
_LARGE_PROMPT = 2_000

# No tokenizer makes less than this share of our tokens out of plain ASCII.
_LEAST_SHARE = 0.6
# A count that lands on a power of two has probably met the window, so less evidence is needed.
_LEAST_SHARE_AT_WINDOW = 0.85
_SMALLEST_WINDOW = 2_048
# Other scripts can be several times cheaper in another vocabulary.
_NON_ASCII_SHARE = 0.2
# Smaller prompts, and smaller growth, prove nothing about truncation.
_LEAST_PROMPT = 256
_LEAST_GROWTH = 16
_CONVERSATIONS_REMEMBERED = 256
_CHANGES_OUTSIDE_MESSAGES = (Difference("params"), Difference("tools"))


class _Count(NamedTuple):
    """One prompt's tokens, by our count and by the endpoint's."""

    local: int
    reported: int


class _KnownCounts(NamedTuple):
    smallest: _Count
    largest: _Count
    latest: _Count


@dataclass(frozen=True)
class _CountedRequest:
    request: Request
    count: _Count


class AnomalyDetector:
    """Wraps a live trial's endpoint, and examines every answer. Threads may share it."""

    def __init__(self, provider: Provider, inner: Endpoint) -> None:
        self._provider = provider
        self._inner = inner
        self._counter = counter_for(provider.tokens)
        self._previous: dict[str, _CountedRequest] = {}
        """The last request of each conversation."""
        self._known: _KnownCounts | None = None
        self._best_ratio = 0.0
        """The highest ratio of the endpoint's count to ours for a sizeable prompt, at most 1."""
        self._latest_ratio = 1.0
        self._first_with_tools: _CountedRequest | None = None
        self._reports_cached = False
        self._cached_at_start = 0
        self._shrunk = ""
        """In words, the first sign that the endpoint read less than it was sent."""
        # These count answers, for the warnings.
        self._answers = self._uncounted = self._expired_in_retries = 0
        self._unpredicted = self._overcounted = 0
        self._lock = threading.Lock()

    def expected_prompt(self, local_tokens: int) -> int:
        """Return what the endpoint is likely to count for a prompt of `local_tokens`.

        In doubt this errs low, so that the call is sent and the endpoint decides whether it fits.
        """
        known = self._known
        if known is None:
            return local_tokens
        nearest = min(reversed(known), key=lambda count: abs(count.local - local_tokens))
        distance = local_tokens - nearest.local
        span = known.largest.local - known.smallest.local
        # One size cannot tell a scale from a fixed overhead, unless it is large or came in low.
        shows_scale = nearest.local >= _LARGE_PROMPT or nearest.reported < nearest.local
        if span < _SHORTEST_SPAN and shows_scale:
            return max(1, round(local_tokens * nearest.reported / nearest.local))
        slope = self._slope()
        if distance > 0 and slope > 1:
            slope = 1 + (slope - 1) * min(1, _TRUSTED_SPANS * span / distance)
        return max(1, round(nearest.reported + slope * distance))

    def most_prompt(self, call: Call) -> int:
        """Return the count to reserve in a budget, which must err high."""
        local = call.predicted_prompt
        return max(self.expected_prompt(local), round(local * max(1, self._latest_ratio)))

    def send(self, call: Call) -> Answer:
        """Make the call. A silent miss becomes zero, and a silent truncation `exhausted`."""
        answer = self._inner.send(call)
        if answer.sent:
            local = call.predicted_prompt
            reported = answer.usage.prompt_tokens or self.expected_prompt(local)
            self._latest_ratio = reported / max(1, local)
        if answer.status != "ok":
            return answer
        with self._lock:
            return self._review(call.conversation, call, answer)

    def warnings(self) -> list[str]:
        """Return the warnings. Each gives what was seen, its likely cause, and the next step."""
        return [*self.prompt_warnings(), *self._cost_warnings()]

    def prompt_warnings(self) -> list[str]:
        """Return the warnings that the model may not have read all that was sent."""
        warnings = []
        if self._shrunk:
            warnings.append(
                f"The endpoint {self._shrunk}, so it read less than it was sent, which counts as "
                "exhaustion. If its window is too small, raise it. If it is a proxy that shrinks "
                "prompts on purpose, run it as an arm, so that what it removes is audited: "
                "--arm FILE.yaml with `kind: proxy` (see docs/programs.md)."
            )
        if self._uncounted:
            warnings.append(
                f"{self._uncounted} of {self._answers} replies had no token counts, so their cost "
                "is unknown and truncation would go unseen. Some servers count only when they do "
                "not stream: try --no-stream."
            )
        if self._drops_tools():
            warnings.append(
                "The endpoint counts too few tokens to have read the tool definitions. Its chat "
                "template probably drops them, and tool calls too. Serve a template with tools "
                "(llama.cpp: --chat-template-file), or use `tool_style: inline`."
            )
        return warnings

    def _cost_warnings(self) -> list[str]:
        cache = self._provider.cache
        largest = self._known.largest.reported if self._known else 0
        warnings = []
        if largest and largest < cache.minimum:
            warnings.append(
                f"The largest prompt had {largest:,} tokens, and this provider caches nothing "
                f"below {cache.minimum:,}. Run a longer scenario to compare caching."
            )
        elif largest and self._answers > 1 and not self._reports_cached and cache.rule != "none":
            hint = self._provider.quirks.cached_count_hint or (
                "vLLM needs --enable-prompt-tokens-details, and SGLang --enable-cache-report."
            )
            warnings.append(f"The endpoint never reported a count of cached tokens. {hint}")
        if self._cached_at_start:
            warnings.append(
                f"The trial started warm: {self._cached_at_start:,} tokens of its first prompt "
                "were cached, which flatters it. Something ahead of the trial's salt is shared, or "
                "a retry hit its own first attempt. Set `cache.isolation_field`, or restart the "
                "server."
            )
        if self._overcounted:
            warnings.append(
                f"{self._overcounted} of {self._answers} replies counted more cached tokens than "
                "their prompt had. Those prompts are taken as wholly cached."
            )
        if self._unpredicted:
            warnings.append(
                f"The server edited the context of {self._unpredicted} of {self._answers} calls "
                "otherwise than predicted. Their costs are measured, but `lost`, `kept` and the "
                "re-reads follow the prediction. Calibrate the profile, or try other `assumptions`."
            )
        if self._expired_in_retries:
            warnings.append(
                f"Retries held {self._expired_in_retries} of the calls back for longer than the "
                f"cache lives ({cache.ttl:g} s), so their misses are not the arm's doing. Run "
                "again with a higher rate limit, or at a quieter time."
            )
        return warnings

    def _review(self, conversation: str, call: Call, answer: Answer) -> Answer:
        """Learn from a successful answer, and return it with any correction that it needs."""
        self._answers += 1
        ttl = self._provider.cache.ttl
        waited = (answer.exchange or {}).get("waited_ms", 0) / 1000
        if ttl is not None and waited > ttl and call.forecast.cached_tokens > 0:
            self._expired_in_retries += 1
        if (reported := answer.usage.context_tokens) is None:
            self._uncounted += 1
            return answer
        seen = call.edited.request if call.edited else call.request
        counted = _CountedRequest(seen, _Count(call.forecast.prompt_tokens, reported))
        self._overcounted += bool(answer.usage.excess_cached_tokens)
        answer = self._with_cached_count(call, answer, counted.count)
        evidence = self._evidence_of_truncation(self._previous.get(conversation), counted)
        self._previous.pop(conversation, None)
        if self._provider.edits_context:
            compacted = bool(answer.compaction) or reported < (answer.usage.prompt_tokens or 0)
            predicted = (bool(call.summary), call.edited.cleared_tool_uses if call.edited else 0)
            differs = (compacted, answer.cleared_tool_uses) != predicted
            if differs or compacted or evidence:
                self._unpredicted += differs or not compacted
                return answer  # We do not know this prompt, so its count teaches nothing.
        if evidence:
            self._shrunk = self._shrunk or evidence
            error = f"silent truncation: the endpoint {evidence}"
            return answer._replace(status="exhausted", error=error)
        self._remember(conversation, counted)
        return answer

    def _with_cached_count(self, call: Call, answer: Answer, count: _Count) -> Answer:
        """Note a cache that was warm from the start, and read silence as a miss where it is one."""
        quirks = self._provider.quirks
        cached = answer.usage.cached_tokens
        if cached is not None:
            self._reports_cached = True
            hidden = max(0, count.reported - count.local)
            fair = min(TEMPLATE_TOKENS + hidden, count.reported * 0.9)
            if self._answers == 1 and cached > fair:
                self._cached_at_start = cached
            return answer
        # A server that needs a flag to report hits is silent on those too, until it shows one.
        would_report_a_hit = self._reports_cached or not quirks.cached_count_hint
        if quirks.silent_on_miss and (would_report_a_hit or call.forecast.cached_tokens == 0):
            return answer._replace(usage=replace(answer.usage, cached_tokens=0))
        return answer

    def _remember(self, conversation: str, counted: _CountedRequest) -> None:
        self._previous[conversation] = counted
        if len(self._previous) > _CONVERSATIONS_REMEMBERED:
            del self._previous[next(iter(self._previous))]
        count = counted.count
        smallest, largest, _ = self._known or (count, count, count)
        self._known = _KnownCounts(min(smallest, count), max(largest, count), latest=count)
        if count.local >= _LEAST_PROMPT:
            self._best_ratio = max(self._best_ratio, min(1, count.reported / count.local))
        if counted.request.tools and self._first_with_tools is None:
            self._first_with_tools = counted

    def _slope(self) -> float:
        """Return the endpoint's tokens for one more of ours, which leaves out fixed overheads."""
        if self._known is None:
            return 1
        smallest, largest, _ = self._known
        if (span := largest.local - smallest.local) < _SHORTEST_SPAN:
            return 1
        slope = (largest.reported - smallest.reported) / span
        return min(max(slope, _LEAST_SLOPE), _MOST_SLOPE)

    def _evidence_of_truncation(
        self, before: _CountedRequest | None, now: _CountedRequest
    ) -> str | None:
        """Return in words what shows that the endpoint cut this prompt short, if anything does."""
        local, reported = now.count
        if before is not None and self._stopped_growing(before, now):
            return (
                f"counted {reported:,} tokens after {before.count.reported:,}, while the prompt "
                f"grew by about {local - before.count.local:,}"
            )
        share = _LEAST_SHARE * (self._best_ratio or _LEAST_SHARE)
        short = local >= _LEAST_PROMPT and reported < share * local
        if short and reported < share * self._text_tokens(now.request.messages):
            return f"counted {reported:,} tokens of a prompt of about {local:,}"
        return None

    def _stopped_growing(self, before: _CountedRequest, now: _CountedRequest) -> bool:
        """Return whether the endpoint's count grew far less than the conversation did."""
        reported = now.count.reported
        our_growth = now.count.local - before.count.local
        their_growth = reported - before.count.reported
        at_window = reported >= _SMALLEST_WINDOW and reported.bit_count() == 1
        least_share = _LEAST_SHARE_AT_WINDOW if at_window else _LEAST_SHARE
        share = least_share * min(1, self._slope(), self._best_ratio or 1)
        if their_growth >= share * our_growth or our_growth < _LEAST_GROWTH:
            return False
        earlier, later = before.request, now.request
        text_growth = self._text_tokens(later.messages) - self._text_tokens(earlier.messages)
        if (
            text_growth < _LEAST_GROWTH
            or first_difference(earlier, later) in _CHANGES_OUTSIDE_MESSAGES
        ):
            return False
        # What an arm removed may have weighed more there than here, and templates drop earlier
        # reasoning as a conversation goes on.
        kept = {message.key for message in later.messages}
        removed = sum(self._counter.message(m).size for m in earlier.messages if m.key not in kept)
        reasoning = sum(self._counter.text(message.reasoning) for message in earlier.messages)
        doubt = (removed + 2 * reasoning) * max(1, self._slope())
        return their_growth < share * text_growth - doubt or (their_growth == 0 and not reasoning)

    def _text_tokens(self, messages: tuple[Message, ...]) -> float:
        """Return the tokens that any template must show: text, but not tool calls or reasoning."""
        return sum(
            self._counter.text(message.text) * _countable_share(message.text)
            for message in messages
        )

    def _drops_tools(self) -> bool:
        """Return whether the first prompt with tools was counted too low to have included them."""
        counted = self._first_with_tools
        if counted is None or counted.request.tools is None:
            return False
        tools = self._counter.tool_list(counted.request.tools).size
        slope = self._slope()
        rest = counted.count.local - tools
        noise = rest * (0.05 + abs(slope - 1) / 2)
        # OpenAI writes tools in about half the tokens of their JSON, so ask for only a quarter.
        return tools > noise and counted.count.reported - slope * rest < tools / 4


def _countable_share(text: str) -> float:
    """Return the share of our count of a text that another tokenizer can be held to."""
    if text.isascii():
        return 1
    # A character outside ASCII costs about two tokens, and one inside a quarter of one.
    plain = len(text.encode("ascii", "ignore")) / 4
    share = plain / (plain + 2 * (len(text) - 4 * plain))
    return share + (1 - share) * _NON_ASCII_SHARE
