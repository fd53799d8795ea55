"""Locates a request's cache markers, and finds the placements that lose cache hits.

A prompt is a row of blocks: the tool list, and then each message's reasoning, content parts, tool
calls and results. A marker caches the prompt up to the end of its block. A later request finds that
entry only if it has a marker there, or within the provider's lookback: a limited number of blocks
further on.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.io.read.fields import as_str, at, objects
from outlast.io.write.formatting import plural
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import MARKERS, Message, Request
from outlast.llm.prompt.usage import CacheLifetime
from outlast.llm.prompt.validity import MOST_MARKERS, marker_fault, marker_holders
from outlast.llm.providers.profile import Provider
from outlast.llm.traffic.similarity import cached_per_message

_ON_BEDROCK = re.compile(r"(^|[./])anthropic\.|bedrock")


class Marker(NamedTuple):
    """The place of a cache marker in a prompt."""

    block: int
    """The number of blocks up to and including the marked one."""
    position: int
    """The number of those blocks, counting a run of tool calls or of results as one."""
    tokens: int


class MarkerFault(NamedTuple):
    """A problem with a request's cache markers."""

    cause: Cause
    detail: str
    readable_share: float = 0
    """The share of the earlier prompt that can be read in spite of the problem."""


@dataclass(frozen=True)
class RequestMarkers:
    """The cache markers of one request, including any that the provider adds by itself."""

    markers: tuple[Marker, ...]
    opening_blocks: int
    """The number of blocks in the tools and the system prompt."""
    end: Marker
    """The end of the prompt, whether or not it is marked."""
    lifetime: CacheLifetime
    """The lifetime that the last marker asks for."""
    lookback: int
    counts_each_block: bool | None
    """Whether the lookback counts each tool call and result, as Bedrock's does.

    None means unknown, because a gateway may hide that Bedrock is behind it.
    """

    @property
    def last(self) -> Marker:
        return self.markers[-1] if self.markers else Marker(0, 0, 0)


def read_markers(request: Request, provider: Provider, counter: TokenCounter) -> RequestMarkers:
    """Returns where a request's markers stand, and how the provider looks back from them."""
    markers = []
    last_marker = None
    block = position = tokens = opening_blocks = 0
    previous_kind = ""
    for kind, marker, size in _blocks(request, counter):
        block += 1
        tokens += size
        continues_run = kind == previous_kind and kind in ("call", "result")
        if not continues_run:
            position += 1
        if kind == "opening":
            opening_blocks = block
        previous_kind = kind
        if marker:
            markers.append(Marker(block, position, tokens))
            last_marker = marker
    end = Marker(block, position, tokens)
    quirks = provider.quirks
    explicit = at(request.params.get("prompt_cache_options"), "mode") == "explicit"
    implicit = quirks.markers == "prompt_cache_breakpoint" or not (markers or quirks.cache_control)
    automatic = request.params.get("cache_control")
    if (automatic or (implicit and not explicit)) and end not in markers:
        markers.append(end)
    return RequestMarkers(
        markers=tuple(markers),
        opening_blocks=opening_blocks,
        end=end,
        lifetime="1h" if at(automatic or last_marker, "ttl") == "1h" else "5m",
        lookback=1 if explicit else provider.cache.lookback,
        counts_each_block=_counts_each_block(request, provider),
    )


def _counts_each_block(request: Request, provider: Provider) -> bool | None:
    if not provider.quirks.cache_control:
        return False
    names = (as_str(request.params.get(name)) for name in ("model", "anthropic_version"))
    return True if any(_ON_BEDROCK.search(name) for name in names) else None


def rejected_markers(request: Request) -> MarkerFault | None:
    """Returns the fault in the markers for which Claude would refuse the request, if any."""
    holders = objects(list(marker_holders(request)))
    if not (why := marker_fault(holders, request.params.get("cache_control"))):
        return None
    cause = Cause.TOO_MANY if f"at most {MOST_MARKERS}" in why else Cause.LIFETIMES
    return MarkerFault(cause, f"The request has {why}.")


