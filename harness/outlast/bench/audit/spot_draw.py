"""Draws the steps at which a spot check asks a real model for its next action.

Each step gets a random rank from the seed, and the draw is the steps of lowest rank. Every arm
gives a step the same rank, so arms tend to draw the same steps, and can share their controls.
"""

import random
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from outlast.bench.audit.audit import Audit
from outlast.bench.audit.next_action import NextAction
from outlast.bench.context.items import FileRead, Item, Reminder, ToolCall, Verbatim
from outlast.bench.ledger.spot_check import SpotCoverage
from outlast.llm.prompt.difference import canonical

# This matches the ids that `refetch_calls` gives.
_REFETCH_ID = re.compile(r"call_\d+r+_\d+")


class Priority(IntEnum):
    """The order in which kinds of step are drawn."""

    QUOTES_DROPPED_TEXT = 0
    QUOTES_SHORTENED_TEXT = 1
    """What the step quotes is still there, as in a summary, but no longer in its whole result."""
    OTHER = 2


class DrawnStep(NamedTuple):
    """A step that may be asked about."""

    rank: tuple[Priority, float]
    tokens: int
    """How much of the model's window its control takes."""
    question: NextAction


class SpotDraw:
    """Keeps the steps of one trial that could be among the `count` that are drawn."""

    def __init__(self, count: int, seed: str, window: int) -> None:
        self.window = window
        """The most tokens that a control may take. Lower it if the model refuses one."""
        self._count = count
        self._seed = seed
        self._kept: list[DrawnStep] = []
        self._control_tokens: list[int] = []

    @property
    def coverage(self) -> SpotCoverage:
        too_long = sum(tokens > self.window for tokens in self._control_tokens)
        return SpotCoverage(len(self._control_tokens), too_long)

    def offer(self, question: NextAction, tokens: int, priority: Priority) -> None:
        """Take in a step whose control has `tokens`."""
        self._control_tokens.append(tokens)
        chance = random.Random(ascii((self._seed, question.step.number))).random()
        rank = (priority, chance)
        # The window may prove smaller than it seems, so no longer step can beat this one.
        beaten_by = sum(kept.rank < rank and kept.tokens <= tokens for kept in self._kept)
        if tokens <= self.window and beaten_by < self._count:
            self._kept.append(DrawnStep(rank, tokens, question))

    def drawn(self) -> list[DrawnStep]:
        """Return the drawn steps in the order of their conversations, which suits a cache."""
        fitting = [kept for kept in self._kept if kept.tokens <= self.window]
        best = sorted(fitting, key=lambda kept: kept.rank)[: self._count]
        return sorted(best, key=lambda s: (s.question.step.conversation, s.question.step.number))


def is_assumed_refetch(item: Item) -> bool:
    """Return whether the item is a call or a result that the simulation assumed of the agent.

    A spot check leaves these out. They would hand the model what it lacks, and teach it to fetch.
    """
    if isinstance(item, Verbatim):
        message = item.message
        ids = [str(message.body.get("tool_call_id")), *(id_ for id_, _, _ in message.calls)]
        return any(map(_REFETCH_ID.fullmatch, ids))
    return isinstance(item, ToolCall) and item.refetched


def lacks_anything(question: NextAction, audit: Audit, *, has_dropped_text: bool) -> bool:
    """Return whether the arm's prompt, which `audit` has seen, lacks any of the whole history.

    `has_dropped_text` says if the arm has ever dropped more than files, which saves a search.
    """
    whole, prompt = question.whole, question.prompt
    if not audit.holds_system(prompt, whole.sections):
        return True
    for read in whole.of(FileRead):
        is_known = audit.has_item(read) or audit.files.knows(read, read.version)
        if not (is_known or audit.has_text(read.text)):
            return True
    if not has_dropped_text:
        return False
    altered = (item for item in whole.items if not audit.has_item(item))
    return any(tool not in prompt.tools for tool in whole.tools) or any(
        not any(map(audit.has_text_anywhere, spellings))
        for item in altered
        if not isinstance(item, FileRead | Reminder)
        for spellings in _texts_of(item)
    )


def _texts_of(item: Item) -> Iterator[tuple[str, ...]]:
    """Yield each text of an item, in all the spellings that count as that text."""
    for text in (item.text, getattr(item, "reasoning", "")):
        if text.strip():
            yield (text.strip(),)
    if arguments := getattr(item, "arguments", ""):
        yield arguments, canonical(arguments)
