"""From a path to its exchanges, one at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.fields import Record, as_str, at
from outlast.io.read.folders import is_recording, is_run
from outlast.io.read.json_files import OnBadLine, parse_json, read_json
from outlast.io.read.numbers import parse_time
from outlast.io.read.text import read_byte_lines
from outlast.io.write.terminal import warn
from outlast.llm.prompt.messages import Message
from outlast.llm.protocols.request import ParsedRequest, convert, is_request
from outlast.llm.protocols.response import Response, read_response
from outlast.llm.traffic.conversations import sort_into_conversations
from outlast.llm.traffic.exchange import Exchange
from outlast.llm.traffic.previous_response import StoredResponses
from outlast.logs.requests.lines import Damaged, read_records, warn_of
from outlast.logs.requests.recording import read_recording
from outlast.logs.requests.runs import read_run_exchanges

_BODY_PLACES = ("request.body", "request", "body")
_PATH_PLACES = ("path", "url", "request.url")
_MODEL_IN_PATH = re.compile(
    r"/models?/(\S+?)(?::\w*(?:generateContent|rawPredict)|/(?:converse|invoke))", re.I
)

TraceLine = tuple[str, Any, Response | None]
"""Where a record is, the record, and its response if that is kept apart."""


def is_trace_folder(path: Path) -> bool:
    return is_run(path) or is_recording(path)


def holds_request(record: Record) -> bool:
    return any(_bodies(record))


def has_request_line(path: Path) -> bool:
    """Whether any whole line of a file is a request, whatever has become of the others."""
    return any(isinstance(line, dict) and holds_request(line) for _, line in read_records(path))


def read_exchanges(path: Path, on_damaged: OnBadLine = None) -> Iterator[Exchange]:
    if is_run(path):
        return read_run_exchanges(path)
    if is_recording(path):
        return _of_lines(path, read_recording(path), lenient=True)
    if path.is_dir():
        raise InputError(
            f"{path}: this folder is neither a run nor a recording. Name one, or a JSON Lines file."
        )
    if (document := _document(path)) is not None:
        entries = enumerate(document if isinstance(document, list) else [document])
        return _of_lines(path, ((f"{path}: entry {n}", record, None) for n, record in entries))
    return _of_lines(path, _file_lines(path, on_damaged), lenient=True)


def exchanges_in(records: Iterable[Any]) -> Iterator[Exchange]:
    """Of a trace that is given as data. An SDK's objects count as the JSON that they stand for."""

    def lines() -> Iterator[TraceLine]:
        for index, record in enumerate(records):
            place = f"trace[{index}]"
            try:
                # A copy, too: messages are interned, and the caller may go on changing these.
                yield place, json.loads(json.dumps(record, default=_plain)), None
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(f"{place}: {error}. Give what JSON can hold.") from None

    return _of_lines("trace", lines())


def _plain(value: object) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return to_jsonable_python(value)


def convert_at(body: Record, path: str) -> ParsedRequest:
    """Gemini, Bedrock and Vertex name the model in the path of a request, not in its body."""
    named = _MODEL_IN_PATH.search(unquote(path))
    return convert({"model": named[1]} | body if named else body)


class ExchangeDecoder:
    """Turns request bodies into exchanges, in the order in which they were sent."""

    def __init__(self) -> None:
        self.count = 0
        self.stored = StoredResponses()

    def decode(self, converted: ParsedRequest, time: float | None) -> Exchange:
        exchange = Exchange(self.count, converted.request, converted.places, time)
        set_aside_billing_line(exchange)
        if converted.may_be_stored:
            self.stored.restore(exchange)
        self.count += 1
        return exchange


def _of_lines(
    path: Path | str, lines: Iterable[TraceLine], *, lenient: bool = False
) -> Iterator[Exchange]:
    """If `lenient`, a record that cannot be read is left out, as long as another can be."""
    decoder, gap = ExchangeDecoder(), 0
    skipped: list[str] = []
    cut: list[str] = []
    damaged: list[Damaged] = []
    for place, record, response in lines:
        try:
            found = (
                record if isinstance(record, Damaged) else _read(decoder, place, record, response)
            )
        except InputError as error:
            if not lenient:
                raise
            found = Damaged(str(error))
        if found is None:
            skipped.append(place)
        elif isinstance(found, Damaged):
            damaged.append(found)
            gap = decoder.count
        else:
            found.gap = gap
            cut += [place] * found.response.counts_lost
            yield found
    if damaged and not decoder.count:
        raise InputError(damaged[0].problem)
    if not decoder.count:
        raise InputError(
            f"{path}: no request here has `messages`, `input` or `contents`, and it is no log that "
            "`outlast import` knows. Give request bodies, one to a line, as `outlast record` does."
        )
    warn_of([each for each in damaged if not each.reported])
    if cut:
        warn(
            f"{cut[0]}: its response was cut or damaged before the final token counts, so its cost "
            f"is not known exactly. Such responses: {len(cut)}."
        )
    if skipped:
        warn(f"{skipped[0]}: not a request to a model. Left out and not counted: {len(skipped)}.")


