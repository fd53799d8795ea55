"""Finds the spans in an export of OpenTelemetry traces, whatever their attributes mean.

OTLP, Tempo, Jaeger, Phoenix and the console exporters each wrap spans differently, and have their
own names for the same few fields.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, at, objects
from outlast.logs.sessions.fields import as_time, parse_if_text

_WRAPPERS = (
    "resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans",
    "instrumentationLibrarySpans", "data", "spans", "child_spans",
)  # fmt: skip
_TRACE_ID = ("traceId", "traceID", "trace_id", "context.trace_id", "context.traceId")
_SPAN_ID = ("spanId", "spanID", "span_id", "context.span_id", "context.spanId")
_PARENT_ID = (
    "parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanContext.spanId",
    "references.0.spanID",
)  # fmt: skip
_START = ("startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time", "timestamp")
_STATUS = ("status.code", "status.status_code", "status_code", "statusCode")
_ERROR_CODES = ("2", "ERROR", "STATUS_CODE_ERROR")
_ATTRIBUTES = ("attributes", "span_attributes", "tags")
_COLUMN_PREFIX = "attributes."


@dataclass(frozen=True)
class Span:
    """One step of a traced program."""

    id: tuple[str, str]
    """The trace id and the span id."""
    parent: str
    time: float | None
    failed: bool
    attributes: Record


def spans_in(record: Record, *, is_listed: bool = False) -> Iterator[Span]:
    """Yield the record if it is a span, and then every span that it wraps.

    `is_listed` says that the record stands in a list of spans, so that it needs no attributes.
    """
    if span := _as_span(record, is_listed):
        yield span
    for wrapper in _WRAPPERS:
        for inner in objects(record.get(wrapper)):
            yield from spans_in(inner, is_listed=wrapper.endswith("spans"))


def _as_span(record: Record, is_listed: bool) -> Span | None:
    trace_id = as_str(_field(record, _TRACE_ID))
    attributes = _attributes(record)
    span_id = as_str(_field(record, _SPAN_ID))
    if not span_id and trace_id and as_dict(record, "attributes"):
        span_id = as_str(record.get("id"))  # The console exporter for JavaScript names it so.
    if not (span_id and (attributes or is_listed or "context" in record)):
        return None
    # Phoenix takes OpenInference's kind of span out of the attributes.
    if kind := as_str(_field(record, ("span_kind", "spanKind"))):
        attributes = {"phoenix.span_kind": kind} | attributes
    return Span(
        id=(trace_id, span_id),
        parent=as_str(_field(record, _PARENT_ID)),
        time=as_time(_field(record, _START)),
        failed=as_str(_field(record, _STATUS)).upper() in _ERROR_CODES,
        attributes=attributes,
    )


def _field(record: Record, paths: tuple[str, ...]) -> Any:
    """Return the first value at these paths. In a table's row, a path is the name of a column."""
    return next(filter(None, (record.get(path) or at(record, path) for path in paths)), None)


def _attributes(record: Record) -> Record:
    given = parse_if_text(_field(record, _ATTRIBUTES))
    if given:
        return given if isinstance(given, dict) else _from_pairs(given)
    return {
        column.removeprefix(_COLUMN_PREFIX): value
        for column, value in record.items()
        if column.startswith(_COLUMN_PREFIX) and value is not None
    }


def _from_pairs(listed: Any) -> Record:
    """Convert a list of key and value objects to a dictionary."""
    return {as_str(pair.get("key")): _unwrap(pair.get("value")) for pair in objects(listed)}


def _unwrap(value: Any) -> Any:
    """Unwrap a value, which OTLP wraps in the name of its type."""
    if not isinstance(value, dict):
        return value
    if pairs := as_dict(value, "kvlistValue") or as_dict(value, "kvlist_value"):
        return _from_pairs(pairs.get("values"))
    if entries := as_dict(value, "arrayValue") or as_dict(value, "array_value"):
        return [*map(_unwrap, objects(entries.get("values")))]
    return next((inner for inner in value.values() if inner is not None), None)
