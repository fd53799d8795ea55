"""Reads what a proxy sends upstream, and tells the forwarded call from the proxy's own calls.

A proxy may speak an API that has no place for some details of a chat message, such as reasoning in
a field of its own. What it leaves unchanged gets those details back, so that only its real edits
count.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from outlast.bench.external.upstream import ProgramCall
from outlast.io.read.fields import Record, at
from outlast.llm.prompt.messages import MARKERS, Message, Request, Tools
from outlast.llm.prompt.validity import shape_fault
from outlast.llm.protocols import responses
from outlast.llm.protocols.request import APIS, convert
from outlast.llm.protocols.server_protocol import RequestRefused
from outlast.llm.providers.dialect import with_marker

OWN_CALL_HEADER = "X-Outlast-Own-Call"
"""A proxy may send this header to say that a call is its own, and not the forwarded one."""
_USER = "outlast"
_ASKS_FOR_SUMMARY = re.compile(
    r"\b(summari[sz]e|sum up|(write|create|give|provide|produce) (\w+,? ){0,4}summary)\b", re.I
)


def request_body(api: str, request: Request) -> bytes:
    """Return the body to send to a proxy. It names a user, by which its forwarded copy is known."""
    user = {"metadata": {"user_id": _USER}} if api == "anthropic" else {"user": _USER}
    return APIS[api].write(replace(request, params={**request.params, **user}))


def read_call(call: ProgramCall, api: str, sent: Request) -> Request | None:
    """Return the call in chat form if it forwards `sent`, or None if it is the proxy's own.

    `api` is the one in which the proxy was called. This raises `RequestRefused` for a malformed
    call.
    """
    if call.headers.get(OWN_CALL_HEADER) or call.api not in APIS:
        return None
    request = _restored(call.api, _parse(call.api, call.body), sent)
    first, last = request.messages[0], request.messages[-1]
    has_our_user = _USER in (call.body.get("user"), at(call.body, "metadata.user_id"))
    has_our_limit = request.output_limit == max(APIS[api].LEAST_OUTPUT, sent.output_limit or 0)
    has_our_roles = [m.role for m in request.messages] == [m.role for m in sent.messages]
    ends_as_ours = _is_version_of(last, sent.messages[-1])
    if has_our_limit and has_our_user and ends_as_ours:
        # A summary that the proxy has put first may well speak of summarising.
        return None if _newly_asks_for_summary(last, sent) else request
    if _newly_asks_for_summary(first, sent) or _newly_asks_for_summary(last, sent):
        return None
    is_made_like_ours = has_our_limit and (has_our_user or has_our_roles)
    return request if ends_as_ours or is_made_like_ours else None


def as_sent_in(api: str, message: Message) -> Message:
    """Return the message as it reads after a trip through an API."""
    if api == "chat":
        return message
    key = ("sent in", api)
    if key not in message.memo:
        [converted] = _parse(api, json.loads(APIS[api].write(Request((message,))))).messages
        message.memo[key] = None if converted is message else converted
    return message.memo[key] or message


def _parse(api: str, body: Record) -> Request:
    """Return a body in chat form. The runner checks later that its calls and results pair up."""
    if body.get("previous_response_id"):
        raise RequestRefused("Outlast stores no responses. Forward the whole input.")
    try:
        request = convert(body).request
    except (KeyError, ValueError) as error:
        raise RequestRefused(f"The request is malformed: {error}.") from None
    if not request.messages:
        raise RequestRefused("The request has no messages.")
    for index, message in enumerate(request.messages):
        if fault := shape_fault(message.body):
            raise RequestRefused(f"Message {index} {fault}.")
    if api != "responses":
        return request
    params = {**request.params, "max_tokens": body.get("max_output_tokens")}
    return replace(request, messages=responses.joined(request.messages), params=params)


def _restored(api: str, forwarded: Request, sent: Request) -> Request:
    """Return the forwarded request, with our own form of whatever the proxy did not change."""
    messages = list(forwarded.messages)
    tools = forwarded.tools
    if api == "chat":
        ours = {message.key: message for message in sent.messages}
        messages = [unless_reordered(message, ours.get(message.key)) for message in messages]
    else:
        messages = _restored_messages(api, messages, sent.messages)
        tools = tools and Tools.of([_chat_tool(tool) for tool in tools.body])
    if forwarded.params.get("cache_control"):  # This stands for a marker on the last block.
        messages[-1] = with_marker(messages[-1])
    return Request(tuple(messages), tools, forwarded.params)


def unless_reordered(message: Message, ours: Message | None) -> Message:
    """Return our message if a program's differs from it only in the order of its keys.

    Some languages write an object's keys in an order of their own, which is no edit.
    """
    return ours if ours and (ours is message or ours.body == message.body) else message


def _restored_messages(
    api: str, forwarded: Sequence[Message], sent: Sequence[Message]
) -> list[Message]:
    originals: dict[str, deque[Message]] = defaultdict(deque)
    call_ids: dict[str, str] = {}
    for message in sent:
        converted = as_sent_in(api, message)
        originals[converted.key].append(message)
        call_ids |= {
            new[0]: old[0] for new, old in zip(converted.calls, message.calls, strict=True)
        }
    restored = []
    for message in forwarded:
        original = originals[message.key].popleft() if originals[message.key] else None
        if original and message.has_marker == original.has_marker:
            restored.append(original)
        elif original and message.marked and not original.has_marker:
            restored.append(_marked_like(message, original))
        else:
            restored.append(_in_chat_form(message, call_ids))
    return restored


def _marked_like(marked: Message, original: Message) -> Message:
    """Return the original with the marker that the proxy put at its end."""
    holders = [
        marked.body,
        *_content_parts(marked.body.get("content")),
        *marked.body.get("tool_calls", ()),
    ]
    marker = next(filter(None, (at(holder, "cache_control") for holder in holders)), None)
    body = with_marker(original).body
    if marker is None:
        return Message.of(body)
    if "cache_control" in body:
        return Message.of({**body, "cache_control": marker})
    *earlier, last = body["content"]
    return Message.of({**body, "content": [*earlier, {**last, "cache_control": marker}]})


def _in_chat_form(message: Message, call_ids: dict[str, str]) -> Message:
    """Return an edited message with chat's type of text part, and with our ids of tool calls."""
    body = dict(message.body)
    if parts := _content_parts(body.get("content")):
        body["content"] = [
            {**part, "type": "text"} if isinstance(at(part, "text"), str) else part
            for part in parts
        ]
    if message.role == "tool":
        call_id = str(body.get("tool_call_id"))
        body["tool_call_id"] = call_ids.get(call_id, call_id)
    if message.calls:
        body["tool_calls"] = [
            {**call, "id": call_ids.get(call_id, call_id)}
            for call, (call_id, _, _) in zip(body["tool_calls"], message.calls, strict=True)
        ]
    return Message.of(body)