def _read(
    decoder: ExchangeDecoder, place: str, record: Any, response: Response | None
) -> Exchange | None:
    """The exchange in a record, or None if it holds no request to a model."""
    if not isinstance(record, dict):
        raise InputError(f"{place}: this is not a JSON object. Give one request to a line.")
    try:
        if (body := _body(record, place)) is None:
            return None
        time, response = record.get("time"), response or _response(record)
        converted = convert_at(body, " ".join(as_str(at(record, name)) for name in _PATH_PLACES))
        exchange = decoder.decode(converted, None if time in (None, "") else parse_time(time))
    except ValueError as error:
        raise InputError(f"{place}: {error}. Repair or remove this request.") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON nests too deeply. Flatten it.") from None
    exchange.response = response
    decoder.stored.answer(exchange.index, response)
    return exchange


def _file_lines(path: Path, on_damaged: OnBadLine) -> Iterator[TraceLine]:
    for number, record in read_records(path):
        if on_damaged and isinstance(record, Damaged) and not record.unfinished:
            on_damaged(number)
            yield f"{path}:{number}", record._replace(reported=True), None
        else:
            yield f"{path}:{number}", record, None


def _document(path: Path) -> Any:
    """A JSON array of requests, or one indented request. None if the file is JSON Lines."""
    with closing(read_byte_lines(path)) as lines:
        stripped = (line.removeprefix(b"\xef\xbb\xbf").strip() for line in lines)
        first = next(filter(None, stripped), b"")
    if not (first.startswith(b"[") or first == b"{"):
        return None
    try:
        return read_json(path, limits.DOCUMENT_BYTES)
    except InputError:
        # What is left of a damaged first line can look like the start of a document.
        if first != b"[" and has_request_line(path):
            return None
        raise


def _bodies(record: Record) -> Iterator[Any]:
    """What may be a request: the record, or something in it, which may be quoted."""
    for body in (record, *(at(record, name) for name in _BODY_PLACES)):
        if is_request(body) or (isinstance(body, str) and body.lstrip().startswith("{")):
            yield body


def _body(record: Record, place: str) -> Record | None:
    quoted = f"{place}: in the quoted request"
    bodies = (parse_json(b, quoted) if isinstance(b, str) else b for b in _bodies(record))
    return next(filter(is_request, bodies), None)


def _response(record: dict[str, Any]) -> Response:
    response = record.get("response")
    given = (record.get("status"), at(response, "status"), at(response, "status_code"))
    status = next((int(code) for code in map(str, given) if code.isdecimal()), 200)
    return read_response(at(response, "body") or response, status=status)


_LINE = re.compile(r"x-anthropic-billing-header:( *[\w-]+=[^;\n]*;?)*\s*")


def set_aside_billing_line(exchange: Exchange) -> None:
    """So that it does not make each request look like a break with the one before."""
    request = exchange.request
    if not request.system_length or not (line := _LINE.match(request.messages[0].parts[0][0])):
        return
    system, rest = request.messages[0].body, line.string[line.end() :]
    content = system["content"]
    parts = content[1:] if isinstance(content, list) else []
    if rest:
        first = content[0] if isinstance(content, list) else None
        parts = [(first if isinstance(first, dict) else {"type": "text"}) | {"text": rest}, *parts]
    messages = (Message.of(system | {"content": parts}), *request.messages[1:])
    exchange.request, exchange.billing_line = replace(request, messages=messages), line[0].strip()


def read_conversations(path: Path, on_damaged: OnBadLine = None) -> list[tuple[int, Exchange]]:
    """Every exchange of a trace in order, with the number of its conversation, from 0."""
    return sort_into_conversations(read_exchanges(path, on_damaged))
