"""OpenTelemetry's GenAI spans, as OTLP, Tempo, Jaeger or an SDK's console exporter writes them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, objects, parsed
from outlast.io.write.figures import plural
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
    """Its trace's, and its own."""
    parent: str
    time: float | None
    attributes: Record

    def counted(self, names: tuple[str, ...]) -> int | None:
        counts = (count(self.attributes.get(f"gen_ai.usage.{name}")) for name in names)
        return next((number for number in counts if number is not None), None)


def sniff(records: list[Record]) -> bool:
    first = records[0]
    exported = "resourceSpans" in first or any(
        "resource" in x for x in objects(first.get("batches"))
    )
    return exported or any(span.id[1] for line in records for span in _spans(line))


def read(source: LogFile) -> Iterator[Log]:
    spans = {span.id: span for line in source.records() for span in _spans(line)}
    calls = {name: span for name, span in spans.items() if span.counted(_PROMPT)}
    # A framework's span repeats or adds up the usage of the calls inside it.
    for (trace, _), span in [*calls.items()]:
        for _ in spans:  # not for ever, should the parents make a circle
            if (trace, span.parent) not in spans:
                break
            calls.pop((span := spans[trace, span.parent]).id, None)
    sessions = defaultdict(list)
    for span in sorted(calls.values(), key=lambda span: span.time or 0):
        if span.attributes.get("gen_ai.operation.name") != "embeddings":
            named = (as_str(span.attributes.get(name)) for name in _SESSION)
            sessions[next(filter(None, named), span.id[0])].append(span)
    uncounted = sum(not s.counted(_PROMPT) for s in spans.values() if s.counted(_OUTPUT))
    faults = [f"{plural(uncounted, 'span')} with output but no count of input, left out."]
    for number, (session, own) in enumerate(sessions.items()):
        log = _log(session, own, source)
        log.faults += faults if uncounted and not number else []
        yield log


def _log(session: str, spans: list[_Span], source: LogFile) -> Log:
    exchanges: list[Exchange] = []
    textless: defaultdict[str, Transcript] = defaultdict(Transcript)
    for span in spans:
        given, usage, name = span.attributes, _usage(span), "/".join(span.id)
        model = as_str(given.get("gen_ai.response.model") or given.get("gen_ai.request.model"))
        if messages := _messages(given, "input", "prompt"):
            system = text(_parts(given.get("gen_ai.system_instructions"))[0])
            opening = (Message.of({"role": "system", "content": system}),) if system else ()
            request = Request(opening + messages, _tools(given), {"model": model})
            response = Response(usage, _messages(given, "output", "completion")[:1], name)
            exchanges.append(
                Exchange(len(exchanges), request, range(len(request.messages)), span.time, response)
            )
        else:
            agent = f"{model} {given.get('gen_ai.agent.name')}"
            textless[agent].bill(ModelCall(span.time, model, usage, name), "step")
    log = log_of(sort_into_conversations(exchanges), source.path)
    log.session = session
    log.agents += textless.values()
    return log


def _usage(span: _Span) -> Usage:
    prompt, cached, written = map(span.counted, (_PROMPT, _CACHED, _WRITTEN))
    if prompt is not None and (apart := (cached or 0) + (written or 0)) > prompt:
        prompt += apart  # Anthropic's own count, passed on as it came
    cost = dollars(
        span.attributes.get("gen_ai.usage.cost") or span.attributes.get("operation.cost")
    )
    return Usage(prompt, cached, written, span.counted(_OUTPUT), span.counted(_REASONING), cost)


