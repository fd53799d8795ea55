"""A recorded response, whole or streamed, in any of the three APIs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from outlast.apis.request import reply_messages
from outlast.apis.response import read_response
from outlast.apis.sse import EventReader
from outlast.inputs.fields import at
from outlast.traces.exchange import Outcome
from outlast.wire.messages import compact_json

_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


def read_outcome(
    response: Any, headers: Mapping[str, str] | None = None, status: int = 200
) -> Outcome:
    """`response` is a parsed body, a list of parsed events, or the text of either."""
    if response is None:
        return Outcome(failed=status >= 400)
    if isinstance(response, list):
        text = "".join(f"data: {compact_json(event)}\n\n" for event in response)
    else:
        text = response if isinstance(response, str) else compact_json(response)
    read = read_response(text, headers, status)
    failed = read.failure is not None and read.usage.prompt_tokens is None
    if read.reply is not None:
        return Outcome(read.usage, (read.reply,), None, failed)
    body = _whole_body(text)
    name = at(body, "id")
    return Outcome(
        read.usage, reply_messages(body), name if isinstance(name, str) else None, failed
    )


def _whole_body(text: str) -> Any:
    """The body that a Messages or Responses stream adds up to."""
    body: dict[str, Any] = {}
    items: list[Any] = []
    blocks: dict[str, dict[str, Any]] = {}
    for event in _events(text):
        kind, index = event.get("type"), str(event.get("index"))
        if isinstance(event.get("response"), dict):
            body = event["response"]
        elif kind == "response.output_item.done":
            items.append(event.get("item"))
        elif kind == "content_block_start" and isinstance(event.get("content_block"), dict):
            blocks[index] = event["content_block"]
        elif kind == "content_block_delta" and index in blocks:
            for name in _GROWING_FIELDS:
                if isinstance(more := at(event, f"delta.{name}"), str):
                    blocks[index][name] = f"{blocks[index].get(name) or ''}{more}"
        elif kind in (None, "message"):
            body = body or event
    for block in blocks.values():
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            block["input"] = json.loads(block.pop("partial_json"))
    if blocks:
        return {"content": list(blocks.values())}
    return {**body, "output": items} if items and not body.get("output") else body


def _events(text: str) -> Iterator[dict[str, Any]]:
    reader = EventReader()
    streamed = not text.lstrip().startswith("{")
    pieces = [event.data for event in reader.feed(text) + reader.finish()] if streamed else [text]
    for piece in pieces:
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(piece), dict):
                yield event
