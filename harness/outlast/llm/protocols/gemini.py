"""Google's Gemini API, read as Anthropic's Messages: the two have the same structure."""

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
# What a client sends in place of a signature that it does not have.
_NO_SIGNATURE = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def matches(body: Record) -> bool:
    return isinstance(_unwrapped(body).get("contents"), list | str)


def as_messages(body: Record) -> Record:
    fields = _camel(_unwrapped(body))
    fields |= _camel(fields.pop("config", None))  # as the SDKs are called
    contents, system = fields.pop("contents"), fields.pop("systemInstruction", None)
    fields["messages"] = list(map(_message, contents if isinstance(contents, list) else [contents]))
    _pair_results(fields["messages"])
    fields["system"] = _message(system).get("content") if system else None
    fields["tools"] = [each for tool in objects(fields.get("tools")) for each in _tools(tool)]
    fields["tool_choice"] = _camel(fields.pop("toolConfig", None)).get("functionCallingConfig")
    return fields


def usage(event: Any) -> Record:
    """Under OpenAI's names. Gemini leaves out a count that is zero."""
    answer = _answer(event)
    counts = _camel(answer.get("usageMetadata"))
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
    """The message that a reply or its stream adds up to, if it is one of this API."""
    parts: list[Record] = []
    for event in events:
        for part in objects(at(_answer(event), "candidates.0.content.parts")):
            last = parts[-1] if parts else {}
            texts = last.get("text"), part.get("text")
            if all(isinstance(t, str) for t in texts) and last.get("thought") == part.get(
                "thought"
            ):
                parts[-1] = last | part | {"text": last["text"] + part["text"]}
            else:
                parts.append(part)
    return _message({"parts": parts}) if parts else None


def _unwrapped(body: Record) -> Record:
    """Code Assist, which serves Gemini CLI's signed-in users, puts the request in an envelope."""
    enveloped = "model" in body and body.keys() & {"project", "user_prompt_id"}
    return {"model": body["model"], **as_dict(body, "request")} if enveloped else body


def _answer(event: Any) -> Record:
    return _camel(as_dict(event, "response") or event)


def _camel(fields: Any) -> Record:
    """The API takes each name in two spellings."""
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


def _blocks(given: Any) -> Iterator[Record]:
    part = {"text": given} if isinstance(given, str) else _camel(given)
    if (signature := part.pop("thoughtSignature", None)) and signature not in _NO_SIGNATURE:
        yield {"type": "redacted_thinking", "data": signature}
    if call := as_dict(part, "functionCall"):
        name, given = call.get("name"), call.get("args") or {}
        # Ids are optional. One made from the call is the same wherever the call is sent again.
        made = call.get("id") or digest(json.dumps([name, given], sort_keys=True).encode())
        yield {"type": "tool_use", "id": made, "name": name, "input": given}
    elif result := as_dict(part, "functionResponse"):
        content = [_result_text(result.get("response")), *objects(result.get("parts"))]
        yield {"type": "tool_result", "tool_use_id": result.get("id") or "", "content": content}
    elif part.get("thought"):
        yield {"type": "thinking", "thinking": part.get("text")}
    elif part:
        yield {"type": "text" if "text" in part else "attachment", **part}


def _pair_results(messages: list[Record]) -> None:
    """A result without an id answers the call at its place in the turn before."""
    for asked, answered in pairwise(messages):
        calls = (block for block in asked.get("content", ()) if block["type"] == "tool_use")
        results = (b for b in answered.get("content", ()) if b["type"] == "tool_result")
        for call, result in zip(calls, results, strict=False):
            result["tool_use_id"] = result.get("tool_use_id") or call.get("id")


def _result_text(response: Any) -> Record:
    values = list(as_dict(response).values())
    plain = len(values) == 1 and isinstance(values[0], str)
    return {"type": "text", "text": values[0] if plain else compact_json(response)}


def _tools(tool: Record) -> list[Record]:
    others = _camel(tool)
    functions = [{"type": "function", **f} for f in objects(others.pop("functionDeclarations", []))]
    return [*functions, *({"type": name, "settings": value} for name, value in others.items())]
