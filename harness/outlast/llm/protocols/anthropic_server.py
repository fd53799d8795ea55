"""Speaks the server's side of Anthropic's Messages API. The module is a `ServerProtocol`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Any

from outlast.io.read.fields import Record, at, objects
from outlast.llm.prompt.messages import Request, compact_json
from outlast.llm.prompt.validity import marker_fault
from outlast.llm.protocols.anthropic import PATH
from outlast.llm.protocols.request import convert
from outlast.llm.protocols.server_protocol import (
    Completion,
    RequestRefused,
    StoredResponseMessages,
    check_limit,
    check_reply_length,
    check_types,
    named_event,
    stream_chunks,
)
from outlast.llm.providers.profile import claude_version

ROUTE = f"/v1{PATH}"
COUNT_ROUTE = f"{ROUTE}/count_tokens"

_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")
# The real API refuses any field that it does not know. Its betas keep adding fields, so this server
# refuses only those that belong to OpenAI's APIs.
_OPENAI_FIELDS = (
    "stream_options", "max_completion_tokens", "max_output_tokens", "n", "stop", "user", "store",
    "reasoning", "reasoning_effort", "response_format", "parallel_tool_calls", "prompt_cache_key",
    "prompt_cache_options", "prompt_cache_breakpoint", "input", "instructions",
)  # fmt: skip
_NOT_WITH_THINKING = {"thinking.type": ("disabled",), "tool_choice.type": ("any", "tool")}
_TOOL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_STOP_REASONS = {"limit": "max_tokens", "window": "model_context_window_exceeded"}
_ERROR_TYPES = {404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error"}


def read_request(
    body: Record, headers: Mapping[str, str], stored: StoredResponseMessages
) -> Request:
    """Returns the request in a body. Raises `RequestRefused` if Anthropic would refuse it."""
    if body.get("max_tokens") is None:
        raise RequestRefused("max_tokens: Field required")
    check_limit(body, "max_tokens", 1 if body.get("stream") else 0)
    request = read_prompt(body, headers, stored)
    family, version = claude_version(body["model"]) or ("", (0, 0))
    if version >= (4, 6) and body["messages"][-1]["role"] == "assistant":
        raise RequestRefused(
            "This model does not support assistant message prefill. End with the user."
        )
    if (family, version) == ("sonnet", (5, 5)):
        for path, refused in _NOT_WITH_THINKING.items():
            if (value := at(body, path)) in refused:
                raise RequestRefused(f"{path}: {value!r} is not supported for this model")
    return request


def read_prompt(
    body: Record, headers: Mapping[str, str], stored: StoredResponseMessages
) -> Request:
    """Returns the request in a body, after only the checks that counting tokens requires."""
    _check_fields(body, headers)
    turns = [_read_turn(f"messages.{i}", message) for i, message in enumerate(body["messages"])]
    _check_pairs(turns)
    system = _read_blocks("system", body["system"]) if body.get("system") else []
    marker_holders = [*objects(body.get("tools")), *system]
    for block in (block for _, blocks in turns for block in blocks):
        marker_holders += [*objects(block.get("content")), block]
    if fault := marker_fault(marker_holders, body.get("cache_control")):
        raise RequestRefused(f"The request has {fault}.")
    try:
        request = convert(body).request
    except ValueError as malformed:
        raise RequestRefused(f"{malformed}.") from None
    if body.get("cache_control") or any("cache_control" in block for block in marker_holders):
        return request
    # Claude caches nothing without a marker, which the simulator knows as explicit mode.
    return replace(request, params={**request.params, "prompt_cache_options": {"mode": "explicit"}})


def _check_fields(body: Record, headers: Mapping[str, str]) -> None:
    if not (version := headers.get("anthropic-version")):
        raise RequestRefused("anthropic-version: header is required")
    check_types(body, model=str, messages=list, tools=list, stream=bool, cache_control=dict)
    for name in ("model", "messages"):
        if not body.get(name):
            raise RequestRefused(f"{name}: Field required")
    refused = list(_OPENAI_FIELDS)
    if version >= _VERSION_WITHOUT_SAMPLING:
        refused += _SAMPLING
    if not headers.get("anthropic-beta"):
        refused.append("context_management")
    for name in refused:
        if name in body:
            raise RequestRefused(f"{name}: Extra inputs are not permitted")
    for index, tool in enumerate(body.get("tools") or ()):
        is_client_tool = tool.get("type") in (None, "custom", "function")
        if is_client_tool and not (tool.get("name") and isinstance(tool.get("input_schema"), dict)):
            raise RequestRefused(f"tools.{index}: a tool needs a `name` and an `input_schema`")


def _read_turn(place: str, message: Any) -> tuple[str, list[Record]]:
    """Checks a message, and returns its role and its content blocks."""
    role = at(message, "role")
    if role not in ("user", "assistant", "system") or (role, place) == ("system", "messages.0"):
        raise RequestRefused(
            f"{place}: Unexpected role {role!r}. Use user or assistant; the system prompt is the "
            "top-level `system`"
        )
    for name in ("tool_calls", "tool_call_id", "reasoning_content", "cache_control"):
        if name in message:
            raise RequestRefused(f"{place}.{name}: Extra inputs are not permitted")
    if role != "system" and not message.get("content"):
        raise RequestRefused(f"{place}: all messages must have non-empty content")
    return role, _read_blocks(f"{place}.content", message.get("content") or [])


def _read_blocks(place: str, content: Any) -> list[Record]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if not isinstance(blocks, list):
        raise RequestRefused(f"{place}: Input should be a string or a list of blocks")
    for index, block in enumerate(blocks):
        if fault := _block_fault(block):
            raise RequestRefused(f"{place}.{index}: {fault}")
    return blocks


def _block_fault(block: Any) -> str | None:
    match at(block, "type"):
        case None:
            return "a block must be an object with a `type`"
        case "text" if not (isinstance(text := block.get("text"), str) and text.strip()):
            return "text content blocks must be non-empty"
        case "tool_use" if not isinstance(block.get("input"), dict):
            return "tool_use.input: Input should be an object"
        case "tool_use" if not _TOOL_ID.fullmatch(str(block.get("id", ""))):
            return f"tool_use.id: String should match pattern '^{_TOOL_ID.pattern}$'"
        case "thinking" if not block.get("signature"):
            return "thinking.signature: Field required"
    if "prompt_cache_breakpoint" in block:
        return "prompt_cache_breakpoint: Extra inputs are not permitted"
    return None


def _check_pairs(turns: list[tuple[str, list[Record]]]) -> None:
    """Refuses a `tool_use` unless its `tool_result` is at the start of the next user turn.

    A result without a call, and a repeated id, are refused too.
    """
    pending_ids: list[str] = []
    used_ids: set[str] = set()
    for _, same_role_turns in groupby([*turns, ("end", [])], key=lambda turn: turn[0]):
        blocks = [block for _, turn_blocks in same_role_turns for block in turn_blocks]
        leading_results = takewhile(lambda block: block["type"] == "tool_result", blocks)
        answered = [str(block.get("tool_use_id")) for block in leading_results]
        if unanswered := [call_id for call_id in pending_ids if call_id not in answered]:
            raise RequestRefused(
                "`tool_use` ids were found without `tool_result` blocks immediately after: "
                f"{', '.join(unanswered)}"
            )
        for call_id in (str(b.get("tool_use_id")) for b in blocks if b["type"] == "tool_result"):
            if call_id not in pending_ids:
                raise RequestRefused(
                    f"unexpected `tool_use_id` found in `tool_result` blocks: {call_id}"
                )
            pending_ids.remove(call_id)
        pending_ids = [str(block["id"]) for block in blocks if block["type"] == "tool_use"]
        expected_count = len(used_ids) + len(pending_ids)
        used_ids.update(pending_ids)
        if len(used_ids) < expected_count:
            raise RequestRefused("`tool_use` ids must be unique")


def allowed_output(prompt: int, output: int, window: int) -> int:
    """Returns how much of `output` fits the window. Raises `RequestRefused` if a limit is passed.

    This API cuts a reply short at the end of the window, where OpenAI refuses the request.
    """
    if prompt > window:
        raise RequestRefused(f"prompt is too long: {prompt} tokens > {window} maximum")
    check_reply_length(output, "max_tokens")
    return min(output, window - prompt)


def token_count_body(tokens: int) -> Record:
    """Returns the response body for a count of tokens."""
    return {"input_tokens": tokens}


def response_body(completion: Completion) -> Record:
    """Returns the response body for a completion."""
    reply, usage = completion.reply, completion.usage
    content: list[Record] = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
        for call_id, name, arguments in reply.calls
    ]
    cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    written_1h = min(written, usage.cache_write_1h_tokens or 0)
    finished = "tool_use" if reply.calls else "end_turn"
    return {
        "id": f"msg_{completion.id}",
        "type": "message",
        "role": "assistant",
        "model": completion.model,
        "content": content,
        "stop_reason": _STOP_REASONS[completion.cut_by] if completion.cut_by else finished,
        "stop_sequence": None,
        "usage": {
            "input_tokens": (usage.prompt_tokens or 0) - cached - written,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": written - written_1h,
                "ephemeral_1h_input_tokens": written_1h,
            },
            "output_tokens": usage.output_tokens,
        },
    }


def events(response: Record, request_body: Record) -> Iterator[bytes]:
    """Yields a response body as server-sent events."""
    usage = response["usage"]
    start: Record = response | {
        "content": [],
        "stop_reason": None,
        "usage": usage | {"output_tokens": 0},
    }
    yield named_event("message_start", message=start)
    for index, block in enumerate(response["content"]):
        if block["type"] == "text":
            opened = block | {"text": ""}
            deltas = [
                {"type": "text_delta", "text": piece} for piece in stream_chunks(block["text"])
            ]
        else:
            opened = block | {"input": {}}
            arguments = stream_chunks(compact_json(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
        yield named_event("content_block_start", index=index, content_block=opened)
        for delta in deltas:
            yield named_event("content_block_delta", index=index, delta=delta)
        yield named_event("content_block_stop", index=index)
    stop = {name: response[name] for name in ("stop_reason", "stop_sequence")}
    yield named_event("message_delta", delta=stop, usage={"output_tokens": usage["output_tokens"]})
    yield named_event("message_stop")


def error(refusal: RequestRefused) -> Record:
    """Returns the error body for a refusal."""
    default_type = "api_error" if refusal.status >= 500 else "invalid_request_error"
    fields = {"type": _ERROR_TYPES.get(refusal.status, default_type), "message": str(refusal)}
    return {"type": "error", "error": fields}
