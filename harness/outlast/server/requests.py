"""What the server accepts, and how it refuses the rest, in OpenAI's error shape."""

import json
from typing import Any

from outlast.wire.messages import Request
from outlast.wire.validity import pairing_fault, shape_fault

_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_TYPES: dict[str, tuple[type, str]] = {
    "model": (str, "text"),
    "tools": (list, "a list"),
    "stream": (bool, "true or false"),
    "stream_options": (dict, "an object"),
}
LONGEST_REPLY = 128_000


class Refusal(Exception):
    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def read_request(data: bytes) -> Request:
    try:
        body = json.loads(data)
        _check(body)
        request = Request.from_body(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The body is not valid JSON: {error}.") from None
    if fault := pairing_fault(request.messages):
        raise Refusal(f"The messages hold {fault}.", "messages")
    return request


def check_size(prompt: int, output: int, window: int) -> None:
    if prompt + output > window:
        raise Refusal(
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{prompt + output} tokens ({prompt} in the messages, {output} in the completion).",
            "messages",
            "context_length_exceeded",
        )
    if output > LONGEST_REPLY:
        raise Refusal(f"max_tokens is too large: the most is {LONGEST_REPLY}.", "max_tokens")


def _check(body: Any) -> None:
    if not isinstance(body, dict):
        raise Refusal("The body must be a JSON object.")
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise Refusal("`messages` must be a list of at least one message.", "messages")
    for index, message in enumerate(body["messages"]):
        if fault := shape_fault(message):
            raise Refusal(f"Message {index} {fault}.", f"messages[{index}]")
    for name, (kind, described) in _TYPES.items():
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise Refusal(f"`{name}` must be {described}.", name)
    if not all(isinstance(tool, dict) for tool in body.get("tools") or ()):
        raise Refusal("Each of `tools` must be an object.", "tools")
    for name in _LIMIT_NAMES:
        if (limit := body.get(name)) is not None and (type(limit) is not int or limit < 1):
            raise Refusal(f"`{name}` must be a whole number from 1 up.", name)
    if body.get("n") not in (None, 1):
        raise Refusal("This server gives one choice. Leave `n` out.", "n")
