"""The one interface that the runner calls, and the simulator behind it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Forecast

Status = Literal["ok", "exhausted", "error"]


@dataclass(frozen=True)
class Spend:
    cost: float = 0
    tokens: int = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.cost + other.cost, self.tokens + other.tokens)

    def __neg__(self) -> "Spend":
        return Spend(-self.cost, -self.tokens)


@dataclass(frozen=True)
class Call:
    request: Request
    scripted: Message
    """The reply that the script has for this call."""
    forecast: Forecast
    conversation: str = ""
    recorded: "Answer | None" = None
    """What an earlier run got for it. Then it is not sent again."""
    room: int = 0
    """Output that it may write beyond the request's limit: to think, or as the API's minimum."""
    stopping: Callable[[], bool] = lambda: False
    """Whether the run has been told to stop. Then no attempt is begun."""
    afford_again: Callable[[], bool] = lambda: True
    """Ask this after an attempt that failed but may be billed, such as a cut stream or a timeout.

    It counts that attempt against the budget, and says whether another one fits.
    """
    time: float = 0
    """When a live call is made, in seconds since 1970. It is priced by this."""
    priced: Provider | None = None
    """For a recorded call: the provider with the prices that it had then."""
    caller: str = ""
    """The conversation that makes it, even if the call is an aside with a name of its own."""


@dataclass(frozen=True)
class Answer:
    status: Status = "ok"
    usage: Usage = field(default_factory=Usage)
    reply: Message | None = None
    """What the model really wrote."""
    cut: bool = False
    """Whether the reply ended at the output limit."""
    room: int = 0
    """That of the call as it was sent, which a recording knows."""
    error: str | None = None
    """Unless ok: the provider's words, and for an error the next step."""
    latency_ms: float | None = None
    """Of the last attempt alone."""
    ttft_ms: float | None = None
    attempts: int = 1
    exchange: dict[str, Any] | None = None
    """A live reply as JSON, free of keys: all that is needed to give this answer again."""
    counted: Spend = field(default_factory=Spend)
    """Against the budget: the most that it and its failed attempts could cost."""
    priced: Provider | None = None
    """The provider with the prices of this call's own time and tier."""

    @property
    def sent(self) -> bool:
        """False if it was held back or refused, and so costs nothing."""
        return self.status == "ok" or bool(self.usage.prompt_tokens or self.usage.billed_cost)


class Endpoint(Protocol):
    def send(self, call: Call) -> Answer:
        """Make the call. A failure of the endpoint is an answer, not an exception."""


class SimulatedEndpoint:
    """It costs nothing, and reports the forecast."""

    def send(self, call: Call) -> Answer:
        return Answer(usage=call.forecast.usage(call.request.output_limit), reply=call.scripted)


_SO_FAR = Answer()


@dataclass(frozen=True)
class WindowedEndpoint:
    """Holds back a call that is not expected to fit, and marks one that turns out not to."""

    inner: Endpoint
    limit: int
    expected: Callable[[int], int]
    """From our count of a prompt to the endpoint's."""

    def send(self, call: Call) -> Answer:
        answer = self._checked(_SO_FAR, self.expected(call.forecast.prompt_tokens), call)
        if answer.status == "ok":
            answer = self.inner.send(call)
        return self._checked(answer, answer.usage.context_tokens or 0, call)

    def _checked(self, answer: Answer, prompt: int, call: Call) -> Answer:
        allowance = call.request.output_limit or 0
        if answer.status != "ok" or prompt + allowance <= self.limit:
            return answer
        error = f"a prompt of {prompt:,} tokens and a reply of {allowance:,} exceed {self.limit:,}"
        return replace(answer, status="exhausted", error=error)
