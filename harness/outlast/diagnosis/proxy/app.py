"""Forwards an agent's requests upstream, and relays each answer unchanged as it arrives.

The agent gets the same status, headers and bytes. Every call is also handed to the `Recorder`.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from outlast.diagnosis.explain.findings import Break
from outlast.diagnosis.explain.profiles import ProfileChooser
from outlast.diagnosis.proxy.end_detector import EndDetector
from outlast.diagnosis.proxy.recorder import ProxiedCall, Recorder
from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.write.terminal import warn
from outlast.llm.providers.address import clean_base_url, is_loopback, origin

BASE = "/v1"
_GEMINI_BASE = "/v1beta"
# These headers describe one connection, not the message, so a proxy must not forward them.
_HOP_BY_HOP = (
    "connection", "expect", "host", "keep-alive", "proxy-authenticate", "proxy-authorization",
    "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
)  # fmt: skip
# aiohttp adds these headers by default, which would change what passes through.
_CLIENT_WOULD_ADD = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_SERVER_WOULD_ADD = ("Content-Type", "Server")
_LONGEST_HEADER = 65_536
_CONNECT_SECONDS = 30


def make_proxy(
    upstream: str,
    out: Path,
    provider: Path | str | None = None,
    on_break: Callable[[Break], None] = lambda cache_break: None,
) -> web.Application:
    """Return an application that forwards to the base URL `upstream` and records in `out`.

    `on_break` is called, on another thread, with each cache break that the recorder finds.
    """
    base, query = _split_upstream(upstream)
    recorder = Recorder(out, origin(base), ProfileChooser(provider), on_break)
    proxy = _Proxy(base, query, recorder)
    app = web.Application(
        client_max_size=limits.REQUEST_BYTES,
        handler_args={"auto_decompress": False, "max_field_size": _LONGEST_HEADER},
    )
    app.router.add_route("*", r"/{path:[\s\S]*}", proxy.forward)
    app.cleanup_ctx.append(proxy.lifespan)
    app.on_response_prepare.append(_remove_default_headers)
    return app


def refuse_loop(upstream: str, port: int) -> None:
    """Raise `InputError` if a proxy on `port` would forward to itself."""
    base, _ = _split_upstream(upstream)
    if is_loopback(base) and urlsplit(base).port == port:
        raise InputError(f"--upstream is this proxy's own address. Use a --port other than {port}.")


class _Proxy:
    """Handles every request, through one client session to the upstream."""

    session: aiohttp.ClientSession

    def __init__(self, base: str, query: str, recorder: Recorder) -> None:
        self.base, self.query, self.recorder = base, query, recorder
        parts = urlsplit(base)
        direct = is_loopback(base) or proxy_bypass(parts.netloc)
        self.outbound_proxy = None if direct else getproxies().get(parts.scheme)

    async def lifespan(self, app: web.Application) -> AsyncIterator[None]:
        """Open the client session when the server starts, and close everything when it stops."""
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_CLIENT_WOULD_ADD,
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER,
        )
        yield
        await self.session.close()
        self.recorder.close()

    async def forward(self, request: web.Request) -> web.StreamResponse:
        """Send the request upstream and relay the answer, or reply 502 if there is none."""
        url = self._destination(request.rel_url)
        call = ProxiedCall(url, request.rel_url.path, request.headers, await request.read())
        self.recorder.start_call(call)
        try:
            async with self.session.request(
                request.method,
                url,
                headers=_forwarded_headers(request.headers),
                data=call.body or None,
                allow_redirects=False,
                proxy=self.outbound_proxy,
            ) as answer:
                return await _relay(request, answer, call, self.recorder)
        except (aiohttp.ClientError, OSError) as error:
            call.status = web.HTTPBadGateway.status_code
            # The error's own words may quote the address with its query.
            message = f"no answer from {origin(self.base)} ({type(error).__name__})"
            warn(f"{message}. Check --upstream.")
            body = {"error": {"type": "proxy_error", "message": f"outlast record: {message}"}}
            await self.recorder.save(call)
            return web.json_response(body, status=call.status)
        finally:
            self.recorder.end_call(call)

    def _destination(self, target: URL) -> URL:
        """Return the upstream URL for a request, without repeating the API version in the path."""
        path = target.raw_path
        if path == BASE or path.startswith(f"{BASE}/"):
            path = path.removeprefix(BASE)
        if self.base.endswith(_GEMINI_BASE) and path.startswith(f"{_GEMINI_BASE}/"):
            path = path.removeprefix(_GEMINI_BASE)
        query = "&".join(filter(None, (self.query, target.raw_query_string)))
        return URL(f"{self.base}{path}{'?' if query else ''}{query}", encoded=True)


async def _relay(
    request: web.Request, answer: aiohttp.ClientResponse, call: ProxiedCall, recorder: Recorder
) -> web.StreamResponse:
    """Stream the answer to the client, saving it before the chunk that completes it leaves."""
    call.status, call.answer_headers = answer.status, answer.headers
    headers = _forwarded_headers(answer.headers)
    response = _RelayedResponse(status=answer.status, reason=answer.reason, headers=headers)
    response.absent = [name for name in _SERVER_WOULD_ADD if name not in headers]
    end_detector = EndDetector(answer.headers, answer.content_length)
    with suppress(aiohttp.ClientError, OSError):
        if answer.content.at_eof():  # The headers are the whole answer.
            await recorder.save(call)
        await response.prepare(request)
        async for chunk in answer.content.iter_any():
            call.add_chunk(chunk)
            if end_detector.feed(chunk) or answer.content.at_eof():
                await recorder.save(call)
            await response.write(chunk)
        await recorder.save(call)
        await response.write_eof()
        return response
    # One side hung up. Ending the body properly would pass a cut answer off as a whole one.
    if request.transport is not None:
        request.transport.close()
    return response


class _RelayedResponse(web.StreamResponse):
    """A response that came from the upstream, to which aiohttp must add no default headers."""

    absent: list[str]
    """Headers that the upstream did not send."""


async def _remove_default_headers(request: web.Request, response: web.StreamResponse) -> None:
    if isinstance(response, _RelayedResponse):
        for name in response.absent:
            response.headers.pop(name, None)


def _forwarded_headers(headers: MultiMapping[str]) -> CIMultiDict[str]:
    """Return the headers to forward: all but the hop-by-hop ones and those `Connection` names."""
    connection_headers = {name.strip() for name in headers.get("Connection", "").lower().split(",")}
    dropped = connection_headers.union(_HOP_BY_HOP)
    return CIMultiDict(
        (name, value) for name, value in headers.items() if name.lower() not in dropped
    )


def _split_upstream(upstream: str) -> tuple[str, str]:
    """Return the base URL and the query of `--upstream`, refusing a credential in the address."""
    address, _, query = upstream.strip().partition("?")
    authority = address.partition("//")[2].partition("/")[0]
    if "@" in authority:
        raise InputError(
            "--upstream: the address holds a credential. Remove it from the URL, and let the "
            "agent send its key."
        )
    try:
        return str(URL(clean_base_url(address))).rstrip("/"), query
    except ValueError as error:
        raise InputError(f"--upstream: {error}.") from None
