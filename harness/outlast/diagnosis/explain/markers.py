"""Where a request's cache markers stand, and what they keep from being cached."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.io.read.fields import as_str, at, objects
from outlast.io.write.figures import plural
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import MARKERS, Message, Request
from outlast.llm.prompt.usage import CacheLifetime
from outlast.llm.prompt.validity import MOST_MARKERS, marker_fault, marker_holders
from outlast.llm.providers.profile import Provider
from outlast.llm.traffic.similarity import remembered

_ON_BEDROCK = re.compile(r"(^|[./])anthropic\.|bedrock")


class Marker(NamedTuple):
    block: int
    """How many blocks it closes."""
    position: int
    """The same, counting a run of tool calls or of results as one."""
    tokens: int


class MarkerFault(NamedTuple):
    cause: Cause
    detail: str
    reach: float = 0
    """The share of the earlier prompt that can be read in spite of it."""


@dataclass(frozen=True)
class RequestMarkers:
    """Of one request. A marker that the provider adds by itself is among them."""

    marks: tuple[Marker, ...]
    opening: int
    """The blocks of the tools and the system prompt."""
    end: Marker
    lifetime: CacheLifetime
    """The lifetime that the last marker asks for."""
    lookback: int
    by_block: bool | None
    """Whether the look back counts each tool call and result. None: a gateway may hide Bedrock."""

    @property
    def last(self) -> Marker:
        return self.marks[-1] if self.marks else Marker(0, 0, 0)


def read_marks(request: Request, provider: Provider, counter: TokenCounter) -> RequestMarkers:
    marks, last_marker = [], None
    block = position = tokens = opening = 0
    previous = ""
    for kind, marker, size in _blocks(request, counter):
        block, tokens = block + 1, tokens + size
        position += kind != previous or kind not in ("call", "result")
        opening, previous = block if kind == "opening" else opening, kind
        if marker:
            marks.append(Marker(block, position, tokens))
            last_marker = marker
    end, quirks = Marker(block, position, tokens), provider.quirks
    explicit = at(request.params.get("prompt_cache_options"), "mode") == "explicit"
    implicit = quirks.markers == "prompt_cache_breakpoint" or not (marks or quirks.cache_control)
    automatic = request.params.get("cache_control")
    if (automatic or (implicit and not explicit)) and end not in marks:
        marks.append(end)
    lifetime: CacheLifetime = "1h" if at(automatic or last_marker, "ttl") == "1h" else "5m"
    named = (
        f"{as_str(request.params.get('model'))} {as_str(request.params.get('anthropic_version'))}"
    )
    lookback = 1 if explicit else provider.cache.lookback
    by_block = (bool(_ON_BEDROCK.search(named)) or None) if quirks.cache_control else False
    return RequestMarkers(tuple(marks), opening, end, lifetime, lookback, by_block)


def refusal(request: Request) -> MarkerFault | None:
    """What Claude would answer with an error."""
    holders = objects(list(marker_holders(request)))
    if not (why := marker_fault(holders, request.params.get("cache_control"))):
        return None
    cause = Cause.TOO_MANY if f"at most {MOST_MARKERS}" in why else Cause.LIFETIMES
    return MarkerFault(cause, f"The request has {why}.")


def unreachable(before: RequestMarkers, after: RequestMarkers, *, lost: bool) -> MarkerFault | None:
    """Why `after` cannot read all that `before` sent, although it only adds to it.

    `lost` says that the usage shows a loss.
    """
    written, whole = before.last, max(1, before.end.tokens)
    later = next((mark for mark in after.marks if mark.block >= written.block), None)
    if before.marks and later:
        by_block = lost if after.by_block is None else after.by_block
        gap = later.block - written.block if by_block else later.position - written.position
        if gap >= after.lookback:
            kept = max((m.tokens for m in after.marks if m in before.marks), default=0)
            looks = f"the lookback is {after.lookback} blocks"
            detail = (
                f"The nearest marker is {gap} blocks past the last one of the request before, and "
                f"{looks if after.lookback > 1 else 'explicit mode does not look back'}."
            )
            return MarkerFault(Cause.LOOKBACK, detail, kept / whole)
    last = min(written, after.last)
    if last.block >= before.end.block:
        return None
    if not last.block:
        return MarkerFault(Cause.NO_MARKERS, "There is no cache marker, so nothing is cached.")
    if last.block <= before.opening:
        detail = "No cache marker stands on the history, so it is paid for in full on every call."
        return MarkerFault(Cause.UNMARKED, detail, last.tokens / whole)
    moves = "trails" if after.last.block > written.block else "has not moved, and trails"
    behind = after.end.block - after.last.block or before.end.block - written.block
    detail = f"The last cache marker {moves} the prompt's end by {plural(behind, 'block')}."
    return MarkerFault(Cause.STUCK, detail, last.tokens / whole)


def _blocks(request: Request, counter: TokenCounter) -> Iterator[tuple[str, Any, int]]:
    """The kind, marker and tokens of each, in Claude's order."""
    if tools := request.tools:
        markers = map(_marker, tools.body if tools.marked else ())
        yield "opening", next(filter(None, markers), None), counter.tool_list(tools).size
    for index, message in enumerate(request.messages):
        segment, blocks = counter.message(message), _blocks_of(message)
        ends = [end for end, _ in segment.inner_ends]
        start = 0
        for number, (kind, marker) in enumerate(blocks, 1):
            inner = ends.pop(0) if kind == "content" and ends else start
            end = segment.size if number == len(blocks) else inner
            yield "opening" if index < request.system_length else kind, marker, end - start
            start = end


@remembered
def _blocks_of(message: Message) -> list[tuple[str, Any]]:
    body = message.body
    content = body.get("content") or []
    parts = [_marker(part) for part in (content if isinstance(content, list) else [content])]
    if message.role == "tool":
        return [("result", _marker(body) or next(filter(None, parts), None))]
    blocks = [("thought", None)] if message.reasoning or body.get("reasoning_details") else []
    blocks += [("content", marker) for marker in parts]
    blocks += [("call", _marker(call)) for call in body.get("tool_calls") or ()]
    kind, marker = blocks.pop() if blocks else ("content", None)
    return [*blocks, (kind, marker or _marker(body))]


def _marker(holder: Any) -> Any:
    return next(filter(None, (at(holder, name) for name in MARKERS)), None)
