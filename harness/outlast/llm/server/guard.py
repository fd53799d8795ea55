"""Refusing the requests that a web page could make to a server on this machine."""

import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d*)?")


def guard(host: str, on_loopback: Callable[[], bool]) -> Middleware:
    """A middleware that answers 403 to a foreign Origin and, on loopback, to a foreign Host.

    A page can point its own name at 127.0.0.1, and then only the Host header gives it away.
    `host` is the name that the server was told to listen on.
    """

    def objection(request: web.Request) -> str | None:
        origins = request.headers.getall("Origin", [])
        # A browser sends no Origin when a page loads an image or a script.
        embedded = not origins and request.headers.get("Sec-Fetch-Site") == "cross-site"
        if embedded or not all(_is_local(_name(each.partition("://")[2])) for each in origins):
            return "Requests from web pages are refused. Send this one without an Origin header."
        names = map(_name, request.headers.getall("Host", []))
        if on_loopback() and not all(_is_local(name) or name == host.lower() for name in names):
            return "The Host header names another machine. Use localhost, 127.0.0.1 or [::1]."
        return None

    @web.middleware
    async def refuse_foreign(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (message := objection(request)) is None:
            return await handler(request)
        # Clients of all three APIs can read an error of this shape.
        body = {"type": "error", "error": {"type": "permission_error", "message": message}}
        return web.json_response(body, status=web.HTTPForbidden.status_code)

    return refuse_foreign


def _name(host_and_port: str) -> str:
    """The host without its port or brackets. It is empty if the text is malformed."""
    found = _HOST_AND_PORT.fullmatch(host_and_port.lower())
    return found[1] or found[2] if found else ""


def _is_local(name: str) -> bool:
    with suppress(ValueError):
        return ip_address(name).is_loopback or ip_address(name).is_unspecified
    return name == "localhost"
