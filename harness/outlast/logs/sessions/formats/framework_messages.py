"""Converts the prompts and replies that tracing tools store into chat messages.

A tracing tool keeps whatever the traced framework gave it. That may be the body of any API, or the
messages of LangChain, Vercel's AI SDK or OpenTelemetry's conventions. Each is rewritten just enough
for the parser of request bodies to take it.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, at, objects
from outlast.llm.prompt.messages import MARKERS, REASONING_FIELDS, Message, compact_json, digest
from outlast.llm.protocols import gemini, responses
from outlast.llm.protocols.request import ParsedRequest, convert
from outlast.llm.protocols.response import read_response
from outlast.logs.sessions.fields import parse_if_text, text, unquoted

_ROLES = {
    "system": "system", "developer": "developer", "user": "user", "human": "user",
    "assistant": "assistant", "ai": "assistant", "model": "assistant", "tool": "tool",
    "function": "tool",
}  # fmt: skip
_CALL_TYPES = ("tool_use", "tool_call", "tool-call")
_RESULT_TYPES = ("tool_call_response", "tool-result")
_LISTS_OF_MESSAGES = ("messages", "input", "prompt")
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)


def read_prompt(stored: Any, settings: Record) -> ParsedRequest | None:
    """Return the request for a stored prompt, or None if it holds no message that can be read.

    `settings` are fields of the request that were stored apart, such as its model and tools.
    """
    prompt = unquoted(stored)
    fields = prompt if isinstance(prompt, dict) and "role" not in prompt else {"messages": prompt}
    body = {name: value for name, value in (settings | fields).items() if value}
    body["model"] = settings.get("model") or as_str(fields.get("model"))
    with suppress(*_MALFORMED):
        if "messages" not in body and gemini.matches(body):
            return convert(body)
        entries = _entries(next(filter(None, map(fields.get, _LISTS_OF_MESSAGES)), None))
        # LangChain's handler for Langfuse lists each tool's definition as one more message.
        listed_tools = [entry["content"] for entry in entries if _is_definition(entry)]
        messages = [m for entry in entries if not _is_definition(entry) for m in _messages(entry)]
        tools = parse_if_text(body.get("tools"))
        body["tools"] = _definitions(listed_tools or (tools if isinstance(tools, list) else []))
        if messages and messages[0]["role"] in ("system", "developer"):
            body |= {"system": None, "instructions": None}
        if messages:
            return _with_paired_results(convert(body | {"messages": messages}))
    return None


def read_reply(stored: Any) -> tuple[Message, ...]:
    """Return the messages of a stored reply, which may be a whole response or only its text."""
    reply = unquoted(stored)
    with suppress(*_MALFORMED):
        if as_dict(reply).keys() & {"choices", "candidates", "output"}:
            return read_response(reply).reply
        wrapped = as_dict(reply, "content") if at(reply, "content.parts") else None
        entries = _entries(wrapped or as_dict(reply, "message") or reply)
        if not all(map(_is_message, entries)):
            is_content = isinstance(reply, list) or "type" in as_dict(reply)
            entries = [{"content": entries if is_content else text(stored)}]
        messages = [m for entry in entries for m in _messages(entry, "assistant")]
        return convert({"messages": messages}).request.messages
    return ()


def _entries(listed: Any) -> list[Any]:
    """Return a list of messages, given one message, a list, or LangChain's batch of one list."""
    entries = listed if isinstance(listed, list) else [listed]
    return list(filter(None, entries[0] if entries and isinstance(entries[0], list) else entries))


def _is_message(entry: Any) -> bool:
    fields = as_dict(entry)
    has_role = (
        fields.keys() & {"role", "kwargs", "tool_calls"} or as_str(fields.get("type")) in _ROLES
    )
    return bool(has_role) or _is_responses_item(fields)


def _is_responses_item(entry: Record) -> bool:
    kind = as_str(entry.get("type"))
    is_reasoning = kind == "reasoning" and "text" not in entry
    return is_reasoning or (kind.endswith(("_call", "_call_output")) and kind != "tool_call")


def _is_definition(entry: Any) -> bool:
    content = as_dict(entry, "content")
    has_schema = "function" in content or {"name", "description"} <= content.keys()
    return has_schema and entry.get("role") == "tool" and not entry.get("tool_call_id")


def _definitions(tools: list[Any]) -> list[Record]:
    """Return the tools as objects, with the AI SDK's name for a schema changed to the usual one."""
    return [
        {"parameters" if name == "inputSchema" else name: value for name, value in tool.items()}
        for tool in objects([*map(parse_if_text, tools)])
    ]


