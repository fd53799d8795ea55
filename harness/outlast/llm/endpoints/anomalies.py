"""What a live endpoint does without saying so: its own way of counting, truncation, and gaps."""

import threading
from dataclasses import dataclass, replace
from typing import NamedTuple

from outlast.llm.endpoints.base import Answer, Call, Endpoint
from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.difference import Difference, first_difference
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.providers.profile import Provider

# A slope between two prompts that are closer than this is mostly framing.
_SHORTEST_SPAN = 200
# How many times its own span a slope above 1 is trusted to hold.
_REACH = 4
_SLOPES = (0.5, 3.0)
# No tokenizer makes less than this share of our tokens out of plain ASCII.
_LEAST_SHARE = 0.6
# Other scripts can be several times cheaper in another vocabulary.
_FOREIGN_SHARE = 0.2
_LEAST_GROWTH = 16
_LEAST_PROMPT = 256
# A chat template's opening, and ours up to the salt, may fairly be cached from the start.
TEMPLATE_TOKENS = 128
_LARGE = 2_000  # tokens; a fixed overhead is a small part of such a prompt
_CONVERSATIONS_HELD = 256
_OTHER_FRAMING = (Difference("params"), Difference("tools"))


class _Count(NamedTuple):
    local: int
    reported: int


@dataclass(frozen=True)
class _Seen:
    request: Request
    count: _Count


