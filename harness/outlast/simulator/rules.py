"""The cache rules: given what is held, what does a prompt read, and what does it leave behind?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, compress, count, islice
from operator import attrgetter

from outlast.inputs.fields import at
from outlast.providers.profile import CacheRule
from outlast.simulator.tree import Match
from outlast.wire.counting import Prompt, Segment
from outlast.wire.messages import MARKERS, Request
from outlast.wire.validity import MOST_MARKERS

_FIRST_SEARCHED, _LATEST_SEARCHED = 2, 50  # of a request's marks, in explicit mode


@dataclass(frozen=True)
class Ruling:
    hit: int = 0
    """Tokens read, before rounding."""
    stored: int = 0
    """Leading tokens that are held afterwards."""
    entries: tuple[int, ...] = ()
    """The prefixes that become entries."""
    bills_writes: bool = False


Rule = Callable[[CacheRule, Request, Prompt, Match], Ruling]


def block(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> Ruling:
    """Any shared prefix hits. The last token is always computed, as the answer starts from it."""
    return Ruling(min(held.length, prompt.size - 1), prompt.size)


def unit(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> Ruling:
    """Only a whole earlier prompt hits, or a prefix at which two prompts were seen to part."""
    end = prompt.size - prompt.opening_of_reply
    fork = (held.length,) if held.diverges and held.length < end else ()
    return Ruling(max(held.entries, default=0), end, (*fork, end))


def breakpoints(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> Ruling:
    """Only a position that an earlier request marked hits, and only near one of today's marks.

    In OpenAI's explicit mode there is no looking back, and no mark but the request's own.
    """
    segments = prompt.segments
    ends = list(accumulate(map(attrgetter("size"), segments)))
    marks = sorted(_marks(segments, ends))
    if at(request.params.get("prompt_cache_options"), "mode") == "explicit":
        newest = marks[-MOST_MARKERS:]
        searched = {mark for _, mark in marks[:_FIRST_SEARCHED] + marks[-_LATEST_SEARCHED:]}
    else:
        if not marks or any(request.params.get(marker) for marker in MARKERS):
            marks = sorted({*marks, (len(segments) - 1, ends[-1])})
        newest = marks[-MOST_MARKERS:]
        searched = {
            position
            for index, mark in newest
            for position in islice(_positions_back(segments, ends, index, mark), settings.lookback)
        }
    entries = tuple(mark for _, mark in newest if mark >= settings.minimum)
    hit = max(searched.intersection(held.entries), default=0)
    return Ruling(hit, max(entries, default=0), entries, settings.bills_writes)


def _marks(segments: list[Segment], ends: list[int]) -> set[tuple[int, int]]:
    """The segment and the position of each marker."""
    marks = {(i, ends[i]) for i in compress(count(), map(attrgetter("marked"), segments))}
    for index in compress(count(), map(attrgetter("inner_ends"), segments)):
        start = ends[index] - segments[index].size
        marks |= {(index, start + end) for end, marked in segments[index].inner_ends if marked}
    return marks


def _positions_back(
    segments: list[Segment], ends: list[int], last: int, mark: int
) -> Iterator[int]:
    """The ends of messages and content parts, from a mark backwards."""
    for index in range(last, -1, -1):
        segment, start = segments[index], ends[index] - segments[index].size
        # A run of tool results is one position, unless a marker stands inside it.
        in_run = index < last and segment.role == segments[index + 1].role == "tool"
        own_end = [] if in_run and not segment.marked else [ends[index]]
        inner = [start + end for end, _ in reversed(segment.inner_ends)]
        yield from (position for position in (*own_end, *inner) if position <= mark)


def none(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> Ruling:
    return Ruling()


RULES: dict[str, Rule] = {"block": block, "breakpoint": breakpoints, "unit": unit, "none": none}
