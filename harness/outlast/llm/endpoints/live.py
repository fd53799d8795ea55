"""Calls a real endpoint, retries what may succeed later, and replays recorded responses."""

import random
import re
import threading
import time
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import httpx2
import tenacity
from pydantic import TypeAdapter, ValidationError

from outlast.errors import InputError
from outlast.io.write.terminal import note
from outlast.llm.endpoints.base import Answer, Call
from outlast.llm.endpoints.client import HttpClient, HttpExchange
from outlast.llm.endpoints.keys import SecretScrubber, headers_for
from outlast.llm.prompt.compaction import without_compaction
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.salt import session_id
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.failures import TRY_LATER, Failure
from outlast.llm.protocols.request import APIS, body_for
from outlast.llm.protocols.response import Response, read_response
from outlast.llm.providers.address import is_loopback, origin
from outlast.llm.providers.dialect import DEFAULT_MODEL
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.secrets import secrets_in

# All of these times are in seconds. A provider that asks for a longer pause ends the trial.
_LONGEST_PAUSE = 300
_SHORTEST_PAUSE = 0.25
_SHORTEST_ANNOUNCED_PAUSE = 3
# A socket's timeout overflows not far beyond this.
_LONGEST_TIMEOUT = 1_000_000
_BACK_OFF = tenacity.wait_random_exponential(multiplier=1, min=_SHORTEST_PAUSE, max=60)
# A gateway that gave up says nothing of the model behind it, which may have run.
_GATEWAY_GAVE_UP = (502, 504, 520, 524)


@dataclass(frozen=True)
class _Attempt:
    exchange: HttpExchange
    response: Response
    failure: Failure | None

    @property
    def is_transient(self) -> bool:
        """Whether the attempt failed in a way that another try might not."""
        return self.failure is not None and self.failure.kind == "retry"

    @property
    def may_be_billed(self) -> bool:
        status = self.exchange.status
        return self.exchange.reached and (not status or status < 300 or status in _GATEWAY_GAVE_UP)


