"""Saving and analysing what passes, on a thread that no request waits for."""

import json
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2
from yarl import URL

from outlast.apis.request import PROMPT_FIELDS, is_request
from outlast.apis.response import read_response
from outlast.apis.usage import USAGE_HEADERS
from outlast.diagnosis.explain import Analysis
from outlast.diagnosis.findings import Break
from outlast.display.terminal import warn
from outlast.inputs import limits
from outlast.inputs.fields import at
from outlast.providers.profile import Provider
from outlast.providers.secrets import hide_secrets, is_secret, secrets_in
from outlast.traces.read import Decoder
from outlast.traces.recording import RecordingWriter
from outlast.wire.counting import counter_for

# Their bodies look like a model's, but they touch no cache.
_NOT_A_MODEL_CALL = re.compile(r"/(count_tokens|input_tokens|embeddings|moderations|speech)/?$")
_HEAD_START = 0.05
"""Seconds. The request gets under way before this thread competes for the interpreter."""
_SHORTEST_SECRET, _LONGEST_WORD = 8, 15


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
    index: int | None = None
    """Its place in the recording. None if it is not a call to a model."""
    secrets: list[str] = field(default_factory=list)

    def keep(self, chunk: bytes) -> None:
        if len(self.answer) < limits.REQUEST_BYTES // 4:
            self.answer += chunk


class Recorder:
    def __init__(
        self, out: Path, upstream: str, provider: Provider, on_break: Callable[[Break], None]
    ) -> None:
        counter_for(provider.tokens)  # loaded now, not during the first request
        self._writer = RecordingWriter(out, upstream)
        self._decoder = Decoder()
        self._analysis: Analysis | None = Analysis(lambda trial: provider)
        self._on_break = on_break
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
        if _NOT_A_MODEL_CALL.search(call.path) or not is_request(body := _json(call)):
            return
        call.secrets = _secrets(call, body)
        body = _without_credentials(body)
        exchange = self._decoder.decode(body, call.time)
        line = {"time": call.time, "path": call.path, "request": body}
        call.index = self._writer.request(line, call.secrets)
        if self._analysis is None:
            return
        try:
            found = self._analysis.add(exchange)
        except Exception as error:
            self._analysis = None
            warn(f"the analysis failed ({type(error).__name__}). Recording goes on without it.")
        else:
            if found:
                self._on_break(found)

    def _save_response(self, call: ProxiedCall) -> None:
        if call.index is None:
            return
        given = call.answer_headers
        headers = {name: given[name] for name in USAGE_HEADERS if name in given}
        text = _decoded(bytes(call.answer), given).decode(errors="replace")
        line = {"request": call.index, "status": call.status, "headers": headers}
        line |= {"latency_ms": round(call.latency_ms, 1), "response": text}
        self._writer.response(line, call.secrets)
        self._decoder.stored.answer(call.index, read_response(text, headers, call.status))


def _guarded(job: Callable[[ProxiedCall], None], call: ProxiedCall) -> None:
    try:
        job(call)
    except Exception as error:
        why = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        warn(f"{call.path} was forwarded, but not fully recorded ({why}).")


def _json(call: ProxiedCall) -> Any:
    data = _decoded(call.body, call.headers)
    return json.loads(data) if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") else None


def _decoded(data: bytes, headers: Mapping[str, str]) -> bytes:
    if (encoding := headers.get("Content-Encoding", "identity")) == "identity":
        return data
    plain = httpx2.Response(200, headers={"Content-Encoding": encoding}, content=data).content
    if data and plain == data:
        raise ValueError(f"cannot undo the encoding {encoding!r}; for br, install brotli")
    return plain


def _beside_the_prompt(body: dict[str, Any]) -> dict[str, Any]:
    """The fields that may hold a credential. A tool's schema only names its `password`."""
    fields = {name: value for name, value in body.items() if name not in PROMPT_FIELDS}
    tools = body.get("tools")
    servers = [t for t in tools if at(t, "type") == "mcp"] if isinstance(tools, list) else []
    return {**fields, "tools": servers}


def _without_credentials(body: dict[str, Any]) -> dict[str, Any]:
    hidden: dict[str, Any] = hide_secrets(_beside_the_prompt(body))
    servers = iter(hidden.pop("tools"))
    if isinstance(tools := body.get("tools"), list):
        hidden["tools"] = [next(servers) if at(tool, "type") == "mcp" else tool for tool in tools]
    return body | hidden


def _secrets(call: ProxiedCall, body: dict[str, Any]) -> list[str]:
    """The request's credentials, to be blanked wherever they turn up, as in an error's text."""
    named = (*call.headers.items(), *call.url.query.items())
    values = [value for name, value in named if is_secret(name)]
    values += [value for value in call.url.query.values() if len(value) > _LONGEST_WORD]
    values += secrets_in(_beside_the_prompt(body))
    pieces = {piece for value in values for piece in (value, *re.split(r"[\s;,=]+", value))}
    # A placeholder key such as "anything" is a word, which prompts may hold too.
    found = [
        piece
        for piece in pieces
        if len(piece) > (_LONGEST_WORD if piece.isalpha() else _SHORTEST_SECRET - 1)
    ]
    return sorted(found, key=len, reverse=True)
