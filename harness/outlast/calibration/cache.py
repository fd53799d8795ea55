"""Finds the rules of the endpoint's prompt cache by experiment.

Each experiment builds on what the ones before it found, and is named after the key of the profile
that it measures: `find_block` measures `cache.block`. Any call may miss by chance, so a conclusion
that rests on a miss is tried twice.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil, gcd

from outlast.calibration.findings import Measured
from outlast.calibration.prober import (
    OUTPUT,
    REPLY,
    Prober,
    ProbeRefused,
    ProbeResult,
    Undetermined,
    text_message,
    tool_list,
)
from outlast.calibration.search import last_hit, roundest
from outlast.llm.prompt.messages import Message, Tools
from outlast.llm.providers.dialect import with_marker

_TWICE = range(2)
# The conversation grows through these sizes, in tokens. They are uneven, so that the hits share no
# divisor by design. The last is above any published minimum.
_PROMPT_SIZES = (290, 610, 1_190, 2_330, 4_410, 8_630)
_SMALL_STEPS = (23, 29, 37, 44)
# This much of the window is left free for what is appended to the largest probe.
_SPARE_TOKENS = 320
# A probe is sent only if it is this many times as long as the one before.
_LEAST_GROWTH = 1.05
# A divisor of at least this size could be a coincidence, so it is tested.
_LARGE_BLOCK = 16
_LONGEST_LOOKBACK = 100
# A lookback of 20 messages is tried first, since that is Anthropic's.
_LIKELY_LOOKBACKS = (19, 20)
# The lifetime is found to within this fraction of the longest pause: one part in 32.
_PAUSE_STEPS = 32
# A setting is most likely a multiple of one of these, and the earlier the likelier.
_ROUND_TOKENS = (1_024, 1_000, 256, 500, 128, 100, 64, 50, 10, 1)
_ROUND_SECONDS = (3_600, 300, 60, 30, 10, 5, 1, 0.1)


@dataclass
class CacheProbes:
    """The experiments, and what they have found so far.

    Each `find_` method returns a value with its evidence, or raises Undetermined.
    """

    prober: Prober
    rule: str = "block"
    block: int = 1
    least_hit: int = 0
    """The tokens of the shortest prefix that is known to hit."""
    conversation: list[Message] = field(default_factory=list)
    """The growing conversation on which the first hits are found."""

    def caches(self) -> bool:
        """Whether the endpoint caches: grow a conversation until a call reads the one before."""
        prober = self.prober
        self.conversation = prober.opening(self._unavoidable_overlap + _PROMPT_SIZES[0])
        prober.send(self.conversation)
        # The last size comes twice, since a refusal may be what reveals the window.
        for target in (*_PROMPT_SIZES[1:], _PROMPT_SIZES[-1]):
            size = self._unavoidable_overlap + target
            if prober.window:
                size = min(size, prober.window - _SPARE_TOKENS)
            if size > _LEAST_GROWTH * prober.size(self.conversation):
                with suppress(ProbeRefused):
                    if self._grow_and_hit(size):
                        return True
        return any(self._grow_and_hit(0) for _ in _TWICE)

    def find_block(self) -> Measured:
        """Find the block size, which is the largest number that divides every hit."""
        prober = self.prober
        for step in _SMALL_STEPS:
            self._grow_and_hit(prober.size(self.conversation) + step)
        tested = 0
        while (divisor := self._common_divisor()) >= _LARGE_BLOCK and divisor != tested:
            tested = divisor
            # A prompt that ends three quarters into a block of that size shows any smaller one.
            padding = (divisor * 3 // 4 - self.least_hit) % divisor
            self.conversation = prober.opening(self.least_hit + padding)
            prober.send(self.conversation)
            for _ in _TWICE:
                if self._grow_and_hit(0):
                    break
        self.block = self._common_divisor()
        return self.block, "divides every cached count"

    def find_rule(self) -> Measured:
        """Find the cache rule, from three prompts that diverge inside their last message.

        Under `block` the second prompt hits, under `unit` only the third, and under `breakpoint`
        neither.
        """
        self.rule = "breakpoint"
        for _ in _TWICE:
            system, user = self.prober.opening(self._safe_size)
            forks = (
                [system, text_message("user", f"{user.text}\n{self.prober.text(8)}")]
                for _ in range(3)
            )
            self.prober.send(next(forks))
            if self._is_hit(self.prober.follow(next(forks))):
                self.rule = "block"
                return self.rule, "a prefix hits wherever it ends"
            if self._is_hit(self.prober.follow(next(forks))):
                self.rule = "unit"
        if self.rule == "unit":
            return self.rule, "a common prefix hits only on its third use"
        return self.rule, "a prefix hits only where an earlier request ended"

    def find_minimum(self) -> Measured:
        """Find the fewest tokens that the endpoint will cache, by bisecting over blocks."""
        prober, block = self.prober, self.block
        # Only the block rule stores the tokens that open the reply.
        unstored = 0 if self.rule == "block" else prober.counter.priming
        reports_writes = any(call.answer.usage.cache_write_tokens for call in prober.results)
        too_short = [0]

        def hits(blocks: int) -> bool:
            messages = prober.opening(blocks * block + block // 2 + unstored)
            first = prober.send(messages)
            if self.rule == "breakpoint" and reports_writes:
                stored = first.cached + (first.answer.usage.cache_write_tokens or 0)
            else:
                stored = prober.follow(prober.grown(messages)).cached
            if stored > max(self._unavoidable_overlap, first.prompt / 2 - block):
                self.least_hit = min(self.least_hit, stored)
                return True
            too_short.append((first.prompt - unstored) // block * block)
            return False

        # A shorter hit could not be told from what any two prompts share.
        shortest = ceil((self._unavoidable_overlap + 16) / block)
        fewest_blocks = last_hit(hits, self.least_hit // block, shortest - 1, first=[shortest])
        if fewest_blocks <= shortest:
            return 0, f"a prefix of {self.least_hit:,} tokens hits"
        low = max(size for size in too_short if size < self.least_hit) + 1
        range_note = f"; any value from {low:,} on fits" if low < self.least_hit else ""
        minimum = roundest(low, self.least_hit, _ROUND_TOKENS)
        return minimum, f"the shortest prefix that hits has {self.least_hit:,} tokens{range_note}"

    def find_output(self) -> Measured:
        """Find whether the model's own reply is cached, by sending it back in the next prompt.

        The first prompt ends just before a block does, so that the reply crosses that boundary.
        """
        prober, block = self.prober, self.block
        lead = min(block // 2, 64)
        for _ in range(3):
            size = (self._safe_size // block + 1) * block - lead
            messages = prober.opening(size)
            first = prober.send(messages, output=2 * lead + OUTPUT)
            text = first.answer.reply.text if first.answer.reply else None
            if not text:
                continue
            second = prober.follow(
                [*messages, text_message("assistant", text), text_message("user", "Go on.")]
            )
            if second.cached > first.prompt + 1:
                return True, "the model's own reply is read from the cache"
            # A miss on the reply proves something only if the reply filled a block.
            reach = (first.prompt + prober.counter.text(text) - 4) // block * block
            if reach > first.prompt + 1 and self._is_hit(second):
                return False, "the model's own reply is not read from the cache"
        raise Undetermined("the model's replies were too short to show it")

    def find_last_prompt_only(self) -> Measured:
        """Find whether a call from another conversation empties the cache."""
        prober = self.prober
        messages = prober.opening(self._safe_size)
        prober.send(messages)
        for _ in range(3):
            prober.send(prober.opening(self._unavoidable_overlap + 50))
            messages = prober.grown(messages)
            if self._is_hit(prober.follow(messages)):
                return False, "a prefix outlives another conversation's call"
        return True, "another conversation's call empties the cache"

    def find_first(self) -> Measured:
        """Find whether the tools or the system prompt come first in the cached prefix.

        Whichever comes first still hits when only the other changes.
        """
        prober = self.prober
        if not prober.sends_tools:
            raise Undetermined("the endpoint does not take tools")
        needs_markers = self.rule == "breakpoint"

        def same_system(text: str) -> tuple[Message, Tools]:
            system = text_message("system", text)
            return with_marker(system) if needs_markers else system, tool_list(1, prober.salt())

        def same_tools(text: str) -> tuple[Message, Tools]:
            marker = {"cache_control": {"type": "ephemeral"}} if needs_markers else {}
            return prober.system(), Tools.of([tool_list(1, text).body[0] | marker])

        for name, variant in (("tools", same_tools), ("system", same_system)) * 2:
            if self._variants_hit(variant):
                return name, f"a change elsewhere spares the {name}"
        raise Undetermined("neither the tools nor the system prompt hit without the other")

    def find_lookback(self) -> Measured:
        """Find over how many new messages a breakpoint looks back for an earlier entry."""
        prober = self.prober
        messages = prober.opening(self._safe_size)
        prober.send(messages)

        def hits(added: int) -> bool:
            size = prober.size(messages)
            messages.extend([REPLY, *[text_message("user", "Next.")] * (added - 1)])
            return self._is_hit(prober.follow(messages), size)

        lookback = last_hit(hits, good=2, bad=_LONGEST_LOOKBACK, first=_LIKELY_LOOKBACKS) + 1
        more = " or more" if lookback == _LONGEST_LOOKBACK else ""
        return lookback, f"an entry is found across {lookback - 1}{more} new messages"

    def find_lifetime(self, longest: float) -> Measured:
        """Find how many seconds an unused entry lasts, trying pauses of up to `longest`."""
        prober = self.prober
        step = longest / _PAUSE_STEPS
        messages = prober.opening(self._safe_size)
        prober.send(messages)

        def hits(steps: int) -> bool:
            prober.clock.sleep(steps * step)
            messages[:] = prober.grown(messages)
            return self._is_hit(prober.send(messages))

        steps = last_hit(hits, good=0, bad=_PAUSE_STEPS + 1, first=[_PAUSE_STEPS])
        if steps == _PAUSE_STEPS:
            raise Undetermined(f"an entry outlived {longest:g} s. Try a longer --lifetime")
        if steps == 0:
            raise Undetermined(f"no entry outlived {step:g} s. Try a shorter --lifetime")
        low, high = steps * step, (steps + 1) * step
        ttl = round(roundest(low, high, _ROUND_SECONDS), 3)
        return ttl, f"an entry outlives {low:g} s, but not {high:g} s"

    @property
    def _unavoidable_overlap(self) -> int:
        """The tokens that any two prompts may share: the template's opening and a few digits."""
        model = self.prober.counter.model
        return round(model.per_request + model.per_message + 3 * model.scale)

    @property
    def _safe_size(self) -> int:
        """The tokens of a small prompt that is safely long enough to hit."""
        least = max(self.least_hit, self._unavoidable_overlap + 150)
        whole_blocks = ceil(least / self.block) * self.block
        # The margin allows for error in our count of the tokens.
        return round(whole_blocks * 1.02) + 12

    def _is_hit(self, call: ProbeResult, size: int | None = None) -> bool:
        """Whether the call hit most of a prefix of this size."""
        cacheable = (size or self._safe_size) // self.block * self.block
        return call.cached > (self._unavoidable_overlap + cacheable) / 2

    def _grow_and_hit(self, size: int) -> bool:
        """Grow the conversation to `size`, or by one exchange, and say whether it then hit."""
        grown = self.prober.grown(self.conversation, size)
        call = self.prober.follow(grown)
        self.conversation = grown
        hit = call.cached > self._unavoidable_overlap + 100
        if hit:
            self.least_hit = min(self.least_hit or call.cached, call.cached)
        return hit

    def _common_divisor(self) -> int:
        return gcd(*(call.cached for call in self.prober.results))

    def _variants_hit(self, variant: Callable[[str], tuple[Message, Tools]]) -> bool:
        """Whether requests that share only what `variant` makes of one text come to hit."""
        prober = self.prober
        text = prober.text(self._safe_size)
        for _ in range(3 if self.rule == "unit" else 2):
            system, tools = variant(text)
            prober.clock.sleep(prober.clock.settle)
            call = prober.send([system, text_message("user", "Go on.")], tools, may_fail=True)
        return self._is_hit(call)
