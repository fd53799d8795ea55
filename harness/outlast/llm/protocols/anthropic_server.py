"""Speaks the server's side of Anthropic's Messages API. The module is a `ServerProtocol`."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from outlast.io.read.fields import Record, at, objects
from outlast.llm.prompt.compaction import is_compaction
from outlast.llm.prompt.messages import Request, compact_json
from outlast.llm.prompt.usage import Usage
from outlast.llm.prompt.validity import marker_fault
from outlast.llm.protocols.anthropic import PATH
from outlast.llm.protocols.anthropic_checks import (
    check_fields,
    check_pairs,
    check_signed_compactions,
    read_blocks,
    read_turn,
)
from outlast.llm.protocols.deferred_tools import with_found_tools
from outlast.llm.protocols.parts import only, without
from outlast.llm.protocols.request import convert
from outlast.llm.protocols.server_protocol import (
    Completion,
    RequestRefused,
    StoredResponseMessages,
    check_limit,
    check_reply_length,
    named_event,
    stream_chunks,
)
from outlast.llm.providers.claude import claude_version

ROUTE = f"/v1{PATH}"
COUNT_ROUTE = f"{ROUTE}/count_tokens"

_NOT_WITH_THINKING = {"thinking.type": ("disabled",), "tool_choice.type": ("any", "tool")}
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
    if version >= (4, 6) and _is_prefill(body):
        raise RequestRefused(
            "This model does not support assistant message prefill. End with the user."
        )
    if (family, version) == ("sonnet", (5, 5)):
        for path, refused in _NOT_WITH_THINKING.items():
            if (value := at(body, path)) in refused:
                raise RequestRefused(f"{path}: {value!r} is not supported for this model")
    return request


def _is_prefill(body: Record) -> bool:
    """Whether a request asks the model to go on with a message of its own."""
    last = body["messages"][-1]
    after_compaction = is_compaction(last["content"][-1]) if last.get("content") else False
    return last["role"] == "assistant" and not (after_compaction or body.get("compaction"))


def read_prompt(
    body: Record, headers: Mapping[str, str], stored: StoredResponseMessages
) -> Request:
    """Returns the request in a body, after only the checks that counting tokens requires."""
    check_fields(body, headers)
    turns = [read_turn(f"messages.{i}", message) for i, message in enumerate(body["messages"])]
    check_pairs(turns)
    system = read_blocks("system", body["system"]) if body.get("system") else []
    marker_holders = [*objects(body.get("tools")), *system]
    every_block = [block for _, blocks in turns for block in blocks]
    check_signed_compactions(every_block)
    for block in every_block:
        marker_holders += [*objects(block.get("content")), block]
    if fault := marker_fault(marker_holders, body.get("cache_control")):
        raise RequestRefused(f"The request has {fault}.")
    try:
        request = with_found_tools(convert(body).request, objects(body.get("tools")))
    except ValueError as malformed:
        raise RequestRefused(f"{str(malformed).rstrip('.')}.") from None
    if body.get("cache_control") or any("cache_control" in block for block in marker_holders):
        return request
    # Claude caches nothing without a marker, which the simulator knows as explicit mode.
    return replace(request, params={**request.params, "prompt_cache_options": {"mode": "explicit"}})


def allowed_output(prompt: int, output: int, window: int) -> int:
    """Returns how much of `output` fits the window. Raises `RequestRefused` if a limit is passed.

    This API cuts a reply short at the end of the window, where OpenAI refuses the request.
    """
    if prompt > window:
        raise RequestRefused(f"prompt is too long: {prompt} tokens > {window} maximum")
    check_reply_length(output, "max_tokens")
    return min(output, window - prompt)


def token_count_body(tokens: int, before_edits: int | None) -> Record:
    """Returns the response body for a count of tokens. `before_edits` is None without edits."""
    if before_edits is None:
        return {"input_tokens": tokens}
    return {"input_tokens": tokens, "context_management": {"original_input_tokens": before_edits}}


def response_body(completion: Completion) -> Record:
    """Returns the response body for a completion."""
    reply, compaction = completion.reply, completion.compaction
    content: list[Record] = [compaction.block] if compaction else []
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [
        {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
        for call_id, name, arguments in reply.calls
    ]
    usage = _usage_fields(completion.usage)
    if compaction:
        # The top level leaves a compaction out, so only the iterations show the whole bill.
        answering = [] if completion.only_compacts else [{"type": "message", **usage}]
        summarising = {"type": "compaction", **_usage_fields(compaction.usage)}
        usage["iterations"] = [summarising, *answering]
    body = {
        "id": f"msg_{completion.id}",
        "type": "message",
        "role": "assistant",
        "model": completion.model,
        "content": content,
        "stop_reason": _stop_reason(completion),
        "stop_sequence": None,
        "usage": usage,
    }
    if completion.cleared is None:
        return body
    return body | {"context_management": {"applied_edits": [*completion.cleared]}}


def _stop_reason(completion: Completion) -> str:
    if completion.only_compacts:
        return "compaction"
    if completion.cut_by:
        return _STOP_REASONS[completion.cut_by]
    return "tool_use" if completion.reply.calls else "end_turn"


def _usage_fields(usage: Usage) -> Record:
    cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    written_1h = min(written, usage.cache_write_1h_tokens or 0)
    return {
        "input_tokens": (usage.prompt_tokens or 0) - cached - written,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": written - written_1h,
            "ephemeral_1h_input_tokens": written_1h,
        },
        "output_tokens": usage.output_tokens,
    }


def events(response: Record, request_body: Record) -> Iterator[bytes]:
    """Yields a response body as server-sent events. The edits are reported at its end."""
    usage = response["usage"]
    start = without(response, "context_management")
    start |= {"content": [], "stop_reason": None}
    start["usage"] = without(usage, "iterations") | {"output_tokens": 0}
    yield named_event("message_start", message=start)
    for index, block in enumerate(response["content"]):
        opened, deltas = _streamed_block(block)
        yield named_event("content_block_start", index=index, content_block=opened)
        for delta in deltas:
            yield named_event("content_block_delta", index=index, delta=delta)
        yield named_event("content_block_stop", index=index)
    yield named_event(
        "message_delta",
        delta=only(response, "stop_reason", "stop_sequence"),
        usage=only(usage, "output_tokens", "iterations"),
        **only(response, "context_management"),
    )
    yield named_event("message_stop")


def _streamed_block(block: Record) -> tuple[Record, list[Record]]:
    """Returns a block as a stream opens it, and the deltas that fill it."""
    if block["type"] == "compaction":
        delta = {"type": "compaction_delta", "content": block["content"]}
        return block | {"content": None}, [delta]
    if block["type"] == "text":
        pieces = stream_chunks(block["text"])
        return block | {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]
    pieces = stream_chunks(compact_json(block["input"]))
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return block | {"input": {}}, deltas


def error(refusal: RequestRefused) -> Record:
    """Returns the error body for a refusal."""
    default_type = "api_error" if refusal.status >= 500 else "invalid_request_error"
    fields = {"type": _ERROR_TYPES.get(refusal.status, default_type), "message": str(refusal)}
    return {"type": "error", "error": fields}
