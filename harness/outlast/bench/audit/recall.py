"""Planted facts: is one still in the prompt, and can a model give it back?"""

import string
from collections import deque
from dataclasses import dataclass

from outlast.bench.audit.audit import Audit
from outlast.bench.scenario.schema import Fact
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.counting import TokenCounter

PROBE_INSTRUCTION = "Reply with the answer alone, and use no tool."
PROBE_SPARE_TOKENS = 16
_NEWEST_SUMMARIES = 20


@dataclass(frozen=True)
class _Summary:
    text: str
    step: int
    real: bool
    cut: bool


class FactTracker:
    """One per conversation."""

    def __init__(self) -> None:
        self._summaries: deque[_Summary] = deque(maxlen=_NEWEST_SUMMARIES)

    def summarised(self, text: str, step: int, *, real: bool, cut: bool = False) -> None:
        self._summaries.append(_Summary(text, step, real, cut))

    def count(self, asks: list[tuple[Fact, int]], audit: Audit) -> tuple[int, int]:
        """Of the facts that a step asks for: how many are held, and how many unknown."""
        held = unknown = 0
        for fact, planted_at in asks:
            later = [s for s in self._summaries if s.step >= planted_at and audit.says(s.text)]
            if audit.says(fact.statement) or any(s.real and fact.answer in s.text for s in later):
                held += 1
            elif any(summary.cut or not summary.real for summary in later):
                unknown += 1
        return held, unknown


def recalls(fact: Fact, answer: Answer) -> bool | None:
    """An exact match, but for case, and for quotes or a full stop around it. Unknown if cut off."""
    if answer.status != "ok":
        return None
    said = answer.reply.text if answer.reply else ""
    trim = string.whitespace + "\"'`*."
    matches = said.strip(trim).casefold() == fact.answer.strip(trim).casefold()
    return None if answer.cut and not matches else matches


def starved(answer: Answer, length: int, counter: TokenCounter) -> bool:
    """Whether a summary was cut off well before the length that was asked for."""
    return answer.cut and counter.text(answer.reply.text if answer.reply else "") < length / 2