class LiveEndpoint:
    """Sends calls to a provider over HTTP. No credential remains in the answers that it gives."""

    def __init__(
        self,
        provider: Provider,
        *,
        key: str | None,
        salt: str,
        stream: bool,
        retries: int,
        timeout: float,
    ) -> None:
        if provider.base_url is None:
            raise InputError(f"the provider {provider.name!r} has no address. Give --base-url.")
        self._provider = provider
        self._base_url = provider.base_url
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(
                lambda attempt: attempt.is_transient and not attempt.exchange.stopped
            ),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=self._seconds_before_retry,
            before_sleep=_announce_retry,
            retry_error_callback=_last_attempt,
        )
        self._scrub = SecretScrubber(provider, key)
        body, api = provider.body, APIS[provider.api]
        # These fields are added only as a request leaves, so the trace holds none of them.
        self._extra_fields = {k: v for k, v in api.STREAMED.items() if stream and k not in body}
        self._extra_fields |= {
            name: body[name] for name in body if any(secrets_in(body[name], name))
        }
        headers = headers_for(provider, key)
        if provider.quirks.session_header:
            headers[provider.quirks.session_header] = session_id(salt)
        timeout = min(timeout, _LONGEST_TIMEOUT)
        try:
            self._client = HttpClient(provider.base_url, api.PATH, headers, timeout)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            # The error's message is left out, since it may quote a proxy's password.
            raise InputError(
                f"cannot set up a connection ({type(error).__name__}). Check --base-url, and the "
                "variables SSL_CERT_FILE, HTTPS_PROXY, ALL_PROXY and NO_PROXY."
            ) from None
        self._ever_reached = False

    def send(self, call: Call) -> Answer:
        if call.recorded:
            return call.recorded
        body = self._body(call.request, call.room)
        started = time.monotonic()
        attempts = 0

        def try_once() -> _Attempt:
            nonlocal attempts
            if call.stopping():
                raise KeyboardInterrupt
            attempts += 1
            waited_ms = round((time.monotonic() - started) * 1000) if attempts > 1 else 0
            attempt = self._attempt(body, call)
            attempt.exchange.attempts, attempt.exchange.waited_ms = attempts, waited_ms
            attempt.exchange.stopped = _reason_to_stop(attempt, call)
            return attempt

        return self._answer(self._retrying(try_once))

    def replay(self, request: Request, exchange: dict[str, Any] | None) -> Answer:
        """Answer from a recorded exchange, without the network."""
        try:
            recorded = _exchange_parser().validate_python(exchange)
        except ValidationError:
            raise InputError(
                "a live call's recorded response is missing or damaged. Record the run again."
            ) from None
        response = self._playback.play(recorded, self._body(request, recorded.room))
        failure = self._failure(recorded, response, request)
        return self._answer(_Attempt(recorded, response, failure))

    def close(self) -> None:
        self._client.close()

    @cached_property
    def _playback(self) -> "_Playback":
        return _Playback(self._base_url, APIS[self._provider.api].PATH)

    def _body(self, request: Request, room: int) -> bytes:
        return body_for(self._provider.api, request, room, **self._extra_fields)

    def _seconds_before_retry(self, state: tenacity.RetryCallState) -> float:
        failure = _last_attempt(state).failure
        if failure is not None and failure.retry_after is not None:
            return failure.retry_after * random.uniform(1, 1.1)
        # A local server that has never answered is not busy: nobody has started it.
        absent = not self._ever_reached and is_loopback(self._base_url)
        return _SHORTEST_PAUSE if absent else _BACK_OFF(state)

    def _attempt(self, body: bytes, call: Call) -> _Attempt:
        exchange, reader = self._client.post(body)
        self._ever_reached |= exchange.reached
        exchange.headers = {name: self._scrub(value) for name, value in exchange.headers.items()}
        exchange.broken = exchange.broken and self._scrub(exchange.broken)
        if (scrubbed := self._scrub(exchange.body)) == exchange.body:
            response = reader.finish()
        else:
            exchange.body = scrubbed
            response = read_response(scrubbed, exchange.headers, exchange.status or 200)
        exchange.room, exchange.own_count = call.room, call.forecast.prompt_tokens
        exchange.incomplete = not response.complete
        return _Attempt(exchange, response, self._failure(exchange, response, call.request))

    def _failure(
        self, exchange: HttpExchange, response: Response, request: Request
    ) -> Failure | None:
        """Return what went wrong with an attempt, or None if its reply is whole."""
        if response.failure is not None:
            if exchange.own_count is None:
                return response.failure
            output = (request.output_limit or 0) + exchange.room
            return response.failure.for_request(exchange.own_count, output)
        # A connection that breaks after the token counts have arrived has lost nothing.
        nothing_lost = exchange.broken is None or response.usage.prompt_tokens is not None
        if response.finished and not exchange.incomplete and nothing_lost:
            return None
        if not exchange.reached:
            problem = f"cannot reach {origin(self._base_url)}: {exchange.broken}"
            if re.search("CERTIFICATE_VERIFY|WRONG_VERSION|RECORD_LAYER", problem):
                advice = "Check http or https in --base-url; for a private CA, set SSL_CERT_FILE."
                return Failure("fatal", problem, advice)
            return Failure("retry", problem, "Check --base-url, and that the server is running.")
        if exchange.broken is not None:
            advice = "Raise --timeout." if "within" in exchange.broken else TRY_LATER
            return Failure("retry", f"the call broke off: {exchange.broken}", advice)
        if response.foreign:
            wanted = "a chat completion" if self._provider.api == "chat" else "a model's"
            problem = f"the reply is not {wanted}: {' '.join(exchange.body[:200].split())}"
            return Failure("fatal", problem, "Check --base-url, which usually ends in /v1.")
        return Failure("retry", "the reply ended before it was complete, or was damaged", TRY_LATER)

    def _answer(self, attempt: _Attempt) -> Answer:
        """Return the answer that a call's last attempt amounts to."""
        exchange, failure = attempt.exchange, attempt.failure
        served = attempt.response.served
        answer = Answer(
            usage=replace(
                attempt.response.usage, service_tier=served.service_tier, speed=served.speed
            ),
            reply=without_compaction(attempt.response.message),
            cut=attempt.response.cut,
            room=exchange.room,
            latency_ms=exchange.latency_ms,
            ttft_ms=exchange.ttft_ms,
            attempts=exchange.attempts,
            exchange=vars(exchange),
            compaction=attempt.response.compaction,
            paused=attempt.response.paused,
            cleared_tool_uses=served.cleared_tool_uses,
        )
        if failure is None:
            return answer
        if failure.kind == "exhausted":
            return answer._replace(status="exhausted", reply=None, error=failure.words)
        advice = exchange.stopped or failure.next_step
        if exchange.attempts > 1 and attempt.is_transient:
            advice = f"Gave up after {exchange.attempts} attempts. {advice}"
        if self._provider.model is None and "model" in failure.words.lower():
            advice += f" No --model was given, so {DEFAULT_MODEL!r} was sent."
        error = str(replace(failure, next_step=advice))
        # What a transient failure may have cost has been counted through `afford_again`.
        usage = Usage() if attempt.is_transient else answer.usage
        return answer._replace(status="error", usage=usage, reply=None, error=error)


class _Playback:
    """Parses a recorded response by the same code as a live one, over a mock transport."""

    def __init__(self, base_url: str, path: str) -> None:
        self._lock = threading.Lock()
        self._playing = HttpExchange(None)
        self._client = HttpClient(
            base_url, path, {}, _LONGEST_PAUSE, httpx2.MockTransport(self._respond)
        )

    def play(self, recorded: HttpExchange, body: bytes) -> Response:
        with self._lock:
            self._playing = recorded
            _, reader = self._client.post(body)
            return reader.finish()

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        recorded = self._playing
        if recorded.status is None:
            raise httpx2.ConnectError(str(recorded.broken))
        headers = httpx2.Headers(recorded.headers, encoding="utf-8")
        content = recorded.body.encode(errors="replace")
        return httpx2.Response(recorded.status, headers=headers, content=content)


def _reason_to_stop(attempt: _Attempt, call: Call) -> str | None:
    """Return why a transient failure must not be retried, or None if it may be."""
    if attempt.failure is None or not attempt.is_transient:
        return None
    if attempt.may_be_billed and not call.afford_again():
        return "That attempt may have been billed, and the budget does not cover another."
    if (asked := attempt.failure.retry_after or 0) > _LONGEST_PAUSE:
        return f"The provider asks for a pause of {asked:,.0f} s. Run again after that."
    return None


def _announce_retry(state: tenacity.RetryCallState) -> None:
    if state.upcoming_sleep >= _SHORTEST_ANNOUNCED_PAUSE and (
        failure := _last_attempt(state).failure
    ):
        note(f"Trying again in {state.upcoming_sleep:.0f} s: {failure.words[:200]}")


def _last_attempt(state: tenacity.RetryCallState) -> _Attempt:
    assert state.outcome is not None
    attempt: _Attempt = state.outcome.result()
    return attempt


@cache
def _exchange_parser() -> TypeAdapter[HttpExchange]:
    return TypeAdapter(HttpExchange)
