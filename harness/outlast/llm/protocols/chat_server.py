"""Speaks the server's side of Chat Completions. The module is a `ServerProtocol`."""

from collections.abc import Iterator, Mapping
from typing import Any

from outlast.io.read.fields import Record, at
from outlast.llm.prompt.messages import OUTPUT_LIMITS, Request
from outlast.llm.prompt.validity import pairing_fault, shape_fault
from outlast.llm.protocols.chat import PATH
from outlast.llm.protocols.parts import only
from outlast.llm.protocols.server_protocol import (
    Completion,
    RequestRefused,
    StoredResponseMessages,
    check_limit,
    check_reply_length,
    check_types,
    checked_edits,
    data_event,
    stream_chunks,
)

ROUTE = f"/v1{PATH}"


def read_request(
    body: Record, headers: Mapping[str, str], stored: StoredResponseMessages
) -> Request:
    """Returns the request in a body. Raises `RequestRefused` if OpenAI would refuse it."""
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise RequestRefused("`messages` must be a list of at least one message.", "messages")
    for index, message in enumerate(body["messages"]):
        if fault := shape_fault(message):
            raise RequestRefused(f"Message {index} {fault}.", f"messages[{index}]")
    check_types(body, model=str, tools=list, stream=bool, stream_options=dict)
    for name in OUTPUT_LIMITS:
        check_limit(body, name, 1)
    if body.get("n") not in (None, 1):
        raise RequestRefused("This server gives one choice. Leave `n` out.", "n")
    checked_edits(body, None)
    request = Request.from_body(body)
    if fault := pairing_fault(request.messages):
        raise RequestRefused(f"The messages hold {fault}.", "messages")
    return request


def allowed_output(prompt: int, output: int, window: int) -> int:
    """Returns `output`, or raises `RequestRefused` if a reply that long does not fit."""
    if prompt + output > window:
        raise RequestRefused(
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{prompt + output} tokens ({prompt} in the messages, {output} in the completion).",
            "messages",
            "context_length_exceeded",
        )
    check_reply_length(output, "max_tokens")
    return output


def response_body(completion: Completion) -> Record:
    """Returns the response body for a completion."""
    reply, usage = completion.reply, completion.usage
    if completion.cut_by:
        finish = "length"
    elif reply.calls:
        finish = "tool_calls"
    else:
        finish = "stop"
    return {
        "id": f"chatcmpl-{completion.id}",
        "object": "chat.completion",
        "created": completion.created,
        "model": completion.model,
        "choices": [{"index": 0, "message": reply.body, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": (usage.prompt_tokens or 0) + (usage.output_tokens or 0),
            "prompt_tokens_details": {
                "cached_tokens": usage.cached_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
        },
    }


def events(response: Record, request_body: Record) -> Iterator[bytes]:
    """Yields a response body as server-sent events."""
    common_fields = only(response, "id", "created", "model")
    (choice,) = response["choices"]

    def chunk(**fields: Any) -> bytes:
        return data_event({**common_fields, "object": "chat.completion.chunk", **fields})

    def delta(finish_reason: str | None = None, **fields: Any) -> bytes:
        return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])

    yield delta(role="assistant", content="")
    for piece in stream_chunks(choice["message"].get("reasoning_content", "")):
        yield delta(reasoning_content=piece)
    for piece in stream_chunks(choice["message"]["content"] or ""):
        yield delta(content=piece)
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        yield delta(tool_calls=[{"index": index, **call}])
    yield delta(choice["finish_reason"])
    if at(request_body, "stream_options.include_usage"):
        yield chunk(choices=[], usage=response["usage"])
    yield b"data: [DONE]\n\n"


def error(refusal: RequestRefused) -> Record:
    """Returns the error body for a refusal."""
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    fields = {"message": str(refusal), "type": kind, "param": refusal.param, "code": refusal.code}
    return {"error": fields}
