"""Reads OpenTelemetry's GenAI spans, as OTLP, Tempo, Jaeger or a console exporter writes them.

Spans that hold their messages are read as a trace of requests. The others give usage alone.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, objects, parsed
from outlast.io.write.formatting import plural
from outlast.llm.prompt.messages import Message, Request, Tools, compact_json
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.response import Response
from outlast.llm.traffic.conversations import sort_into_conversations
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.sessions.fields import as_time, count, dollars, text
from outlast.logs.sessions.formats.trace import log_of
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript

# The conventions are not settled, so each count has several names, after `gen_ai.usage.`.
_PROMPT = ("input_tokens", "prompt_tokens")
_CACHED = (
    "cache_read.input_tokens",
    "cache_read_input_tokens",
    "input_tokens.cached",
    "details.cache_read_tokens",
)
_WRITTEN = (
    "cache_creation.input_tokens",
    "cache_write.input_tokens",
    "cache_creation_input_tokens",
    "details.cache_write_tokens",
)
_OUTPUT = ("output_tokens", "completion_tokens")
_REASONING = ("reasoning.output_tokens", "reasoning_tokens")
_SESSION = ("gen_ai.conversation.id", "session.id")


@dataclass(frozen=True)
class _Span:
    id: tuple[str, str]
    """The trace id and the span id."""
    parent: str
    time: float | None
    attributes: Record

    def token_count(self, names: tuple[str, ...]) -> int | None:
        """Returns the token count under the first of these names that the span has."""
        counts = (count(self.attributes.get(f"gen_ai.usage.{name}")) for name in names)
        return next((number for number in counts if number is not None), None)


def sniff(records: list[Record]) -> bool:
    first = records[0]
    exported = "resourceSpans" in first or any(
        "resource" in x for x in objects(first.get("batches"))
    )
    return exported or any(span.id[1] for line in records for span in _spans(line))


def read(source: LogFile) -> Iterator[Log]:
    """Yields a log for each session, or for each trace whose spans name no session."""
    spans = {span.id: span for line in source.records() for span in _spans(line)}
    calls = {name: span for name, span in spans.items() if span.token_count(_PROMPT)}
    # A framework's span repeats or adds up the usage of the calls inside it.
    for (trace, _), span in [*calls.items()]:
        for _ in spans:  # The loop is bounded in case the parents form a cycle.
            if (trace, span.parent) not in spans:
                break
            span = spans[trace, span.parent]
            calls.pop(span.id, None)
    sessions = defaultdict(list)
    for span in sorted(calls.values(), key=lambda span: span.time or 0):
        if span.attributes.get("gen_ai.operation.name") != "embeddings":
            named = (as_str(span.attributes.get(name)) for name in _SESSION)
            sessions[next(filter(None, named), span.id[0])].append(span)
    uncounted = sum(not s.token_count(_PROMPT) for s in spans.values() if s.token_count(_OUTPUT))
    faults = [f"{plural(uncounted, 'span')} with output but no count of input, left out."]
    for number, (session, session_spans) in enumerate(sessions.items()):
        log = _build_log(session, session_spans, source)
        if uncounted and number == 0:
            log.faults += faults
        yield log


def _build_log(session: str, spans: list[_Span], source: LogFile) -> Log:
    """Builds the log of one session from the spans of its model calls."""
    exchanges: list[Exchange] = []
    textless: defaultdict[str, Transcript] = defaultdict(Transcript)
    for span in spans:
        attributes, usage, name = span.attributes, _usage(span), "/".join(span.id)
        model = as_str(
            attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model")
        )
        if messages := _messages(attributes, "input", "prompt"):
            system = text(_split_parts(attributes.get("gen_ai.system_instructions"))[0])
            opening = (Message.of({"role": "system", "content": system}),) if system else ()
            request = Request(opening + messages, _tools(attributes), {"model": model})
            response = Response(usage, _messages(attributes, "output", "completion")[:1], name)
            exchanges.append(
                Exchange(len(exchanges), request, range(len(request.messages)), span.time, response)
            )
        else:
            agent = f"{model} {attributes.get('gen_ai.agent.name')}"
            textless[agent].bill(ModelCall(span.time, model, usage, name), "step")
    log = log_of(sort_into_conversations(exchanges), source.path)
    log.session = session
    log.agents += textless.values()
    return log


def _usage(span: _Span) -> Usage:
    prompt, cached, written = map(span.token_count, (_PROMPT, _CACHED, _WRITTEN))
    if prompt is not None and (cache_tokens := (cached or 0) + (written or 0)) > prompt:
        prompt += cache_tokens  # Anthropic's count leaves these out, and was passed on unchanged.
    cost = dollars(
        span.attributes.get("gen_ai.usage.cost") or span.attributes.get("operation.cost")
    )
    return Usage(
        prompt_tokens=prompt,
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=span.token_count(_OUTPUT),
        reasoning_tokens=span.token_count(_REASONING),
        billed_cost=cost,
    )


def _spans(line: Record) -> Iterator[_Span]:
    """Yields the spans in a record of OTLP or Tempo, of Jaeger, or of a console exporter."""
    for batch in objects(line.get("resourceSpans") or line.get("batches")):
        for scope in objects(batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans")):
            for span in objects(scope.get("spans")):
                span_id = as_str(span.get("traceId")), as_str(span.get("spanId"))
                time = as_time(span.get("startTimeUnixNano"))
                yield _Span(
                    span_id,
                    as_str(span.get("parentSpanId")),
                    time,
                    _attribute_dict(span.get("attributes")),
                )
    for trace in objects(line.get("data")) or [line]:
        for span in objects(trace.get("spans")):
            parent = next(
                (as_str(reference.get("spanID")) for reference in objects(span.get("references"))),
                "",
            )
            span_id = as_str(span.get("traceID")), as_str(span.get("spanID"))
            yield _Span(
                span_id, parent, as_time(span.get("startTime")), _attribute_dict(span.get("tags"))
            )
    if context := as_dict(line, "context"):
        span_id = as_str(context.get("trace_id")), as_str(context.get("span_id"))
        yield _Span(
            span_id,
            as_str(line.get("parent_id")),
            as_time(line.get("start_time")),
            as_dict(line, "attributes"),
        )


def _attribute_dict(listed: Any) -> Record:
    """Converts a list of key and value objects to a dictionary."""
    return {as_str(pair.get("key")): _unwrap(pair.get("value")) for pair in objects(listed)}


def _unwrap(value: Any) -> Any:
    """Unwraps a value, which OTLP wraps in the name of its type."""
    if not isinstance(value, dict):
        return value
    if "kvlistValue" in value:
        return _attribute_dict(as_dict(value, "kvlistValue").get("values"))
    if "arrayValue" in value:
        return [*map(_unwrap, objects(as_dict(value, "arrayValue").get("values")))]
    return next(iter(value.values()), None)


def _messages(attributes: Record, name: str, older_name: str) -> tuple[Message, ...]:
    """Returns a span's input or output messages, from the current or the older attributes."""
    bodies = []
    for message in objects(_parse_if_text(attributes.get(f"gen_ai.{name}.messages"))):
        texts, calls, results = _split_parts(message.get("parts", message.get("content")))
        bodies += results
        if texts or calls:
            bodies.append(_chat_message(as_str(message.get("role")) or "user", text(texts), calls))
    for message in [] if bodies else _unflatten(attributes, f"gen_ai.{older_name}"):
        role = as_str(message.get("role")) or ("user" if name == "input" else "assistant")
        body = _chat_message(role, text(message.get("content")), _unflatten(message, "tool_calls"))
        if role == "tool":
            body["tool_call_id"] = as_str(message.get("tool_call_id"))
        bodies.append(body)
    return tuple(map(Message.of, bodies))


