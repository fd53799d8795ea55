"""From a path to its exchanges, one at a time."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from outlast.apis.request import convert, is_request
from outlast.display.terminal import warn
from outlast.errors import InputError
from outlast.inputs import limits
from outlast.inputs.fields import at
from outlast.inputs.json_files import parse_json, read_json, read_json_lines
from outlast.inputs.text import read_lines
from outlast.ledger.folder import is_run
from outlast.traces.exchange import Exchange, Outcome
from outlast.traces.outcomes import read_outcome
from outlast.traces.recording import is_recording, read_recording
from outlast.traces.runs import read_run_exchanges
from outlast.traces.stored import StoredResponses

_BODY_PLACES = ("request.body", "request", "body")
_LATEST_SECONDS = 1e11  # a larger time since 1970 is in milliseconds or finer

Line = tuple[str, Any, Outcome | None]
"""Where a record is, the record, and its outcome if that is kept apart."""


def read_exchanges(path: Path) -> Iterator[Exchange]:
    if is_run(path):
        return read_run_exchanges(path)
    if is_recording(path):
        return _of_lines(path, read_recording(path))
    if path.is_dir():
        raise InputError(
            f"{path}: this folder is neither a run nor a recording. Name one, or a JSON Lines file."
        )
    return _of_lines(path, _file_lines(path))


class Decoder:
    """Turns request bodies into exchanges, in the order in which they were sent."""

    def __init__(self) -> None:
        self.count = 0
        self.stored = StoredResponses()

    def decode(self, body: dict[str, Any], time: float | None) -> Exchange:
        converted = convert(body)
        exchange = Exchange(self.count, converted.request, converted.places, time)
        if "messages" not in body:
            self.stored.restore(exchange)
        self.count += 1
        return exchange


def _of_lines(path: Path, lines: Iterable[Line]) -> Iterator[Exchange]:
    decoder = Decoder()
    skipped: list[str] = []
    for place, record, outcome in lines:
        if not isinstance(record, dict):
            raise InputError(f"{place}: this is not a JSON object. Give one request to a line.")
        try:
            if (body := _body(record, place)) is None:
                skipped.append(place)
                continue
            exchange = decoder.decode(body, _seconds(record.get("time")))
            exchange.outcome = outcome or _outcome(record)
        except ValueError as error:
            raise InputError(f"{place}: {error}. Repair or remove this request.") from None
        except RecursionError:
            raise InputError(f"{place}: the JSON nests too deeply. Flatten it.") from None
        decoder.stored.answer(exchange.index, exchange.outcome)
        yield exchange
    if not decoder.count:
        raise InputError(
            f"{path}: no request here has `messages` or `input`. Give request bodies, one to a "
            "line; `outlast record` captures them, and `outlast import` reads agents' own logs."
        )
    if skipped:
        warn(f"{skipped[0]}: not a request to a model. Left out and not counted: {len(skipped)}.")


def _file_lines(path: Path) -> Iterator[Line]:
    if _is_one_document(path):
        document = read_json(path, limits.DOCUMENT_BYTES)
        for index, record in enumerate(document if isinstance(document, list) else [document]):
            yield f"{path}: entry {index}", record, None
        return

    def torn(number: int) -> None:
        warn(f"{path}:{number}: the last line is unfinished, and is left out.")

    for number, record in read_json_lines(path, torn):
        yield f"{path}:{number}", record, None


def _is_one_document(path: Path) -> bool:
    """A JSON array of requests, or one indented request."""
    with closing(read_lines(path)) as lines:  # type: ignore[type-var]
        first = next((text for _, line in lines if (text := line.strip())), "")
    return first.startswith("[") or first == "{"


def _body(record: dict[str, Any], place: str) -> dict[str, Any] | None:
    for body in (record, *(at(record, name) for name in _BODY_PLACES)):
        if isinstance(body, str) and body.lstrip().startswith("{"):
            body = parse_json(body, f"{place}: in the quoted request")
        if is_request(body):
            return dict(body)
    return None


def _outcome(record: dict[str, Any]) -> Outcome:
    response = record.get("response")
    given = (record.get("status"), at(response, "status"), at(response, "status_code"))
    status = next((int(code) for code in map(str, given) if code.isdecimal()), 200)
    return read_outcome(at(response, "body") or response, status=status)


def _seconds(time: Any) -> float | None:
    if time is None or time == "":
        return None
    with suppress(ValueError):
        if math.isfinite(seconds := float(str(time))):
            while seconds > _LATEST_SECONDS:
                seconds /= 1000
            return seconds
    try:
        moment = datetime.fromisoformat(str(time).strip().upper().removesuffix(" UTC"))
    except ValueError:
        raise ValueError(
            f"the time {str(time)[:40]!r} is neither seconds nor ISO 8601 (2026-03-04T10:00:00Z)"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