def _messages(entry: Any, default_role: str = "user") -> Iterator[Record]:
    """Yield what one stored message amounts to, in chat form or with Anthropic's blocks."""
    if not isinstance(entry, dict):
        yield {"role": default_role, "content": text(entry)}
    elif _is_responses_item(entry):
        yield from responses.as_chat(entry)
    elif any("type" not in part for part in objects(entry.get("parts"))):
        yield from gemini.as_messages({"contents": [entry]})["messages"]
    else:
        yield _message(entry, default_role)


def _message(entry: Record, default_role: str) -> Record:
    # LangChain serialises a message as its class and the arguments of its constructor.
    fields = as_dict(entry, "kwargs") or as_dict(entry, "data") or entry
    class_path = entry.get("id") if "kwargs" in entry else None
    class_name = as_str(class_path[-1]) if isinstance(class_path, list) and class_path else ""
    named = class_name.partition("Message")[0] or as_str(entry.get("role") or entry.get("type"))
    # LangChain's handler for Langfuse gives a tool's result the name of the tool for a role.
    role = _ROLES.get(named.lower(), "tool" if entry.get("role") else default_role)
    content = fields.get("parts") or fields.get("content") or fields.get("blocks")
    blocks = [*map(_block, content)] if isinstance(content, list) else None
    message: Record = {"role": role, "content": text(content) if blocks is None else blocks}
    extra = as_dict(fields, "additional_kwargs")
    calls = objects(parse_if_text(fields.get("tool_calls") or extra.get("tool_calls")))
    if calls := calls or objects([fields.get("function_call")]):
        message["tool_calls"] = [*map(_tool_call, calls)]
    if role == "tool":
        message["tool_call_id"] = as_str(fields.get("tool_call_id") or extra.get("tool_call_id"))
    kept = (*MARKERS, *REASONING_FIELDS)
    return message | {name: fields[name] for name in kept if fields.get(name)}


def _block(part: Any) -> Record:
    """Return a part of a message's content as one of Anthropic's blocks, if it has another form."""
    if not isinstance(part, dict):
        return {"type": "text", "text": text(part)}
    kind = part.get("type") or part.get("block_type")
    if kind in _RESULT_TYPES:
        result = _first(part, "response", "result", "output")
        content = text(as_dict(result).get("value", result))
        call_id = as_str(_first(part, "toolCallId", "id"))
        return {"type": "tool_result", "tool_use_id": call_id, "content": content}
    if (kind in _CALL_TYPES or "toolName" in part) and not part.keys() & {*MARKERS}:
        call = _tool_call(part)
        name, arguments = call["function"].values()
        return {"type": "tool_use", "id": call["id"], "name": name, "input": unquoted(arguments)}
    if kind in ("reasoning", "thinking") and "thinking" not in part:
        return {"type": "thinking", "thinking": text(_first(part, "text", "content"))}
    if kind == "text" and not ("text" in part and "type" in part):
        return {"type": "text", "text": text(_first(part, "text", "content"))}
    return part


def _tool_call(call: Record) -> Record:
    """Return a tool call of any framework in the form of Chat Completions."""
    fields = as_dict(call, "function") or call
    name = as_str(_first(fields, "name", "toolName"))
    arguments = _first(fields, "arguments", "args", "input")
    written = arguments if isinstance(arguments, str) else compact_json(arguments or {})
    # A hash of a call without an id stays the same whenever the call is sent again.
    call_id = as_str(_first(call, "id", "toolCallId")) or digest(ascii((name, written)).encode())
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": written}}


def _first(fields: Record, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _with_paired_results(parsed: ParsedRequest) -> ParsedRequest:
    """Give each tool result without an id that of the oldest call that is still unanswered.

    Where no call is waiting, the message was no result, and it becomes the user's.
    """
    messages = []
    waiting: list[str] = []
    for message in parsed.request.messages:
        call_id = at(message.body, "tool_call_id")
        if message.role == "tool" and not call_id:
            paired = {"tool_call_id": waiting.pop(0)} if waiting else {"role": "user"}
            message = Message.of(message.body | paired)
        elif call_id in waiting:
            waiting.remove(call_id)
        elif message.role == "user":
            waiting.clear()
        waiting += [own_id for own_id, _, _ in message.calls]
        messages.append(message)
    return replace(parsed, request=replace(parsed.request, messages=tuple(messages)))
