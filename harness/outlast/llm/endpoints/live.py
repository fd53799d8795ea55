"""A real endpoint: attempts, retries, and replay of what they recorded."""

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

LONGEST_WAIT = 300
"""Seconds. A provider that asks for a longer pause ends the trial."""
_LONGEST_TIMEOUT = 1_000_000  # sockets overflow not far beyond
_SHORTEST_PAUSE, _LONG_PAUSE = 0.25, 3
_BACK_OFF = tenacity.wait_random_exponential(multiplier=1, min=_SHORTEST_PAUSE, max=60)
# A gateway that gave up says nothing of the model behind it, which may have run.
_GATEWAY_GAVE_UP = (502, 504, 520, 524)


@dataclass(frozen=True)
class _Attempt:
    exchange: HttpExchange
    response: Response
    failure: Failure | None

    @property
    def passing(self) -> bool:
        """Whether it failed in a way that another try might not."""
        return self.failure is not None and self.failure.kind == "retry"

    @property
    def may_be_billed(self) -> bool:
        status = self.exchange.status
        return self.exchange.reached and (not status or status < 300 or status in _GATEWAY_GAVE_UP)


class LiveEndpoint:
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
        self._provider, self._base_url, self._retries = provider, provider.base_url, retries
        self._scrub = SecretScrubber(provider, key)
        body, api = provider.body, APIS[provider.api]
        self._fields = {k: v for k, v in api.STREAMED.items() if stream and k not in body}
        self._fields |= {name: body[name] for name in body if any(secrets_in(body[name], name))}
        headers = headers_for(provider, key)
        if provider.quirks.session_header:
            headers[provider.quirks.session_header] = session_id(salt)
        timeout = min(timeout, _LONGEST_TIMEOUT)
        try:
            self._client = HttpClient(provider.base_url, api.PATH, headers, timeout)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            # Its words are left out: they may quote a proxy's password.
            raise InputError(
                f"cannot set up a connection ({type(error).__name__}). Check --base-url, and the "
                "variables SSL_CERT_FILE, HTTPS_PROXY, ALL_PROXY and NO_PROXY."
            ) from None
        self._reached = False

    def send(self, call: Call) -> Answer:
        if call.recorded:
            return call.recorded
        body = self._body(call.request, call.room)
        started = time.monotonic()
        attempts = 0

        def attempt() -> _Attempt:
            nonlocal attempts
            if call.stopping():
                raise KeyboardInterrupt
            attempts += 1
            waited_ms = round((time.monotonic() - started) * 1000) if attempts > 1 else 0
            made = self._attempt(body, call)
            made.exchange.attempts, made.exchange.waited_ms = attempts, waited_ms
            made.exchange.stopped = _reason_to_stop(made, call)
            return made

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda made: made.passing and not made.exchange.stopped),
            stop=tenacity.stop_after_attempt(self._retries + 1),
            wait=self._pause,
            before_sleep=_announce,
            retry_error_callback=_last_attempt,
        )
        return self._answer(retrying(attempt))

    def replay(self, request: Request, exchange: dict[str, Any] | None) -> Answer:
        """Answer from a recorded exchange, without the network."""
        try:
            recorded = _exchanges().validate_python(exchange)
        except ValidationError:
            raise InputError(
                "a live call's recorded response is missing or damaged. Record the run again."
            ) from None
        response = self._playback.give(recorded, self._body(request, recorded.room))
        failure = self._failure(recorded, response, request)
        return self._answer(_Attempt(recorded, response, failure))

    def close(self) -> None:
        self._client.close()

    @cached_property
    def _playback(self) -> "_Playback":
        return _Playback(self._base_url, APIS[self._provider.api].PATH)

    def _body(self, request: Request, room: int) -> bytes:
        return body_for(self._provider.api, request, room, **self._fields)

    def _pause(self, state: tenacity.RetryCallState) -> float:
        failure = _last_attempt(state).failure
        if failure is not None and failure.retry_after is not None:
            return failure.retry_after * random.uniform(1, 1.1)
        # A local server that has never answered is not busy: nobody has started it.
        absent = not self._reached and is_loopback(self._base_url)
        return _SHORTEST_PAUSE if absent else _BACK_OFF(state)

    def _attempt(self, body: bytes, call: Call) -> _Attempt:
        exchange, reader = self._client.post(body)
        self._reached |= exchange.reached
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
        if response.failure is not None:
            if exchange.own_count is None:
                return response.failure
            output = (request.output_limit or 0) + exchange.room
            return response.failure.for_request(exchange.own_count, output)
        counted = response.usage.prompt_tokens is not None
        if response.finished and not exchange.incomplete and (counted or exchange.broken is None):
            return None
        if not exchange.reached:
            words = f"cannot reach {origin(self._base_url)}: {exchange.broken}"
            if re.search("CERTIFICATE_VERIFY|WRONG_VERSION|RECORD_LAYER", words):
                step = "Check http or https in --base-url; for a private CA, set SSL_CERT_FILE."
                return Failure("fatal", words, step)
            return Failure("retry", words, "Check --base-url, and that the server is running.")
        if exchange.broken is not None:
            step = "Raise --timeout." if "within" in exchange.broken else TRY_LATER
            return Failure("retry", f"the call broke off: {exchange.broken}", step)
        if response.foreign:
            wanted = "a chat completion" if self._provider.api == "chat" else "a model's"
            words = f"the reply is not {wanted}: {' '.join(exchange.body[:200].split())}"
            return Failure("fatal", words, "Check --base-url, which usually ends in /v1.")
        return Failure("retry", "the reply ended before it was complete, or was damaged", TRY_LATER)

    def _answer(self, made: _Attempt) -> Answer:
        exchange, failure, served = made.exchange, made.failure, made.response.served
        answer = Answer(
            usage=replace(
                made.response.usage, service_tier=served.service_tier, speed=served.speed
            ),
            reply=made.response.message,
            cut=made.response.cut,
            room=exchange.room,
            latency_ms=exchange.latency_ms,
            ttft_ms=exchange.ttft_ms,
            attempts=exchange.attempts,
            exchange=vars(exchange),
        )
        if failure is None:
            return answer
        if failure.kind == "exhausted":
            return replace(answer, status="exhausted", reply=None, error=failure.words)
        step = exchange.stopped or failure.next_step
        if exchange.attempts > 1 and made.passing:
            step = f"Gave up after {exchange.attempts} attempts. {step}"
        if self._provider.model is None and "model" in failure.words.lower():
            step += f" No --model was given, so {DEFAULT_MODEL!r} was sent."
        error = str(replace(failure, next_step=step))
        # What a passing failure may have cost has been counted through `afford_again`.
        usage = Usage() if made.passing else answer.usage
        return replace(answer, status="error", usage=usage, reply=None, error=error)


