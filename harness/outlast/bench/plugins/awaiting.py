"""Waits for the result of an async arm, since the runner that calls it is synchronous."""

import asyncio
import atexit
import inspect
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any


def resolved(result: Any) -> Any:
    """Return an arm's result, after waiting for it if it is awaitable."""
    if not inspect.isawaitable(result):
        return result
    loop = _event_loop(os.getpid(), threading.get_ident())
    task = asyncio.ensure_future(result, loop=loop)
    # The loop runs on another thread, since this one may already have a loop, as a notebook's has.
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
