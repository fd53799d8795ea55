"""Reads the exchanges, each a request with its response, from a trace, a recording or a run.

A trace is a file of request bodies: JSON Lines, a JSON array or a single request. Each record is
either the body itself, or an object that holds the body beside its time and its response.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.fields import Record, as_str, at
from outlast.io.read.folders import is_recording, is_run
from outlast.io.read.json_files import (
    DamagedLine,
    first_lines,
    parse_json,
    read_json,
    read_json_lines,
    yield_damage,
)
from outlast.io.read.numbers import parse_time
from outlast.io.write.terminal import warn
from outlast.llm.protocols.request import is_request
from outlast.llm.protocols.response import Response, read_response
from outlast.llm.traffic.conversations import sort_into_conversations
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.requests.damage import DamageWarnings
from outlast.logs.requests.decoding import ExchangeDecoder, convert_at
from outlast.logs.requests.recording import read_recording
from outlast.logs.requests.runs import read_run_exchanges

# These are the keys under which other tools record a request's body and its URL.
_BODY_KEYS = ("request.body", "request", "body")
_URL_KEYS = ("path", "url", "request.url")

_PlacedRecord = tuple[str, Any, Response | None]
"""A record's place for messages, the record, and its response if another file holds that."""
_OnDamagedLine = Callable[[int], None] | None


def read_exchanges(path: Path, on_damaged: _OnDamagedLine = None) -> Iterator[Exchange]:
    """Yield the exchanges of a trace, a recording or a run folder, in the order of sending.

    A damaged line is left out with a warning. If `on_damaged` is given, it receives the number of
    each finished line of a trace that is not JSON, in place of that warning.
    """
    if is_run(path):
        return read_run_exchanges(path)
    if is_recording(path):
        return _decode_records(path, read_recording(path), lenient=True)
    if path.is_dir():
        raise InputError(
            f"{path}: this folder is neither a run nor a recording. Name one, or a JSON Lines file."
        )
    document = _read_document(path)
    if document is not None:
        entries = enumerate(document if isinstance(document, list) else [document], 1)
        return _decode_records(path, ((f"{path}: entry {n}", entry, None) for n, entry in entries))
    lines = read_json_lines(path, yield_damage)
    records = ((f"{path}:{number}", record, None) for number, record in lines)
    return _decode_records(path, records, lenient=True, on_damaged=on_damaged)


def read_conversations(path: Path, on_damaged: _OnDamagedLine = None) -> list[tuple[int, Exchange]]:
    """Return every exchange of a trace in order, with the number of its conversation, from 0."""
    return sort_into_conversations(read_exchanges(path, on_damaged))


def exchanges_in(records: Iterable[Any]) -> Iterator[Exchange]:
    """Yield the exchanges of a trace that is given as Python data, which may hold SDK objects."""

    def placed_records() -> Iterator[_PlacedRecord]:
        for index, record in enumerate(records):
            place = f"trace[{index}]"
            try:
                # This also makes a copy, as messages are interned and the caller may change them.
                yield place, json.loads(json.dumps(record, default=_to_jsonable)), None
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(f"{place}: {error}. Give what JSON can hold.") from None

    return _decode_records("trace", placed_records())


def is_trace_folder(path: Path) -> bool:
    """Whether `path` is a folder that holds whole requests: a run or a recording."""
    return is_run(path) or is_recording(path)


def holds_request(record: Record) -> bool:
    """Whether a record is a request body, or seems to contain one."""
    return any(_possible_bodies(record))


def has_request_line(path: Path) -> bool:
    """Whether any line of a file is a request, even if other lines are damaged."""
    lines = read_json_lines(path, yield_damage)
    return any(isinstance(record, dict) and holds_request(record) for _, record in lines)


