"""Sends probe calls with fresh text, within the budget, and keeps what comes back."""

import itertools
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from outlast.bench.context.context import Context
from outlast.bench.context.render import Renderer
from outlast.bench.scenario.tools import BUILT_IN_TOOLS
from outlast.errors import CutShort
from outlast.llm.endpoints.base import Answer, Call, Endpoint
from outlast.llm.endpoints.budget import Budget
from outlast.llm.endpoints.metered import MeteredEndpoint
from outlast.llm.endpoints.trial_budget import TrialBudget
from outlast.llm.prompt.counting import TokenCounter, counter_for
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, Request, Tools, compact_json
from outlast.llm.prompt.salt import new_salt
from outlast.llm.protocols.overflow import named_limit
from outlast.llm.providers.call_prices import Billing
from outlast.llm.providers.dialect import Dialect
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator

OUTPUT = 16
"""The output tokens that a probe asks for. Some endpoints refuse to write fewer."""
REPLY = Message.of({"role": "assistant", "content": "Noted."})
# Until its counts have been fitted, an endpoint is assumed to count at worst this many times our
# tokens, plus a preamble.
_WORST_SCALE, _WORST_PREAMBLE = 3, 1_000
# A prompt was truncated if its count is below this share of ours, by more than these tokens.
_TRUNCATED_SHARE, _TRUNCATED_SLACK = 0.8, 32


class Undetermined(Exception):
    """A probe ended without an answer. The message says why."""


class ProbeRefused(Undetermined):
    """The endpoint did not take a call, or not the whole of it."""


@dataclass(frozen=True)
class ProbeResult:
    """A probe call that succeeded."""

    request: Request
    answer: Answer
    prompt: int
    """The prompt tokens that the endpoint reported."""
    sent: float
    ended: float

    @property
    def cached(self) -> int:
        """The cached tokens that the endpoint reported. Silence on a miss counts as 0."""
        return self.answer.usage.cached_tokens or 0


@dataclass(frozen=True)
class Clock:
    """The prober's source of time, which tests replace."""

    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    settle: float = 0
    """The pause before a call that is meant to hit, for caches that are built after the reply."""


class Prober:
    """Builds prompts of a chosen size, sends them, and keeps each result in `results`."""

    def __init__(
        self, provider: Provider, endpoint: Endpoint, salt: str, budget: Budget, clock: Clock
    ) -> None:
        self.budget, self.clock = budget, clock
        self.counter: TokenCounter = counter_for(provider.tokens)
        self.fitted = False
        self.window: int | None = None
        self.sends_tools = True
        self.results: list[ProbeResult] = []
        self.calls = 0
        self._endpoint = MeteredEndpoint(
            endpoint, TrialBudget(budget), Billing(provider), self._prompt_bound, exact=False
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
        """Send one call and return its result.

        Raises ProbeRefused if the prompt is too long, or on any failure of a call that `may_fail`.
        Other failures raise CutShort, which ends the calibration.
        """
        request = self._dialect.request(tuple(messages), tools, output)
        sent = self.clock.now()
        forecast = self._simulator.read(request, sent)
        answer = self._endpoint.send(Call(request, REPLY, forecast, time=time.time()))
        self.calls += 1
        if answer.status == "error" and not may_fail:
            raise CutShort(str(answer.error))
        if answer.status == "exhausted":
            self.window = named_limit(answer.error or "") or self.window
        if answer.status != "ok":
            raise ProbeRefused(f"the endpoint refused a probe: {answer.error}")
        if (prompt := answer.usage.prompt_tokens) is None:
            raise CutShort("the endpoint's replies hold no token counts. Try --no-stream.")
        expected = self.counter.size(request)
        is_too_short = prompt < _TRUNCATED_SHARE * expected - _TRUNCATED_SLACK
        if self.fitted and tools is None and is_too_short:
            raise ProbeRefused(
                f"the endpoint cut a probe of about {expected:,} tokens to {prompt:,}"
            )
        self.results.append(ProbeResult(request, answer, prompt, sent, self.clock.now()))
        return self.results[-1]

    def follow(self, messages: Sequence[Message], tools: Tools | None = None) -> ProbeResult:
        """Send a call that is meant to read what the last one stored."""
        self.clock.sleep(self.clock.settle)
        return self.send(messages, tools)

    def affords(self, prompt: int, output: int) -> bool:
        """Whether the budget allows a call with this many prompt and output tokens."""
        return self._endpoint.affords(prompt, output)

    def text(self, tokens: int) -> str:
        """New text, which the endpoint should count as `tokens`."""
        seed = next(self._seeds)
        length = max(1, round(tokens / self.counter.model.scale))
        # The generator measures in cl100k_base, so a second pass corrects for another tokenizer.
        for _ in range(2):
            text = generate(seed, length)
            counted = self.counter.text(text)
            length = max(1, round(length * tokens / max(1, counted)))
        return text

    def salt(self) -> str:
        """A new salt of a trial's form, so that the fitted overheads include its digits."""
        return new_salt(random.Random(ascii(next(self._seeds))))

    def system(self, tokens: int = 4) -> Message:
        """A system prompt that no other conversation has."""
        return text_message("system", f"{self.salt()}\n{self.text(tokens)}")

    def opening(self, size: int) -> list[Message]:
        """A new conversation whose prompt has about `size` tokens."""
        system = self.system()
        rest = size - self.size([system, text_message("user", "")])
        return [system, text_message("user", self.text(rest))]

    def grown(self, messages: Sequence[Message], size: int = 0) -> list[Message]:
        """The conversation with one more exchange, which brings it to about `size` tokens."""
        rest = size - self.size([*messages, REPLY, text_message("user", "")])
        return [*messages, REPLY, text_message("user", self.text(rest))]

    def size(self, messages: Sequence[Message]) -> int:
        """The prompt tokens that the endpoint is expected to count for these messages."""
        return self.counter.size(Request(tuple(messages)))

    def _prompt_bound(self, call: Call) -> int:
        """The most prompt tokens that the call could be charged for."""
        size = self.counter.size(call.request)
        preamble = self.results[0].prompt if self.results else _WORST_PREAMBLE
        return size if self.fitted else _WORST_SCALE * size + preamble


def tool_list(count: int, preface: str) -> Tools:
    """The tools that scenarios use, opened by `preface` as a trial's are by its salt."""
    rendered = Renderer(preface).tools(Context(tools=tuple(BUILT_IN_TOOLS.values())[:count]))
    assert rendered is not None
    return rendered


def text_message(role: str, text: str) -> Message:
    return Message.of({"role": role, "content": text})


def tool_round(number: int, calls: Sequence[tuple[str, dict[str, str], str]]) -> list[Message]:
    """An assistant message that makes these tool calls, then a message with each result.

    Each call is a tool's name, its arguments and its result.
    """
    tool_calls, results = [], []
    for index, (name, arguments, result) in enumerate(calls):
        function = {"name": name, "arguments": compact_json(arguments)}
        tool_calls.append(
            {"id": f"call_{number}_{index}", "type": "function", "function": function}
        )
        results.append({"role": "tool", "tool_call_id": tool_calls[-1]["id"], "content": result})
    assistant = {"role": "assistant", "content": None, "tool_calls": tool_calls}
    return [Message.of(body) for body in (assistant, *results)]
