"""Encodes and decodes trace.jsonl, which holds every request of a run without repeating messages.

A line is either a value or a request. A value, {"id", "body"}, is a message or a list of tools. In
a request's `messages`, each entry is either the id of a value, or a slice [start, end] of the
previous request of the same trial and conversation.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from outlast.bench.ledger.records import TrialKey
from outlast.llm.prompt.messages import Interned, Message, Request, Tools, json_bytes, shared_length


@dataclass(frozen=True)
class TracedCall:
    """A request, with the call of the run that made it."""

    trial: TrialKey
    conversation: str
    call: int
    time: float
    request: Request
    exchange: dict[str, Any] | None = None
    """The live endpoint's reply, for resume and replay."""


class EncodedRequest(NamedTuple):
    """A request's line, and the lines of the values that it refers to, by id."""

    values: dict[str, bytes]
    line: bytes


@dataclass
class RequestEncoder:
    """Encodes the requests of one trial, each against the previous one of its conversation."""

    _previous: dict[str, tuple[Message, ...]] = field(default_factory=dict)
    _tools: Tools | None = None

    def encode(self, traced: TracedCall) -> EncodedRequest:
        request = traced.request
        previous = self._previous.get(traced.conversation, ())
        entries, new_messages = _encode_messages(previous, request.messages)
        self._previous[traced.conversation] = request.messages
        line = {
            "trial": [*traced.trial],
            "conversation": traced.conversation,
            "call": traced.call,
            "time": traced.time,
            "params": request.params,
            "tools": request.tools.id if request.tools else None,
            "messages": entries,
            "exchange": traced.exchange,
        }
        values: list[Interned] = [*new_messages]
        if request.tools and request.tools is not self._tools:
            values.append(request.tools)
        self._tools = request.tools
        stored = {v.id: b'{"id":"%s","body":%s}\n' % (v.id.encode(), v.json) for v in values}
        return EncodedRequest(stored, json_bytes(line) + b"\n")

    def forget(self, conversation: str) -> None:
        """Release the last request of a conversation that has ended."""
        self._previous.pop(conversation, None)


def request_lines(lines: Iterable[Any], bodies: dict[str, Any]) -> Iterator[tuple[TrialKey, Any]]:
    """Yield each request's trial and line, and put each value's body into `bodies` by its id."""
    for line in lines:
        if "id" in line:
            bodies[line["id"]] = line["body"]
        else:
            scenario, arm, provider, repeat = line["trial"]
            yield TrialKey(scenario, arm, provider, int(repeat)), line


def decode(lines: Iterable[tuple[TrialKey, Any]], bodies: dict[str, Any]) -> Iterator[TracedCall]:
    """Rebuild the requests from what `request_lines` gave."""
    previous: dict[tuple[TrialKey, str], tuple[Message, ...]] = {}
    for trial, line in lines:
        conversation = line["conversation"]
        before = previous.get((trial, conversation), ())
        messages: list[Message] = []
        for entry in line["messages"]:
            if isinstance(entry, str):
                messages.append(Message.of(bodies[entry]))
            else:
                messages += before[int(entry[0]) : int(entry[1])]
        previous[trial, conversation] = tuple(messages)
        tools = Tools.of(bodies[line["tools"]]) if line["tools"] else None
        request = Request(previous[trial, conversation], tools, line["params"])
        call, time = int(line["call"]), float(line["time"])
        yield TracedCall(trial, conversation, call, time, request, line.get("exchange"))


def _encode_messages(
    before: tuple[Message, ...], after: tuple[Message, ...]
) -> tuple[list[Any], list[Message]]:
    """Return `after` as ids and slices of `before`, and the messages that those ids stand for."""
    position = shared_length(before, after)
    entries: list[Any] = [[0, position]] if position else []
    first_index = {before[index]: index for index in reversed(range(position, len(before)))}
    new_messages = []
    while position < len(after):
        message = after[position]
        start = first_index.get(message)
        if start is None:
            entries.append(message.id)
            new_messages.append(message)
            position += 1
        else:
            length = shared_length(before[start:], after[position:])
            entries.append([start, start + length])
            position += length
    return entries, new_messages
