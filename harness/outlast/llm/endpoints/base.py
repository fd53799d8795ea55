"""Defines a call, its answer and the `Endpoint` interface, with the two simplest endpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from outlast.io.read.fields import Record
from outlast.llm.prompt.compaction import SummaryPass
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Forecast
from outlast.llm.simulator.edits.editor import EditedRequest

Status = Literal["ok", "exhausted", "error"]


@dataclass(frozen=True)
class Spend:
    """An amount that counts against a budget, in dollars and in tokens."""

    cost: float = 0
    tokens: int = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.cost + other.cost, self.tokens + other.tokens)

    def __neg__(self) -> "Spend":
        return Spend(-self.cost, -self.tokens)


class Call(NamedTuple):
    """A request on its way to an endpoint, with what the endpoints need to know about it."""

    request: Request
    scripted: Message
    """The reply that the script has for this call."""
    forecast: Forecast
    """The simulator's count of the prompt that the model answers, and of how much is cached."""
    conversation: str = ""
    recorded: "Answer | None" = None
    """The answer that an earlier run got. A call that has one is not sent again."""
    room: int = 0
    """Output tokens allowed beyond the request's limit, for thinking or for the API's minimum."""
    stopping: Callable[[], bool] = lambda: False
    """Returns whether the run has been told to stop, in which case no attempt is begun."""
    afford_again: Callable[[], bool] = lambda: True
    """Counts a failed attempt against the budget, and returns whether another attempt fits.

    Call it after a failure that may be billed, such as a cut stream or a timeout.
    """
    time: float = 0
    """When a live call is made, in seconds since 1970. Prices may depend on it."""
    priced: Provider | None = None
    """For a recorded call: the provider with the prices that it had then."""
    caller: str = ""
    """The conversation that makes the call, even if it is a side call with a name of its own."""
    edited: EditedRequest | None = None
    """What the server is predicted to make of the request, if it is asked to edit it."""
    summary: SummaryPass | None = None
    """The forecast for a compaction that the server is predicted to make before it answers."""

    @property
    def predicted_prompt(self) -> int:
        """The prompt tokens that the call should be billed for, in all of its passes."""
        summarised = self.summary.usage.prompt_tokens if self.summary else 0
        return self.forecast.prompt_tokens + (summarised or 0)

    @property
    def predicted_cached(self) -> int:
        """How many of those should be read from the cache."""
        summarised = self.summary.usage.cached_tokens if self.summary else 0
        return self.forecast.cached_tokens + (summarised or 0)


class Answer(NamedTuple):
    """The result of a call. The status `exhausted` means that it did not fit the window."""

    status: Status = "ok"
    usage: Usage = Usage()
    reply: Message | None = None
    """What the model really wrote."""
    cut: bool = False
    """Whether the reply ended at the output limit."""
    room: int = 0
    """The `Call.room` with which the call was sent. In a replay it comes from the recording."""
    error: str | None = None
    """Why the status is not ok, in the provider's words. An error also says what to do next."""
    latency_ms: float | None = None
    """How long the last attempt took."""
    ttft_ms: float | None = None
    attempts: int = 1
    exchange: dict[str, Any] | None = None
    """A live reply as JSON, free of keys: all that is needed to give this answer again."""
    counted: Spend = Spend()
    """What counts against the budget: the most that the call and its failed attempts could cost."""
    priced: Provider | None = None
    """The provider with the prices of this call's own time and tier."""
    compaction: Record | None = None
    """The block in which the server summarised the history, which later calls must send back."""
    paused: bool = False
    """Whether the server stopped after that block, so that the reply takes another call."""
    cleared_tool_uses: int = 0
    """How many tool uses a live server says that it cleared."""

    @property
    def sent(self) -> bool:
        """False if the call was held back or refused, and so costs nothing."""
        return self.status == "ok" or bool(self.usage.prompt_tokens or self.usage.billed_cost)


class Endpoint(Protocol):
    def send(self, call: Call) -> Answer:
        """Make the call. A failure of the endpoint is an answer, not an exception."""


class SimulatedEndpoint:
    """Answers with the scripted reply, and reports the forecast as its usage."""

    def send(self, call: Call) -> Answer:
        usage = call.forecast.usage(call.request.output_limit)
        if (summary := call.summary) is None:
            return Answer(usage=usage, reply=call.scripted)
        if not usage.prompt_tokens:
            return Answer(usage=summary.usage, compaction=summary.block, paused=True)
        return Answer(usage=summary.added_to(usage), reply=call.scripted, compaction=summary.block)


@dataclass(frozen=True)
class WindowedEndpoint:
    """Holds back a call that is not expected to fit, and marks one that turns out not to."""

    inner: Endpoint
    limit: int
    """The context window, in tokens."""
    expected_prompt: Callable[[int], int]
    """Converts our count of a prompt's tokens into the count that the endpoint should report."""

    def send(self, call: Call) -> Answer:
        if error := self._overflow(call, self.expected_prompt(call.forecast.prompt_tokens)):
            return Answer("exhausted", error=error)
        if call.summary:
            size = self.expected_prompt(call.summary.usage.prompt_tokens or 0)
            if size > self.limit:
                error = f"the {size:,} tokens that the server would compact exceed {self.limit:,}"
                return Answer("exhausted", error=error)
        answer = self.inner.send(call)
        error = self._overflow(call, answer.usage.context_tokens or 0)
        # The count of a call that compacted may be the sum of two prompts.
        if error and answer.status == "ok" and not answer.compaction:
            return answer._replace(status="exhausted", error=error)
        return answer

    def _overflow(self, call: Call, prompt: int) -> str | None:
        """Return an error if a prompt of this many tokens leaves no room for the call's reply."""
        reply = call.request.output_limit or 0
        if prompt + reply <= self.limit:
            return None
        return f"a prompt of {prompt:,} tokens and a reply of {reply:,} exceed {self.limit:,}"