def _decode_records(
    source: Path | str,
    records: Iterable[_PlacedRecord],
    *,
    lenient: bool = False,
    on_damaged: _OnDamagedLine = None,
) -> Iterator[Exchange]:
    """Yield the exchange in each record, and then warn about what was left out.

    If `lenient`, a record that cannot be read is left out, as long as another one can be read.
    """
    decoder = ExchangeDecoder()
    damage = DamageWarnings()
    first_problem = None
    index_after_damage = 0
    non_requests: list[str] = []
    cut_responses: list[str] = []
    for place, record, response in records:
        try:
            exchange = _decode_record(decoder, place, record, response)
        except InputError as error:
            if not lenient:
                raise
            first_problem = first_problem or str(error)
            index_after_damage = decoder.count
            is_not_json = isinstance(record, DamagedLine)
            if on_damaged and is_not_json and not record.is_unfinished:
                on_damaged(record.number)
            else:
                damage.add(str(error), is_unfinished=is_not_json and record.is_unfinished)
            continue
        if exchange is None:
            non_requests.append(place)
            continue
        exchange.gap = index_after_damage
        if exchange.response.counts_lost:
            cut_responses.append(place)
        yield exchange
    if not decoder.count:
        raise InputError(first_problem) if first_problem else _no_request_error(source)
    damage.show()
    _warn_of_uncounted(cut_responses, non_requests)


def _no_request_error(source: Path | str) -> InputError:
    return InputError(
        f"{source}: no request here has `messages`, `input` or `contents`, and it is not a log "
        "that `outlast import` knows. Give request bodies, one to a line, as `outlast record` "
        "does."
    )


def _warn_of_uncounted(cut_responses: list[str], non_requests: list[str]) -> None:
    """Warn once for each list of places that is not empty."""
    if cut_responses:
        warn(
            f"{cut_responses[0]}: its response was cut or damaged before the final token counts, "
            f"so its cost is not known exactly. Such responses: {len(cut_responses)}."
        )
    if non_requests:
        warn(
            f"{non_requests[0]}: not a request to a model. "
            f"Left out and not counted: {len(non_requests)}."
        )


def _decode_record(
    decoder: ExchangeDecoder, place: str, record: Any, response: Response | None
) -> Exchange | None:
    """Return the exchange in a record, or None if the record holds no request to a model."""
    if isinstance(record, DamagedLine):
        raise InputError(record.problem)
    if not isinstance(record, dict):
        raise InputError(f"{place}: this is not a JSON object. Give one request to a line.")
    try:
        body = _request_body(record, place)
        if body is None:
            return None
        response = response or _response_in(record)
        converted = convert_at(body, " ".join(as_str(at(record, key)) for key in _URL_KEYS))
        time = record.get("time")
        exchange = decoder.decode(converted, None if time in (None, "") else parse_time(time))
    except ValueError as error:
        raise InputError(f"{place}: {error}. Repair or remove this request.") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON nests too deeply. Flatten it.") from None
    exchange.response = response
    decoder.answer(exchange.index, response)
    return exchange


def _read_document(path: Path) -> Any:
    """Return a JSON array of requests or one indented request, or None if this is JSON Lines."""
    first_line = b"".join(first_lines(path, 1)).strip()
    if not (first_line.startswith(b"[") or first_line == b"{"):
        return None
    try:
        return read_json(path, limits.DOCUMENT_BYTES)
    except InputError:
        # What is left of a damaged first line can look like the start of a document.
        if first_line != b"[" and has_request_line(path):
            return None
        raise


def _possible_bodies(record: Record) -> Iterator[Any]:
    """Yield the record and its fields if they are requests, or strings that may quote one."""
    for body in (record, *(at(record, key) for key in _BODY_KEYS)):
        if is_request(body) or (isinstance(body, str) and body.lstrip().startswith("{")):
            yield body


def _request_body(record: Record, place: str) -> Record | None:
    for candidate in _possible_bodies(record):
        is_quoted = isinstance(candidate, str)
        body = parse_json(candidate, f"{place}: in the quoted request") if is_quoted else candidate
        if is_request(body):
            return dict(body)
    return None


def _response_in(record: Record) -> Response:
    response = record.get("response")
    statuses = (record.get("status"), at(response, "status"), at(response, "status_code"))
    status = next((int(code) for code in map(str, statuses) if code.isdecimal()), 200)
    return read_response(at(response, "body") or response, status=status)


def _to_jsonable(value: object) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return to_jsonable_python(value)