class AnomalyDetector:
    """Stands in front of a live trial's endpoint, and sees every answer, from any thread."""

    def __init__(self, provider: Provider, inner: Endpoint) -> None:
        self._provider, self._inner = provider, inner
        self._counter = counter_for(provider.tokens)
        self._previous: dict[str, _Seen] = {}
        self._anchors: tuple[_Count, _Count, _Count] | None = None
        """The smallest, the largest and the latest prompt."""
        self._best_ratio = 0.0
        """The most of our count, up to all, that the endpoint has reported for a real prompt."""
        self._latest_ratio = 1.0
        self._first_with_tools: _Seen | None = None
        self._answers = self._uncounted = self._outwaited = self._warm = 0
        self._edited = self._compacted = self._overcounted = 0
        self._reports_cached = False
        self._lock = threading.Lock()

    def expected_prompt(self, local_tokens: int) -> int:
        """What the endpoint is likely to count. In doubt it errs low, and the endpoint decides."""
        if self._anchors is None:
            return local_tokens
        nearest = min(reversed(self._anchors), key=lambda known: abs(known.local - local_tokens))
        distance = local_tokens - nearest.local
        span = self._anchors[1].local - self._anchors[0].local
        # One size cannot tell a scale from a fixed overhead, unless it is large or came in low.
        if span < _SHORTEST_SPAN and (nearest.local >= _LARGE or nearest.reported < nearest.local):
            return max(1, round(local_tokens * nearest.reported / nearest.local))
        slope = self._slope()
        if distance > 0 and slope > 1:
            slope = 1 + (slope - 1) * min(1, _REACH * span / distance)
        return max(1, round(nearest.reported + slope * distance))

    def least_prompt(self, local_tokens: int) -> int:
        """The same for the window. A server that edits the context may make any prompt fit."""
        return 0 if self._provider.edits_context else self.expected_prompt(local_tokens)

    def most_prompt(self, call: Call) -> int:
        """The same for a budget, which must err high."""
        local = call.forecast.prompt_tokens
        return max(self.expected_prompt(local), round(local * max(1, self._latest_ratio)))

    def send(self, call: Call) -> Answer:
        """The answer, with a silent miss read as zero and a silent truncation as exhaustion."""
        answer = self._inner.send(call)
        if answer.sent:
            local = call.forecast.prompt_tokens
            reported = answer.usage.prompt_tokens or self.expected_prompt(local)
            self._latest_ratio = reported / max(1, local)
        if answer.status != "ok":
            return answer
        with self._lock:
            return self._review(call.conversation, call, answer)

    def warnings(self) -> list[str]:
        """Each gives what was seen, its likely cause, and the next step."""
        cache, found = self._provider.cache, []
        largest = self._anchors[1].reported if self._anchors else 0
        if self._uncounted:
            found.append(
                f"{self._uncounted} of {self._answers} replies had no token counts, so their cost "
                "is unknown and truncation would go unseen. Some servers count only when they do "
                "not stream: try --no-stream."
            )
        if self._drops_tools():
            found.append(
                "The endpoint counts too few tokens to have read the tool definitions. Its chat "
                "template probably drops them, and tool calls too. Serve a template with tools "
                "(llama.cpp: --chat-template-file), or use `tool_style: inline`."
            )
        if largest and largest < cache.minimum:
            found.append(
                f"The largest prompt had {largest:,} tokens, and this provider caches nothing "
                f"below {cache.minimum:,}. Run a longer scenario to compare caching."
            )
        elif largest and self._answers > 1 and not self._reports_cached and cache.rule != "none":
            hint = self._provider.quirks.cached_count_hint or (
                "vLLM needs --enable-prompt-tokens-details, and SGLang --enable-cache-report."
            )
            found.append(f"The endpoint never reported a count of cached tokens. {hint}")
        if self._warm:
            found.append(
                f"The trial started warm: {self._warm:,} tokens of its first prompt were cached, "
                "which flatters it. Something ahead of the trial's salt is shared, or a retry hit "
                "its own first attempt. Set `cache.isolation_field`, or restart the server."
            )
        if self._overcounted:
            found.append(
                f"{self._overcounted} of {self._answers} replies counted more cached tokens than "
                "their prompt had. Those prompts are taken as wholly cached."
            )
        if self._edited:
            found.append(
                f"The server edited the context of {self._edited} of {self._answers} calls, as "
                "the profile asks. `lost`, `forgotten` and `kept` judge what was sent, so they "
                "leave out what it removed."
            )
        if self._compacted:
            found.append(
                f"The server compacted in {self._compacted} calls, and their tokens include that. "
                "History is scripted, so no summary is sent back: an agent would pay less often."
            )
        if self._outwaited:
            found.append(
                f"Retries held {self._outwaited} of the calls back for longer than the cache "
                f"lives ({cache.ttl:g} s), so their misses are not the arm's doing. Run again "
                "with a higher rate limit, or at a quieter time."
            )
        return found

    def _review(self, conversation: str, call: Call, answer: Answer) -> Answer:
        self._answers += 1
        ttl, waited = self._provider.cache.ttl, (answer.exchange or {}).get("waited_ms", 0) / 1000
        self._outwaited += ttl is not None and waited > ttl and call.forecast.cached_tokens > 0
        if (reported := answer.usage.context_tokens) is None:
            self._uncounted += 1
            return answer
        seen = _Seen(call.request, _Count(call.forecast.prompt_tokens, reported))
        self._overcounted += bool(answer.usage.excess_cached_tokens)
        answer = self._read_cached(call, answer, seen.count)
        evidence = self._truncation(self._previous.get(conversation), seen)
        compacted = reported < (answer.usage.prompt_tokens or 0)
        if self._provider.edits_context and (evidence or compacted):
            self._edited, self._compacted = self._edited + 1, self._compacted + compacted
            return answer  # its count says nothing of how the endpoint counts
        self._previous.pop(conversation, None)
        if evidence:
            error = f"silent truncation: the endpoint {evidence}"
            return replace(answer, status="exhausted", error=error)
        self._remember(conversation, seen)
        return answer

    def _read_cached(self, call: Call, answer: Answer, count: _Count) -> Answer:
        quirks, cached = self._provider.quirks, answer.usage.cached_tokens
        if cached is not None:
            self._reports_cached = True
            hidden = max(0, count.reported - count.local)
            fair = min(TEMPLATE_TOKENS + hidden, count.reported * 0.9)
            if self._answers == 1 and cached > fair:
                self._warm = cached
            return answer
        # A server that needs a flag to report hits is silent on those too, until it shows one.
        would_tell = self._reports_cached or not quirks.cached_count_hint
        if quirks.silent_on_miss and (would_tell or call.forecast.cached_tokens == 0):
            return replace(answer, usage=replace(answer.usage, cached_tokens=0))
        return answer

    def _remember(self, conversation: str, seen: _Seen) -> None:
        self._previous[conversation] = seen
        if len(self._previous) > _CONVERSATIONS_HELD:
            del self._previous[next(iter(self._previous))]
        count = seen.count
        smallest, largest, _ = self._anchors or (count, count, count)
        self._anchors = min(smallest, count), max(largest, count), count
        if count.local >= _LEAST_PROMPT:
            self._best_ratio = max(self._best_ratio, min(1, count.reported / count.local))
        if seen.request.tools and self._first_with_tools is None:
            self._first_with_tools = seen

    def _slope(self) -> float:
        """The endpoint's tokens for one more of ours. Overheads do not grow, so they stay out."""
        if self._anchors is None:
            return 1
        smallest, largest, _ = self._anchors
        if (span := largest.local - smallest.local) < _SHORTEST_SPAN:
            return 1
        return min(max((largest.reported - smallest.reported) / span, _SLOPES[0]), _SLOPES[1])

    def _truncation(self, before: _Seen | None, now: _Seen) -> str | None:
        local, reported = now.count
        if before is not None and self._stopped_growing(before, now):
            return (
                f"counted {reported:,} tokens after {before.count.reported:,}, while the prompt "
                f"grew by about {local - before.count.local:,}"
            )
        share = _LEAST_SHARE * (self._best_ratio or _LEAST_SHARE)
        short = local >= _LEAST_PROMPT and reported < share * local
        if short and reported < share * self._plain(now.request.messages):
            return f"counted {reported:,} tokens of a prompt of about {local:,}"
        return None

    def _stopped_growing(self, before: _Seen, now: _Seen) -> bool:
        ours, theirs = (new - old for new, old in zip(now.count, before.count, strict=True))
        # A count that lands on a power of two has probably met the window, so less proves it.
        at_window = now.count.reported >= 2048 and now.count.reported.bit_count() == 1
        share = (0.85 if at_window else _LEAST_SHARE) * min(1, self._slope(), self._best_ratio or 1)
        if theirs >= share * ours or ours < _LEAST_GROWTH:
            return False
        earlier, later = before.request, now.request
        grown = self._plain(later.messages) - self._plain(earlier.messages)
        if grown < _LEAST_GROWTH or first_difference(earlier, later) in _OTHER_FRAMING:
            return False
        # What an arm removed may have weighed more there than here, and templates drop earlier
        # reasoning as a conversation goes on.
        kept = {message.key for message in later.messages}
        gone = sum(self._counter.message(m).size for m in earlier.messages if m.key not in kept)
        thoughts = sum(self._counter.text(message.reasoning) for message in earlier.messages)
        doubt = (gone + 2 * thoughts) * max(1, self._slope())
        return theirs < share * grown - doubt or (theirs == 0 and not thoughts)

    def _plain(self, messages: tuple[Message, ...]) -> float:
        """The tokens that any template must show: text, but not tool calls or reasoning."""
        return sum(self._counter.text(message.text) * _weight(message.text) for message in messages)

    def _drops_tools(self) -> bool:
        if (seen := self._first_with_tools) is None or seen.request.tools is None:
            return False
        tools, slope = self._counter.tool_list(seen.request.tools).size, self._slope()
        rest = seen.count.local - tools
        noise = rest * (0.05 + abs(slope - 1) / 2)
        # OpenAI writes tools in about half the tokens of their JSON, so ask for only a quarter.
        return tools > noise and seen.count.reported - slope * rest < tools / 4


def _weight(text: str) -> float:
    if text.isascii():
        return 1
    # A character outside ASCII costs about two tokens, and one inside a quarter of one.
    plain = len(text.encode("ascii", "ignore")) / 4
    share = plain / (plain + 2 * (len(text) - 4 * plain))
    return share + (1 - share) * _FOREIGN_SHARE
