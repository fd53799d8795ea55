"""Waiting for an `async def` arm, from a runner that is not async."""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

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
