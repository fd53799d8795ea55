import asyncio
import threading
from contextlib import contextmanager

from outlast.providers.load import load_provider
from outlast.providers.profile import Provider
from outlast.server.app import make_app
from outlast.server.listening import listening


@contextmanager
def serving(provider=None, **options):
    """`outlast serve` in a thread: `with serving("deepseek", context_limit=4096) as base_url`.

    `provider` is a name, a path or a Provider. The options are those of `make_app`.
    """
    profile = provider if isinstance(provider, Provider) else load_provider(provider)
    with hosting(make_app(profile, **options)) as address:
        yield f"{address}/v1"


@contextmanager
def hosting(app):
    """Any aiohttp application in a thread, on a free loopback port. Gives its address."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def wait_for(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    site = listening(app)
    try:
        yield wait_for(site.__aenter__())
    finally:
        wait_for(site.__aexit__(None, None, None))
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
