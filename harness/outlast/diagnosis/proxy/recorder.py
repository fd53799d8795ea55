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

from outlast.diagnosis.explain import Analysis
from outlast.diagnosis.findings import Break
from outlast.diagnosis.traces.apis import PROMPT_FIELDS, is_request
from outlast.diagnosis.traces.outcomes import read_outcome
from outlast.diagnosis.traces.read import Decoder
from outlast.diagnosis.traces.recording import RecordingWriter
from outlast.endpoints.usage import USAGE_HEADERS, at
from outlast.inputs import limits
from outlast.providers.profile import Provider
from outlast.providers.secrets import hide_secrets, is_secret, secrets_in
from outlast.terminal import warn
from outlast.wire.counting import counter_for

# Their bodies look like a model's, but they touch no cache.
_NOT_A_MODEL_CALL = re.compile(r"/(count_tokens|input_tokens|embeddings|moderations|speech)/?$")
_HEAD_START = 0.05
"""Seconds. The request gets under way before this thread competes for the interpreter."""
_SHORTEST_SECRET, _LONGEST_WORD = 8, 15


@dataclass
class Passage:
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

    def began(self, passage: Passage) -> None:
        self._worker.submit(_guarded, self._save_request, passage)

    def ended(self, passage: Passage) -> None:
        self._worker.submit(_guarded, self._save_response, passage)

    def close(self) -> None:
        self._worker.shutdown()
        self._writer.close()

    def _save_request(self, passage: Passage) -> None:
        time.sleep(min(_HEAD_START, max(0, passage.time + _HEAD_START - time.time())))
        if _NOT_A_MODEL_CALL.search(passage.path) or not is_request(body := _json(passage)):
            return
        passage.secrets = _secrets(passage, body)
        body = _without_credentials(body)
        exchange = self._decoder.decode(body, passage.time)
        line = {"time": passage.time, "path": passage.path, "request": body}
        passage.index = self._writer.request(line, passage.secrets)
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

    def _save_response(self, passage: Passage) -> None:
        if passage.index is None:
            return
        given = passage.answer_headers
        headers = {name: given[name] for name in USAGE_HEADERS if name in given}
        text = _decoded(bytes(passage.answer), given).decode(errors="replace")
        line = {"request": passage.index, "status": passage.status, "headers": headers}
        line |= {"latency_ms": round(passage.latency_ms, 1), "response": text}
        self._writer.response(line, passage.secrets)
        self._decoder.stored.answer(passage.index, read_outcome(text, headers, passage.status))


def _guarded(job: Callable[[Passage], None], passage: Passage) -> None:
    try:
        job(passage)
    except Exception as error:
        why = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        warn(f"{passage.path} was forwarded, but not fully recorded ({why}).")


def _json(passage: Passage) -> Any:
    data = _decoded(passage.body, passage.headers)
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


def _secrets(passage: Passage, body: dict[str, Any]) -> list[str]:
    """The request's credentials, to be blanked wherever they turn up, as in an error's text."""
    named = (*passage.headers.items(), *passage.url.query.items())
    values = [value for name, value in named if is_secret(name)]
    values += [value for value in passage.url.query.values() if len(value) > _LONGEST_WORD]
    values += secrets_in(_beside_the_prompt(body))
    pieces = {piece for value in values for piece in (value, *re.split(r"[\s;,=]+", value))}
    # A placeholder key such as "anything" is a word, which prompts may hold too.
    found = [
        piece
        for piece in pieces
        if len(piece) > (_LONGEST_WORD if piece.isalpha() else _SHORTEST_SECRET - 1)
    ]
    return sorted(found, key=len, reverse=True)
