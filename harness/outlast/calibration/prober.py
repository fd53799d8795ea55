"""Making probe calls: fresh text, within the budget, with everything that came back kept."""

import itertools
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from outlast.bench.context.context import Context
from outlast.bench.context.render import Renderer
from outlast.bench.scenario.workspace import BUILT_IN_TOOLS
from outlast.calibration.window import stated_window
from outlast.errors import CutShort
from outlast.llm.endpoints.base import Answer, Call, Endpoint
from outlast.llm.endpoints.budget import Budget
from outlast.llm.endpoints.metered import MeteredEndpoint
from outlast.llm.endpoints.trial_budget import TrialBudget
from outlast.llm.prompt.counting import TokenCounter, counter_for
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, Request, Tools, compact_json
from outlast.llm.prompt.salt import new_salt
from outlast.llm.providers.call_prices import Billing
from outlast.llm.providers.dialect import Dialect
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator


class Undetermined(Exception):
    """A probe ended without an answer. The message says why."""


@dataclass
class CalibrationFindings:
    """Keys are those of a profile, such as `cache.block`."""

    values: dict[str, Any] = field(default_factory=dict)
    evidence: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of these keys has no value."""

    def add(self, key: str, value: Any, evidence: str = "") -> None:
        self.values[key] = value
        self.evidence[key] = evidence


OUTPUT = 16  # some endpoints refuse to write less
# What an endpoint is taken to count, at worst, until its counts have been fitted.
_WORST_SCALE, _WORST_PREAMBLE = 3, 1_000


class ProbeRefused(Undetermined):
    """The endpoint did not take a call, or not the whole of it."""


@dataclass(frozen=True)
class ProbeResult:
    request: Request
    answer: Answer
    prompt: int
    sent: float
    ended: float

    @property
    def cached(self) -> int:
        """A server that is silent on a miss is as good as one that says 0."""
        return self.answer.usage.cached_tokens or 0


@dataclass(frozen=True)
class Clock:
    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    settle: float = 0
    """The pause before a call that is meant to hit, for caches that are built after the reply."""


class Prober:
    def __init__(
        self, provider: Provider, endpoint: Endpoint, salt: str, budget: Budget, clock: Clock
    ) -> None:
        self.budget, self.clock = budget, clock
        self.counter: TokenCounter = counter_for(provider.tokens)
        self.fitted = False
        self.window: int | None = None
        self.sends_tools = True
        self.seen: list[ProbeResult] = []
        self.calls = 0
        account, billing = TrialBudget(budget), Billing(provider)
        self._endpoint = MeteredEndpoint(
            endpoint, account, billing, self._prompt_bound, exact=False
        )
        self._dialect = Dialect(provider, salt)
        self._simulator = Simulator(provider)
        self._seeds = ((salt, number) for number in itertools.count())

    def send(
        self,
        messages: Sequence[Message],
        tools: Tools | None = None,
        output: int = OUTPUT,
        *,
        may_fail: bool = False,
    ) -> ProbeResult:
        """Too long a call raises Refused. So does any failure of a call that `may_fail`."""
        request = self._dialect.request(tuple(messages), tools, output)
        sent = self.clock.now()
        forecast = self._simulator.read(request, sent)
        answer = self._endpoint.send(Call(request, REPLY, forecast, time=time.time()))
        self.calls += 1
        if answer.status == "error" and not may_fail:
            raise CutShort(str(answer.error))
        if answer.status == "exhausted":
            self.window = stated_window(answer.error or "") or self.window
        if answer.status != "ok":
            raise ProbeRefused(f"the endpoint refused a probe: {answer.error}")
        if (prompt := answer.usage.prompt_tokens) is None:
            raise CutShort("the endpoint's replies hold no token counts. Try --no-stream.")
        expected = self.counter.size(request)
        if self.fitted and tools is None and prompt < 0.8 * expected - 32:
            raise ProbeRefused(
                f"the endpoint cut a probe of about {expected:,} tokens to {prompt:,}"
            )
        self.seen.append(ProbeResult(request, answer, prompt, sent, self.clock.now()))
        return self.seen[-1]

    def follow(self, messages: Sequence[Message], tools: Tools | None = None) -> ProbeResult:
        """Send a call that is meant to read what the last one stored."""
        self.clock.sleep(self.clock.settle)
        return self.send(messages, tools)

    def affords(self, prompt: int, output: int) -> bool:
        return self._endpoint.affords(prompt, output)

    def text(self, tokens: int) -> str:
        """New text, which the endpoint should count as `tokens`."""
        seed, length = next(self._seeds), max(1, round(tokens / self.counter.model.scale))
        for _ in range(2):  # generated text is measured in cl100k_base, which this may not be
            counted = self.counter.text(text := generate(seed, length))
            length = max(1, round(length * tokens / max(1, counted)))
        return text

    def salt(self) -> str:
        """New, and like a trial's, so that what its digits cost is in the fitted overheads."""
        return new_salt(random.Random(ascii(next(self._seeds))))

    def system(self, tokens: int = 4) -> Message:
        """A system prompt that no other conversation has."""
        return say("system", f"{self.salt()}\n{self.text(tokens)}")

    def opening(self, size: int) -> list[Message]:
        """A new conversation whose prompt has about `size` tokens."""
        system = self.system()
        return [system, say("user", self.text(size - self.size([system, say("user", "")])))]

    def grown(self, messages: Sequence[Message], size: int = 0) -> list[Message]:
        """The conversation with one more exchange, which brings it to about `size` tokens."""
        rest = size - self.size([*messages, REPLY, say("user", "")])
        return [*messages, REPLY, say("user", self.text(rest))]

    def size(self, messages: Sequence[Message]) -> int:
        return self.counter.size(Request(tuple(messages)))

    def _prompt_bound(self, call: Call) -> int:
        size = self.counter.size(call.request)
        preamble = self.seen[0].prompt if self.seen else _WORST_PREAMBLE
        return size if self.fitted else _WORST_SCALE * size + preamble


