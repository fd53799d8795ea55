"""Stops an arm from calling a model through a client of its own.

Such a call would spend real money, outside any cap, and be missing from the arm's cost. The
`openai` and `anthropic` SDKs, and the libraries built on them, send through httpx2 or httpx, so
each request is looked at there. Only those that ask a model for a reply are stopped.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, cast
from weakref import WeakKeyDictionary

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context

IN_PROCESS_HOST = "outlast.invalid"
"""The host of `llm.client`. It cannot exist, so a copy of the address reaches nobody."""
LLM_CLIENT = "llm.client or llm.async_client, from the arm's parameter `llm`,"

# Another service may have a route with one of these names, so the body must name a model too.
_COMMON_ROUTE = re.compile(r"/(completions?|complete|responses(/compact)?|messages(/batches)?)/?$")
# Azure, Bedrock, Vertex and Gemini name the model in the path.
_ROUTE_WITH_MODEL = re.compile(
    r"/deployments/.+/completions$|/model/.+/(invoke|converse)[\w-]*$"
    r"|/models/(?!count-tokens).+:(stream)?(rawPredict|generateContent)$",
    re.IGNORECASE,
)

_guard: ContextVar["ModelGuard | None"] = ContextVar("model guard")
_guard_of_thread: WeakKeyDictionary[threading.Thread, "ModelGuard"] = WeakKeyDictionary()
"""The guard of each thread that an arm started, since threads do not inherit context variables."""
_active_guards: list["ModelGuard"] = []


class OwnModelCall(BaseException):
    """An arm tried to call a model through a client of its own.

    This is not an `Exception`, so that no client retries it and no arm falls back on something
    else.
    """


class ModelGuard:
    """Watches the requests of one conversation's arm."""

    def __init__(self, instead: str = LLM_CLIENT) -> None:
        """`instead` is how this arm can reach the trial's model."""
        self._instead = instead
        self._refused: OwnModelCall | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Refuse model calls in the block, and raise `OwnModelCall` even if the arm caught it."""
        _install_hooks()
        token = _guard.set(self)
        _active_guards.append(self)
        try:
            yield
        except Exception:
            if not self._refused:
                raise
        finally:
            _active_guards.remove(self)
            _guard.reset(token)
        if self._refused:
            raise self._refused

    def refuse(self, host: str) -> None:
        """Record and raise the refusal of a call to `host`."""
        self._refused = OwnModelCall(
            f"calls a model at {host} through a client of its own, which would be neither charged "
            f"nor simulated. Nothing was sent. Use {self._instead} in its place"
        )
        raise self._refused


def exempt(env: Env) -> Env:
    """Wrap `env` so that its own calls to the trial's model pass the guard."""
    return cast(Env, _ExemptEnv(env))


class _ExemptEnv:
    def __init__(self, env: Env) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_env"), name)

    def complete(self, context: Context, max_tokens: int, model: str | None = None) -> str | None:
        token = _guard.set(None)
        try:
            return self._env.complete(context, max_tokens, model)
        finally:
            _guard.reset(token)


def _current_guard() -> ModelGuard | None:
    # A thread may outlive the run, as a pool's does, and then work for the calling program.
    return _guard.get(_guard_of_thread.get(threading.current_thread()) if _active_guards else None)


@cache
def _install_hooks() -> None:
    """Wrap the methods that send requests and start threads. Outside an arm, they act as before."""
    for library in map(import_module, filter(find_spec, ("httpx2", "httpx"))):
        library.Client.send = _guard_send(library.Client.send)
        library.AsyncClient.send = _guard_async_send(library.AsyncClient.send)
    start = threading.Thread.start

    @wraps(start)
    def start_guarded(self: threading.Thread) -> None:
        if guard := _current_guard():
            _guard_of_thread[self] = guard
        start(self)

    threading.Thread.start = start_guarded  # type: ignore[method-assign]


def _guard_send(send: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    def checked(client: Any, request: Any, **options: Any) -> Any:
        _refuse_if_model_call(request)
        return send(client, request, **options)

    return checked


def _guard_async_send(send: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    async def checked(client: Any, request: Any, **options: Any) -> Any:
        _refuse_if_model_call(request)
        return await send(client, request, **options)

    return checked


def _refuse_if_model_call(request: Any) -> None:
    if (guard := _current_guard()) and _asks_a_model(request):
        guard.refuse(request.url.host)


def _asks_a_model(request: Any) -> bool:
    if request.method != "POST" or request.url.host == IN_PROCESS_HOST:
        return False
    if _ROUTE_WITH_MODEL.search(request.url.path):
        return True
    try:
        return bool(_COMMON_ROUTE.search(request.url.path)) and b'"model"' in request.content
    except RuntimeError:  # The body is a stream, and reading it would use it up.
        return False