def _spans(line: Record) -> Iterator[_Span]:
    for batch in objects(line.get("resourceSpans") or line.get("batches")):
        for scope in objects(batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans")):
            for span in objects(scope.get("spans")):
                name = as_str(span.get("traceId")), as_str(span.get("spanId"))
                time = as_time(span.get("startTimeUnixNano"))
                yield _Span(
                    name, as_str(span.get("parentSpanId")), time, _pairs(span.get("attributes"))
                )
    for trace in objects(line.get("data")) or [line]:
        for span in objects(trace.get("spans")):
            parent = next((as_str(x.get("spanID")) for x in objects(span.get("references"))), "")
            name = as_str(span.get("traceID")), as_str(span.get("spanID"))
            yield _Span(name, parent, as_time(span.get("startTime")), _pairs(span.get("tags")))
    if context := as_dict(line, "context"):
        name = as_str(context.get("trace_id")), as_str(context.get("span_id"))
        yield _Span(
            name,
            as_str(line.get("parent_id")),
            as_time(line.get("start_time")),
            as_dict(line, "attributes"),
        )


def _pairs(listed: Any) -> Record:
    return {as_str(pair.get("key")): _value(pair.get("value")) for pair in objects(listed)}


def _value(value: Any) -> Any:
    """OTLP wraps each value in the name of its type."""
    if not isinstance(value, dict):
        return value
    if "kvlistValue" in value:
        return _pairs(as_dict(value, "kvlistValue").get("values"))
    if "arrayValue" in value:
        return [*map(_value, objects(as_dict(value, "arrayValue").get("values")))]
    return next(iter(value.values()), None)


def _messages(given: Record, name: str, older_name: str) -> tuple[Message, ...]:
    bodies = []
    for message in objects(_loaded(given.get(f"gen_ai.{name}.messages"))):
        said, calls, results = _parts(message.get("parts", message.get("content")))
        bodies += results
        if said or calls:
            bodies.append(_body(as_str(message.get("role")) or "user", text(said), calls))
    for message in [] if bodies else _numbered(given, f"gen_ai.{older_name}"):
        role = as_str(message.get("role")) or ("user" if name == "input" else "assistant")
        body = _body(role, text(message.get("content")), _numbered(message, "tool_calls"))
        bodies.append(
            body | ({"tool_call_id": as_str(message.get("tool_call_id"))} if role == "tool" else {})
        )
    return tuple(map(Message.of, bodies))


def _parts(parts: Any) -> tuple[list[Any], list[Record], list[Record]]:
    """What is said, the tool calls, and the tool results as messages."""
    if not (listed := objects(_loaded(parts))):
        return [parts] if parts else [], [], []
    results = [
        {
            "role": "tool",
            "tool_call_id": as_str(x.get("id")),
            "content": text(x.get("response", x.get("result"))),
        }
        for x in listed
        if x.get("type") == "tool_call_response"
    ]
    said = [part.get("content", part.get("text")) for part in listed if part.get("type") == "text"]
    return said, [part for part in listed if part.get("type") == "tool_call"], results


def _body(role: str, content: str, calls: list[Record]) -> Record:
    made = []
    for call in calls:
        given = call.get("arguments")
        function = {
            "name": as_str(call.get("name")),
            "arguments": given if isinstance(given, str) else compact_json(given),
        }
        made.append({"id": as_str(call.get("id")), "type": "function", "function": function})
    return {"role": role, "content": content} | ({"tool_calls": made} if made else {})


def _tools(given: Record) -> Tools | None:
    older = _numbered(given, "llm.request.functions")
    listed = objects(_loaded(given.get("gen_ai.tool.definitions"))) or [
        {**tool, "parameters": _loaded(tool.get("parameters"))} for tool in older
    ]
    return Tools.of(listed) if listed else None


def _numbered(attributes: Record, prefix: str) -> list[Record]:
    """The list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    entries: defaultdict[int, Record] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (
            found := re.fullmatch(r"\.(\d{1,6})\.(.+)", key[len(prefix) :])
        ):
            entries[int(found[1])][found[2]] = value
    return [entries[number] for number in sorted(entries)]


def _loaded(value: Any) -> Any:
    return parsed(value) if isinstance(value, str) else value
