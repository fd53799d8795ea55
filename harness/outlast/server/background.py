"""Serving from another thread, while this one goes on."""

from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from anyio.from_thread import start_blocking_portal

from outlast.server.listening import LOOPBACK, listening


@contextmanager
def in_background(app: web.Application, host: str = LOOPBACK, port: int = 0) -> Iterator[str]:
    """Serve `app` for the length of the block, which gets its address."""
    site = listening(app, host, port)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(site) as address:
        yield address
