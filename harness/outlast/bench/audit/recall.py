"""Checks the facts that a scenario plants: whether a prompt holds one, or a model recalls it."""

import string
from collections import deque
from dataclasses import dataclass

from outlast.bench.audit.audit import Audit
from outlast.bench.scenario.schema import Fact
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.counting import TokenCounter

_SUMMARIES_REMEMBERED = 20
_IGNORED_AROUND_AN_ANSWER = string.whitespace + "\"'`*."


@dataclass(frozen=True)
class _Summary:
    text: str
    step: int
    real: bool
    """False for generated filler, which says nothing of what a real summary would hold."""
    cut_short: bool


class FactTracker:
    """Remembers the summaries of one conversation, since a fact may live on in one of them."""

    def __init__(self) -> None:
        self._summaries: deque[_Summary] = deque(maxlen=_SUMMARIES_REMEMBERED)

    def add_summary(self, text: str, step: int, *, real: bool, cut_short: bool = False) -> None:
        """Remember a summary of the history up to `step`."""
        self._summaries.append(_Summary(text, step, real, cut_short))

    def count(self, asks: list[tuple[Fact, int]], audit: Audit) -> tuple[int, int]:
        """Return how many of a step's facts the prompt holds, and for how many that is unknown.

        It is unknown if the fact could only be in a summary that is filler or was cut short.
        """
        held = unknown = 0
        for fact, planted_at in asks:
            summaries = [
                summary
                for summary in self._summaries
                if summary.step >= planted_at and audit.has_text(summary.text)
            ]
            in_summary = any(summary.real and fact.answer in summary.text for summary in summaries)
            if in_summary or audit.has_text(fact.statement):
                held += 1
            elif any(summary.cut_short or not summary.real for summary in summaries):
                unknown += 1
        return held, unknown


def is_recalled(fact: Fact, answer: Answer) -> bool | None:
    """Return whether a probe's answer is right, or None if the call failed or was cut off.

    The match is exact, but for case, and for quotes or a full stop around the answer.
    """
    if answer.status != "ok":
        return None
    reply = answer.reply.text if answer.reply else ""
    matches = _normalised(reply) == _normalised(fact.answer)
    return None if answer.cut and not matches else matches


def is_cut_short(answer: Answer, requested_tokens: int, counter: TokenCounter) -> bool:
    """Return whether the output limit ended a summary before half of its requested length."""
    text = answer.reply.text if answer.reply else ""
    return answer.cut and counter.text(text) < requested_tokens / 2


def _normalised(answer: str) -> str:
    return answer.strip(_IGNORED_AROUND_AN_ANSWER).casefold()
