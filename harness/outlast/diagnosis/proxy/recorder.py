"""Saves the calls that pass through the proxy, and looks for cache breaks in them.

One thread saves and another analyses. The last chunk of an answer waits for the saving thread,
though never for long. Nothing waits for the analysis.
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
from outlast.diagnosis.proxy.credentials import find_credentials, redacted_json, without_credentials
from outlast.diagnosis.proxy.end_detector import decompressor_for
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
from outlast.logs.requests.decoding import ExchangeDecoder, convert_at
from outlast.logs.requests.recording import RecordingWriter

# Requests to these paths look like model calls, but they touch no cache.
_NOT_A_MODEL_CALL = re.compile(
    r"[/:](count.?tokens|input_tokens|tokenize|embed\w*|batchEmbed\w*|moderations|speech)/?$", re.I
)
_MODEL_PATH = re.compile(
    r"completions?$|generate|predict|invoke|converse|/(chat|responses|messages)$", re.I
)
_PROMPT_KEYS = {"prompt", "inputs", "instances", "inputText", "chat_history"}
_HEAD_START = 0.05
"""Seconds for a request to get under way before the saving thread competes for the interpreter."""
_LONGEST_WAIT = 2
"""Seconds after which an answer leaves unsaved, as do later ones until the disk catches up."""
_CLIENT_CLOSED_REQUEST = 499
_BOM_AND_WHITESPACE = b"\xef\xbb\xbf \t\r\n"


@dataclass
class ProxiedCall:
    """One request and its answer, as bytes."""

    url: URL
    path: str
    headers: Mapping[str, str]
    body: bytes
    started: float = field(default_factory=time.perf_counter)
    time: float = field(default_factory=time.time)
    status: int = _CLIENT_CLOSED_REQUEST
    """The upstream's status. The default stays only if the client hangs up before an answer."""
    answer_headers: Mapping[str, str] = field(default_factory=dict)
    answer: bytearray = field(default_factory=bytearray)
    index: int | None = None
    """The call's number in the recording, or None if it was not recorded."""
    queued_bytes: int | None = None
    """How much of the answer has been handed over to be saved."""
    saved_text: str | None = None
    exchange: Exchange | None = None
    ended: bool = False
    secrets: list[str] = field(default_factory=list)

    def add_chunk(self, chunk: bytes) -> None:
        """Append a chunk to the stored answer, unless that has reached its size limit."""
        if len(self.answer) < limits.REQUEST_BYTES // 4:
            self.answer += chunk


