"""trace.jsonl: every request, in space that grows with what is new.

A line is either a stored value, {"id", "body"}, or a request. A request's `messages` are ids
and [start, end] runs of the previous request of the same trial and conversation.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from outlast.bench.ledger.records import TrialKey
from outlast.llm.prompt.messages import Interned, Message, Request, Tools, json_bytes, shared_length


@dataclass(frozen=True)
class TracedCall:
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
    """One per trial."""

    _previous: dict[str, tuple[Message, ...]] = field(default_factory=dict)
    _tools: Tools | None = None

    def encode(self, traced: TracedCall) -> EncodedRequest:
        request = traced.request
        runs, new = _as_runs(self._previous.get(traced.conversation, ()), request.messages)
        self._previous[traced.conversation] = request.messages
        line = {
            "trial": [*traced.trial],
            "conversation": traced.conversation,
            "call": traced.call,
            "time": traced.time,
            "params": request.params,
            "tools": request.tools.id if request.tools else None,
            "messages": runs,
            "exchange": traced.exchange,
        }
        is_new, self._tools = request.tools is not self._tools, request.tools
        values: list[Interned] = [*new, request.tools] if request.tools and is_new else [*new]
        stored = {v.id: b'{"id":"%s","body":%s}\n' % (v.id.encode(), v.json) for v in values}
        return EncodedRequest(stored, json_bytes(line) + b"\n")

    def forget(self, conversation: str) -> None:
        self._previous.pop(conversation, None)


def request_lines(lines: Iterable[Any], bodies: dict[str, Any]) -> Iterator[tuple[TrialKey, Any]]:
    """Each request's line, with its trial. The stored values that it passes go into `bodies`."""
    for line in lines:
        if "id" in line:
            bodies[line["id"]] = line["body"]
        else:
            scenario, arm, provider, repeat = line["trial"]
            yield TrialKey(scenario, arm, provider, int(repeat)), line


def decode(lines: Iterable[tuple[TrialKey, Any]], bodies: dict[str, Any]) -> Iterator[TracedCall]:
    previous: dict[tuple[TrialKey, str], tuple[Message, ...]] = {}
    for trial, line in lines:
        conversation = line["conversation"]
        before = previous.get((trial, conversation), ())
        messages: list[Message] = []
        for run in line["messages"]:
            if isinstance(run, str):
                messages.append(Message.of(bodies[run]))
            else:
                messages += before[int(run[0]) : int(run[1])]
        previous[trial, conversation] = tuple(messages)
        tools = Tools.of(bodies[line["tools"]]) if line["tools"] else None
        request = Request(previous[trial, conversation], tools, line["params"])
        call, time = int(line["call"]), float(line["time"])
        yield TracedCall(trial, conversation, call, time, request, line.get("exchange"))


def _as_runs(
    before: tuple[Message, ...], after: tuple[Message, ...]
) -> tuple[list[Any], list[Message]]:
    at = shared_length(before, after)
    runs: list[Any] = [[0, at]] if at else []
    first_seen = {before[index]: index for index in reversed(range(at, len(before)))}
    new = []
    while at < len(after):
        start = first_seen.get(after[at])
        if start is None:
            runs.append(after[at].id)
            new.append(after[at])
            at += 1
        else:
            length = shared_length(before[start:], after[at:])
            runs.append([start, start + length])
            at += length
    return runs, new