def _split_parts(parts: Any) -> tuple[list[Any], list[Record], list[Record]]:
    """Splits a message's parts into texts, tool calls, and tool results as messages."""
    if not (listed := objects(_parse_if_text(parts))):
        return [parts] if parts else [], [], []
    results = [
        {
            "role": "tool",
            "tool_call_id": as_str(part.get("id")),
            "content": text(part.get("response", part.get("result"))),
        }
        for part in listed
        if part.get("type") == "tool_call_response"
    ]
    texts = [part.get("content", part.get("text")) for part in listed if part.get("type") == "text"]
    return texts, [part for part in listed if part.get("type") == "tool_call"], results


def _chat_message(role: str, content: str, calls: list[Record]) -> Record:
    """Builds a message in the form of Chat Completions."""
    tool_calls = []
    for call in calls:
        arguments = call.get("arguments")
        function = {
            "name": as_str(call.get("name")),
            "arguments": arguments if isinstance(arguments, str) else compact_json(arguments),
        }
        tool_calls.append({"id": as_str(call.get("id")), "type": "function", "function": function})
    return {"role": role, "content": content} | ({"tool_calls": tool_calls} if tool_calls else {})


def _tools(attributes: Record) -> Tools | None:
    older = _unflatten(attributes, "llm.request.functions")
    listed = objects(_parse_if_text(attributes.get("gen_ai.tool.definitions"))) or [
        {**tool, "parameters": _parse_if_text(tool.get("parameters"))} for tool in older
    ]
    return Tools.of(listed) if listed else None


def _unflatten(attributes: Record, prefix: str) -> list[Record]:
    """Rebuilds the list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    entries: defaultdict[int, Record] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (
            match := re.fullmatch(r"\.(\d{1,6})\.(.+)", key[len(prefix) :])
        ):
            entries[int(match[1])][match[2]] = value
    return [entries[number] for number in sorted(entries)]


def _parse_if_text(value: Any) -> Any:
    return parsed(value) if isinstance(value, str) else value