class Recorder:
    """Writes calls to a recording, and reports each cache break to `on_break`.

    For each call, the proxy calls `start_call`, then `save` whenever the answer may be complete,
    and last `end_call`.
    """

    def __init__(
        self, out: Path, upstream: str, profiles: ProfileChooser, on_break: Callable[[Break], None]
    ) -> None:
        # Loading the tokenizer here keeps it from delaying the first request.
        counter_for((profiles.given or Provider()).tokens)
        self._writer = RecordingWriter(out, upstream)
        self._decoder = ExchangeDecoder()
        self._analysis: TraceAnalyser | None = TraceAnalyser(profiles.for_exchange)
        self._on_break = on_break
        self._pending: deque[ProxiedCall] = deque()
        self._warned = False
        self._saver = ThreadPoolExecutor(1, "recorder")
        self._analyst = ThreadPoolExecutor(1, "analysis")
        self._answer_is_waiting = threading.Event()
        """Set while an answer waits to be saved, which cuts `_HEAD_START` short."""
        self._answers_waiting = 0
        self._overdue: Future[None] | None = None
        """The latest save that an answer did not wait for. No answer waits until it is done."""

    def start_call(self, call: ProxiedCall) -> None:
        """Queue the request to be saved."""
        self._saver.submit(_run_or_warn, self._save_request, call)

    async def save(self, call: ProxiedCall) -> None:
        """Return once the answer so far is on disk, or the disk has failed or proved too slow."""
        saving = self._queue_answer(call) if call.body else None
        if saving is None:
            return
        if self._overdue and not self._overdue.done():
            self._overdue = saving
            return
        self._answers_waiting += 1
        self._answer_is_waiting.set()
        try:
            # Unlike `wait_for`, this leaves the job queued when it gives up or is cancelled.
            await asyncio.wait([asyncio.wrap_future(saving)], timeout=_LONGEST_WAIT)
        finally:
            self._answers_waiting -= 1
            if not self._answers_waiting:
                self._answer_is_waiting.clear()
        if not saving.done():
            if self._overdue is None:
                warn("the disk is slow, so some answers are passed on before they are saved.")
            self._overdue = saving

    def end_call(self, call: ProxiedCall) -> None:
        """Queue the rest of the answer to be saved, and then the call to be analysed."""
        self._queue_answer(call)
        # The job passes through the saver's queue, so that it starts after the call is saved.
        self._saver.submit(self._analyst.submit, _run_or_warn, self._analyse, call)

    def close(self) -> None:
        """Finish the queued work, and close the recording."""
        self._saver.shutdown()
        self._analyst.shutdown()
        self._writer.close()

    def _queue_answer(self, call: ProxiedCall) -> Future[None] | None:
        """Queue the answer so far to be saved, and return that job, or None if nothing is new."""
        if call.queued_bytes == len(call.answer):
            return None
        call.queued_bytes = len(call.answer)
        latency_ms = (time.perf_counter() - call.started) * 1000
        job = partial(self._save_response, bytes(call.answer), latency_ms)
        return self._saver.submit(_run_or_warn, job, call)

    def _save_request(self, call: ProxiedCall) -> None:
        self._answer_is_waiting.wait(max(0, call.started + _HEAD_START - time.perf_counter()))
        if _NOT_A_MODEL_CALL.search(call.path):
            return
        body = _json_body(call)
        if not is_request(body):
            self._warn_if_model_call(call, body)
            return
        call.secrets = find_credentials(call.headers.items(), call.url.query.items(), body)
        line = {"time": call.time, "path": call.path, "request": without_credentials(body)}
        line["index"] = self._writer.count
        data = redacted_json(line, call.secrets)
        # The analysis reads the redacted copy, so that no credential reaches the terminal either.
        converted = convert_at(json.loads(data)["request"], call.path)
        call.index = self._writer.request(data)
        self._analyst.submit(_run_or_warn, partial(self._decode, converted), call)

    def _save_response(self, answer: bytes, latency_ms: float, call: ProxiedCall) -> None:
        if call.index is None:
            return
        text = _answer_text(answer, call.answer_headers)
        earlier = call.saved_text
        call.saved_text = text
        # What follows a stream's last event is worth another line only if it says something.
        if earlier is None or text[len(earlier) :].replace(f"data: {DONE}", "").strip():
            line = {"request": call.index, "status": call.status, "headers": _usage_headers(call)}
            line |= {"latency_ms": round(latency_ms, 1), "response": text}
            self._writer.response(redacted_json(line, call.secrets))

    def _decode(self, converted: ParsedRequest, call: ProxiedCall) -> None:
        call.exchange = self._decoder.decode(converted, call.time)
        self._pending.append(call)

    def _analyse(self, call: ProxiedCall) -> None:
        if (exchange := call.exchange) is None:
            return
        try:
            exchange.response = read_response(call.saved_text, _usage_headers(call), call.status)
            self._decoder.answer(exchange.index, exchange.response)
        finally:
            call.ended = True
            self._find_breaks()

    def _find_breaks(self) -> None:
        """Analyse the calls in the order sent. Each waits for its answer, whose usage decides."""
        while self._pending and self._pending[0].ended:
            exchange = self._pending.popleft().exchange
            if self._analysis is None or exchange is None:
                continue
            try:
                cache_break = self._analysis.add(exchange)
            except Exception as error:
                self._analysis = None
                warn(f"the analysis failed ({type(error).__name__}). Recording goes on without it.")
            else:
                if cache_break:
                    self._on_break(cache_break)

    def _warn_if_model_call(self, call: ProxiedCall, body: Any) -> None:
        """Warn, once, if a request that cannot be recorded looks like a model call."""
        is_websocket = call.headers.get("Upgrade", "").lower() == "websocket"
        has_prompt = isinstance(body, dict) and bool(body.keys() & _PROMPT_KEYS)
        has_model_path = call.body and _MODEL_PATH.search(call.path)
        if self._warned or not (is_websocket or has_prompt or has_model_path):
            return
        self._warned = True
        why = "WebSockets are not carried" if is_websocket else "we cannot read its API"
        warn(f"{call.path} is passed on, but not recorded: {why}. This warning is shown only once.")


def _run_or_warn(job: Callable[[ProxiedCall], None], call: ProxiedCall) -> None:
    """Run a job, and turn any failure into a warning, since recording must not stop the proxy."""
    try:
        job(call)
    except Exception as error:
        why = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        warn(f"{call.path} was forwarded, but not fully recorded ({why}).")


def _json_body(call: ProxiedCall) -> Any:
    """Return the request's body as a JSON object, or None if it does not start like one."""
    data = _decompress(call.body, call.headers)
    return json.loads(data) if data.lstrip(_BOM_AND_WHITESPACE).startswith(b"{") else None


def _usage_headers(call: ProxiedCall) -> dict[str, str]:
    headers = call.answer_headers
    return {name: headers[name] for name in USAGE_HEADERS if name in headers}


def _answer_text(answer: bytes, headers: Mapping[str, str]) -> str:
    """Return an answer as text. Bedrock's binary event stream becomes server-sent events."""
    data = _decompress(answer, headers)
    if headers.get("Content-Type", "").startswith(converse.EVENT_STREAM):
        return "".join(f"data: {compact_json(event)}\n\n" for event in converse.stream_events(data))
    return data.decode(errors="replace")


def _decompress(data: bytes, headers: Mapping[str, str]) -> bytes:
    """Return `data` with its Content-Encoding undone."""
    if (encoding := headers.get("Content-Encoding", "identity")) == "identity":
        return data
    if decompressor := decompressor_for(headers):
        # A stream's last event comes before the end of its compressed data, which httpx2 needs.
        with suppress(zlib.error):
            return decompressor.decompress(data)
    plain = httpx2.Response(200, headers={"Content-Encoding": encoding}, content=data).content
    if data and plain == data:
        raise ValueError(f"cannot undo the encoding {encoding!r}; for br, install brotli")
    return plain
