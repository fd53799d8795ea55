"""Speaks the server's side of OpenAI's `/responses/compact`. The module is a `ServerProtocol`."""

from collections.abc import Mapping

from outlast.io.read.fields import Record
from outlast.llm.prompt.messages import Request
from outlast.llm.protocols import responses_server as responses
from outlast.llm.protocols.parts import only
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, StoredResponseMessages

ROUTE = f"{responses.ROUTE}/compact"

allowed_output = responses.allowed_output
error = responses.error
events = responses.events


def read_request(
    body: Record, headers: Mapping[str, str], stored: StoredResponseMessages
) -> Request:
    """Returns the request in a body, as one to Responses that ends in a `compaction_trigger`."""
    if body.get("stream"):
        raise RequestRefused("Unknown parameter: 'stream'.", "stream", "unknown_parameter")
    items = body.get("input") or []
    if not isinstance(items, list):
        items = [{"role": "user", "content": items}]
    return responses.read_request(
        {**body, "input": [*items, {"type": "compaction_trigger"}]}, headers, stored
    )


def response_body(completion: Completion) -> Record:
    """Returns the response body for a compaction. Its output retains no other item."""
    body = responses.response_body(completion)
    return only(body, "id", "created_at", "output", "usage") | {"object": "response.compaction"}
