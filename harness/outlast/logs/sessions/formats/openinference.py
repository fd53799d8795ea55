"""Reads the attributes of OpenInference, the conventions that Phoenix and Arize use for spans.

The conventions flatten lists and objects into dotted names, as in `llm.input_messages.0.message`.
Phoenix's exports nest some or all of them again, so the attributes are nested before they are read.
"""

from collections import defaultdict
from functools import partial
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, at, objects
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import count, dollars, unquoted
from outlast.logs.sessions.formats.framework_messages import read_prompt, read_reply
from outlast.logs.sessions.formats.spans import Span
from outlast.logs.sessions.formats.traced_calls import StepKind, StepText, TracedStep

_KINDS: dict[str, StepKind] = {
    "LLM": "model",
    "TOOL": "tool",
    "EMBEDDING": "embedding",
    **dict.fromkeys(("AGENT", "CHAIN", "RETRIEVER", "RERANKER"), "other"),
}
_SIGNS = ("openinference.span.kind", "openinference", "llm.token_count.prompt")
_OWN_JSON = ("value", "content", "arguments", "json_schema", "invocation_parameters", "metadata")
"""The attributes that hold the traced program's JSON, in which a dot means nothing."""
_HIDDEN = "__REDACTED__"
"""What an instrumentation writes in place of a text that it was told to hide."""


def describes(span: Span) -> bool:
    """Whether a span has OpenInference's attributes."""
    attributes = span.attributes
    has_kind = as_str(attributes.get("phoenix.span_kind")).upper() in _KINDS
    return (
        has_kind or any(name in attributes for name in _SIGNS) or bool(as_dict(attributes, "llm"))
    )


def traced_step(span: Span) -> TracedStep:
    """Return the step that a span describes."""
    attributes = _nested(span.attributes)
    llm = as_dict(attributes, "llm")
    settings = as_dict(unquoted(llm.get("invocation_parameters")))
    kind = at(attributes, "openinference.span.kind") or at(attributes, "phoenix.span_kind")
    names = (at(llm, "response.model_name"), llm.get("model_name"), at(llm, "request.model_name"))
    model = next(filter(None, map(as_str, (*names, settings.get("model")))), "")
    return TracedStep(
        id=span.id,
        parent=span.parent,
        kind=_KINDS.get(as_str(kind).upper(), "model" if model else "other"),
        time=span.time,
        session=as_str(at(attributes, "session.id")),
        model=model,
        usage=_usage(llm),
        failed=span.failed,
        read_text=partial(_text, attributes, settings),
    )


def _usage(llm: Record) -> Usage:
    counts = as_dict(llm, "token_count")
    prompt, output, total = (count(counts.get(name)) for name in ("prompt", "completion", "total"))
    cached = count(at(counts, "prompt_details.cache_read"))
    written = count(at(counts, "prompt_details.cache_write"))
    reasoning = count(at(counts, "completion_details.reasoning"))
    # The conventions include the details in these counts, but some instrumentations pass on
    # Anthropic's input, which leaves out the cache, or Gemini's output, which leaves out reasoning.
    beyond = (total or 0) - (prompt or 0) - (output or 0)
    in_cache = (cached or 0) + (written or 0)
    if prompt is not None and (in_cache > prompt or in_cache == beyond):
        prompt += in_cache
    elif output is not None and reasoning and (reasoning > output or reasoning == beyond):
        output += reasoning
    return Usage(prompt, cached, written, output, reasoning, dollars(at(llm, "cost.total")))


def _text(attributes: Record, settings: Record) -> StepText:
    """Return a span's messages. The raw request is preferred, as it keeps the cache markers."""
    llm = as_dict(attributes, "llm")
    tools = [at(tool, "tool.json_schema") for tool in _listed(llm.get("tools"))]
    settings = settings | ({"tools": tools} if tools else {})
    raw_input, raw_output = (
        unquoted(at(attributes, f"{side}.value")) for side in ("input", "output")
    )
    messages = _messages(llm.get("input_messages"))
    if raw_input == _HIDDEN or any(message["content"] == _HIDDEN for message in messages):
        return StepText()
    request = read_prompt(messages, settings)
    if not request or "model" in as_dict(raw_input):
        raw = read_prompt(raw_input, settings)
        if raw and (not request or len(raw.request.messages) >= len(request.request.messages)):
            request = raw
    reply = read_reply(_messages(llm.get("output_messages")) or raw_output)
    return StepText(request, reply, as_str(at(raw_output, "id")))


def _messages(listed: Any) -> list[Record]:
    """Return OpenInference's messages under the names of Chat Completions."""
    messages = []
    for entry in _listed(listed):
        fields = as_dict(entry, "message") or entry
        parts = [as_dict(part, "message_content") for part in _listed(fields.get("contents"))]
        # A tool call among the parts is listed under `tool_calls` as well.
        content = [part for part in parts if part and part.get("type") != "tool_use"]
        calls = [as_dict(call, "tool_call") for call in _listed(fields.get("tool_calls"))]
        if name := fields.get("function_call_name"):
            calls.append({"name": name, "arguments": fields.get("function_call_arguments_json")})
        is_result = fields.get("tool_call_id") and not calls
        messages.append(
            {
                "role": "tool" if is_result else fields.get("role"),
                "content": content or fields.get("content"),
                "tool_calls": calls,
                "tool_call_id": fields.get("tool_call_id"),
            }
        )
    return messages


def _listed(value: Any) -> list[Record]:
    """Return the objects of a list, which flattening may have turned into numbered fields."""
    if isinstance(value, dict):
        numbers = sorted(filter(str.isdecimal, value), key=lambda number: (len(number), number))
        return objects([value[number] for number in numbers])
    return objects(_nested(unquoted(value)) if isinstance(value, str) else value)


def _nested(value: Any) -> Any:
    """Return `value` with each dotted name turned into objects inside one another."""
    if isinstance(value, list):
        return [*map(_nested, value)]
    if not isinstance(value, dict):
        return value
    leaves: Record = {}
    branches: defaultdict[str, Record] = defaultdict(dict)
    for name, inner in value.items():
        head, dot, rest = name.partition(".")
        if dot:
            branches[head][rest] = inner
        elif isinstance(inner, dict) and name not in _OWN_JSON:
            branches[name] |= inner
        else:
            leaves[name] = inner if name in _OWN_JSON else _nested(inner)
    return leaves | {name: _nested(branch) for name, branch in branches.items()}
