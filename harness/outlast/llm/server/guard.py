"""Refuses the requests that a web page could make to a server on this machine."""

import re
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from outlast.llm.providers.address import is_local_host

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d*)?")


def guard(host: str, on_loopback: Callable[[], bool]) -> Middleware:
    """Returns a middleware that answers 403 to a foreign Origin or, on loopback, a foreign Host.

    A page can point its own name at 127.0.0.1, and then only the Host header gives it away. `host`
    is the name that the server was told to listen on.
    """

    def reason_to_refuse(request: web.Request) -> str | None:
        origins = request.headers.getall("Origin", [])
        # A browser sends no Origin when a page loads an image or a script.
        embedded = not origins and request.headers.get("Sec-Fetch-Site") == "cross-site"
        origin_hosts = (_host_name(origin.partition("://")[2]) for origin in origins)
        if embedded or not all(map(is_local_host, origin_hosts)):
            return "Requests from web pages are refused. Send this one without an Origin header."
        names = map(_host_name, request.headers.getall("Host", []))
        if on_loopback() and not all(is_local_host(name) or name == host.lower() for name in names):
            return "The Host header names another machine. Use localhost, 127.0.0.1 or [::1]."
        return None

    @web.middleware
    async def refuse_foreign(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (message := reason_to_refuse(request)) is None:
            return await handler(request)
        # Clients of all three APIs can read an error of this shape.
        body = {"type": "error", "error": {"type": "permission_error", "message": message}}
        return web.json_response(body, status=web.HTTPForbidden.status_code)

    return refuse_foreign


def _host_name(host_and_port: str) -> str:
    """Returns the host without its port or brackets, or "" if the text is malformed."""
    match = _HOST_AND_PORT.fullmatch(host_and_port.lower())
    if match is None:
        return ""
    ipv6_address, name = match.groups()
    return ipv6_address or name
