"""Saving and analysing what passes, on a thread that no request waits for."""

import json
import re
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2
from yarl import URL

from outlast.apis import converse
from outlast.apis.request import is_request
from outlast.apis.response import read_response
from outlast.apis.usage import USAGE_HEADERS
from outlast.diagnosis.explain import Analysis
from outlast.diagnosis.findings import Break
from outlast.diagnosis.profiles import Profiles
from outlast.diagnosis.proxy.credentials import blanked, credentials, without_credentials
from outlast.display.terminal import warn
from outlast.inputs import limits
from outlast.providers.profile import Provider
from outlast.traces.exchange import Exchange
from outlast.traces.read import Decoder, convert_at
from outlast.traces.recording import RecordingWriter
from outlast.wire.counting import counter_for
from outlast.wire.messages import compact_json

# Their bodies look like a model's, but they touch no cache.
_NOT_A_MODEL_CALL = re.compile(
    r"[/:](count.?tokens|input_tokens|tokenize|embed\w*|batchEmbed\w*|moderations|speech)/?$", re.I
)
_MODEL_PATH = re.compile(
    r"completions?$|generate|predict|invoke|converse|/(chat|responses|messages)$", re.I
)
_SIGNS_OF_A_MODEL_CALL = {"prompt", "inputs", "instances", "inputText", "chat_history"}
_HEAD_START = 0.05
"""Seconds. The request gets under way before this thread competes for the interpreter."""


@dataclass
class ProxiedCall:
    """One request and its answer, as bytes."""

    url: URL
    path: str
    headers: Mapping[str, str]
    body: bytes
    time: float = field(default_factory=time.time)
    status: int = 499
    """Until the upstream answers: the client hung up first."""
    answer_headers: Mapping[str, str] = field(default_factory=dict)
    answer: bytearray = field(default_factory=bytearray)
    latency_ms: float = 0
    exchange: Exchange | None = None
    """None if it is not in the recording."""
    ended: bool = False
    secrets: list[str] = field(default_factory=list)

    def keep(self, chunk: bytes) -> None:
        if len(self.answer) < limits.REQUEST_BYTES // 4:
            self.answer += chunk


class Recorder:
    def __init__(
        self, out: Path, upstream: str, profiles: Profiles, on_break: Callable[[Break], None]
    ) -> None:
        counter_for((profiles.given or Provider()).tokens)  # now, not during the first request
        self._writer = RecordingWriter(out, upstream)
        self._decoder = Decoder()
        self._analysis: Analysis | None = Analysis(profiles.terms)
        self._on_break = on_break
        self._unjudged: deque[ProxiedCall] = deque()
        self._warned = False
        self._worker = ThreadPoolExecutor(1, "recorder")

    def began(self, call: ProxiedCall) -> None:
        self._worker.submit(_guarded, self._save_request, call)

    def ended(self, call: ProxiedCall) -> None:
        self._worker.submit(_guarded, self._save_response, call)

    def close(self) -> None:
        self._worker.shutdown()
        self._writer.close()

    def _save_request(self, call: ProxiedCall) -> None:
        time.sleep(min(_HEAD_START, max(0, call.time + _HEAD_START - time.time())))
        if _NOT_A_MODEL_CALL.search(call.path):
            return
        if not is_request(body := _json(call)):
            self._warn_if_for_a_model(call, body)
            return
        call.secrets = credentials(call.headers.items(), call.url.query.items(), body)
        line = {"time": call.time, "path": call.path, "request": without_credentials(body)}
        data = blanked(line, call.secrets)
        # What is judged is what is stored, so that no credential reaches the terminal either.
        converted = convert_at(json.loads(data)["request"], call.path)
        self._writer.request(data)
        call.exchange = self._decoder.decode(converted, call.time)
        self._unjudged.append(call)

    def _save_response(self, call: ProxiedCall) -> None:
        if (exchange := call.exchange) is None:
            return
        given = call.answer_headers
        headers = {name: given[name] for name in USAGE_HEADERS if name in given}
        try:
            text = _answer_text(call)
            line = {"request": exchange.index, "status": call.status, "headers": headers}
            line |= {"latency_ms": round(call.latency_ms, 1), "response": text}
            exchange.response = read_response(text, headers, call.status)
            self._decoder.stored.answer(exchange.index, exchange.response)
            self._writer.response(blanked(line, call.secrets))
        finally:
            call.ended = True
            self._judge()

    def _judge(self) -> None:
        """In the order sent, and each once it is answered, as the usage has the last word."""
        while self._unjudged and self._unjudged[0].ended:
            exchange = self._unjudged.popleft().exchange
            if self._analysis is None or exchange is None:
                continue
            try:
                found = self._analysis.add(exchange)
            except Exception as error:
                self._analysis = None
                warn(f"the analysis failed ({type(error).__name__}). Recording goes on without it.")
            else:
                if found:
                    self._on_break(found)

    def _warn_if_for_a_model(self, call: ProxiedCall, body: Any) -> None:
        socket = call.headers.get("Upgrade", "").lower() == "websocket"
        prompts = isinstance(body, dict) and bool(body.keys() & _SIGNS_OF_A_MODEL_CALL)
        if self._warned or not (socket or prompts or (call.body and _MODEL_PATH.search(call.path))):
            return
        self._warned = True
        why = "WebSockets are not carried" if socket else "we cannot read its API"
        warn(f"{call.path} is passed on, but not recorded: {why}. This is said only once.")


def _guarded(job: Callable[[ProxiedCall], None], call: ProxiedCall) -> None:
    try:
        job(call)
    except Exception as error:
        why = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        warn(f"{call.path} was forwarded, but not fully recorded ({why}).")


def _json(call: ProxiedCall) -> Any:
    data = _decoded(call.body, call.headers)
    return json.loads(data) if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") else None


def _answer_text(call: ProxiedCall) -> str:
    data = _decoded(bytes(call.answer), call.answer_headers)
    if call.answer_headers.get("Content-Type", "").startswith(converse.EVENT_STREAM):
        return "".join(f"data: {compact_json(event)}\n\n" for event in converse.stream_events(data))
    return data.decode(errors="replace")


def _decoded(data: bytes, headers: Mapping[str, str]) -> bytes:
    if (encoding := headers.get("Content-Encoding", "identity")) == "identity":
        return data
    plain = httpx2.Response(200, headers={"Content-Encoding": encoding}, content=data).content
    if data and plain == data:
        raise ValueError(f"cannot undo the encoding {encoding!r}; for br, install brotli")
    return plain