def placement_fault(
    before: RequestMarkers, after: RequestMarkers, *, lost: bool
) -> MarkerFault | None:
    """Returns the fault that keeps a request from reading all of the prompt that it extends.

    `before` and `after` are the markers of the earlier and the later request. `lost` says whether
    the usage shows a loss. The result is None if the markers are well placed.
    """
    written = before.last
    earlier_tokens = max(1, before.end.tokens)
    nearest = next((marker for marker in after.markers if marker.block >= written.block), None)
    if before.markers and nearest:
        counts_each_block = lost if after.counts_each_block is None else after.counts_each_block
        if counts_each_block:
            gap = nearest.block - written.block
        else:
            gap = nearest.position - written.position
        if gap >= after.lookback:
            unmoved = set(after.markers) & set(before.markers)
            kept = max((marker.tokens for marker in unmoved), default=0)
            limit = f"the lookback is {after.lookback} blocks"
            detail = (
                f"The nearest marker is {gap} blocks past the last one of the request before, and "
                f"{limit if after.lookback > 1 else 'explicit mode does not look back'}."
            )
            return MarkerFault(Cause.LOOKBACK, detail, kept / earlier_tokens)
    last = min(written, after.last)
    if last.block >= before.end.block:
        return None
    if not last.block:
        return MarkerFault(Cause.NO_MARKERS, "There is no cache marker, so nothing is cached.")
    if last.block <= before.opening_blocks:
        detail = "No cache marker stands on the history, so it is paid for in full on every call."
        return MarkerFault(Cause.UNMARKED, detail, last.tokens / earlier_tokens)
    verb = "trails" if after.last.block > written.block else "has not moved, and trails"
    behind = after.end.block - after.last.block or before.end.block - written.block
    detail = f"The last cache marker {verb} the prompt's end by {plural(behind, 'block')}."
    return MarkerFault(Cause.STUCK, detail, last.tokens / earlier_tokens)


def _blocks(request: Request, counter: TokenCounter) -> Iterator[tuple[str, Any, int]]:
    """Yields the kind, the marker and the tokens of each block, in Claude's order."""
    if tools := request.tools:
        markers = map(_marker_on, tools.body if tools.marked else ())
        yield "opening", _first_marker(markers), counter.tool_list(tools).size
    for index, message in enumerate(request.messages):
        segment, blocks = counter.message(message), _message_blocks(message)
        ends = [end for end, _ in segment.inner_ends]
        start = 0
        for number, (kind, marker) in enumerate(blocks, 1):
            inner = ends.pop(0) if kind == "content" and ends else start
            end = segment.size if number == len(blocks) else inner
            yield "opening" if index < request.system_length else kind, marker, end - start
            start = end


@cached_per_message
def _message_blocks(message: Message) -> list[tuple[str, Any]]:
    """Returns each block's kind and marker. A marker on the message counts for its last block."""
    body = message.body
    content = body.get("content") or []
    part_markers = [
        _marker_on(part) for part in (content if isinstance(content, list) else [content])
    ]
    if message.role == "tool":
        return [("result", _marker_on(body) or _first_marker(part_markers))]
    blocks = [("thought", None)] if message.reasoning or body.get("reasoning_details") else []
    blocks += [("content", marker) for marker in part_markers]
    blocks += [("call", _marker_on(call)) for call in body.get("tool_calls") or ()]
    kind, marker = blocks.pop() if blocks else ("content", None)
    return [*blocks, (kind, marker or _marker_on(body))]


def _marker_on(holder: Any) -> Any:
    return _first_marker(at(holder, name) for name in MARKERS)


def _first_marker(candidates: Iterable[Any]) -> Any:
    return next((marker for marker in candidates if marker), None)
