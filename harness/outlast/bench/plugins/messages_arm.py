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
from outlast.io.read.fields import at
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message, Request, shared_length
from outlast.llm.prompt.validity import marker_holders
from outlast.llm.providers.profile import HOUR

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_WARNING_STREAK = 3
"""How many calls in a row must show a wasteful pattern before the arm's author is told."""
_WELL_UNDER = 0.75
"""A history below this share of its last uncut size was cut to leave room for growth."""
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


def resolved(result: Any) -> Any:
    """Return an arm's result, after waiting for it if the arm is async."""
    if not inspect.isawaitable(result):
        return result

    return wait_for(result)


class MessagesArm(ABC):
    """An arm of one conversation that works on messages, not on items."""

    carries = False
    """Whether the messages that the arm sends are also its history at the next call."""
    advice: str | None = None
    """A warning for the arm's author, worded to follow the arm's name."""
    trials_model = LLM_CLIENT
    """How the arm's code reaches the trial's model, for the message that refuses any other."""

    def __init__(self) -> None:
        self.account = ArmCalls()
        self.llm = LLM(self.account)
        self.last_usage: tuple[int, int] | None = None
        """The prompt and output tokens of the last call, which frameworks go by."""
        self._sent: Context | None = None
        self._wasted_calls = 0
        self._scripted_system = self._carried_system = ""

    def __call__(self, context: Context, env: Env) -> tuple[Context, Context]:
        """Run the arm, and return the context to carry forward and the one to send."""
        view = MessageView(self._with_system_edits(context), env)
        calls_before = self.account.calls
        with self.account.opened(env):
            kept, sent = self.rewrite(view, env)
        wasted_call = self.account.calls > calls_before and [*sent] == view.messages
        self._wasted_calls = self._wasted_calls + 1 if wasted_call else 0
        if self._wasted_calls >= _WARNING_STREAK:
            self.advice = _UNUSED_REPLIES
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
        self.carries = bool(carry)
        self._detector = RecompactionDetector() if carry is None else None

    def rewrite(self, view: MessageView, env: Env) -> tuple[list[Message] | None, list[Message]]:
        given = view.messages
        calls_before = self.account.calls
        sent = interned(resolved(self._function(copies(given))))
        view.context = with_marked_lifetime(view.context, Request(tuple(sent)))
        if self._detector and self._detector.observe(
            given, sent, self.account.calls > calls_before
        ):
            self._detector = None
            self.advice = RecompactionDetector.ADVICE
        return sent if self.carries else None, sent


class AdaptedArm:
    """A framework's object, as an arm. `start` makes the arm of one conversation."""

    def __init__(self, name: str, start: Callable[[], MessagesArm]) -> None:
        self.__name__, self.start = name, start


class RecompactionDetector:
    """Detects a function that compacts at every call because its result is not carried forward.

    A function written for an agent that keeps state cuts once, and expects room to grow. Given the
    whole history, it cuts every time. A sliding window also cuts every time, but it stays full and
    writes no summary.
    """

    ADVICE = (
        "compacts the whole history again at every call, since what it returns is not kept. If "
        "your agent keeps it, add @outlast.messages_arm(carry=True); if not, carry=False."
    )

    def __init__(self) -> None:
        self._last: list[Message] = []
        self._last_uncut_size = (0, 0)
        self._streak = 0

    def observe(
        self, given: Sequence[Message], sent: Sequence[Message], called_model: bool
    ) -> bool:
        """Record one call, and return whether enough calls in a row have recompacted."""
        history = [message for message in sent if message.role not in SYSTEM_ROLES]
        last, self._last = self._last, history
        size = (len(history), sum(len(message.json) for message in history))
        if len(sent) >= len(given) and not called_model:
            self._last_uncut_size = size
            self._streak = 0
            return False
        has_room = all(
            now < _WELL_UNDER * uncut
            for now, uncut in zip(size, self._last_uncut_size, strict=True)
        )
        wrote_summary = any(
            m.role != "tool" and not m.calls for m in {*history[:2]} - {*given, *last}
        )
        broke_prefix = shared_length(last, history) < len(last)
        self._streak = (
            self._streak + 1 if broke_prefix and (called_model or has_room or wrote_summary) else 0
        )
        return self._streak >= _WARNING_STREAK


def wait_for(pending: Awaitable[T]) -> T:
    """Run an awaitable to completion from synchronous code, and return its result."""
    loop = _event_loop(os.getpid(), threading.get_ident())
    task = asyncio.ensure_future(pending, loop=loop)
    # On another thread, since this one may have a loop running, as a notebook's has.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            if not task.done():
                loop.call_soon_threadsafe(task.cancel)


@cache
def _event_loop(process: int, thread: int) -> asyncio.AbstractEventLoop:
    """Return a thread's one event loop, since an arm's locks and clients are bound to a loop."""
    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop
