from contextlib import contextmanager

from aiohttp import web

from outlast.llm.server.listening import in_background


@contextmanager
def counting_requests():
    """A server on loopback that answers `{}`. Gives its address, and the paths asked for."""
    received = []

    async def answer(request):
        received.append(request.path)
        return web.json_response({})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    with in_background(app) as address:
        yield address, received
