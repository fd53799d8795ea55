"""Runs a web application on a port, in the current event loop or in a background thread."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from ipaddress import ip_address

from aiohttp import web
from anyio.from_thread import start_blocking_portal

from outlast.errors import InputError
from outlast.llm.server.guard import guard

LOOPBACK = "127.0.0.1"


@asynccontextmanager
async def listening(
    app: web.Application, host: str = LOOPBACK, port: int = 0
) -> AsyncIterator[str]:
    """Serves `app` for the length of the block, and yields its URL. Port 0 is any free port."""
    if not host.strip():  # To asyncio, an empty host means every interface.
        raise InputError(f"--host is empty. Name an address, such as {LOOPBACK}.")

    def on_loopback() -> bool:
        return all(ip_address(address[0]).is_loopback for address in runner.addresses)

    app.middlewares.insert(0, guard(host, on_loopback))
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            errno = getattr(error, "errno", None) or 0
            reason = os.strerror(errno) if errno > 0 else "unknown host"
            raise InputError(
                f"cannot listen on {host}:{port}: {reason}. Choose another --port or --host."
            ) from None
        bound_host, port = runner.addresses[0][:2]
        yield (
            f"http://[{bound_host}]:{port}" if ":" in bound_host else f"http://{bound_host}:{port}"
        )
    finally:
        await runner.cleanup()


@contextmanager
def in_background(app: web.Application, host: str = LOOPBACK, port: int = 0) -> Iterator[str]:
    """Serves `app` from another thread for the length of the block, and yields its URL."""
    site = listening(app, host, port)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(site) as address:
        yield address