class _Playback:
    """The same SDK path as a live call, over a transport that plays a recording."""

    def __init__(self, base_url: str, path: str) -> None:
        self._lock = threading.Lock()
        self._playing = HttpExchange(None)
        self._client = HttpClient(
            base_url, path, {}, LONGEST_WAIT, httpx2.MockTransport(self._respond)
        )

    def give(self, recorded: HttpExchange, body: bytes) -> Response:
        with self._lock:
            self._playing = recorded
            return self._client.post(body)[1].finish()

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        recorded = self._playing
        if recorded.status is None:
            raise httpx2.ConnectError(str(recorded.broken))
        headers = httpx2.Headers(recorded.headers, encoding="utf-8")
        content = recorded.body.encode(errors="replace")
        return httpx2.Response(recorded.status, headers=headers, content=content)


def _reason_to_stop(made: _Attempt, call: Call) -> str | None:
    if made.failure is None or not made.passing:
        return None
    if made.may_be_billed and not call.afford_again():
        return "That attempt may have been billed, and the budget does not cover another."
    if (asked := made.failure.retry_after or 0) > LONGEST_WAIT:
        return f"The provider asks for a pause of {asked:,.0f} s. Run again after that."
    return None


def _announce(state: tenacity.RetryCallState) -> None:
    if state.upcoming_sleep >= _LONG_PAUSE and (failure := _last_attempt(state).failure):
        note(f"Trying again in {state.upcoming_sleep:.0f} s: {failure.words[:200]}")


def _last_attempt(state: tenacity.RetryCallState) -> _Attempt:
    assert state.outcome is not None
    made: _Attempt = state.outcome.result()
    return made


@cache
def _exchanges() -> TypeAdapter[HttpExchange]:
    return TypeAdapter(HttpExchange)
