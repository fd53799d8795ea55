"""Makes one HTTP attempt at a call, through the OpenAI SDK.

The SDK's retries, redirects and default headers are all switched off, so that nothing is sent
which the ledger does not account for.
"""

import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx2
import openai
from openai._models import FinalRequestOptions

from outlast.io.read import limits
from outlast.llm.protocols.failures import FAILURE_HEADERS
from outlast.llm.protocols.response import ResponseReader
from outlast.llm.protocols.usage import USAGE_HEADERS
from outlast.llm.providers.address import is_loopback, url_for

_HEADERS_READ = ("content-type", "x-request-id", *USAGE_HEADERS, *FAILURE_HEADERS)
_SDK_HEADERS = ("Authorization", "x-stainless-retry-count", "x-stainless-read-timeout")
_CONNECT_SECONDS = 20
_DRAIN_SECONDS = 0.25
_ERRORS_BEFORE_SENDING = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.PoolTimeout,
    httpx2.ProxyError,
)


@dataclass
class HttpExchange:
    """What came back from one attempt. The trace stores the last attempt's as JSON."""

    status: int | None
    """The HTTP status, or None if no response began."""
    headers: dict[str, str] = field(default_factory=dict)
    body: str = ""
    broken: str | None = None
    """What went wrong with the connection."""
    reached: bool = True
    """False if the request never left."""
    latency_ms: float | None = None
    ttft_ms: float | None = None
    attempts: int = 1
    waited_ms: float = 0
    """The time from the start of the first attempt to the start of this one."""
    room: int = 0
    """The tokens that were added to the request's output limit."""
    stopped: str | None = None
    """Why no further attempt was made, unless the retries had simply run out."""
    incomplete: bool = False
    """Whether the reply was found cut or damaged. A replay keeps to what the run decided."""
    own_count: int | None = None
    """The prompt's tokens by our count, against which an error's numbers are read."""


class HttpClient:
    """Posts request bodies to one URL. It is safe to share between threads."""

    def __init__(
        self,
        base_url: str,
        path: str,
        headers: dict[str, str],
        timeout: float,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        self._timeout = timeout
        # A proxy from the environment must not be used for an address on this machine.
        http = _DeadlineClient(
            transport=transport,
            trust_env=transport is None and not is_loopback(base_url),
            verify=_certificates(needed=transport is None and base_url.startswith("https:")),
            follow_redirects=False,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=30),
        )
        self._sdk = _OneUrlSdk(
            api_key="unused",
            base_url=base_url,
            max_retries=0,
            timeout=http.timeout,
            http_client=http,
        )
        self._options = FinalRequestOptions.construct(
            method="post",
            url=url_for(base_url, path),
            headers={**dict.fromkeys(_SDK_HEADERS, openai.Omit()), **headers},
            idempotency_key="unused",
        )

    def post(self, body: bytes) -> tuple[HttpExchange, ResponseReader]:
        """Send the body, and return the exchange with the reader that has parsed its reply."""
        exchange = HttpExchange(status=None)
        reader = ResponseReader()
        started = time.perf_counter()
        try:
            response = self._open(body)
            exchange.status = response.status_code
            exchange.headers = {k: v for k, v in response.headers.items() if k in _HEADERS_READ}
            reader = ResponseReader(exchange.headers, exchange.status)
            chunks = response.iter_bytes()
            size = 0
            for chunk in chunks:
                exchange.latency_ms = _ms_since(started)
                if (size := size + len(chunk)) > limits.REQUEST_BYTES:
                    response.close()
                    raise httpx2.ReadError("the reply is larger than any model's")
                reader.feed(chunk)
                if reader.answering and exchange.ttft_ms is None:
                    exchange.ttft_ms = exchange.latency_ms
                if reader.ended:
                    reader.feed(_drain(chunks))
                    break
        except (openai.APIConnectionError, httpx2.RequestError) as error:
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
            exchange.reached = not isinstance(cause, _ERRORS_BEFORE_SENDING)
            timed_out = exchange.reached and isinstance(cause, httpx2.TimeoutException)
            late = f"no full reply within {self._timeout:g} s"
            exchange.broken = late if timed_out else str(cause) or type(cause).__name__
        exchange.body = reader.text
        return exchange, reader

    def close(self) -> None:
        self._sdk.close()

    def _open(self, body: bytes) -> httpx2.Response:
        options = self._options.model_copy(update={"content": body})
        try:
            return self._sdk.request(httpx2.Response, options, stream=True)
        except openai.APIStatusError as error:
            return error.response


class _OneUrlSdk(openai.OpenAI):
    """The SDK, for requests that differ only in their bodies."""

    _first_request: httpx2.Request | None = None

    def _build_request(self, options: FinalRequestOptions, **more: Any) -> httpx2.Request:
        """Work out the URL and the headers only once, as that takes a tenth of a call's CPU."""
        first = self._first_request = self._first_request or super()._build_request(options, **more)
        assert isinstance(options.content, bytes)
        request = httpx2.Request(
            first.method,
            first.url,
            headers=first.headers,
            cookies=self._client.cookies,
            stream=httpx2.ByteStream(options.content),
            extensions=first.extensions,
        )
        request.headers["Content-Length"] = str(len(options.content))
        return request

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        # The SDK's own would add an organisation, a project and headers from OPENAI_* variables.
        return {"Content-Type": "application/json", "User-Agent": self.user_agent}


class _DeadlineClient(httpx2.Client):
    """Applies the timeout to the whole reply, where httpx2 restarts it at every keep-alive."""

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        deadline = time.monotonic() + request.extensions["timeout"]["read"]
        response = super().send(request, **options)
        assert isinstance(response.stream, httpx2.SyncByteStream)
        response.stream = _DeadlineStream(deadline, response.stream)
        return response


class _DeadlineStream(httpx2.SyncByteStream):
    def __init__(self, deadline: float, stream: httpx2.SyncByteStream) -> None:
        self._deadline, self._stream = deadline, stream

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            yield chunk
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("past the deadline")

    def close(self) -> None:
        self._stream.close()
        # That stream refers back to the response. The cycle would keep each request's body alive.
        self._stream = httpx2.ByteStream(b"")


def _drain(chunks: Iterator[bytes]) -> bytes:
    """Return what follows the end of a reply. Reading it frees the connection for the next call.

    Some servers never close the stream, so this waits only briefly.
    """
    rest: list[bytes] = []

    def drain() -> None:
        with suppress(httpx2.HTTPError, httpx2.StreamError):
            rest.extend(chunks)

    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    thread.join(_DRAIN_SECONDS)
    return b"".join(rest)


@cache
def _certificates(*, needed: bool) -> ssl.SSLContext:
    """Return a TLS context. Loading certificates is slow, and one without any trusts nobody."""
    return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _ms_since(start: float) -> float:
    return round((time.perf_counter() - start) * 1000, 2)
