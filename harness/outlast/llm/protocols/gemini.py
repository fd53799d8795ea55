"""Reads Google's Gemini API, by converting it to Anthropic's Messages.

The two APIs have the same structure under different names.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from pydantic.alias_generators import to_camel

from outlast.io.read.fields import Record, as_dict, at, objects
from outlast.io.read.numbers import parse_count
from outlast.llm.prompt.messages import compact_json, digest

PROMPT_FIELDS = ("contents", "systemInstruction", "system_instruction", "request")
# A client sends one of these in place of a signature that it does not have.
_NO_SIGNATURE = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def matches(body: Record) -> bool:
    """Whether a body is a Gemini request."""
    return isinstance(_unwrapped(body).get("contents"), list | str)


def as_messages(body: Record) -> Record:
    """Returns a Gemini request as the body of a Messages request."""
    fields = _camel_case(_unwrapped(body))
    fields |= _camel_case(fields.pop("config", None))  # Calls to the SDKs put settings here.
    contents = fields.pop("contents")
    system = fields.pop("systemInstruction", None)
    fields["messages"] = list(map(_message, contents if isinstance(contents, list) else [contents]))
    _pair_results(fields["messages"])
    fields["system"] = _message(system).get("content") if system else None
    fields["tools"] = [tool for group in objects(fields.get("tools")) for tool in _tools(group)]
    tool_config = _camel_case(fields.pop("toolConfig", None))
    fields["tool_choice"] = tool_config.get("functionCallingConfig")
    return fields


def usage(event: Any) -> Record:
    """Returns an event's token counts under OpenAI's names. Gemini leaves out a count of zero."""
    answer = _response_fields(event)
    counts = _camel_case(answer.get("usageMetadata"))
    if "promptTokenCount" not in counts:
        return {}
    thoughts = counts.get("thoughtsTokenCount") or 0
    output = None
    with suppress(ValueError):
        output = parse_count(counts.get("candidatesTokenCount") or 0) + parse_count(thoughts)
    return {
        "prompt_tokens": counts["promptTokenCount"],
        "cached_tokens": counts.get("cachedContentTokenCount") or 0,
        "completion_tokens": output,
        "reasoning_tokens": thoughts,
    }


def whole_body(events: Sequence[Record]) -> Record | None:
    """Assembles a response or its stream into a Messages body. Returns None for another API."""
    parts: list[Record] = []
    for event in events:
        for part in objects(at(_response_fields(event), "candidates.0.content.parts")):
            if parts and _continues_text(parts[-1], part):
                parts[-1] = parts[-1] | part | {"text": parts[-1]["text"] + part["text"]}
            else:
                parts.append(part)
    return _message({"parts": parts}) if parts else None


def _continues_text(previous: Record, part: Record) -> bool:
    """Whether two parts are pieces of one text: both of the reply, or both of the reasoning."""
    both_text = isinstance(previous.get("text"), str) and isinstance(part.get("text"), str)
    return both_text and previous.get("thought") == part.get("thought")


def _unwrapped(body: Record) -> Record:
    """Takes a request out of the envelope of Code Assist, which serves signed-in CLI users."""
    enveloped = "model" in body and body.keys() & {"project", "user_prompt_id"}
    return {"model": body["model"], **as_dict(body, "request")} if enveloped else body


def _response_fields(event: Any) -> Record:
    return _camel_case(as_dict(event, "response") or event)


def _camel_case(fields: Any) -> Record:
    """Returns the non-null fields under camelCase names. The API also takes snake_case."""
    return {
        to_camel(name) if "_" in name else name: value
        for name, value in as_dict(fields).items()
        if value is not None
    }


def _message(content: Any) -> Record:
    if isinstance(content, str):
        return {"role": "user", "content": [{"type": "text", "text": content}]}
    if not isinstance(content, dict):
        return {}
    parts = content.get("parts", [content] if "role" not in content else [])
    listed = parts if isinstance(parts, list) else [parts]
    role = "assistant" if content.get("role") == "model" else "user"
    return {"role": role, "content": [block for part in listed for block in _blocks(part)]}


def _blocks(raw_part: Any) -> Iterator[Record]:
    part = {"text": raw_part} if isinstance(raw_part, str) else _camel_case(raw_part)
    if (signature := part.pop("thoughtSignature", None)) and signature not in _NO_SIGNATURE:
        yield {"type": "redacted_thinking", "data": signature}
    if call := as_dict(part, "functionCall"):
        name = call.get("name")
        arguments = call.get("args") or {}
        # Ids are optional. A hash of the call stays the same whenever the call is sent again.
        call_id = call.get("id") or digest(json.dumps([name, arguments], sort_keys=True).encode())
        yield {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    elif result := as_dict(part, "functionResponse"):
        content = [_result_text(result.get("response")), *objects(result.get("parts"))]
        yield {"type": "tool_result", "tool_use_id": result.get("id") or "", "content": content}
    elif part.get("thought"):
        yield {"type": "thinking", "thinking": part.get("text")}
    elif part:
        yield {"type": "text" if "text" in part else "attachment", **part}


def _pair_results(messages: list[Record]) -> None:
    """Gives each tool result without an id the id of the call at its place in the turn before."""
    for previous, message in pairwise(messages):
        calls = (block for block in previous.get("content", ()) if block["type"] == "tool_use")
        results = (block for block in message.get("content", ()) if block["type"] == "tool_result")
        for call, result in zip(calls, results, strict=False):
            result["tool_use_id"] = result.get("tool_use_id") or call.get("id")


def _result_text(response: Any) -> Record:
    values = list(as_dict(response).values())
    plain = len(values) == 1 and isinstance(values[0], str)
    return {"type": "text", "text": values[0] if plain else compact_json(response)}


def _tools(tool: Record) -> list[Record]:
    fields = _camel_case(tool)
    functions = [
        {"type": "function", **function}
        for function in objects(fields.pop("functionDeclarations", []))
    ]
    return [*functions, *({"type": name, "settings": value} for name, value in fields.items())]
