"""Decides, under each cache rule, how much of a prompt is read and how much is stored.

A rule is a function of the prompt and of its `Match` with what the cache holds. Some rules read
only an entry, which is a prefix that an earlier request stored as a whole. A position is a number
of tokens from the start of the prompt.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from outlast.io.read.fields import as_dict
from outlast.llm.prompt.messages import MARKERS, Request
from outlast.llm.prompt.prompt import Prompt
from outlast.llm.prompt.validity import MOST_MARKERS
from outlast.llm.providers.profile import CacheRule
from outlast.llm.simulator.tree import Match

# In explicit mode, OpenAI looks up only this many of a request's first and last markers.
_FIRST_SEARCHED = 2
_LATEST_SEARCHED = 50


class CacheDecision(NamedTuple):
    """What a rule decided for one request."""

    hit: int = 0
    """Tokens read, before rounding."""
    stored: int = 0
    """Leading tokens that are held afterwards."""
    entries: tuple[int, ...] = ()
    """The lengths of the prefixes that become entries."""
    bills_writes: bool = False


Rule = Callable[[CacheRule, Request, Prompt, Match], CacheDecision]


def block(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> CacheDecision:
    """Any shared prefix hits. The last token is always computed, as the answer starts from it."""
    return CacheDecision(hit=min(held.length, prompt.size - 1), stored=prompt.size)


def unit(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> CacheDecision:
    """Only a whole earlier prompt hits, or a prefix after which two prompts were seen to differ."""
    end = prompt.ends[-1]
    fork = (held.length,) if held.diverges and held.length < end else ()
    return CacheDecision(hit=held.longest_entry, stored=end, entries=(*fork, end))


def breakpoints(
    settings: CacheRule, request: Request, prompt: Prompt, held: Match
) -> CacheDecision:
    """Only a position that an earlier request marked hits, and only near a marker of this one.

    The provider searches backwards from each marker, for `lookback` positions. In OpenAI's
    explicit mode it does not look back, and adds no marker of its own.
    """
    markers = _marker_positions(prompt)
    lookback = settings.lookback
    if as_dict(request.params, "prompt_cache_options").get("mode") == "explicit":
        searched = markers[:_FIRST_SEARCHED] + markers[-_LATEST_SEARCHED:]
        lookback = 1
    else:
        # A request with a top-level marker, or with none at all, is marked at its end.
        if not markers or any(map(request.params.get, MARKERS)):
            markers = sorted({*markers, (len(prompt.ends) - 1, prompt.ends[-1])})
        searched = markers[-MOST_MARKERS:]
    hit = 0
    for segment, mark in reversed(searched):
        if mark > hit:
            positions = islice(_positions_back(prompt, segment, mark), lookback)
            hit = max(hit, next(filter(held.has_entry, positions), 0))
    newest = markers[-MOST_MARKERS:]
    entries = tuple([position for _, position in newest if position >= settings.minimum])
    return CacheDecision(hit, max(entries, default=0), entries, settings.bills_writes)


def _marker_positions(prompt: Prompt) -> list[tuple[int, int]]:
    """Returns the segment's index and the position of each cache marker, in order."""
    marks = set()
    for index in prompt.marked:
        segment, end = prompt.segments[index], prompt.ends[index]
        for inner, marked in (*segment.inner_ends, (segment.size, segment.marked)):
            if marked:
                marks.add((index, end - segment.size + inner))
    return sorted(marks)


def _positions_back(prompt: Prompt, marked_segment: int, mark: int) -> Iterator[int]:
    """Yields the ends of messages and content parts, backwards from the position `mark`."""
    segments, ends = prompt.segments, prompt.ends
    for index in range(marked_segment, -1, -1):
        segment, end = segments[index], ends[index]
        # A run of tool results is one position, unless a marker stands inside it.
        in_run = index < marked_segment and segment.role == segments[index + 1].role == "tool"
        if end <= mark and (segment.marked or not in_run):
            yield end
        for inner_end, _ in reversed(segment.inner_ends):
            if (position := end - segment.size + inner_end) <= mark:
                yield position


def none(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> CacheDecision:
    """Nothing is read or stored."""
    return CacheDecision()


RULES: dict[str, Rule] = {"block": block, "breakpoint": breakpoints, "unit": unit, "none": none}
