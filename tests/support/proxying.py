"""A client of `outlast record`'s proxy."""

import http.client
import json
from contextlib import closing, contextmanager
from pathlib import Path

from aiohttp import web

from outlast.diagnosis.proxy.app import make_proxy
from support.serving import hosting
from support.traces import REMINDER, chat, system, user

FIRST = chat(system(), user("Why is it short?" + REMINDER))
ROUTE = "/v1/chat/completions"


@contextmanager
def proxied(upstream, breaks=None):
    """A connection to a proxy in front of a base URL, or of a handler."""
    if callable(upstream):
        app = web.Application(handler_args={"auto_decompress": False})
        app.router.add_route("*", "/{path:.*}", upstream)
        with hosting(app) as address, proxied(f"{address}/api/v2?v=1", breaks) as connection:
            yield connection
        return
    on_break = (breaks if breaks is not None else []).append
    with hosting(make_proxy(upstream, Path("out"), on_break=on_break)) as address:
        host = address.removeprefix("http://")
        with closing(http.client.HTTPConnection(host, timeout=10)) as connection:
            yield connection


def post(connection, body=FIRST, path=ROUTE, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body)
    connection.request("POST", path, data, {k.replace("_", "-"): v for k, v in headers.items()})
    return connection.getresponse()
