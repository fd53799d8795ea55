"""Reads OpenTelemetry's spans, whose attributes follow the GenAI conventions or OpenInference's.

This module knows the GenAI attributes. One file may hold spans of both kinds.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from outlast.io.read.fields import Record, as_str, objects
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import count, dollars, parse_if_text, whole_prompt
from outlast.logs.sessions.formats import openinference
from outlast.logs.sessions.formats.framework_messages import read_prompt, read_reply
from outlast.logs.sessions.formats.spans import Span, spans_in
from outlast.logs.sessions.formats.traced_calls import StepKind, StepText, TracedStep, logs_of
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log

# The conventions are not settled, so each count has several names, after `gen_ai.usage.`.
_PROMPT = ("input_tokens", "prompt_tokens")
_CACHED = (
    "cache_read.input_tokens",
    "cache_read_input_tokens",
    "input_tokens.cached",
    "details.cache_read_tokens",
    "details.cache_read_input_tokens",
    "cache_read_tokens",
    "cached_tokens",
    "cached_input_tokens",
    "input_cached_tokens",
    "details.cached_tokens",
    "details.cached_content_tokens",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
)
_WRITTEN = (
    "cache_creation.input_tokens",
    "cache_write.input_tokens",
    "cache_creation_input_tokens",
    "details.cache_write_tokens",
    "details.cache_creation_input_tokens",
    "cache_write_tokens",
    "cache_creation_tokens",
    "cache_write_input_tokens",
    "input_tokens.cache_write",
)
_OUTPUT = ("output_tokens", "completion_tokens")
_REASONING = ("reasoning.output_tokens", "reasoning_tokens")
_SESSION = ("gen_ai.conversation.id", "session.id")
_KINDS: dict[str, StepKind] = {"embeddings": "embedding", "execute_tool": "tool"}


def sniff(records: list[Record]) -> bool:
    first = records[0]
    exported = "resourceSpans" in first or any(
        "resource" in batch for batch in objects(first.get("batches"))
    )
    return exported or any(any(spans_in(record)) for record in records)


def is_openinference(records: list[Record]) -> bool:
    return any(_follows_openinference(span) for record in records for span in spans_in(record))


def read(source: LogFile) -> Iterator[Log]:
    """Yields a log for each session, or for each trace whose spans name no session."""
    spans = (span for record in source.records() for span in spans_in(record))
    yield from logs_of(
        openinference.traced_step(span) if _follows_openinference(span) else _traced_step(span)
        for span in spans
    )


def _follows_openinference(span: Span) -> bool:
    """Whether to read a span by OpenInference's attributes. Some spans have both kinds."""
    if not openinference.describes(span):
        return False
    names = ("llm.token_count.prompt", "llm.input_messages.0.message.role")
    return all(name in span.attributes for name in names) or not _token_count(span, _PROMPT)


def _traced_step(span: Span) -> TracedStep:
    attributes, usage = span.attributes, _usage(span)
    kind: StepKind = "model" if usage.prompt_tokens or usage.output_tokens else "other"
    model = attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model")
    return TracedStep(
        id=span.id,
        parent=span.parent,
        kind=_KINDS.get(as_str(attributes.get("gen_ai.operation.name")), kind),
        time=span.time,
        session=next(filter(None, (as_str(attributes.get(name)) for name in _SESSION)), ""),
        model=as_str(model),
        agent=as_str(attributes.get("gen_ai.agent.name")),
        usage=usage,
        failed=span.failed,
        read_text=partial(_text, attributes),
    )


def _token_count(span: Span, names: tuple[str, ...]) -> int | None:
    """Returns the token count under the first of these names that the span has."""
    counts = (count(span.attributes.get(f"gen_ai.usage.{name}")) for name in names)
    return next((number for number in counts if number is not None), None)


def _usage(span: Span) -> Usage:
    prompt, cached, written = (_token_count(span, names) for names in (_PROMPT, _CACHED, _WRITTEN))
    cost = dollars(
        span.attributes.get("gen_ai.usage.cost") or span.attributes.get("operation.cost")
    )
    return Usage(
        prompt_tokens=whole_prompt(prompt, cached, written),
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=_token_count(span, _OUTPUT),
        reasoning_tokens=_token_count(span, _REASONING),
        billed_cost=cost,
    )


def _text(attributes: Record) -> StepText:
    messages = _messages(attributes, "input", "prompt")
    if messages and (system := parse_if_text(attributes.get("gen_ai.system_instructions"))):
        messages.insert(0, {"role": "system", "content": system})
    request = read_prompt(messages, {"tools": _tools(attributes)})
    return StepText(request, read_reply(_messages(attributes, "output", "completion")[:1]))


def _messages(attributes: Record, name: str, older_name: str) -> list[Record]:
    """Returns a span's input or output messages, from the current or the older attributes."""
    role = "user" if name == "input" else "assistant"
    listed = objects(parse_if_text(attributes.get(f"gen_ai.{name}.messages"))) or [
        message | {"tool_calls": _unflatten(message, "tool_calls")}
        for message in _unflatten(attributes, f"gen_ai.{older_name}")
    ]
    return [{"role": role} | message for message in listed]


def _tools(attributes: Record) -> list[Record]:
    return objects(parse_if_text(attributes.get("gen_ai.tool.definitions"))) or [
        {**tool, "parameters": parse_if_text(tool.get("parameters"))}
        for tool in _unflatten(attributes, "llm.request.functions")
    ]


def _unflatten(attributes: Record, prefix: str) -> list[Record]:
    """Rebuilds the list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    entries: defaultdict[int, Record] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (
            match := re.fullmatch(r"\.(\d{1,6})\.(.+)", key[len(prefix) :])
        ):
            entries[int(match[1])][match[2]] = value
    return [entries[number] for number in sorted(entries)]
