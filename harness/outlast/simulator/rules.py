"""The cache rules: given what is held, what does a prompt read, and what does it leave behind?"""

from collections.abc import Callable
from dataclasses import dataclass

from outlast.providers.profile import CacheRule
from outlast.simulator.tree import Match
from outlast.wire.counting import Prompt
from outlast.wire.messages import MARKERS, Request

MOST_BREAKPOINTS = 4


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
    """Only a position that an earlier request marked hits, and only near one of today's marks."""
    positions, marks = _positions(prompt)
    if not marks or any(request.params.get(marker) for marker in MARKERS):
        marks.append(len(positions) - 1)
    marks = sorted(set(marks))[-MOST_BREAKPOINTS:]
    searched = {
        position
        for mark in marks
        for position in positions[max(0, mark + 1 - settings.lookback) : mark + 1]
    }
    entries = tuple(positions[mark] for mark in marks if positions[mark] >= settings.minimum)
    hit = max(searched.intersection(held.entries), default=0)
    return Ruling(hit, max(entries, default=0), entries, bills_writes=True)


def _positions(prompt: Prompt) -> tuple[list[int], list[int]]:
    """Where each message or content part ends, and which of those positions are marked."""
    positions: list[int] = []
    marks: list[int] = []
    at, open_run = 0, False
    for segment in prompt.segments:
        # A run of tool results is one position, unless a marker stands inside it.
        if open_run and segment.role == "tool":
            positions.pop()
        for end, marked in (*segment.inner_ends, (segment.size, segment.marked)):
            if marked:
                marks.append(len(positions))
            positions.append(at + end)
        at += segment.size
        open_run = segment.role == "tool" and not segment.marked
    return positions, marks


def none(settings: CacheRule, request: Request, prompt: Prompt, held: Match) -> Ruling:
    return Ruling()


RULES: dict[str, Rule] = {"block": block, "breakpoint": breakpoints, "unit": unit, "none": none}
