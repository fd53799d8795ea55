"""Planted facts: is one still in the prompt, and can a model give it back?"""

import string
from collections import deque
from dataclasses import dataclass
from typing import Any

from outlast.context.audit import Audit
from outlast.endpoints.base import Answer
from outlast.scenario.schema import Fact

PROBE_INSTRUCTION = "Reply with the answer alone, and use no tool."
PROBE_SPARE_TOKENS = 16
_NEWEST_SUMMARIES = 20


@dataclass(frozen=True)
class _Summary:
    text: str
    step: int
    real: bool


class Recall:
    """One per conversation."""

    def __init__(self) -> None:
        self._summaries: deque[_Summary] = deque(maxlen=_NEWEST_SUMMARIES)

    def summarised(self, text: str, step: int, *, real: bool) -> None:
        self._summaries.append(_Summary(text, step, real))

    def fields(self, asks: list[tuple[Fact, int]], audit: Audit) -> dict[str, int]:
        """The ledger's counts for the facts that a step asks for."""
        held = unknown = 0
        for fact, planted_at in asks:
            later = [s for s in self._summaries if s.step >= planted_at and audit.says(s.text)]
            if audit.says(fact.statement) or any(s.real and fact.answer in s.text for s in later):
                held += 1
            elif any(not summary.real for summary in later):
                unknown += 1
        return {"facts_asked": len(asks), "facts_held": held, "facts_unknown": unknown}


def score(fact: Fact, answer: Answer) -> dict[str, Any]:
    """An exact match, but for case, and for quotes or a full stop around it."""
    if answer.status != "ok":
        return {}
    said = answer.reply.text if answer.reply else ""
    trim = string.whitespace + "\"'`*."
    return {"recalled": said.strip(trim).casefold() == fact.answer.strip(trim).casefold()}
