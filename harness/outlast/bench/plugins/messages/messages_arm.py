"""Runs `def arm(messages)`, code that knows nothing of Outlast, as an arm."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import Verbatim
from outlast.bench.plugins.awaiting import resolved
from outlast.bench.plugins.isolation.model_guard import LLM_CLIENT
from outlast.bench.plugins.messages.llm import LLM, ArmCalls
from outlast.bench.plugins.messages.message_view import MessageView, copies, interned
from outlast.bench.plugins.messages.recompaction import WARNING_STREAK, RecompactionDetector
from outlast.io.read.fields import at
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.validity import marker_holders
from outlast.llm.providers.profile import HOUR

P = ParamSpec("P")
R = TypeVar("R")

_UNUSED_REPLIES = (
    "keeps paying for model calls that change nothing. A simulated reply is filler: if the arm "
    "needs one in a format of its own, such as JSON, run it live."
)


class DecoratedFunction(Generic[P, R]):
    """A function that `messages_arm` has marked. It can still be called as before."""

    def __init__(self, function: Callable[P, R], carry: bool) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.carry = function, carry

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(
        self, instance: object, owner: type | None = None
    ) -> "Self | DecoratedFunction[..., R]":
        if instance is None:
            return self
        return DecoratedFunction(self.function.__get__(instance), self.carry)


@overload
def messages_arm(
    function: Callable[P, R], /, *, carry: bool = False
) -> DecoratedFunction[P, R]: ...
@overload
def messages_arm(*, carry: bool = False) -> Callable[[Callable[P, R]], DecoratedFunction[P, R]]: ...
def messages_arm(function: Any = None, /, *, carry: bool = False) -> Any:
    """Mark a function from OpenAI messages to OpenAI messages as an arm.

    With `carry`, it is given its own last output with the new messages appended, as in an agent
    that keeps state. Without, it is given the whole history each time.
    """
    if function is None:
        return partial(messages_arm, carry=carry)
    if inspect.isclass(function):
        raise TypeError("messages_arm takes a function. Put it on the class's __call__.")
    if not callable(function):
        raise TypeError("messages_arm takes a function. Write @messages_arm(carry=True).")
    return DecoratedFunction(function, carry)


class MessagesArm(ABC):
    """An arm of one conversation that works on messages, not on items."""

    carries = False
    """Whether the messages that the arm sends are also its history at the next call."""
    advice: str | None = None
    """A warning for the arm's author, worded to follow the arm's name."""
    trials_model = LLM_CLIENT
    """How the arm's code reaches the trial's model, for the message that refuses any other."""
    how_to_set_carry = "add @outlast.messages_arm(carry=True); if not, carry=False"
    """The end of the warning for an arm that seems to need `carry`."""

    def __init__(self) -> None:
        self.account = ArmCalls()
        self.llm = LLM(self.account)
        self.last_usage: tuple[int, int] | None = None
        """The prompt and output tokens of the last call, which frameworks go by."""
        self._sent: Context | None = None
        self._wasted_calls = 0
        self._recompaction: RecompactionDetector | None = None
        self._scripted_system = self._carried_system = ""

    def __call__(self, context: Context, env: Env) -> tuple[Context, Context]:
        """Run the arm, and return the context to carry forward and the one to send."""
        view = MessageView(self._with_system_edits(context), env)
        calls_before = self.account.calls
        with self.account.opened(env):
            kept, sent = self.rewrite(view, env)
        self._look_for_waste(view, sent, called_model=self.account.calls > calls_before)

        self._sent = view.rewritten(sent, self._sent)
        if kept is None:
            return context, self._sent
        self.last_usage = env.tokens(self._sent), env.reply_tokens
        carried = _with_system_extracted(self._sent if kept is sent else view.rewritten(kept))
        self._carried_system = carried.system
        return carried, self._sent

    @abstractmethod
    def rewrite(
        self, view: MessageView, env: Env
    ) -> tuple[Sequence[Message] | None, Sequence[Message]]:
        """Return the messages to carry forward (None keeps the history) and those to send."""

    def set_carry(self, carry: bool | None) -> None:
        """Take the author's `carry`. If that is None, watch for signs that it should be true."""
        self.carries = bool(carry)
        self._recompaction = RecompactionDetector() if carry is None else None

    def _look_for_waste(
        self, view: MessageView, sent: Sequence[Message], *, called_model: bool
    ) -> None:
        """Set `advice` if the arm keeps compacting, or keeps calling the model in vain."""
        if self._recompaction and self._recompaction.observe(view.messages, sent, called_model):
            self._recompaction = None
            self.advice = (
                "compacts the whole history again at every call, since what it returns is not "
                f"kept. If your agent keeps it, {self.how_to_set_carry}."
            )
        wasted_call = called_model and [*sent] == view.messages
        self._wasted_calls = self._wasted_calls + 1 if wasted_call else 0
        if self._wasted_calls >= WARNING_STREAK:
            self.advice = _UNUSED_REPLIES

    def _with_system_edits(self, context: Context) -> Context:
        """When the script renews its system prompt, what the arm had added to the old one stays."""
        old, edited = self._scripted_system, self._carried_system
        if context.system == edited:
            return context
        self._scripted_system = context.system
        if old and old != edited and old in edited:
            return context.with_system(edited.replace(old, context.system, 1))
        return context


def _with_system_extracted(context: Context) -> Context:
    """Move a leading system message out of the items, where a scripted compaction would lose it."""
    first = context.items[0] if context.items and not context.sections else None
    if isinstance(first, Verbatim) and first.message.role == "system":
        return context.with_items(context.items[1:]).with_system(first.text)
    return context


def with_marked_lifetime(context: Context, request: Request) -> Context:
    """Return the context with a one-hour cache, if a marker in the request asks for one."""
    marked = tuple(message for message in request.messages if message.has_marker)
    holders = (request.params, *marker_holders(Request(marked, request.tools)))
    if any(at(holder, "cache_control.ttl") == "1h" for holder in holders):
        return context.with_cache(lifetime=HOUR)
    return context


class FunctionArm(MessagesArm):
    """Runs a user's function from messages to messages as the arm of one conversation."""

    def __init__(self, function: Callable[..., Any], carry: bool | None, takes_llm: bool) -> None:
        """`carry` is None if the function's author has not said."""
        super().__init__()
        self._function = partial(function, llm=self.llm) if takes_llm else function
        self.set_carry(carry)

    def rewrite(self, view: MessageView, env: Env) -> tuple[list[Message] | None, list[Message]]:
        sent = interned(resolved(self._function(copies(view.messages))))
        view.context = with_marked_lifetime(view.context, Request(tuple(sent)))
        return sent if self.carries else None, sent


class AdaptedArm:
    """A framework's object, as an arm. `start` makes the arm of one conversation."""

    def __init__(self, name: str, start: Callable[[], MessagesArm]) -> None:
        self.__name__, self.start = name, start
