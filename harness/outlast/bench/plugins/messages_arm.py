"""Runs `def arm(messages)`, code that knows nothing of Outlast, as an arm."""

import asyncio
import atexit
import inspect
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, update_wrapper
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import Verbatim
from outlast.bench.plugins.llm import LLM, ArmCalls
from outlast.bench.plugins.message_view import MessageView, copies, interned
from outlast.bench.plugins.model_guard import LLM_CLIENT
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message, shared_length

P = ParamSpec("P")
R = TypeVar("R")
_UNUSED_REPLIES = (
    "keeps paying for model calls that change nothing. A simulated reply is filler: if the arm "
    "needs one in a format of its own, such as JSON, run it live."
)


class DecoratedFunction(Generic[P, R]):
    """What `messages_arm` makes of a function. It can still be called as before."""

    def __init__(self, function: Callable[P, R], carry: bool) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.carry = function, carry

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(
        self, instance: object, owner: type | None = None
    ) -> "Self | DecoratedFunction[..., R]":
        return (
            self
            if instance is None
            else DecoratedFunction(self.function.__get__(instance), self.carry)
        )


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


def resolved(result: Any) -> Any:
    """What an arm returned, or if it is async, will return."""
    if not inspect.isawaitable(result):
        return result

    return wait_for(result)


class MessagesArm(ABC):
    """An arm of one conversation that works on messages, not on items."""

    carries = False
    """Whether what it sends is always what it carries forward."""
    advice: str | None = None
    """For the arm's author. It follows the arm's name."""
    trials_model = LLM_CLIENT
    """How the arm's code reaches the trial's model, for the message that refuses any other."""

    def __init__(self) -> None:
        self.account = ArmCalls()
        self.llm = LLM(self.account)
        self.last_usage: tuple[int, int] | None = None
        """The prompt and output tokens of the last call, which frameworks go by."""
        self._sent: Context | None = None
        self._calls_in_vain = 0
        self._scripted_system = self._carried_system = ""

    def __call__(self, context: Context, env: Env) -> tuple[Context, Context]:
        """What to carry forward, and what to send."""
        view = MessageView(self._with_system_edits(context), env)
        calls = self.account.calls
        with self.account.opened(env):
            kept, sent = self.rewrite(view, env)
        in_vain = self.account.calls > calls and [*sent] == view.messages
        self._calls_in_vain = self._calls_in_vain + 1 if in_vain else 0
        if self._calls_in_vain >= IN_A_ROW:
            self.advice = _UNUSED_REPLIES
        self._sent = view.rewritten(sent, self._sent)
        if kept is None:
            return context, self._sent
        self.last_usage = env.tokens(self._sent), env.reply_tokens
        carried = _system_apart(self._sent if kept is sent else view.rewritten(kept))
        self._carried_system = carried.system
        return carried, self._sent

    @abstractmethod
    def rewrite(
        self, view: MessageView, env: Env
    ) -> tuple[Sequence[Message] | None, Sequence[Message]]:
        """The messages to carry forward, or None for those given; and the messages to send."""

    def _with_system_edits(self, context: Context) -> Context:
        """When the script renews its system prompt, what the arm had added to the old one stays."""
        old, edited = self._scripted_system, self._carried_system
        if context.system == edited:
            return context
        self._scripted_system = context.system
        if old and old != edited and old in edited:
            return context.with_system(edited.replace(old, context.system, 1))
        return context


def _system_apart(context: Context) -> Context:
    """Among the items, a system prompt would be lost to a scripted compaction."""
    first = context.items[0] if context.items and not context.sections else None
    if isinstance(first, Verbatim) and first.message.role == "system":
        return context.with_items(context.items[1:]).with_system(first.text)
    return context


class FunctionArm(MessagesArm):
    def __init__(self, function: Callable[..., Any], carry: bool | None, takes_llm: bool) -> None:
        """`carry` is None if the function's author has not said."""
        super().__init__()
        self._function = partial(function, llm=self.llm) if takes_llm else function
        self.carries = bool(carry)
        self._redoing = RecompactionDetector() if carry is None else None

    def rewrite(self, view: MessageView, env: Env) -> tuple[list[Message] | None, list[Message]]:
        given, calls = view.messages, self.account.calls
        sent = interned(resolved(self._function(copies(given))))
        if self._redoing and self._redoing.shows(given, sent, self.account.calls > calls):
            self._redoing, self.advice = None, RecompactionDetector.ADVICE
        return sent if self.carries else None, sent


class AdaptedArm:
    """A framework's object, as an arm. `start` makes the arm of one conversation."""

    def __init__(self, name: str, start: Callable[[], MessagesArm]) -> None:
        self.__name__, self.start = name, start


IN_A_ROW = 3
_WELL_UNDER = 0.75


class RecompactionDetector:
    """Such a function cuts once and expects room to grow. Given everything, it cuts every time.

    A sliding window also cuts every time, but it stays full, and writes nothing.
    """

    ADVICE = (
        "compacts the whole history again at every call, since what it returns is not kept. If "
        "your agent keeps it, add @outlast.messages_arm(carry=True); if not, carry=False."
    )

    def __init__(self) -> None:
        self._last: list[Message] = []
        self._most_uncut = (0, 0)
        self._streak = 0

    def shows(self, given: Sequence[Message], sent: Sequence[Message], called_model: bool) -> bool:
        history = [message for message in sent if message.role not in SYSTEM_ROLES]
        last, self._last = self._last, history
        size = (len(history), sum(len(message.json) for message in history))
        if len(sent) >= len(given) and not called_model:
            self._most_uncut, self._streak = size, 0
            return False
        has_room = all(
            now < _WELL_UNDER * most for now, most in zip(size, self._most_uncut, strict=True)
        )
        wrote = any(m.role != "tool" and not m.calls for m in {*history[:2]} - {*given, *last})
        broke = shared_length(last, history) < len(last)
        self._streak = self._streak + 1 if broke and (called_model or has_room or wrote) else 0
        return self._streak >= IN_A_ROW


T = TypeVar("T")


def wait_for(pending: Awaitable[T]) -> T:
    loop = _loop_of(os.getpid(), threading.get_ident())
    task = asyncio.ensure_future(pending, loop=loop)
    # On another thread, since this one may have a loop running, as a notebook's has.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            if not task.done():
                loop.call_soon_threadsafe(task.cancel)


@cache
def _loop_of(process: int, thread: int) -> asyncio.AbstractEventLoop:
    """The same loop each time, because an arm's locks and clients belong to the one they met."""
    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop
