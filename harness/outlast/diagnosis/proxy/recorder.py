"""Saving what passes on one thread, and analysing it on another.

The end of an answer waits for the first, though never for long. Nothing waits for the second.
"""

import asyncio
import json
import re
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from yarl import URL

from outlast.diagnosis.explain.explain import TraceAnalyser
from outlast.diagnosis.explain.findings import Break
from outlast.diagnosis.explain.profiles import ProfileChooser
from outlast.diagnosis.proxy.credentials import blanked, credentials, without_credentials
from outlast.diagnosis.proxy.ending import unpacker_for
from outlast.io.read import limits
from outlast.io.write.terminal import warn
from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.messages import compact_json
from outlast.llm.protocols import converse
from outlast.llm.protocols.request import ParsedRequest, is_request
from outlast.llm.protocols.response import read_response
from outlast.llm.protocols.streams import DONE
from outlast.llm.protocols.usage import USAGE_HEADERS
from outlast.llm.providers.profile import Provider
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.requests.read import ExchangeDecoder, convert_at
from outlast.logs.requests.recording import RecordingWriter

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
_LONGEST_WAIT = 2
"""Seconds. After that an answer leaves unsaved, as do later ones until the disk catches up."""


@dataclass
class ProxiedCall:
    """One request and its answer, as bytes."""

    url: URL
    path: str
    headers: Mapping[str, str]
    body: bytes
    started: float = field(default_factory=time.perf_counter)
    time: float = field(default_factory=time.time)
    status: int = 499
    """Until the upstream answers: the client hung up first."""
    answer_headers: Mapping[str, str] = field(default_factory=dict)
    answer: bytearray = field(default_factory=bytearray)
    index: int | None = None
    """Its number in the recording. None if it is not there."""
    queued_bytes: int | None = None
    """How much of the answer has been handed over to be saved."""
    saved_text: str | None = None
    exchange: Exchange | None = None
    ended: bool = False
    secrets: list[str] = field(default_factory=list)

    def keep(self, chunk: bytes) -> None:
        if len(self.answer) < limits.REQUEST_BYTES // 4:
            self.answer += chunk


class Recorder:
    def __init__(
        self, out: Path, upstream: str, profiles: ProfileChooser, on_break: Callable[[Break], None]
    ) -> None:
        counter_for((profiles.given or Provider()).tokens)  # now, not during the first request
        self._writer = RecordingWriter(out, upstream)
        self._decoder = ExchangeDecoder()
        self._analysis: TraceAnalyser | None = TraceAnalyser(profiles.terms)
        self._on_break = on_break
        self._unjudged: deque[ProxiedCall] = deque()
        self._warned = False
        self._saver = ThreadPoolExecutor(1, "recorder")
        self._analyst = ThreadPoolExecutor(1, "analysis")
        self._awaited = threading.Event()
        """Set while an answer waits to be saved, which ends a head start."""
        self._waiting = 0
        self._overdue: Future[None] | None = None

    def began(self, call: ProxiedCall) -> None:
        self._saver.submit(_guarded, self._save_request, call)

    async def save(self, call: ProxiedCall) -> None:
        """Return once the answer so far is on disk, or the disk has failed or proved too slow."""
        if not call.body or (saving := self._queue_answer(call)) is None:
            return
        if self._overdue and not self._overdue.done():
            self._overdue = saving
            return
        self._waiting += 1
        self._awaited.set()
        try:
            # Unlike `wait_for`, this leaves the job queued when it gives up or is cancelled.
            await asyncio.wait([asyncio.wrap_future(saving)], timeout=_LONGEST_WAIT)
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._awaited.clear()
        if not saving.done():
            if self._overdue is None:
                warn("the disk is slow, so some answers are passed on before they are saved.")
            self._overdue = saving

    def ended(self, call: ProxiedCall) -> None:
        self._queue_answer(call)
        # By way of the saver, so that the analysis hears of it after the call was saved.
        self._saver.submit(self._analyst.submit, _guarded, self._analyse, call)

    def close(self) -> None:
        self._saver.shutdown()
        self._analyst.shutdown()
        self._writer.close()

    def _queue_answer(self, call: ProxiedCall) -> Future[None] | None:
        if call.queued_bytes == len(call.answer):
            return None
        call.queued_bytes = len(call.answer)
        latency_ms = (time.perf_counter() - call.started) * 1000
        job = partial(self._save_response, bytes(call.answer), latency_ms)
        return self._saver.submit(_guarded, job, call)

    def _save_request(self, call: ProxiedCall) -> None:
        self._awaited.wait(max(0, call.started + _HEAD_START - time.perf_counter()))
        if _NOT_A_MODEL_CALL.search(call.path):
            return
        if not is_request(body := _json(call)):
            self._warn_if_for_a_model(call, body)
            return
        call.secrets = credentials(call.headers.items(), call.url.query.items(), body)
        line = {"time": call.time, "path": call.path, "request": without_credentials(body)}
        line["index"] = self._writer.count
        data = blanked(line, call.secrets)
        # What is judged is what is stored, so that no credential reaches the terminal either.
        converted = convert_at(json.loads(data)["request"], call.path)
        call.index = self._writer.request(data)
        self._analyst.submit(_guarded, partial(self._decode, converted), call)

    def _save_response(self, answer: bytes, latency_ms: float, call: ProxiedCall) -> None:
        if call.index is None:
            return
        text, earlier = _answer_text(answer, call.answer_headers), call.saved_text
        call.saved_text = text
        # What follows a stream's last event is worth another line only if it says something.
        if earlier is None or text[len(earlier) :].replace(f"data: {DONE}", "").strip():
            line = {"request": call.index, "status": call.status, "headers": _usage_headers(call)}
            line |= {"latency_ms": round(latency_ms, 1), "response": text}
            self._writer.response(blanked(line, call.secrets))

    def _decode(self, converted: ParsedRequest, call: ProxiedCall) -> None:
        call.exchange = self._decoder.decode(converted, call.time)
        self._unjudged.append(call)

    def _analyse(self, call: ProxiedCall) -> None:
        if (exchange := call.exchange) is None:
            return
        try:
            exchange.response = read_response(call.saved_text, _usage_headers(call), call.status)
            self._decoder.stored.answer(exchange.index, exchange.response)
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


def _usage_headers(call: ProxiedCall) -> dict[str, str]:
    given = call.answer_headers
    return {name: given[name] for name in USAGE_HEADERS if name in given}


def _answer_text(answer: bytes, headers: Mapping[str, str]) -> str:
    data = _decoded(answer, headers)
    if headers.get("Content-Type", "").startswith(converse.EVENT_STREAM):
        return "".join(f"data: {compact_json(event)}\n\n" for event in converse.stream_events(data))
    return data.decode(errors="replace")


def _decoded(data: bytes, headers: Mapping[str, str]) -> bytes:
    if (encoding := headers.get("Content-Encoding", "identity")) == "identity":
        return data
    if unpacker := unpacker_for(headers):
        # A stream's last event comes before the end of its compressed data, which httpx2 needs.
        with suppress(zlib.error):
            return unpacker.decompress(data)
    plain = httpx2.Response(200, headers={"Content-Encoding": encoding}, content=data).content
    if data and plain == data:
        raise ValueError(f"cannot undo the encoding {encoding!r}; for br, install brotli")
    return plain
