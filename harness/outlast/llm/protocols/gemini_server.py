"""Speaks the server's side of Google's Gemini API. The module is a `ServerProtocol`.

The model's name and the wish for a stream are in the path, so the caller adds them to the body as
`model` and `stream`.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from outlast.io.read.fields import Record, at
from outlast.llm.prompt.messages import Request
from outlast.llm.protocols import gemini
from outlast.llm.protocols.request import convert
from outlast.llm.protocols.server_protocol import (
    Completion,
    RequestRefused,
    StoredResponseMessages,
    data_event,
)

ROUTE = "/v1beta/models/{model}:{method:generateContent|streamGenerateContent}"
COUNT_ROUTE = "/v1beta/models/{model}:countTokens"


def read_request(
    body: Record, headers: Mapping[str, str], stored: StoredResponseMessages
) -> Request:
    """Returns the request in a body. Raises `RequestRefused` if it is malformed."""
    if not (gemini.matches(body) and body.get("contents")):
        raise RequestRefused("contents is not specified.")
    try:
        request = convert(body).request
    except ValueError as malformed:
        raise RequestRefused(f"{malformed}.") from None
    limit = at(body, "generationConfig.maxOutputTokens")
    return replace(request, params={**request.params, "max_tokens": limit})


# A request to count tokens has the same form as a request for a reply.
read_prompt = read_request


def allowed_output(prompt: int, output: int, window: int) -> int:
    """Returns how much of `output` fits the window. Raises `RequestRefused` if none does."""
    if prompt > window:
        raise RequestRefused(
            f"The input token count ({prompt}) exceeds the maximum number of tokens allowed "
            f"({window})."
        )
    return min(output, window - prompt)


def token_count_body(tokens: int, before_edits: int | None) -> Record:
    """Returns the response body for a count of tokens."""
    return {"totalTokens": tokens}


def response_body(completion: Completion) -> Record:
    """Returns the response body for a completion."""
    reply, usage = completion.reply, completion.usage
    parts: list[Record] = [{"text": reply.text}] if reply.text else []
    parts += [
        {"functionCall": {"id": call_id, "name": name, "args": json.loads(arguments)}}
        for call_id, name, arguments in reply.calls
    ]
    candidate = {
        "index": 0,
        "content": {"role": "model", "parts": parts},
        "finishReason": "MAX_TOKENS" if completion.cut_by else "STOP",
    }
    return {
        "responseId": completion.id,
        "modelVersion": completion.model,
        "candidates": [candidate],
        "usageMetadata": {
            "promptTokenCount": usage.prompt_tokens,
            "cachedContentTokenCount": usage.cached_tokens,
            "candidatesTokenCount": usage.output_tokens,
            "totalTokenCount": (usage.prompt_tokens or 0) + (usage.output_tokens or 0),
        },
    }


def events(response: Record, request_body: Record) -> Iterator[bytes]:
    """Yields a response body as one server-sent event."""
    yield data_event(response)


def error(refusal: RequestRefused) -> Record:
    """Returns the error body for a refusal."""
    status = "INTERNAL" if refusal.status >= 500 else "INVALID_ARGUMENT"
    return {"error": {"code": refusal.status, "message": str(refusal), "status": status}}