def _chat_tool(tool: Any) -> Any:
    """Return a tool with its keys in our order, and without `strict: false`, which says nothing."""
    if not isinstance(function := at(tool, "function"), dict):
        return tool
    ordered = {name: function[name] for name in ("name", "description") if name in function}
    ordered |= {
        name: value for name, value in function.items() if (name, value) != ("strict", False)
    }
    markers = {name: tool[name] for name in MARKERS if name in tool}
    return {"type": "function", "function": ordered, **markers}


def _content_parts(content: object) -> list[Any]:
    return content if isinstance(content, list) else []


def _is_version_of(message: Message, ours: Message) -> bool:
    """Whether a message is ours: the result of the same tool call, or the same opening words."""
    if message.role != ours.role:
        return False
    if ours.role == "tool":
        return bool(message.body.get("tool_call_id") == ours.body.get("tool_call_id"))
    return message.text.split()[:8] == ours.text.split()[:8]


def _newly_asks_for_summary(message: Message, sent: Request) -> bool:
    """Whether the message asks for a summary, in words that the proxy has added."""
    if message.role in ("tool", "assistant") or message in sent.messages:
        return False
    ends = (sent.messages[0], sent.messages[-1])
    return any(
        all(asked[0] not in ours.text for ours in ends if ours.role == message.role)
        for asked in _ASKS_FOR_SUMMARY.finditer(message.text)
    )
