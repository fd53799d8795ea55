"""The cache rules: given what is held, what does a prompt read, and what does it leave behind?"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from outlast.io.read.fields import as_dict
from outlast.llm.prompt.messages import MARKERS, Request
from outlast.llm.prompt.prompt import Prompt
from outlast.llm.prompt.validity import MOST_MARKERS
from outlast.llm.providers.profile import CacheRule
from outlast.llm.simulator.tree import Match

_FIRST_SEARCHED, _LATEST_SEARCHED = 2, 50  # of a request's marks, in explicit mode


class CacheDecision(NamedTuple):
    hit: int = 0
    """Tokens read, before rounding."""
    stored: int = 0
    """Leading tokens that are held afterwards."""
    entries: tuple[int, ...] = ()
    """The prefixes that become entries."""
    bills_writes: bool = False


Rule = Callable[[CacheRule, Request, Prompt, Match], CacheDecision]


def block(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> CacheDecision:
    """Any shared prefix hits. The last token is always computed, as the answer starts from it."""
    return CacheDecision(min(held.length, prompt.size - 1), prompt.size)


def unit(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> CacheDecision:
    """Only a whole earlier prompt hits, or a prefix at which two prompts were seen to part."""
    end = prompt.ends[-1]
    fork = (held.length,) if held.diverges and held.length < end else ()
    return CacheDecision(held.longest_entry, end, (*fork, end))


def breakpoints(
    settings: CacheRule, request: Request, prompt: Prompt, held: Match
) -> CacheDecision:
    """Only a position that an earlier request marked hits, and only near one of today's marks.

    In OpenAI's explicit mode there is no looking back, and no mark but the request's own.
    """
    marks = _marks(prompt)
    searched: Iterable[Iterable[int]]
    """Runs of positions, each going backwards."""
    if as_dict(request.params, "prompt_cache_options").get("mode") == "explicit":
        newest = marks[-MOST_MARKERS:]
        searched = ([mark] for _, mark in marks[:_FIRST_SEARCHED] + marks[-_LATEST_SEARCHED:])
    else:
        if not marks or any(map(request.params.get, MARKERS)):
            marks = sorted({*marks, (len(prompt.ends) - 1, prompt.ends[-1])})
        newest = marks[-MOST_MARKERS:]
        searched = (islice(_positions_back(prompt, *mark), settings.lookback) for mark in newest)
    entries = tuple([mark for _, mark in newest if mark >= settings.minimum])
    hit = max([next(filter(held.has_entry, run), 0) for run in searched], default=0)
    return CacheDecision(hit, max(entries, default=0), entries, settings.bills_writes)


def _marks(prompt: Prompt) -> list[tuple[int, int]]:
    """The segment and the position of each marker, in order."""
    marks = set()
    for index in prompt.marked:
        segment, end = prompt.segments[index], prompt.ends[index]
        for inner, marked in (*segment.inner_ends, (segment.size, segment.marked)):
            if marked:
                marks.add((index, end - segment.size + inner))
    return sorted(marks)


def _positions_back(prompt: Prompt, last: int, mark: int) -> Iterator[int]:
    """The ends of messages and content parts, from a mark backwards."""
    segments, ends = prompt.segments, prompt.ends
    for index in range(last, -1, -1):
        segment, start = segments[index], ends[index] - segments[index].size
        # A run of tool results is one position, unless a marker stands inside it.
        in_run = index < last and segment.role == segments[index + 1].role == "tool"
        own_end = [] if in_run and not segment.marked else [ends[index]]
        inner = [start + end for end, _ in reversed(segment.inner_ends)]
        yield from (position for position in (*own_end, *inner) if position <= mark)


def none(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> CacheDecision:
    return CacheDecision()


RULES: dict[str, Rule] = {"block": block, "breakpoint": breakpoints, "unit": unit, "none": none}
