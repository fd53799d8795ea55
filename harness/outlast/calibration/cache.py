"""Experiments on the endpoint's cache. Each builds on what the ones before it found.

Any call may miss by chance, so a conclusion that rests on a miss is tried twice.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import gcd
from typing import Any

from outlast.calibration.prober import (
    OUTPUT,
    REPLY,
    Prober,
    ProbeRefused,
    ProbeResult,
    Undetermined,
    edge,
    roundest,
    say,
    tool_list,
)
from outlast.llm.prompt.messages import Message, Tools
from outlast.llm.providers.dialect import with_marker

Measured = tuple[Any, str]
"""A value, and the evidence for it."""

_TWICE = range(2)
# Uneven, so that the hits share no divisor by design. The last passes any published minimum.
_RUNGS = (290, 610, 1_190, 2_330, 4_410, 8_630)
_SMALL_STEPS = (23, 29, 37, 44)
_ROOM = 320  # of the window, for what is appended to the largest probe
_LONGEST_LOOKBACK = 100
_PAUSES = 32
_ROUND_TOKENS = (1_024, 1_000, 256, 500, 128, 100, 64, 50, 10, 1)
_ROUND_SECONDS = (3_600, 300, 60, 30, 10, 5, 1, 0.1)


@dataclass
class CacheProbes:
    prober: Prober
    rule: str = "block"
    block: int = 1
    least_hit: int = 0
    """The shortest prefix that is known to hit."""
    ladder: list[Message] = field(default_factory=list)

    def caches(self) -> bool:
        """Grow one conversation until a call reads what the one before it sent."""
        prober = self.prober
        self.ladder = prober.opening(self._shared + _RUNGS[0])
        prober.send(self.ladder)
        # The last rung comes twice, as a refusal may be what tells the window.
        for rung in (*_RUNGS[1:], _RUNGS[-1]):
            size = min(self._shared + rung, (prober.window or 10**9) - _ROOM)
            with suppress(ProbeRefused):
                if size > 1.05 * prober.size(self.ladder) and self._climbs(size):
                    return True
        return any(self._climbs(0) for _ in _TWICE)

    def find_block(self) -> Measured:
        """The largest number that divides every hit."""
        prober, tried = self.prober, 0
        for step in _SMALL_STEPS:
            self._climbs(prober.size(self.ladder) + step)
        while (divisor := self._divisor()) >= 16 and divisor != tried:
            # A prompt that ends three quarters into a block of that size shows any smaller one.
            tried, least = divisor, self.least_hit
            self.ladder = prober.opening(least + (divisor * 3 // 4 - least) % divisor)
            prober.send(self.ladder)
            any(self._climbs(0) for _ in _TWICE)
        self.block = self._divisor()
        return self.block, "divides every cached count"

    def find_rule(self) -> Measured:
        """Prompts that part inside a message: which of them is the first to hit?"""
        self.rule = "breakpoint"
        for _ in _TWICE:
            system, user = self.prober.opening(self._size)
            forks = ([system, say("user", f"{user.text}\n{self.prober.text(8)}")] for _ in range(3))
            self.prober.send(next(forks))
            if self._reads(self.prober.follow(next(forks))):
                self.rule = "block"
                return self.rule, "a prefix hits wherever it ends"
            if self._reads(self.prober.follow(next(forks))):
                self.rule = "unit"
        if self.rule == "unit":
            return self.rule, "a common prefix hits only on its third use"
        return self.rule, "a prefix hits only where an earlier request ended"

    def find_minimum(self) -> Measured:
        prober, block = self.prober, self.block
        unstored = 0 if self.rule == "block" else prober.counter.priming
        tells_writes = any(call.answer.usage.cache_write_tokens for call in prober.seen)
        too_short = [0]

        def hits(blocks: int) -> bool:
            messages = prober.opening(blocks * block + block // 2 + unstored)
            first = prober.send(messages)
            if self.rule == "breakpoint" and tells_writes:
                held = first.cached + (first.answer.usage.cache_write_tokens or 0)
            else:
                held = prober.follow(prober.grown(messages)).cached
            if held > max(self._shared, first.prompt / 2 - block):
                self.least_hit = min(self.least_hit, held)
                return True
            too_short.append((first.prompt - unstored) // block * block)
            return False

        shortest = -(-(self._shared + 16) // block)
        if edge(hits, self.least_hit // block, shortest - 1, first=[shortest]) <= shortest:
            return 0, f"a prefix of {self.least_hit:,} tokens hits"
        low = max(size for size in too_short if size < self.least_hit) + 1
        alike = f"; any value from {low:,} on fits" if low < self.least_hit else ""
        minimum = roundest(low, self.least_hit, _ROUND_TOKENS)
        return minimum, f"the shortest prefix that hits has {self.least_hit:,} tokens{alike}"

    def find_output(self) -> Measured:
        """Hand the model's own reply back, across the end of a block."""
        prober, block = self.prober, self.block
        lead = min(block // 2, 64)
        for _ in range(3):
            size = (self._size // block + 1) * block - lead
            messages = prober.opening(size)
            first = prober.send(messages, output=2 * lead + OUTPUT)
            if first.answer.reply is None or not (text := first.answer.reply.text):
                continue
            second = prober.follow([*messages, say("assistant", text), say("user", "Go on.")])
            if second.cached > first.prompt + 1:
                return True, "the model's own reply is read from the cache"
            reach = (first.prompt + prober.counter.text(text) - 4) // block * block
            if reach > first.prompt + 1 and self._reads(second):
                return False, "the model's own reply is not read from the cache"
        raise Undetermined("the model's replies were too short to show it")

    def find_last_prompt_only(self) -> Measured:
        prober = self.prober
        messages = prober.opening(self._size)
        prober.send(messages)
        for _ in range(3):
            prober.send(prober.opening(self._shared + 50))
            if self._reads(prober.follow(messages := prober.grown(messages))):
                return False, "a prefix outlives another conversation's call"
        return True, "another conversation's call empties the cache"

    def find_first(self) -> Measured:
        """Keep the system prompt and change the tools, or the other way round."""
        prober = self.prober
        if not prober.sends_tools:
            raise Undetermined("the endpoint does not take tools")
        marked = self.rule == "breakpoint"

        def same_system(text: str) -> tuple[Message, Tools]:
            system = say("system", text)
            return with_marker(system) if marked else system, tool_list(1, prober.salt())

        def same_tools(text: str) -> tuple[Message, Tools]:
            marker = {"cache_control": {"type": "ephemeral"}} if marked else {}
            return prober.system(), Tools.of([tool_list(1, text).body[0] | marker])

        for name, variant in (("tools", same_tools), ("system", same_system)) * 2:
            if self._is_shared(variant):
                return name, f"a change elsewhere spares the {name}"
        raise Undetermined("neither the tools nor the system prompt hit without the other")

    def find_lookback(self) -> Measured:
        prober = self.prober
        messages = prober.opening(self._size)
        prober.send(messages)

        def hits(added: int) -> bool:
            size = prober.size(messages)
            messages.extend([REPLY, *[say("user", "Next.")] * (added - 1)])
            return self._reads(prober.follow(messages), size)

        lookback = edge(hits, 2, _LONGEST_LOOKBACK, first=[19, 20]) + 1
        more = " or more" if lookback == _LONGEST_LOOKBACK else ""
        return lookback, f"an entry is found across {lookback - 1}{more} new messages"

    def find_lifetime(self, longest: float) -> Measured:
        prober, step = self.prober, longest / _PAUSES
        messages = prober.opening(self._size)
        prober.send(messages)

        def hits(steps: int) -> bool:
            prober.clock.sleep(steps * step)
            messages[:] = prober.grown(messages)
            return self._reads(prober.send(messages))

        steps = edge(hits, 0, _PAUSES + 1, first=[_PAUSES])
        if steps == _PAUSES:
            raise Undetermined(f"an entry outlived {longest:g} s. Try a longer --lifetime")
        if steps == 0:
            raise Undetermined(f"no entry outlived {step:g} s. Try a shorter --lifetime")
        low, high = steps * step, (steps + 1) * step
        ttl = round(roundest(low, high, _ROUND_SECONDS), 3)
        return ttl, f"an entry outlives {low:g} s, but not {high:g} s"

    @property
    def _shared(self) -> int:
        """What any two prompts may have in common: the template's opening and a few digits."""
        model = self.prober.counter.model
        return round(model.per_request + model.per_message + 3 * model.scale)

    @property
    def _size(self) -> int:
        """A small prompt that is safely long enough to hit."""
        whole_blocks = -(-max(self.least_hit, self._shared + 150) // self.block) * self.block
        return round(whole_blocks * 1.02) + 12

    def _reads(self, call: ProbeResult, size: int | None = None) -> bool:
        """Whether the call hit most of a prefix of this size."""
        return call.cached > (self._shared + (size or self._size) // self.block * self.block) / 2

    def _climbs(self, size: int) -> bool:
        grown = self.prober.grown(self.ladder, size)
        call = self.prober.follow(grown)
        self.ladder = grown
        if hit := call.cached > self._shared + 100:
            self.least_hit = min(self.least_hit or call.cached, call.cached)
        return hit

    def _divisor(self) -> int:
        return gcd(*(call.cached for call in self.prober.seen))

    def _is_shared(self, variant: Callable[[str], tuple[Message, Tools]]) -> bool:
        prober, text = self.prober, self.prober.text(self._size)
        for _ in range(3 if self.rule == "unit" else 2):
            system, tools = variant(text)
            prober.clock.sleep(prober.clock.settle)
            call = prober.send([system, say("user", "Go on.")], tools, may_fail=True)
        return self._reads(call)