def tool_list(count: int, preface: str) -> Tools:
    """The tools that scenarios use, opened by `preface` as a trial's are by its salt."""
    rendered = Renderer(preface).tools(Context(tools=tuple(BUILT_IN_TOOLS.values())[:count]))
    assert rendered is not None
    return rendered


def say(role: str, text: str) -> Message:
    return Message.of({"role": role, "content": text})


def tool_round(number: int, calls: Sequence[tuple[str, dict[str, str], str]]) -> list[Message]:
    """An assistant message with these calls, each a name, arguments and result; and the results."""
    made, results = [], []
    for index, (name, arguments, result) in enumerate(calls):
        function = {"name": name, "arguments": compact_json(arguments)}
        made.append({"id": f"call_{number}_{index}", "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": made[-1]["id"], "content": result})
    asking = {"role": "assistant", "content": None, "tool_calls": made}
    return [Message.of(body) for body in (asking, *results)]


REPLY = say("assistant", "Noted.")


def edge(hits: Callable[[int], bool], good: int, bad: int, first: Iterable[int] = ()) -> int:
    """The point nearest to `bad` that hits, by bisection. The points in `first` are tried first.

    A hit proves itself. The miss that decides the answer has to happen twice.
    """
    misses, hints = [bad], list(first)
    while True:
        while abs(misses[-1] - good) > 1:
            low, high = sorted((good, misses[-1]))
            point = next((hint for hint in hints if low < hint < high), (low + high) // 2)
            if hits(point):
                good = point
            else:
                misses.append(point)
        if len(misses) == 1 or not hits(misses[-1]):
            return good
        good = misses.pop()


def roundest(low: float, high: float, units: Iterable[float]) -> float:
    """A multiple of the first of `units` that has one from `low` to `high`. People set these."""
    multiples = (ceil(low / unit) * unit for unit in units)
    return next((multiple for multiple in multiples if multiple <= high), high)
